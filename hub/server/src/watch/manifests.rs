//! The feed of the stored manifests. It puts together those that have several parts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ListParams;
use kube::runtime::watcher::{Config, Event};
use parking_lot::Mutex;
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_kube::cache::{Cache, Name, Update};
use towline_kube::secret::further_parts;
use towline_plan::index::{Affected, Index, Task};
use towline_plan::model::{Original, StoredManifest};

use super::catch_up::catch_up;
use super::shared_index::SharedIndex;
use super::trust::Trust;
use super::works::WorkFeed;
use crate::storage::manifests::{Piece, decode_or_skip, id_in, name_of};

/// How the watch is known to `Trust`.
pub(crate) const STORED_MANIFESTS: &str = "stored manifests";

pub(crate) struct ManifestFeed {
    pub(crate) cache: Mutex<Cache<Piece>>,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) works: Arc<WorkFeed>,
}

fn selector() -> String {
    format!("type={}", StoredManifest::SECRET_TYPE)
}

/// `None` while a part is missing.
fn assemble(cache: &Cache<Piece>, id: &str) -> Option<Arc<StoredManifest>> {
    let piece = |name: String| cache.get(&Name::new(SYSTEM_NAMESPACE, name)).map(Arc::as_ref);
    let first = match piece(name_of(id))? {
        Piece::Whole(whole) => return Some(whole.clone()),
        Piece::Part(first) => first,
    };
    let mut parts = vec![&**first];
    for name in further_parts(first) {
        let Piece::Part(part) = piece(name)? else { return None };
        parts.push(part);
    }
    decode_or_skip(&parts).map(Arc::new)
}

impl ManifestFeed {
    pub(crate) fn record(&self, update: Update<Piece>) {
        let mut cache = self.cache.lock();
        let changes = cache.update(update);
        for id in changes.iter().filter_map(|change| id_in(&change.name.name)) {
            let whole = assemble(&cache, id);
            self.index.update(|index| self.replace(index, id, whole));
        }
    }

    fn replace(&self, index: &mut Index, id: &str, new: Option<Arc<StoredManifest>>) -> Affected {
        let Some(new) = new else {
            let old = index.manifest(id).cloned();
            let mut affected = old.map(|old| index.remove_manifest(&old)).unwrap_or_default();
            // Some of its parts may be left.
            affected.tasks.push(Task::UnusedManifests);
            return affected;
        };
        let affected = index.set_manifest(new.clone());
        if let Original::Copy(manifest) = &new.original {
            self.works.publish_manifest(index, manifest.key(), id);
        }
        affected
    }

    /// The names of the Secrets, by the id of their manifest.
    pub(crate) fn secrets(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut by_id = BTreeMap::<_, BTreeSet<_>>::new();
        for (Name { name, .. }, _) in self.cache.lock().iter() {
            if let Some(id) = id_in(name) {
                by_id.entry(id.into()).or_default().insert(name.clone());
            }
        }
        by_id
    }

    /// Whether the watch is shown to have brought every write that was made before this call.
    pub(crate) async fn catch_up(&self, secrets: Api<Secret>) -> bool {
        catch_up(secrets, ListParams::default().fields(&selector()), || self.cache.lock()).await
    }

    pub(crate) async fn watch(self: Arc<Self>, secrets: Api<Secret>, trust: Arc<Trust>) {
        let config = Config::default().fields(&selector());
        let on_event = |event: Event<Secret>| {
            if !self.cache.lock().take_echo(&event) {
                self.record(Update::from_event(event, Piece::of));
            }
        };
        trust.watch_some(STORED_MANIFESTS, secrets, config, on_event, || {}, None).await;
    }
}
