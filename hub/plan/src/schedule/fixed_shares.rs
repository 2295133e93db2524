//! A Divided Job's shares. A Job's completions cannot be changed, so once it has copies, each cluster
//! stays a target with the completions that it has, until the whole Job has ended.

use serde_json::{Value, json};
use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::failover::{EvictionTask, FailoverMode};
use towline_api::object::Manifest;
use towline_api::placement::AffinityTerm;

use super::divide::divide;
use super::filter::filter;
use super::gate::has_ended;
use super::request::{Demand, terms};
use super::scheduler::schedule;
use super::subject::Subject;
use crate::model::{Reason, Schedule, Situation, Template, Verdict, facts, interpreter, some_of};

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
    let has_copies = previous.names().any(|name| situation.kept_copy(name).is_some());
    let is_over = has_finished(template);
    if !(previous.basis.divided || should_divide) || !(has_copies || is_over) {
        return None;
    }

    let wanted = schedule(&request).ok();
    let is_wanted =
        |name: &str| wanted.as_ref().is_some_and(|wanted| wanted.schedule.target(name).is_some());
    let (schedule, trouble) = if is_over {
        after_the_end(situation, previous, |name| wanted.is_none() || is_wanted(name))
    } else {
        while_it_runs(subject, previous, tasks)
    };

    let is_as_wanted = wanted.as_ref().is_some_and(|wanted| {
        wanted.schedule.basis.divided == schedule.basis.divided
            && wanted.schedule.names().eq(schedule.names())
    });
    let allows_all = |term: &AffinityTerm| {
        let candidates = filter(&request, term).candidates;
        schedule.names().all(|name| candidates.iter().any(|candidate| candidate.name == name))
    };
    let suits_placement =
        should_divide && schedule.basis.divided && terms(request.placement).iter().any(allows_all);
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

/// Whether the Job on the hub has its final status. That sum no longer needs the copies.
fn has_finished(template: &Template) -> bool {
    let status = template.status.as_ref().and_then(|json| serde_json::from_str::<Value>(json).ok());
    interpreter(template.key()).has_ended(&json!({"status": status}))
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
    let mut kept = previous.clone();
    let mut stranded = Vec::new();
    for (index, lost) in previous.names().enumerate().filter(|(_, name)| is_lost(situation, name)) {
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
        unassigned(situation, template, &kept).map(|left| {
            format!("no cluster has {left} of the Job's completions; delete the Job, and create it again")
        })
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

/// The completions that the targets' copies leave undone, if every target has a copy.
fn unassigned(situation: &Situation, template: &Template, schedule: &Schedule) -> Option<i64> {
    let parts = schedule.names().map(|name| completions_on(situation, name).map(i64::from));
    let left = i64::from(completions_in(&template.manifest)?) - parts.sum::<Option<i64>>()?;
    (schedule.basis.divided && left > 0).then_some(left)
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

pub(crate) fn completions_in(manifest: &Manifest) -> Option<i32> {
    let kind = interpreter(manifest.key());
    if kind.facts().has_fixed_share { kind.completions(&manifest.to_value()) } else { None }
}

fn completions_on(situation: &Situation, cluster: &str) -> Option<i32> {
    completions_in(&situation.kept_copy(cluster)?.spec.manifest)
}

/// Each target's part of a Divided Job's completions. A copy keeps its own, and the targets that have
/// no copy share what is left.
pub(crate) fn divide_completions(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
) -> Option<Vec<i32>> {
    let basis = &binding.towline.basis;
    if !basis.divided {
        return None;
    }
    let total = completions_in(&template.manifest)?;
    let fixed: Vec<_> =
        binding.clusters.iter().map(|target| completions_on(situation, &target.name)).collect();
    let left = fixed.iter().flatten().fold(total, |left, part| left.saturating_sub(*part));
    // A Job that is paused has no replicas anywhere, and all its completions still to do.
    let weight = |(target, fixed): (&TargetCluster, &Option<i32>)| {
        if fixed.is_some() { 0 } else { target.replicas.unwrap_or(0).max(1).into() }
    };
    let weights: Vec<i64> = binding.clusters.iter().zip(&fixed).map(weight).collect();
    let parts = divide(left, &weights, basis.ties_go_to_last);
    Some(fixed.into_iter().zip(parts).map(|(fixed, part)| fixed.unwrap_or(part)).collect())
}
