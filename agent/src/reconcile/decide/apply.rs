//! Decides on an order that has a manifest: whether to write the object, and what to report.

use towline_kinds::Function;
use towline_kube::queue::Next;
use towline_proto::v1::{Finding, Health, Intent, Outcome, Report, TakeOver};

use super::compare::{Owner, compare};
use super::input::{Input, Refusal, Seen};
use super::scale_down::{Unasked, guard_create, guard_write, note_replicas};
use super::step::{Failure, Step, saying};
use super::{annotate, autoscaling, recreate, remove, take_over, write};
use crate::desired::ObjectState;
use crate::drift::missing;
use crate::object::{
    LiveObject, interpreter, is_judged_by_script, is_namespace, pull_secrets, retention_digest,
};
use crate::ownership::placed_by_karmada;

pub(super) fn decide(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    state.stored.left.clear();
    state.stored.stopping.clear();
    // Once the hub shows that drift is left alone, a restart must not go back to repairing it.
    let store_write = &input.observed.store_write;
    if input.task.revokes_repairs && store_write.is_none() {
        return Ok(Step::SupersedeStored);
    }
    // If that failed, the order is carried out all the same: it may mend the webhook that is in the way.
    match (decide_on_object(input, state)?, store_write) {
        (Step::Finish(_), Some(Err(error))) => Err(Failure::Refused(format!(
            "the order is carried out, but cannot be recorded in the agent's store yet: {error}"
        ))),
        (step, _) => Ok(step),
    }
}

fn decide_on_object(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let Input { id, observed, .. } = *input;
    let served = match &observed.kind {
        Seen::Unknown => return Ok(Step::LookUp),
        Seen::Absent => return when_kind_is_not_served(input, state),
        Seen::Present(served) => served,
    };
    if served.namespaced == id.namespace.is_empty() {
        let scope = if served.namespaced { "namespaced" } else { "cluster-scoped" };
        let why = format!("kind {} is {scope} on the member, but not in the manifest", id.kind);
        return Err(Failure::Refused(why));
    }

    let step = next_step(input, state);
    // A Job may also end while it is suspended, only compared, or refusing an edit.
    let own = observed.live.as_ref().filter(|live| state.owns(live));
    if let Some(ending) = own.and_then(LiveObject::ending) {
        state.stored.ending = Some(ending);
    }
    let mut step = step?;
    if let Step::Finish(verdict) = &mut step {
        if let Some(annotate) = annotate::decide(input, state, &verdict.report) {
            return Ok(annotate);
        }
        autoscaling::note_in(input, verdict);
        let report = &mut verdict.report;
        let is_labelled = observed.live.as_ref().is_some_and(|live| live.labelled);
        verdict.watch_by_name = !is_labelled && !report.ended;
        report.resource.clone_from(&served.resource.plural);
        // While it is being replaced, what exists is the old one.
        if report.health() == Health::Progressing
            && !state.stored.replacing
            && is_healthy_as_it_exists(input)
        {
            report.health = Health::Healthy.into();
            report.message.clear();
        }
        if let Some(why) = &observed.watch_failure
            && report.outcome() == Outcome::Applied
        {
            report.health = Health::Unknown.into();
            report.message = format!("the agent cannot watch this kind: {why}");
        }
    }
    Ok(step)
}

fn is_healthy_as_it_exists(input: &Input) -> bool {
    let is_untouched = |live: &LiveObject| live.has_default_status && live.finalizers.is_none();
    input.order.exists_is_enough
        && !input.rules().has(Function::InterpretHealth)
        && input.observed.live.as_ref().is_some_and(is_untouched)
}

