//! The feed of Works. It passes each change to the index, and to its cluster's assignment and session.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use towline_api::crd::WORK;
use towline_api::keys::EXECUTION_PREFIX;
use towline_api::object::ObjectKey;
use towline_kube::cache::{Cache, Change, Update, Version};
use towline_kube::raw::Raw;
use towline_kube::retry::Retry;
use towline_plan::index::Index;
use towline_plan::model::{ClusterCopy, execution_namespace};

use super::shared_index::{SharedIndex, apply};
use super::trust::Trust;
use crate::links::{Assignments, Links, WorkParts};
use crate::storage::kinds::Stored;
use crate::storage::marker::write_marker;

/// A list may have stepped over a marker, so after this long another is written.
const MARKER_PATIENCE: Duration = Duration::from_secs(5);
const MAX_MARKER_FAILURES: usize = 4;
const MARKER_CHECK: Duration = Duration::from_millis(10);
/// Two of these must fit in the five minutes of history that an API server leaves in etcd.
const QUIET_CHECK: Duration = Duration::from_secs(120);

pub(crate) struct WorkFeed {
    /// Locked after the index, so that a session which reads it does not wait for the planner.
    cache: Mutex<Cache<ClusterCopy>>,
    index: Arc<SharedIndex>,
    assignments: Arc<Assignments>,
    links: Arc<Links>,
    parts: WorkParts,
}

impl WorkFeed {
    pub(crate) fn new(
        index: Arc<SharedIndex>,
        assignments: Arc<Assignments>,
        links: Arc<Links>,
    ) -> Self {
        Self { cache: Mutex::default(), index, assignments, links, parts: WorkParts::default() }
    }

    /// There may be far too many Works to list again, so this watch resumes where it can.
    pub(crate) async fn watch(self: Arc<Self>, client: Client, trust: Arc<Trust>) {
        let on_event = |event: Event<Raw>| {
            if !self.cache.lock().take_echo(&event) {
                self.record(Update::from_event(event, ClusterCopy::decode_or_skip));
            }
        };
        let on_resume = || {
            self.cache.lock().doubt_writes();
            self.catch_up(&client).map(|has| has && !self.cache.lock().has_doubts()).boxed()
        };
        let api = Api::all_with(client.clone(), &WORK.resource());
        trust
            .watch_some(WORK.plural, api, Config::default(), on_event, || {}, Some(&on_resume))
            .await;
    }

    /// Waits until the watch has brought every write that was made before this call. False if no marker can be
    /// written, as when an admission policy refuses it. Only a list can show that then.
    pub(crate) async fn catch_up(&self, client: &Client) -> bool {
        let mut retry = Retry::new(Duration::from_millis(100), Duration::from_secs(1));
        let (mut wanted, mut failures) = (u64::MAX, 0);
        while failures < MAX_MARKER_FAILURES {
            match write_marker(client).await {
                // A later one has a lower version only after a restore.
                Ok(version) => wanted = wanted.min(version),
                Err(error) => {
                    tracing::warn!(%error, "cannot write a marker among the Works");
                    failures += 1;
                    retry.wait().await;
                    continue;
                }
            }
            let reached = async {
                while self.cache.lock().seen_to() < wanted {
                    sleep(MARKER_CHECK).await;
                }
            };
            if timeout(MARKER_PATIENCE, reached).await.is_ok() {
                return true;
            }
        }
        false
    }

    /// A server with no watch cache sends no bookmarks. A quiet watch would then stay at one version until
    /// etcd had compacted it, and have to list again. A marker moves it on, and every other watch on Works too.
    pub(crate) async fn keep_moving(self: Arc<Self>, client: Client) {
        loop {
            let before = self.cache.lock().seen_to();
            sleep(QUIET_CHECK).await;
            let is_quiet = self.cache.lock().seen_to() == before;
            // A conflict means that another replica is writing one.
            if is_quiet
                && let Err(error) = write_marker(&client).await
                && !error.is_conflict()
            {
                tracing::warn!(%error, "cannot write a marker among the Works");
            }
        }
    }

    pub(crate) fn record(&self, mut update: Update<ClusterCopy>) {
        if let Some(work) = update.value_mut() {
            self.parts.share(work);
        }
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
        if change.new.is_none() {
            self.links.offer_deleted(latest);
        } else if change
            .touches(|work| (work.uid(), work.generation(), &work.spec, work.named_policy()))
        {
            for work in change.both() {
                self.links.offer(work);
            }
        } else if change.touches(ClusterCopy::current_report) {
            self.links.stored_report_changed(latest);
        }
    }

    /// For the Works that had come before the manifest that they refer to.
    pub(super) fn publish_manifest(&self, index: &Index, key: &ObjectKey, id: &str) {
        for work in index.works().of(key).filter(|work| work.stored_as.as_deref() == Some(id)) {
            let deliverable = index.works().deliverable(work.cluster(), key).cloned();
            self.assignments
                .update(work.cluster(), |assignment| assignment.set_work(key, deliverable));
            self.links.offer(work);
        }
    }

    /// Whether the cluster's assignment holds nothing older than this list of its Works.
    pub(crate) fn has_reached(&self, cluster: &str, listed: &[Version], version: u64) -> bool {
        self.cache.lock().has_reached(&execution_namespace(cluster), listed, version)
    }

    pub(super) fn on_cluster(&self, cluster: &str) -> Vec<Arc<ClusterCopy>> {
        let namespace = execution_namespace(cluster);
        self.cache.lock().in_namespace(&namespace).map(|(_, work)| work.clone()).collect()
    }
}
