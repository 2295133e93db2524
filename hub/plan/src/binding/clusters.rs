//! Choosing a binding's clusters. The stages run in this order, and each returns a new value:
//! scheduling, the gate on moves, calling off moves that lead nowhere, failback, eviction and
//! a rebalance.

use towline_api::binding::Placed;

use super::activation::not_activated;
use super::first_choice::{time_left, why_too_early};
use super::rebalance::rebalance;
use super::unmet::judged;
use crate::application::needs::Needs;
use crate::failover::evict::evict;
use crate::failover::failback::move_back;
use crate::failover::tasks::{call_off, unfinished};
use crate::model::{Evictions, MAX_DEPTH, Moves, Reason, Schedule, Targets, Template, Verdict};
use crate::schedule::completions::why_incomplete;
use crate::schedule::fixed_shares::{FixedShares, fixed_shares};
use crate::schedule::gate::gate;
use crate::schedule::request::divides;
use crate::schedule::scheduler::{Scheduled, schedule};
use crate::schedule::subject::Subject;
use crate::schedule::support::{Following, drop_drained, follow, may_follow};
use crate::schedule::workload_affinity::barred;

pub(super) struct Choice {
    pub(super) targets: Targets,
    /// The Scheduled condition.
    pub(super) scheduled: Verdict,
    /// Scheduling ran and succeeded, which answers any order to reschedule.
    pub(super) was_scheduled: bool,
    pub(super) moves: Moves,
    pub(super) placed: Option<Placed>,
    pub(super) strays: Vec<String>,
}

pub(super) fn choose_clusters(
    subject: Subject,
    previous: &Schedule,
    needs: &Needs,
    pending_change: Option<&str>,
) -> Choice {
    let stored = &subject.binding.towline;
    let evictions = unfinished(subject);
    let Some((schedule, scheduled)) = fixed(subject, previous, needs, pending_change) else {
        if let Some(shares) = fixed_shares(subject, previous, &evictions.tasks) {
            return with_fixed_shares(subject, shares, evictions);
        }
        return match follow(subject, previous) {
            Some(following) => with_workloads(following, evictions),
            None => by_itself(subject, previous, evictions),
        };
    };
    let scheduled = match why_incomplete(subject.situation, subject.template, &schedule) {
        Some(why) if scheduled.holds() => Verdict::no(Reason::Unschedulable, why),
        _ => scheduled,
    };
    let targets = Targets { schedule, evictions };
    let (targets, moves) = evict(subject, targets, Moves::default(), Some(&scheduled.message));
    let was_scheduled = scheduled.holds() && !stored.dormant;
    let strays = stored.strays.clone();
    Choice { targets, scheduled, was_scheduled, moves, placed: stored.placed, strays }
}

/// The schedule and the Scheduled condition, if the hub may not choose the clusters.
fn fixed(
    subject: Subject,
    previous: &Schedule,
    needs: &Needs,
    pending_change: Option<&str>,
) -> Option<(Schedule, Verdict)> {
    let Subject { situation, template, binding, rules, .. } = subject;
    let scheduler = &rules.scheduler_name.0;
    let why = if binding.towline.dormant {
        let is_nowhere = previous.clusters.is_empty() && needs.is_empty();
        let (Some(change), true) = (pending_change, is_nowhere) else {
            let message = "the template stays where it is until its policy is activated";
            return Some((previous.clone(), Verdict::yes(Reason::Success, message)));
        };
        not_activated(&situation.key, binding, change)
    } else if template.too_deep {
        let message = format!("the template is nested more than {MAX_DEPTH} levels deep");
        Verdict::no(Reason::InvalidTemplate, message)
    } else if rules.suspension.scheduling {
        Verdict::no(Reason::SchedulingSuspended, "spec.suspension.scheduling is set on the binding")
    } else if rules.scheduler_name.is_towline() {
        Verdict::no(Reason::CannotDivide, why_not_divided(subject, previous)?)
    } else if previous.clusters.is_empty() {
        let message = format!("waiting for the scheduler {scheduler} to set spec.clusters");
        Verdict::no(Reason::OtherScheduler, message)
    } else {
        let mut theirs = previous.clone();
        theirs.basis.divided = template.replicas.is_some();
        let message = format!("spec.clusters is left to the scheduler {scheduler}");
        return Some((theirs, Verdict::yes(Reason::Success, message)));
    };
    Some(last_placement(previous, template, why))
}

/// Why the placement's division is refused. The alternative would be every replica on every cluster.
fn why_not_divided(subject: Subject, previous: &Schedule) -> Option<String> {
    let Subject { situation, template, rules, .. } = subject;
    let has_lost_its_count = previous.basis.divided && template.replicas.is_none();
    let why = match &template.indivisible {
        _ if !divides(&rules.placement) => return None,
        Some(why) if !situation.is_declared_supporting() => why,
        _ if has_lost_its_count => "no rule gives its replicas any more",
        _ => return None,
    };
    Some(format!("it cannot be divided: {why}"))
}