fn next_step(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let observed = input.observed;
    if observed.live.is_none() && matches!(observed.object, Seen::Unknown) {
        // A new object needs no read first. Any other may be there without the agent's label.
        let exists =
            matches!(&observed.refusal, Some(Refusal::Create(error)) if error.is_conflict());
        if is_new(input, state) && !exists {
            return create(input, state, None);
        }
        return Ok(Step::Read);
    }
    if matches!(observed.object, Seen::Unknown) && is_judged_by_script(&input.rules()) {
        return Ok(Step::Read);
    }
    if let Some(search) = autoscaling::search(input)? {
        return Ok(search);
    }
    match (input.order.intent(), &observed.live) {
        (Intent::Compare, _) => when_only_compared(input, state),
        (Intent::Suspend, _) => when_suspended(input, state),
        (_, None) => when_absent(input, state),
        (_, Some(live)) if observed.is_written => when_applied(input, state, live),
        (_, Some(live)) if live.made_by_kubernetes => Ok(when_kubernetes_own(input, state, live)),
        (_, Some(live)) if state.owns(live) => when_own(input, state, live),
        (_, Some(live)) => when_foreign(input, state, live),
    }
}

fn is_new(input: &Input, state: &ObjectState) -> bool {
    input.order.intent() == Intent::Apply
        && state.stored.uid.is_empty()
        && input.order.ending.is_none()
        && !input.order.was_applied
        && !input.task.tried
        && !is_namespace(input.id)
}

fn create(
    input: &Input,
    state: &mut ObjectState,
    repairs: Option<Finding>,
) -> Result<Step, Failure> {
    let body = input.body(None)?;
    if interpreter(input.id).is_made_by_kubernetes(&body["metadata"]) {
        return Ok(kubernetes_own());
    }
    if let Some(search) = guard_create(input, &body)? {
        return Ok(search);
    }
    write::create(input, state, body, repairs)
}

fn when_kind_is_not_served(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let Input { id, order, .. } = *input;
    let api_version = format!("{}/{}", id.group, order.version);
    let api_version = api_version.trim_start_matches('/');
    let message = format!("the member does not serve kind {} in {api_version}", id.kind);
    if order.intent() != Intent::Compare {
        return Err(Failure::Missing(message));
    }
    state.set_finding(Some(missing()), input.now.seconds);
    let report =
        Report { message, diff: state.stored.finding.clone(), ..absent(Outcome::Compared) };
    Ok(Step::finish(report, Next::Retry))
}

fn when_only_compared(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let report = if let Some(live) = &input.observed.live {
        if let Some(step) = compare(input, state, live, Owner::Other)? {
            return Ok(step);
        }
        live.report(Outcome::Compared)
    } else {
        note_missing(input, state);
        absent(Outcome::Compared)
    };
    Ok(Step::done(Report { diff: state.stored.finding.clone(), ..report }))
}

/// Says how the object stands, and writes nothing.
fn when_suspended(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let not_applied = || Step::done(saying(Outcome::Suspended, ""));
    let Some(live) = &input.observed.live else { return Ok(not_applied()) };
    if !state.owns(live) {
        // The hub may be about to stop another cluster's copy, and must know if this one cannot start.
        let facts = interpreter(input.id).facts();
        let refusal =
            if facts.pod_spec.is_some() { leave_foreign(input, state, live)? } else { None };
        return Ok(refusal.unwrap_or_else(not_applied));
    }
    if live.manifest_id != input.order.manifest_id() {
        return Ok(Step::done(live.report(Outcome::Suspended)));
    }
    let step = compare(input, state, live, Owner::Agent)?;
    Ok(step.unwrap_or_else(|| report_drift(state, live.report(Outcome::Applied))))
}

fn when_kubernetes_own(input: &Input, state: &mut ObjectState, live: &LiveObject) -> Step {
    // An earlier release may have taken it over.
    if live.labelled
        && state.owns(live)
        && let Some(step) = remove::release_if_own(input, state)
    {
        return step;
    }
    state.set_finding(None, input.now.seconds);
    kubernetes_own()
}

