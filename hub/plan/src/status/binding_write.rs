//! Whether a binding's status may be written now, beside the spec that is stored.

use std::sync::Arc;

use jiff::Timestamp;
use towline_api::binding::{Binding, BindingStatus};
use towline_api::status::{Phase, READY, Truth};

use crate::model::{Plan, Reason, Situation, whole_seconds};

/// Whether the template is being deleted, and placement has yet to find out if that is an order. Its
/// writes, or its failure, bring the binding up again.
pub fn awaits_deletion_verdict(
    situation: &Situation,
    binding: &Binding,
    write_error: Option<&str>,
) -> bool {
    let is_deleting =
        situation.versions.iter().any(|template| template.deleting && template.has_finalizer());
    is_deleting && !binding.spec.towline.remove && write_error.is_none()
}

/// The status to write. `None` if placement must first store the planned spec, or fail to.
///
/// A status judges the planned spec, but users read it beside the stored one. When a move is
/// cancelled, for example, a Ready would vouch for a cluster that never had the copy.
pub fn beside_stored_spec(
    mut status: BindingStatus,
    binding: &Binding,
    plan: &Plan,
    write_error: Option<&str>,
    now: Timestamp,
) -> Option<BindingStatus> {
    // Ready says that this content runs on these clusters.
    let promises_otherwise = plan.binding.as_ref().is_some_and(|planned| {
        planned.clusters != binding.spec.clusters
            || planned.towline.content_hash != binding.spec.towline.content_hash
    });
    if !promises_otherwise || status.common.phase != Phase::Ready {
        return Some(status);
    }

    let error = write_error?;
    let unready = Truth::False.to_string();
    let unready_since = match binding.status.common.condition(READY) {
        Some(stored) if stored.status == unready => stored.last_transition_time.clone(),
        _ => whole_seconds(now),
    };
    status.common.phase = Phase::Progressing;
    if let Some(ready) = status.common.conditions.iter_mut().find(|found| found.type_ == READY) {
        let ready = Arc::make_mut(ready);
        ready.status = unready;
        ready.reason = Reason::AppliedFailed.to_string();
        ready.message = format!("the hub cannot store the current revision: {error}");
        ready.last_transition_time = unready_since;
    }
    Some(status)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::plan;
    use crate::testing::{World, at};

    #[test]
    fn ready_is_not_written_beside_a_spec_that_names_other_clusters() {
        let world = World::placed_on(&["a", "b"]);
        let plan = plan(&world.situation);
        let ready = world.status();
        assert_eq!(ready.common.phase, Phase::Ready);
        let mut stored = Binding::clone(world.situation.binding.as_ref().unwrap());
        let decide = |stored: &Binding, error| {
            beside_stored_spec(ready.clone(), stored, &plan, error, at(9))
        };
        assert_eq!(decide(&stored, None), Some(ready.clone()));

        stored.spec.clusters.pop();
        assert_eq!(decide(&stored, None), None);
        let withdrawn = decide(&stored, Some("forbidden")).unwrap().common;
        assert_eq!(withdrawn.phase, Phase::Progressing);
        assert!(withdrawn.condition(READY).unwrap().message.ends_with("forbidden"));
    }

    #[test]
    fn a_deleted_template_gets_no_status_before_placement_has_acted_or_failed() {
        let mut world = World::placed_on(&["a"]);
        let binding = world.situation.binding.clone().unwrap();
        assert!(!awaits_deletion_verdict(&world.situation, &binding, None));
        world.template().deleting = true;
        assert!(awaits_deletion_verdict(&world.situation, &binding, None));
        assert!(!awaits_deletion_verdict(&world.situation, &binding, Some("forbidden")));
    }
}
