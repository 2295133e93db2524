//! Answering a rebalancer's request on a binding. The answer is stored in the same write as the clusters
//! that it chose, so each request is acted on once, and no clock is read.

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::rebalancer::{Outcome, RebalanceResult};
use towline_api::status::Truth;

use crate::model::{
    EventReason, Moves, Plan, PlannedEvent, Reason, Schedule, Situation, Targets, Verdict, some_of,
};
use crate::schedule::gate::{Block, Permission, Trigger, has_ended, may_move};
use crate::schedule::subject::Subject;
use crate::select::clusters::untolerated;

/// A rebalancer's status holds a thousand of these.
const MAX_MESSAGE_BYTES: usize = 400;

/// Takes the `fresh` schedule as a whole, or keeps the targets as they are.
pub(super) fn rebalance(
    subject: Subject,
    targets: &mut Targets,
    moves: &mut Moves,
    fresh: Result<Schedule, Verdict>,
) {
    let allowed = fresh.and_then(|fresh| match obstacle(subject, targets, &fresh) {
        Some(Block { reason, why }) => Err(Verdict::no(reason, why)),
        None => Ok(fresh),
    });
    moves.rebalanced = Some(match allowed {
        Err(why) => why,
        Ok(fresh) if fresh.clusters == targets.schedule.clusters => {
            targets.schedule = fresh;
            Verdict::yes(Reason::Rebalanced, "it was scheduled afresh, and nothing has to move")
        }
        Ok(fresh) => {
            let (from, to) =
                (some_of(&targets.schedule.clusters, ", "), some_of(&fresh.clusters, ", "));
            let message = format!("it was rescheduled from {from} to {to}");
            let reason = EventReason::Rebalanced;
            moves.events.push(PlannedEvent { reason, message: message.clone(), warning: false });
            targets.schedule = fresh;
            // Failback would undo it.
            targets.evictions.home = None;
            Verdict::yes(Reason::Rebalanced, message)
        }
    });
}

fn obstacle(subject: Subject, targets: &Targets, fresh: &Schedule) -> Option<Block> {
    let Targets { schedule: current, evictions } = targets;
    for TargetCluster { name, .. } in current.losers(fresh) {
        let block = match may_move(subject, name, Trigger::Rebalance) {
            _ if subject.situation.copy(name).is_some_and(has_ended) => Block::job_ended(),
            _ if evictions.tasks.iter().any(|task| task.stop_first) => {
                Block::new(Reason::Moving, "an earlier move has stopped it, and has yet to end")
            }
            Permission::Blocked(block) => block,
            Permission::Allowed | Permission::StopFirst => continue,
        };
        return Some(Block::new(block.reason, format!("it stays on {name}: {}", block.why)));
    }
    // The scheduler does not ask a present target about its state, though it may give it more.
    fresh.losers(current).into_iter().find_map(|TargetCluster { name, .. }| {
        let member = subject.situation.fleet.get(name)?;
        let state = match untolerated(&subject.rules.placement, &member.traits).next() {
            _ if !member.is_ready() => "is not Ready".into(),
            Some(taint) => format!("has the untolerated taint {}", taint.key),
            None if subject.is_open(name, &member.traits) => return None,
            None => "has a taint that a PlacementLimit does not allow tolerating".into(),
        };
        let why = format!("nothing moves, because {name} would get more, and it {state}");
        Some(Block::new(Reason::DestinationUnavailable, why))
    })
}

pub(crate) fn outcome(verdict: &Verdict) -> Outcome {
    let message = &verdict.message[..verdict.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let (result, reason) = match verdict.truth {
        Truth::True => (Some(RebalanceResult::Successful), String::new()),
        Truth::False => (Some(RebalanceResult::Failed), verdict.reason.to_string()),
        Truth::Unknown => (None, String::new()),
    };
    Outcome { result, reason, message: message.into() }
}

pub(super) fn answer(binding: &mut BindingSpec, verdict: &Verdict) {
    if let Some(asked) = &mut binding.towline.rebalance {
        asked.outcome = outcome(verdict);
    }
}

/// Refuses a request that the scheduler did not get to, unless it soon will. One that lingered would
/// move the workload at some later time, when nobody expects it.
pub(crate) fn refuse_unanswered(situation: &Situation, mut plan: Plan) -> Plan {
    let Some(binding) = plan.binding.as_mut().filter(|binding| binding.awaits_rebalance()) else {
        return plan;
    };
    let scheduled = &plan.scheduled;
    let refusal = match (scheduled.truth, scheduled.reason) {
        (Truth::Unknown, _) | (_, Reason::WaitingForClusters | Reason::FindingDependencies) => {
            return plan;
        }
        (Truth::False, _) => scheduled.clone(),
        (Truth::True, _) if situation.key.is("batch", "Job") && binding.towline.basis.divided => {
            Verdict::no(Reason::NotRescheduled, "a Job's shares are fixed once it has begun")
        }
        (Truth::True, _) => Verdict::no(Reason::NotRescheduled, &scheduled.message),
    };
    answer(binding, &refusal);
    plan
}