fn when_absent(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let Input { order, task, .. } = *input;
    if state.stored.replacing {
        return create(input, state, None);
    }
    let last_applied = state.stored.manifest_id();
    // An agent that has lost its store has only the hub's word that the object was applied.
    let hub_says_applied = state.stored.uid.is_empty() && order.was_applied;
    // Any manifest counts here, because a change to a Job's manifest is no reason to run it again.
    let has_run = !last_applied.is_empty() || hub_says_applied;
    let remembered = if has_run { state.stored.ending.as_ref() } else { None };
    let reported = order.ending.as_ref().filter(|_| !state.stored.was_replaced);
    if let Some(ending) = remembered.or(reported) {
        let report = saying(Outcome::Applied, &ending.message);
        let status = ending.status.clone();
        return Ok(Step::done(Report { health: ending.health, status, ended: true, ..report }));
    }
    let kind = interpreter(input.id);
    let manifest = input.manifest()?;
    if kind.expires(&manifest) && (has_run || !task.confirmed) && !task.saw_deletion {
        let message = "the Job vanished while the agent was not looking; it may have ended and expired, so it is not run again";
        return Ok(Step::done(saying(Outcome::Applied, message)));
    }
    let is_drift = last_applied == order.manifest_id() || hub_says_applied;
    if !is_drift || kind.is_made_by_kubernetes(&manifest["metadata"]) {
        return create(input, state, None);
    }
    note_missing(input, state);
    match put_off_repair(input, state, absent(Outcome::Applied)) {
        Some(report) => Ok(report),
        None => create(input, state, state.stored.finding.clone()),
    }
}

fn when_own(input: &Input, state: &mut ObjectState, live: &LiveObject) -> Result<Step, Failure> {
    let wanted = input.order.manifest_id();
    let stored = &mut state.stored;
    let was_written = stored.uid == live.uid && stored.manifest_id() == wanted;
    let is_marked_current = live.manifest_id == wanted;
    // A replace on the member drops the annotation, but keeps the UID.
    let was_replaced = was_written && live.manifest_id.is_empty();
    // The object may be ahead of an order that comes from the local store.
    if !is_marked_current && !was_replaced && !input.task.confirmed {
        return Err(Failure::AwaitingHub);
    }
    if !was_written && !is_marked_current {
        // If the hub says that this revision was applied although the object has another, the hub
        // was restored.
        let write = if input.order.was_applied { Unasked::Rollback } else { Unasked::Edit };
        if let Some(read) = guard_write(input, state, live, write)? {
            return Ok(read);
        }
        if let Some(step) = recreate::decide(input, state, live)? {
            return Ok(step);
        }
        return write::update(input, state, live);
    }
    if !was_written {
        // An earlier run wrote it, and left no baseline.
        stored.uid.clone_from(&live.uid);
        stored.set_applied(&wanted);
        stored.forget_baseline();
    }
    // The manifest that it was to be replaced for has been withdrawn in time.
    stored.replacing &= live.finalizers.is_some();
    state.own_age = Some(live.age);
    note_replicas(input, state)?;

    if let Some(step) = compare(input, state, live, Owner::Agent)? {
        return Ok(step);
    }
    // An object that is being deleted is repaired by creating it again, once it is gone.
    if live.finalizers.is_some() {
        return when_applied(input, state, live);
    }
    let is_repairable = state.comparison.as_ref().is_some_and(|comparison| comparison.repairable);
    if is_repairable && state.stored.finding.is_some() {
        if let Some(report) = put_off_repair(input, state, live.report(Outcome::Applied)) {
            return Ok(report);
        }
        if let Some(read) = guard_write(input, state, live, Unasked::Repair)? {
            return Ok(read);
        }
        return write::overwrite(input, state, live, state.stored.finding.clone());
    }
    // What an earlier script retained is part of the baseline, so only a write shows the change of rule.
    if state.stored.retention != retention_digest(input.order) && !leaves_drift(input) {
        if let Some(read) = guard_write(input, state, live, Unasked::Repair)? {
            return Ok(read);
        }
        return write::overwrite(input, state, live, None);
    }
    if !live.labelled || !is_marked_current || lacks_note(input)? {
        return write::overwrite(input, state, live, None);
    }
    when_applied(input, state, live)
}

fn lacks_note(input: &Input) -> Result<bool, Failure> {
    match &input.observed.object {
        Seen::Present(object) if pull_secrets::is_account(input.id) => {
            Ok(pull_secrets::lacks_note(&input.manifest()?, object))
        }
        _ => Ok(false),
    }
}

