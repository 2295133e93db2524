//! Starting the moves that are due and possible, and saying why the others are not.

use std::time::Duration;

use towline_api::binding::{BlockedMove, MoveCause};
use towline_api::failover::{EvictionTask, Home, PurgeMode};
use towline_api::status::EVICTION_SUPPRESSED;

use super::cause::{Cause, cause};
use super::tasks::APPLICATION_FAILOVER;
use super::together::{barred_in_move, until_peer_is_due};
use crate::model::{
    APPLICATION_FAILURE, Barred, EventReason, Moves, PlannedEvent, Reason, Schedule, Targets,
    Verdict, earliest, facts, hash_of, is_mostly_silent, some_of, whole_seconds,
};
use crate::schedule::gate::{Block, Permission, Trigger, has_ended, may_move};
use crate::schedule::scheduler::schedule_without;
use crate::schedule::subject::Subject;

/// How many clusters are tried one by one, when not all can be replaced together.
const MAX_TRIED_ALONE: usize = 16;
/// How many blocked moves a binding's status lists.
const MAX_BLOCKED: usize = 200;

/// `unschedulable` is why the hub may not choose this binding's clusters, if it may not. `moves` is
/// what failback has done.
pub(crate) fn evict(
    subject: Subject,
    targets: Targets,
    moves: Moves,
    unschedulable: Option<&str>,
) -> (Targets, Moves) {
    let causes = targets.schedule.names().filter_map(|name| cause(subject, name)).collect();
    let mut eviction = Eviction { subject, causes, targets, moves, blocked: Vec::new() };
    let mut tolerated = Vec::new();
    let mut movable = Vec::new();
    let mut messages = Vec::new();
    for cause in eviction.causes.clone() {
        let block = eviction.block(&cause);
        if eviction.is_within_toleration(&cause, block.as_ref()) {
            eviction.wake_after(cause.time_left());
            tolerated.push(cause);
            continue;
        }
        match block.or(unschedulable.map(|why| Block::new(Reason::NoAlternativeCluster, why))) {
            Some(Block { reason, why }) => {
                messages.push(format!("{cause}, but the copy stays: {why}"));
                eviction.blocked.push((cause, reason));
            }
            None => movable.push(cause),
        }
    }
    messages.extend(eviction.move_all_that_can(&movable));
    eviction.conclude(&messages, &tolerated)
}

struct Eviction<'a> {
    subject: Subject<'a>,
    /// Of every target that is in trouble.
    causes: Vec<Cause<'a>>,
    targets: Targets,
    moves: Moves,
    blocked: Vec<(Cause<'a>, Reason)>,
}

impl<'a> Eviction<'a> {
    fn wake_after(&mut self, delay: Option<Duration>) {
        self.moves.wake_after = earliest(self.moves.wake_after, delay);
    }

    fn permission(&self, cause: &Cause) -> Permission {
        let trigger = match cause.kind {
            MoveCause::Taint => Trigger::Drain,
            MoveCause::PolicyTaint | MoveCause::ClusterNotReady | MoveCause::Unhealthy => {
                Trigger::Failover
            }
        };
        may_move(self.subject, cause.cluster, trigger)
    }

    /// A copy that may never move says so at once. An outage of the fleet may pass, so it waits.
    fn is_within_toleration(&self, cause: &Cause, block: Option<&Block>) -> bool {
        cause.time_left().is_some_and(|left| !left.is_zero())
            && !self.subject.reschedule_ordered
            && block.is_none_or(|block| block.reason == Reason::FleetOutage)
    }

    /// Why this copy may not move, whatever the alternatives.
    fn block(&self, cause: &Cause) -> Option<Block> {
        let situation = self.subject.situation;
        let is_own_fault = cause.kind == MoveCause::Unhealthy;
        if cause.toleration.is_none() {
            return Some(Block::new(Reason::Tolerated, "the policy tolerates that for ever"));
        }
        if !is_own_fault && situation.copy(cause.cluster).is_some_and(has_ended) {
            return Some(Block::job_ended());
        }
        if self.subject.reschedule_ordered {
            return None;
        }
        if let Permission::Blocked(block) = self.permission(cause) {
            return Some(block);
        }
        if cause.kind != MoveCause::Taint && is_mostly_silent(&situation.fleet) {
            let why = "more than 55% of the fleet is silent, so the fault may be the hub's";
            return Some(Block::new(Reason::FleetOutage, why));
        }
        let mut tasks = self.targets.evictions.tasks.iter();
        if is_own_fault && tasks.any(|task| task.reason == APPLICATION_FAILURE) {
            let why = "an earlier move has not ended, and the fault may be the workload's own";
            return Some(Block::new(Reason::ReplacementUnhealthy, why));
        }
        None
    }

