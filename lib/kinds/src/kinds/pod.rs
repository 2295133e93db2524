//! Bare Pods.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::aggregate::Statuses;
use crate::facts::{Facts, Hazard};
use crate::health::{Health, condition_is, wait_for};
use crate::interpreter::Interpreter;
use crate::json::{remove, remove_if_empty, retain};
use crate::managed::Written;

const CONTAINER_FIELDS: [&str; 5] = ["name", "image", "ready", "restartCount", "state"];

const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";

pub(super) struct Pod;

impl Interpreter for Pod {
    fn facts(&self) -> Facts {
        let hazard = Some(Hazard::MustNotRunTwice);
        Facts { pod_spec: Some("/spec"), hazard, runs_to_completion: true, ..Facts::workload() }
    }

    fn status_health(&self, pod: &Value) -> Health {
        let is_ready = condition_is(&pod["status"], "Ready", "True");
        match pod["status"]["phase"].as_str() {
            Some("Succeeded") => Health::Healthy,
            Some("Failed") => Health::Failed("the pod failed".into()),
            phase => wait_for(phase == Some("Running") && is_ready, "the pod is not ready"),
        }
    }

    /// A container's message can be the end of its log, or its command line with Secrets filled in.
    fn reportable<'a>(&self, status: &'a Value) -> Cow<'a, Value> {
        let mut status = status.clone();
        for list in ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"] {
            for container in
                status.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
            {
                for state in ["/state/terminated", "/state/waiting", "/lastState/terminated"] {
                    remove(container, state, &["message"]);
                }
            }
        }
        Cow::Owned(status)
    }

    fn has_succeeded(&self, status: &Value) -> bool {
        status["phase"] == "Succeeded"
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let summary = |container: &Value| {
            Value::from_iter(CONTAINER_FIELDS.map(|field| (field, container[field].clone())))
        };
        let containers: Value =
            statuses.merged("/containerStatuses").into_iter().map(summary).collect();
        let phase = statuses.phase(&["Failed", "Pending", "Running", "Succeeded"]);
        let truth = if statuses.is_done() && phase == "Running" { "True" } else { "False" };
        let ready = statuses.condition("Ready", truth, "", "");
        json!({"phase": phase, "containerStatuses": containers, "conditions": [ready]})
    }

    fn replicas(&self, _: &Value) -> Option<i32> {
        Some(1)
    }

    fn stamped_fields(&self) -> &'static [&'static str] {
        &[
            "imagePullSecrets",
            "nodeSelector",
            "overhead",
            "preemptionPolicy",
            "priority",
            "priorityClassName",
            "serviceAccount",
            "serviceAccountName",
            "tolerations",
        ]
    }

    fn remove_nested_stamps(&self, pod: &mut Value, template: &Value, written: &Written) {
        // Tolerations are on record only as a whole. A stamped priority shows that the usual plugins ran.
        let was_admitted = pod["spec"]["priority"] != template["spec"]["priority"];
        if was_admitted && let Some(Value::Array(all)) = pod.pointer_mut("/spec/tolerations") {
            all.retain(|toleration| !is_default_toleration(toleration));
            remove_if_empty(pod, "/spec", "tolerations");
        }
        if !written.field("metadata").field("annotations").field(LIMIT_RANGER).by_anyone() {
            remove(pod, "/metadata/annotations", &[LIMIT_RANGER]);
            remove_if_empty(pod, "/metadata", "annotations");
        }
        let Some(spec) = pod.get_mut("spec") else { return };
        let written = written.field("spec");
        retain_written_items(spec, "volumes", "name", &written);
        for list in ["containers", "initContainers"] {
            retain_written_items(spec, list, "name", &written);
            for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
            {
                let written = written.field(list).item("name", container);
                remove_container_stamps(container, &written);
            }
        }
    }
}

fn is_default_toleration(toleration: &Value) -> bool {
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].iter().any(|key| {
        *toleration
            == json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
    })
}

fn remove_container_stamps(container: &mut Value, written: &Written) {
    retain_written_items(container, "env", "name", written);
    retain_written_items(container, "volumeMounts", "mountPath", written);
    for side in ["limits", "requests"] {
        let amounts = written.field("resources").field(side);
        retain(container, &format!("/resources/{side}"), |name| amounts.field(name).by_anyone());
        remove_if_empty(container, "/resources", side);
    }
}

/// The token's volume and mounts go by their name, since a restore puts them on record as a user's.
fn retain_written_items(parent: &mut Value, list: &str, key: &str, written: &Written) {
    let is_token = |item: &Value| {
        item["name"].as_str().is_some_and(|name| name.starts_with(TOKEN_VOLUME_PREFIX))
    };
    if let Some(Value::Array(items)) = parent.get_mut(list) {
        items.retain(|item| written.field(list).item(key, item).by_anyone() && !is_token(item));
    }
    remove_if_empty(parent, "", list);
}
