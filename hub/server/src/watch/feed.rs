//! The feeds of the kinds that only the index needs, such as policies, bindings and CRDs.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ListParams};
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use towline_api::crd;
use towline_kube::cache::{Cache, Update};
use towline_kube::raw::Raw;
use towline_plan::index::Affected;
use towline_plan::model::{Declared, Definition};

use super::catch_up::catch_up;
use super::shared_index::{Remove, Set, SharedIndex, apply};
use super::trust::Trust;
use crate::storage::kinds::Stored;

/// The feeds of a cluster-scoped kind, and of its namespaced counterpart if it has one.
pub(crate) struct Feeds<T> {
    namespaced: Mutex<Cache<T>>,
    cluster_scoped: Mutex<Cache<T>>,
    index: Arc<SharedIndex>,
    set: Set<T>,
    remove: Remove<T>,
}

impl<T: Stored + PartialEq> Feeds<T> {
    pub(crate) fn new(index: &Arc<SharedIndex>, set: Set<T>, remove: Remove<T>) -> Arc<Self> {
        Arc::new(Self {
            namespaced: Mutex::default(),
            cluster_scoped: Mutex::default(),
            index: index.clone(),
            set,
            remove,
        })
    }

    /// Takes in the answer to a write.
    pub(crate) fn record(&self, update: Update<T>) {
        let is_namespaced = update.name().is_some_and(|name| !name.namespace.is_empty());
        self.record_in(if is_namespaced { &self.namespaced } else { &self.cluster_scoped }, update);
    }

    pub(crate) async fn watch(self: Arc<Self>, trust: Arc<Trust>) {
        let cluster_scoped = self.watch_kind(&trust, T::CLUSTER_SCOPED_KIND, &self.cluster_scoped);
        if !T::KIND.namespaced {
            return cluster_scoped.await;
        }
        tokio::join!(self.watch_kind(&trust, T::KIND, &self.namespaced), cluster_scoped);
    }

    /// Whether the watches are shown to have brought every write that was made before this call.
    pub(crate) async fn catch_up(&self, client: &Client) -> bool {
        let of = async |kind: &crd::Kind, cache: &Mutex<Cache<T>>| {
            let api = Api::<Raw>::all_with(client.clone(), &kind.resource());
            catch_up(api, ListParams::default(), || cache.lock()).await
        };
        of(T::CLUSTER_SCOPED_KIND, &self.cluster_scoped).await
            && (!T::KIND.namespaced || of(T::KIND, &self.namespaced).await)
    }

    async fn watch_kind(&self, trust: &Trust, kind: &crd::Kind, cache: &Mutex<Cache<T>>) {
        let on_event = |event: Event<Raw>| {
            if !cache.lock().take_echo(&event) {
                self.record_in(cache, Update::from_event(event, T::decode_or_skip));
            }
        };
        trust.watch(&kind.resource(), on_event, || {}).await;
    }

    fn record_in(&self, cache: &Mutex<Cache<T>>, update: Update<T>) {
        let mut cache = cache.lock();
        let changes = cache.update(update);
        self.index.update(|index| apply(index, changes, self.set, self.remove));
    }
}

fn definition(crd: Raw) -> Option<Definition> {
    let declared = Declared::by(|name| crd.annotations().get(name).map(String::as_str));
    Some(Definition { declared, spec: crd.field("spec").ok()? })
}

/// Watches the CRDs. `crds_changed` is notified whenever a kind that was not served may be now.
pub(crate) async fn watch_definitions(
    index: Arc<SharedIndex>,
    trust: Arc<Trust>,
    crds_changed: Arc<Notify>,
) {
    let mut cache = Cache::default();
    let on_event = |event| {
        let may_add_a_kind = matches!(event, Event::Apply(_) | Event::InitDone);
        let changes = cache.update(Update::from_event(event, definition));
        index.update(|index| {
            let mut affected = Affected::default();
            for change in changes {
                if let Some(old) = &change.old
                    && change.touches(Definition::group_and_kind)
                {
                    affected.merge(index.remove_definition(old));
                }
                if let Some(new) = change.new {
                    affected.merge(index.set_definition(new));
                }
            }
            affected
        });
        if may_add_a_kind {
            crds_changed.notify_waiters();
        }
    };
    trust.watch(&ApiResource::erase::<CustomResourceDefinition>(&()), on_event, || {}).await;
}
