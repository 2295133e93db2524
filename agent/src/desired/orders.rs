//! The orders that the agent holds, what it remembers of each object, and its report on each. They
//! outlive any one connection.

mod orphans;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use towline_proto::v1::{Ending, Holding, Intent, ObjectId, Order, Outcome, Report};
use towline_proto::{MAX_HOLDINGS, ManifestId, chunk};

use super::object_state::ObjectState;
use super::room::{self, Room};
use super::store_format::{BUCKETS, Record, bucket_of};
use crate::object::retention_digest;

/// Where an order came from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// It may be behind the hub's.
    LocalStore,
    Hub,
    /// There was no room for the manifest of the hub's order. The object is left alone.
    Refused {
        /// The room that it would take, if it was sent in this connection.
        size: Option<usize>,
    },
    /// The hub has no Work for the object. It is left alone.
    Orphan {
        present: bool,
    },
}

/// The deletion of an object, as its watch showed it.
#[derive(Clone)]
struct Deletion {
    /// How it ended, if it was a Job that had.
    ending: Option<Ending>,
}

struct Entry {
    order: Arc<Order>,
    source: Source,
    /// Of the local store.
    bucket: usize,
    /// What it takes of the room. A refused edit keeps what it had, so that it can be undone.
    size: usize,
    since: Instant,
    state: Arc<ObjectState>,
    tried: bool,
    deletion: Option<Deletion>,
    /// The local store may still hold an order that repairs what this one leaves alone.
    revokes_repairs: bool,
    /// The latest report on this very order.
    report: Option<Box<Report>>,
}

impl Entry {
    fn new(order: Order, source: Source, state: Arc<ObjectState>) -> Self {
        Self {
            size: room::size(&order),
            bucket: order.id.as_ref().map_or(0, bucket_of),
            order: Arc::new(order),
            source,
            since: Instant::now(),
            state,
            tried: false,
            deletion: None,
            revokes_repairs: false,
            report: None,
        }
    }

    fn is_orphan(&self) -> bool {
        matches!(self.source, Source::Orphan { .. })
    }

    fn is_refused(&self) -> bool {
        matches!(self.source, Source::Refused { .. })
    }
}

/// One object's order and state, as a pass over it begins.
#[derive(Default)]
pub struct Task {
    pub(crate) id: ObjectId,
    pub order: Arc<Order>,
    pub(crate) state: ObjectState,
    pub(crate) orphan: bool,
    /// The hub has sent this order to this process.
    pub(crate) confirmed: bool,
    /// An earlier pass may have written the object.
    pub(crate) tried: bool,
    pub(crate) saw_deletion: bool,
    /// The local store may still hold an order that repairs what this one leaves alone.
    pub(crate) revokes_repairs: bool,
    /// How long the agent has held this order.
    pub(crate) age: Duration,
}

struct Table {
    entries: BTreeMap<ObjectId, Entry>,
    /// Reports to send. Only the latest of each is kept, so there is never a backlog.
    unsent: BTreeSet<ObjectId>,
    room: Room,
}

impl Table {
    fn insert(&mut self, id: ObjectId, entry: Entry) {
        self.room.take(entry.size);
        if let Some(old) = self.entries.insert(id, entry) {
            self.room.free(old.size);
        }
    }

    fn remove(&mut self, id: &ObjectId) -> Option<Entry> {
        self.entries.remove(id).inspect(|old| self.room.free(old.size))
    }

    /// Whether this order must be refused. It may take the room of the one that is held.
    fn refusal(&self, order: &Order, held: Option<&Entry>) -> Option<Source> {
        if order.manifest.is_empty() {
            let refused = held.filter(|held| held.is_refused() && order.has_manifest());
            return refused.map(|held| held.source);
        }
        let size = room::size(order);
        let more = size.saturating_sub(held.map_or(0, |held| held.size));
        (!self.room.fits(more)).then_some(Source::Refused { size: Some(size) })
    }
}

