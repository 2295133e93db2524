//! Storing one change in the index, and working out what follows from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_api::binding::{Binding, BindingSpec};
use towline_api::keys::EXECUTION_PREFIX;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::status::SCHEDULED;
use towline_kinds::DEPENDENCY_KINDS;

use super::affected::{Affected, Sweep, Task, WatchChange};
use super::collections::Change;
use super::seekers::lookups;
use super::templates::{KindEntry, TemplateKind};
use super::{Coverage, Index};
use crate::application::proof::ApplyState;
use crate::model::{ClusterCopy, Labels, Member, Original, Template, Traits, WatchState};
use crate::select::policies::{has_wildcard, matching, override_rank};
use crate::status::policy::is_held_back;

impl Index {
    pub(super) fn replace_policy(
        &mut self,
        name: NamespacedName,
        new: Option<Arc<Policy>>,
    ) -> Affected {
        let change = &self.policies.replace(name, new);
        self.candidates.note(change);
        let mut affected = Affected::from(Task::PolicyStatus(NamespacedName::clone(&change.name)));
        if !change.touches(|policy| (&policy.spec, policy.is_deleting(), &policy.status.first_seen))
        {
            return affected;
        }
        affected.merge(self.update_releases(&change.name));
        for policy in change.both() {
            affected.add_templates_in_bulk(self.templates.selected_by(policy).into_keys());
            // A policy that cannot be read selects nothing, but still holds its claims. And the
            // dependencies of a policy's workloads wait for its dependentOverrides and its stages.
            if policy.spec.resource_selectors.is_empty()
                || policy.staged_rollout().is_some()
                || !policy.spec.dependent_overrides.is_empty()
            {
                affected.tasks.push(Task::Sweep(Sweep::Policies(policy.namespace().into())));
            }
        }
        affected.merge(self.move_kind_references(change, |policy| {
            let selectors = policy.spec.resource_selectors.iter();
            let named = selectors.filter(|selector| !selector.is_wildcard());
            let mut kinds: BTreeSet<_> =
                named.map(|named| TemplateKind::new(&named.api_version, &named.kind)).collect();
            // A release has the dependencies before any Work names them.
            if policy.spec.rules.propagate_deps && policy.staged_rollout().is_some() {
                kinds.extend(DEPENDENCY_KINDS.map(|kind| TemplateKind::new("v1", kind)));
            }
            kinds
        }));
        let [had, has] =
            [&change.old, &change.new].map(|one| one.as_deref().is_some_and(has_wildcard));
        if had != has && self.coverage == Coverage::Whole {
            self.wildcard.policies = self.wildcard.policies + usize::from(has) - usize::from(had);
            affected.merge(self.update_wildcard());
            affected.discover = self.wildcard.is_discovering();
            // Templates may have waited for a discovery that is no longer needed.
            affected.everything |= !self.has_wildcard();
        }
        affected
    }

    /// Starts and stops watches, so that the wildcard has each of its kinds in one version.
    pub(super) fn update_wildcard(&mut self) -> Affected {
        let (new, gone) = self.wildcard.update(self.definitions.values().map(Arc::as_ref));
        let mut affected = Affected::default();
        for kind in &new {
            affected.merge(self.retain_kind(kind.clone()));
        }
        for kind in &gone {
            affected.merge(self.release_kind(kind));
            affected.merge(self.kind_changed(&kind.group, &kind.kind));
        }
        affected
    }

