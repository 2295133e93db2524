//! Decides whether an object's count is left to an autoscaler. If so, it is treated as an ignored path.

use std::time::Duration;

use towline_kinds::Function;
use towline_kube::queue::Next;

use super::input::{Input, Seen};
use super::step::{Failure, Step, Verdict};
use crate::object::LiveObject;

/// How soon to look again at an object whose autoscaler could go unnoticed.
const RECHECK: Duration = Duration::from_secs(5);
/// The objects of one application reach the agent in any order, within this time.
const ARRIVAL: Duration = Duration::from_secs(5);

/// The search for an autoscaler, if the answer could change what is written or reported.
pub(super) fn search(input: &Input) -> Result<Option<Step>, Failure> {
    let Input { id, order, observed, .. } = *input;
    let Some(live) = &observed.live else { return Ok(None) };
    let Some(count) = &live.count else { return Ok(None) };
    if !matches!(observed.autoscaler, Seen::Unknown)
        || observed.is_written
        || id.namespace.is_empty()
        || input.ignored().contains(&count.pointer)
    {
        return Ok(None);
    }
    let matters = match count.wanted_by(&input.manifest()?) {
        Some(wanted) => wanted != count.value,
        // A new manifest may remove the count, and a full comparison takes it for an addition.
        None => {
            live.manifest_id != order.manifest_id()
                || live.ignored.contains(&count.pointer)
                || order.strategy.as_ref().is_some_and(|strategy| strategy.full_comparison)
        }
    };
    Ok(matters.then_some(Step::FindAutoscaler))
}

/// A takeover that would lower the count lets the application's autoscaler arrive first.
pub(super) fn before_takeover(input: &Input, live: &LiveObject) -> Result<(), Failure> {
    let (Seen::Absent, Some(count)) = (&input.observed.autoscaler, &live.count) else {
        return Ok(());
    };
    let lowers = count.wanted_by(&input.manifest()?).is_some_and(|wanted| wanted < count.value);
    match ARRIVAL.checked_sub(input.task.age) {
        Some(wait) if lowers => Err(Failure::AwaitingAutoscaler(wait)),
        _ => Ok(()),
    }
}

/// Tells the hub that the object need not run as many replicas as it was sent.
pub(super) fn note_in(input: &Input, verdict: &mut Verdict) {
    verdict.report.autoscaled = input.is_autoscaled || retains_count(input);
    if let Seen::Present(autoscaler) = &input.observed.autoscaler
        && !autoscaler.is_watched
        && verdict.next == Next::Done
    {
        verdict.next = Next::After(RECHECK);
    }
}

/// Whether a script has kept another count than the manifest's, as it does for an autoscaler.
fn retains_count(input: &Input) -> bool {
    let count = input.observed.live.as_ref().and_then(|live| live.count.as_ref());
    input.rules().has(Function::Retain)
        && count.is_some_and(|count| {
            let wanted = input.manifest().ok().and_then(|manifest| count.wanted_by(&manifest));
            wanted.is_some_and(|wanted| wanted != count.value)
        })
}
