//! A webhook configuration or an APIService first reaches a cluster once its backend is ready there.
//!
//! Only the making of a Work waits, so nothing here delays an edit or withdraws a copy. It goes by
//! the backend's own Work, which is Ready whether or not its supporting objects are applied.

use std::time::Duration;

use crate::application::proof::ApplyState;
use crate::model::{
    ArrivalWait, Backend, BackendPart, ClusterCopy, Plan, Situation, Wait, WorkChange, earliest,
};

/// One `kubectl apply` or `helm install` brings its objects in any order. So for this long, a new
/// caller waits for a backend that is not on the hub. After that, the backend is the member's own.
const WINDOW: Duration = Duration::from_secs(5);

/// The plan, without the first copies whose backend is not ready.
pub(super) fn after_backends(situation: &Situation, mut plan: Plan) -> Plan {
    let backends = &situation.sequence.backends;
    if backends.is_empty() {
        return plan;
    }
    let window_left = window_left(situation);
    for (cluster, change) in std::mem::take(&mut plan.works) {
        let is_first = matches!(&change, WorkChange::Write(spec) if !spec.apply_strategy.only_compares())
            && situation.copy(&cluster).is_none()
            && !has_lost_its_work(situation, &cluster);
        let mut waits = backends.iter().filter_map(|backend| wait(backend, &cluster, window_left));
        match if is_first { waits.next() } else { None } {
            Some(wait) => {
                if matches!(wait, ArrivalWait::OnHub(_)) {
                    plan.wake_after = earliest(plan.wake_after, window_left.or(Some(WINDOW)));
                }
                plan.waits.insert(cluster, Wait::Arrival(wait));
            }
            None => drop(plan.works.insert(cluster, change)),
        }
    }
    plan
}

/// The window opens when the binding is made. `None` once it has closed.
fn window_left(situation: &Situation) -> Option<Duration> {
    let Some(binding) = &situation.binding else { return Some(WINDOW) };
    let created = binding.metadata.creation_timestamp.as_ref()?.0;
    // The API server's clock may be ahead of the hub's.
    let age = situation.clock.now.duration_since(created).unsigned_abs();
    WINDOW.checked_sub(age).filter(|left| !left.is_zero())
}

/// Whether the binding says that the member has the object, which its next Work must then manage.
fn has_lost_its_work(situation: &Situation, cluster: &str) -> bool {
    let Some(binding) = &situation.binding else { return false };
    let mut entries = binding.status.aggregated_status.iter();
    !binding.spec.towline.remove
        && binding.status.common.observed_generation == binding.generation()
        && entries.any(|entry| entry.cluster_name == cluster && !entry.applied_revision.is_empty())
}

fn wait(backend: &Backend, cluster: &str, window_left: Option<Duration>) -> Option<ArrivalWait> {
    let (service, workloads) = match backend {
        Backend::Unlisted(service) => return Some(ArrivalWait::OnHub(service.clone())),
        Backend::Absent(service) => {
            return window_left.map(|_| ArrivalWait::OnHub(service.clone()));
        }
        Backend::Found { service, workloads } => (service, workloads),
    };
    let mut copies = workloads.iter().filter_map(|workload| kept_copy(workload, cluster));
    let Some(first) = copies.clone().next() else {
        return Some(ArrivalWait::Placed(workloads.first()?.key.clone()));
    };
    if !copies.any(|copy| copy.is_ready() && copy.spec.replicas != Some(0)) {
        return Some(ArrivalWait::Ready(first.key().clone()));
    }
    let is_applied = kept_copy(service, cluster).map(ApplyState::of) == Some(ApplyState::Applied);
    (!is_applied).then(|| ArrivalWait::Applied(service.key.clone()))
}

fn kept_copy<'a>(part: &'a BackendPart, cluster: &str) -> Option<&'a ClusterCopy> {
    part.copies.get(cluster).map(|copy| &**copy).filter(|copy| !copy.spec.is_removal())
}
