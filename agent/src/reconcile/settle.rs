//! Holds back "healthy" until pods that have no probe have stayed up.
//!
//! Kubernetes calls such a pod ready the moment that its containers start. So a crash loop is ready for a
//! second or two at each restart, which would be enough to advance a rollout, or to give up an old copy.

use std::time::Duration;

use tokio::time::Instant;
use towline_kube::queue::Next;
use towline_proto::v1::{Health, Report};

use crate::desired::ObjectState;
use crate::object::LiveObject;

/// Corrects a pass's report, and says when to look again.
pub(super) fn settle(
    report: &mut Report,
    next: Next,
    state: &mut ObjectState,
    live: &LiveObject,
    settle_time: Duration,
    now: Instant,
) -> Next {
    let needed = live.unprobed_uptime.map(|proven| settle_time.saturating_sub(proven));
    let needed = needed.unwrap_or_default();
    if !live.is_healthy() {
        state.stored.unsettled = !needed.is_zero();
        state.healthy_since = None;
    }
    if !live.is_healthy() || !state.stored.unsettled {
        return next;
    }
    let left = needed.saturating_sub(now - *state.healthy_since.get_or_insert(now));
    if left.is_zero() {
        state.stored.unsettled = false;
        return next;
    }
    if report.health() == Health::Healthy {
        report.health = Health::Progressing.into();
        let time = humantime::format_duration(settle_time);
        report.message =
            format!("a container has no readiness probe, so it must stay up for {time}");
    }
    match next {
        Next::Done => Next::After(left),
        Next::After(delay) => Next::After(delay.min(left)),
        Next::Retry => Next::Retry,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use towline_proto::v1::Outcome;

    use super::*;
    use crate::reconcile::testing::{id_of, manifest, with};

    /// What is reported at each second, given whether the one pod is available then.
    fn reported(state: &mut ObjectState, spec: Value, seen: &[(u64, bool)]) -> Vec<(bool, Next)> {
        let began = Instant::now();
        let pod = json!({"template": {"spec": {"containers": [{"name": "main"}]}}});
        let spec = with(pod, spec);
        let pass = |&(second, is_available): &(u64, bool)| {
            let available = i32::from(is_available);
            let status =
                json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": available});
            let object = manifest("apps/v1", "Deployment", json!({"spec": spec, "status": status}));
            let live = LiveObject::new(&id_of(&object), &object);
            let mut report = live.report(Outcome::Applied);
            let now = began + Duration::from_secs(second);
            let next = settle(&mut report, Next::Done, state, &live, Duration::from_secs(10), now);
            (report.health() == Health::Healthy, next)
        };
        seen.iter().map(pass).collect()
    }

    fn held_for(seconds: u64) -> (bool, Next) {
        (false, Next::After(Duration::from_secs(seconds)))
    }

    const HEALTHY: (bool, Next) = (true, Next::Done);
    const UNHEALTHY: (bool, Next) = (false, Next::Done);

    #[test]
    fn each_crash_starts_the_wait_again() {
        let seen =
            [(0, false), (1, true), (3, false), (12, true), (21, true), (22, true), (23, true)];
        assert_eq!(
            reported(&mut ObjectState::default(), json!({}), &seen),
            [UNHEALTHY, held_for(10), UNHEALTHY, held_for(10), held_for(1), HEALTHY, HEALTHY]
        );
    }

    #[test]
    fn a_restart_of_the_agent_neither_ends_health_nor_skips_the_wait() {
        for (before, after) in [(11, HEALTHY), (5, held_for(10))] {
            let mut state = ObjectState::default();
            reported(&mut state, json!({}), &[(0, false), (1, true), (before, true)]);
            let mut restarted = ObjectState { stored: state.stored, ..ObjectState::default() };
            assert_eq!(reported(&mut restarted, json!({}), &[(0, true)]), [after]);
        }
    }

    #[test]
    fn what_kubernetes_has_checked_is_not_waited_for_again() {
        let containers = |list: Value| json!({"template": {"spec": {"containers": list}}});
        let probed = json!({"readinessProbe": {}});
        let sidecar =
            json!({"template": {"spec": {"initContainers": [{"restartPolicy": "Always"}]}}});
        let init = json!({"template": {"spec": {"initContainers": [{}]}}});
        for (spec, expected) in [
            (containers(json!([probed, {"startupProbe": {}}])), HEALTHY),
            (containers(json!([probed, {"livenessProbe": {}}])), held_for(10)),
            (with(containers(json!([probed])), sidecar), held_for(10)),
            (with(containers(json!([probed])), init), HEALTHY),
            (json!({"minReadySeconds": 4}), held_for(6)),
            (json!({"minReadySeconds": 10}), HEALTHY),
            (json!({"replicas": 0}), HEALTHY),
        ] {
            let seen = [(0, false), (1, true)];
            assert_eq!(
                reported(&mut ObjectState::default(), spec.clone(), &seen)[1],
                expected,
                "{spec}"
            );
        }
    }
}
