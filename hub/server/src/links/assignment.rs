//! What each cluster's session reads. The watches publish it, one `watch` channel for each cluster.
//!
//! A change edits the assignment in place, so its cost does not grow with the cluster's Works.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use towline_api::cluster::Cluster;
use towline_api::object::ObjectKey;
use towline_plan::index::SharedKey;
use towline_plan::model::ClusterCopy;

#[derive(Default)]
pub(crate) struct Assignment {
    pub(crate) cluster: Option<Arc<Cluster>>,
    /// False while the Works are being listed again. A cache that is behind may still hold an order
    /// that has been withdrawn, so no order is sent then.
    pub(crate) is_trusted: bool,
    /// The Works that the agent may be sent, and may report on.
    works: BTreeMap<SharedKey, Arc<ClusterCopy>>,
}

impl Assignment {
    pub(crate) fn work(&self, key: &ObjectKey) -> Option<&Arc<ClusterCopy>> {
        self.works.get(key)
    }

    pub(crate) fn works(&self) -> impl ExactSizeIterator<Item = &Arc<ClusterCopy>> {
        self.works.values()
    }

    pub(crate) fn set_work(&mut self, key: &ObjectKey, work: Option<Arc<ClusterCopy>>) {
        // An insert alone would keep the old key, and with it the old manifest.
        self.works.remove(key);
        if let Some(work) = work {
            self.works.insert(SharedKey(work.spec.manifest.clone()), work);
        }
    }
}

#[derive(Default)]
pub(crate) struct Assignments(Mutex<Channels>);

#[derive(Default)]
struct Channels {
    by_cluster: HashMap<String, watch::Sender<Assignment>>,
    is_trusted: bool,
}

impl Assignments {
    /// A cluster with no record and no Works has an empty assignment, which never changes.
    pub(crate) fn subscribe(&self, cluster: &str) -> watch::Receiver<Assignment> {
        match self.0.lock().by_cluster.get(cluster) {
            Some(channel) => channel.subscribe(),
            None => watch::Sender::default().subscribe(),
        }
    }

    pub(crate) fn cluster(&self, name: &str) -> Option<Arc<Cluster>> {
        self.subscribe(name).borrow().cluster.clone()
    }

    /// Wakes whoever waits on the assignment, even if `edit` changes nothing.
    pub(crate) fn update(&self, cluster: &str, edit: impl FnOnce(&mut Assignment)) {
        let Channels { by_cluster, is_trusted } = &mut *self.0.lock();
        let channel = by_cluster.entry(cluster.into()).or_insert_with(|| {
            watch::Sender::new(Assignment { is_trusted: *is_trusted, ..Assignment::default() })
        });
        let mut is_empty = false;
        channel.send_modify(|assignment| {
            edit(assignment);
            is_empty = assignment.cluster.is_none() && assignment.works.is_empty();
        });
        if is_empty {
            by_cluster.remove(cluster);
        }
    }

    /// Whether the Works that this replica holds are being watched.
    pub(crate) fn is_trusted(&self) -> bool {
        self.0.lock().is_trusted
    }

    pub(crate) fn set_trusted(&self, is_trusted: bool) {
        let channels = &mut *self.0.lock();
        if channels.is_trusted == is_trusted {
            return;
        }
        channels.is_trusted = is_trusted;
        for channel in channels.by_cluster.values() {
            channel.send_modify(|assignment| assignment.is_trusted = is_trusted);
        }
    }
}
