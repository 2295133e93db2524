//! The feed of Clusters.
//!
//! A session writes its Cluster when it claims the link, and must not wait for the index's lock. So a
//! change reaches the assignment at once, and the index in a second step, which the watch and the
//! cluster controller take.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::ListParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::{Mutex, MutexGuard};
use towline_api::cluster::Cluster;
use towline_api::crd::CLUSTER;
use towline_kube::cache::{Cache, Change, Name, Update};
use towline_kube::raw::Raw;
use towline_plan::index::{Affected, Sweep, Task};

use super::catch_up::catch_up;
use super::shared_index::SharedIndex;
use super::trust::Trust;
use super::works::WorkFeed;
use crate::ha::{HubClock, Replica};
use crate::links::{ApiLists, Assignments, Links};
use crate::queues::Queues;
use crate::storage::kinds::Stored;

pub(crate) struct ClusterFeed {
    pub(crate) state: Mutex<ClusterCache>,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) works: Arc<WorkFeed>,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) links: Arc<Links>,
    pub(crate) api_lists: Arc<ApiLists>,
    pub(crate) queues: Arc<Queues>,
    pub(crate) replica: Arc<Replica>,
    pub(crate) clock: Arc<HubClock>,
}

#[derive(Default)]
pub(crate) struct ClusterCache {
    cache: Cache<Cluster>,
    /// The Clusters whose last change the index does not have yet.
    unindexed: BTreeSet<String>,
}

fn holder(cluster: &Cluster) -> Option<&str> {
    cluster.status.link.as_ref().map(|link| link.replica.as_str())
}

impl ClusterFeed {
    /// This watch also stands for the hub having its API server. While it fails, no toleration runs.
    pub(crate) async fn watch(self: Arc<Self>, trust: Arc<Trust>) {
        let on_event = |event| {
            if matches!(event, Event::InitDone) {
                self.clock.watch_began();
                self.index.update(|_| Task::Sweep(Sweep::Clusters).into());
            }
            self.record(Update::from_event(event, Cluster::decode_or_skip));
            self.update_index();
        };
        trust.watch(&CLUSTER.resource(), on_event, || self.clock.watch_failed()).await;
    }

    /// Whether the index is shown to have every write that was made before this call.
    pub(crate) async fn catch_up(&self, client: &Client) -> bool {
        let api = Api::<Raw>::all_with(client.clone(), &CLUSTER.resource());
        let cache = || MutexGuard::map(self.state.lock(), |state| &mut state.cache);
        let has_caught_up = catch_up(api, ListParams::default(), cache).await;
        self.update_index();
        has_caught_up
    }

    /// The first step. It queues each changed Cluster for its controller.
    pub(crate) fn record(&self, mut update: Update<Cluster>) {
        if let Some(cluster) = update.value_mut() {
            let apis = &mut cluster.status.api_enablements;
            *apis = apis.take().map(|list| self.api_lists.share(list));
        }
        let mut state = self.state.lock();
        for change in state.cache.update(update) {
            state.unindexed.insert(change.name.name.clone());
            self.publish(&change);
        }
    }

    fn publish(&self, change: &Change<Cluster>) {
        let name = &change.name.name;
        // A session that opens before this is checked by `recheck`, and one that opens after it sees
        // the new record.
        self.assignments.update(name, |assignment| assignment.cluster.clone_from(&change.new));
        self.links.recheck(name, change.new.as_deref());
        self.queues.clusters.add(name.clone());
        // A change of capacity, which is the most frequent, bears on no taint.
        if change.touches(|cluster| {
            let metadata = &cluster.metadata;
            (&metadata.labels, &metadata.annotations, &cluster.spec, &cluster.status.common)
        }) {
            self.queues.taints.add(());
        }
        if change.touches(holder) {
            // What this replica had heard is older than what the other one hears.
            if change.new.as_deref().and_then(holder) != Some(&self.replica.id) {
                self.links.forget(name);
            }
            self.queue_works(name);
        }
    }

    /// The second step.
    pub(crate) fn update_index(&self) {
        self.index.update(|index| {
            let mut state = self.state.lock();
            let mut affected = Affected::default();
            for name in std::mem::take(&mut state.unindexed) {
                affected.merge(match state.cache.get(&Name::new("", &name)) {
                    Some(cluster) => index.set_cluster(cluster, self.clock.read().uptime),
                    None => index.remove_cluster(&name),
                });
            }
            affected
        });
    }

    /// No change to any Cluster is taken in while `read` runs.
    pub(crate) fn with<T>(&self, name: &str, read: impl FnOnce(Option<&Arc<Cluster>>) -> T) -> T {
        read(self.state.lock().cache.get(&Name::new("", name)))
    }

    pub(crate) fn all(&self) -> Vec<Arc<Cluster>> {
        self.state.lock().cache.iter().map(|(_, cluster)| cluster.clone()).collect()
    }

    /// Queues the statuses that a replica wrote or will write, because it has come or gone.
    pub(crate) fn queue_clusters_of(&self, replica: &str) {
        for cluster in self.all().iter().filter(|cluster| holder(cluster) == Some(replica)) {
            self.queues.clusters.add(cluster.name().into());
            self.queue_works(cluster.name());
        }
    }

    fn queue_works(&self, cluster: &str) {
        for work in self.works.on_cluster(cluster) {
            self.queues.add_work_in_bulk(&work);
        }
    }
}
