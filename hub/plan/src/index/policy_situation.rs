//! Building the situation from which a policy's releases are planned.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::Policy;

use super::policy_selection::{selected, selected_kinds};
use super::{Freshness, Index};
use crate::model::{Clock, ClusterCopy, Releases, Role, Template};
use crate::release::{Part, PolicySituation};

impl Index {
    /// `None` for a policy with neither stages nor releases, and while anything that a release could
    /// have is being listed.
    pub fn policy_situation(&self, name: &NamespacedName, clock: Clock) -> Option<PolicySituation> {
        let releases = self.releases_of(name).filter(|_| self.freshness() == Freshness::Current)?;
        let policy = self.policies.get(name).filter(|policy| !policy.is_deleting());
        let approvals = self.releases.approvals.in_namespace(&name.namespace);
        let approvals = approvals
            .filter(|one| releases.iter().any(|release| release.name() == one.spec.release));
        let mut situation = PolicySituation {
            name: name.clone(),
            policy: policy.cloned(),
            releases: releases.clone(),
            approvals: approvals.cloned().collect(),
            fleet: self.fleet.clone(),
            clock,
            ..PolicySituation::default()
        };
        let Some(policy) = policy else {
            situation.has_bound_templates = self.has_bound_templates(name, releases);
            return Some(situation);
        };
        let kinds = selected_kinds(self, policy)?;
        // A policy that cannot be read seems to have no stages, and to select nothing.
        if kinds.is_empty() {
            return None;
        }
        situation.parts = self.parts(policy, releases)?;
        situation.overrides = match name.namespace.as_str() {
            "" => self.overrides.iter().cloned().collect(),
            namespace => self.overrides.reaching(namespace).cloned().collect(),
        };
        let objects = releases.latest().into_iter().flat_map(|latest| &latest.spec.objects);
        let stored =
            objects.flat_map(|object| object.content.ids()).filter_map(|id| self.manifest(id));
        situation.manifests =
            stored.map(|manifest| (manifest.id.clone(), manifest.clone())).collect();
        Some(situation)
    }

    fn has_bound_templates(&self, policy: &NamespacedName, releases: &Releases) -> bool {
        let objects = releases.in_use().flat_map(|release| &release.spec.objects);
        let mut bindings = objects.filter_map(|one| self.bindings.of(&one.object.key()));
        bindings.any(|one| !one.spec.is_deleted() && one.spec.last_policy() == Some(policy))
    }

    fn parts(&self, policy: &Policy, releases: &Releases) -> Option<BTreeMap<ObjectKey, Part>> {
        let name = policy.reference();
        let mut parts = BTreeMap::new();
        let mut others = BTreeSet::new();
        for template in selected(self, policy) {
            if template.claim.as_ref().is_some_and(|claim| *claim != name) {
                continue;
            }
            let key = template.key();
            let mut part = self.part(&name, key, Some(template), releases);
            let is_closing =
                self.templates.namespace(&key.namespace).is_some_and(|one| one.deleting);
            part.is_selected = true;
            part.awaits_placement |= template.claim.is_none()
                && template.can_be_sent()
                && !template.is_helm_hook
                && !is_closing
                && self.write_error(key).is_none();
            let history = part.binding.as_ref().and_then(|one| one.spec.towline.history.as_ref());
            let dependencies = history.into_iter().flat_map(|history| &history.dependencies);
            others.extend(dependencies.map(|named| named.key(&key.namespace)));
            parts.insert(key.clone(), part);
        }
        let undone = releases.latest().and_then(|latest| releases.get(latest.spec.undo_to?));
        for release in releases.in_use().chain(undone) {
            others.extend(release.spec.objects.iter().map(|one| one.object.key()));
            others.extend(release.spec.deleted.iter().map(|one| one.object.key()));
        }
        for key in others {
            if self.templates.is_loading(&key) {
                return None;
            }
            let template = self.templates.versions(&key).next();
            let part = || self.part(&name, &key, template, releases);
            parts.entry(key.clone()).or_insert_with(part);
        }
        Some(parts)
    }

    fn part(
        &self,
        policy: &NamespacedName,
        key: &ObjectKey,
        template: Option<&Arc<Template>>,
        releases: &Releases,
    ) -> Part {
        let own = || self.works.of(key).filter(|copy| copy.spec.role != Role::HandWritten);
        let mut part = Part {
            template: template.cloned(),
            // Placement has yet to record the deletion.
            awaits_placement: template.is_some_and(|one| one.deleting && one.has_finalizer()),
            write_error: self.write_error(key).map(Into::into),
            binding: self.bindings.of(key).cloned(),
            has_copies: own().any(|copy| copy.spec.role != Role::NamespaceOfContents),
            manifests: self.manifests.of(key).cloned().collect(),
            ..Part::default()
        };
        if !releases.is_at_rest() {
            part.readers = self.readers(key);
            part.copies.extend(own().cloned());
            part.copies.sort_by(|one, other| one.cluster().cmp(other.cluster()));
            let shared = |user: &Arc<ClusterCopy>| {
                let spec = &self.bindings.of(user.key())?.spec;
                let other = spec
                    .towline
                    .policy
                    .as_ref()
                    .filter(|other| *other != policy && spec.is_staged())?;
                Some((user.cluster().to_owned(), self.releases_of(other)?.clone()))
            };
            if !part.binding.as_ref().is_some_and(|binding| binding.spec.has_own_rules()) {
                part.shared.extend(self.works.depending_on(key).filter_map(shared));
            }
        }
        part
    }
}
