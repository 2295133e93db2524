//! Prepares someone else's object for the write that takes it over, so that nothing of the old one stays behind.

use serde_json::Value;
use towline_diff::pointer;

use super::input::{Input, Seen};
use super::step::{Failure, Overwrite, Step};
use crate::drift::{Leftovers, guarded_patch};
use crate::object::{LiveObject, interpreter};
use crate::ownership::{MANIFEST_ANNOTATION, OBJECT_ANNOTATION};
use crate::reconcile::refusals::changes_immutable_field;

pub(super) fn leftovers(input: &Input, live: &LiveObject, object: &Value) -> Option<Leftovers> {
    // A manifest without a count leaves it to the member.
    let count = live.count.as_ref().map(|count| &count.pointer);
    let members: Vec<_> =
        input.ignored().iter().chain(count).map(|at| pointer::parse(at)).collect();
    Leftovers::of(object, |path| {
        members.iter().any(|own| own == path)
            || interpreter(input.id).outlasts_takeover(object, path)
    })
}

/// The next step in making the installer's fields the agent's. `None` once the manifest can be written.
///
/// The object does not count as the agent's own until that write, so a takeover that is cut short starts again.
pub(super) fn hand_over(input: &Input, live: &LiveObject) -> Result<Option<Step>, Failure> {
    let Seen::Present(object) = &input.observed.object else { return Ok(Some(Step::Read)) };
    let Some(leftovers) = leftovers(input, live, object) else { return Ok(None) };
    let body = input.body(Some(object))?;
    match &input.observed.dry_run {
        None => {
            let overwrite = Overwrite { body, onto: object.clone(), merged: live.merged };
            return Ok(Some(Step::DryRun(overwrite)));
        }
        // The installer keeps what cannot be taken over. Other refusals may go with the leftovers.
        Some(Err(error)) if changes_immutable_field(error) => return Err(error.clone().into()),
        Some(_) => {}
    }
    let mut handed_over = object.clone();
    let metadata = &mut handed_over["metadata"];
    metadata["managedFields"] = leftovers.handed_over(&body).into();
    // Together with the agent's new entry, marks that someone has copied would pass for a finished takeover.
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(OBJECT_ANNOTATION);
        annotations.remove(MANIFEST_ANNOTATION);
    }
    Ok(Some(Step::HandOver(guarded_patch(object, object, &handed_over))))
}
