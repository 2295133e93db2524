//! Decides whether to name the policy on an object that needs no other write.
//!
//! Every write of the manifest names it anyway. This patch touches nothing else, so it undoes no drift
//! that is left alone, and replaces nothing. Whatever becomes of it, the object's report is the same.

use serde_json::{Map, json};
use towline_proto::v1::{Intent, Outcome, Report};

use super::input::Input;
use super::step::Step;
use crate::desired::ObjectState;
use crate::object::interpreter;
use crate::ownership::policy_annotations;

/// `report` is what the pass is about to end with.
pub(super) fn decide(input: &Input, state: &mut ObjectState, report: &Report) -> Option<Step> {
    let Input { id, order, task, observed, .. } = *input;
    let policy = order.policy.as_ref()?;
    state.annotated.take_if(|(_, annotated)| annotated != policy);
    let live = observed.live.as_ref().filter(|live| live.policy.as_ref() != Some(policy))?;
    // Once is enough, or it would never end with a webhook or a controller that takes the name off.
    let was_tried =
        observed.has_annotated || state.annotated.as_ref().is_some_and(|(uid, _)| *uid == live.uid);
    let is_applied = order.intent() == Intent::Apply && report.outcome() == Outcome::Applied;
    if was_tried || !is_applied || !task.confirmed || !state.owns(live) || live.finalizers.is_some()
    {
        return None;
    }
    // Some operators copy a resource's annotations onto its pods, so it waits for its next write.
    let facts = interpreter(id).facts();
    if facts.is_custom && facts.is_workload(false) {
        return None;
    }
    let annotations = policy_annotations(policy).map(|(key, value)| (key.into(), json!(value)));
    let patch = json!({"metadata": {"uid": live.uid, "annotations": Map::from_iter(annotations)}});
    // An ordinary patch would raise a Deployment's generation, which reads as a rollout, and would call
    // the webhooks that edit pod templates. The status endpoint takes annotations, and no spec.
    let through_status = id.group == "apps" && facts.rolls_pods;
    Some(Step::Annotate { patch, through_status })
}