    pub(super) fn replace_binding(
        &mut self,
        name: NamespacedName,
        new: Option<Arc<Binding>>,
    ) -> Affected {
        let change = &self.bindings.replace(name, new);
        self.seekers.note(change);
        let mut affected = self.move_kind_references(change, |binding| {
            let resource = &binding.spec.resource;
            let own = TemplateKind::new(&resource.api_version, &resource.kind);
            let sought = lookups(binding).iter();
            let history = binding.spec.towline.history.iter();
            let named = history.flat_map(|history| &history.dependencies);
            let of_core_group = named.filter(|other| other.group.is_empty());
            sought
                .map(|other| TemplateKind::new(&other.api_version, &other.kind))
                .chain(of_core_group.map(|other| TemplateKind::new("v1", &other.kind)))
                .chain([own])
                .collect()
        });
        let is_respecified = change.touches(|binding| &binding.spec);
        let excuses_otherwise = change.touches(|binding| &binding.spec.towline.rules.max_silent);
        let came_or_went = change.old.is_none() || change.new.is_none();
        for binding in change.both().filter(|_| is_respecified) {
            self.add_restarts_of_binding(binding, &mut affected);
        }
        if is_respecified {
            self.note_groups(change, &mut affected);
        }
        let keys: BTreeSet<_> = change.both().map(|binding| binding.key()).collect();
        for key in keys {
            if is_respecified {
                let spec = self.bindings.of(&key).map(|binding| &binding.spec);
                affected.add_templates(&self.applications.note_binding(&key, spec));
                affected.add_templates(self.held_deletions_in(&key.namespace));
                affected.add_templates(self.waiters.on(&key));
                affected.tasks.push(Task::Placement(key.clone()));
                self.add_staged_policies(&key.namespace, &mut affected);
            } else if change.touches(|binding| binding.status.common.message(SCHEDULED)) {
                self.add_staged_policies(&key.namespace, &mut affected);
            } else {
                self.add_releases_under_way(&key, None, &mut affected);
            }
            if excuses_otherwise {
                // Its dependencies may go by its maxSilent, which no Work shows.
                let works = self.works.of(&key);
                let needed: BTreeSet<_> = works.flat_map(|work| self.needed_by(work)).collect();
                affected.tasks.extend(needed.into_iter().map(Task::BindingStatus));
            }
            if came_or_went {
                self.add_selecting_policies(self.templates.versions(&key), &mut affected);
            }
            affected.tasks.push(Task::BindingStatus(key));
        }
        if change.old.as_ref().is_some_and(|old| old.spec.towline.history.is_some())
            && is_respecified
        {
            affected.tasks.push(Task::UnusedManifests);
        }
        if came_or_went
            || change.touches(|binding| &binding.spec.towline.rebalance)
            || change.both().any(|binding| binding.spec.awaits_rebalance())
        {
            affected.merge(self.unfinished_rebalancers());
        }
        if change.touches(|binding| &binding.status.outside_limits) {
            let limits = change.both().flat_map(|binding| &binding.status.outside_limits);
            let named = |name: &String| NamespacedName { name: name.clone(), ..Default::default() };
            affected.tasks.extend(limits.map(named).map(Task::LimitStatus));
        }
        let policies = change.both().filter_map(|binding| binding.spec.towline.policy.clone());
        affected.tasks.extend(policies.map(Task::PolicyStatus));
        if let Some(dependency) = change.both().find(|binding| is_held_back(binding)) {
            let users = self.works.users_of(&dependency.key());
            let policies =
                users.iter().filter_map(|user| self.bindings.of(user)?.spec.towline.policy.clone());
            affected.tasks.extend(policies.map(Task::PolicyStatus));
        }
        affected
    }

