//! Finding what must leave a cluster before an object does: the callers that it serves, and the custom
//! resources whose CRD its policy places.
//!
//! This reads Works, because they outlast a deleted template, and in a deleted Namespace its binding too.

use std::collections::BTreeSet;

use towline_api::binding::BindingSpec;
use towline_api::cluster::Effect;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_kinds::callers;

use super::Index;
use crate::model::{
    ClusterCopy, Predecessor, Prospect, Role, Sequence, Situation, deleted_in, facts, is_caller,
    released, services_called_by,
};
use crate::schedule::request::terms;
use crate::select::clusters::{takes, untolerated};

impl Index {
    /// The sequence of the object's removal, with no backends.
    pub(super) fn removal_sequence(&self, situation: &Situation) -> Sequence {
        let key = &situation.key;
        let policies = self.cluster_policies_of(situation);
        if policies.is_empty() || is_caller(key) {
            return Sequence::default();
        }
        let is_ours =
            |part: &&ObjectKey| self.policy_of(part).is_some_and(|its| policies.contains(its));
        let in_groups = callers::GROUPS.iter().flat_map(|group| self.add_on_parts.in_group(group));
        let callers: Vec<_> = in_groups.filter(is_ours).collect();
        let crds = self.add_on_parts.in_group("apiextensions.k8s.io").filter(is_ours);
        // A CRD is named PLURAL.GROUP.
        let groups: BTreeSet<_> =
            crds.filter_map(|crd| Some(crd.name.split_once('.')?.1)).collect();
        if callers.is_empty() && groups.is_empty() {
            return Sequence::default();
        }

        // Nothing says which workload is the operator, or what it needs. So all of the policy's objects
        // wait for its custom resources, apart from those themselves and from what runs only once.
        let leaving: Vec<_> =
            situation.own_copies().filter(|copy| may_leave(situation, copy)).collect();
        let mut resources = Vec::new();
        if !leaving.is_empty()
            && !groups.contains(key.group.as_str())
            && !facts(key).runs_to_completion
        {
            let in_groups = groups.iter().flat_map(|group| self.add_on_parts.in_group(group));
            resources.extend(in_groups.filter(is_ours));
        }
        let predecessors = leaving
            .into_iter()
            .map(|copy| (copy.cluster().to_owned(), self.predecessor(copy, &callers, &resources)));
        Sequence {
            backends: Vec::new(),
            predecessors: predecessors.collect(),
            policy: policies.first().copied().cloned(),
        }
    }

    /// Its policy, if that is cluster-wide, since no other can place a caller or a CRD. Deleting a
    /// Namespace on the members takes its contents along, so their policies count for it too.
    fn cluster_policies_of(&self, situation: &Situation) -> BTreeSet<&NamespacedName> {
        let key = &situation.key;
        let mut policies = BTreeSet::from_iter(self.policy_of(key));
        if policies.is_empty() {
            // A dependency that no policy selects goes by its workloads'.
            let workloads = situation.dependents.iter().map(|dependent| dependent.copy.key());
            policies.extend(workloads.filter_map(|workload| self.policy_of(workload)));
        }
        let is_cascading = || {
            situation.versions.iter().any(|template| template.deleting && template.cascade)
                || situation.own_copies().any(|copy| copy.spec.held_removal.is_some())
        };
        if key.is_namespace() && is_cascading() {
            let contents = self.works.keys().filter(|other| other.namespace == key.name);
            policies.extend(contents.filter_map(|content| self.policy_of(content)));
        }
        policies.retain(|policy| policy.namespace.is_empty());
        policies
    }

    /// The policy that governs the object, or last did.
    fn policy_of(&self, key: &ObjectKey) -> Option<&NamespacedName> {
        if let Some(binding) = self.bindings.of(key) {
            return binding.spec.last_policy();
        }
        let claim = self.templates.versions(key).find_map(|template| template.claim.as_ref());
        claim.or_else(|| self.works.of(key).find_map(|work| work.spec.policy.as_ref()))
    }

    /// Of those on the copy's cluster, the one that is surest to leave.
    fn predecessor(
        &self,
        copy: &ClusterCopy,
        callers: &[&ObjectKey],
        resources: &[&ObjectKey],
    ) -> Option<Predecessor> {
        let mut surest: Option<Predecessor> = None;
        // Objects are mostly deleted in order of name, so the last changes least often.
        for key in callers.iter().chain(resources.iter().rev()) {
            let Some(other) = self.works.on(copy.cluster(), key) else { continue };
            let is_exempt = other.is_removed()
                || other.only_compares()
                || other.spec.role == Role::HandWritten
                || self.templates.versions(key).any(|template| template.declared.is_unordered);
            // A release that has the other and lacks this object is meant to run so.
            let is_kept_without =
                self.is_in_release(copy) == Some(false) && self.is_in_release(other) == Some(true);
            if is_exempt || is_kept_without || is_caller(key) && !self.serves(copy, other) {
                continue;
            }
            let prospect = self.prospect(other);
            if surest.as_ref().is_none_or(|surest| surest.prospect < prospect) {
                surest = Some(Predecessor { key: (*key).clone(), prospect });
            }
            if prospect == Prospect::Leaves {
                break;
            }
        }
        surest
    }

