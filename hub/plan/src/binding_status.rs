//! Summing a template's Works up into its binding's status.

use std::collections::BTreeSet;

use jiff::Timestamp;
use towline_api::binding::{Binding, BindingSpec, BindingStatus, ClusterEntry, Summary};
use towline_api::status::{
    APPLIED, AVAILABLE, DEGRADED, FULLY_APPLIED, Health, Phase, READY, SCHEDULED, Truth,
};
use towline_api::work::Work;

use crate::conditions::{Verdict, Writer, count, some_of};
use crate::fleet::trouble;
use crate::placement::{Plan, Situation};

const MAX_ENTRIES: usize = 200;
const MAX_ENTRY_BYTES: usize = 512 << 10;

/// How one cluster's copy stands, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Failed,
    Unreachable,
    Unhealthy,
    /// Applied, but the agent cannot tell its health.
    Unchecked,
    /// The current revision is not stored, or not answered, yet.
    Pending,
    Leaving,
    Ready,
}

struct Copy<'a> {
    cluster: &'a str,
    work: Option<&'a Work>,
    standing: Standing,
    applied: bool,
    degraded: bool,
    message: String,
}

pub struct Summed {
    pub status: BindingStatus,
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
    let names: BTreeSet<&str> =
        spec.clusters.iter().filter(|_| !terminating).map(|t| t.name.as_str()).collect();
    let mut targets: Vec<Copy> =
        names.iter().map(|name| target(name, situation, plan, write_error)).collect();
    targets.sort_by_key(|copy| copy.standing);
    let leaving: Vec<Copy> = (situation.works.iter())
        .filter(|(cluster, work)| {
            !names.contains(cluster.as_str()) && !work.spec.towline.follows_contents
        })
        .filter(|(cluster, _)| situation.fleet.contains_key(*cluster))
        .map(|(_, work)| leaver(work, spec, situation))
        .collect();

    let mut writer = Writer::new(&binding.status.common, binding.generation(), now);
    writer.set(SCHEDULED, plan.scheduled.clone());
    writer.set(FULLY_APPLIED, fully_applied(&targets));
    let available = available(&targets);
    writer.set(AVAILABLE, available.clone());
    writer.set(DEGRADED, degraded(targets.iter().chain(&leaving)));
    let ready = if terminating {
        Verdict::no("Removing", format!("the template was deleted; {}", explain(&leaving)))
    } else if !plan.scheduled.holds() {
        plan.scheduled.with(Truth::False)
    } else if available.holds() {
        Verdict::yes("Ready", &available.message)
    } else {
        available.with(Truth::False)
    };

    let mut summary = summary(&targets, leaving.len());
    let in_flight = write_error.is_none()
        && (!plan.is_settled(situation)
            || targets.iter().any(|copy| copy.standing == Standing::Pending));
    let (aggregated_status, omitted) = entries(targets.into_iter().chain(leaving).collect());
    summary.omitted = count(omitted);
    let status = BindingStatus {
        common: writer.conclude(ready, terminating),
        revision: spec.towline.revision.clone(),
        summary: Some(summary),
        aggregated_status,
    };
    Summed { status, in_flight }
}

fn target<'a>(
    cluster: &'a str,
    situation: &'a Situation,
    plan: &Plan,
    write_error: Option<&str>,
) -> Copy<'a> {
    let work = situation.works.get(cluster).map(|work| &**work);
    let current =
        work.filter(|work| !plan.works.contains_key(cluster) && !work.spec.towline.remove);
    let says = |kind| {
        current.map_or(Truth::Unknown, |work| work.status.common.truth(kind, work.generation()))
    };
    let words = |kind| current.map_or("", |work| work.status.common.message(kind)).to_owned();

    let (standing, message) =
        match (trouble(&situation.fleet, cluster), says(APPLIED), says(AVAILABLE)) {
            (Some(trouble), ..) => (Standing::Unreachable, trouble.to_owned()),
            _ if current.is_none() => match write_error {
                Some(error) => (
                    Standing::Failed,
                    format!("the hub cannot store the current revision: {error}"),
                ),
                None => (Standing::Pending, "the current revision has not been sent".into()),
            },
            (None, Truth::False, _) => (Standing::Failed, words(APPLIED)),
            (None, Truth::Unknown, _) => {
                (Standing::Pending, "waiting for the agent to apply the current revision".into())
            }
            (None, Truth::True, Truth::False) => (Standing::Unhealthy, words(AVAILABLE)),
            (None, Truth::True, _) if says(READY) == Truth::True => {
                (Standing::Ready, String::new())
            }
            (None, Truth::True, _) => (Standing::Unchecked, words(READY)),
        };
    Copy {
        cluster,
        work,
        standing,
        applied: says(APPLIED) == Truth::True,
        degraded: says(DEGRADED) == Truth::True,
        message,
    }
}

