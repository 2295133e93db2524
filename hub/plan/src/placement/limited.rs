//! Keeps changes from the clusters where a PlacementLimit does not allow them. It removes nothing.

use std::collections::BTreeMap;

use towline_api::binding::BindingSpec;
use towline_api::manifest::Manifest;
use towline_api::object::NamespacedName;
use towline_api::selectors::Affinity;
use towline_kinds::Share;

use crate::application::needs::{Need, Needs};
use crate::model::{
    Breach, ClusterCopy, CopySpec, Dependent, Forbidden, Role, Situation, Traits, Wait, WorkChange,
    WorkChanges, content_mark, kind_rules,
};
use crate::render::copies::{Desired, DesiredCopies};
use crate::select::clusters::takes;
use crate::select::limits::{
    Limits, of_approval, of_cluster, of_kind, of_tolerating, records_toleration,
};
use crate::select::overrides::{allowed_overrides, overrides_within_reach};

#[derive(Clone, Copy)]
pub(crate) struct Limited<'a> {
    situation: &'a Situation,
    binding: &'a BindingSpec,
    needs: &'a Needs<'a>,
}

impl<'a> Limited<'a> {
    /// `None` if no limit selects the template's namespace.
    pub(crate) fn new(
        situation: &'a Situation,
        binding: &'a BindingSpec,
        needs: &'a Needs<'a>,
    ) -> Option<Self> {
        (!situation.limits.is_empty()).then_some(Self { situation, binding, needs })
    }

