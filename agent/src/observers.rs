//! Watches for objects that do not carry the agent's label: those it only compares, those that are in
//! its way, and those that are missing.
//!
//! One watch serves a kind in a namespace, and sees metadata only. It keeps nothing, so memory does
//! not depend on how many other objects are there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::Api;
use kube::api::{DynamicObject, PartialObjectMeta};
use tokio::task::AbortHandle;
use towline_proto::v1::ObjectId;
use towline_runtime::api::Served;
use towline_runtime::watch::{Watcher, touches};

use crate::Agent;

/// By an identity with no name.
#[derive(Default)]
pub(crate) struct Observers(HashMap<ObjectId, Observer>);

struct Observer {
    names: HashSet<String>,
    task: AbortHandle,
}

impl Agent {
    /// Starts looking again at an object whenever it changes, or with `None`, stops.
    pub(crate) fn observe(self: &Arc<Self>, id: &ObjectId, served: Option<&Served>) {
        let (observers, scope) =
            (&mut self.observers.lock().0, ObjectId { name: String::new(), ..id.clone() });
        if let Some(served) = served {
            let start = || Observer {
                names: HashSet::new(),
                task: self.spawn(self.clone().keep_observing(scope.clone(), served.clone())),
            };
            let known = observers.contains_key(&scope);
            // It may have changed between being read and being named here.
            if observers.entry(scope.clone()).or_insert_with(start).names.insert(id.name.clone())
                && known
            {
                self.queue.add(id.clone());
            }
        } else if observers
            .get_mut(&scope)
            .is_some_and(|observer| observer.names.remove(&id.name) && observer.names.is_empty())
        {
            observers.remove(&scope).inspect(|observer| observer.task.abort());
        }
    }

    /// Queues the named object if it is observed, or with `None`, all that are.
    fn wake_observed(&self, scope: &ObjectId, name: Option<&String>) {
        let observers = self.observers.lock();
        let Some(Observer { names, .. }) = observers.0.get(scope) else { return };
        let wake = |name: &String| self.queue.add(ObjectId { name: name.clone(), ..scope.clone() });
        match name {
            Some(name) => names.get(name).into_iter().for_each(wake),
            None => names.iter().for_each(wake),
        }
    }

    async fn keep_observing(self: Arc<Self>, scope: ObjectId, served: Served) {
        let api: Api<PartialObjectMeta<DynamicObject>> =
            served.api_of(&self.client, &scope.namespace);
        let mut watcher = Watcher::default();
        loop {
            let error = touches(&api, |name| self.wake_observed(&scope, name)).await;
            // With no watch, reading the objects again is the only way to keep their reports true.
            if watcher.is_lasting(&error) || error.is_not_found() {
                tracing::warn!(kind = scope.kind, namespace = scope.namespace, %error, "cannot watch; reading instead");
                self.wake_observed(&scope, None);
            }
            watcher.pause().await;
        }
    }
}
