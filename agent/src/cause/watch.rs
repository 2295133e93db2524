//! The watches that keep one namespace's evidence current.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1 as core;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use towline_kube::raw::Raw;
use towline_kube::watch::Watcher;

use super::evidence::{Evidence, Kept, Link, Table};
use super::suspect::Depth;

/// How long to wait before asking again for what the agent has no right to.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(300);

pub(super) struct Watches<'a> {
    client: &'a Client,
    namespace: &'a str,
    pub(super) evidence: Mutex<Evidence>,
    pub(super) changed: Notify,
}

impl<'a> Watches<'a> {
    pub(super) fn new(client: &'a Client, namespace: &'a str) -> Self {
        Self { client, namespace, evidence: Mutex::default(), changed: Notify::new() }
    }

    /// Runs for ever. A kind of owner is watched only once some workload goes that deep.
    pub(super) async fn run(&self, depth: &watch::Receiver<Depth>) {
        let whole = |object: &Raw| object.to_value().unwrap_or_else(|outline| outline);
        let pods = ApiResource::erase::<core::Pod>(&());
        let events = ApiResource::erase::<core::Event>(&());
        let warnings = Config::default().fields("type=Warning");
        let links = async |needed: Depth,
                           kind: ApiResource,
                           table: fn(&mut Evidence) -> &mut Table<Link>| {
            let metadata =
                |link: &PartialObjectMeta<DynamicObject>| json!({"metadata": link.metadata});
            let is_needed = depth.clone().wait_for(|depth| *depth >= needed).await.is_ok();
            if is_needed {
                self.follow(kind, Config::default(), metadata, table).await;
            }
        };
        tokio::join!(
            self.follow(pods, Config::default(), whole, |all| &mut all.pods),
            self.follow(events, warnings, whole, |all| &mut all.warnings),
            links(Depth::ReplicaSets, ApiResource::erase::<ReplicaSet>(&()), |all| &mut all
                .replica_sets),
            links(Depth::Workloads, ApiResource::erase::<Deployment>(&()), |all| &mut all
                .deployments),
            links(Depth::Workloads, ApiResource::erase::<StatefulSet>(&()), |all| &mut all
                .stateful_sets),
        );
    }

    async fn follow<K, V: Kept>(
        &self,
        kind: ApiResource,
        config: Config,
        read: fn(&K) -> Value,
        table: fn(&mut Evidence) -> &mut Table<V>,
    ) where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
        K: Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let api = Api::<K>::namespaced_with(self.client.clone(), self.namespace, &kind);
        let record = |event: Event<K>| {
            let mut evidence = self.evidence.lock();
            let table = table(&mut evidence);
            let is_news = match event {
                Event::Init => return table.begin_list(),
                Event::InitApply(object) | Event::Apply(object) => {
                    table.set(object.uid().unwrap_or_default(), V::reduce(&read(&object)))
                }
                Event::Delete(object) => table.set(object.uid().unwrap_or_default(), None),
                Event::InitDone => {
                    table.end_list();
                    true
                }
            };
            if is_news {
                self.changed.notify_one();
            }
        };
        let mut watcher = Watcher::new(config);
        loop {
            let error = watcher.until_error(api.clone(), record).await;
            tracing::warn!(kind = kind.kind, namespace = self.namespace, %error, "cannot look for why a workload is not healthy");
            let is_forbidden = error.code() == Some(403);
            if is_forbidden || watcher.is_lasting(&error) {
                // What can no longer be seen is not blamed.
                record(Event::Init);
                record(Event::InitDone);
            }
            if is_forbidden {
                tokio::time::sleep(FORBIDDEN_PAUSE).await;
            }
            watcher.pause().await;
        }
    }
}
