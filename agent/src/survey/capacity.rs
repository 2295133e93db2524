//! What the member's nodes offer, and what its pods ask for.
//!
//! Pods are added up as they come and go. Nothing is kept of any one, so memory does not grow with
//! their number.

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
use towline_proto::MAX_RESOURCES;
use towline_proto::v1::{Capacity, Survey};
use towline_quantity::{Quantities, Resources};

const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const PAGE_SIZE: u32 = 100;
/// The least time between two reports.
const SPACING: Duration = Duration::from_secs(2);
/// A pod that was resized takes away another amount than it added, so all are counted again.
const RECOUNT_AFTER: Duration = Duration::from_secs(600);

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Quantities,
    conditions: Vec<NodeCondition>,
}

#[derive(Deserialize)]
struct NodeCondition {
    r#type: String,
    status: String,
}

#[derive(Default)]
struct Tally {
    /// Whether each is ready, and what it offers.
    nodes: Mutex<Cache<(bool, Resources)>>,
    /// `None` until they are counted.
    allocated: Mutex<Option<Resources>>,
    allocating: Mutex<Option<Resources>>,
    changed: Notify,
}

pub(super) async fn follow(client: &Client, survey: &watch::Sender<Survey>) {
    let tally = Tally::default();
    let all = |resource| Api::<Raw>::all_with(client.clone(), &resource);
    let nodes = all(ApiResource::erase::<Node>(&()));
    let pods = all(ApiResource::erase::<Pod>(&()));
    let note_node = |event| {
        tally.nodes.lock().update(Update::from_event(event, |node: Raw| {
            let status: NodeStatus = node.field("status").ok()?;
            let ready = status.conditions.iter().any(|c| c.r#type == "Ready" && c.status == "True");
            Some((ready, Resources::parse(&status.allocatable)))
        }));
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

fn requests(pod: &Raw) -> Resources {
    pod.field::<PodSpec>("spec").unwrap_or_default().requests().with_slot()
}

impl Tally {
    fn sum(&self) -> Option<Capacity> {
        let allocated = self.allocated.lock().clone()?;
        let allocating = self.allocating.lock().clone()?;
        let nodes = self.nodes.lock();
        let mut capacity = Capacity::default();
        let mut allocatable = Resources::default();
        for (ready, offered) in nodes.iter().map(|(_, node)| &**node) {
            capacity.nodes += 1;
            capacity.ready_nodes += u32::from(*ready);
            allocatable.add(offered);
        }
        let bounded = |resources: Resources| resources.quantities().into_iter().take(MAX_RESOURCES);
        capacity.allocatable = bounded(allocatable).collect();
        capacity.allocated = bounded(allocated).collect();
        capacity.allocating = bounded(allocating).collect();
        nodes.is_listed().then_some(capacity)
    }

    async fn count(&self, pods: &Api<Raw>, selector: &str, total: &Mutex<Option<Resources>>) {
        let fields = format!("{UNFINISHED},{selector}");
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
        total: &Mutex<Option<Resources>>,
    ) -> Result<(), ApiError> {
        let mut sum = Resources::default();
        let mut params = ListParams::default().fields(fields).limit(PAGE_SIZE);
        let version = loop {
            let page = call(pods.list(&params)).await?;
            for pod in &page.items {
                sum.add(&requests(pod));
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
                (WatchEvent::Added(pod), Some(total)) => total.add(&requests(&pod)),
                (WatchEvent::Deleted(pod), Some(total)) => total.subtract(&requests(&pod)),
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
