//! What a change to a release or an approval affects, and what a template's plan reads of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::release::{Approval, Release, ReleaseState};

use super::Index;
use super::affected::{Affected, Task};
use crate::model::{Releases, Situation, StoredManifest, deleted_in, released};

impl Index {
    pub fn set_release(&mut self, release: Arc<Release>) -> Affected {
        let policy = release.policy();
        self.releases.stored.replace(release.reference(), Some(release));
        self.update_releases(&policy)
    }

    pub fn remove_release(&mut self, release: &Release) -> Affected {
        self.releases.stored.replace(release.reference(), None);
        let mut affected = self.update_releases(&release.policy());
        affected.tasks.push(Task::UnusedManifests);
        affected
    }

    pub fn set_approval(&mut self, approval: Arc<Approval>) -> Affected {
        let name = NamespacedName { name: approval.spec.release.clone(), ..approval.reference() };
        self.releases.approvals.replace(approval.reference(), Some(approval));
        let release = self.releases.stored.get(&name);
        release.map(|release| Task::Releases(release.policy()).into()).unwrap_or_default()
    }

    pub fn remove_approval(&mut self, approval: &Approval) -> Affected {
        self.releases.approvals.replace(approval.reference(), None);
        Affected::default()
    }

    /// `None` for a policy that has no stages and no release.
    pub fn releases_of(&self, policy: &NamespacedName) -> Option<&Arc<Releases>> {
        self.releases.by_policy.get(policy)
    }

    /// Remembers why the policy's next release cannot be made, or that it can.
    pub fn set_release_obstacle(
        &mut self,
        policy: &NamespacedName,
        error: Option<String>,
    ) -> Affected {
        if self.releases_of(policy).is_none_or(|releases| releases.obstacle == error) {
            return Affected::default();
        }
        self.rebuild_releases(policy, error)
    }

    pub(super) fn has_stages(&self, policy: &NamespacedName) -> bool {
        let policy = self.policies.get(policy).filter(|policy| !policy.is_deleting());
        policy.is_some_and(|policy| policy.staged_rollout().is_some())
    }

    /// After a change to the policy, or to one of its releases.
    pub(super) fn update_releases(&mut self, policy: &NamespacedName) -> Affected {
        let error = self.releases_of(policy).and_then(|releases| releases.obstacle.clone());
        self.rebuild_releases(policy, error)
    }

    fn rebuild_releases(&mut self, policy: &NamespacedName, error: Option<String>) -> Affected {
        let stored = self.releases.stored.in_namespace(&policy.namespace);
        let new =
            Releases::new(stored.filter(|one| one.spec.policy == policy.name).cloned(), error);
        let old = self.releases.by_policy.remove(policy);
        let is_kept = new.latest().is_some() || self.has_stages(policy);
        if !is_kept && old.is_none() {
            return Affected::default();
        }
        let mut affected = Affected::from(Task::Releases(policy.clone()));
        affected.tasks.push(Task::PolicyStatus(policy.clone()));
        let old = old.unwrap_or_default();
        if as_plans_see_it(&old) != as_plans_see_it(&new) {
            let moved = self.moved_objects(policy, &old, &new);
            affected.add_templates_in_bulk(&moved);
            moved.iter().for_each(|key| self.add_readers(key, &mut affected));
        }
        self.releases.by_policy.extend(is_kept.then(|| (policy.clone(), Arc::new(new))));
        affected
    }

    /// The objects whose plan or status may differ between the two.
    fn moved_objects(
        &self,
        policy: &NamespacedName,
        old: &Releases,
        new: &Releases,
    ) -> BTreeSet<ObjectKey> {
        let in_use: Vec<_> = old.in_use().chain(new.in_use()).collect();
        let has_unassigned = [old, new].iter().any(|releases| {
            releases.assigned().is_none_or(|assigned| {
                assigned.others.is_none()
                    || assigned.listed.values().any(|one| one.release.is_none())
            })
        });
        let mut keys = BTreeSet::new();
        for object in in_use.iter().flat_map(|release| &release.spec.objects) {
            let key = object.object.key();
            let differs = |release: &&Arc<Release>| {
                released(release, &key)
                    .is_none_or(|other| !other.content.is_same_but_for_count(&object.content))
            };
            if !keys.contains(&key) && (has_unassigned || in_use.iter().any(differs)) {
                keys.insert(key);
            }
        }
        if let Some(policy) = self.policies.get(policy).filter(|_| old.obstacle != new.obstacle) {
            keys.extend(self.templates.selected_by(policy).into_keys().cloned());
        }
        keys
    }

