//! Summing a template's copies up into its binding's status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use towline_api::binding::{Binding, BindingSpec, BindingStatus};
use towline_api::status::{
    ACTIVATED, ACTS_ON_HUB, APPLIED, AVAILABLE, DEGRADED, DEPENDENTS_DISAGREE, DRIFTED,
    EVICTION_SUPPRESSED, FULLY_APPLIED, SCHEDULED, Truth, WITHIN_LIMITS,
};

use super::acting::acts_on_hub;
use super::cluster_lists::cluster_lists;
use super::conditions::Conditions;
use super::copy::{CopyStatus, Readiness};
use super::dependents::dependents_disagree;
use super::excused::{excused_remark, excuses};
use super::grouping::{Remark, by_cause};
use super::limit::within_limits;
use super::template::{scripted_status, template_status};
use crate::application::needs::{Needs, needs};
use crate::binding::activation::not_activated;
use crate::model::{
    ClusterCopy, MAX_NAMED, Plan, Reason, Role, Seal, Situation, Template, Verdict, needs_seal,
    some_of, whole_seconds,
};

pub struct BindingStatusUpdate {
    pub status: BindingStatus,
    /// A merge patch for the template's own status, if one is due.
    pub template_status: Option<(Arc<Template>, Value)>,
    /// A user's script made that patch.
    pub is_scripted: bool,
    /// An answer that would change the status is expected any moment.
    pub in_flight: bool,
    /// When a script that failed may succeed.
    pub retry_after: Option<Duration>,
}

/// `write_error` is why the plan's writes could not be stored, if they could not.
///
/// It judges against the plan rather than the stored spec, so an edit that the hub has seen ends
/// Ready even before anything is written.
pub fn binding_status(
    binding: &Binding,
    situation: &Situation,
    plan: &Plan,
    write_error: Option<&str>,
    now: Timestamp,
) -> BindingStatusUpdate {
    let spec = plan.binding.as_ref().unwrap_or(&binding.spec);
    let is_terminating = spec.towline.remove || plan.binding.is_none();
    let needs = &needs(situation);
    let names = if is_terminating { BTreeSet::new() } else { target_names(spec, needs) };
    let of_target = |name| CopyStatus::of_target(name, situation, plan, write_error);
    let mut targets: Vec<_> = names.iter().copied().map(of_target).collect();
    let excuses = excuses(situation, plan, spec, &names, write_error);
    for target in &mut targets {
        if let Some(objection) = excuses.refused.get(target.cluster) {
            target.message = format!("{}; not excused, because {objection}", target.message);
        }
    }
    let is_excused = |target: &CopyStatus| excuses.excused.contains(target.cluster);
    targets.sort_by_key(|target| (is_excused(target), target.readiness, target.cause().is_empty()));
    let (judged, excused) = targets.split_at(targets.partition_point(|target| !is_excused(target)));
    let is_leaving = |copy: &&ClusterCopy| {
        !names.contains(copy.cluster())
            && copy.spec.role != Role::NamespaceOfContents
            && situation.fleet.contains_key(copy.cluster())
    };
    let leaving = situation.own_copies().filter(is_leaving);
    let leaving: Vec<_> =
        leaving.map(|copy| CopyStatus::of_leaving(copy, spec, situation, plan)).collect();

    let only_compares = only_compares(spec, &targets);
    let mut conditions = Conditions::new(&binding.status.common, binding.generation(), now);
    set_planned_conditions(&mut conditions, situation, plan, spec, needs);
    conditions.set(FULLY_APPLIED, fully_applied(judged, excused, only_compares));
    conditions.set(AVAILABLE, available(judged, excused, only_compares));
    conditions.set(DEGRADED, degraded(judged.iter().chain(&leaving)));
    match drifted(&targets) {
        unchecked if unchecked.truth == Truth::Unknown => {
            conditions.set_if_present(DRIFTED, unchecked)
        }
        checked => conditions.set(DRIFTED, checked),
    }
    let (within_limits, outside_limits) = within_limits(situation, spec, needs);
    match situation.limits.is_empty() {
        true => conditions.set_if_present(WITHIN_LIMITS, within_limits),
        false => conditions.set(WITHIN_LIMITS, within_limits),
    }
    let mut ready = if is_terminating {
        removing(spec, &leaving)
    } else if plan.scheduled.holds() {
        ready(judged, excused, only_compares)
    } else {
        plan.scheduled.with(Truth::False)
    };

    let template = situation.template().filter(|template| !template.deleting && !is_terminating);
    let mut retry_after = None;
    let mut is_scripted = false;
    let template_status = template.and_then(|template| {
        let scripted = scripted_status(situation, template, spec, judged);
        is_scripted = matches!(scripted, Some(Ok(_)));
        if let Some(Err(error)) = &scripted {
            retry_after = error.retry_after;
            ready = Verdict::no(Reason::RuleFailed, error.to_string());
        }
        // Where a script fails, what it wrote before must not go on saying that all is well.
        let by_default =
            || template_status(situation, template, spec, judged, excused, &ready, now);
        Some((template.clone(), scripted.and_then(Result::ok).unwrap_or_else(by_default)?))
    });
    // The template's own status tells only how its copies run.
    if ready.holds() && plan.is_misplaced() {
        ready = plan.scheduled.with(Truth::False);
    }
    let is_about_to_answer = |target: &CopyStatus| {
        matches!(target.readiness, Readiness::Pending | Readiness::DependencyNotReady)
    };
    let in_flight = write_error.is_none()
        && (!plan.is_settled(situation)
            || plan.moves.queued
            || judged.iter().any(is_about_to_answer));

    let mut status = BindingStatus {
        common: conditions.finish(ready, is_terminating),
        revision: spec.towline.revision.clone(),
        pending_change: plan.pending_change.clone().unwrap_or_default(),
        outside_limits,
        blocked_moves: plan.moves.blocked.clone(),
        scheduler_observed_generation: binding.status.scheduler_observed_generation,
        last_scheduled_time: binding.status.last_scheduled_time.clone(),
        scheduler_observing_affinity_name: spec.towline.basis.affinity_name.clone(),
        ..cluster_lists(&targets, excused, &leaving)
    };
    if needs_seal(&situation.key) {
        let seal = Seal::of(situation.template().map(Arc::as_ref));
        for entry in &mut status.aggregated_status {
            entry.applied_revision = seal.apply(&entry.applied_revision);
        }
    }
    let is_scheduled_as_stored = plan.scheduled.holds() && !plan.changes_binding(situation);
    if is_scheduled_as_stored && status.scheduler_observed_generation != binding.generation() {
        status.scheduler_observed_generation = binding.generation();
        status.last_scheduled_time = Some(whole_seconds(now));
    }
    BindingStatusUpdate { status, template_status, is_scripted, in_flight, retry_after }
}

