//! Which object goes first, and which waits for which.

use std::time::Duration;

use towline_kinds::ApplyOrder;
use towline_kube::queue::{Lane, Next, Queue};
use towline_proto::v1::{Intent, ObjectId};

use crate::desired::Task;
use crate::object::{interpreter, is_crd, is_namespace};

/// How long a new order waits for what it needs before that counts as a failure.
pub(super) const PREREQUISITE_WAIT: Duration = Duration::from_secs(2);
/// How long an order from the local store waits for the hub to confirm or replace it.
const HUB_WAIT: Duration = Duration::from_secs(2);
/// How often a new webhook, admission policy or APIService sees whether the rest has started.
const ADMISSION_POLL: Duration = Duration::from_millis(100);

pub(crate) fn queue() -> Queue<ObjectId> {
    Queue::ranked(|id| apply_order(id) as u8).in_lanes(lane)
}

fn apply_order(id: &ObjectId) -> ApplyOrder {
    interpreter(id).facts().apply_order
}

/// Namespaces take turns, after the cluster-wide objects that they may need. Repairing or removing a
/// webhook never waits behind the writes that it is holding up.
fn lane(id: &ObjectId) -> Lane {
    match apply_order(id) {
        ApplyOrder::Admission => Lane::named(ApplyOrder::Admission).in_tier(0),
        order if order < ApplyOrder::Workloads && id.namespace.is_empty() => {
            Lane::named(&id.namespace).in_tier(0)
        }
        _ => Lane::named(&id.namespace).in_tier(1),
    }
}

/// When to look again, if it is too early for a pass. A Namespace that is yet to be applied wakes its
/// objects afterwards.
pub(super) fn put_off(task: &Task, namespace_is_pending: bool, queue_depth: usize) -> Option<Next> {
    if !task.confirmed && task.age < HUB_WAIT {
        return Some(Next::After(HUB_WAIT - task.age));
    }
    if task.order.intent() != Intent::Apply {
        return None;
    }
    if namespace_is_pending && task.age < PREREQUISITE_WAIT {
        return Some(Next::Retry);
    }
    // A new webhook could block the objects that it needs in order to run, so it goes last.
    let is_new = task.state.stored.uid.is_empty();
    if is_new && apply_order(&task.id) == ApplyOrder::Admission && queue_depth > 0 {
        return Some(Next::After(ADMISSION_POLL));
    }
    None
}

type IdFilter<'a> = Box<dyn Fn(&ObjectId) -> bool + 'a>;

/// Selects the objects that may be waiting for this one, if it is a Namespace, CRD or account.
pub(super) fn waiting_for(id: &ObjectId) -> Option<IdFilter<'_>> {
    if is_namespace(id) {
        Some(Box::new(|other| other.namespace == id.name))
    } else if is_crd(id) {
        let (_, group) = id.name.split_once('.')?;
        Some(Box::new(move |other| other.group == group))
    } else if id.kind == "ServiceAccount" {
        Some(Box::new(|other| other.kind == "Secret" && other.namespace == id.namespace))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reconcile::testing::{id_of, manifest, order};

    #[test]
    fn a_pass_waits_for_the_hub_for_its_namespace_and_as_a_new_webhook_for_the_rest() {
        let webhook = manifest(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            json!({}),
        );
        let task = |intent| Task {
            id: id_of(&webhook),
            order: order(intent, &webhook).into(),
            confirmed: true,
            ..Task::default()
        };
        let idle = (false, 0);
        let namespace = (true, 0);
        let busy = (false, 1);
        for (task, &(namespace_is_pending, queue_depth), expected) in [
            (task(Intent::Apply), &idle, None),
            (Task { confirmed: false, ..task(Intent::Apply) }, &idle, Some(Next::After(HUB_WAIT))),
            (task(Intent::Apply), &namespace, Some(Next::Retry)),
            (Task { age: PREREQUISITE_WAIT, ..task(Intent::Apply) }, &namespace, None),
            (task(Intent::Apply), &busy, Some(Next::After(ADMISSION_POLL))),
            (task(Intent::Delete), &busy, None),
        ] {
            assert_eq!(put_off(&task, namespace_is_pending, queue_depth), expected);
        }
    }
}