    pub(super) fn replace_work(
        &mut self,
        name: NamespacedName,
        new: Option<Arc<ClusterCopy>>,
    ) -> Affected {
        let change = &self.works.replace(name, new);
        let mut affected = Affected::default();
        if change.both().any(|work| work.cluster().is_empty()) {
            return affected;
        }
        affected.tasks.extend(self.works.recount(change).into_iter().map(Task::Placement));
        affected.merge(self.move_kind_references(change, |work| {
            // The workload's binding names the kinds of other groups.
            let dependencies = work.spec.dependencies.iter().filter(|other| other.group.is_empty());
            let own = TemplateKind::new(work.spec.manifest.api_version(), &work.key().kind);
            dependencies.map(|other| TemplateKind::new("v1", &other.kind)).chain([own]).collect()
        }));
        affected.tasks.extend(change.both().last().cloned().map(Task::WorkStatus));
        if change.old.as_ref().is_some_and(|old| old.stored_as.is_some())
            && change.touches(|work| &work.stored_as)
        {
            affected.tasks.push(Task::UnusedManifests);
        }

        let is_for_another_object = change.touches(ClusterCopy::key);
        let is_supply_changed = change.touches(|work| (work.key(), ApplyState::of(work)));
        let is_respecified = change.touches(|work| (work.uid(), work.generation(), &work.spec));
        // A Divided Job's copy may be waiting for its own end to leave.
        let has_ended =
            change.new.iter().any(|work| work.observed().is_some_and(|seen| seen.ended));
        for work in change.both() {
            let key = work.key();
            if is_for_another_object {
                // Another Work for the same object may have become the one that counts, or stopped.
                let rivals = self.works.all_on(work.cluster(), key);
                affected.tasks.extend(rivals.cloned().map(Task::WorkStatus));
            }
            self.add_restarts_of_work(work, &mut affected);
            self.add_on_parts.note(key, self.works.count(key) > 0);
            affected.add_templates(self.waiters.on(key));
            let counting = self.works.on(work.cluster(), key).map(Arc::as_ref);
            affected.add_templates(&self.applications.note_copy(key, work.cluster(), counting));
            if is_supply_changed {
                affected.add_templates(self.works.depending_on_work(work).map(|user| user.key()));
            }
            affected.tasks.extend(self.needed_by(work).into_iter().map(Task::Template));
            if is_respecified {
                affected.add_templates(self.held_deletions_in(&key.namespace));
            }
            if is_respecified || has_ended || work.is_oversized() || self.plan_follows_reports(key)
            {
                affected.tasks.push(Task::Placement(key.clone()));
            }
            affected.tasks.push(Task::BindingStatus(key.clone()));
            self.add_releases_under_way(key, Some(work.cluster()), &mut affected);
        }
        affected
    }

    pub(super) fn replace_template(
        &mut self,
        identity: &Template,
        new: Option<Arc<Template>>,
    ) -> Affected {
        let kind = TemplateKind::of(identity);
        let key = identity.key();
        let mut affected = Affected::default();
        if self.coverage == Coverage::Partial {
            let new_kind = KindEntry::new(WatchState::PartlyRead);
            self.templates.kinds.entry(kind.clone()).or_insert(new_kind);
        }
        let Some(entry) = self.templates.kinds.get_mut(&kind) else { return affected };
        let old = entry.replace(key, new.clone());
        // A kind that is being listed is looked at whole when the list ends.
        if entry.state != WatchState::Loading {
            affected.add_templates([key]);
            affected.add_templates(self.waiters.on_template(key));
            self.add_selecting_policies(old.iter().chain(&new), &mut affected);
            let as_released = |one: &Template| {
                (one.manifest.clone(), one.claim.clone(), one.can_be_sent(), one.has_finalizer())
            };
            if old.as_deref().map(as_released) != new.as_deref().map(as_released) {
                self.add_staged_policies(&key.namespace, &mut affected);
            }
            if key.is_namespace() {
                self.add_limited_namespace(old.as_deref(), new.as_deref(), &mut affected);
            }
            if key.namespace.is_empty() && old.is_some() != new.is_some() {
                self.add_naming_policies(key, &mut affected);
            }
            // An aggregated API brings kinds that have no CRD.
            affected.discover =
                self.has_wildcard() && key.is("apiregistration.k8s.io", "APIService");
            let as_sought = |one: &Template| one.can_be_sent().then(|| one.labels.clone());
            let mut seekers =
                self.seekers_of(&key.group, &key.kind, Some(&key.namespace)).peekable();
            if seekers.peek().is_some()
                && old.as_deref().map(as_sought) != new.as_deref().map(as_sought)
            {
                affected.add_templates(seekers);
            }
            if old.map(|old| old.can_be_sent()) != new.map(|new| new.can_be_sent()) {
                self.add_users(key, &mut affected);
            }
        }
        if key.is_namespace()
            && let Some(cluster) = key.name.strip_prefix(EXECUTION_PREFIX)
        {
            affected.tasks.push(Task::ClusterStatus(cluster.into()));
        }
        affected.merge(self.stop_if_unneeded(&kind));
        affected
    }

