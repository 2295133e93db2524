//! Pods and Events as Kubernetes writes them, and the cause that is found in them.

mod owners;
mod pods;
mod reports;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::evidence::{Evidence, Kept, Table, Workload};

/// Stands for what must never leave the member.
const SECRET: &str = "hunter2";

/// The tests look at second 3600.
fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn metadata(uid: &str, owner: &str) -> Value {
    json!({"uid": uid, "creationTimestamp": at(0), "ownerReferences": [{"uid": owner, "controller": true}]})
}

/// The pod `pod` of the workload `app`, with this status of its one container.
fn pod(mut container: Value) -> Value {
    container["name"] = "web".into();
    json!({
        "kind": "Pod",
        "metadata": metadata("pod", "app"),
        "spec": {"restartPolicy": "Always", "containers": [{"name": "web", "image": "example.com/web:2"}]},
        "status": {"phase": "Running", "containerStatuses": [container]},
    })
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"restartCount": 0, "state": {"waiting": {"reason": reason, "message": message}}})
}

fn ended(reason: &str, code: i64) -> Value {
    json!({"terminated": {"reason": reason, "exitCode": code, "message": SECRET, "finishedAt": at(3580)}})
}

fn backing_off(restarts: i64, last: Value) -> Value {
    let message = "back-off 40s restarting failed container=web pod=web-5d8f-x2v7q_shop(3f1c)";
    let state = json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}});
    json!({"restartCount": restarts, "state": state, "lastState": last})
}

fn event(about: &str, second: i64, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Event",
        "metadata": {"uid": format!("{about} {second} {message}")},
        "involvedObject": {"uid": about, "fieldPath": "spec.containers{web}"},
        "reason": reason,
        "message": message,
        "lastTimestamp": at(second),
        "eventTime": null,
    })
}

fn evidence(objects: &[Value]) -> Evidence {
    fn keep<V: Kept>(table: &mut Table<V>, object: &Value) {
        table.set(object["metadata"]["uid"].to_string().replace('"', ""), V::reduce(object));
    }
    let mut evidence = Evidence::default();
    for object in objects {
        match object["kind"].as_str().unwrap() {
            "Pod" => keep(&mut evidence.pods, object),
            "Event" => keep(&mut evidence.warnings, object),
            "ReplicaSet" => keep(&mut evidence.replica_sets, object),
            _ => keep(&mut evidence.deployments, object),
        }
    }
    evidence
}

/// Empty if there is no cause.
fn cause_for(workload: &Workload, objects: &[Value]) -> String {
    let cause = evidence(objects).findings(at(3600)).worst(workload);
    let text = cause.map(|cause| cause.in_full()).unwrap_or_default();
    assert!(!text.contains(SECRET), "{text}");
    text
}

fn app() -> Workload {
    Workload { uid: "app".into(), ..Workload::default() }
}

fn cause(objects: &[Value]) -> String {
    cause_for(&app(), objects)
}
