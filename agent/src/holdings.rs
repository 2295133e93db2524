//! The orders that the agent holds, what it remembers of each object, and its report on each. They
//! outlive any one connection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use towline_proto::v1::{
    Ending, Holding, Intent, ObjectId, Order, Orphan, Orphans, Outcome, Report,
};
use towline_proto::{MAX_HOLDINGS, MAX_ORPHANS_LISTED, chunk, manifest_hash};

use crate::memory::Memory;
use crate::store::{Dirty, Record};

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// From the local store, which may be behind.
    Stored,
    Confirmed,
    /// The hub has no Work for the object. It is left alone.
    Orphan {
        present: bool,
    },
}

struct Entry {
    order: Arc<Order>,
    standing: Standing,
    since: Instant,
    memory: Arc<Memory>,
    tried: bool,
    /// The watch showed the object being deleted, and if it was a Job that had ended, how.
    deletion: Option<Option<Ending>>,
    /// On this very order.
    report: Option<Box<Report>>,
}

impl Entry {
    fn new(order: Order, standing: Standing, memory: Arc<Memory>) -> Self {
        Self {
            order: Arc::new(order),
            standing,
            since: Instant::now(),
            memory,
            tried: false,
            deletion: None,
            report: None,
        }
    }

    fn is_orphan(&self) -> bool {
        matches!(self.standing, Standing::Orphan { .. })
    }
}

/// What there is to do about one object.
pub(crate) struct Task {
    pub(crate) order: Arc<Order>,
    pub(crate) memory: Memory,
    pub(crate) orphan: bool,
    /// The hub has sent this order to this process.
    pub(crate) confirmed: bool,
    pub(crate) tried: bool,
    pub(crate) saw_deletion: bool,
    pub(crate) age: Duration,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<ObjectId, Entry>,
    /// Reports to send. Only the latest of each is kept, so there is never a backlog.
    unsent: BTreeSet<ObjectId>,
}

#[derive(Default)]
pub(crate) struct Holdings {
    state: Mutex<State>,
    reported: Notify,
    pub(crate) dirty: Dirty,
}

/// All that is kept of an orphan's order.
fn stub(id: &ObjectId, version: &str) -> Order {
    Order { id: Some(id.clone()), version: version.into(), ..Order::default() }
}

impl Holdings {
    /// An error means that the two sides disagree about what is held, and must sync again.
    pub(crate) fn accept(&self, mut order: Order) -> anyhow::Result<ObjectId> {
        let id = order.id.clone().context("the hub sent an order for no object")?;
        let state = &mut *self.state.lock();
        let held = state.entries.get(&id);
        ensure!(
            held.is_some() || state.entries.len() < MAX_HOLDINGS,
            "the hub sent more than {MAX_HOLDINGS} objects"
        );
        if order.has_manifest() {
            if let Some(held) = held.filter(|_| order.manifest.is_empty()) {
                order.manifest.clone_from(&held.order.manifest);
                order.ending.clone_from(&held.order.ending);
                order.was_applied = held.order.was_applied;
            }
            ensure!(
                manifest_hash(&order.manifest) == order.manifest_hash,
                "the manifest of {id} does not match its hash"
            );
        }
        if held.is_none_or(|held| *held.order != order) {
            self.dirty.mark(&id);
        }
        // Every order is answered, and with no report to compare with, the next is always sent.
        let (memory, deletion) = held
            .map(|held| {
                (held.memory.clone(), held.deletion.clone().filter(|_| held.order.has_manifest()))
            })
            .unwrap_or_default();
        state.entries.insert(
            id.clone(),
            Entry { deletion, ..Entry::new(order, Standing::Confirmed, memory) },
        );
        Ok(id)
    }

    /// The hub has no Work for the object. Its memory is kept, in case the Work is made again.
    pub(crate) fn disown(&self, id: &ObjectId) {
        let state = &mut *self.state.lock();
        let Some(entry) = state.entries.remove(id) else { return };
        if entry.report.is_none_or(|report| report.outcome() != Outcome::Removed || report.left) {
            let orphan = Entry::new(
                stub(id, &entry.order.version),
                Standing::Orphan { present: false },
                entry.memory,
            );
            state.entries.insert(id.clone(), orphan);
            self.dirty.mark(id);
        }
    }

    /// Takes in an object of the agent's for which there is no order.
    pub(crate) fn discover(&self, id: &ObjectId, version: &str) {
        let entries = &mut self.state.lock().entries;
        if entries.len() < MAX_HOLDINGS && !entries.contains_key(id) {
            entries.insert(
                id.clone(),
                Entry::new(stub(id, version), Standing::Orphan { present: false }, Arc::default()),
            );
            self.dirty.mark(id);
        }
    }