    /// Moves the copies together, or else one by one. Returns a message on those that must stay.
    fn move_all_that_can(&mut self, movable: &[Cause<'a>]) -> Option<String> {
        let why = self.move_together(movable).err()?.message;
        let mut staying = Vec::new();
        for (index, cause) in movable.iter().enumerate() {
            let may_try = movable.len() > 1 && index < MAX_TRIED_ALONE;
            if !may_try || self.move_together(&[*cause]).is_err() {
                staying.push(cause);
                self.blocked.push((*cause, Reason::NoAlternativeCluster));
            }
        }
        let causes = some_of(&staying, ", ");
        let message =
            format!("{causes}, but the copy stays, because no cluster can take over: {why}");
        (!staying.is_empty()).then_some(message)
    }

    /// Moves the copies off all these clusters, or fails because no others can take over.
    fn move_together(&mut self, evicted: &[Cause]) -> Result<(), Verdict> {
        let Some(toleration) = evicted.iter().filter_map(|cause| cause.toleration).min() else {
            return Ok(());
        };
        let Subject { situation, reschedule_ordered, .. } = self.subject;
        // A cluster takes over only once it has been Ready for as long as the failed one was not.
        let steady_for = if reschedule_ordered { Duration::ZERO } else { toleration };
        let next = match self.alternative(evicted, steady_for) {
            Ok(next) => next,
            Err(why) => {
                let ready = situation.fleet.values().filter(|member| member.is_ready());
                let waits =
                    ready.map(|member| steady_for.saturating_sub(situation.clock.lasted(member)));
                self.wake_after(waits.filter(|left| !left.is_zero()).min());
                self.wake_after(until_peer_is_due(self.subject, evicted));
                return Err(why);
            }
        };
        if !situation.may_move && !reschedule_ordered {
            self.moves.queued = true;
            return Ok(());
        }
        for cause in evicted {
            self.start_task(cause);
        }
        let names = some_of(next.names(), ", ");
        let message = format!("{}; the targets are now {names}", some_of(evicted, ", "));
        let reason = EventReason::EvictionStarted;
        self.moves.events.push(PlannedEvent { reason, message, warning: true });
        self.targets.schedule = next;
        Ok(())
    }

    fn alternative(&self, evicted: &[Cause], steady_for: Duration) -> Result<Schedule, Verdict> {
        let Subject { situation, template, rules, .. } = self.subject;
        let allowance = |name: &str, fits: Option<i64>| {
            let member = situation.fleet.get(name)?;
            let is_steady = member.is_ready() && situation.clock.lasted(member) >= steady_for;
            let mut causes = self.causes.iter();
            let is_leaving =
                causes.any(|cause| cause.cluster == name && cause.toleration.is_some());
            // A Job's completions are fixed once it exists, so its copies cannot take more.
            let is_fixed = facts(template.key()).has_fixed_share && situation.copy(name).is_some();
            let is_open = self.subject.is_open(name, &member.traits)
                && !self.subject.limits().await_approval(name, &member.traits)
                && !rules.suspension.covers(name);
            (is_steady && is_open && !is_leaving && !is_fixed)
                .then(|| fits.unwrap_or(i32::MAX.into()))
        };
        let evicted: Vec<_> = evicted.iter().map(|cause| cause.cluster).collect();
        let keeping_off = |barred: &Barred| {
            let request = Subject { barred, ..self.subject }.request(&self.targets.schedule);
            schedule_without(request.avoiding(&self.targets.evictions.tasks), &evicted, &allowance)
        };
        // A cluster that has its peers already is better than one that they must follow it to.
        match keeping_off(self.subject.barred) {
            Err(_) if !self.subject.barred.is_empty() => {
                keeping_off(&barred_in_move(self.subject, &evicted))
            }
            outcome => outcome,
        }
    }

    fn start_task(&mut self, cause: &Cause) {
        let Subject { situation, rules, .. } = self.subject;
        let (reason, producer, purge_mode) = match (cause.kind, &rules.failover.application) {
            (MoveCause::Unhealthy, Some(application)) => {
                (APPLICATION_FAILURE, APPLICATION_FAILOVER, application.purge_mode)
            }
            _ => {
                let purge_mode = rules.failover.cluster.as_ref().map(|cluster| cluster.purge_mode);
                ("TaintUntolerated", "TaintManager", purge_mode.unwrap_or_default())
            }
        };
        let stop_first = self.permission(cause) == Permission::StopFirst;
        let failed = situation.copy(cause.cluster).filter(|_| reason == APPLICATION_FAILURE);
        let Targets { schedule, evictions } = &mut self.targets;
        evictions.tasks.push(EvictionTask {
            from_cluster: cause.cluster.into(),
            message: cause.to_string(),
            replicas: schedule.target(cause.cluster).and_then(|target| target.replicas),
            reason: reason.into(),
            producer: producer.into(),
            purge_mode,
            suppress_deletion: purge_mode == PurgeMode::Never,
            stop_first,
            failed_revision: failed
                .map(|copy| copy.spec.revision.clone().into())
                .unwrap_or_default(),
            creation_timestamp: Some(whole_seconds(situation.clock.now)),
        });
        let home = evictions.home.get_or_insert_with(|| Home {
            clusters: schedule.clusters.clone(),
            basis: schedule.basis.clone(),
            placement_hash: hash_of(&rules.placement),
            ..Home::default()
        });
        add_once(&mut home.away, cause.cluster);
        if cause.kind == MoveCause::Unhealthy {
            add_once(&mut home.unhealthy_on, cause.cluster);
        }
    }

    /// Sets the EvictionSuppressed condition. `messages` are on the blocked moves.
    fn conclude(mut self, messages: &[String], tolerated: &[Cause]) -> (Targets, Moves) {
        let tasks = &self.targets.evictions.tasks;
        let verdict = if let Some((_, reason)) = self.blocked.first() {
            self.moves.blocked = listed(&self.blocked);
            Verdict::yes(*reason, some_of(messages, "; "))
        } else if let Some((verdict, blocked)) = blocked_before_restart(self.subject, tolerated) {
            self.moves.blocked = blocked;
            verdict
        } else if self.moves.queued {
            let message = "a move waits for its turn under the hub's --eviction-rate";
            Verdict::no(Reason::MoveQueued, message)
        } else if !tolerated.is_empty() {
            let causes = some_of(tolerated, ", ");
            let message = format!("{causes}; nothing moves before the toleration ends");
            Verdict::no(Reason::WithinToleration, message)
        } else if !tasks.is_empty() {
            let from = some_of(tasks.iter().map(|task| &task.from_cluster), ", ");
            Verdict::no(Reason::Moving, format!("it is being moved off {from}"))
        } else {
            Verdict::no(Reason::NothingToEvict, "no copy has to leave its cluster")
        };
        (self.targets, Moves { suppressed: Some(verdict), ..self.moves })
    }
}

fn add_once(clusters: &mut Vec<String>, cluster: &str) {
    if !clusters.iter().any(|listed| listed == cluster) {
        clusters.push(cluster.into());
    }
}

/// Drained clusters come first, because `towline drain` looks for its own here.
fn listed(blocked: &[(Cause, Reason)]) -> Vec<BlockedMove> {
    let entry = |(cause, reason): &(Cause, Reason)| BlockedMove {
        cluster_name: cause.cluster.into(),
        cause: cause.kind,
        reason: reason.to_string(),
    };
    let mut listed: Vec<_> = blocked.iter().map(entry).collect();
    listed.sort_by_key(|blocked| blocked.cause != MoveCause::Taint);
    listed.truncate(MAX_BLOCKED);
    listed
}

/// The stored condition, if it says that one of these moves is due and blocked. A restart of the hub
/// begins every toleration again, which changes nothing about why a copy stays.
fn blocked_before_restart(
    subject: Subject,
    tolerated: &[Cause],
) -> Option<(Verdict, Vec<BlockedMove>)> {
    let status = &subject.situation.binding.as_ref()?.status;
    let stored = status.common.condition(EVICTION_SUPPRESSED)?;
    let reason = Reason::parse(&stored.reason)?;
    let was_due = stored.status == "True"
        && matches!(reason, Reason::NoAlternativeCluster | Reason::FleetOutage);
    // A status that was stored without the list may be about any of them.
    let is_listed = |cause: &Cause| {
        let mut blocked = status.blocked_moves.iter();
        status.blocked_moves.is_empty()
            || blocked.any(|entry| entry.cluster_name == cause.cluster && entry.cause == cause.kind)
    };
    (was_due && tolerated.iter().any(is_listed))
        .then(|| (Verdict::yes(reason, &stored.message), status.blocked_moves.clone()))
}
