//! Summing a template's Works up into its binding's status.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use towline_api::binding::{Binding, BindingStatus, ClusterEntry, Summary};
use towline_api::status::{
    ACTIVATED, APPLIED, AVAILABLE, DEGRADED, DRIFTED, EVICTION_SUPPRESSED, FULLY_APPLIED, Health,
    Phase, SCHEDULED, Truth,
};

use crate::activation::not_activated;
use crate::conditions::{Verdict, Writer, count, some_of, whole_seconds};
use crate::copies::{Copy, Standing, leaver, target};
use crate::drift::placement_status;
use crate::needs::needs;
use crate::placement::Plan;
use crate::situation::Situation;
use crate::template::Template;
use crate::template_status::{Progress, template_status};

const MAX_ENTRIES: usize = 200;
const MAX_ENTRY_BYTES: usize = 512 << 10;

pub struct Summed {
    pub status: BindingStatus,
    /// A merge patch for the template's own status, if one is due.
    pub template_status: Option<(Arc<Template>, Value)>,
    /// An answer that would change the status is expected any moment.
    pub in_flight: bool,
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
) -> Summed {
    let spec = plan.binding.as_ref().unwrap_or(&binding.spec);
    let terminating = spec.towline.remove || plan.binding.is_none();
    let own = spec.clusters.iter().map(|target| target.name.as_str());
    let needed = needs(situation).into_iter().filter(|(_, need)| need.is_lasting);
    let names: BTreeSet<&str> =
        own.chain(needed.map(|(cluster, _)| cluster)).filter(|_| !terminating).collect();
    let mut targets: Vec<Copy> =
        names.iter().map(|name| target(name, situation, plan, write_error)).collect();
    targets.sort_by_key(|copy| copy.standing);
    let leaving: Vec<Copy> = situation
        .own_works()
        .filter(|(cluster, work)| {
            !names.contains(cluster.as_str()) && !work.spec.towline.follows_contents
        })
        .filter(|(cluster, _)| situation.fleet.contains_key(*cluster))
        .map(|(_, work)| leaver(work, spec, situation))
        .collect();

    let inherits_comparing = || {
        !targets.is_empty()
            && targets.iter().all(|copy| copy.work.is_some_and(|work| work.only_compares()))
    };
    let only_compares = spec.towline.rules.apply_strategy.only_compares()
        || !spec.has_own_rules() && inherits_comparing();
    let mut writer = Writer::new(&binding.status.common, binding.generation(), now);
    writer.set(SCHEDULED, plan.scheduled.clone());
    match &plan.pending_change {
        Some(change) => writer.set(ACTIVATED, not_activated(&situation.key, spec, change)),
        None if spec.has_own_rules() && spec.towline.pending.is_empty() => writer.set(
            ACTIVATED,
            Verdict::yes("Activated", "the binding has its policy's present rules"),
        ),
        None => writer.revise(ACTIVATED, plan.scheduled.with(Truth::Unknown)),
    }
    match plan.moves.suppressed.clone() {
        Some(verdict) => writer.set(EVICTION_SUPPRESSED, verdict),
        None => writer.revise(EVICTION_SUPPRESSED, plan.scheduled.with(Truth::Unknown)),
    }
    writer.set(FULLY_APPLIED, fully_applied(&targets, only_compares));
    writer.set(AVAILABLE, available(&targets, only_compares));
    writer.set(DEGRADED, degraded(targets.iter().chain(&leaving)));
    match drifted(&targets) {
        unchecked if unchecked.truth == Truth::Unknown => writer.revise(DRIFTED, unchecked),
        checked => writer.set(DRIFTED, checked),
    }
    let ready = if terminating && spec.towline.orphaned && leaving.is_empty() {
        let message = "the template was deleted without its pods, and the next one goes to their clusters; \
                       delete this binding to forget them";
        Verdict::no("Removing", message)
    } else if terminating {
        Verdict::no("Removing", format!("the template was deleted; {}", explain(&leaving)))
    } else if !plan.scheduled.holds() {
        plan.scheduled.with(Truth::False)
    } else {
        let word = if only_compares { "no diff" } else { "ready" };
        let (all, message) = tally(word, &targets, |copy| copy.standing == Standing::Ready);
        let reason =
            targets.first().map_or("NoTargets", |worst| worst.standing.reason(only_compares));
        Verdict { truth: all.into(), reason, message }
    };

    let (divided, placed) = (
        spec.towline.basis.divided,
        spec.clusters.iter().filter_map(|target| target.replicas).map(i64::from).sum::<i64>(),
    );
    let whole = situation.template().is_some_and(|template| {
        ready.holds()
            || template.content_hash == spec.towline.content_hash
                && (!divided || template.replicas.map(i64::from) == Some(placed))
    });
    let progress = Progress { targets: &targets, divided, whole, ready: &ready, now };
    let template = situation.template().filter(|template| !template.deleting && !terminating);
    let template_status = template
        .and_then(|template| Some((template.clone(), template_status(template, &progress)?)));

    let mut summary = summary(&targets, leaving.len());
    let in_flight = write_error.is_none()
        && (!plan.is_settled(situation)
            || plan.moves.queued
            || targets
                .iter()
                .any(|copy| matches!(copy.standing, Standing::Pending | Standing::Lacking)));
    let mut room = MAX_ENTRY_BYTES / 2;
    let differing = targets.iter().filter_map(|copy| placement_status(copy.cluster, copy.seen()?));
    let (mut placement_statuses, omitted) = fitting(differing, &mut room);
    summary.omitted_placements = omitted;
    room += MAX_ENTRY_BYTES / 2;
    let mut all: Vec<_> = targets.iter().chain(&leaving).collect();
    all.sort_by_key(|copy| copy.standing);
    let (mut aggregated_status, omitted) = fitting(all.into_iter().map(entry), &mut room);
    summary.omitted = omitted;
    placement_statuses.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));
    aggregated_status.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));

    let stored = &binding.status;
    let newly_scheduled = plan.scheduled.holds()
        && stored.scheduler_observed_generation != binding.generation()
        && !plan.changes_binding(situation);
    let status = BindingStatus {
        scheduler_observed_generation: if newly_scheduled {
            binding.generation()
        } else {
            stored.scheduler_observed_generation
        },
        last_scheduled_time: newly_scheduled
            .then(|| whole_seconds(now))
            .or(stored.last_scheduled_time.clone()),
        pending_change: plan.pending_change.clone().unwrap_or_default(),
        scheduler_observing_affinity_name: spec.towline.basis.affinity_name.clone(),
        common: writer.conclude(ready, terminating),
        revision: spec.towline.revision.clone(),
        summary: Some(summary),
        aggregated_status,
        placement_statuses,
    };
    Summed { status, template_status, in_flight }
}

