//! The Events of a workload on one member, with those of its pods and of what stands between them.

use std::cmp::Reverse;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Api;
use serde::Serialize;
use towline_kube::api::ApiError;

use super::pods::Pods;
use super::tunnel::{Member, list_up_to};

const MAX_LISTED: usize = 10_000;
const MAX_EVENTS: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MemberEvent {
    /// When it last happened.
    pub time: Option<Timestamp>,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub count: i32,
    /// What it is about, such as `Pod/cart-0`.
    pub object: String,
}

/// The latest Events, newest first.
pub async fn events(member: &Member, pods: &Pods) -> Result<Vec<MemberEvent>, ApiError> {
    let api = match pods.namespace.as_str() {
        "" => Api::<Event>::all(member.client.clone()),
        namespace => Api::namespaced(member.client.clone(), namespace),
    };
    Ok(latest(list_up_to(&api, "", MAX_LISTED).await?.items, pods))
}

fn latest(mut events: Vec<Event>, pods: &Pods) -> Vec<MemberEvent> {
    events.retain(|event| {
        event.involved_object.uid.as_ref().is_some_and(|uid| pods.uids.contains(uid))
    });
    let mut events: Vec<_> = events.into_iter().map(summarise).collect();
    events.sort_by_key(|event| Reverse(event.time));
    events.truncate(MAX_EVENTS);
    events
}

/// The two Events APIs keep the time and the count in different fields.
fn summarise(event: Event) -> MemberEvent {
    let series = event.series.unwrap_or_default();
    let times = [
        series.last_observed_time.map(|time| time.0),
        event.last_timestamp.map(|time| time.0),
        event.event_time.map(|time| time.0),
        event.metadata.creation_timestamp.map(|time| time.0),
    ];
    let about = event.involved_object;
    MemberEvent {
        time: times.into_iter().flatten().next(),
        warning: event.type_.as_deref() == Some("Warning"),
        reason: event.reason.unwrap_or_default(),
        message: event.message.unwrap_or_default(),
        count: series.count.or(event.count).unwrap_or(1),
        object: format!("{}/{}", about.kind.unwrap_or_default(), about.name.unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_workloads_events_are_kept_and_the_latest_comes_first() {
        let about = |uid| json!({"kind": "Pod", "name": "cart-0", "uid": uid});
        let series = json!({"count": 7, "lastObservedTime": "2030-01-01T00:00:09.000000Z"});
        let events = json!([
            {"metadata": {}, "involvedObject": about("own"), "lastTimestamp": "2030-01-01T00:00:05Z"},
            {"metadata": {}, "involvedObject": about("own"), "series": series},
            {"metadata": {}, "involvedObject": about("another")},
        ]);
        let pods = Pods { uids: ["own".into()].into(), ..Pods::default() };
        let events = latest(serde_json::from_value(events).unwrap(), &pods);
        assert_eq!(Vec::from_iter(events.iter().map(|event| event.count)), [7, 1]);
        assert_eq!(events[0].object, "Pod/cart-0");
    }
}
