//! Eviction tasks, which record the moves that are under way: ending those that are done or have
//! lost their destination, and making those of a lost binding again.

use towline_api::failover::{EvictionTask, PurgeMode};
use towline_api::work::RemoveReason;

use crate::model::{
    APPLICATION_FAILURE, ClusterCopy, EventReason, Evictions, Order, PlannedEvent, Revision, Role,
    Schedule, Situation, hash_of, some_of, target,
};
use crate::schedule::gate::stop_first_task;
use crate::schedule::scheduler::{Scheduled, schedule};
use crate::schedule::subject::Subject;

/// The producer of the task that moves an unhealthy copy.
pub(super) const APPLICATION_FAILOVER: &str = "ApplicationFailover";

/// The binding's moves that have not ended. Scheduling keeps away from their clusters.
pub(crate) fn unfinished(subject: Subject) -> Evictions {
    let Subject { situation, binding, .. } = subject;
    let mut targets = binding.clusters.iter();
    // A copy that a rollout holds at an earlier revision proves nothing.
    let is_proven =
        |copy: &ClusterCopy| copy.is_ready() && copy.spec.revision == Revision::of(binding);
    let all_ready = targets.all(|target| situation.copy(&target.name).is_some_and(is_proven));
    let is_unfinished = |task: &&EvictionTask| {
        // An unhealthy workload's task lasts until it is Ready elsewhere. Otherwise one that is
        // broken everywhere would be moved from cluster to cluster.
        let is_unproven = task.reason == APPLICATION_FAILURE && !all_ready;
        situation.fleet.contains_key(&task.from_cluster)
            && (old_copy(situation, task).is_some() || is_unproven)
    };
    let tasks: Vec<_> =
        binding.graceful_eviction_tasks.iter().filter(is_unfinished).cloned().collect();

    let can_go_back =
        !tasks.is_empty() || subject.own_rules.failover.failback_after_seconds.is_some();
    let home = binding.towline.home.clone().filter(|home| {
        can_go_back
            && !subject.reschedule_ordered
            && home.placement_hash == hash_of(&subject.rules.placement)
    });
    Evictions { tasks, home }
}

/// The copy that the task is moving, if it is still there for its own sake.
fn old_copy<'a>(situation: &'a Situation, task: &EvictionTask) -> Option<&'a ClusterCopy> {
    let copy = situation.copy(&task.from_cluster)?;
    matches!(copy.spec.role, Role::Target | Role::NamespaceOfContents).then_some(copy)
}

/// The tasks of a lost binding that wait for a user's word, or for a copy to stop.
pub(crate) fn recovered_tasks(situation: &Situation) -> Vec<EvictionTask> {
    let with_order = |order| situation.own_copies().filter(move |copy| copy.spec.order == order);
    let retained = with_order(Order::Retain).map(|copy| EvictionTask {
        from_cluster: copy.cluster().into(),
        reason: APPLICATION_FAILURE.into(),
        producer: APPLICATION_FAILOVER.into(),
        purge_mode: PurgeMode::Never,
        replicas: copy.spec.replicas,
        suppress_deletion: true,
        ..EvictionTask::default()
    });
    let stopping = with_order(Order::Remove(Some(RemoveReason::StoppedFirst)));
    let stopping = stopping.map(|copy| stop_first_task(copy.cluster(), copy.spec.replicas));
    retained.chain(stopping).collect()
}

pub(crate) struct CalledOff {
    pub(crate) scheduled: Scheduled,
    pub(crate) evictions: Evictions,
    pub(crate) event: PlannedEvent,
}

/// A move needs somewhere to go. If the policy or the fleet has changed so that `next` is worse for
/// keeping away from the old clusters, they become targets again, and failover judges them anew.
/// `next` is `None` if nothing could be scheduled.
pub(crate) fn call_off(
    subject: Subject,
    evictions: &Evictions,
    previous: &Schedule,
    next: Option<&Schedule>,
) -> Option<CalledOff> {
    // Every replica has a place, or nothing has changed.
    let is_enough = |next: &Schedule| {
        next.basis.divided
            || next.basis == previous.basis && next.clusters.len() >= previous.clusters.len()
    };
    if evictions.tasks.is_empty() || next.is_some_and(is_enough) {
        return None;
    }
    let situation = subject.situation;
    let targets_so_far = next.map_or(0, |next| next.clusters.len());
    let reopening = |may_reopen: &dyn Fn(&str) -> bool| {
        let (reopened, avoided): (Vec<_>, Vec<_>) =
            evictions.tasks.iter().partition(|task| may_reopen(&task.from_cluster));
        let mut before = previous.clone();
        for copy in reopened.iter().filter_map(|task| old_copy(situation, task)) {
            before.clusters.push(target(copy.cluster(), copy.spec.replicas));
        }
        let mut request = subject.request(&before).avoiding(avoided);
        request.holders = situation.holders();
        schedule(&request).ok().filter(|better| better.schedule.clusters.len() > targets_so_far)
    };
    // A silent cluster may be a target again, but replicas that run are not handed back to one.
    let scheduled = reopening(&|_| true)
        .filter(|better| !better.schedule.basis.divided)
        .or_else(|| reopening(&|cluster| situation.is_in_touch(cluster)))?;

    let is_target = |name: &str| scheduled.schedule.target(name).is_some();
    let mut evictions = evictions.clone();
    let ended = evictions.tasks.extract_if(.., |task| is_target(&task.from_cluster));
    let names = some_of(ended.map(|task| task.from_cluster), ", ");
    if let Some(home) = &mut evictions.home {
        home.away.retain(|name| !is_target(name));
        home.unhealthy_on.retain(|name| !is_target(name));
    }
    let message =
        format!("the copy stays on {names}, because no other cluster takes its place any more");
    let event = PlannedEvent { reason: EventReason::EvictionCancelled, message, warning: false };
    Some(CalledOff { scheduled, evictions, event })
}
