//! Whether a stored status still speaks for what is on the hub now.

use towline_api::binding::{Binding, BindingSpec};
use towline_plan::application::needs::needs;
use towline_plan::binding::activation::has_seen_rules;
use towline_plan::model::{Plan, Reason, Situation, WorkChange};
use towline_plan::placement::plan;
use towline_plan::select::overrides::has_abridged_override;
use towline_plan::status::binding::target_names;
use towline_plan::status::excused::excuses;

use crate::snapshot::Snapshot;

/// Whether the binding and its status are for the template and the policies as they are now.
/// `plan` is `None` if the user may not read all that it takes.
pub(super) fn is_current(binding: &Binding, situation: &Situation, plan: Option<&Plan>) -> bool {
    let Binding { spec, status, .. } = binding;
    let is_spec_current = match plan {
        Some(plan) => plan.binding.as_ref().is_some_and(|planned| promise_the_same(planned, spec)),
        None => is_current_as_far_as_read(spec, situation),
    };
    is_spec_current && binding.is_observed() && status.revision == spec.towline.revision
}

fn promise_the_same(one: &BindingSpec, other: &BindingSpec) -> bool {
    one.towline.revision == other.towline.revision
        && one.towline.content_hash == other.towline.content_hash
        && one.towline.pending == other.towline.pending
        && one.towline.policy == other.towline.policy
        && one.towline.remove == other.towline.remove
        && one.is_deleted() == other.is_deleted()
        && recorded_overrides(one) == recorded_overrides(other)
        && one.towline.interpretation == other.towline.interpretation
        && one.resource.uid == other.resource.uid
        && one.clusters == other.clusters
        && one.rules.suspension == other.rules.suspension
        && one.towline.rules.max_silent == other.towline.rules.max_silent
}

/// A release also holds the overrides that another override's labels may bring in, and no revision does.
fn recorded_overrides(spec: &BindingSpec) -> Option<&Vec<String>> {
    Some(&spec.towline.history.as_ref()?.current.overrides)
}

fn is_current_as_far_as_read(spec: &BindingSpec, situation: &Situation) -> bool {
    let has_template = situation.template().is_none_or(|template| {
        !template.deleting && template.is_content_of(spec) && template.uid == spec.resource.uid
    });
    let mut policies = situation.policies.iter();
    let policy = policies.find(|policy| Some(policy.reference()) == spec.towline.policy);
    let mut overrides = situation.overrides.iter();
    has_template
        && policy.is_none_or(|policy| has_seen_rules(spec, policy))
        && overrides.all(|policy| policy.is_observed())
}

/// Whether the hub has yet to act on something that will end Ready, and that no revision shows: a
/// cluster's labels or health, a move of a workload that needs this object, or its release.
pub(super) fn is_overtaken(snapshot: &Snapshot, situation: &Situation, own: &Plan) -> bool {
    let users = snapshot.index.works().users_of(&situation.key);
    let mut users = users.iter().map(|user| snapshot.situation(user));
    let is_released =
        matches!(own.scheduled.reason, Reason::HubOnly | Reason::Bookkeeping | Reason::Reserved);
    is_released
        || matches!(own.scheduled.reason, Reason::RuleFailed | Reason::CannotDivide)
        || sends_a_manifest(situation, own)
        || has_unseen_revision(situation, own)
        || !own.override_failures().is_empty()
        || own.binding.as_ref().is_some_and(|spec| is_silence_news(situation, own, spec))
        || users.any(|user| sends_a_manifest(&user, &plan(&user)))
}

/// With an abridged override policy, the plan keeps the revision of the binding as that was read. The Works were
/// read later, and tell if the hub has moved on since. Under a rollout, the binding's history tells.
fn has_unseen_revision(situation: &Situation, plan: &Plan) -> bool {
    let is_taken_on_trust =
        situation.stored_spec().is_some_and(|spec| spec.towline.history.is_none())
            && situation
                .template()
                .is_some_and(|template| has_abridged_override(&situation.overrides, template));
    is_taken_on_trust
        && plan.works.iter().any(|(cluster, change)| {
            let WorkChange::Write(spec) = change else { return false };
            situation.copy(cluster).is_some_and(|copy| copy.spec.revision != spec.revision)
        })
}

/// Whether a target is out of touch with no excuse, or the stored status excuses other clusters.
fn is_silence_news(situation: &Situation, plan: &Plan, spec: &BindingSpec) -> bool {
    let excused =
        excuses(situation, plan, spec, &target_names(spec, &needs(situation)), None).excused;
    let stored = situation.binding.as_ref().map_or(&[][..], |binding| &binding.status.excused);
    let mut targets = spec.clusters.iter().map(|target| target.name.as_str());
    targets.any(|name| !situation.is_in_touch(name) && !excused.contains(name))
        || stored.iter().any(|name| !excused.contains(name.as_str()))
        || stored.is_empty() && !excused.is_empty()
}

fn sends_a_manifest(situation: &Situation, plan: &Plan) -> bool {
    plan.works.iter().any(|(cluster, change)| {
        let WorkChange::Write(spec) = change else { return false };
        !spec.is_removal()
            && situation.copy(cluster).is_none_or(|copy| copy.spec.manifest != spec.manifest)
    })
}