/// Which buckets of the local store are behind the desired state.
#[derive(Default)]
pub(super) struct Dirty {
    pub(super) buckets: [AtomicBool; BUCKETS],
    pub(super) marked: Notify,
}

impl Dirty {
    fn mark(&self, id: &ObjectId) {
        self.mark_bucket(bucket_of(id));
    }

    pub(super) fn mark_bucket(&self, bucket: usize) {
        self.buckets[bucket].store(true, Ordering::SeqCst);
        self.marked.notify_one();
    }
}

pub struct DesiredState {
    table: Mutex<Table>,
    reported: Notify,
    pub(super) dirty: Dirty,
}

/// All that is kept of an orphan's order.
fn stub(id: &ObjectId, version: &str) -> Order {
    Order { id: Some(id.clone()), version: version.into(), ..Order::default() }
}

/// Whether `next` may leave alone some drift that `held` repairs.
fn revokes_repairs(held: &Order, next: &Order) -> bool {
    let has_same_terms = next.intent == held.intent
        && next.strategy == held.strategy
        && retention_digest(next) == retention_digest(held);
    held.intent() == Intent::Apply && next.has_manifest() && !has_same_terms
}

impl DesiredState {
    pub fn new(memory_limit: usize) -> Self {
        let room = Room::within(memory_limit);
        let table = Table { entries: BTreeMap::new(), unsent: BTreeSet::new(), room };
        Self { table: Mutex::new(table), reported: Notify::new(), dirty: Dirty::default() }
    }

    /// Takes an order from the hub. An error means that the two sides disagree about what is held,
    /// and must sync again.
    pub fn accept(&self, mut order: Order) -> anyhow::Result<ObjectId> {
        let id = order.id.clone().context("the hub sent an order for no object")?;
        let table = &mut *self.table.lock();
        let held = table.entries.get(&id);
        ensure!(
            held.is_some() || table.entries.len() < MAX_HOLDINGS,
            "the hub sent more than {MAX_HOLDINGS} objects"
        );
        let refusal = table.refusal(&order, held);
        if refusal.is_some() {
            order.manifest = Vec::new();
        } else if order.has_manifest() {
            if let Some(held) = held
                && order.manifest.is_empty()
            {
                order.manifest.clone_from(&held.order.manifest);
                order.ending.clone_from(&held.order.ending);
                order.was_applied = held.order.was_applied;
            }
            ensure!(
                ManifestId::of(&order.manifest) == order.manifest_id(),
                "the manifest of {id} does not match its hash"
            );
        }
        if held.is_none_or(|held| *held.order != order) {
            self.dirty.mark(&id);
        }
        // The hub expects an answer to every order. The new entry has no report, so the next is sent.
        let mut entry = Entry::new(order, refusal.unwrap_or(Source::Hub), Arc::default());
        if let Some(held) = held {
            entry.state = held.state.clone();
            entry.revokes_repairs =
                held.revokes_repairs || revokes_repairs(&held.order, &entry.order);
            if held.order.has_manifest() {
                entry.deletion = held.deletion.clone();
            }
        }
        if entry.is_refused() {
            entry.size = held.map_or(0, |held| held.size);
            let report = Report {
                id: Some(id.clone()),
                stamp: entry.order.stamp.clone(),
                outcome: Outcome::Failed.into(),
                message: table.room.refusal(),
                ..Report::default()
            };
            entry.report = Some(Box::new(report.sealed()));
            table.unsent.insert(id.clone());
            self.reported.notify_one();
        }
        table.insert(id.clone(), entry);
        Ok(id)
    }

    /// Whether a manifest that was refused in this connection would fit now. Only a new sync brings it again.
    pub(crate) fn has_gained_room(&self) -> bool {
        let table = self.table.lock();
        table.entries.values().any(|entry| match entry.source {
            Source::Refused { size: Some(size) } => {
                table.room.fits(size.saturating_sub(entry.size))
            }
            _ => false,
        })
    }

