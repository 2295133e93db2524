//! The feed of the stored manifests.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::runtime::watcher::{Config, Event};
use parking_lot::Mutex;
use towline_kube::cache::{Cache, Update};
use towline_plan::index::Index;
use towline_plan::model::StoredManifest;

use super::shared_index::{SharedIndex, apply};
use super::trust::Trust;
use crate::storage::manifests::decode_or_skip;

/// How the watch is known to `Trust`.
pub(crate) const STORED_MANIFESTS: &str = "stored manifests";

pub(crate) struct ManifestFeed {
    pub(crate) cache: Mutex<Cache<StoredManifest>>,
    pub(crate) index: Arc<SharedIndex>,
}

impl ManifestFeed {
    pub(crate) fn record(&self, update: Update<StoredManifest>) {
        let mut cache = self.cache.lock();
        let changes = cache.update(update);
        self.index
            .update(|index| apply(index, changes, Index::set_manifest, Index::remove_manifest));
    }

    pub(crate) async fn watch(self: Arc<Self>, secrets: Api<Secret>, trust: Arc<Trust>) {
        let config = Config::default().fields(&format!("type={}", StoredManifest::SECRET_TYPE));
        let on_event =
            |event: Event<Secret>| self.record(Update::from_event(event, decode_or_skip));
        trust.watch_some(STORED_MANIFESTS, secrets, config, on_event, || {}).await;
    }
}
