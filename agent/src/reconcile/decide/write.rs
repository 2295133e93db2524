//! Decides which request writes the manifest, and what to try if the member refuses it.

use serde_json::Value;
use towline_diff::secret::is_secret;
use towline_proto::v1::Finding;

use super::compare::without_key_edits;
use super::input::{Input, Refusal, Seen};
use super::step::{Failure, Overwrite, Step, Write};
use crate::desired::ObjectState;
use crate::drift::{Managers, content, guarded_patch, take_live_values, without_clashes};
use crate::object::{LiveObject, interpreter, retention_digest};
use crate::ownership::is_karmadas_key;
use crate::reconcile::refusals::{has_repeated_keys, has_version_clash, invalid_fields};

pub(super) fn create(
    input: &Input,
    state: &mut ObjectState,
    body: Value,
    repairs: Option<Finding>,
) -> Result<Step, Failure> {
    if let Some(Refusal::Create(error)) = &input.observed.refusal {
        // The object may have been created and only the answer lost. It must still be recognised.
        if !error.is_conflict() {
            state.own_age = None;
        }
        if error.is_not_found() {
            return Err(Failure::Missing(error.to_string()));
        }
        return Err(error.clone().into());
    }
    // The member deletes a token Secret whose account is not there.
    let account = body["metadata"]["annotations"]["kubernetes.io/service-account.name"].as_str();
    if let Some(account) = account
        && body["type"] == "kubernetes.io/service-account-token"
    {
        match input.observed.account {
            Seen::Unknown => return Ok(Step::FindAccount(account.into())),
            Seen::Absent => {
                let why = format!("the token's ServiceAccount {account} is not on the member");
                return Err(Failure::Missing(why));
            }
            Seen::Present(()) => {}
        }
    }
    Ok(Step::Write { write: Write::Create(body), repairs })
}

/// Writes a new manifest. That takes one request, unless the object's present state matters.
pub(super) fn update(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
) -> Result<Step, Failure> {
    let has_no_drift = state.comparison.as_ref().is_some_and(|comparison| {
        comparison.content_hash == live.content_hash && !comparison.repairable
    });
    // A refusal may quote a Secret's present values, and they can be hidden only if they were read.
    // And a write that may cost volume claims must not land on replicas that were raised meanwhile.
    let needs_object = !has_no_drift
        || interpreter(input.id).facts().has_claims_per_replica
        || live.merged
        || input.takes_live_values()
        || is_secret(&input.id.group, &input.id.kind);
    if !needs_object && input.observed.restored.is_none() {
        match &input.observed.refusal {
            None => {
                let write = Write::Apply { body: input.body(None)?, uid: live.uid.clone() };
                return Ok(Step::Write { write, repairs: None });
            }
            Some(Refusal::Apply(error)) => {
                let overwrite_may_pass = has_repeated_keys(error)
                    || has_version_clash(error)
                    || !invalid_fields(error).is_empty();
                if !overwrite_may_pass {
                    return Err(error.clone().into());
                }
            }
            Some(_) => {}
        }
    }
    overwrite(input, state, live, None)
}

/// Writes the manifest onto the object as it was read. Edits that such a write would double or clash
/// with are undone first.
pub(super) fn overwrite(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
    repairs: Option<Finding>,
) -> Result<Step, Failure> {
    let observed = input.observed;
    if let Some(restored) = &observed.restored {
        return Ok(Step::Write { write: write_after_restore(input, live, restored)?, repairs });
    }
    let Seen::Present(object) = &observed.object else { return Ok(Step::Read) };
    let body = input.body(Some(object))?;
    let manifest = content(&body);
    let current = content(object);
    let mut restored = if state.owns(live) {
        without_key_edits(input, state, object, &current, &manifest)
    } else {
        current.clone()
    };
    if restored == current {
        let Some(Refusal::Overwrite(error)) = &observed.refusal else {
            let overwrite = Overwrite { body, onto: object.clone(), merged: live.merged };
            return Ok(Step::Write { write: Write::Overwrite(overwrite), repairs });
        };
        restored = without_clashes(&current, &manifest, &invalid_fields(error));
        take_live_values(&mut restored, &current, &input.spared(&manifest));
        if restored == current {
            return Err(error.clone().into());
        }
    }
    state.stored.shared = true;
    Ok(Step::Restore(guarded_patch(object, &current, &restored)))
}

fn write_after_restore(
    input: &Input,
    live: &LiveObject,
    restored: &Value,
) -> Result<Write, Failure> {
    if let Some(Refusal::Apply(error) | Refusal::Overwrite(error)) = &input.observed.refusal {
        return Err(error.clone().into());
    }
    if live.merged || input.takes_live_values() {
        let body = input.body(Some(restored))?;
        let onto = restored.clone();
        return Ok(Write::Overwrite(Overwrite { body, onto, merged: live.merged }));
    }
    // The member's controllers answer the patch at once, so a guard by version would often fail.
    Ok(Write::Apply { body: input.body(None)?, uid: live.uid.clone() })
}

/// Leaves the agent sole manager of its fields. It also takes Karmada's marks off, so that what is
/// left of Karmada does not delete the object. `None` if there is nothing to do.
pub(super) fn unshare(input: &Input, state: &mut ObjectState) -> Result<Option<Step>, Failure> {
    if !state.stored.shared {
        return Ok(None);
    }
    let Seen::Present(object) = &input.observed.object else { return Ok(Some(Step::Read)) };
    let manifest = input.body(None)?;
    let mut unshared = object.clone();
    unshared["metadata"]["managedFields"] = Managers::of(object).unshared().into();
    for map in ["labels", "annotations"] {
        if let Some(Value::Object(keys)) = unshared["metadata"].get_mut(map) {
            keys.retain(|key, _| {
                !is_karmadas_key(key) || !manifest["metadata"][map][key].is_null()
            });
        }
    }
    if unshared != *object {
        return Ok(Some(Step::Unshare(guarded_patch(object, object, &unshared))));
    }
    state.stored.shared = false;
    Ok(None)
}

/// Takes the answer to a write of the manifest as the new baseline.
pub(crate) fn record_write(
    input: &Input,
    state: &mut ObjectState,
    answer: &Value,
    written: &LiveObject,
    repairs: Option<Finding>,
) {
    state.stored.set_baseline(content(answer));
    state.stored.uid.clone_from(&written.uid);
    state.stored.set_applied(&input.order.manifest_id());
    state.stored.retention = retention_digest(input.order);
    state.own_age = Some(written.age);
    state.comparison = None;
    // A write that changed nothing has only taught us the baseline, and is no repair.
    let before = input.observed.live.as_ref();
    if let Some(drift) = repairs
        && before.is_none_or(|before| before.content_hash != written.content_hash)
    {
        state.backoff.count(&drift, input.now.instant);
        let observed = input.now.seconds;
        state.stored.repaired = Some(Finding { observed, patch: String::new(), ..drift });
        state.stored.repairs += 1;
    }
}
