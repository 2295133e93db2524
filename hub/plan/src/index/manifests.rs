//! What a change to a stored manifest affects, and which of them nothing refers to.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Index;
use super::affected::{Affected, Sweep, Task};
use crate::model::{Original, StoredManifest};

impl Index {
    pub fn manifest(&self, id: &str) -> Option<&Arc<StoredManifest>> {
        self.manifests.by_id.get(id)
    }

    pub fn set_manifest(&mut self, manifest: Arc<StoredManifest>) -> Affected {
        if let Original::Template(template) = &manifest.original {
            let ids = self.manifests.by_template.entry(template.manifest.key().clone());
            ids.or_default().insert(manifest.id.clone());
        }
        let mut affected = self.manifest_changed(&manifest);
        affected.tasks.push(Task::UnusedManifests);
        self.manifests.by_id.insert(manifest.id.clone(), manifest);
        affected
    }

    /// Whoever still has the content stores it again.
    pub fn remove_manifest(&mut self, manifest: &StoredManifest) -> Affected {
        self.manifests.by_id.remove(&manifest.id);
        if let Original::Template(template) = &manifest.original {
            let key = template.manifest.key();
            let ids = self.manifests.by_template.get_mut(key);
            if ids.is_some_and(|ids| ids.remove(&manifest.id) && ids.is_empty()) {
                self.manifests.by_template.remove(key);
            }
        }
        self.manifest_changed(manifest)
    }

    fn manifest_changed(&self, manifest: &StoredManifest) -> Affected {
        let (task, namespace) = match &manifest.original {
            Original::Template(template) => {
                let key = template.manifest.key();
                (Task::Template(key.clone()), key.namespace.as_str())
            }
            Original::Override(policy) => {
                (Task::Sweep(Sweep::Policies(policy.namespace().into())), policy.namespace())
            }
        };
        let mut affected = Affected::from(task);
        self.add_staged_policies_of_scope(namespace, &mut affected);
        affected
    }

    /// The ids that no binding and no release has.
    pub fn unused_manifests(&self) -> BTreeSet<String> {
        if self.manifests.by_id.is_empty() {
            return BTreeSet::new();
        }
        let histories = self.bindings.iter().filter_map(|one| one.spec.towline.history.as_ref());
        let objects = self.releases.stored.iter().flat_map(|release| &release.spec.objects);
        let mut used: HashSet<_> = histories.flat_map(|history| history.ids()).collect();
        used.extend(objects.flat_map(|object| object.content.ids()));
        self.manifests.by_id.keys().filter(|id| !used.contains(id)).cloned().collect()
    }
}
