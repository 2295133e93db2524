//! Watches for objects that do not carry the agent's label: those it only compares, those that are in
//! its way, and those that are missing.
//!
//! One watch serves a kind in a namespace, and sees metadata only. It keeps nothing, so memory does
//! not depend on how many other objects are there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::api::{DynamicObject, PartialObjectMeta};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use towline_kube::api::Served;
use towline_kube::queue::Queue;
use towline_kube::watch::{Watcher, touches};
use towline_proto::v1::ObjectId;

use crate::leader::Leadership;

pub(crate) struct UnmanagedWatches {
    client: Client,
    queue: Arc<Queue<ObjectId>>,
    leadership: Arc<Leadership>,
    /// By kind and namespace, as an id with no name.
    watches: Mutex<HashMap<ObjectId, NamesWatch>>,
}

struct NamesWatch {
    names: HashSet<String>,
    task: AbortHandle,
}

fn scope_of(id: &ObjectId) -> ObjectId {
    ObjectId { name: String::new(), ..id.clone() }
}

impl UnmanagedWatches {
    pub(crate) fn new(
        client: Client,
        queue: Arc<Queue<ObjectId>>,
        leadership: Arc<Leadership>,
    ) -> Self {
        Self { client, queue, leadership, watches: Mutex::default() }
    }

    /// From now on, queues the object whenever it changes.
    pub(crate) fn add(self: &Arc<Self>, id: &ObjectId, served: &Served) {
        let mut watches = self.watches.lock();
        let scope = scope_of(id);
        if let Some(watch) = watches.get_mut(&scope) {
            // It may have changed between being read and being named here.
            if watch.names.insert(id.name.clone()) {
                self.queue.add(id.clone());
            }
        } else {
            let task = self.leadership.spawn(self.clone().watch(scope.clone(), served.clone()));
            watches.insert(scope, NamesWatch { names: [id.name.clone()].into(), task });
        }
    }

    pub(crate) fn remove(&self, id: &ObjectId) {
        let mut watches = self.watches.lock();
        let scope = scope_of(id);
        let Some(watch) = watches.get_mut(&scope) else { return };
        watch.names.remove(&id.name);
        if watch.names.is_empty() {
            watch.task.abort();
            watches.remove(&scope);
        }
    }

    /// Queues the named object if it is watched, or with `None`, all that are.
    fn wake(&self, scope: &ObjectId, name: Option<&String>) {
        let watches = self.watches.lock();
        let Some(NamesWatch { names, .. }) = watches.get(scope) else { return };
        let woken =
            name.map_or_else(|| Vec::from_iter(names), |name| Vec::from_iter(names.get(name)));
        for name in woken {
            self.queue.add(ObjectId { name: name.clone(), ..scope.clone() });
        }
    }

    async fn watch(self: Arc<Self>, scope: ObjectId, served: Served) {
        let api: Api<PartialObjectMeta<DynamicObject>> =
            served.api_of(&self.client, &scope.namespace);
        let mut watcher = Watcher::default();
        loop {
            let error = touches(&api, |name| self.wake(&scope, name)).await;
            // With no watch, reading the objects again is the only way to keep their reports true.
            if watcher.is_lasting(&error) || error.is_not_found() {
                tracing::warn!(kind = scope.kind, namespace = scope.namespace, %error, "cannot watch; reading instead");
                self.wake(&scope, None);
            }
            watcher.pause().await;
        }
    }
}
