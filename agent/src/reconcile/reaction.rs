//! Holds back "healthy" after an edit, for a kind whose status does not say which generation it is about.
//!
//! Such a status is the old revision's until the controller reacts, and would let a rollout go on.

use std::time::Duration;

use tokio::time::Instant;

use crate::desired::{ObjectState, StoredState};
use crate::object::LiveObject;

const REACTION_TIME: Duration = Duration::from_secs(10);
pub(super) const MESSAGE: &str =
    "its status may be from before this change, so its controller is given 10s to react";

/// How much longer its status does not count. `before` is what was stored as the pass began.
pub(super) fn time_left(
    before: &StoredState,
    state: &mut ObjectState,
    live: &LiveObject,
    now: Instant,
) -> Option<Duration> {
    let may_be_outdated = live.status_may_be_outdated?;
    let version = live.version();
    let had_reacted = before.has_waited(&before.reacted, live);
    state.edited_at.take_if(|(seen, _)| *seen != version);
    let (_, since) = state.edited_at.get_or_insert((version.clone(), now));
    let left = REACTION_TIME.saturating_sub(now - *since);
    let is_over = had_reacted || !may_be_outdated || left.is_zero();
    state.stored.reacted = Some(if is_over { version } else { String::new() });
    (!is_over).then_some(left)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use towline_proto::v1::ObjectId;

    use super::*;
    use crate::ownership::MANIFEST_ANNOTATION;

    fn database(generation: i64, status: Value) -> LiveObject {
        let id = ObjectId {
            group: "example.com".into(),
            kind: "Database".into(),
            ..ObjectId::default()
        };
        let annotations = json!({MANIFEST_ANNOTATION: format!("manifest{generation}")});
        let metadata = json!({"uid": "one", "generation": generation, "annotations": annotations});
        LiveObject::new(&id, &json!({"metadata": metadata, "status": status}))
    }

    fn seconds_left(state: &mut ObjectState, live: &LiveObject, now: Instant) -> Option<u64> {
        time_left(&state.stored.clone(), state, live, now).map(|left| left.as_secs())
    }

    #[test]
    fn an_old_ready_counts_only_once_the_controller_has_had_time() {
        let ready = || json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut state = ObjectState::default();
        assert_eq!(seconds_left(&mut state, &database(1, ready()), at(0)), None);

        let edited = database(2, ready());
        assert_eq!(seconds_left(&mut state, &edited, at(1)), Some(10));
        assert_eq!(seconds_left(&mut state, &edited, at(4)), Some(7));
        let mut restarted = ObjectState { stored: state.stored.clone(), ..ObjectState::default() };
        assert_eq!(seconds_left(&mut restarted, &edited, at(5)), Some(10));
        assert_eq!(seconds_left(&mut state, &edited, at(11)), None);
        let mut restarted = ObjectState { stored: state.stored.clone(), ..ObjectState::default() };
        assert_eq!(seconds_left(&mut restarted, &edited, at(12)), None);
    }

    #[test]
    fn a_status_that_names_its_generation_or_says_nothing_is_not_waited_for() {
        for status in [json!({"observedGeneration": 2}), Value::Null] {
            let live = database(2, status);
            assert_eq!(seconds_left(&mut ObjectState::default(), &live, Instant::now()), None);
        }
    }
}
