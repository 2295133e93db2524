//! Whether a stored status still speaks for what is on the hub now.

use towline_api::binding::{Binding, BindingSpec};

use crate::activation::{is_activated, rules_hash};
use crate::fleet::trouble;
use crate::placement::{Plan, WorkChange, plan};
use crate::situation::Situation;
use crate::view::snapshot::Snapshot;

/// Whether the binding and its status are for the template and the policies as they are now.
/// `plan` is `None` if the user may not read all that it takes.
pub(super) fn is_current(binding: &Binding, situation: &Situation, plan: Option<&Plan>) -> bool {
    fn gist(spec: &BindingSpec) -> impl PartialEq {
        let extras = &spec.towline;
        let hashes = (&extras.revision, &extras.content_hash, &extras.pending);
        (
            hashes,
            &extras.policy,
            extras.remove,
            &spec.resource.uid,
            &spec.clusters,
            &spec.rules.suspension,
        )
    }
    let spec = &binding.spec;
    let as_far_as_seen = || {
        let policy = situation
            .policies
            .iter()
            .find(|policy| Some(policy.reference()) == spec.towline.policy);
        situation.template().is_none_or(|template| {
            !template.deleting
                && (&template.content_hash, &template.uid)
                    == (&spec.towline.content_hash, &spec.resource.uid)
        }) && policy.is_none_or(|policy| {
            is_activated(spec, policy) || spec.towline.pending == rules_hash(policy)
        }) && situation
            .overrides
            .iter()
            .all(|policy| policy.status.common.observed_generation == policy.generation())
    };
    binding.status.common.observed_generation == binding.generation()
        && binding.status.revision == spec.towline.revision
        && plan.map_or_else(as_far_as_seen, |plan| {
            plan.binding.as_ref().is_some_and(|wanted| gist(wanted) == gist(spec))
        })
}

/// Whether the hub has yet to act on something that will end Ready, and that no revision shows: a
/// cluster's labels or health, or a move of a workload that needs this object.
pub(super) fn is_overtaken(snapshot: &Snapshot, situation: &Situation, own: &Plan) -> bool {
    let sends = |situation: &Situation, plan: &Plan| {
        plan.works.iter().any(|(cluster, change)| {
            let stored = situation.works.get(cluster).map(|work| work.spec.manifest());
            matches!(change, WorkChange::Write(spec) if !spec.towline.remove && stored != Some(spec.manifest()))
        })
    };
    let mut targets = own.binding.iter().flat_map(|spec| &spec.clusters);
    let mut users = snapshot.users_of(&situation.key).map(|user| snapshot.situation(user));
    sends(situation, own)
        || !own.override_failures().is_empty()
        || targets.any(|target| trouble(&situation.fleet, &target.name).is_some())
        || users.any(|user| sends(&user, &plan(&user)))
}