    /// For an orphan whose version the member has retired.
    pub(crate) fn move_orphan(&self, id: &ObjectId, version: &str) {
        if let Some(entry) = self.state.lock().entries.get_mut(id).filter(|entry| entry.is_orphan())
        {
            entry.order = Arc::new(stub(id, version));
            self.dirty.mark(id);
        }
    }

    /// Notes whether an orphan exists, or with `None`, forgets it.
    pub(crate) fn settle_orphan(&self, id: &ObjectId, present: Option<bool>) {
        let entries = &mut self.state.lock().entries;
        match (entries.get_mut(id).filter(|entry| entry.is_orphan()), present) {
            (Some(entry), Some(present)) => entry.standing = Standing::Orphan { present },
            (Some(_), None) => {
                entries.remove(id);
                self.dirty.mark(id);
            }
            (None, _) => {}
        }
    }

    pub(crate) fn orphans(&self) -> Orphans {
        let state = self.state.lock();
        let present = || {
            state
                .entries
                .iter()
                .filter(|(_, entry)| entry.standing == Standing::Orphan { present: true })
        };
        let listed = |(id, entry): (&ObjectId, &Entry)| Orphan {
            id: Some(id.clone()),
            version: entry.order.version.clone(),
            reason: entry.memory.stored.left.clone(),
        };
        Orphans {
            count: present().count().try_into().unwrap_or(u32::MAX),
            orphans: present().take(MAX_ORPHANS_LISTED).map(listed).collect(),
        }
    }

    /// A Job can end and expire between two passes, so how it went is noted as the watch shows it.
    pub(crate) fn saw_deletion(&self, id: &ObjectId, uid: &str, ending: Option<Ending>) {
        if let Some(entry) = self.state.lock().entries.get_mut(id) {
            // While the first write is in flight, its UID is not known yet.
            if [uid, ""].contains(&entry.memory.stored.uid.as_str()) {
                entry.deletion = Some(ending);
            }
        }
    }

    pub(crate) fn task(&self, id: &ObjectId) -> Option<Task> {
        let mut state = self.state.lock();
        let entry = state.entries.get_mut(id)?;
        let mut memory = (*entry.memory).clone();
        if let Some(Some(ending)) = &entry.deletion {
            memory.stored.ending = Some(ending.clone());
        }
        Some(Task {
            order: entry.order.clone(),
            memory,
            orphan: entry.is_orphan(),
            confirmed: entry.standing == Standing::Confirmed,
            tried: entry.tried,
            saw_deletion: entry.deletion.is_some(),
            age: entry.since.elapsed(),
        })
    }

    pub(crate) fn is_current(&self, id: &ObjectId, order: &Arc<Order>) -> bool {
        self.state.lock().entries.get(id).is_some_and(|entry| Arc::ptr_eq(&entry.order, order))
    }

    /// Whether the object is to be applied, and has not been yet.
    pub(crate) fn is_pending(&self, id: &ObjectId) -> bool {
        self.state
            .lock()
            .entries
            .get(id)
            .is_some_and(|entry| entry.order.intent() == Intent::Apply && entry.report.is_none())
    }

    /// Counts orders by their reports.
    pub(crate) fn count(&self, wanted: impl Fn(Option<&Report>) -> bool) -> usize {
        let state = self.state.lock();
        state
            .entries
            .values()
            .filter(|entry| !entry.is_orphan() && wanted(entry.report.as_deref()))
            .count()
    }