fn leaver<'a>(work: &'a Work, spec: &BindingSpec, situation: &Situation) -> Copy<'a> {
    let (status, ordered) = (&work.status.common, work.spec.towline.remove);
    let message = match (ordered, trouble(&situation.fleet, work.cluster())) {
        (true, Some(trouble)) => format!("the copy is removed once the cluster is back: {trouble}"),
        (true, None) if status.observed_generation == work.generation() => {
            status.message(READY).into()
        }
        (false, _) if !spec.towline.replacements.is_empty() => {
            format!(
                "the copy stays until its replacement is Ready on {}",
                some_of(spec.towline.replacements.iter().cloned(), ", ")
            )
        }
        _ => "waiting to remove the copy".into(),
    };
    let degraded = ordered && status.is_true(DEGRADED, work.generation());
    Copy {
        cluster: work.cluster(),
        work: Some(work),
        standing: Standing::Leaving,
        applied: false,
        degraded,
        message,
    }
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

fn fully_applied(targets: &[Copy]) -> Verdict {
    match tally("applied", targets, |copy| copy.applied) {
        (true, message) => Verdict::yes("FullyAppliedSuccess", message),
        (false, message) => Verdict::no("FullyAppliedFailed", message),
    }
}

/// `targets` are worst first.
fn available(targets: &[Copy]) -> Verdict {
    let (_, message) = tally("healthy", targets, |copy| copy.standing == Standing::Ready);
    let reason = match targets.first().map(|worst| worst.standing) {
        None | Some(Standing::Leaving) => return Verdict::no("NoTargets", message),
        Some(Standing::Ready) => return Verdict::yes("Healthy", message),
        Some(Standing::Failed) => "AppliedFailed",
        Some(Standing::Unreachable) => "ClusterNotReady",
        Some(Standing::Unhealthy) => "Unhealthy",
        Some(Standing::Unchecked) => "HealthUnknown",
        Some(Standing::Pending) => "Applying",
    };
    let seen_bad =
        targets.iter().any(|copy| matches!(copy.standing, Standing::Failed | Standing::Unhealthy));
    if seen_bad { Verdict::no(reason, message) } else { Verdict::unknown(reason, message) }
}

fn degraded<'a>(copies: impl Iterator<Item = &'a Copy<'a>>) -> Verdict {
    let late: Vec<_> = copies.filter(|copy| copy.degraded).collect();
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
            Standing::Failed => &mut summary.failed,
            _ if copy.degraded => &mut summary.degraded,
            _ => &mut summary.progressing,
        } += 1;
    }
    summary
}

/// The entries that fit, by cluster name, and how many do not.
fn entries(mut copies: Vec<Copy>) -> (Vec<ClusterEntry>, usize) {
    copies.sort_by_key(|copy| copy.standing);
    let total = copies.len();
    let mut bytes = 0;
    let fits = |entry: &ClusterEntry| {
        bytes += serde_json::to_vec(entry).map_or(0, |json| json.len() + 1);
        bytes <= MAX_ENTRY_BYTES
    };
    let mut entries: Vec<_> =
        copies.into_iter().take(MAX_ENTRIES).map(entry).take_while(fits).collect();
    entries.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));
    let omitted = total - entries.len();
    (entries, omitted)
}

fn entry(copy: Copy) -> ClusterEntry {
    let ordered = copy.work.is_some_and(|work| work.spec.towline.remove);
    let seen =
        copy.work.filter(|_| copy.applied).and_then(|work| work.status.manifest_statuses.first());
    ClusterEntry {
        cluster_name: copy.cluster.into(),
        phase: match copy.standing {
            Standing::Ready => Phase::Ready,
            Standing::Leaving if ordered => Phase::Terminating,
            _ => Phase::Progressing,
        },
        applied: copy.applied,
        applied_message: copy.message,
        health: match copy.standing {
            Standing::Ready => Health::Healthy,
            Standing::Unhealthy => Health::Unhealthy,
            _ => Health::Unknown,
        },
        status: seen.and_then(|seen| seen.status.clone()),
        applied_revision: copy
            .work
            .map(|work| work.status.applied_revision.clone())
            .unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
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
            (Phase::Ready, "Ready".into(), "healthy on 2 of 2 clusters".into())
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
        let message = "healthy on 1 of 3 clusters; c: Failed; a: silent";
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
