//! Deletes the stored manifests that no binding, release or Work refers to.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_kube::queue::Next;
use towline_plan::index::Freshness;
use towline_plan::pacing::UNUSED_MANIFEST_GRACE;

use super::timers::retry;
use crate::storage::manifests::ManifestStore;
use crate::watch::{ManifestFeed, SharedIndex};

pub(crate) struct UnusedManifests {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) feed: Arc<ManifestFeed>,
    pub(crate) manifests: Arc<ManifestStore>,
}

impl UnusedManifests {
    /// A manifest is stored a moment before what refers to it. So it goes only if it is unused at the start
    /// and at the end of a pause, which also lets the changes that come meanwhile share the next pass.
    pub(crate) async fn reconcile(self: Arc<Self>, (): ()) -> Next {
        let before = self.unused();
        tokio::time::sleep(UNUSED_MANIFEST_GRACE).await;
        if before.is_empty() {
            return Next::Done;
        }
        for name in before.intersection(&self.unused()) {
            if let Err(error) = self.manifests.delete(name).await {
                return retry(name, &error);
            }
        }
        Next::Done
    }

    /// The names of their Secrets.
    fn unused(&self) -> BTreeSet<String> {
        let mut secrets = self.feed.secrets();
        let index = self.index.read();
        if index.freshness() != Freshness::Current {
            return BTreeSet::new();
        }
        let unused = index.unused_manifests(secrets.keys().cloned().collect());
        unused.iter().filter_map(|id| secrets.remove(id)).flatten().collect()
    }
}