    /// The policies whose releases may have an object of this namespace.
    pub(super) fn add_staged_policies(&self, namespace: &str, affected: &mut Affected) {
        let policies = self.releases.reaching(namespace).map(|(name, _)| name.clone());
        affected.tasks.extend(policies.map(Task::Releases));
    }

    /// The same for an override policy, which reaches every namespace if it has none.
    pub(super) fn add_staged_policies_of_scope(&self, namespace: &str, affected: &mut Affected) {
        if namespace.is_empty() {
            affected.tasks.extend(self.releases.by_policy.keys().cloned().map(Task::Releases));
        } else {
            self.add_staged_policies(namespace, affected);
        }
    }

    /// The policies with a release that waits to hear of this object, on this cluster or on any.
    pub(super) fn add_releases_under_way(
        &self,
        key: &ObjectKey,
        cluster: Option<&str>,
        affected: &mut Affected,
    ) {
        for (name, releases) in self.releases.reaching(&key.namespace) {
            let is_waiting = releases.latest().is_some_and(|latest| {
                latest.status.state == ReleaseState::Progressing
                    || latest.status.returning > 0
                    || cluster.is_some_and(|cluster| releases.assignment(cluster).started.is_some())
            });
            if is_waiting {
                affected.tasks.push(Task::Releases(name.clone()));
            }
        }
    }

    /// Adds what a rollout needs to know of the template.
    pub(super) fn add_releases(&self, situation: &mut Situation) {
        let key = &situation.key;
        let staged =
            self.releases.reaching(&key.namespace).filter(|(name, _)| self.has_stages(name));
        let releases: BTreeMap<_, _> =
            staged.map(|(name, all)| (name.clone(), all.clone())).collect();
        let mut manifests: Vec<Arc<StoredManifest>> = self.manifests.of(key).cloned().collect();
        let recorded = situation.stored_spec().and_then(|spec| spec.towline.history.as_ref());
        let in_use = releases.values().flat_map(|releases| releases.in_use());
        let objects = in_use.filter_map(|release| released(release, key));
        let mut ids: BTreeSet<_> = objects.flat_map(|object| &object.content.overrides).collect();
        ids.extend(recorded.into_iter().flat_map(|history| history.ids()));
        ids.retain(|id| manifests.iter().all(|known| known.id != **id));
        manifests.extend(ids.into_iter().filter_map(|id| self.manifest(id)).cloned());
        let awaits_policy = |(name, all): (&NamespacedName, &Arc<Releases>)| {
            let is_held = match self.policies.get(name).filter(|policy| !policy.is_deleting()) {
                // It cannot be read.
                Some(policy) => policy.spec.resource_selectors.is_empty(),
                None => all.latest().is_some_and(|latest| deleted_in(latest, key).is_some()),
            };
            is_held && all.in_use().any(|release| released(release, key).is_some())
        };
        situation.deletion_awaits_policy =
            self.releases.reaching(&key.namespace).any(awaits_policy);
        (situation.releases, situation.manifests) = (releases, manifests);
    }
}

/// All that a template's plan reads of a policy's releases.
fn as_plans_see_it(releases: &Releases) -> impl PartialEq + '_ {
    let latest = releases.latest().map(|latest| {
        let status = &latest.status;
        let stage = status.stages.iter().find(|stage| stage.name == status.stage);
        (
            &latest.spec.id,
            latest.spec.paused,
            status.state,
            &status.stage,
            stage.map(|one| one.state),
        )
    });
    let in_use: Vec<_> = releases.in_use().map(|release| release.spec.number).collect();
    (latest, in_use, releases.assigned(), &releases.obstacle)
}
