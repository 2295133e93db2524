//! Chooses a pod's containers as kubectl does, and says what each is doing.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Debug, Clone, PartialEq)]
pub enum Containers {
    /// The one that the pod's annotation names, or else its first.
    Default,
    Named(String),
    All,
}

impl Containers {
    pub(super) fn of(&self, pod: &Pod) -> Vec<String> {
        let Some(spec) = &pod.spec else { return Vec::new() };
        let main = spec.containers.iter().map(|container| &container.name);
        let init = spec.init_containers.iter().flatten().map(|container| &container.name);
        let debug = spec.ephemeral_containers.iter().flatten().map(|container| &container.name);
        let mut all = init.chain(main.clone()).chain(debug);
        match self {
            Self::All => all.cloned().collect(),
            Self::Named(wanted) => all.filter(|name| *name == wanted).cloned().collect(),
            Self::Default => {
                let annotated = pod.annotations().get(DEFAULT_CONTAINER);
                let annotated = all.find(|name| Some(*name) == annotated);
                annotated.into_iter().chain(main).take(1).cloned().collect()
            }
        }
    }
}

/// A container's latest run.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Run {
    pub(super) restarts: i32,
    pub(super) stage: Stage,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Stage {
    /// It has never run, so it has no log. The reason is empty for an ordinary start.
    Waiting(String),
    Running,
    Stopped,
    /// It has stopped, and waits to be restarted.
    BackingOff,
}

pub(super) fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

impl Run {
    pub(super) fn of(pod: &Pod, container: &str) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let lists = [
            status.init_container_statuses,
            status.container_statuses,
            status.ephemeral_container_statuses,
        ];
        let Some(own) = lists.into_iter().flatten().flatten().find(|own| own.name == container)
        else {
            let mut conditions = status.conditions.into_iter().flatten();
            let unscheduled = conditions
                .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
            let why = status.message.or(unscheduled.and_then(|condition| condition.message));
            return Self { restarts: 0, stage: Stage::Waiting(why.unwrap_or_default()) };
        };
        let state = own.state.unwrap_or_default();
        let has_run = own.last_state.is_some_and(|last| last.terminated.is_some());
        let stage = if state.running.is_some() {
            Stage::Running
        } else if state.terminated.is_some() {
            Stage::Stopped
        } else if has_run {
            Stage::BackingOff
        } else {
            let waiting = state.waiting.unwrap_or_default();
            let is_ordinary = |why: &String| why == "ContainerCreating" || why == "PodInitializing";
            let why = waiting.reason.filter(|why| !is_ordinary(why)).into_iter();
            Stage::Waiting(Vec::from_iter(why.chain(waiting.message)).join(": "))
        };
        Self { restarts: own.restart_count, stage }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(default: &str, status: Value) -> Pod {
        let containers = json!([{"name": "proxy"}, {"name": "app"}]);
        serde_json::from_value(json!({
            "metadata": {"annotations": {DEFAULT_CONTAINER: default}},
            "spec": {"initContainers": [{"name": "setup"}], "containers": containers},
            "status": status,
        }))
        .unwrap()
    }

    #[test]
    fn containers_are_chosen_as_kubectl_does() {
        let annotated = pod("app", json!({}));
        assert_eq!(Containers::Default.of(&annotated), ["app"]);
        assert_eq!(Containers::Default.of(&pod("typo", json!({}))), ["proxy"]);
        assert_eq!(Containers::All.of(&annotated), ["setup", "proxy", "app"]);
        assert_eq!(Containers::Named("setup".into()).of(&annotated), ["setup"]);
        assert!(Containers::Named("typo".into()).of(&annotated).is_empty());
    }

    #[test]
    fn a_container_has_a_log_once_it_has_run() {
        let stage = |state: Value, last: Value| {
            let own = json!({"name": "app", "state": state, "lastState": last});
            Run::of(&pod("", json!({"containerStatuses": [own]})), "app").stage
        };
        let waiting = |reason| json!({"waiting": {"reason": reason}});
        let ended = json!({"terminated": {"exitCode": 1}});
        assert_eq!(stage(waiting("ContainerCreating"), json!({})), Stage::Waiting(String::new()));
        assert_eq!(
            stage(waiting("ErrImagePull"), json!({})),
            Stage::Waiting("ErrImagePull".into())
        );
        assert_eq!(stage(waiting("CrashLoopBackOff"), ended.clone()), Stage::BackingOff);
        assert_eq!(stage(json!({"running": {}}), ended), Stage::Running);

        let unscheduled = json!({"type": "PodScheduled", "status": "False", "message": "no room"});
        let pending = pod("", json!({"conditions": [unscheduled]}));
        assert_eq!(Run::of(&pending, "app").stage, Stage::Waiting("no room".into()));
    }
}