fn explain<'a>(copies: impl IntoIterator<Item = &'a Copy<'a>>) -> String {
    some_of(copies.into_iter().map(|copy| format!("{}: {}", copy.cluster, copy.message)), "; ")
}

/// Says on how many targets something holds, and why not on the others.
fn tally(word: &str, targets: &[Copy], holds: impl Fn(&Copy) -> bool) -> (bool, String) {
    let missing: Vec<_> = targets.iter().filter(|copy| !holds(copy)).collect();
    let counted =
        format!("{word} on {} of {} clusters", targets.len() - missing.len(), targets.len());
    match (targets.is_empty(), missing.is_empty()) {
        (true, _) => (false, "there is no target cluster".into()),
        (false, true) => (true, counted),
        (false, false) => (false, format!("{counted}; {}", explain(missing))),
    }
}

fn fully_applied(targets: &[Copy], only_compares: bool) -> Verdict {
    match tally("applied", targets, |copy| copy.says(APPLIED) == Truth::True) {
        _ if only_compares => {
            Verdict::no("ReportDiff", "the apply strategy is ReportDiff, so nothing is written")
        }
        (true, message) => Verdict::yes("FullyAppliedSuccess", message),
        (false, message) => Verdict::no("FullyAppliedFailed", message),
    }
}

/// `targets` are worst first.
fn available(targets: &[Copy], only_compares: bool) -> Verdict {
    let healthy = |copy: &Copy| copy.shows(AVAILABLE) == Truth::True;
    let (_, message) = tally("healthy", targets, healthy);
    let seen_bad = targets
        .iter()
        .any(|copy| copy.standing <= Standing::Failed || copy.shows(AVAILABLE) == Truth::False);
    match targets.iter().find(|copy| !healthy(copy)).map(|copy| copy.standing) {
        None if targets.is_empty() => Verdict::no("NoTargets", message),
        None => Verdict::yes("Healthy", message),
        Some(Standing::Differs | Standing::Ready) if seen_bad => Verdict::no("Unhealthy", message),
        Some(Standing::Differs | Standing::Ready) => Verdict::unknown("HealthUnknown", message),
        Some(worst) if seen_bad => Verdict::no(worst.reason(only_compares), message),
        Some(worst) => Verdict::unknown(worst.reason(only_compares), message),
    }
}

