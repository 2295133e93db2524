//! Deletes the stored manifests that no binding and no release refers to.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_kube::queue::Next;
use towline_plan::index::Freshness;
use towline_plan::pacing::UNUSED_MANIFEST_GRACE;

use super::timers::retry;
use crate::storage::manifests::ManifestStore;
use crate::watch::SharedIndex;

pub(crate) struct UnusedManifests {
    pub(crate) index: Arc<SharedIndex>,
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
        for id in before.intersection(&self.unused()) {
            if let Err(error) = self.manifests.delete(id).await {
                return retry(id, &error);
            }
        }
        Next::Done
    }

    fn unused(&self) -> BTreeSet<String> {
        let index = self.index.read();
        if index.freshness() == Freshness::Current {
            index.unused_manifests()
        } else {
            BTreeSet::new()
        }
    }
}
