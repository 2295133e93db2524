//! Reads the storage class of a claim that has no volume yet.
//!
//! Nothing is asked of the member until there is such a claim. A watch then runs, keeps nothing, and
//! queues the claims when a class changes.

use std::sync::{Arc, Once};

use k8s_openapi::api::storage::v1::StorageClass;
use kube::{Api, Client};
use towline_kube::api::{ApiError, call, found};
use towline_kube::queue::Queue;
use towline_kube::watch::{Watcher, touches};
use towline_proto::v1::ObjectId;

use crate::desired::DesiredState;
use crate::leader::Leadership;

/// When a class gives a claim its volume.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum BindingMode {
    Immediate,
    WaitForFirstConsumer,
}

pub(crate) struct StorageClasses {
    api: Api<StorageClass>,
    desired: Arc<DesiredState>,
    queue: Arc<Queue<ObjectId>>,
    leadership: Arc<Leadership>,
    watching: Once,
}

impl StorageClasses {
    pub(crate) fn new(
        client: Client,
        desired: Arc<DesiredState>,
        queue: Arc<Queue<ObjectId>>,
        leadership: Arc<Leadership>,
    ) -> Self {
        Self { api: Api::all(client), desired, queue, leadership, watching: Once::new() }
    }

    /// `None` if the member has no such class.
    pub(crate) async fn binding_mode(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<Option<BindingMode>, ApiError> {
        let class = found(call(self.api.get(name)).await)?;
        self.watching.call_once(|| {
            self.leadership.spawn(self.clone().watch());
        });
        Ok(class.map(|class| match class.volume_binding_mode.as_deref() {
            Some("WaitForFirstConsumer") => BindingMode::WaitForFirstConsumer,
            _ => BindingMode::Immediate,
        }))
    }

    /// Each start of the watch queues the claims too, so no change is missed.
    async fn watch(self: Arc<Self>) {
        let mut watcher = Watcher::default();
        loop {
            let error = touches(&self.api, |_| self.queue_claims()).await;
            tracing::warn!(%error, "cannot watch storage classes; trying again");
            watcher.pause().await;
        }
    }

    fn queue_claims(&self) {
        let is_claim = |id: &ObjectId| id.group.is_empty() && id.kind == "PersistentVolumeClaim";
        for id in self.desired.matching(|id, _| is_claim(id)) {
            self.queue.add(id);
        }
    }
}
