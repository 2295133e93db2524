//! Kubernetes Events, in a bounded queue behind delivery and status.
//!
//! kube's recorder would merge Events of one reason and keep only the first text, so each is created
//! directly.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use tokio::sync::mpsc;
use tokio::time::Instant;
use towline_api::crd::Kind;
use towline_api::status::Time;
use towline_plan::conditions::Announcement;
use towline_runtime::api::call;
use towline_runtime::queue::{Backlog, give_way_until};

use crate::store::{FIELD_MANAGER, post_params};

const CAPACITY: usize = 8192;
const CONCURRENCY: usize = 2;
const LONGEST_YIELD: Duration = Duration::from_secs(1);

pub(crate) struct Events {
    sender: mpsc::Sender<Pending>,
    dropped: AtomicU64,
}

pub(crate) struct Outbox(mpsc::Receiver<Pending>);

struct Pending {
    about: ObjectReference,
    announcement: Announcement,
    at: Timestamp,
}

pub(crate) fn channel() -> (Events, Outbox) {
    let (sender, receiver) = mpsc::channel(CAPACITY);
    (Events { sender, dropped: AtomicU64::new(0) }, Outbox(receiver))
}

impl Events {
    pub(crate) fn waiting(&self) -> usize {
        CAPACITY - self.sender.capacity()
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub(crate) fn publish(&self, kind: &Kind, object: &ObjectMeta, announcement: Announcement) {
        let about = ObjectReference {
            api_version: Some(kind.api_version()),
            kind: Some(kind.kind.into()),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            uid: object.uid.clone(),
            ..ObjectReference::default()
        };
        if self.sender.try_send(Pending { about, announcement, at: Timestamp::now() }).is_err() {
            let dropped = self.dropped.fetch_add(1, Ordering::Relaxed) + 1;
            if dropped.is_power_of_two() {
                tracing::warn!(dropped, "the Event queue is full; Events are being dropped");
            }
        }
    }
}

impl Outbox {
    pub(crate) async fn run(self, client: &Client, ahead: Vec<Backlog>) {
        let due = futures::stream::unfold((self.0, ahead), |(mut receiver, mut ahead)| async {
            let pending = receiver.recv().await?;
            give_way_until(&mut ahead, Instant::now() + LONGEST_YIELD).await;
            Some((pending, (receiver, ahead)))
        });
        let create = |pending: Pending| async move {
            let api = Api::namespaced(
                client.clone(),
                pending.about.namespace.as_deref().unwrap_or("default"),
            );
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
            reason: Some(self.announcement.reason.into()),
            message: Some(self.announcement.message),
            type_: Some(if self.announcement.warning { "Warning" } else { "Normal" }.into()),
            source: Some(EventSource { component: Some(FIELD_MANAGER.into()), host: None }),
            first_timestamp: Some(Time(self.at)),
            last_timestamp: Some(Time(self.at)),
            count: Some(1),
            ..Event::default()
        }
    }
}
