//! What a change to a stored manifest affects, the Works that refer to one, and which of them are in use.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Index;
use super::affected::{Affected, Sweep, Task};
use crate::model::{ClusterCopy, Original, StoredManifest};

impl Index {
    pub fn manifest(&self, id: &str) -> Option<&Arc<StoredManifest>> {
        self.manifests.by_id.get(id)
    }

    #[cfg(test)]
    pub(crate) fn manifest_ids(&self) -> BTreeSet<String> {
        self.manifests.by_id.keys().cloned().collect()
    }

    pub fn set_manifest(&mut self, manifest: Arc<StoredManifest>) -> Affected {
        if let Original::Template(template) = &manifest.original {
            let ids = self.manifests.by_template.entry(template.manifest.key().clone());
            ids.or_default().insert(manifest.id.clone());
        }
        let mut affected = self.manifest_changed(&manifest);
        affected.tasks.push(Task::UnusedManifests);
        self.manifests.by_id.insert(manifest.id.clone(), manifest.clone());
        if let Original::Copy(whole) = &manifest.original {
            let waiting = self
                .works
                .of(whole.key())
                .filter(|work| work.spec.manifest.refers_to() == Some(&manifest.id));
            for work in waiting.cloned().collect::<Vec<_>>() {
                affected.merge(self.set_work(work));
            }
        }
        affected
    }

    /// The Work with the manifest that it refers to, if that is at hand. A Work keeps one whose Secret has
    /// been deleted, so that it can be stored again.
    pub(super) fn with_its_manifest(&self, mut work: Arc<ClusterCopy>) -> Arc<ClusterCopy> {
        let Some(id) = work.spec.manifest.refers_to() else { return work };
        let stored = self.manifest(id).and_then(|stored| match &stored.original {
            Original::Copy(manifest) => Some(manifest),
            _ => None,
        });
        let before = self.works.get(&work.reference());
        let held = before.filter(|before| before.stored_as.as_deref() == Some(id));
        let whole = stored.or(held.map(|before| &before.spec.manifest));
        // Otherwise whoever wrote the reference would get another object's content.
        if let Some(whole) = whole.filter(|whole| whole.key() == work.key()) {
            Arc::make_mut(&mut work).spec_mut().manifest = whole.clone();
        }
        work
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
            Original::Copy(copy) => return Task::Placement(copy.key().clone()).into(),
        };
        let mut affected = Affected::from(task);
        self.add_staged_policies_of_scope(namespace, &mut affected);
        affected
    }

    /// Those of these ids that no binding, release or Work has.
    pub fn unused_manifests(&self, mut stored: BTreeSet<String>) -> BTreeSet<String> {
        if stored.is_empty() {
            return stored;
        }
        let histories = self.bindings.iter().filter_map(|one| one.spec.towline.history.as_ref());
        let objects = self.releases.stored.iter().flat_map(|release| &release.spec.objects);
        let mut used: HashSet<_> = histories.flat_map(|history| history.ids()).collect();
        used.extend(objects.flat_map(|object| object.content.ids()));
        used.extend(self.works.iter().filter_map(|work| work.stored_as.as_ref()));
        stored.retain(|id| !used.contains(id));
        stored
    }
}
