//! The feed of Works. It passes each change to the index, and to its cluster's assignment and session.

use std::sync::Arc;

use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use towline_api::crd::WORK;
use towline_api::keys::EXECUTION_PREFIX;
use towline_kube::cache::{Cache, Change, Update, Version};
use towline_kube::raw::Raw;
use towline_plan::index::Index;
use towline_plan::model::{ClusterCopy, execution_namespace};

use super::shared_index::{SharedIndex, apply};
use super::trust::Trust;
use crate::links::{Assignments, Links};
use crate::storage::kinds::Stored;

pub(crate) struct WorkFeed {
    /// Locked after the index, so that a session which reads it does not wait for the planner.
    cache: Mutex<Cache<ClusterCopy>>,
    index: Arc<SharedIndex>,
    assignments: Arc<Assignments>,
    links: Arc<Links>,
}

impl WorkFeed {
    pub(crate) fn new(
        index: Arc<SharedIndex>,
        assignments: Arc<Assignments>,
        links: Arc<Links>,
    ) -> Self {
        Self { cache: Mutex::default(), index, assignments, links }
    }

    pub(crate) async fn watch(self: Arc<Self>, trust: Arc<Trust>) {
        let on_event = |event: Event<Raw>| {
            if !self.cache.lock().take_echo(&event) {
                self.record(Update::from_event(event, ClusterCopy::decode_or_skip));
            }
        };
        trust.watch(&WORK.resource(), on_event, || {}).await;
    }

    pub(crate) fn record(&self, update: Update<ClusterCopy>) {
        let cluster = update.name().and_then(|name| name.namespace.strip_prefix(EXECUTION_PREFIX));
        let cluster = cluster.map(str::to_owned);
        self.index.update(|index| {
            // The cache stays locked until the assignments have what it has. `has_reached` relies on that.
            let mut cache = self.cache.lock();
            let changes = cache.update(update);
            let affected = apply(index, changes.clone(), Index::set_work, Index::remove_work);
            for change in &changes {
                self.publish(index, change);
            }
            // An event that changes nothing may still be the one that a session's catch-up waits for.
            if let Some(cluster) = cluster
                && changes.is_empty()
            {
                self.assignments.update(&cluster, |_| {});
            }
            affected
        });
    }

    fn publish(&self, index: &Index, change: &Change<ClusterCopy>) {
        let Some(latest) = change.both().last() else { return };
        let cluster = latest.cluster();
        if cluster.is_empty() {
            return;
        }
        self.assignments.update(cluster, |assignment| {
            for key in change.both().map(ClusterCopy::key) {
                assignment.set_work(key, index.works().deliverable(cluster, key).cloned());
            }
        });
        if change.touches(|work| (work.uid(), work.generation(), &work.spec, work.named_policy())) {
            for work in change.both() {
                self.links.offer(work);
            }
        } else if change.touches(ClusterCopy::current_report) {
            self.links.stored_report_changed(latest);
        }
    }

    /// Whether the cluster's assignment holds nothing older than this list of its Works.
    pub(crate) fn has_reached(&self, cluster: &str, listed: &[Version], version: &str) -> bool {
        self.cache.lock().has_reached(&execution_namespace(cluster), listed, version)
    }

    pub(super) fn on_cluster(&self, cluster: &str) -> Vec<Arc<ClusterCopy>> {
        let namespace = execution_namespace(cluster);
        self.cache.lock().in_namespace(&namespace).map(|(_, work)| work.clone()).collect()
    }
}
