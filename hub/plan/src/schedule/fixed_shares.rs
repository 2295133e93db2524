//! A Divided Job's shares. A Job's completions cannot be changed, so once it has begun, each cluster
//! stays a target with the completions that it has, until the whole Job has ended.

use std::collections::BTreeSet;

use towline_api::failover::{EvictionTask, FailoverMode};

use super::completions::{completions_on, has_begun, has_completed, has_finished, why_incomplete};
use super::divide::divide;
use super::filter::filter;
use super::gate::has_ended;
use super::request::{Demand, terms};
use super::scheduler::schedule;
use super::subject::Subject;
use crate::model::{Reason, Schedule, Situation, Verdict, facts, some_of};

/// What stands in for the scheduler's answer.
pub(crate) struct FixedShares {
    pub(crate) schedule: Schedule,
    /// The Scheduled condition.
    pub(crate) verdict: Verdict,
    /// The placement divides, and allows all these clusters, so failover may hand one on.
    pub(crate) suits_placement: bool,
}

/// `None` unless it is a Job that has begun, and that is or should be divided.
pub(crate) fn fixed_shares(
    subject: Subject,
    previous: &Schedule,
    tasks: &[EvictionTask],
) -> Option<FixedShares> {
    let Subject { situation, template, .. } = subject;
    if !facts(template.key()).has_fixed_share {
        return None;
    }
    let request = subject.request(previous).avoiding(tasks);
    let should_divide = matches!(request.demand(), Demand::Divided(_));
    let is_over = has_finished(template);
    if !(previous.basis.divided || should_divide) || !(has_begun(situation) || is_over) {
        return None;
    }

    let wanted = schedule(&request).ok();
    let terms = terms(request.placement);
    let allowed: Vec<BTreeSet<_>> = terms
        .iter()
        .map(|term| {
            filter(&request, term).candidates.iter().map(|candidate| candidate.name).collect()
        })
        .collect();
    let is_allowed = |name: &str| allowed.iter().any(|names| names.contains(name));
    let (schedule, trouble) = if is_over {
        after_the_end(situation, previous, |name| wanted.is_none() || is_allowed(name))
    } else {
        while_it_runs(subject, previous, tasks)
    };

    let is_as_wanted = wanted.as_ref().is_some_and(|wanted| {
        wanted.schedule.basis.divided == schedule.basis.divided
            && wanted.schedule.names().eq(schedule.names())
    });
    let allows_all = |names: &BTreeSet<&str>| schedule.names().all(|name| names.contains(name));
    let suits_placement = should_divide && schedule.basis.divided && allowed.iter().any(allows_all);
    let verdict = match (trouble, wanted.as_ref()) {
        (Some(trouble), _) => trouble,
        (None, Some(wanted)) if is_as_wanted => wanted.verdict.clone(),
        (None, _) => {
            let names = some_of(schedule.names(), ", ");
            let message =
                format!("a Job's shares are fixed once it has begun, so it stays on {names}");
            Verdict::yes(Reason::Success, message)
        }
    };
    Some(FixedShares { schedule, verdict, suits_placement })
}

/// Whether the cluster is being emptied, or has left the fleet.
fn is_lost(situation: &Situation, cluster: &str) -> bool {
    situation.is_purged(cluster) || !situation.fleet.contains_key(cluster)
}

/// The copies that have ended leave the clusters that are no longer wanted, unless none would be left.
fn after_the_end(
    situation: &Situation,
    previous: &Schedule,
    is_wanted: impl Fn(&str) -> bool,
) -> (Schedule, Option<Verdict>) {
    let mut kept = previous.clone();
    kept.clusters.retain(|target| !is_lost(situation, &target.name));
    let stays =
        |name: &str| is_wanted(name) || situation.copy(name).is_some_and(|copy| !has_ended(copy));
    if kept.names().any(stays) {
        kept.clusters.retain(|target| stays(&target.name));
    }
    let message = "the Job has ended, and is not run again";
    let trouble = kept.clusters.is_empty().then(|| Verdict::no(Reason::JobEnded, message));
    (kept, trouble)
}

fn while_it_runs(
    subject: Subject,
    previous: &Schedule,
    tasks: &[EvictionTask],
) -> (Schedule, Option<Verdict>) {
    let Subject { situation, template, .. } = subject;
    // A cluster that has only left the fleet may still be running its share.
    let may_run_again =
        subject.reschedule_ordered || subject.own_rules.failover.mode == FailoverMode::Always;
    let mut unfinished = previous.clone();
    unfinished.clusters.retain(|target| {
        !is_lost(situation, &target.name) || !has_completed(situation, &target.name)
    });
    let mut kept = unfinished.clone();
    let mut stranded = Vec::new();
    for (index, lost) in unfinished.names().enumerate().filter(|(_, name)| is_lost(situation, name))
    {
        let may_move = may_run_again || situation.is_purged(lost);
        match may_move.then(|| successor(subject, &kept, tasks)).flatten() {
            Some(name) => kept.clusters[index].name = name,
            None => stranded.push(lost),
        }
    }
    kept.clusters.sort_by(|a, b| a.name.cmp(&b.name));

    let trouble = if !stranded.is_empty() {
        let names = some_of(stranded, ", ");
        Some(format!(
            "the Job's share on {names} is lost; only a cluster with no share can run it again, \
             and only after a purge, on `towline activate`, or in failover mode Always"
        ))
    } else {
        why_incomplete(situation, template, &kept)
    };
    let kept = with_parallelism(situation, kept, template.replicas);
    (kept, trouble.map(|why| Verdict::no(Reason::Unschedulable, why)))
}

/// The best cluster that the placement allows, of those that have no part in the Job.
fn successor(subject: Subject, kept: &Schedule, tasks: &[EvictionTask]) -> Option<String> {
    let nowhere = Schedule::default();
    let mut request = subject.request(&nowhere).avoiding(tasks);
    request.evicting.extend(kept.names());
    request.evicting.extend(subject.situation.copies.keys().map(String::as_str));
    let targets = schedule(&request).ok()?.schedule.clusters;
    Some(targets.into_iter().max_by_key(|target| target.replicas)?.name)
}

/// Follows an edit of the parallelism. Unless that is zero, a share with work to do gets a pod, or it
/// would never end.
fn with_parallelism(situation: &Situation, mut kept: Schedule, total: Option<i32>) -> Schedule {
    let (Some(total), true) = (total, kept.basis.divided) else { return kept.with_replicas(total) };
    let placed: i64 =
        kept.clusters.iter().filter_map(|target| target.replicas).map(i64::from).sum();
    if placed == i64::from(total) {
        return kept;
    }
    let weight = |name| completions_on(situation, name).unwrap_or(1).into();
    let weights: Vec<i64> = kept.names().map(weight).collect();
    let least = |weight: i64| i32::from(total > 0 && weight > 0);
    let spare = total - weights.iter().copied().map(least).sum::<i32>().min(total);
    let more = divide(spare, &weights, kept.basis.ties_go_to_last);
    for ((target, weight), more) in kept.clusters.iter_mut().zip(weights).zip(more) {
        target.replicas = Some(least(weight) + more);
    }
    kept
}
