//! One pod in a row, much as `kubectl get pods` has it.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Serialize;
use towline_explain::overview::State;

#[derive(Debug, Serialize)]
pub(crate) struct PodRow {
    namespace: String,
    name: String,
    pub(crate) state: State,
    /// Such as Running or CrashLoopBackOff.
    status: String,
    node: Option<String>,
    created: Option<Time>,
    /// Init containers come first.
    containers: Vec<ContainerRow>,
}

#[derive(Debug, Serialize)]
struct ContainerRow {
    name: String,
    restarts: i32,
}

impl PodRow {
    pub(crate) fn of(pod: &Pod) -> Self {
        let spec = pod.spec.clone().unwrap_or_default();
        let status = pod.status.clone().unwrap_or_default();
        let statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
        let statuses: Vec<_> = statuses.flatten().collect();
        let containers = spec.init_containers.into_iter().flatten().chain(spec.containers);
        let containers = containers.map(|container| {
            let own = statuses.iter().find(|status| status.name == container.name);
            ContainerRow { name: container.name, restarts: own.map_or(0, |own| own.restart_count) }
        });
        let (state, status) = match pod.metadata.deletion_timestamp {
            Some(_) => (State::Leaving, "Terminating".into()),
            None => judge(&status, &statuses),
        };
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            state,
            status,
            node: spec.node_name,
            created: pod.metadata.creation_timestamp.clone(),
            containers: containers.collect(),
        }
    }
}

fn judge(status: &PodStatus, containers: &[&ContainerStatus]) -> (State, String) {
    let condition = |name: &str| status.conditions.iter().flatten().find(|one| one.type_ == name);
    let trouble = status.reason.clone().or_else(|| containers.iter().copied().find_map(trouble));
    let unscheduled = condition("PodScheduled").filter(|scheduled| scheduled.status == "False");
    let is_ready = condition("Ready").is_some_and(|ready| ready.status == "True");
    match (status.phase.as_deref().unwrap_or("Pending"), trouble) {
        ("Succeeded", _) => (State::Ready, "Completed".into()),
        ("Failed", trouble) => (State::Failed, trouble.unwrap_or("Failed".into())),
        (_, Some(trouble)) => (State::Unhealthy, trouble),
        _ if let Some(unscheduled) = unscheduled => {
            (State::Unscheduled, unscheduled.reason.clone().unwrap_or("Pending".into()))
        }
        ("Running", _) if is_ready => (State::Ready, "Running".into()),
        ("Running", _) => (State::Progressing, "Running, not ready".into()),
        (phase, _) => (State::Progressing, phase.into()),
    }
}

/// Why a container does not run, unless it is only starting or has done its work.
fn trouble(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    if let Some(ended) = state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
        return Some(ended.reason.clone().unwrap_or("Error".into()));
    }
    let reason = state.waiting.as_ref()?.reason.clone();
    reason.filter(|reason| !matches!(reason.as_str(), "ContainerCreating" | "PodInitializing"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with_container(phase: &str, list: &str, state: Value) -> Value {
        json!({"phase": phase, list: [{"name": "main", "state": state}]})
    }

    #[test]
    fn a_pod_is_called_by_what_keeps_it_from_running() {
        let waiting = |reason| json!({"waiting": {"reason": reason}});
        let ended = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason}});
        let (main, init) = ("containerStatuses", "initContainerStatuses");
        let no_node = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let ready = json!({"type": "Ready", "status": "True"});
        for (status, state, word) in [
            (json!({}), State::Progressing, "Pending"),
            (json!({"conditions": [no_node]}), State::Unscheduled, "Unschedulable"),
            (json!({"phase": "Running", "conditions": [ready]}), State::Ready, "Running"),
            (json!({"phase": "Failed", "reason": "Evicted"}), State::Failed, "Evicted"),
            (
                with_container("Pending", main, waiting("ContainerCreating")),
                State::Progressing,
                "Pending",
            ),
            (
                with_container("Pending", init, waiting("CrashLoopBackOff")),
                State::Unhealthy,
                "CrashLoopBackOff",
            ),
            (
                with_container("Running", init, ended(0, "Completed")),
                State::Progressing,
                "Running, not ready",
            ),
            (
                with_container("Running", main, ended(137, "OOMKilled")),
                State::Unhealthy,
                "OOMKilled",
            ),
            (with_container("Succeeded", main, ended(0, "Completed")), State::Ready, "Completed"),
        ] {
            let row = PodRow::of(&serde_json::from_value(json!({"status": status})).unwrap());
            assert_eq!((row.state, row.status.as_str()), (state, word));
        }
    }
}
