//! Holds an order to remove a copy until what needs that copy has left the cluster.
//!
//! The hub orders each step only when the member has confirmed the one before. So a member that was
//! offline goes through the same steps, and agents need to know nothing of them.
//!
//! An order that follows from scheduling is simply not stored yet, since each plan arrives at it again.
//! One that follows from a deletion is stored on the Work as a held removal, because what it was
//! decided from goes with the template.

use std::time::Duration;

use towline_api::work::{HeldRemoval, RemoveReason};

use crate::model::{
    ClusterCopy, CopySpec, Order, Plan, Prospect, RemovalWait, Situation, Wait, WorkChange,
    earliest, facts, whole_seconds,
};

/// One `kubectl delete` or `helm uninstall` deletes its objects in any order. So for this long, a
/// deleted object also waits for one that needs it and has not been deleted.
const WINDOW: Duration = Duration::from_secs(10);

/// What one copy should say now, and what it waits for.
struct Step {
    spec: CopySpec,
    wait: Option<RemovalWait>,
    wake_after: Option<Duration>,
}

impl From<CopySpec> for Step {
    fn from(spec: CopySpec) -> Self {
        Self { spec, wait: None, wake_after: None }
    }
}

/// The plan, with each new order to remove held for as long as it must be.
pub(crate) fn after_predecessors(situation: &Situation, mut plan: Plan) -> Plan {
    if situation.unreadable.is_some() {
        return plan;
    }
    for copy in situation.own_copies().filter(|copy| !copy.spec.is_removal()) {
        if situation.sequence.policy.is_none() && copy.spec.held_removal.is_none() {
            continue;
        }
        let cluster = copy.cluster();
        let planned: &CopySpec = match plan.works.get(cluster) {
            Some(WorkChange::Write(spec)) => spec,
            Some(WorkChange::Delete) => continue,
            None => &copy.spec,
        };
        if !planned.is_removal() && copy.spec.held_removal.is_none() {
            continue;
        }
        let Step { spec, wait, wake_after } = step(situation, copy, planned.clone());
        plan.works.remove(cluster);
        if spec != *copy.spec {
            plan.works.insert(cluster.into(), WorkChange::Write(Box::new(spec)));
        }
        plan.waits.extend(wait.map(|wait| (cluster.into(), Wait::Removal(wait))));
        plan.wake_after = earliest(plan.wake_after, wake_after);
    }
    plan
}

fn step(situation: &Situation, copy: &ClusterCopy, planned: CopySpec) -> Step {
    let is_deleted = situation.template().is_none_or(|template| template.deleting);
    let ends_template = planned.remove_reason().is_some_and(RemoveReason::ends_template);
    let order = match &copy.spec.held_removal {
        Some(held) if is_deleted && planned.held_removal.is_some() || ends_template => CopySpec {
            order: Order::Remove(Some(held.reason)),
            held_removal: None,
            ..CopySpec::clone(&copy.spec)
        },
        _ if ends_template => planned,
        // Any held removal ends here: the template is back, and its copy may stay.
        _ => {
            let planned = CopySpec { held_removal: None, policy: None, ..planned };
            return for_move(situation, copy, planned);
        }
    };
    // A new template of the same name waits for this removal, and may be the cure for what holds it.
    if is_deleted { for_deletion(situation, copy, order) } else { order.into() }
}

/// Releasing an object harms nothing. But a CRD's Work is what ties its resources to their operator.
fn can_wait(order: &CopySpec) -> bool {
    order.deletes() || order.is_removal() && order.manifest.key().is_crd()
}

fn for_move(situation: &Situation, copy: &ClusterCopy, order: CopySpec) -> Step {
    // The new copy waits for these, and what they would wait for may wait for the new copy.
    let is_urgent = matches!(
        order.remove_reason(),
        Some(RemoveReason::StoppedFirst | RemoveReason::EvictedDirectly)
    );
    if situation.sequence.policy.is_none() || !can_wait(&order) || is_urgent {
        return order.into();
    }
    let staying = CopySpec { held_removal: None, policy: None, ..CopySpec::clone(&copy.spec) };
    match situation.sequence.predecessors.get(copy.cluster()) {
        // Only this plan takes the copy off its cluster. The next one knows what else is there.
        None => staying.into(),
        Some(Some(first)) if first.prospect != Prospect::Stays => {
            Step { wait: Some(RemovalWait::Gone(first.key.clone())), ..staying.into() }
        }
        Some(_) => order.into(),
    }
}

fn for_deletion(situation: &Situation, copy: &ClusterCopy, mut order: CopySpec) -> Step {
    let Situation { sequence, clock, .. } = situation;
    // A deleted Namespace takes the bindings with it, and then only the Works say who belongs together.
    if facts(copy.key()).is_custom {
        order.policy.clone_from(&sequence.policy);
    }
    let first = sequence.predecessors.get(copy.cluster()).and_then(Option::as_ref);
    let (Some(first), Some(reason), true) = (first, order.remove_reason(), can_wait(&order)) else {
        return order.into();
    };
    let held = copy.spec.held_removal.clone();
    let held = held.unwrap_or_else(|| HeldRemoval { reason, since: whole_seconds(clock.now) });
    let window_left = WINDOW.saturating_sub(clock.elapsed(held.since.0));
    let (wait, wake_after) = if first.prospect == Prospect::Leaves {
        (RemovalWait::Gone(first.key.clone()), None)
    } else if !window_left.is_zero() {
        (RemovalWait::MayFollow(first.key.clone()), Some(window_left))
    } else {
        return order.into();
    };
    let spec = CopySpec {
        order: copy.spec.order,
        held_removal: Some(held),
        policy: sequence.policy.clone(),
        ..order
    };
    Step { spec, wait: Some(wait), wake_after }
}
