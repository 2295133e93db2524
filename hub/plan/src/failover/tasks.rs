//! Ending a move that is done, or that has lost its destination.

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::failover::{EvictionTask, PurgeMode};
use towline_api::status::READY;
use towline_api::work::{RemoveReason, Work};

use super::{APPLICATION_FAILOVER, APPLICATION_FAILURE};
use crate::conditions::{Announcement, Verdict, some_of};
use crate::fleet::trouble;
use crate::moving::stopping;
use crate::names::hash_of;
use crate::schedule::{Request, Schedule};
use crate::situation::Situation;
use crate::template::Template;

/// Drops the moves that have ended. It comes before scheduling, which keeps away from the rest.
pub(crate) fn finish(situation: &Situation, spec: &mut BindingSpec) {
    let is_ready = |work: &Work| work.status.common.is_true(READY, work.generation());
    let all_ready = spec
        .clusters
        .iter()
        .all(|target| situation.works.get(&target.name).is_some_and(|work| is_ready(work)));
    spec.graceful_eviction_tasks.retain(|task| {
        // Or a workload that is broken everywhere would be moved on, and on.
        let unproven = task.reason == APPLICATION_FAILURE && !all_ready;
        situation.fleet.contains_key(&task.from_cluster)
            && (copy(situation, task).is_some() || unproven)
    });
    let can_undo = !spec.graceful_eviction_tasks.is_empty()
        || spec.towline.rules.failover.failback_after_seconds.is_some();
    let afresh = spec.reschedule_triggered_at > spec.towline.rescheduled_for;
    spec.towline.home.take_if(|home| {
        !can_undo || afresh || home.placement_hash != hash_of(&spec.rules.placement)
    });
}

fn copy<'a>(situation: &'a Situation, task: &EvictionTask) -> Option<&'a Work> {
    let work = situation.works.get(&task.from_cluster)?;
    (work.is_from_template() && !work.spec.towline.only_required).then_some(work)
}

/// The tasks of a lost binding that wait for a user's word, or for a copy to stop.
pub(crate) fn remembered(situation: &Situation) -> Vec<EvictionTask> {
    let task = |(cluster, work): (&String, &std::sync::Arc<Work>)| EvictionTask {
        from_cluster: cluster.clone(),
        reason: APPLICATION_FAILURE.into(),
        producer: APPLICATION_FAILOVER.into(),
        purge_mode: PurgeMode::Never,
        replicas: work.spec.towline.replicas,
        suppress_deletion: true,
        ..EvictionTask::default()
    };
    let kept = situation.own_works().filter(|(_, work)| work.spec.towline.suppress_deletion);
    let stopped = (situation.own_works())
        .filter(|(_, work)| work.spec.towline.remove_reason == Some(RemoveReason::StoppedFirst))
        .map(|(cluster, work)| stopping(cluster, work.spec.towline.replicas));
    kept.map(task).chain(stopped).collect()
}

/// A move needs somewhere to go. If the policy or the fleet has changed so that `outcome` is worse
/// for keeping away from the old clusters, they become targets again, and failover judges them anew.
pub(crate) fn call_off(
    situation: &Situation,
    template: &Template,
    spec: &mut BindingSpec,
    previous: &Schedule,
    outcome: &mut Result<(Schedule, Verdict), Verdict>,
) -> Option<Announcement> {
    let targets = match &*outcome {
        _ if spec.graceful_eviction_tasks.is_empty() => return None,
        // Every replica has a place, or nothing has changed.
        Ok((next, _))
            if next.basis.divided
                || next.basis == previous.basis
                    && next.clusters.len() >= previous.clusters.len() =>
        {
            return None;
        }
        Ok((next, _)) => next.clusters.len(),
        Err(_) => 0,
    };
    let reopening = |silent_too: bool| {
        let (open, barred): (Vec<_>, Vec<_>) =
            spec.graceful_eviction_tasks.iter().partition(|task| {
                silent_too || trouble(&situation.fleet, &task.from_cluster).is_none()
            });
        let mut before = previous.clone();
        before.clusters.extend(open.iter().filter_map(|task| {
            let replicas = copy(situation, task)?.spec.towline.replicas;
            Some(TargetCluster { name: task.from_cluster.clone(), replicas })
        }));
        let mut request = Request::new(&spec.rules.placement, template, &situation.fleet, &before);
        request.holders = situation.holders();
        request.barred.extend(barred.iter().map(|task| task.from_cluster.as_str()));
        request.schedule().ok().filter(|(next, _)| next.clusters.len() > targets)
    };
    // Replicas that run are not handed back to a silent cluster.
    let (next, scheduled) =
        reopening(true).filter(|(next, _)| !next.basis.divided).or_else(|| reopening(false))?;

    let is_target = |name: &String| next.clusters.iter().any(|target| target.name == *name);
    let ended = spec.graceful_eviction_tasks.extract_if(.., |task| is_target(&task.from_cluster));
    let names = some_of(ended.map(|task| task.from_cluster), ", ");
    if let Some(home) = &mut spec.towline.home {
        home.away.retain(|name| !is_target(name));
        home.unhealthy_on.retain(|name| !is_target(name));
    }
    *outcome = Ok((next, scheduled));
    Some(Announcement {
        reason: "EvictionCancelled",
        message: format!(
            "the copy stays on {names}, because no other cluster takes its place any more"
        ),
        warning: false,
    })
}
