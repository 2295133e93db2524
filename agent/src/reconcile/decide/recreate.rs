//! Decides whether to replace the agent's own object, when the member refuses a new manifest for it as immutable.
//!
//! Only a manifest that the object was not written from comes here, and the new object is written from that manifest.
//! So each manifest replaces an object at most once, whatever drift or a webhook does to it afterwards.

use towline_kube::api::ApiError;
use towline_kube::queue::Next;
use towline_proto::v1::{Cascade, Health, Outcome, Report};

use super::data_loss::{DataLoss, data_loss};
use super::input::{Input, Refusal, Seen};
use super::step::{Failure, Step, saying};
use crate::desired::ObjectState;
use crate::object::{LiveObject, interpreter, is_crd, is_namespace};
use crate::reconcile::refusals::{changes_only_immutable_fields, describe};

/// The next step, if the object is being replaced or may have to be. `None` leaves it to an ordinary write.
pub(super) fn decide(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
) -> Result<Option<Step>, Failure> {
    let observed = input.observed;
    if state.stored.replacing {
        // The cache may still show the object as it was before its deletion.
        if matches!(observed.object, Seen::Unknown) {
            return Ok(Some(Step::Read));
        }
        match (&live.finalizers, &observed.after_delete) {
            (Some(finalizers), _) | (_, Seen::Present(finalizers)) => {
                return Ok(Some(under_way(finalizers)));
            }
            (None, Seen::Absent) => return Ok(Some(under_way(&[]))),
            (None, Seen::Unknown) => {}
        }
    }
    match &observed.refusal {
        Some(Refusal::Apply(error) | Refusal::Overwrite(error))
            if changes_only_immutable_fields(error) =>
        {
            replace(input, state, live, error).map(Some)
        }
        _ => Ok(None),
    }
}

fn replace(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
    refusal: &ApiError,
) -> Result<Step, Failure> {
    let Input { id, order, observed, .. } = *input;
    let facts = interpreter(id).facts();
    let refuse = |why: &str| Err(Failure::Refused(format!("{}; {why}", describe(refusal))));
    let keep = |why: &str| refuse(&format!("the object is not replaced, because {why}"));
    let is_irreplaceable = facts.is_storage || is_namespace(id) || is_crd(id);
    match order.strategy.as_ref().is_some_and(|strategy| strategy.recreate) {
        false if is_irreplaceable => return Err(refusal.clone().into()),
        false => return refuse("set whenImmutable: Recreate to replace the object"),
        true if is_irreplaceable => return keep("what it holds would go with it"),
        true => {}
    }
    if facts.runs_to_completion && order.was_applied {
        return keep("this revision has run already; make any edit to run it again");
    }
    if live.finalizers.is_some() {
        return refuse("the object is being deleted, and is created anew once it is gone");
    }

    let (Seen::Present(served), Seen::Present(object)) = (&observed.kind, &observed.object) else {
        return Ok(Step::Read);
    };
    match data_loss(input, object) {
        DataLoss::Unknown(search) => return Ok(search),
        DataLoss::Certain(why) => return keep(&why),
        DataLoss::None => {}
    }
    match &observed.dry_run_create {
        None => return Ok(Step::DryRunCreate(input.body(None)?)),
        // The server looks whether the name is free last of all, after validation and admission.
        Some(Err(error)) if !error.is_conflict() => {
            return keep(&format!("the member would not take the new one: {}", describe(error)));
        }
        Some(_) => {}
    }

    // An agent that was killed would take a Job's absence for its end, and never create the new one.
    state.stored.replacing = true;
    match observed.saved {
        None if facts.runs_to_completion => return Ok(Step::SaveState),
        Some(false) => return keep("that cannot be recorded in the agent's store yet"),
        _ => {}
    }
    if observed.is_superseded {
        return Err(Failure::Conflict);
    }
    // The old pods stop before the new ones start.
    let cascade = if facts.is_workload(false) { Cascade::Foreground } else { Cascade::Background };
    Ok(Step::Delete { served: served.clone(), uid: live.uid.clone(), cascade })
}

fn under_way(finalizers: &[String]) -> Step {
    let wait = match finalizers {
        [] => "the old one is being deleted".into(),
        [only] if only == "foregroundDeletion" => "the old one waits for its pods to stop".into(),
        finalizers => format!("the old one waits for the finalizer {}", finalizers.join(", ")),
    };
    let message = format!("the object is being replaced to change an immutable field: {wait}");
    let report =
        Report { health: Health::Progressing.into(), ..saying(Outcome::Applied, &message) };
    Step::finish(report, Next::Retry)
}