    /// A Job can end and expire between two passes, so how it went is noted as the watch shows it.
    pub(crate) fn saw_deletion(&self, id: &ObjectId, uid: &str, ending: Option<Ending>) {
        if let Some(entry) = self.table.lock().entries.get_mut(id) {
            // While the first write is in flight, its UID is not known yet.
            if [uid, ""].contains(&entry.state.stored.uid.as_str()) {
                entry.deletion = Some(Deletion { ending });
            }
        }
    }

    pub fn task(&self, id: &ObjectId) -> Option<Task> {
        let table = self.table.lock();
        let entry = table.entries.get(id).filter(|entry| !entry.is_refused())?;
        let mut state = (*entry.state).clone();
        if let Some(Deletion { ending: Some(ending) }) = &entry.deletion {
            state.stored.ending = Some(ending.clone());
        }
        Some(Task {
            id: id.clone(),
            order: entry.order.clone(),
            state,
            orphan: entry.is_orphan(),
            confirmed: entry.source == Source::Hub,
            tried: entry.tried,
            saw_deletion: entry.deletion.is_some(),
            revokes_repairs: entry.revokes_repairs,
            age: entry.since.elapsed(),
        })
    }

    pub(crate) fn is_current(&self, id: &ObjectId, order: &Arc<Order>) -> bool {
        self.table.lock().entries.get(id).is_some_and(|entry| Arc::ptr_eq(&entry.order, order))
    }

    /// Whether the object is to be applied, and has not been yet.
    pub(crate) fn is_pending(&self, id: &ObjectId) -> bool {
        let is_pending =
            |entry: &Entry| entry.order.intent() == Intent::Apply && entry.report.is_none();
        self.table.lock().entries.get(id).is_some_and(is_pending)
    }

    /// The orders for the objects of one kind in one namespace that are on the member, or about to be.
    /// `scope` has no name.
    pub(crate) fn arriving(&self, scope: &ObjectId) -> Vec<Arc<Order>> {
        let is_in_scope = |id: &ObjectId| {
            (&id.group, &id.kind, &id.namespace) == (&scope.group, &scope.kind, &scope.namespace)
        };
        let is_held_up =
            |report: &Report| report.outcome() == Outcome::Failed || report.drift.is_some();
        let table = self.table.lock();
        let entries = table.entries.range(scope..).take_while(|(id, _)| is_in_scope(id));
        entries
            .filter(|(_, entry)| entry.order.intent() == Intent::Apply)
            .filter(|(_, entry)| !entry.report.as_deref().is_some_and(is_held_up))
            .map(|(_, entry)| entry.order.clone())
            .collect()
    }

    /// Counts orders by their reports.
    pub(crate) fn count(&self, wanted: impl Fn(Option<&Report>) -> bool) -> usize {
        let table = self.table.lock();
        let ordered = table.entries.values().filter(|entry| !entry.is_orphan());
        ordered.filter(|entry| wanted(entry.report.as_deref())).count()
    }

    pub(crate) fn matching(
        &self,
        wanted: impl Fn(&ObjectId, Option<&Report>) -> bool,
    ) -> Vec<ObjectId> {
        let table = self.table.lock();
        let found = table.entries.iter().filter(|(id, entry)| wanted(id, entry.report.as_deref()));
        found.map(|(id, _)| id.clone()).collect()
    }

    /// Keeps what a pass has learned, even if its order was replaced meanwhile.
    pub(crate) fn remember(&self, task: &Task, state: ObjectState) {
        let id = &task.id;
        if let Some(entry) = self.table.lock().entries.get_mut(id) {
            if entry.state.stored != state.stored {
                self.dirty.mark(id);
            }
            let is_about_the_old_one = task.saw_deletion || task.state.stored.replacing;
            if is_about_the_old_one && entry.state.stored.uid != state.stored.uid {
                entry.deletion = None;
            }
            entry.state = Arc::new(state);
            entry.tried = true;
        }
    }