    pub(super) fn replace_member(&mut self, name: &str, new: Option<Member>) -> Affected {
        let mut affected = Affected::default();
        let old = self.fleet.get(name);
        if old == new.as_ref() {
            return affected;
        }
        if old.zip(new.as_ref()).is_some_and(|(old, new)| self.is_planned_alike(old, new)) {
            affected.add_templates_in_bulk(&self.short_of_room);
        } else {
            affected.tasks.push(Task::Sweep(Sweep::Clusters));
            self.add_staged_policies_of_scope("", &mut affected);
        }
        if old.map(|member| &member.not_ready) != new.as_ref().map(|member| &member.not_ready) {
            for work in self.works.on_cluster(name) {
                affected.bulk_tasks.push(Task::WorkStatus(work.clone()));
                affected.add_templates_in_bulk([work.key()]);
            }
        }
        let fleet = Arc::make_mut(&mut self.fleet);
        match new {
            Some(member) => fleet.insert(name.into(), member),
            None => fleet.remove(name),
        };
        affected
    }

    /// Whether the two differ in nothing that every plan reads.
    fn is_planned_alike(&self, old: &Member, new: &Member) -> bool {
        if old.awaited != new.awaited {
            return false;
        }
        if old.traits.annotations == new.traits.annotations {
            return old.traits == new.traits;
        }
        // A rollout may keep a cluster on an override that has since been edited or deleted.
        let may_read_annotations = self.overrides.iter().any(|one| one.spec.towline.substitute)
            || self.manifests.by_id.values().any(|stored| {
                matches!(&stored.original, Original::Override(one) if one.spec.towline.substitute)
            });
        let rest = |traits: &Traits| Traits { annotations: Labels::new(), ..traits.clone() };
        !may_read_annotations && rest(&old.traits) == rest(&new.traits)
    }

    /// A kind was listed, went away, can no longer be read, or has another CRD or rule.
    pub(super) fn kind_changed(&self, group: &str, kind: &str) -> Affected {
        // Every plan reads the Namespaces.
        if (group, kind) == ("", "Namespace") {
            return Affected { everything: true, ..Affected::default() };
        }
        let mut affected = Affected::default();
        let listed = self.works.by_dependency.keys().chain(self.works.by_config.keys());
        for dependency in listed.filter(|key| key.is(group, kind)) {
            self.add_users(dependency, &mut affected);
        }
        for (_, entry) in self.templates.versions_of_kind(group, kind) {
            affected.add_templates_in_bulk(entry.iter().map(|template| template.key()));
        }
        affected.add_templates_in_bulk(self.seekers_of(group, kind, None));
        self.add_staged_policies_of_scope("", &mut affected);
        let rules = self.rules_for(group, kind);
        affected.tasks.extend(rules.iter().map(|rule| Task::RuleStatus(rule.reference())));
        let placed = self.bindings.keys().chain(self.works.keys());
        affected.add_templates_in_bulk(placed.filter(|key| key.is(group, kind)));
        for policy in self.overrides.iter() {
            affected.tasks.push(Task::OverrideStatus(policy.reference()));
        }
        for policy in self.policies.iter() {
            let mut selectors = policy.spec.resource_selectors.iter();
            if selectors.any(|selector| selector.kind == kind || selector.is_wildcard()) {
                affected.tasks.push(Task::PolicyStatus(policy.reference()));
            }
        }
        affected
    }