    /// By cluster, the copies that are outside a limit.
    pub(crate) fn copies_outside(self) -> BTreeMap<&'a str, Breach> {
        let kept = self.situation.own_copies().filter(|copy| !copy.spec.is_removal());
        kept.filter_map(|copy| Some((copy.cluster(), self.breach(copy.cluster())?))).collect()
    }

    /// Takes the clusters outside a limit out of a rollout, where they would hold up the others.
    pub(super) fn before_rollout(self, desired: &mut DesiredCopies) {
        self.hold(desired, |cluster, _| self.breach(cluster));
    }

    /// Only now is it known which release each cluster would get.
    pub(super) fn after_rollout(self, desired: &mut DesiredCopies) {
        self.hold(desired, |cluster, next| self.objection(cluster, next));
    }

    fn hold(
        self,
        desired: &mut DesiredCopies,
        objection: impl Fn(&str, &CopySpec) -> Option<Breach>,
    ) {
        for (cluster, desired) in desired {
            if let Desired::Spec(next) | Desired::Earlier(next, _) = desired
                && is_change(self.situation.copy(cluster), next)
                && let Some(breach) = objection(cluster, next)
            {
                *desired = Desired::Waiting(Wait::OutsideLimit(breach));
            }
        }
    }

    /// The last check, for what no rollout holds: a resumption, a restart, or a leaving copy's update.
    pub(super) fn check_writes(self, works: &mut WorkChanges, waits: &mut BTreeMap<String, Wait>) {
        works.retain(|cluster, change| {
            let stored = self.situation.copy(cluster);
            let WorkChange::Write(next) = change else { return true };
            if next.is_removal() || !is_change(stored, next) {
                return true;
            }
            let Some(breach) = self.objection(cluster, next) else { return true };
            waits.insert(cluster.clone(), Wait::OutsideLimit(breach));
            let Some(stored) = stored else { return false };
            **next = unchanged(&stored.spec, next);
            **next != *stored.spec
        });
    }

    fn objection(self, cluster: &str, next: &CopySpec) -> Option<Breach> {
        self.breach(cluster).or_else(|| self.unapproved(cluster, next))
    }

    fn breach(self, cluster: &str) -> Option<Breach> {
        let traits = &self.situation.fleet.get(cluster)?.traits;
        if self.is_placed_cluster_wide(cluster) {
            return self.forbidden_override(cluster, traits);
        }
        Limits::new(self.situation, true)
            .against_copy(cluster, traits)
            .or_else(|| self.of_dependents(cluster, traits))
    }

    /// Whether a ClusterPropagationPolicy has it there, for itself or for a workload.
    fn is_placed_cluster_wide(self, cluster: &str) -> bool {
        let is_cluster_wide =
            |spec: &BindingSpec| spec.last_policy().is_some() && !spec.has_namespaced_rules();
        let is_target = || self.binding.clusters.iter().any(|target| target.name == cluster);
        match self.needs.get(cluster).filter(|need| need.is_dependency()) {
            _ if self.binding.has_namespaced_rules() => false,
            Some(_) if is_cluster_wide(self.binding) && is_target() => true,
            Some(need) => need.dependents.iter().any(|dependent| {
                dependent.binding.as_ref().is_some_and(|binding| is_cluster_wide(&binding.spec))
            }),
            None => true,
        }
    }

    /// A dependency is outside the limits if it is there only for workloads that are.
    fn of_dependents(self, cluster: &str, traits: &Traits) -> Option<Breach> {
        let limits = &self.situation.limits;
        let of_one = |dependent: &&Dependent| {
            let binding = dependent.binding.as_ref();
            let mut taints = traits.taints.iter().filter(|taint| {
                binding.is_some_and(|binding| records_toleration(&binding.spec, cluster, taint))
            });
            of_kind(limits, dependent.copy.key())
                .or_else(|| taints.find_map(|taint| of_tolerating(limits, taint)))
        };
        let Need { dependents, .. } = self.needs.get(cluster)?;
        let is_target = self.situation.copy(cluster).is_some_and(|it| it.spec.role == Role::Target);
        let all: Option<Vec<_>> = dependents.iter().map(of_one).collect();
        all?.into_iter().next().filter(|_| !is_target)
    }

    /// Leaving the override out would change the copy, which a new limit must not.
    fn forbidden_override(self, cluster: &str, traits: &Traits) -> Option<Breach> {
        let breach = of_cluster(&self.situation.limits, cluster, traits)?;
        Some(Breach { of: Forbidden::Override(self.own_override(cluster, traits)?), ..breach })
    }

    /// One of the namespace's own override policies that has a rule for the copy.
    fn own_override(self, cluster: &str, traits: &Traits) -> Option<NamespacedName> {
        let allowed = allowed_overrides(self.situation, &self.situation.overrides);
        let reaching = overrides_within_reach(&allowed, self.situation.template()?);
        let mut own = reaching.into_iter().filter(|policy| !policy.namespace().is_empty());
        let is_for_cluster =
            |target: Option<&Affinity>| target.is_none_or(|it| takes(it, cluster, traits));
        let found =
            own.find(|policy| policy.spec.rules().any(|(target, _)| is_for_cluster(target)));
        found.map(|policy| policy.reference())
    }

    /// A new count of the template's, or a new share, passes every gate.
    fn is_only_scaled(self, cluster: &str, next: &CopySpec) -> bool {
        let Some(stored) = self.situation.kept_copy(cluster) else { return false };
        let rules = kind_rules(&self.situation.key, &self.binding.towline.interpretation);
        let mut scaled = stored.spec.manifest.to_value();
        let share = Share { replicas: next.replicas, completions: None };
        let but_for_manifest = CopySpec { manifest: stored.spec.manifest.clone(), ..next.clone() };
        rules.set_share(&mut scaled, stored.spec.replicas, share).is_ok()
            && Manifest::new(scaled) == next.manifest
            && stored.spec.recreated == next.recreated
            && !is_change(Some(stored), &but_for_manifest)
    }

    fn unapproved(self, cluster: &str, next: &CopySpec) -> Option<Breach> {
        let traits = &self.situation.fleet.get(cluster)?.traits;
        if self.is_placed_cluster_wide(cluster) && self.own_override(cluster, traits).is_none()
            || self.is_only_scaled(cluster, next)
        {
            return None;
        }
        of_approval(self.situation, cluster, traits, |content| {
            content_mark(content) == next.content
        })
    }
}

/// Whether the agent would write anything for it that it would not write as things are.
fn is_change(stored: Option<&ClusterCopy>, next: &CopySpec) -> bool {
    stored.is_none_or(|stored| {
        stored.spec.manifest != next.manifest
            || stored.spec.apply_strategy != next.apply_strategy
            || stored.spec.suspended && !next.suspended
            || stored.is_replaced_by(next)
    })
}

/// The stored copy, with what keeps it and its dependencies from being removed.
fn unchanged(stored: &CopySpec, next: &CopySpec) -> CopySpec {
    CopySpec {
        order: next.order,
        suspended: stored.suspended || next.suspended,
        preserve: next.preserve,
        required_by: next.required_by.clone(),
        supports: next.supports.clone(),
        serves_unmanaged: next.serves_unmanaged,
        serves_orphan: next.serves_orphan,
        ..stored.clone()
    }
}
