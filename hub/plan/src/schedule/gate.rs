//! The gate that decides whether a workload may change cluster. Scheduling and failover both ask it.

use std::collections::BTreeSet;

use towline_api::binding::Binding;
use towline_api::failover::{EvictionTask, FailoverMode};
use towline_api::manifest::Manifest;
use towline_api::status::EVICTION_SUPPRESSED;
use towline_kinds::Hazard;

use super::divide::divide;
use super::request::chooses;
use super::subject::Subject;
use crate::model::{
    ClusterCopy, RESCHEDULED, Reason, Schedule, Situation, Verdict, activate_command, facts,
    interpreter, kind_rules, some_of, stored_reason, target, whole_seconds,
};

/// Why the hub would move a copy. A user's edit of the placement, order or purge is not asked about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Trigger {
    /// The replicas, the clusters' labels or the fleet have changed.
    Scheduling,
    /// The cluster or the copy has failed, or a cluster that had failed is back.
    Failover,
    Drain,
    /// A user has asked for a better spread, which is worth no data and no downtime.
    Rebalance,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Permission {
    Allowed,
    /// It may go, once the old copy has stopped.
    StopFirst,
    Blocked(Block),
}

/// Why a copy stays where it is.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Block {
    pub(crate) reason: Reason,
    pub(crate) why: String,
}

impl Block {
    pub(crate) fn new(reason: Reason, why: impl Into<String>) -> Self {
        Self { reason, why: why.into() }
    }

    pub(crate) fn job_ended() -> Self {
        Self::new(Reason::JobEnded, "the Job has ended there, and would run again elsewhere")
    }
}

/// Whether the copy stays for the sake of its data, or by the policy's word.
fn guards_data(reason: Reason) -> bool {
    matches!(reason, Reason::UsesVolumeClaim | Reason::MayHoldData | Reason::FailoverDisabled)
}

/// Whether the binding says that a copy stays only for want of a user's order.
pub fn awaits_order(binding: &Binding) -> bool {
    let status = &binding.status.common;
    let reason = stored_reason(status, EVICTION_SUPPRESSED);
    status.is_true(EVICTION_SUPPRESSED, binding.generation())
        && reason.is_some_and(|reason| guards_data(reason) || reason == Reason::MustNotRunTwice)
}

/// Whether it is a Job or a bare Pod that has run to its end.
pub(crate) fn has_ended(copy: &ClusterCopy) -> bool {
    copy.observed().is_some_and(|observed| observed.ended)
        || interpreter(copy.key()).has_succeeded(&copy.observed_status())
}

fn hazard(subject: Subject, manifest: &Manifest) -> Option<Hazard> {
    let rules = kind_rules(manifest.key(), &subject.binding.towline.interpretation);
    rules.hazard(&manifest.to_value()).max(subject.situation.dependency_hazard)
}

/// Whether it runs pods or holds data. Other objects move freely.
fn is_guarded(situation: &Situation) -> bool {
    situation.is_workload() || facts(&situation.key).is_storage
}

/// What moving the copy on this cluster would risk. The copy counts as well as the template, since
/// an override or an older revision may give it a volume.
fn hazard_on(subject: Subject, cluster: &str) -> Option<Hazard> {
    if !is_guarded(subject.situation) {
        return None;
    }
    let sent = subject.situation.copy(cluster).map(|copy| &copy.spec.manifest);
    sent.and_then(|sent| hazard(subject, sent)).max(hazard(subject, &subject.template.manifest))
}

pub(crate) fn may_run_twice(subject: Subject) -> bool {
    subject.own_rules.failover.mode == FailoverMode::Always
        || !subject.situation.is_workload()
        || hazard(subject, &subject.template.manifest).is_none()
}

/// Whether the copy on this cluster may go to another.
pub(crate) fn may_move(subject: Subject, cluster: &str, trigger: Trigger) -> Permission {
    let situation = subject.situation;
    let needs_order = |reason, why: &str| {
        let order = match trigger {
            // `towline activate` acts only where the hub itself would move a copy.
            Trigger::Rebalance => "set spec.rescheduleTriggeredAt on its binding".into(),
            _ => format!("run: {}", activate_command(&situation.key)),
        };
        let why = format!("{why}; to move it all the same, {order}");
        Permission::Blocked(Block::new(reason, why))
    };
    match subject.own_rules.failover.mode {
        FailoverMode::Always => return Permission::Allowed,
        FailoverMode::Never if is_guarded(situation) || trigger != Trigger::Scheduling => {
            return needs_order(Reason::FailoverDisabled, "the policy's failover mode is Never");
        }
        FailoverMode::Never | FailoverMode::Auto => {}
    }
    let Some(hazard) = hazard_on(subject, cluster) else { return Permission::Allowed };
    // A copy that is released goes on running, and so does one that cannot be told to stop. A
    // rebalance stops nothing first.
    let would_go_on = matches!(trigger, Trigger::Failover | Trigger::Rebalance)
        || !situation.is_in_touch(cluster)
        || subject.rules.preserves();
    let reason = match hazard {
        Hazard::UsesVolumeClaim => Reason::UsesVolumeClaim,
        Hazard::MayHoldData => Reason::MayHoldData,
        Hazard::MustNotRunTwice if would_go_on => Reason::MustNotRunTwice,
        Hazard::MustNotRunTwice => return may_stop(situation.copy(cluster)),
    };
    needs_order(reason, hazard.explanation())
}