    /// Moves an object's references from the kinds that its old value names to those of its new one.
    fn move_kind_references<T>(
        &mut self,
        change: &Change<T>,
        kinds: impl Fn(&T) -> BTreeSet<TemplateKind>,
    ) -> Affected {
        let old = change.old.as_deref().map(&kinds).unwrap_or_default();
        let new = change.new.as_deref().map(&kinds).unwrap_or_default();
        let mut affected = Affected::default();
        for kind in new.difference(&old) {
            affected.merge(self.retain_kind(kind.clone()));
        }
        for kind in old.difference(&new) {
            affected.merge(self.release_kind(kind));
        }
        affected
    }

    pub(super) fn stop_if_unneeded(&mut self, kind: &TemplateKind) -> Affected {
        if self.templates.kinds.get(kind).is_none_or(KindEntry::is_needed) {
            return Affected::default();
        }
        let substitute = self.templates.kinds.remove(kind).and_then(|entry| entry.substitute);
        // It may have been holding up the other versions of its kind.
        let mut affected = self.kind_changed(&kind.group, &kind.kind);
        affected.watches.push(WatchChange::Stop(kind.clone()));
        if let Some(substitute) = substitute {
            affected.merge(self.release_kind(&substitute));
        }
        affected
    }

    /// Whether a change in the status of one of the template's Works could change its plan.
    fn plan_follows_reports(&self, key: &ObjectKey) -> bool {
        let follows_reports = |binding: &BindingSpec| {
            self.works.count(key) > binding.clusters.len()
                || !binding.towline.replacements.is_empty()
                || binding.towline.rules.rollout.is_some() && !binding.is_staged()
                || !binding.required_by.is_empty()
                || !binding.graceful_eviction_tasks.is_empty()
                || binding.rules.failover.application.is_some()
        };
        self.bindings.of(key).is_some_and(|binding| follows_reports(&binding.spec))
            || self.short_of_room.contains(key)
            || key.is_default_account()
    }

    /// These wait for a workload in the namespace to get another revision, or for its binding to.
    fn held_deletions_in(&self, namespace: &str) -> impl Iterator<Item = &ObjectKey> {
        self.held_deletions.iter().filter(move |key| key.namespace == namespace)
    }

    fn add_users(&self, dependency: &ObjectKey, affected: &mut Affected) {
        let users = self.works.depending_on(dependency).map(|work| work.key());
        affected.add_templates(users.collect::<BTreeSet<_>>());
        self.add_readers(dependency, affected);
    }

    /// These may have to say that the object is out of their reach.
    fn add_naming_policies(&self, key: &ObjectKey, affected: &mut Affected) {
        for policy in self.policies.iter() {
            if policy.spec.resource_selectors.iter().any(|selector| selector.name == key.name) {
                affected.tasks.push(Task::PolicyStatus(policy.reference()));
            }
        }
    }

    pub(super) fn add_selecting_policies<'a>(
        &self,
        templates: impl IntoIterator<Item = &'a Arc<Template>>,
        affected: &mut Affected,
    ) {
        for template in templates {
            for policy in self.policies_near(template) {
                // A policy's status also tells of what it matches and cannot place.
                let mut selectors = policy.spec.resource_selectors.iter();
                if matching(policy, template).next().is_some()
                    || selectors.any(|selector| selector.name == template.key().name)
                {
                    affected.tasks.push(Task::PolicyStatus(policy.reference()));
                }
            }
            for policy in self.overrides.reaching(&template.key().namespace) {
                if override_rank(policy, template, &template.labels).is_some() {
                    affected.tasks.push(Task::OverrideStatus(policy.reference()));
                }
            }
        }
    }

    pub(super) fn override_changed(&self, change: &Change<OverridePolicy>) -> Affected {
        let mut affected =
            Affected::from(Task::OverrideStatus(NamespacedName::clone(&change.name)));
        if change.touches(|policy| (&policy.spec, policy.is_deleting())) {
            affected.tasks.push(Task::Sweep(Sweep::Policies(change.name.namespace.clone())));
            self.add_staged_policies_of_scope(&change.name.namespace, &mut affected);
        }
        affected
    }
}