/// Its own clusters, and those where a workload that stays needs it.
pub fn target_names<'a>(spec: &'a BindingSpec, needs: &Needs<'a>) -> BTreeSet<&'a str> {
    let own = spec.clusters.iter().map(|target| target.name.as_str());
    let needed = needs.iter().filter(|(_, need)| need.is_lasting);
    own.chain(needed.map(|(cluster, _)| *cluster)).collect()
}

/// Whether the strategy is ReportDiff, by its own rules or by those that all its copies inherit.
fn only_compares(spec: &BindingSpec, targets: &[CopyStatus]) -> bool {
    let compares = |target: &CopyStatus| target.stored.is_some_and(ClusterCopy::only_compares);
    spec.towline.rules.apply_strategy.only_compares()
        || !spec.has_own_rules() && !targets.is_empty() && targets.iter().all(compares)
}

/// The conditions that come from the plan, and not from the members.
fn set_planned_conditions(
    conditions: &mut Conditions,
    situation: &Situation,
    plan: &Plan,
    spec: &BindingSpec,
    needs: &Needs,
) {
    let unknown = || plan.scheduled.with(Truth::Unknown);
    conditions.set(SCHEDULED, plan.scheduled.clone());
    match &plan.pending_change {
        Some(change) => conditions.set(ACTIVATED, not_activated(&situation.key, spec, change)),
        None if spec.has_own_rules() && spec.towline.pending.is_empty() => {
            let message = "the binding has its policy's present rules";
            conditions.set(ACTIVATED, Verdict::yes(Reason::Activated, message));
        }
        None => conditions.set_if_present(ACTIVATED, unknown()),
    }
    match &plan.moves.suppressed {
        Some(verdict) => conditions.set(EVICTION_SUPPRESSED, verdict.clone()),
        None => conditions.set_if_present(EVICTION_SUPPRESSED, unknown()),
    }
    match dependents_disagree(spec, needs) {
        agreed if !agreed.holds() => conditions.set_if_present(DEPENDENTS_DISAGREE, agreed),
        conflict => conditions.set(DEPENDENTS_DISAGREE, conflict),
    }
    match acts_on_hub(situation) {
        Some(inert) if inert.truth == Truth::False => conditions.set_if_present(ACTS_ON_HUB, inert),
        Some(acting) => conditions.set(ACTS_ON_HUB, acting),
        None => {}
    }
}

/// What the first few groups of clusters say, and how many clusters that leaves out.
fn messages<'a>(copies: impl IntoIterator<Item = &'a CopyStatus<'a>>) -> String {
    let groups = by_cause(copies.into_iter().map(|copy| Remark {
        cluster: copy.cluster,
        cause: copy.cause(),
        message: &copy.message,
    }));
    let (named, rest) = groups.split_at(groups.len().min(MAX_NAMED));
    let named =
        named.iter().map(|group| format!("{}: {}", some_of(&group.clusters, ", "), group.message));
    let left_out: usize = rest.iter().map(|group| group.clusters.len()).sum();
    let more = (left_out > 0).then(|| format!("and {left_out} more"));
    Vec::from_iter(named.chain(more)).join("; ")
}