fn drifted(targets: &[Copy]) -> Verdict {
    let drifted: Vec<_> =
        targets.iter().filter(|copy| copy.shows(DRIFTED) == Truth::True).collect();
    let contested = |copy: &&Copy| {
        copy.seen()
            .and_then(|seen| seen.drift_details.as_ref())
            .is_some_and(|drift| drift.contested)
    };
    if !drifted.is_empty() {
        let reason = if drifted.iter().any(contested) { "FieldContested" } else { "FoundDrifts" };
        Verdict::yes(
            reason,
            some_of(
                drifted.iter().map(|copy| format!("{}: {}", copy.cluster, copy.words(DRIFTED))),
                "; ",
            ),
        )
    } else if !targets.is_empty() && targets.iter().all(|copy| copy.shows(DRIFTED) == Truth::False)
    {
        Verdict::no("NoDrift", "every copy matches the template")
    } else {
        Verdict::unknown("NotChecked", "not every copy has been checked for drift")
    }
}

fn degraded<'a>(copies: impl Iterator<Item = &'a Copy<'a>>) -> Verdict {
    let late: Vec<_> = copies.filter(|copy| copy.says(DEGRADED) == Truth::True).collect();
    if late.is_empty() {
        Verdict::no("WithinDeadline", "no cluster is past the progress deadline")
    } else {
        Verdict::yes("ProgressDeadlineExceeded", explain(late))
    }
}

fn summary(targets: &[Copy], leaving: usize) -> Summary {
    let mut summary =
        Summary { targets: count(targets.len()), leaving: count(leaving), ..Summary::default() };
    for copy in targets {
        *match copy.standing {
            Standing::Ready => &mut summary.ready,
            Standing::Unreachable => &mut summary.unreachable,
            Standing::Failed | Standing::OverrideFailed => &mut summary.failed,
            Standing::Differs => &mut summary.drifted,
            _ if copy.says(DEGRADED) == Truth::True => &mut summary.degraded,
            _ => &mut summary.progressing,
        } += 1;
    }
    summary
}

/// The first entries that fit in the room that is left, and how many do not.
fn fitting<T: Serialize>(entries: impl Iterator<Item = T>, room: &mut usize) -> (Vec<T>, i32) {
    let (mut kept, mut omitted) = (Vec::new(), 0);
    for entry in entries {
        let wanted = omitted == 0 && kept.len() < MAX_ENTRIES;
        let left =
            wanted.then(|| room.checked_sub(serde_json::to_vec(&entry).ok()?.len() + 2)).flatten();
        match left {
            Some(left) => {
                *room = left;
                kept.push(entry);
            }
            None => omitted += 1,
        }
    }
    (kept, omitted)
}

fn entry(copy: &Copy) -> ClusterEntry {
    ClusterEntry {
        cluster_name: copy.cluster.into(),
        phase: match copy.standing {
            Standing::Ready => Phase::Ready,
            Standing::Leaving if copy.current.is_some() => Phase::Terminating,
            _ => Phase::Progressing,
        },
        reason: copy.standing.reason(copy.work.is_some_and(|work| work.only_compares())).into(),
        applied: copy.says(APPLIED) == Truth::True,
        applied_message: copy.message.clone(),
        health: match copy.shows(AVAILABLE) {
            Truth::True => Health::Healthy,
            Truth::False => Health::Unhealthy,
            Truth::Unknown => Health::Unknown,
        },
        status: copy.seen().and_then(|seen| seen.status.clone()),
        applied_revision: copy
            .work
            .map(|work| work.status.applied_revision.clone())
            .unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use towline_api::status::READY;
    use towline_api::work::CopyState;

    use super::*;
    use crate::testing::{World, deployment, on};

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

        for work in world.situation.works.values_mut() {
            std::sync::Arc::make_mut(work).status.manifest_statuses[0].status =
                Some(json!({"x": "y".repeat(30_000)}));
        }
        let status = world.status();
        assert!(serde_json::to_vec(&status.aggregated_status).unwrap().len() <= MAX_ENTRY_BYTES);
        assert_eq!(status.summary.unwrap().ready, 299);
    }
}
