//! Takes objects off the queue, runs a pass over each, and records what came of it.

use std::sync::Arc;

use tokio::time::Instant;
use towline_kube::queue::Next;
use towline_proto::v1::{ObjectId, Outcome, Report};
use tracing::Instrument;

use super::conclude::{conclude, hold_back, must_save_first, no_later_than};
use super::decide::orphan::{self, Orphan};
use super::decide::{Failure, decide};
use super::execute::Pass;
use super::ordering::{put_off, waiting_for};
use super::unbound_claim::review_claim;
use super::{reaction, settle};
use crate::agent::Agent;
use crate::cause::Sighting;
use crate::desired::Task;

const CONCURRENCY: usize = 8;
const LARGE_MANIFEST_BYTES: usize = 128 << 10;

/// Runs for ever.
pub(crate) async fn run_workers(agent: &Arc<Agent>) {
    agent.queue.run(CONCURRENCY, Vec::new(), agent, reconcile).await;
}

pub(super) async fn reconcile(agent: Arc<Agent>, id: ObjectId) -> Next {
    let Some(task) = agent.desired.task(&id) else {
        agent.causes.forget(&id);
        return Next::Done;
    };
    if task.orphan {
        agent.causes.forget(&id);
        return review_orphan(&agent, &task).await;
    }
    let namespace =
        ObjectId { kind: "Namespace".into(), name: id.namespace.clone(), ..ObjectId::default() };
    if let Some(next) = put_off(&task, agent.desired.is_pending(&namespace), agent.queue.depth()) {
        return next;
    }
    let mut _turn = None;
    if task.order.rules.is_some() {
        match agent.scripted_kinds.enter(format!("{}.{}", id.kind, id.group)).await {
            Ok(turn) => _turn = Some(turn),
            Err(wait) => return Next::After(wait),
        }
    }
    let mut _room = None;
    if task.order.manifest.len() > LARGE_MANIFEST_BYTES {
        match agent.large_objects.enter(String::new()).await {
            Ok(room) => _room = Some(room),
            Err(wait) => return Next::After(wait),
        }
    }
    let generation = task.order.stamp.as_ref().map(|stamp| stamp.generation);
    let span = tracing::info_span!("apply", object = %id, generation);
    carry_out(&agent, &task).instrument(span).await
}

async fn carry_out(agent: &Agent, task: &Task) -> Next {
    let id = &task.id;
    let mut pass = Pass::new(agent, task);
    let outcome = pass.run(decide).await;
    if let Err(failure @ Failure::AwaitingHub) = &outcome {
        tracing::info!(object = %id, "{failure}");
    }
    let Pass { mut state, observed, .. } = pass;
    let (mut report, mut next) = conclude(task, &mut state, outcome, observed.whole_object());
    (report, next) = review_claim(agent, observed.live.as_ref(), report, next).await;
    if let Some(live) = &observed.live {
        let (before, time, now) = (&task.state.stored, agent.options.settle_time, Instant::now());
        if let Some(left) = settle::time_left(before, &mut state, live, time, now) {
            next = hold_back(report.as_mut(), next, left, &settle::message(time));
        }
        if let Some(left) = reaction::time_left(before, &mut state, live, now) {
            next = hold_back(report.as_mut(), next, left, reaction::MESSAGE);
        }
        next = live.retry_after.map_or(next, |delay| no_later_than(next, delay));
    }
    if let Some(report) = &mut report {
        let is_settling = observed.live.as_ref().is_some_and(|live| live.is_healthy());
        let (uid, manifest) = (&state.stored.uid, &task.order.manifest_hash);
        let stored = task.state.stored.cause.as_ref();
        state.stored.cause =
            agent.causes.explain(&Sighting { id, uid, manifest, is_settling, stored }, report);
    }
    let must_save = must_save_first(task, &state);
    agent.desired.remember(task, state);
    if must_save {
        agent.store.try_save(id).await;
    }

    let Some(report) = report else { return next };
    let failure = (report.outcome() == Outcome::Failed).then(|| report.message.clone());
    if agent.desired.report(id, &task.order, report) {
        if let Some(why) = failure {
            tracing::warn!(object = %id, why, "cannot carry out an order");
        }
        wake_waiting(agent, id);
    }
    next
}

/// Spares the objects that were waiting for this one the rest of their backoff.
fn wake_waiting(agent: &Agent, id: &ObjectId) {
    let Some(needs_it) = waiting_for(id) else { return };
    let is_waiting =
        |report: Option<&Report>| report.is_none_or(|report| report.outcome() == Outcome::Failed);
    for other in agent.desired.matching(|other, report| needs_it(other) && is_waiting(report)) {
        agent.queue.add(other);
    }
}

async fn review_orphan(agent: &Agent, task: &Task) -> Next {
    let id = &task.id;
    agent.unmanaged.remove(id);
    if !agent.options.allows(id) {
        agent.desired.forget_orphan(id);
        return Next::Done;
    }
    let live = match agent.managed.get_orphan(id, &task.order.version).await {
        // The watch queues the object again when it recovers.
        Ok(Some(watched)) if watched.failure.is_some() => return Next::Done,
        Ok(watched) => watched.and_then(|watched| watched.live),
        Err(_) => return Next::Retry,
    };
    match orphan::decide(task, live.as_deref()) {
        Orphan::Count => agent.desired.set_orphan_present(id, true),
        Orphan::Forget => agent.desired.forget_orphan(id),
        Orphan::Remember(time) => {
            agent.desired.set_orphan_present(id, false);
            return Next::After(time);
        }
        // The watch then shows it go, which brings it here again.
        Orphan::Release => {
            if Pass::new(agent, task).run(orphan::release).await.is_err() {
                return Next::Retry;
            }
        }
    }
    Next::Done
}