/// Whether something holds on all `targets`, and a message that counts them and explains the others.
/// Here and below, `targets` are those that are not excused.
fn tally(
    word: &str,
    targets: &[CopyStatus],
    excused: &[CopyStatus],
    holds: impl Fn(&CopyStatus) -> bool,
) -> (bool, String) {
    if targets.is_empty() {
        return (false, "there is no target cluster".into());
    }
    let others: Vec<_> = targets.iter().filter(|target| !holds(target)).collect();
    let (good, all) = (targets.len() - others.len(), targets.len() + excused.len());
    let on_all = others.is_empty();
    let mut parts = vec![format!("{word} on {good} of {all} clusters")];
    if !on_all {
        parts.push(messages(others));
    }
    parts.extend(excused_remark(excused.iter().map(|target| target.cluster)));
    (on_all, parts.join("; "))
}

fn removing(spec: &BindingSpec, leaving: &[CopyStatus]) -> Verdict {
    if spec.towline.orphaned && leaving.is_empty() {
        let message = "the template was deleted without its pods, and the next one goes to their clusters; \
                       delete this binding to forget them";
        return Verdict::no(Reason::Removing, message);
    }
    Verdict::no(Reason::Removing, format!("the template was deleted; {}", messages(leaving)))
}

/// `targets` are worst first.
fn ready(targets: &[CopyStatus], excused: &[CopyStatus], only_compares: bool) -> Verdict {
    let word = if only_compares { "no diff" } else { "ready" };
    let (on_all, message) =
        tally(word, targets, excused, |target| target.readiness == Readiness::Ready);
    let reason =
        targets.first().map_or(Reason::NoTargets, |worst| worst.readiness.reason(only_compares));
    Verdict { truth: on_all.into(), reason, message }
}

fn fully_applied(targets: &[CopyStatus], excused: &[CopyStatus], only_compares: bool) -> Verdict {
    if only_compares {
        let message = "the apply strategy is ReportDiff, so nothing is written";
        return Verdict::no(Reason::ReportDiff, message);
    }
    match tally("applied", targets, excused, |target| target.truth(APPLIED) == Truth::True) {
        (true, message) => Verdict::yes(Reason::FullyAppliedSuccess, message),
        (false, message) => Verdict::no(Reason::FullyAppliedFailed, message),
    }
}

/// `targets` are worst first.
fn available(targets: &[CopyStatus], excused: &[CopyStatus], only_compares: bool) -> Verdict {
    let is_healthy = |target: &CopyStatus| target.live_truth(AVAILABLE) == Truth::True;
    let (_, message) = tally("healthy", targets, excused, is_healthy);
    let is_known_bad = targets.iter().any(|target| {
        target.readiness <= Readiness::Failed || target.live_truth(AVAILABLE) == Truth::False
    });
    let reason =
        match targets.iter().find(|target| !is_healthy(target)).map(|worst| worst.readiness) {
            None if targets.is_empty() => return Verdict::no(Reason::NoTargets, message),
            None => return Verdict::yes(Reason::Healthy, message),
            Some(Readiness::Differs | Readiness::Ready) if is_known_bad => Reason::Unhealthy,
            Some(Readiness::Differs | Readiness::Ready) => Reason::HealthUnknown,
            Some(worst) => worst.reason(only_compares),
        };
    if is_known_bad { Verdict::no(reason, message) } else { Verdict::unknown(reason, message) }
}

fn drifted(targets: &[CopyStatus]) -> Verdict {
    let matches = |target: &CopyStatus| target.live_truth(DRIFTED) == Truth::False;
    if !targets.is_empty() && targets.iter().all(matches) {
        return Verdict::no(Reason::NoDrift, "every copy matches the template");
    }
    let drifted: Vec<_> =
        targets.iter().filter(|target| target.live_truth(DRIFTED) == Truth::True).collect();
    if drifted.is_empty() {
        return Verdict::unknown(Reason::NotChecked, "not every copy has been checked for drift");
    }
    let mut details = drifted.iter().filter_map(|target| target.observed()?.drift_details.as_ref());
    let is_contested = details.any(|drift| drift.contested);
    let reason = if is_contested { Reason::FieldContested } else { Reason::FoundDrifts };
    let copies = drifted.iter().filter_map(|target| target.current);
    let messages =
        copies.map(|copy| format!("{}: {}", copy.cluster(), copy.status.common.message(DRIFTED)));
    Verdict::yes(reason, some_of(messages, "; "))
}

