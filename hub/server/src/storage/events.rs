//! Kubernetes Events, in a bounded queue behind delivery and status.
//!
//! kube's recorder would merge Events of one reason and keep only the first text, so each is created
//! directly.

use std::sync::atomic::{AtomicU64, Ordering};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use tokio::sync::mpsc;
use tokio::time::Instant;
use towline_api::keys::HUB_MANAGER;
use towline_api::status::Time;
use towline_kube::api::call;
use towline_kube::queue::{Backlog, give_way_until};
use towline_kube::rate_limit::RateLimiter;
use towline_plan::model::{EventReason, PlannedEvent, Template};
use towline_plan::pacing::{
    EVENT_RATE, LONGEST_EVENT_DELAY, OWN_EVENT_BURST, TEMPLATE_EVENT_BURST,
};

use super::kinds::Stored;
use crate::field_manager::post_params;

const CAPACITY: usize = 8192;
/// A large placement makes more Events than can be written. They leave this much room for warnings.
const KEPT_FOR_WARNINGS: usize = 2048;
const CONCURRENCY: usize = 2;

pub(crate) struct Events {
    sender: mpsc::Sender<Pending>,
    dropped: AtomicU64,
    /// By UID and reason, so that one failure which repeats hides no other.
    per_template: RateLimiter<(String, EventReason)>,
    per_own_object: RateLimiter<(String, EventReason)>,
}

pub(crate) struct EventWriter(mpsc::Receiver<Pending>);

struct Pending {
    about: ObjectReference,
    event: PlannedEvent,
    at: Timestamp,
}

pub(crate) fn channel() -> (Events, EventWriter) {
    let (sender, receiver) = mpsc::channel(CAPACITY);
    let per_template = RateLimiter::new(EVENT_RATE, TEMPLATE_EVENT_BURST);
    let per_own_object = RateLimiter::new(EVENT_RATE, OWN_EVENT_BURST);
    let events = Events { sender, dropped: AtomicU64::new(0), per_template, per_own_object };
    (events, EventWriter(receiver))
}

impl Events {
    pub(crate) fn waiting(&self) -> usize {
        CAPACITY - self.sender.capacity()
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub(crate) fn publish<T: Stored>(&self, object: &T, event: PlannedEvent) {
        let metadata = object.metadata();
        let uid = metadata.uid.clone().unwrap_or_default();
        if self.per_own_object.take(&(uid, event.reason), 1).is_err() {
            return;
        }
        let kind = T::kind_in(metadata.namespace.as_deref().unwrap_or_default());
        let about = ObjectReference {
            api_version: Some(kind.api_version()),
            kind: Some(kind.kind.into()),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            ..ObjectReference::default()
        };
        self.enqueue(about, event);
    }

    pub(crate) fn publish_on_template(&self, template: &Template, events: Vec<PlannedEvent>) {
        let key = template.key();
        for event in events {
            if self.per_template.take(&(template.uid.clone(), event.reason), 1).is_err() {
                continue;
            }
            let about = ObjectReference {
                api_version: Some(template.manifest.api_version().into()),
                kind: Some(key.kind.clone()),
                namespace: Some(key.namespace.clone()).filter(|name| !name.is_empty()),
                name: Some(key.name.clone()),
                uid: Some(template.uid.clone()),
                ..ObjectReference::default()
            };
            self.enqueue(about, event);
        }
    }

    fn enqueue(&self, about: ObjectReference, event: PlannedEvent) {
        let has_room = event.warning || self.sender.capacity() > KEPT_FOR_WARNINGS;
        if !has_room
            || self.sender.try_send(Pending { about, event, at: Timestamp::now() }).is_err()
        {
            let dropped = self.dropped.fetch_add(1, Ordering::Relaxed) + 1;
            if dropped.is_power_of_two() {
                tracing::warn!(dropped, "the Event queue is full; Events are being dropped");
            }
        }
    }
}

impl EventWriter {
    /// Writes Events for ever, giving way to the queues that are `ahead`.
    pub(crate) async fn run(self, client: &Client, ahead: Vec<Backlog>) {
        let due = futures::stream::unfold((self.0, ahead), |(mut receiver, mut ahead)| async {
            let pending = receiver.recv().await?;
            give_way_until(&mut ahead, Instant::now() + LONGEST_EVENT_DELAY).await;
            Some((pending, (receiver, ahead)))
        });
        let create = |pending: Pending| async move {
            let namespace = pending.about.namespace.as_deref().unwrap_or("default");
            let api = Api::namespaced(client.clone(), namespace);
            if let Err(error) = call(api.create(&post_params(), &pending.into_event())).await {
                tracing::debug!(%error, "an Event was not stored");
            }
        };
        due.for_each_concurrent(CONCURRENCY, create).await;
    }
}

impl Pending {
    fn into_event(self) -> Event {
        // The time in the name keeps the Events of one second in order.
        let stem: String = self.about.name.iter().flat_map(|name| name.chars()).take(200).collect();
        let name = format!("{}.{:x}", stem.trim_end_matches(['.', '-']), self.at.as_nanosecond());
        Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            involved_object: self.about,
            reason: Some(format!("{:?}", self.event.reason)),
            message: Some(self.event.message),
            type_: Some(if self.event.warning { "Warning" } else { "Normal" }.into()),
            source: Some(EventSource { component: Some(HUB_MANAGER.into()), host: None }),
            first_timestamp: Some(Time(self.at)),
            last_timestamp: Some(Time(self.at)),
            count: Some(1),
            ..Event::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_flood_of_ordinary_events_leaves_room_for_warnings() {
        let (events, _writer) = channel();
        let event = |warning| PlannedEvent {
            reason: EventReason::PhaseChanged,
            message: String::new(),
            warning,
        };
        (0..CAPACITY).for_each(|_| events.enqueue(ObjectReference::default(), event(false)));
        let before = events.waiting();
        events.enqueue(ObjectReference::default(), event(true));
        assert_eq!(events.waiting(), before + 1);
    }

    #[tokio::test(start_paused = true)]
    async fn each_template_has_its_own_allowance_for_each_reason() {
        let (events, _writer) = channel();
        let publish = |uid: &str, reason, count| {
            let metadata = json!({"name": "conf", "uid": uid});
            let template = Template::new(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            );
            let event = PlannedEvent { reason, message: String::new(), warning: true };
            events.publish_on_template(&template, vec![event; count]);
            events.waiting()
        };
        assert_eq!(publish("one", EventReason::SyncFailed, 50), 10);
        assert_eq!(publish("one", EventReason::ScheduleBindingFailed, 1), 11);
        assert_eq!(publish("two", EventReason::SyncFailed, 1), 12);
        tokio::time::advance(std::time::Duration::from_secs(61)).await;
        assert_eq!(publish("one", EventReason::SyncFailed, 50), 13);

        let event =
            PlannedEvent { reason: EventReason::SyncFailed, message: String::new(), warning: true };
        for _ in 0..50 {
            events.publish(&towline_api::cluster::Cluster::default(), event.clone());
        }
        assert_eq!(events.waiting(), 13 + 25);
    }
}
