//! The built-in kinds whose health or shares need more than a count of replicas.

use serde_json::{Value, json};

use crate::harness::*;

fn until_message(fleet: &Fleet, ns: &str, name: &str, part: &str) {
    fleet.hub.until(&binding(ns, name), |binding| message(binding, "Ready").contains(part));
}

#[test]
fn a_partition_that_is_reached_is_ready_and_its_old_pods_keep_what_they_need() {
    let (fleet, ns) = (shared(), "partition");
    let canary = |name| {
        let spec = json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let set = with(deployment(ns, "canary", 3), json!({"kind": "StatefulSet", "spec": spec}));
        [reading(set, name)]
    };
    let spec =
        with(with(selecting(&canary("old")), on(&["member1"])), json!({"propagateDeps": true}));
    fleet.hub.apply(&[
        namespace(ns),
        config_map(ns, "old"),
        config_map(ns, "new"),
        policy(ns, spec),
    ]);
    fleet.hub.apply(&canary("old"));
    fleet.until_ready(ns, "canary-statefulset");

    fleet.hub.apply(&canary("new"));
    fleet.hub.kubectl("-n partition rollout status sts/canary --timeout=80s");
    fleet.until_ready(ns, "canary-statefulset");
    for cluster in [&fleet.hub, &fleet.members[0]] {
        assert_eq!(cluster.get(&at("statefulsets", ns, "canary"))["status"]["updatedReplicas"], 1);
    }
    until_settled(fleet, ns);
    assert!(fleet.members[0].get(&at("configmaps", ns, "old")).is_object());
}

#[test]
fn a_claim_is_ready_while_its_class_waits_for_a_pod() {
    let (fleet, ns) = (shared(), "late-binding");
    let name = "dumps-persistentvolumeclaim";
    fleet.send(ns, &[claim(ns, "dumps")], json!({}));
    until_message(fleet, ns, name, "the member has no storage class late-binding");
    let class =
        json!({"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"});
    fleet.members[0].apply(&[object("storage.k8s.io/v1", "StorageClass", "", ns, class)]);
    fleet.run("wait pvc/dumps -n late-binding");

    let chosen = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "member1-node"}}});
    fleet.members[0].patch(&at("persistentvolumeclaims", ns, "dumps"), chosen);
    until_message(fleet, ns, name, "the claim is not bound");
}

#[test]
fn waiting_for_a_job_ends_when_the_job_does() {
    let (fleet, ns) = (shared(), "awaited-jobs");
    let jobs = [
        job(ns, "good", json!({})),
        job(ns, "podless", json!({"template": {"spec": {"serviceAccountName": "absent"}}})),
        with_container(job(ns, "bad", json!({"backoffLimit": 0})), json!({"image": "broken"})),
    ];
    fleet.send(ns, &jobs, json!({}));
    assert_has(&fleet.run("wait job/good -n awaited-jobs"), "the Job is complete");
    assert_has(&fleet.run_failing("wait job/bad -n awaited-jobs"), "the Job has failed on member1");
    assert_has(
        &fleet.run_failing("wait pp/all -n awaited-jobs"),
        "Job awaited-jobs/bad has failed",
    );
    until_message(fleet, ns, "podless-job", "the Job has no pod");
    assert_has(&fleet.run_failing("wait job/podless -n awaited-jobs --timeout=0s"), "is not Ready");
}

#[test]
fn a_divided_job_that_loses_a_cluster_completes_whether_it_had_run_or_not() {
    let (fleet, ns) = (shared(), "dropped-share");
    let batch = |name, suspend| {
        job(ns, name, json!({"completions": 4, "parallelism": 2, "suspend": suspend}))
    };
    let jobs = [batch("held", true), batch("done", false)];
    let among = |clusters| policy(ns, with(with(selecting(&jobs), divided()), on(clusters)));
    fleet.hub.apply(&[&[namespace(ns), among(&["member1", "member2"])], &jobs[..]].concat());
    assert_has(
        &fleet.run("wait pp/all -n dropped-share"),
        "the Job is suspended on member1, member2",
    );

    fleet.hub.apply(&[among(&["member2"])]);
    fleet.hub.until(&binding(ns, "held-job"), |binding| {
        message(binding, "Scheduled").contains("it stays on member1, member2")
    });
    fleet.hub.patch(&at("jobs", ns, "held"), json!({"spec": {"suspend": false}}));
    for name in ["held", "done"] {
        fleet.until_copies(&at("jobs", ns, name), "/status/succeeded", json!([null, 2, null]));
        fleet.members[0].until_gone(&at("jobs", ns, name));
        fleet.until_ready(ns, &format!("{name}-job"));
        let status = fleet.hub.get(&at("jobs", ns, name))["status"].take();
        assert!(status["succeeded"] == 4 && status["completionTime"].is_string(), "{status}");
    }
}

#[test]
fn a_request_too_large_to_hold_fits_nowhere() {
    let (fleet, ns) = (shared(), "absurd");
    let app = with_container(
        deployment(ns, "app", 3),
        json!({"resources": {"requests": {"cpu": "1e100"}}}),
    );
    let dynamic = json!({"placement": {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}});
    fleet.hub.apply(&[namespace(ns), app, policy(ns, dynamic)]);
    let bound =
        fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Scheduled", "Unschedulable"));
    assert_has(message(&bound, "Scheduled"), "room for 0 of 3 replicas");
    assert_eq!(fleet.work("member1", "Deployment", ns, "app"), Value::Null);
}
