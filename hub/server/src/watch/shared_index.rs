//! The planner's index behind its lock. What a change affects is turned into queued keys here.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};
use towline_kube::cache::{Change, Update};
use towline_plan::index::{Affected, Index, Task, TemplateKind, WatchChange};
use towline_plan::model::Template;

use super::template_cache::TemplateCache;
use crate::ha::Replica;
use crate::queues::Queues;

pub(crate) struct SharedIndex {
    state: Mutex<State>,
    queues: Arc<Queues>,
    replica: Arc<Replica>,
    /// The caches whose watch is to be started. Only a leader starts them. A follower's kinds are
    /// never listed, so none is stopped, and the channel holds each at most once.
    new_caches: mpsc::UnboundedSender<Arc<TemplateCache>>,
    pub(super) discovery_due: Notify,
}

struct State {
    index: Index,
    /// One for each kind in the index.
    template_caches: HashMap<TemplateKind, Arc<TemplateCache>>,
}

impl SharedIndex {
    pub(crate) fn new(
        queues: Arc<Queues>,
        replica: Arc<Replica>,
        new_caches: mpsc::UnboundedSender<Arc<TemplateCache>>,
    ) -> Self {
        let state = Mutex::new(State { index: Index::whole(), template_caches: HashMap::new() });
        Self { state, queues, replica, new_caches, discovery_due: Notify::new() }
    }

    pub(crate) fn read(&self) -> impl Deref<Target = Index> {
        MutexGuard::map(self.state.lock(), |state| &mut state.index)
    }

    /// Changes the index, starts and stops watches as it asks, and queues its tasks.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Index) -> Affected) {
        let mut state = self.state.lock();
        let mut affected = change(&mut state.index);
        // A follower drops the leader's tasks, because it looks at everything when it takes the lead.
        let leads = self.replica.leads();
        if affected.everything && leads {
            affected.merge(state.index.all_tasks());
        }
        for watch in affected.watches {
            match watch {
                WatchChange::Start(kind) => {
                    let cache = Arc::new(TemplateCache::new(kind.clone()));
                    state.template_caches.insert(kind, cache.clone());
                    let _ = self.new_caches.send(cache);
                }
                WatchChange::Stop(kind) => {
                    if let Some(cache) = state.template_caches.remove(&kind) {
                        cache.is_stopped.send_replace(true);
                    }
                }
            }
        }
        drop(state);
        if affected.discover {
            self.discovery_due.notify_one();
        }

        let is_ours =
            |task: &Task| leads || matches!(task, Task::WorkStatus(_) | Task::ClusterStatus(_));
        for task in affected.tasks.into_iter().filter(is_ours) {
            self.queues.add(task);
        }
        for task in affected.bulk_tasks.into_iter().filter(is_ours) {
            self.queues.add_in_bulk(task);
        }
    }

    pub(crate) fn template_cache(&self, kind: &TemplateKind) -> Option<Arc<TemplateCache>> {
        self.state.lock().template_caches.get(kind).cloned()
    }

    /// Does nothing for a watch that was stopped. Its last events must not reach the kind's next
    /// entry in the index, where they would vouch for a list that has not been made.
    pub(super) fn update_kind(
        &self,
        cache: &TemplateCache,
        change: impl FnOnce(&mut Index) -> Affected,
    ) {
        self.update(
            |index| if *cache.is_stopped.borrow() { Affected::default() } else { change(index) },
        );
    }

    pub(crate) fn record_template(&self, cache: &TemplateCache, update: Update<Template>) {
        let mut templates = cache.templates.lock();
        let changes = templates.update(update);
        self.update_kind(cache, |index| {
            apply(index, changes, Index::set_template, Index::remove_template)
        });
    }
}

pub(super) type Set<T> = fn(&mut Index, Arc<T>) -> Affected;
pub(super) type Remove<T> = fn(&mut Index, &T) -> Affected;

/// Passes a cache's changes to the index.
pub(super) fn apply<T>(
    index: &mut Index,
    changes: impl IntoIterator<Item = Change<T>>,
    set: Set<T>,
    remove: Remove<T>,
) -> Affected {
    let mut affected = Affected::default();
    for change in changes {
        if let Some(new) = change.new {
            affected.merge(set(index, new));
        } else if let Some(old) = change.old {
            affected.merge(remove(index, &old));
        }
    }
    affected
}
