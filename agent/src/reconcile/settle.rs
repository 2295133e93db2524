//! Holds back "healthy" until a workload's pods have stayed ready for a while.
//!
//! Kubernetes calls a pod ready the moment that its containers start, or pass their probes. So a crash loop is
//! ready for a second or two at each restart, which would be enough to advance a rollout, or to give up an old copy.

use std::time::Duration;

use tokio::time::Instant;

use crate::desired::{ObjectState, StoredState};
use crate::object::LiveObject;

/// How much longer an object that looks healthy has to stay so. `before` is what was stored as the pass began.
///
/// What has settled is stored, so that a restart ends no Ready. A store that is behind names another UID or
/// manifest, or none, and so only causes a wait.
pub(super) fn time_left(
    before: &StoredState,
    state: &mut ObjectState,
    live: &LiveObject,
    settle_time: Duration,
    now: Instant,
) -> Option<Duration> {
    let needed = settle_time.checked_sub(live.proven_uptime?).filter(|time| !time.is_zero())?;
    let version = live.version();
    let had_settled = before.has_waited(&before.settled, live);
    state.stored.settled = Some(String::new());
    state.healthy_since.take_if(|(seen, _)| *seen != version || !live.is_healthy());
    if !live.is_healthy() {
        return None;
    }
    let (_, since) = state.healthy_since.get_or_insert((version.clone(), now));
    let left = needed.saturating_sub(now - *since);
    if had_settled || left.is_zero() {
        state.stored.settled = Some(version);
        return None;
    }
    Some(left)
}

pub(super) fn message(settle_time: Duration) -> String {
    format!("its pods are ready, and must stay so for {}", humantime::format_duration(settle_time))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::reconcile::testing::{applied, id_of, manifest, with};

    fn deployment(spec: &Value, is_available: bool) -> LiveObject {
        let available = i32::from(is_available);
        let status = json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": available});
        let manifest = manifest("apps/v1", "Deployment", json!({"spec": spec}));
        LiveObject::new(&id_of(&manifest), &with(applied(&manifest), json!({"status": status})))
    }

    /// The seconds left to wait at each second, given whether the one pod is available then.
    fn waits(state: &mut ObjectState, spec: Value, seen: &[(u64, bool)]) -> Vec<Option<u64>> {
        let began = Instant::now();
        let pass = |&(second, is_available): &(u64, bool)| {
            let (before, live) = (state.stored.clone(), deployment(&spec, is_available));
            let now = began + Duration::from_secs(second);
            time_left(&before, state, &live, Duration::from_secs(10), now).map(|t| t.as_secs())
        };
        seen.iter().map(pass).collect()
    }

    fn restarted(state: ObjectState) -> ObjectState {
        ObjectState { stored: state.stored, ..ObjectState::default() }
    }

    #[test]
    fn each_crash_starts_the_wait_again() {
        let seen =
            [(1, true), (3, false), (12, true), (21, true), (22, true), (23, false), (24, true)];
        assert_eq!(
            waits(&mut ObjectState::default(), json!({}), &seen),
            [Some(10), None, Some(10), Some(1), None, None, Some(10)]
        );
    }

    #[test]
    fn a_restart_of_the_agent_neither_ends_health_nor_skips_the_wait() {
        let edited = json!({"replicas": 1});
        for (stored_at, spec, wait) in
            [(10, json!({}), None), (5, json!({}), Some(10)), (10, edited, Some(10))]
        {
            let mut state = ObjectState::default();
            waits(&mut state, json!({}), &[(0, true), (stored_at, true)]);
            assert_eq!(waits(&mut restarted(state), spec, &[(0, true)]), [wait]);
        }
    }

    #[test]
    fn an_upgrade_of_the_agent_ends_no_health() {
        let (live, mut state) = (deployment(&json!({}), true), ObjectState::default());
        state.stored.uid = live.uid;
        state.stored.set_applied(&live.manifest_id);
        assert_eq!(waits(&mut state, json!({}), &[(0, true), (1, true)]), [None, None]);
    }

    #[test]
    fn what_kubernetes_has_waited_for_is_not_waited_for_again() {
        for (spec, wait) in [
            (json!({"minReadySeconds": 4}), Some(6)),
            (json!({"minReadySeconds": 10}), None),
            (json!({"replicas": 0}), None),
        ] {
            assert_eq!(waits(&mut ObjectState::default(), spec, &[(0, true)]), [wait]);
        }
    }
}