/// A supporting object that follows its workloads has no moves of its own.
fn with_workloads(Following { schedule, strays }: Following, evictions: Evictions) -> Choice {
    let mut tasks = evictions.tasks;
    tasks.retain(|task| task.suppress_deletion && schedule.target(&task.from_cluster).is_none());
    let suppressed = Verdict::no(Reason::NothingToEvict, "it moves when its workloads do");
    let message = "the template goes wherever its policy's workloads do";
    Choice {
        targets: Targets { schedule, evictions: Evictions { tasks, home: None } },
        scheduled: Verdict::yes(Reason::Success, message),
        was_scheduled: true,
        moves: Moves { suppressed: Some(suppressed), ..Moves::default() },
        placed: Some(Placed::WithWorkloads),
        strays,
    }
}

/// Failover can hand a Job's share on whole, but would also move those of clusters that were dropped.
fn with_fixed_shares(subject: Subject, shares: FixedShares, evictions: Evictions) -> Choice {
    let FixedShares { schedule, verdict: scheduled, suits_placement } = shares;
    let targets = Targets { schedule, evictions };
    let (targets, moves) = if suits_placement {
        let (targets, moves) = move_back(subject, targets);
        evict(subject, targets, moves, None)
    } else {
        evict(subject, targets, Moves::default(), Some(&scheduled.message))
    };
    let was_scheduled = scheduled.holds();
    Choice { targets, scheduled, was_scheduled, moves, placed: None, strays: Vec::new() }
}

fn by_itself(subject: Subject, previous: &Schedule, mut evictions: Evictions) -> Choice {
    let mut outcome = run_scheduler(subject, previous, &evictions);
    let was_scheduled = outcome.is_ok();
    let mut held_by_gate = None;
    if let Ok(Scheduled { schedule, .. }) = &mut outcome {
        drop_drained(subject, schedule);
        if !subject.is_change_requested(previous) {
            let gated = gate(subject, previous, schedule.clone());
            *schedule = gated.schedule;
            evictions.tasks.extend(gated.stop_first);
            held_by_gate = gated.suppressed;
        }
    }

    let mut events = Vec::new();
    let next = outcome.as_ref().ok().map(|scheduled| &scheduled.schedule);
    if let Some(called_off) = call_off(subject, &evictions, previous, next) {
        outcome = Ok(called_off.scheduled);
        evictions = called_off.evictions;
        events.push(called_off.event);
    }

    let (scheduled, (mut targets, mut moves)) = match outcome {
        Ok(Scheduled { schedule, verdict }) => {
            let (targets, moves) = move_back(subject, Targets { schedule, evictions });
            (verdict, evict(subject, targets, moves, None))
        }
        Err(why) => {
            let (schedule, why) = last_placement(previous, subject.template, why);
            let targets = Targets { schedule, evictions };
            let evicted = evict(subject, targets, Moves::default(), Some(&why.message));
            (why, evicted)
        }
    };
    moves.events.splice(..0, events);
    if subject.binding.awaits_rebalance() && scheduled.holds() {
        let fresh = afresh(subject, &targets);
        rebalance(subject, &mut targets, &mut moves, fresh);
    }
    if held_by_gate.is_some() && !moves.is_suppressed() {
        moves.suppressed = held_by_gate;
    }
    if scheduled.reason == Reason::WaitingForClusters {
        moves.wake_after = time_left(subject.situation);
    }
    let scheduled = judged(subject, &targets.schedule, scheduled);
    let placed = may_follow(subject.situation, subject.rules).then_some(Placed::Alone);
    Choice { targets, scheduled, was_scheduled, moves, placed, strays: Vec::new() }
}

/// What an order to reschedule would make of these targets.
fn afresh(subject: Subject, targets: &Targets) -> Result<Schedule, Verdict> {
    let ordered = Subject { reschedule_ordered: true, ..subject };
    let barred = &barred(ordered, &|_, _| false);
    let mut fresh =
        run_scheduler(Subject { barred, ..ordered }, &targets.schedule, &targets.evictions)?
            .schedule;
    drop_drained(subject, &mut fresh);
    Ok(fresh)
}

fn run_scheduler(
    subject: Subject,
    previous: &Schedule,
    evictions: &Evictions,
) -> Result<Scheduled, Verdict> {
    let mut request = subject.request(previous).avoiding(&evictions.tasks);
    request.afresh = subject.reschedule_ordered;
    request.holders = subject.situation.holders();
    if previous.clusters.is_empty()
        && let Some(wait) = why_too_early(subject.situation, &request)
    {
        return Err(wait);
    }
    schedule(&request)
}

/// A template that cannot be scheduled stays where it is.
fn last_placement(
    previous: &Schedule,
    template: &Template,
    mut why: Verdict,
) -> (Schedule, Verdict) {
    let mut kept = previous.clone();
    if !kept.basis.divided {
        kept = kept.with_replicas(template.replicas);
    }
    if !kept.clusters.is_empty() {
        why.message += "; the last placement is kept";
    }
    (kept, why)
}
