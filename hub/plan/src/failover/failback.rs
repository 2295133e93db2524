//! Going back to a cluster that has recovered: cancelling a move that is under way, or failing back
//! after one has ended.

use std::time::Duration;

use towline_api::failover::{EvictionTask, Home, PurgeMode};
use towline_api::work::CopyState;

use super::cause::cause;
use crate::model::{
    APPLICATION_FAILURE, EventReason, Moves, PeerConflict, PlannedEvent, RESCHEDULED, Schedule,
    Targets, earliest, seconds, some_of,
};
use crate::schedule::gate::{Trigger, all_may_move};
use crate::schedule::scheduler::{schedule, schedule_without};
use crate::schedule::subject::Subject;
use crate::schedule::workload_affinity::{Peer, companions, is_together};

pub(crate) fn move_back(subject: Subject, mut targets: Targets) -> (Targets, Moves) {
    let mut moves = Moves::default();
    let mut returning = Vec::new();
    for task in targets.evictions.tasks.iter().filter(|task| can_cancel(subject, task)) {
        returning.push((task.from_cluster.clone(), EventReason::EvictionCancelled));
    }
    if let Some(home) = &targets.evictions.home
        && all_may_move(subject, &targets.schedule, Trigger::Failover)
    {
        for cluster in home.away.iter().filter(|away| targets.evictions.task(away).is_none()) {
            match until_failback(subject, home, cluster) {
                Some(Duration::ZERO) => returning.push((cluster.clone(), EventReason::FailedBack)),
                later => moves.wake_after = earliest(moves.wake_after, later),
            }
        }
    }
    for (cluster, reason) in returning {
        let Some(back) = back_with_peers(subject, &targets, &cluster) else { continue };
        if reason == EventReason::FailedBack && !subject.situation.may_move {
            moves.queued = true;
            continue;
        }
        targets = back;
        let names = some_of(targets.schedule.names(), ", ");
        let message = format!("{cluster} has recovered; the targets are {names}");
        moves.events.push(PlannedEvent { reason, message, warning: false });
    }
    targets.evictions.home.take_if(|home| home.away.is_empty());
    (targets, moves)
}

/// Whether nothing would move the copy off this cluster again.
fn has_recovered(subject: Subject, cluster: &str) -> bool {
    subject.situation.is_in_touch(cluster)
        && !subject.situation.is_purged(cluster)
        && cause(subject, cluster).is_none_or(|cause| cause.toleration.is_none())
}

fn can_cancel(subject: Subject, task: &EvictionTask) -> bool {
    let Some(copy) = subject.situation.kept_copy(&task.from_cluster) else { return false };
    task.purge_mode != PurgeMode::Never
        && task.reason != RESCHEDULED
        && has_recovered(subject, &task.from_cluster)
        && (copy.state() == Some(CopyState::Healthy) || task.reason != APPLICATION_FAILURE)
}

/// How long until the copy may fail back to a cluster that it has left. `None` if it may not.
fn until_failback(subject: Subject, home: &Home, cluster: &String) -> Option<Duration> {
    let after = seconds(subject.own_rules.failover.failback_after_seconds?);
    let member = subject.situation.fleet.get(cluster)?;
    let is_open = subject.is_open(cluster, &member.traits);
    let is_fit = is_open && has_recovered(subject, cluster) && !home.unhealthy_on.contains(cluster);
    is_fit.then(|| after.saturating_sub(subject.situation.clock.lasted(member)))
}

/// As `back_on`, unless a workload that it must avoid has the cluster now, or one that it must be with
/// would stay behind.
fn back_with_peers(subject: Subject, targets: &Targets, cluster: &String) -> Option<Targets> {
    let mut barred = subject.barred.clone();
    barred.retain(|_, conflict| !matches!(conflict, PeerConflict::Absent(_)));
    if barred.contains_key(cluster) {
        return None;
    }
    let back = back_on(Subject { barred: &barred, ..subject }, targets.clone(), cluster)?;
    let mut left_behind =
        companions(subject).filter(|peer| !is_together(&back.schedule, &peer.spec));
    left_behind
        .all(|peer| is_failing_back(&Peer::new(subject.situation, peer), cluster))
        .then_some(back)
}

fn is_failing_back(peer: &Peer, cluster: &String) -> bool {
    let subject = peer.subject();
    let is_due = |home: &Home| {
        home.away.contains(cluster)
            && until_failback(subject, home, cluster) == Some(Duration::ZERO)
    };
    peer.is_scheduled_by_hub()
        && subject.binding.towline.mobility.is_none()
        && subject.binding.eviction(cluster).is_none()
        && subject.binding.towline.home.as_ref().is_some_and(is_due)
}

/// The targets once `cluster` is one again: the home placement, with the present targets standing in
/// for the clusters that are still away.
fn back_on(subject: Subject, targets: Targets, cluster: &str) -> Option<Targets> {
    let Targets { schedule: current, mut evictions } = targets;
    evictions.tasks.retain(|task| task.from_cluster != cluster);
    let Some(home) = &mut evictions.home else {
        // The policy has changed since, and decides by itself whether it wants the cluster.
        let next = schedule(&subject.request(&current).avoiding(&evictions.tasks)).ok()?;
        return Some(Targets { schedule: next.schedule, evictions });
    };
    home.away.retain(|away| away != cluster);
    home.unhealthy_on.retain(|away| away != cluster);
    let before = Schedule { clusters: home.clusters.clone(), basis: home.basis.clone() };
    let at_home = schedule(&subject.request(&before)).ok()?.schedule;
    let away: Vec<_> =
        at_home.names().filter(|name| home.away.iter().any(|away| away == name)).collect();
    if away.is_empty() {
        return Some(Targets { schedule: at_home, evictions });
    }

    let allowance = |name: &str, fits: Option<i64>| match current.target(name) {
        Some(target) => Some(target.replicas.unwrap_or(0).into()),
        None => (name == cluster).then(|| fits.unwrap_or(i32::MAX.into())),
    };
    let request = subject.request(&at_home).avoiding(&evictions.tasks);
    if let Ok(schedule) = schedule_without(request, &away, &allowance) {
        return Some(Targets { schedule, evictions });
    }

    // The others could only have moved together with this one, so their moves end with its.
    let can_stay = |name: &&str| {
        evictions.task(name).is_some_and(|task| task.purge_mode == PurgeMode::Gracefully)
            && subject.situation.kept_copy(name).is_some()
    };
    if !away.iter().all(can_stay) {
        return None;
    }
    evictions.tasks.retain(|task| !away.contains(&task.from_cluster.as_str()));
    evictions.home = None;
    Some(Targets { schedule: at_home, evictions })
}
