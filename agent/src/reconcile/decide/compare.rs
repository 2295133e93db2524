//! Finds how an object differs from its manifest, by asking the member what a write would change.

use serde_json::Value;
use towline_kube::api::ApiError;
use towline_proto::digest;
use towline_proto::v1::Strategy;

use super::input::{Input, Seen};
use super::step::{Failure, Overwrite, Step};
use super::take_over::leftovers;
use crate::desired::{Comparison, ObjectState};
use crate::drift::{
    Managers, OwnFields, Sides, content, count_items, finding, guarded_patch, keep_bookkeeping,
    keep_defaults, take_live_values, without_clashes,
};
use crate::object::{LiveObject, retention_digest};
use crate::reconcile::refusals::invalid_fields;

/// Whose the object is. Only the agent's own has a baseline.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Agent,
    Other,
}

/// Brings the finding and the comparison in `state` up to date, or returns the step that this needs
/// first.
pub(super) fn compare(
    input: &Input,
    state: &mut ObjectState,
    live: &LiveObject,
    owner: Owner,
) -> Result<Option<Step>, Failure> {
    let Input { order, observed, .. } = *input;
    let ignore_paths = input.ignored().to_vec();
    let strategy = Strategy { ignore_paths, ..order.strategy.clone().unwrap_or_default() };
    let retention = retention_digest(order);
    let settings = [
        order.manifest_hash.as_bytes(),
        &[owner as u8],
        &prost::Message::encode_to_vec(&strategy),
        retention.as_bytes(),
    ];
    let mut comparison = Comparison {
        content_hash: live.content_hash.clone(),
        settings_hash: digest(&settings.concat()),
        repairable: false,
    };
    if let Some(last) = &state.comparison
        && last.content_hash == comparison.content_hash
        && last.settings_hash == comparison.settings_hash
    {
        return Ok(None);
    }
    let mut no_longer_ignored = live.ignored.clone();
    no_longer_ignored.retain(|path| !input.ignored().contains(path));
    let is_at_baseline = owner == Owner::Agent && state.stored.baseline_hash() == live.content_hash;
    if is_at_baseline && !strategy.full_comparison && no_longer_ignored.is_empty() {
        state.set_finding(None, input.now.seconds);
        state.comparison = Some(comparison);
        return Ok(None);
    }

    let Seen::Present(object) = &observed.object else { return Ok(Some(Step::Read)) };
    let managers = Managers::of(object);
    let current = content(object);
    let body = input.body(Some(object))?;
    let manifest = content(&body);
    let mut baseline = None;
    let mut restored = current.clone();
    if owner == Owner::Agent {
        baseline = state.stored.baseline(&current, &manifest);
        restored = without_key_edits(input, state, object, &current, &manifest);
    }
    if let Some(baseline) = &mut baseline {
        // The last write took these from the member, so its answer says nothing about them.
        take_live_values(baseline, &manifest, &no_longer_ignored);
    }

    // A dry run would show an item with an edited key doubled, so that case does without one.
    let mut proposed = None;
    if restored == current && baseline.as_ref() != Some(&current) {
        let Some(answer) = &observed.dry_run else {
            let overwrite = Overwrite { body, onto: object.clone(), merged: live.merged };
            return Ok(Some(Step::DryRun(overwrite)));
        };
        if let Err(error) = answer {
            restored = without_clashes(&current, &manifest, &invalid_fields(error));
        }
        proposed = proposal(answer)?;
    }
    if proposed.is_none() {
        let reference = baseline.as_ref().unwrap_or(&manifest);
        restored = managers.without_atomic_edits(&restored, reference, &manifest);
    }
    let sides = Sides {
        live: &restored,
        manifest: &manifest,
        baseline: baseline.as_ref(),
        proposed: proposed.as_ref(),
    };
    let mut target = sides.target();
    // Without a dry run, the baseline's values stand in for those that a script would retain.
    let spared =
        if proposed.is_some() { input.ignored().to_vec() } else { input.spared(&manifest) };
    take_live_values(&mut target, &current, &spared);
    let lacks_baseline =
        owner == Owner::Agent && baseline.is_none() && no_longer_ignored.is_empty();
    let own_fields = if lacks_baseline { OwnFields::Trust } else { OwnFields::Compare };
    let mut found = finding(object, &current, &target, own_fields);
    comparison.repairable = found.is_some();

    // A full comparison also counts what others have added, which no write would remove. And of
    // someone else's object, any comparison counts what a takeover would remove.
    let bare = if strategy.full_comparison {
        Some(managers.without_additions(&target, &manifest))
    } else if !state.owns(live) {
        // After a takeover that was cut short, the dry run itself has removed the bookkeeping.
        keep_bookkeeping(&mut target, &current, &manifest);
        let leftovers = leftovers(input, live, object);
        let mut bare = leftovers.map_or(target.clone(), |all| all.removed_from(&target, &manifest));
        keep_bookkeeping(&mut bare, &current, &manifest);
        Some(bare)
    } else {
        None
    };
    if let Some(mut bare) = bare {
        if bare != target {
            let Some(answer) = &observed.dry_run_patch else {
                return Ok(Some(Step::DryRunPatch(guarded_patch(object, &current, &bare))));
            };
            // What the server puts straight back is a default, whoever is on record for it.
            if let Some(refilled) = proposal(answer)? {
                keep_defaults(&mut bare, &target, &refilled);
            }
        }
        take_live_values(&mut bare, &current, input.ignored());
        found = finding(object, &current, &bare, own_fields);
    }

    if let Some(baseline) = baseline
        && !comparison.repairable
        && proposed.is_some()
    {
        learn_additions(input, state, current, &baseline);
    }
    state.set_finding(found, input.now.seconds);
    state.comparison = Some(comparison);
    Ok(None)
}

/// The content that a dry run gave. `None` if the server will not have the change, as with an
/// immutable field or a webhook that allows no dry run. The comparison then does without.
fn proposal(answer: &Result<Value, ApiError>) -> Result<Option<Value>, Failure> {
    match answer {
        Ok(object) => Ok(Some(content(object))),
        Err(error) if matches!(error.code(), Some(400 | 403 | 413 | 422 | 500)) => Ok(None),
        Err(error) if error.is_not_found() => Err(Failure::Conflict),
        Err(error) => Err(error.clone().into()),
    }
}

/// Adds to the baseline the list items that others have added to an object without drift, so that
/// none is later taken for one of the agent's with its key edited.
fn learn_additions(input: &Input, state: &mut ObjectState, mut current: Value, baseline: &Value) {
    take_live_values(&mut current, baseline, input.ignored());
    if count_items(&current) != count_items(baseline) {
        state.stored.set_baseline(current);
    }
}

/// `current`, the content of `object`, with each list item whose key was edited put back.
pub(super) fn without_key_edits(
    input: &Input,
    state: &ObjectState,
    object: &Value,
    current: &Value,
    manifest: &Value,
) -> Value {
    let baseline = state.stored.baseline(current, manifest);
    let reference = baseline.as_ref().unwrap_or(manifest);
    let mut restored = Managers::of(object).without_key_edits(current, reference, manifest);
    take_live_values(&mut restored, current, &input.spared(manifest));
    restored
}
