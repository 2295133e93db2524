//! A stand-in for the scheduler and the kubelet.
//!
//! It registers a Node, runs no container, and reports each pod Running and Ready (a Job's pod
//! Succeeded), unless an image's name contains `broken`.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use towline_kube::api::{ApiError, call, found};
use towline_kube::cache::{Cache, Name, Update};
use towline_kube::queue::{Next, Queue};
use towline_kube::watch::Watcher;

pub(crate) const RUNNING: &str = "this kubelet is a stand-in: it runs no container";

struct Kubelet {
    client: Client,
    node: String,
    pods: Mutex<Cache<Pod>>,
}

pub async fn run(client: Client, node: String) -> anyhow::Result<()> {
    register(&client, &node).await.context("registering the Node")?;
    tracing::info!(node, "{RUNNING}");
    let kubelet = Arc::new(Kubelet { client: client.clone(), node, pods: Mutex::default() });
    let queue = Queue::default();
    let record = |event| {
        for change in kubelet.pods.lock().update(Update::from_event(event, Some)) {
            queue.add(change.name);
        }
    };
    let reconcile = |kubelet: Arc<Kubelet>, name: Name| async move {
        let Some(pod) = kubelet.pods.lock().get(&name).cloned() else { return Next::Done };
        if found(kubelet.reconcile(&pod).await).is_ok() { Next::Done } else { Next::Retry }
    };
    tokio::join!(
        Watcher::default().forever(Api::<Pod>::all(client), record),
        queue.run(4, Vec::new(), &kubelet, reconcile)
    );
    Ok(())
}

async fn register(client: &Client, name: &str) -> Result<(), ApiError> {
    let nodes = Api::<Node>::all(client.clone());
    let params = PatchParams::apply("stand-in-kubelet").force();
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
    let untaint = Patch::Merge(json!({"spec": {"taints": null}}));
    call(nodes.patch(name, &PatchParams::default(), &untaint)).await.map(drop)
}

impl Kubelet {
    /// Takes the next step for a pod: binds it, sets its status, or finishes its deletion.
    async fn reconcile(&self, pod: &Pod) -> Result<(), ApiError> {
        let name = pod.name_any();
        let pods =
            Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        if pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none()) {
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": self.node}});
            let params = PostParams::default();
            call(pods.create_subresource::<_, Value>("binding", &name, &params, &binding)).await?;
        } else if let Some(status) = next_status(pod, Timestamp::now()) {
            let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
            call(pods.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        } else if pod.metadata.deletion_timestamp.is_some() {
            // Even with no grace left: an API server that is killed may mark a pod so, and not remove it.
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let now = DeleteParams::default().grace_period(0).preconditions(same_pod);
            call(pods.delete(&name, &now)).await?;
        }
        Ok(())
    }
}

/// The status that the pod should have, unless it has it.
fn next_status(pod: &Pod, now: Timestamp) -> Option<Value> {
    let spec = pod.spec.as_ref()?;
    let mut containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let broken = containers.any(is_broken);
    let of_job = pod.owner_references().iter().any(|owner| owner.kind == "Job");
    let now = Time(now);
    let exited =
        |code| json!({"terminated": {"exitCode": code, "startedAt": now, "finishedAt": now}});
    let (phase, state) = match (broken, of_job) {
        (false, false) => ("Running", json!({"running": {"startedAt": now}})),
        (false, true) => ("Succeeded", exited(0)),
        (true, true) => ("Failed", exited(1)),
        (true, false) => ("Pending", Value::Null),
    };
    let status = pod.status.clone().unwrap_or_default();
    let ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
    if ended || status.phase.as_deref() == Some(phase) && status.container_statuses.is_some() {
        return None;
    }
    let ready = phase == "Running";
    let condition = |kind, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let container = |c: &Container| {
        let state = if phase == "Pending" { waiting(c) } else { state.clone() };
        json!({"name": c.name, "image": c.image, "imageID": "", "ready": ready, "started": ready, "restartCount": 0, "state": state})
    };
    Some(json!({
        "phase": phase,
        "startTime": now,
        "conditions": [condition("PodScheduled", true), condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": spec.containers.iter().map(container).collect::<Vec<_>>(),
        "initContainerStatuses": spec.init_containers.iter().flatten().filter(|c| is_broken(c)).map(container).collect::<Vec<_>>(),
    }))
}

fn is_broken(container: &Container) -> bool {
    container.image.as_ref().is_some_and(|image| image.contains("broken"))
}

/// What a real kubelet says of a container in a pod that lacks an image.
fn waiting(container: &Container) -> Value {
    if !is_broken(container) {
        return json!({"waiting": {"reason": "ContainerCreating"}});
    }
    let message = format!("Back-off pulling image {}", json!(container.image));
    json!({"waiting": {"reason": "ImagePullBackOff", "message": message}})
}
