//! The Events that tell a template's story, with Karmada's reasons. Each follows from a change that was
//! stored, so a restart repeats none. None tells of routine success on one cluster.

use towline_api::binding::{BindingSpec, BindingStatus, ClusterEntry, TargetCluster};
use towline_api::object::NamespacedName;
use towline_api::status::{DEPENDENTS_DISAGREE, EVICTION_SUPPRESSED, SCHEDULED, WITHIN_LIMITS};

use super::grouping::{Remark, by_cause};
use crate::model::{
    EventReason, MetadataUpdate, Plan, PlannedEvent, Reason, Situation, policy_title, some_of,
};
use crate::select::policies::rank;

fn normal(reason: EventReason, message: String) -> PlannedEvent {
    PlannedEvent { reason, message, warning: false }
}

fn warning(reason: EventReason, message: String) -> PlannedEvent {
    PlannedEvent { reason, message, warning: true }
}

/// For when the update of the template's metadata is stored.
pub fn of_claim(situation: &Situation, update: &MetadataUpdate) -> Vec<PlannedEvent> {
    // `kubectl replace` drops the claim from the template, but the binding still has it.
    let on_binding = situation.live_spec().and_then(|spec| spec.towline.policy.as_ref());
    let old = update.template.claim.as_ref().or(on_binding);
    let Some(new) = update.claim.as_ref().filter(|new| Some(*new) != old) else { return vec![] };
    let still_selects = |old: &&NamespacedName| {
        let mut versions = situation.versions.iter();
        situation.policy(old).is_some_and(|old| versions.any(|one| rank(old, one).is_some()))
    };
    let preempted = old.filter(still_selects).map(|old| {
        let message = format!("{} took it over from {}", policy_title(new), policy_title(old));
        normal(EventReason::PreemptPolicySucceed, message)
    });
    let claimed =
        normal(EventReason::ApplyPolicySucceed, format!("{} claimed it", policy_title(new)));
    preempted.into_iter().chain([claimed]).collect()
}

/// For when the plan's binding is stored.
pub fn of_placement(situation: &Situation, plan: &Plan) -> Vec<PlannedEvent> {
    let Some(new) = &plan.binding else { return Vec::new() };
    let old = situation.live_spec();
    let mut events = Vec::new();
    // A lost binding gets back the tasks that its copies remember, which are no news.
    let started = new
        .graceful_eviction_tasks
        .iter()
        .filter(|task| old.is_some_and(|old| old.eviction(&task.from_cluster).is_none()));
    let started = started.map(|task| format!("{} ({})", task.from_cluster, task.message));
    let started = some_of(started, ", ");
    if !started.is_empty() {
        let message = format!("it is being moved off {started}");
        events.push(normal(EventReason::EvictWorkloadFromClusterSucceed, message));
    }
    let moves = plan.moves.events.iter();
    events.extend(moves.filter(|event| event.reason != EventReason::EvictionStarted).cloned());

    let targets = targets(new);
    if plan.scheduled.holds()
        && !targets.is_empty()
        && old.is_none_or(|old| self::targets(old) != targets)
    {
        let message = format!("it is scheduled to {}", some_of(targets, ", "));
        events.push(normal(EventReason::ScheduleBindingSucceed, message));
    }
    events
}

/// Under Duplicated, another count of replicas is no other schedule.
fn targets(spec: &BindingSpec) -> Vec<String> {
    let describe = |target: &TargetCluster| match spec.towline.basis.divided {
        true => target.to_string(),
        false => target.name.clone(),
    };
    spec.clusters.iter().map(describe).collect()
}

/// For when the binding's `new` status is stored.
pub fn of_status(old: &BindingStatus, new: &BindingStatus) -> Vec<PlannedEvent> {
    let conditions = [
        (SCHEDULED, "False", EventReason::ScheduleBindingFailed),
        (WITHIN_LIMITS, "False", EventReason::OutsideLimit),
        (DEPENDENTS_DISAGREE, "True", EventReason::DependencyPolicyConflict),
        (EVICTION_SUPPRESSED, "True", EventReason::EvictWorkloadFromClusterFailed),
    ];
    let of_conditions = conditions.into_iter().filter_map(|(kind, bad, reason)| {
        let now = new.common.condition(kind).filter(|now| now.status == bad)?;
        let is_known = old
            .common
            .condition(kind)
            .is_some_and(|before| (&before.status, &before.reason) == (&now.status, &now.reason));
        let is_failure =
            kind != SCHEDULED || Reason::parse(&now.reason).is_some_and(fails_scheduling);
        (!is_known && is_failure).then(|| warning(reason, now.message.clone()))
    });
    let failures = [
        (Reason::OverrideFailed, EventReason::ApplyOverridePolicyFailed),
        (Reason::AppliedFailed, EventReason::SyncFailed),
        (Reason::OutsideLimit, EventReason::OutsideLimit),
    ];
    let of_clusters = failures.into_iter().filter_map(|(failure, reason)| {
        newly_failed(old, new, failure).map(|message| warning(reason, message))
    });
    of_conditions.chain(of_clusters).collect()
}

/// Scheduled is also False while it waits, or when no policy asks for anything.
fn fails_scheduling(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::NoClusterFit
            | Reason::Unschedulable
            | Reason::SchedulerError
            | Reason::CannotDivide
            | Reason::InvalidTemplate
            | Reason::RuleFailed
    )
}

