//! A stand-in for the scheduler and the kubelet, and the sandbox's only one.
//!
//! It registers a Node, runs no container, and reports each pod Running and Ready (a Job's pod
//! Succeeded), unless an image's name contains `broken`.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::mirror::{Mirror, Name, Update};
use towline_runtime::queue::{Next, Queue};
use towline_runtime::watch::Watcher;

pub(crate) const RUNNING: &str = "this kubelet is a stand-in: it runs no container";

struct Kubelet {
    client: Client,
    node: String,
    pods: Mutex<Mirror<Pod>>,
}

pub async fn run(client: Client, node: String) -> anyhow::Result<()> {
    register(&client, &node).await.context("registering the Node")?;
    tracing::info!(node, "{RUNNING}");
    let (kubelet, queue) = (
        Arc::new(Kubelet { client: client.clone(), node, pods: Mutex::default() }),
        Queue::default(),
    );
    let record = |event| {
        kubelet
            .pods
            .lock()
            .update(Update::from_event(event, Some))
            .into_iter()
            .for_each(|change| queue.add(change.name))
    };
    let tend = |kubelet: Arc<Kubelet>, name: Name| async move {
        let Some(pod) = kubelet.pods.lock().get(&name).cloned() else { return Next::Done };
        if found(kubelet.tend(&pod).await).is_ok() { Next::Done } else { Next::Retry }
    };
    tokio::join!(
        Watcher::default().forever(Api::<Pod>::all(client), record),
        queue.run(4, Vec::new(), &kubelet, tend)
    );
    Ok(())
}

async fn register(client: &Client, name: &str) -> Result<(), ApiError> {
    let (nodes, params) =
        (Api::<Node>::all(client.clone()), PatchParams::apply("stand-in-kubelet").force());
    let capacity = json!({"cpu": "32", "memory": "128Gi", "pods": "1000"});
    let ready = json!({"type": "Ready", "status": "True", "reason": "StandIn", "message": RUNNING});
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {"capacity": capacity, "allocatable": capacity, "conditions": [ready], "nodeInfo": {"kubeletVersion": "stand-in"}},
    });
    call(nodes.patch(name, &params, &Patch::Apply(&node))).await?;
    call(nodes.patch_status(name, &params, &Patch::Apply(&node))).await?;
    // Admission taints a new Node as not ready, and no controller here would lift that.
    call(nodes.patch(
        name,
        &PatchParams::default(),
        &Patch::Merge(json!({"spec": {"taints": null}})),
    ))
    .await
    .map(drop)
}

impl Kubelet {
    async fn tend(&self, pod: &Pod) -> Result<(), ApiError> {
        let (name, pods) = (
            pod.name_any(),
            Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default()),
        );
        if pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none()) {
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": self.node}});
            call(pods.create_subresource::<_, Value>(
                "binding",
                &name,
                &PostParams::default(),
                &binding,
            ))
            .await?;
        } else if let Some(status) = next_status(pod, Timestamp::now()) {
            let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
            call(pods.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        } else if pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
            let now = DeleteParams::default()
                .grace_period(0)
                .preconditions(Preconditions { uid: pod.uid(), resource_version: None });
            call(pods.delete(&name, &now)).await?;
        }
        Ok(())
    }
}

/// The status that the pod should have, unless it has it.
fn next_status(pod: &Pod, now: Timestamp) -> Option<Value> {
    let spec = pod.spec.as_ref()?;
    let mut images = spec
        .containers
        .iter()
        .chain(spec.init_containers.iter().flatten())
        .filter_map(|c| c.image.as_deref());
    let broken = images.any(|image| image.contains("broken"));
    let of_job = pod.owner_references().iter().any(|owner| owner.kind == "Job");
    let now = Time(now);
    let exited =
        |code| json!({"terminated": {"exitCode": code, "startedAt": now, "finishedAt": now}});
    let (phase, state) = match (broken, of_job) {
        (false, false) => ("Running", json!({"running": {"startedAt": now}})),
        (false, true) => ("Succeeded", exited(0)),
        (true, true) => ("Failed", exited(1)),
        (true, false) => (
            "Pending",
            json!({"waiting": {"reason": "ImagePullBackOff", "message": "the image's name contains \"broken\""}}),
        ),
    };
    let status = pod.status.clone().unwrap_or_default();
    let ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
    if ended || status.phase.as_deref() == Some(phase) && status.container_statuses.is_some() {
        return None;
    }
    let ready = phase == "Running";
    let condition = |kind, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let container = |c: &k8s_openapi::api::core::v1::Container| json!({"name": c.name, "image": c.image, "imageID": "", "ready": ready, "started": ready, "restartCount": 0, "state": state});
    Some(json!({
        "phase": phase,
        "startTime": now,
        "conditions": [condition("PodScheduled", true), condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": spec.containers.iter().map(container).collect::<Vec<_>>(),
    }))
}
