//! Each cluster's part of a Divided Job's completions. The binding and the Works both record it, so
//! that losing either runs nothing twice.

use serde_json::{Value, json};
use towline_api::binding::{BindingSpec, JobShare, TargetCluster};
use towline_api::manifest::Manifest;
use towline_api::status::Health;
use towline_api::work::CopyState;

use super::divide::divide;
use crate::model::{ClusterCopy, Schedule, Situation, Template, facts, interpreter};

pub(crate) fn completions_in(manifest: &Manifest) -> Option<i32> {
    let kind = interpreter(manifest.key());
    if kind.facts().has_fixed_share { kind.completions(&manifest.to_value()) } else { None }
}

/// Whether the Job was just created again, and its binding is still the deleted one's.
fn is_new_job(situation: &Situation) -> bool {
    situation.stands_in_for.is_none()
        && situation.live_spec().is_some_and(|spec| spec.postponed_deletion().is_some())
}

/// A rollout keeps the copies of a deleted Job until their turn. They have no part in the new one.
fn is_of_this_job(situation: &Situation, copy: &ClusterCopy) -> bool {
    let history = situation.live_spec().and_then(|spec| spec.towline.history.as_ref());
    let recreated = history.and_then(|history| history.current.recreated.as_ref());
    !is_new_job(situation) && recreated.is_none_or(|_| copy.spec.recreated.as_ref() == recreated)
}

fn recorded(situation: &Situation) -> &[JobShare] {
    let spec = situation.live_spec().filter(|_| !is_new_job(situation));
    spec.map_or(&[], |spec| &spec.towline.job_shares)
}

/// Whether some member may have the Job. Only an agent's word that it has held back shows otherwise.
pub(super) fn has_begun(situation: &Situation) -> bool {
    let is_held_back = |copy: &ClusterCopy| {
        copy.state() == Some(CopyState::Suspended)
            && !copy.was_applied()
            && copy.observed_status().is_null()
    };
    let is_target = |copy: &&ClusterCopy| match situation.live_spec() {
        Some(spec) => spec.clusters.iter().any(|target| target.name == copy.cluster()),
        None => true,
    };
    let mut own = situation.placed_copies().filter(|copy| is_of_this_job(situation, copy));
    own.any(|copy| is_target(&copy) && !is_held_back(copy))
        || recorded(situation).iter().any(|share| situation.kept_copy(&share.cluster).is_none())
}

/// Whether the Job on the hub has its final status. That sum no longer needs the copies.
pub(super) fn has_finished(template: &Template) -> bool {
    let status = template.status.as_ref().and_then(|json| serde_json::from_str::<Value>(json).ok());
    interpreter(template.key()).has_ended(&json!({"status": status}))
}

pub(super) fn has_completed(situation: &Situation, cluster: &str) -> bool {
    let copy = situation.copy(cluster).filter(|copy| is_of_this_job(situation, copy));
    let observed = copy.and_then(ClusterCopy::observed);
    observed.is_some_and(|observed| observed.ended && observed.health == Health::Healthy)
}

/// The record counts where the Work is lost, or has yet to start and may be behind it.
pub(super) fn completions_on(situation: &Situation, cluster: &str) -> Option<i32> {
    let mut records = recorded(situation).iter();
    let record = records.find(|share| share.cluster == cluster && !share.done);
    match (situation.kept_copy(cluster).filter(|copy| is_of_this_job(situation, copy)), record) {
        (Some(copy), Some(record)) if copy.is_unstarted_job() => Some(record.completions),
        (Some(copy), _) => completions_in(&copy.spec.manifest),
        (None, record) => Some(record?.completions),
    }
}

/// The shares that were completed on clusters which then left the Job.
fn done_elsewhere(situation: &Situation, targets: &[TargetCluster]) -> Vec<JobShare> {
    let former = recorded(situation).iter().filter(|share| {
        share.done
            || targets.iter().all(|target| target.name != share.cluster)
                && has_completed(situation, &share.cluster)
    });
    former.map(|share| JobShare { done: true, ..share.clone() }).collect()
}

/// Says so if every target has its share, and those leave completions undone.
pub(crate) fn why_incomplete(
    situation: &Situation,
    template: &Template,
    schedule: &Schedule,
) -> Option<String> {
    let total = completions_in(&template.manifest).filter(|_| schedule.basis.divided)?;
    let done = done_elsewhere(situation, &schedule.clusters)
        .into_iter()
        .map(|share| Some(share.completions));
    let parts = schedule.names().map(|name| completions_on(situation, name)).chain(done);
    let left = i64::from(total) - parts.map(|part| part.map(i64::from)).sum::<Option<i64>>()?;
    (left > 0 && !has_finished(template)).then(|| {
        format!(
            "no cluster has {left} of the Job's completions; delete the Job, and create it again"
        )
    })
}

/// Once the Job has begun, a target keeps its part, and those that have none share what is left.
pub(crate) fn job_shares(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
) -> Vec<JobShare> {
    let basis = &binding.towline.basis;
    let is_divided_job = basis.divided && facts(template.key()).has_fixed_share;
    let Some(total) = is_divided_job.then(|| completions_in(&template.manifest)).flatten() else {
        return Vec::new();
    };
    let has_begun = has_begun(situation);
    let own =
        |target: &TargetCluster| completions_on(situation, &target.name).filter(|_| has_begun);
    let fixed: Vec<_> = binding.clusters.iter().map(own).collect();
    let mut shares = done_elsewhere(situation, &binding.clusters);
    let taken = fixed.iter().flatten().chain(shares.iter().map(|share| &share.completions));
    let left = taken.fold(total, |left, part| left.saturating_sub(*part));
    // A Job that is paused has no replicas anywhere, and all its completions still to do.
    let weight = |(target, fixed): (&TargetCluster, &Option<i32>)| {
        if fixed.is_some() { 0 } else { target.replicas.unwrap_or(0).max(1).into() }
    };
    let weights: Vec<i64> = binding.clusters.iter().zip(&fixed).map(weight).collect();
    let parts = divide(left, &weights, basis.ties_go_to_last);
    for ((target, fixed), part) in binding.clusters.iter().zip(fixed).zip(parts) {
        shares.push(JobShare {
            cluster: target.name.clone(),
            completions: fixed.unwrap_or(part),
            done: false,
        });
    }
    shares
}