    pub(crate) fn matching(
        &self,
        wanted: impl Fn(&ObjectId, Option<&Report>) -> bool,
    ) -> Vec<ObjectId> {
        let state = self.state.lock();
        state
            .entries
            .iter()
            .filter(|(id, entry)| wanted(id, entry.report.as_deref()))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Keeps what a pass has learned, even if its order was replaced meanwhile.
    pub(crate) fn remember(&self, id: &ObjectId, task: &Task, memory: Memory) {
        if let Some(entry) = self.state.lock().entries.get_mut(id) {
            if entry.memory.stored != memory.stored {
                self.dirty.mark(id);
            }
            if task.saw_deletion && entry.memory.stored.uid != memory.stored.uid {
                entry.deletion = None;
            }
            (entry.memory, entry.tried) = (Arc::new(memory), true);
        }
    }

    /// Records a report, unless the order was replaced meanwhile. Says whether it is news.
    pub(crate) fn report(&self, id: &ObjectId, order: &Arc<Order>, report: Report) -> bool {
        let report = Report { id: Some(id.clone()), stamp: order.stamp.clone(), ..report }.sealed();
        let state = &mut *self.state.lock();
        let current = state.entries.get_mut(id).filter(|entry| Arc::ptr_eq(&entry.order, order));
        let Some(entry) = current.filter(|entry| entry.report.as_deref() != Some(&report)) else {
            return false;
        };
        entry.report = Some(Box::new(report));
        state.unsent.insert(id.clone());
        self.reported.notify_one();
        true
    }

    /// Begins a connection. The hub asks for whichever reports it lacks, and confirms each stored
    /// order by sending it again, without its manifest.
    pub(crate) fn inventory(&self) -> Vec<Holding> {
        let state = &mut *self.state.lock();
        state.unsent.clear();
        let holding = |(id, entry): (&ObjectId, &Entry)| Holding {
            id: Some(id.clone()),
            stamp: entry.order.stamp.clone(),
            manifest_hash: entry.order.manifest_hash.clone(),
            order_digest: if entry.standing == Standing::Confirmed {
                entry.order.digest.clone()
            } else {
                String::new()
            },
            report_digest: entry
                .report
                .as_ref()
                .map(|report| report.digest.clone())
                .unwrap_or_default(),
        };
        state.entries.iter().filter(|(_, entry)| !entry.is_orphan()).map(holding).collect()
    }

    pub(crate) async fn next_reports(&self) -> Vec<Report> {
        loop {
            let reports = {
                let State { entries, unsent } = &mut *self.state.lock();
                chunk(
                    &mut std::iter::from_fn(|| unsent.pop_first())
                        .filter_map(|id| entries.get(&id)?.report.as_deref().cloned()),
                )
            };
            if !reports.is_empty() {
                return reports;
            }
            self.reported.notified().await;
        }
    }

    /// What to store. An order to remove is stored as the absence of its object, or as an orphan,
    /// so that a store which is behind can delete nothing.
    pub(crate) fn records(
        &self,
        wanted: impl Fn(&ObjectId) -> bool,
    ) -> Vec<(Arc<Order>, Arc<Memory>)> {
        let state = self.state.lock();
        let record = |(id, entry): (&ObjectId, &Entry)| {
            let order = if entry.order.has_manifest() || entry.is_orphan() {
                entry.order.clone()
            } else if entry.memory.stored.outlasts_removal() {
                Arc::new(stub(id, &entry.order.version))
            } else {
                return None;
            };
            Some((order, entry.memory.clone()))
        };
        state.entries.iter().filter(|(id, _)| wanted(id)).filter_map(record).collect()
    }

    pub(crate) fn restore(&self, record: Record) -> Option<ObjectId> {
        let (order, stored) = (record.order?, record.memory.unwrap_or_default());
        let id = order.id.clone()?;
        let standing = if order.has_manifest() {
            Standing::Stored
        } else {
            Standing::Orphan { present: false }
        };
        let entry = Entry {
            tried: true,
            ..Entry::new(order, standing, Arc::new(Memory { stored, ..Memory::default() }))
        };
        self.state.lock().entries.insert(id.clone(), entry);
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn order(manifest: &str) -> Order {
        let (id, intent) = (Some(ObjectId::default()), Intent::Apply.into());
        Order {
            id,
            intent,
            manifest: manifest.into(),
            manifest_hash: manifest_hash(manifest.as_bytes()),
            ..Order::default()
        }
    }

    fn saying(message: &str) -> Report {
        Report { message: message.into(), ..Report::default() }
    }

    #[test]
    fn a_manifest_may_be_left_out_only_if_it_is_held() {
        let (holdings, bare) =
            (Holdings::default(), |manifest| Order { manifest: Vec::new(), ..order(manifest) });
        assert!(holdings.accept(bare("one")).is_err());
        let id = holdings.accept(order("one")).unwrap();
        assert!(holdings.accept(bare("two")).is_err());
        holdings.accept(bare("one")).unwrap();
        assert_eq!(holdings.task(&id).unwrap().order.manifest, b"one");
    }

    #[test]
    fn only_the_latest_report_on_the_latest_order_is_sent() {
        let holdings = Holdings::default();
        let id = holdings.accept(order("one")).unwrap();
        let first = holdings.task(&id).unwrap().order;
        assert!(
            holdings.report(&id, &first, saying("a")) && holdings.report(&id, &first, saying("b"))
        );
        let sent = holdings.next_reports().now_or_never().unwrap();
        assert_eq!(sent.iter().map(|report| &report.message).collect::<Vec<_>>(), ["b"]);

        assert!(!holdings.report(&id, &first, saying("b")));
        holdings.accept(order("two")).unwrap();
        assert!(!holdings.report(&id, &first, saying("late")));
        assert!(holdings.next_reports().now_or_never().is_none());
    }

    #[test]
    fn an_order_to_remove_is_never_stored() {
        let holdings = Holdings::default();
        holdings.accept(order("one")).unwrap();
        assert_eq!(holdings.records(|_| true).len(), 1);
        holdings
            .accept(Order {
                id: Some(ObjectId::default()),
                intent: Intent::Delete.into(),
                ..Order::default()
            })
            .unwrap();
        assert!(holdings.records(|_| true).is_empty());
    }
}