/// Whether a copy that must not run twice may be stopped, to be started elsewhere.
fn may_stop(copy: Option<&ClusterCopy>) -> Permission {
    match copy {
        Some(copy) if has_ended(copy) => Permission::Blocked(Block::job_ended()),
        Some(copy) if interpreter(copy.key()).runs_a_job(&copy.observed_status()) => {
            Permission::Blocked(Block::new(Reason::JobRunning, "the Job is left to finish there"))
        }
        _ => Permission::StopFirst,
    }
}

/// Whether every target's copy may simply go to another cluster.
pub(crate) fn all_may_move(subject: Subject, schedule: &Schedule, trigger: Trigger) -> bool {
    schedule.names().all(|cluster| may_move(subject, cluster, trigger) == Permission::Allowed)
}

/// A schedule that has passed the gate.
pub(crate) struct Gated {
    pub(crate) schedule: Schedule,
    /// New tasks, for the copies that must stop before they start elsewhere.
    pub(crate) stop_first: Vec<EvictionTask>,
    /// The EvictionSuppressed condition, if a copy stays where the placement would not have it.
    pub(crate) suppressed: Option<Verdict>,
}

/// Turns `next`, which no user asked for, into a schedule that moves nothing that must stay.
pub(crate) fn gate(subject: Subject, previous: &Schedule, next: Schedule) -> Gated {
    let situation = subject.situation;
    let is_move = previous.gains_in(&next);
    let staying: BTreeSet<_> = next.names().collect();
    let mut stop_first = Vec::new();
    let mut held = Vec::new();
    for target in previous.losers(&next) {
        let name = target.name.as_str();
        if situation.is_purged(name) {
            continue;
        }
        let is_dropped = !staying.contains(name);
        match may_move(subject, name, Trigger::Scheduling) {
            Permission::StopFirst if is_move && is_dropped => stop_first.push(EvictionTask {
                message: format!("the placement no longer takes {name}"),
                creation_timestamp: Some(whole_seconds(situation.clock.now)),
                ..stop_first_task(name, target.replicas)
            }),
            Permission::Allowed | Permission::StopFirst => {}
            Permission::Blocked(block) => {
                // With no gain elsewhere nothing runs twice, a smaller share is the user's own
                // scaling, and a cluster that has left the fleet is only forgotten.
                let loses_data =
                    guards_data(block.reason) && is_dropped && situation.fleet.contains_key(name);
                if is_move || loses_data {
                    held.push((name, block));
                }
            }
        }
    }
    let Some((_, Block { reason, why })) = held.first() else {
        return Gated { schedule: next, stop_first, suppressed: None };
    };

    let held: Vec<_> = held.iter().map(|(name, _)| *name).collect();
    let names = some_of(&held, ", ");
    let message = format!("the placement would take it off {names}, but the copy stays: {why}");
    // A workload that was only scaled down stays on its clusters, even with no replica.
    let is_only_scaled = next.basis.divided && !is_move;
    Gated {
        suppressed: (!is_only_scaled).then(|| Verdict::yes(*reason, message)),
        schedule: keeping(subject, &held, previous, next),
        stop_first: Vec::new(),
    }
}

/// A schedule in which the `held` clusters keep their copies.
fn keeping(subject: Subject, held: &[&str], previous: &Schedule, mut next: Schedule) -> Schedule {
    let replicas = subject.template.replicas;
    if next.basis.divided || chooses(&subject.rules.placement) {
        // The new clusters would only have taken the held ones' place, so none is added.
        let mut kept = previous.clone();
        kept.clusters.retain(|target| !subject.situation.is_purged(&target.name));
        return resized(kept, replicas);
    }
    next.clusters.extend(held.iter().map(|name| target(name, replicas)));
    next.clusters.sort_by(|a, b| a.name.cmp(&b.name));
    next
}

/// A move in which the old copy is stopped first, and that nothing calls off.
pub(crate) fn stop_first_task(cluster: &str, replicas: Option<i32>) -> EvictionTask {
    EvictionTask {
        from_cluster: cluster.into(),
        reason: RESCHEDULED.into(),
        producer: "Scheduler".into(),
        replicas,
        stop_first: true,
        ..EvictionTask::default()
    }
}

/// The same clusters for another count of replicas. No share moves against the change.
fn resized(mut schedule: Schedule, replicas: Option<i32>) -> Schedule {
    let (Some(total), true) = (replicas, schedule.basis.divided) else {
        return schedule.with_replicas(replicas);
    };
    let mut weights: Vec<i64> =
        schedule.clusters.iter().map(|target| target.replicas.unwrap_or(0).into()).collect();
    if weights.iter().all(|weight| *weight <= 0) {
        weights.fill(1);
    }
    let shares = divide(total, &weights, schedule.basis.ties_go_to_last);
    for (target, share) in schedule.clusters.iter_mut().zip(shares) {
        target.replicas = Some(share);
    }
    schedule
}
