//! What the member's nodes offer, and what its pods ask for.
//!
//! Pods are added up by node as they come and go. Nothing is kept of any one, so memory does not grow
//! with their number.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ApiResource, ListParams, WatchEvent, WatchParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;
use towline_kinds::PodSpec;
use towline_kube::api::{ApiError, call};
use towline_kube::cache::{Cache, Update};
use towline_kube::raw::Raw;
use towline_kube::retry::Retry;
use towline_kube::watch::{Watcher, changes};
use towline_proto::v1::{Capacity, Survey};
use towline_quantity::Resources;

use crate::object::UNFINISHED_PODS;

use super::nodes::{Offer, Requested, capacity};

const PAGE_SIZE: u32 = 100;
/// The least time between two reports.
const SPACING: Duration = Duration::from_secs(2);
/// A pod that was resized takes away another amount than it added, so all are counted again.
const RECOUNT_AFTER: Duration = Duration::from_secs(600);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Assignment {
    node_name: String,
}

#[derive(Default)]
struct Tally {
    nodes: Mutex<Cache<Offer>>,
    /// `None` until they are counted.
    allocated: Mutex<Option<Requested>>,
    allocating: Mutex<Option<Requested>>,
    changed: Notify,
}

pub(super) async fn follow(client: &Client, survey: &watch::Sender<Survey>) {
    let tally = Tally::default();
    let all = |resource| Api::<Raw>::all_with(client.clone(), &resource);
    let nodes = all(ApiResource::erase::<Node>(&()));
    let pods = all(ApiResource::erase::<Pod>(&()));
    let note_node = |event| {
        tally.nodes.lock().update(Update::from_event(event, |node: Raw| Offer::of(&node)));
        tally.changed.notify_one();
    };
    let publish = async {
        loop {
            tally.changed.notified().await;
            let Some(capacity) = tally.sum() else { continue };
            // The hub alone judges what is worth a write: only it knows what is stored.
            survey.send_modify(|survey| survey.capacity = Some(capacity));
            sleep(SPACING).await;
        }
    };
    tokio::join!(
        Watcher::default().forever(nodes, note_node),
        tally.count(&pods, "spec.nodeName!=", &tally.allocated),
        tally.count(&pods, "spec.nodeName=", &tally.allocating),
        publish,
    );
}

/// Adds a pod's requests to those of its node, or takes them away.
fn note_pod(total: &mut Requested, pod: &Raw, change: fn(&mut Resources, &Resources)) {
    let requests = pod.field::<PodSpec>("spec").unwrap_or_default().requests();
    // It fits nowhere, so it takes no other pod's room.
    if requests.is_too_large() {
        return;
    }
    let Assignment { node_name } = pod.field("spec").unwrap_or_default();
    let mut on_node = total.remove(&node_name).unwrap_or_default();
    change(&mut on_node, &requests.with_slot());
    if on_node != Resources::default() {
        total.insert(node_name, on_node);
    }
}

impl Tally {
    fn sum(&self) -> Option<Capacity> {
        let (allocated, allocating) = (self.allocated.lock(), self.allocating.lock());
        let nodes = self.nodes.lock();
        let offers = nodes.iter().map(|(node, offer)| (node.name.as_str(), &**offer));
        let capacity = capacity(offers, allocated.as_ref()?, allocating.as_ref()?);
        nodes.is_listed().then_some(capacity)
    }

    async fn count(&self, pods: &Api<Raw>, selector: &str, total: &Mutex<Option<Requested>>) {
        let fields = format!("{UNFINISHED_PODS},{selector}");
        let mut retry = Retry::new(Duration::from_millis(500), Duration::from_secs(60));
        loop {
            match self.count_and_follow(pods, &fields, total).await {
                Ok(()) => retry.reset(),
                Err(error) => {
                    tracing::warn!(%error, "cannot count the member's pods; trying again");
                    retry.wait().await;
                }
            }
        }
    }

    /// Returns when it is time to count again.
    async fn count_and_follow(
        &self,
        pods: &Api<Raw>,
        fields: &str,
        total: &Mutex<Option<Requested>>,
    ) -> Result<(), ApiError> {
        let mut sum = Requested::new();
        let mut params = ListParams::default().fields(fields).limit(PAGE_SIZE);
        let version = loop {
            let page = call(pods.list(&params)).await?;
            for pod in &page.items {
                note_pod(&mut sum, pod, Resources::add);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break page.metadata.resource_version.unwrap_or_default();
            }
        };
        *total.lock() = Some(sum);
        self.changed.notify_one();

        let edited = Notify::new();
        let note = |event| {
            match (event, total.lock().as_mut()) {
                (WatchEvent::Added(pod), Some(total)) => note_pod(total, &pod, Resources::add),
                (WatchEvent::Deleted(pod), Some(total)) => {
                    note_pod(total, &pod, Resources::subtract)
                }
                (WatchEvent::Modified(Raw { metadata, .. }), _)
                    if metadata.generation > Some(1) && metadata.deletion_timestamp.is_none() =>
                {
                    edited.notify_one()
                }
                _ => {}
            }
            self.changed.notify_one();
        };
        let params = WatchParams::default().fields(fields);
        let recount = async {
            edited.notified().await;
            sleep(RECOUNT_AFTER).await;
        };
        tokio::select! {
            error = changes(pods, &params, version, note) => Err(error),
            () = recount => Ok(()),
        }
    }
}