    /// Records a report, unless the order was replaced meanwhile. Says whether it is news.
    pub(crate) fn report(&self, id: &ObjectId, order: &Arc<Order>, report: Report) -> bool {
        let report = Report { id: Some(id.clone()), stamp: order.stamp.clone(), ..report }.sealed();
        let table = &mut *self.table.lock();
        let current = table.entries.get_mut(id).filter(|entry| Arc::ptr_eq(&entry.order, order));
        let Some(entry) = current.filter(|entry| entry.report.as_deref() != Some(&report)) else {
            return false;
        };
        // Only a pass that has brought the store up to date ends in another outcome.
        entry.revokes_repairs &= report.outcome() == Outcome::Failed;
        entry.report = Some(Box::new(report));
        table.unsent.insert(id.clone());
        self.reported.notify_one();
        true
    }

    /// Begins a connection. The hub asks for whichever reports it lacks, and confirms each stored
    /// order by sending it again, without its manifest.
    pub(crate) fn inventory(&self) -> Vec<Holding> {
        let table = &mut *self.table.lock();
        table.unsent.clear();
        for entry in table.entries.values_mut().filter(|entry| entry.is_refused()) {
            entry.source = Source::Refused { size: None };
        }
        let holding = |(id, entry): (&ObjectId, &Entry)| Holding {
            id: Some(id.clone()),
            stamp: entry.order.stamp.clone(),
            manifest_hash: if entry.is_refused() {
                String::new()
            } else {
                entry.order.manifest_hash.clone()
            },
            order_digest: if entry.source == Source::Hub {
                entry.order.digest.clone()
            } else {
                String::new()
            },
            report_digest: entry.report.as_ref().map_or(String::new(), |sent| sent.digest.clone()),
        };
        table.entries.iter().filter(|(_, entry)| !entry.is_orphan()).map(holding).collect()
    }

    pub(crate) async fn next_reports(&self) -> Vec<Report> {
        loop {
            let reports = {
                let Table { entries, unsent, .. } = &mut *self.table.lock();
                let ids = std::iter::from_fn(|| unsent.pop_first());
                chunk(&mut ids.filter_map(|id| entries.get(&id)?.report.as_deref().cloned()))
            };
            if !reports.is_empty() {
                return reports;
            }
            self.reported.notified().await;
        }
    }

    /// What to store. An order to remove is stored as the absence of its object, or as an orphan,
    /// so that a store which is behind can delete nothing.
    pub(crate) fn records(&self, bucket: usize) -> Vec<(Arc<Order>, Arc<ObjectState>)> {
        let table = self.table.lock();
        let record = |(id, entry): (&ObjectId, &Entry)| {
            let order = if !entry.order.manifest.is_empty() || entry.is_orphan() {
                entry.order.clone()
            } else if entry.is_refused() || entry.state.stored.outlasts_removal() {
                Arc::new(stub(id, &entry.order.version))
            } else {
                return None;
            };
            Some((order, entry.state.clone()))
        };
        table
            .entries
            .iter()
            .filter(|(_, entry)| entry.bucket == bucket)
            .filter_map(record)
            .collect()
    }

    /// Takes an order from the local store. One for which there is no room any more waits for the hub.
    pub fn restore(&self, record: Record) -> Option<ObjectId> {
        let mut order = record.order?;
        let mut stored = record.state.unwrap_or_default();
        stored.pack_baseline();
        let id = order.id.clone()?;
        let table = &mut *self.table.lock();
        // A load that has failed half way starts again.
        table.remove(&id);
        if !table.room.fits(room::size(&order)) {
            order = stub(&id, &order.version);
        }
        let orphan = Source::Orphan { present: false };
        let source = if order.has_manifest() { Source::LocalStore } else { orphan };
        let state = Arc::new(ObjectState { stored, ..ObjectState::default() });
        let entry = Entry { tried: true, ..Entry::new(order, source, state) };
        table.insert(id.clone(), entry);
        Some(id)
    }
}

#[cfg(test)]
mod tests;