    /// Whether the copy is a Service that the caller calls, a workload behind one, or their Namespace.
    fn serves(&self, copy: &ClusterCopy, caller: &ClusterCopy) -> bool {
        let key = copy.key();
        let is_behind = |service: &ObjectKey| {
            self.works.on(copy.cluster(), service).is_some_and(|service| {
                let [service, workload] = [service, copy].map(|one| one.spec.manifest.to_value());
                callers::is_behind(&service, &workload, facts(key))
            })
        };
        services_called_by(&caller.spec.manifest.to_value()).iter().any(|service| {
            service == key
                || key.is_namespace() && key.name == service.namespace
                || facts(key).pod_spec.is_some()
                    && key.namespace == service.namespace
                    && is_behind(service)
        })
    }

    /// Whether the release of the copy's cluster has the object. `None` if no release says.
    fn is_in_release(&self, copy: &ClusterCopy) -> Option<bool> {
        let spec = &self.bindings.of(copy.key())?.spec;
        let policy = spec
            .towline
            .policy
            .as_ref()
            .filter(|policy| spec.is_staged() && self.has_stages(policy))?;
        let releases = self.releases_of(policy)?;
        let assignment = releases.assignment(copy.cluster());
        let release = releases.release_on(copy.cluster())?;
        if released(release, copy.key()).is_some() {
            return Some(true);
        }
        (assignment.returned || deleted_in(release, copy.key()).is_some()).then_some(false)
    }

    fn prospect(&self, copy: &ClusterCopy) -> Prospect {
        let key = copy.key();
        let binding = self.bindings.of(key).map(|binding| &binding.spec);
        let namespace = self.templates.namespace(&key.namespace);
        let is_deleted = self.templates.versions(key).any(|template| {
            template.has_finalizer()
                && (template.deleting || namespace.is_some_and(|namespace| namespace.deleting))
        });
        let is_ordered = match self.is_in_release(copy) {
            Some(is_in_release) => !is_in_release,
            None => is_deleted || binding.is_some_and(BindingSpec::is_deleted),
        };
        let is_closed = binding.is_some_and(|spec| spec.towline.remove)
            || is_deleted && namespace.is_some_and(|namespace| namespace.deleting);
        if copy.spec.is_removal() || is_ordered || is_closed {
            return Prospect::Leaves;
        }
        // A caller that stayed without its backend would fail the API server's requests.
        if is_caller(key) {
            return Prospect::ShouldLeave;
        }
        // A supporting resource stays until the workloads have gone, so they cannot wait for it.
        let Some(binding) =
            binding.filter(|spec| !spec.towline.supporting && !facts(key).is_supporting)
        else {
            return Prospect::Stays;
        };
        let is_target = binding.clusters.iter().any(|target| target.name == copy.cluster());
        // Its binding may have yet to follow a change of the policy or of the cluster.
        let is_ruled_out = |policy| self.rules_out(policy, copy.cluster());
        if !is_target || binding.towline.policy.as_ref().is_some_and(is_ruled_out) {
            Prospect::ShouldLeave
        } else {
            Prospect::Stays
        }
    }

    /// Whether the cluster is purged, drained, or outside all of the policy's affinities.
    fn rules_out(&self, policy: &NamespacedName, cluster: &str) -> bool {
        let (Some(policy), Some(member)) = (self.policies.get(policy), self.fleet.get(cluster))
        else {
            return false;
        };
        let (placement, traits) = (&policy.spec.rules.placement, &member.traits);
        let terms = terms(placement);
        let mut affinities = terms
            .iter()
            .flat_map(|term| [&term.primary].into_iter().chain(&term.overflow_affinities));
        traits.purged
            || untolerated(placement, traits).any(|taint| taint.effect == Effect::NoExecute)
            || !affinities.any(|named| takes(&named.affinity, cluster, traits))
    }
}

/// Whether what is stored already shows that the copy may be about to be ordered removed.
fn may_leave(situation: &Situation, copy: &ClusterCopy) -> bool {
    let targets = situation.live_spec().into_iter().flat_map(|spec| &spec.clusters);
    let is_target = targets.into_iter().any(|target| target.name == copy.cluster());
    !copy.spec.is_removal()
        && (!is_target
            || situation.is_being_deleted()
            || situation.live_spec().is_some_and(|spec| spec.is_left_out_on(copy.cluster()))
            || situation.is_purged(copy.cluster())
            || copy.spec.held_removal.is_some())
}
