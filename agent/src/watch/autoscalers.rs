//! Finds the HorizontalPodAutoscaler that targets an object, whoever made it.
//!
//! Nothing is asked of the member until some object's count differs from its manifest's. A watch then runs, and
//! queues an object when it gains or loses an autoscaler.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::api::ListParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::Mutex;
use towline_kube::api::{ApiError, call};
use towline_kube::cache::{Cache, Update};
use towline_kube::queue::Queue;
use towline_kube::watch::Watcher;
use towline_proto::v1::ObjectId;

use crate::desired::DesiredState;
use crate::leader::Leadership;

const PAGE_SIZE: u32 = 500;
const MAX_PAGES: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Autoscaler {
    /// It may take its target to no replicas and back, as KEDA does. Any other is switched off by a count of zero.
    pub(crate) scales_to_zero: bool,
    /// The watch has it, and so will show when it goes.
    pub(crate) is_watched: bool,
}

/// What is kept of an autoscaler.
#[derive(PartialEq)]
struct Aim {
    target: ObjectId,
    scales_to_zero: bool,
}

impl Aim {
    fn of(autoscaler: HorizontalPodAutoscaler) -> Option<Self> {
        let HorizontalPodAutoscaler { metadata, spec, .. } = autoscaler;
        let spec = spec?;
        let reference = spec.scale_target_ref;
        let api_version = reference.api_version.unwrap_or_default();
        let target = ObjectId {
            group: api_version.rsplit_once('/').map_or("", |(group, _)| group).into(),
            kind: reference.kind,
            namespace: metadata.namespace.unwrap_or_default(),
            name: reference.name,
        };
        // The operator that made it may do the scaling to and from zero itself.
        let has_operator =
            metadata.owner_references.iter().flatten().any(|owner| owner.controller == Some(true));
        Some(Self { target, scales_to_zero: has_operator || spec.min_replicas == Some(0) })
    }

    fn unwatched(self) -> Autoscaler {
        Autoscaler { scales_to_zero: self.scales_to_zero, is_watched: false }
    }
}

pub(crate) struct Autoscalers {
    client: Client,
    desired: Arc<DesiredState>,
    queue: Arc<Queue<ObjectId>>,
    leadership: Arc<Leadership>,
    /// By the namespace that is watched. Empty is the whole cluster.
    watches: Mutex<HashMap<String, Cache<Aim>>>,
}

impl Autoscalers {
    pub(crate) fn new(
        client: Client,
        desired: Arc<DesiredState>,
        queue: Arc<Queue<ObjectId>>,
        leadership: Arc<Leadership>,
    ) -> Self {
        Self { client, desired, queue, leadership, watches: Mutex::default() }
    }

    /// `scope` is the namespace to watch. The answer that there is none never comes from the cache, because an
    /// autoscaler's first write may be seen before the autoscaler is.
    pub(crate) async fn find(
        self: &Arc<Self>,
        id: &ObjectId,
        scope: &str,
    ) -> Result<Option<Autoscaler>, ApiError> {
        if let Some(watched) = self.cached(id, scope) {
            return Ok(Some(watched));
        }
        let listed = match self.list(id).await {
            // An agent whose rights were not upgraded with it must still repair and scale.
            Err(error) if matches!(error.code(), Some(403 | 404)) => {
                tracing::warn!(object = %id, %error, "cannot see whether an autoscaler sets the count");
                return Ok(None);
            }
            listed => listed?,
        };
        self.watches.lock().entry(scope.into()).or_insert_with(|| {
            self.leadership.spawn(self.clone().watch(scope.into()));
            Cache::default()
        });
        Ok(listed.or_else(|| self.ordered(id)).map(Aim::unwatched))
    }

    fn cached(&self, id: &ObjectId, scope: &str) -> Option<Autoscaler> {
        let watches = self.watches.lock();
        let mut aims = watches.get(scope)?.in_namespace(&id.namespace);
        let (_, aim) = aims.find(|(_, aim)| aim.target == *id)?;
        Some(Autoscaler { scales_to_zero: aim.scales_to_zero, is_watched: true })
    }

    async fn list(&self, id: &ObjectId) -> Result<Option<Aim>, ApiError> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        for _ in 0..MAX_PAGES {
            let page = call(self.api(&id.namespace).list(&params)).await?;
            let found = page.items.into_iter().filter_map(Aim::of).find(|aim| aim.target == *id);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if found.is_some() || params.continue_token.is_none() {
                return Ok(found);
            }
        }
        Err(ApiError::Unreadable("the namespace has too many autoscalers to look through".into()))
    }

    /// One that the agent itself is about to create, or to put back.
    fn ordered(&self, id: &ObjectId) -> Option<Aim> {
        let scope = ObjectId {
            group: "autoscaling".into(),
            kind: "HorizontalPodAutoscaler".into(),
            namespace: id.namespace.clone(),
            name: String::new(),
        };
        self.desired.arriving(&scope).into_iter().find_map(|order| {
            let mut manifest: serde_json::Value = serde_json::from_slice(&order.manifest).ok()?;
            // Every version has the fields that are read here.
            *manifest.get_mut("apiVersion")? = "autoscaling/v2".into();
            Aim::of(serde_json::from_value(manifest).ok()?).filter(|aim| aim.target == *id)
        })
    }

    fn api(&self, namespace: &str) -> Api<HorizontalPodAutoscaler> {
        match namespace {
            "" => Api::all(self.client.clone()),
            _ => Api::namespaced(self.client.clone(), namespace),
        }
    }

    async fn watch(self: Arc<Self>, scope: String) {
        Watcher::default().forever(self.api(&scope), |event| self.record(&scope, event)).await;
    }

    /// An autoscaler's status changes all the time, and queues nothing.
    fn record(&self, scope: &str, event: Event<HorizontalPodAutoscaler>) {
        let update = Update::from_event(event, Aim::of);
        let changes = self.watches.lock().get_mut(scope).map(|cache| cache.update(update));
        for change in changes.iter().flatten().filter(|change| change.old != change.new) {
            for aim in change.both() {
                self.queue.add(aim.target.clone());
            }
        }
    }
}