fn degraded<'a>(copies: impl Iterator<Item = &'a CopyStatus<'a>>) -> Verdict {
    let late: Vec<_> = copies.filter(|copy| copy.is_degraded()).collect();
    if late.is_empty() {
        Verdict::no(Reason::WithinDeadline, "no cluster is past the progress deadline")
    } else {
        Verdict::yes(Reason::ProgressDeadlineExceeded, messages(late))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use towline_api::binding::Summary;
    use towline_api::status::{Health, Phase, READY};
    use towline_api::work::CopyState;

    use super::*;
    use crate::status::cluster_lists::MAX_ENTRY_BYTES;
    use crate::status::work::ReportUpdate;
    use crate::testing::{World, deployment, news, on};

    fn ready(world: &World) -> (Phase, String, String) {
        let status = world.status().common;
        let ready = status.condition(READY).unwrap();
        (status.phase, ready.reason.clone(), ready.message.clone())
    }

    #[test]
    fn an_edit_ends_ready_before_anything_is_written_and_until_every_cluster_answers() {
        let mut world = World::placed_on(&["a", "b"]);
        assert_eq!(
            ready(&world),
            (Phase::Ready, "Ready".into(), "ready on 2 of 2 clusters".into())
        );
        let first = world.status().revision;
        world.edit(deployment(9));
        assert_eq!(ready(&world).1, "Applying");
        world.settle();
        world.report("a", CopyState::Healthy);
        let status = world.status();
        assert_eq!(status.common.phase, Phase::Progressing);
        let revisions: Vec<_> =
            status.aggregated_status.iter().map(|e| (e.applied, &e.applied_revision)).collect();
        assert_eq!(revisions, [(true, &status.revision), (false, &first)]);
        world.report("b", CopyState::Healthy);
        assert_eq!(ready(&world).0, Phase::Ready);
    }

    #[test]
    fn a_wait_names_the_cluster_and_the_cause() {
        let mut world = World::placed_on(&["a", "b", "c"]);
        world.report("c", CopyState::Failed);
        world.set_trouble("a", Some("silent"));
        let message = "ready on 1 of 3 clusters; c: Failed; a: silent";
        assert_eq!(ready(&world), (Phase::Progressing, "AppliedFailed".into(), message.into()));
        let summary =
            Summary { targets: 3, ready: 1, failed: 1, unreachable: 1, ..Summary::default() };
        assert_eq!(world.status().summary, Some(summary));
        assert_eq!(world.status().aggregated_status[0].health, Health::Unknown);
    }

    #[test]
    fn clusters_with_one_cause_are_named_together_and_before_those_that_only_wait() {
        let mut world = World::placed_on(&["a", "b", "c", "d", "e", "f"]);
        world.report("a", CopyState::RollingOut);
        for cluster in ["b", "c", "d", "e", "f"] {
            let mut update = news(&world.situation.copies[cluster], CopyState::RollingOut);
            let ReportUpdate::Reported(new) = &mut update else { panic!("it is a report") };
            new.observed.cause = "no node fits".into();
            new.report.message = format!("no node fits; the counts of {cluster}");
            world.judge(cluster, Some(&update));
        }
        let message = "ready on 0 of 6 clusters; b, c, d, and 2 more: no node fits; a: RollingOut";
        assert_eq!(ready(&world).2, message);

        world.set_trouble("b", Some("silent"));
        let causes = world.status().aggregated_status.into_iter().map(|entry| entry.cause);
        assert_eq!(Vec::from_iter(causes.take(3)), ["", "", "no node fits"]);
    }

    #[test]
    fn no_target_is_not_ready() {
        let mut world = World::new(&["a"]);
        world.place(on(&["typo"]));
        assert_eq!(ready(&world).1, "NoClusterFit");
        assert!(!world.status().common.is_true(FULLY_APPLIED, 1));
    }

    #[test]
    fn a_large_fleets_list_is_cut_to_the_worst_and_says_so() {
        let names: Vec<String> = (0..300).map(|n| format!("c{n:03}")).collect();
        let mut world = World::placed_on(&names.iter().map(String::as_str).collect::<Vec<_>>());
        world.report("c299", CopyState::Unhealthy);
        let status = world.status();
        assert_eq!((status.aggregated_status.len(), status.summary.unwrap().omitted), (200, 100));
        assert_eq!(status.aggregated_status[199].cluster_name, "c299");

        for work in world.situation.copies.values_mut() {
            std::sync::Arc::make_mut(work).observed_mut().status =
                Some(json!({"x": "y".repeat(30_000)}).into());
        }
        let status = world.status();
        assert!(serde_json::to_vec(&status.aggregated_status).unwrap().len() <= MAX_ENTRY_BYTES);
        assert_eq!(status.summary.unwrap().ready, 299);
    }
}