/// One message for all the clusters that have this reason, and did not with these words.
fn newly_failed(old: &BindingStatus, new: &BindingStatus, failure: Reason) -> Option<String> {
    let is_new = |entry: &&ClusterEntry| {
        let mut before = old.aggregated_status.iter();
        Reason::parse(&entry.reason) == Some(failure)
            && !before.any(|before| {
                (&before.cluster_name, &before.applied_message)
                    == (&entry.cluster_name, &entry.applied_message)
            })
    };
    let groups = by_cause(new.aggregated_status.iter().filter(is_new).map(|entry| Remark {
        cluster: &entry.cluster_name,
        cause: &entry.applied_message,
        message: &entry.applied_message,
    }));
    let each =
        groups.iter().map(|one| format!("{}: {}", some_of(&one.clusters, ", "), one.message));
    (!groups.is_empty()).then(|| some_of(each, "; "))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use towline_api::work::CopyState;

    use super::*;
    use crate::placement::plan;
    use crate::testing::{World, deployment, divided, object, on};

    /// Stores the next plan and status as the hub would, and gives their Events.
    fn told(world: &mut World) -> Vec<String> {
        let plan = plan(&world.situation);
        let mut events: Vec<_> =
            plan.metadata.iter().flat_map(|update| of_claim(&world.situation, update)).collect();
        events.extend(of_placement(&world.situation, &plan));
        world.store(plan);
        let status = world.status();
        let binding = Arc::make_mut(world.situation.binding.as_mut().unwrap());
        events.extend(of_status(&binding.status, &status));
        binding.status = status;
        events.iter().map(|event| format!("{:?}: {}", event.reason, event.message)).collect()
    }

    fn add_policy(world: &mut World, name: &str, mut spec: serde_json::Value) {
        spec["resourceSelectors"] =
            json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "cart"}]);
        world.situation.policies.retain(|policy| policy.name() != name);
        world.situation.policies.push(Arc::new(object("shop", name, spec)));
    }

    #[test]
    fn claims_and_schedules_are_told_once_and_routine_success_never() {
        let mut world = World::new(&["a", "b"]);
        add_policy(&mut world, "first", json!({}));
        let first = [
            "ApplyPolicySucceed: PropagationPolicy shop/first claimed it",
            "ScheduleBindingSucceed: it is scheduled to a, b",
        ];
        assert_eq!(told(&mut world), first);
        world.edit(deployment(6));
        world.template().claim = None;
        assert_eq!(told(&mut world), [""; 0]);
        world.answer_all();
        assert_eq!(told(&mut world), [""; 0]);

        let placement = divided(&[("a", 2), ("b", 1)]);
        let preempting = json!({"priority": 1, "preemption": "Always", "placement": placement});
        add_policy(&mut world, "second", preempting);
        let second = [
            "PreemptPolicySucceed: PropagationPolicy shop/second took it over from PropagationPolicy shop/first",
            "ApplyPolicySucceed: PropagationPolicy shop/second claimed it",
            "ScheduleBindingSucceed: it is scheduled to a (4), b (2)",
        ];
        assert_eq!(told(&mut world), second);
        world.situation.policies.pop();
        assert_eq!(told(&mut world), first);
    }

    #[test]
    fn a_failure_is_told_once_for_all_its_clusters() {
        let mut world = World::placed_on(&["a", "b"]);
        told(&mut world);
        world.report("a", CopyState::Failed);
        world.report("b", CopyState::Failed);
        assert_eq!(told(&mut world), ["SyncFailed: a, b: Failed"]);
        assert_eq!(told(&mut world), [""; 0]);

        let patch = json!({"path": "/no/such", "operator": "remove"});
        let rules = json!({"overrideRules": [{"overriders": {"plaintext": [patch]}}]});
        world.situation.overrides = vec![Arc::new(object("shop", "bad", rules))];
        let [event] = &told(&mut world)[..] else { panic!("one Event is due") };
        assert!(event.starts_with("ApplyOverridePolicyFailed: a, b: OverridePolicy shop/bad"));

        add_policy(&mut world, "policy", json!({"placement": on(&["typo"])}));
        let [event] = &told(&mut world)[..] else { panic!("one Event is due") };
        assert!(event.starts_with("ScheduleBindingFailed: 0 of 2 clusters fit"), "{event}");
        assert_eq!(told(&mut world), [""; 0]);
    }

    #[test]
    fn an_eviction_is_told_and_so_is_one_that_cannot_happen() {
        let mut world = World::new(&["a", "b"]);
        world.place(json!({"spreadConstraints": [{"maxGroups": 1}]}));
        world.answer_all();
        world.set_drained("a", true);
        world.set_drained("b", true);
        let [event] = &told(&mut world)[..] else { panic!("one Event is due") };
        assert!(event.starts_with("EvictWorkloadFromClusterFailed: a has the NoExecute taint"));
        world.set_drained("b", false);
        let moved = [
            "EvictWorkloadFromClusterSucceed: it is being moved off a (a has the NoExecute taint drain)",
            "ScheduleBindingSucceed: it is scheduled to b",
        ];
        assert_eq!(told(&mut world), moved);
        assert_eq!(told(&mut world), [""; 0]);
    }
}
