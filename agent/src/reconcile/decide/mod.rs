//! Decides what to do with one object. Nothing here does I/O or reads a clock.
//!
//! [`decide`] takes the order, what is remembered, and what the pass has observed so far, and returns
//! one [`Step`]. The executor performs it, adds the answer to what is observed, and asks again, until
//! the step is `Finish`. So a decision that needs a read or a dry run first simply returns that step.

mod annotate;
mod apply;
mod autoscaling;
mod compare;
mod data_loss;
mod input;
pub(super) mod orphan;
mod recreate;
mod remove;
mod scale_down;
mod step;
mod take_over;
#[cfg(test)]
mod tests;
mod write;

use towline_proto::v1::{Cascade, Intent};

pub(super) use self::input::{
    Dependent, Input, Now, Observed, OldPod, Refusal, RemovalTarget, Seen, UnmanagedWorkload,
};
pub(super) use self::step::{Failure, Overwrite, Selector, Step, Verdict, Write, saying};
pub(super) use self::write::record_write;
use crate::desired::ObjectState;
use crate::object::namespace_of;

/// The next step for an object. What it concludes on the way, such as drift, it notes in `state`.
pub(super) fn decide(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let Input { id, order, options, .. } = *input;
    let refuse = |why: &str| Err(Failure::Refused(why.into()));
    if order.intent() == Intent::Unspecified {
        return refuse("this agent does not know what the hub is asking for; upgrade it");
    }
    // To delete in another way than was asked could cost what was meant to stay.
    if order.intent() == Intent::Delete && Cascade::try_from(order.cascade).is_err() {
        return refuse(
            "this agent does not know the way of deleting that the hub asks for; upgrade it",
        );
    }
    let own = &options.namespace;
    let is_reserved = namespace_of(id) == own;
    if is_reserved && order.has_manifest() {
        return refuse(&format!("namespace {own} is the agent's own, which no Work may write"));
    }
    // What the agent placed before it was confined is still there, so that is not reported removed.
    if !options.allows(id) && (order.has_manifest() || !state.stored.uid.is_empty()) {
        let namespaces = options.confine.join(", ");
        return refuse(&format!("the agent is confined to the namespaces {namespaces}"));
    }

    if order.has_manifest() {
        apply::decide(input, state)
    } else if is_reserved || !options.allows(id) {
        Ok(Step::done(remove::removed()))
    } else {
        remove::decide(input, state)
    }
}