fn when_foreign(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
) -> Result<Step, Failure> {
    if let Some(step) = leave_foreign(input, state, live)? {
        return Ok(step);
    }
    if !input.task.confirmed {
        return Err(Failure::AwaitingHub);
    }
    if let Some(read) = guard_write(input, state, live, Unasked::Takeover)? {
        return Ok(read);
    }
    autoscaling::before_takeover(input, live)?;
    if let Some(step) = take_over::hand_over(input, live)? {
        return Ok(step);
    }
    state.stored.shared = true;
    write::overwrite(input, state, live, None)
}

/// The next step in leaving someone else's object alone. `None` if the order is to take it over.
fn leave_foreign(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
) -> Result<Option<Step>, Failure> {
    let Input { id, order, .. } = *input;
    state.stored.foreign_uid.clone_from(&live.uid);
    let Seen::Present(object) = &input.observed.object else { return Ok(Some(Step::Read)) };
    let take_over = if is_namespace(id) && input.options.is_confined() {
        // A Namespace's labels set its pod security, which is part of the confinement.
        TakeOver::Never
    } else if placed_by_karmada(id, object) && !order.spare_karmadas {
        TakeOver::Always
    } else {
        order.take_over()
    };
    let needs_diff = match take_over {
        TakeOver::Always => false,
        TakeOver::IfNoDiff => true,
        TakeOver::Never => !is_namespace(id),
    };
    if needs_diff && let Some(step) = compare(input, state, live, Owner::Other)? {
        return Ok(Some(step));
    }
    let diff = state.stored.finding.clone();
    let why = match take_over {
        _ if live.finalizers.is_some() => "the member's own object of this name is being deleted",
        TakeOver::Never => {
            "the member already has this object, and Towline did not make it; set conflictResolution: Overwrite or whenToTakeOver to take it over"
        }
        TakeOver::IfNoDiff if diff.is_some() => {
            "the member already has this object, and it differs from the template, so IfNoDiff does not take it over"
        }
        _ => return Ok(None),
    };
    if is_namespace(id) && live.finalizers.is_none() {
        let message = "the member's own Namespace is used as it is".into();
        return Ok(Some(Step::done(Report { message, ..live.report(Outcome::Applied) })));
    }
    Ok(Some(Step::done(Report { diff, ..saying(Outcome::Failed, why) })))
}

/// For the agent's own object, with nothing left to repair.
fn when_applied(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
) -> Result<Step, Failure> {
    note_replicas(input, state)?;
    if let Some(step) = write::unshare(input, state)? {
        return Ok(step);
    }
    if let Some(step) = compare(input, state, live, Owner::Agent)? {
        return Ok(step);
    }
    Ok(report_drift(state, live.report(Outcome::Applied)))
}

/// Reports the drift instead of repairing it, if the order says so or the drift keeps coming back.
fn put_off_repair(input: &Input, state: &mut ObjectState, report: Report) -> Option<Step> {
    if leaves_drift(input) {
        return Some(report_drift(state, report));
    }
    let drift = state.stored.finding.as_ref()?;
    let pause = state.backoff.pause(drift, input.now.instant);
    if pause.is_zero() {
        return None;
    }
    let drift = Some(Finding { contested: true, ..drift.clone() });
    Some(Step::finish(Report { drift, ..report }, Next::After(pause)))
}

fn leaves_drift(input: &Input) -> bool {
    input.order.strategy.as_ref().is_some_and(|strategy| strategy.leave_drift)
}

fn note_missing(input: &Input, state: &mut ObjectState) {
    state.comparison = None;
    state.set_finding(Some(missing()), input.now.seconds);
}

fn report_drift(state: &ObjectState, report: Report) -> Step {
    Step::done(Report { drift: state.stored.finding.clone(), ..report })
}

fn absent(outcome: Outcome) -> Report {
    let report = saying(outcome, "the object does not exist on the member");
    Report { health: Health::Failed.into(), ..report }
}

fn kubernetes_own() -> Step {
    let why = "Kubernetes itself makes this object, so Towline never writes or deletes it";
    Step::done(saying(Outcome::Failed, why))
}
