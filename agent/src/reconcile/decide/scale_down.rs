//! Refuses a write that would scale volume claims away, unless a user has asked for just that.

use serde_json::Value;

use super::input::{Dependent, Input, Seen};
use super::step::{Failure, Selector, Step};
use crate::desired::ObjectState;
use crate::object::{LiveObject, interpreter};

/// A write that may lower an object's replicas, although no user has scaled it.
#[derive(Clone, Copy)]
pub(super) enum Unasked {
    Edit,
    Rollback,
    Repair,
    Takeover,
}

/// For an object that was written from the order's manifest. The next edit is measured against this.
pub(super) fn note_replicas(input: &Input, state: &mut ObjectState) -> Result<(), Failure> {
    let kind = interpreter(input.id);
    if kind.facts().has_claims_per_replica && state.stored.replicas.is_none() {
        state.stored.replicas = Some(kind.replicas(&input.manifest()?).unwrap_or(1));
    }
    Ok(())
}

/// The replicas that the hub asked for in the manifest that `live` was written from, if that is known.
fn asked_replicas(state: &ObjectState, live: &LiveObject) -> Option<i32> {
    let stored = &state.stored;
    stored.replicas.filter(|_| stored.uid == live.uid && stored.manifest_id() == live.manifest_id)
}

/// Refuses the write if it would delete volume claims. Returns a read if that must come first.
pub(super) fn guard_write(
    input: &Input,
    state: &ObjectState,
    live: &LiveObject,
    write: Unasked,
) -> Result<Option<Step>, Failure> {
    let kind = interpreter(input.id);
    if !kind.facts().has_claims_per_replica {
        return Ok(None);
    }
    let Seen::Present(object) = &input.observed.object else { return Ok(Some(Step::Read)) };
    // What the manifest does not set, or ignores, stays as the member has it.
    let mut written = object.clone();
    json_patch::merge(&mut written, &input.body(Some(object))?);
    let before = kind.replicas(object).unwrap_or(0);
    let after = kind.replicas(&written).unwrap_or(before);
    if after >= before || !kind.scaling_down_deletes_claims(&written) {
        return Ok(None);
    }
    let (action, other_way) = match write {
        // The template had all these replicas, so it is the user who has lowered them.
        Unasked::Edit if asked_replicas(state, live) >= Some(before) => return Ok(None),
        Unasked::Edit => ("the edit", "scale it down on the member"),
        Unasked::Rollback => ("going back to an earlier revision", "make any other edit"),
        Unasked::Repair => ("repairing its drift", "scale it down on the member"),
        Unasked::Takeover => ("taking it over", "scale it down on the member"),
    };
    Err(Failure::Refused(format!(
        "{action} would scale it from {before} to {after} replicas, and delete volume claims \
         (whenScaled: Delete); set its replicas to {before} to keep them, or {other_way} to go ahead"
    )))
}

/// Refuses to create an object that would adopt the pods of an earlier one, and then scale some away
/// with their claims. Returns a search if that must come first.
pub(super) fn guard_create(input: &Input, body: &Value) -> Result<Option<Step>, Failure> {
    let kind = interpreter(input.id);
    if !kind.scaling_down_deletes_claims(body) {
        return Ok(None);
    }
    let Some(pods) = &input.observed.pods else {
        let namespace = Some(input.id.namespace.clone());
        return Ok(Some(Step::FindPods(Selector { namespace, ..Selector::default() })));
    };
    let can_be_adopted = |pod: &&Dependent| {
        !pod.is_being_deleted && pod.owners.iter().all(|owner| owner.controller != Some(true))
    };
    match pods.iter().filter(can_be_adopted).find(|pod| kind.is_surplus_pod(body, &pod.name)) {
        Some(pod) => Err(Failure::Refused(format!(
            "creating it would scale the pod {} away, and delete its volume claims (whenScaled: \
             Delete); raise its replicas to keep them, or delete that pod on the member",
            pod.name
        ))),
        None => Ok(None),
    }
}
