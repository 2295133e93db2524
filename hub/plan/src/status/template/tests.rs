use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::work::CopyState::{self, Healthy, RollingOut};

use crate::testing::{World, deployment, divided, on, seeded};

fn placed(api_version: &str, kind: &str, spec: Value, placement: Value) -> World {
    let template = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": "x", "generation": 2}, "spec": spec});
    let mut world = World::of(template, &["a", "b"]);
    world.place(placement);
    world
}

fn report(world: &mut World, cluster: &str, state: CopyState, status: Value) {
    world.report(cluster, state);
    Arc::make_mut(world.situation.copies.get_mut(cluster).unwrap()).observed_mut().status =
        Some(status.into());
}

/// Stores the patch, checks that no other is due, and returns the status.
fn written(world: &mut World) -> Value {
    let mut status: Value =
        serde_json::from_str(world.template().status.as_ref().unwrap()).unwrap();
    for (field, value) in
        world.sum_up().template_status.iter().flat_map(|(_, patch)| patch.as_object().unwrap())
    {
        status[field] = value.clone();
    }
    world.template().status = Some(status.to_string().into());
    assert_eq!(world.sum_up().template_status, None);
    status
}

fn merged(api_version: &str, kind: &str, spec: Value, statuses: [Value; 2]) -> Value {
    let mut world = placed(api_version, kind, spec, divided(&[]));
    for (cluster, status) in ["a", "b"].into_iter().zip(statuses) {
        if world.situation.copies.contains_key(cluster) {
            report(&mut world, cluster, Healthy, status);
        }
    }
    written(&mut world)
}

fn counts(all: i64, updated: i64, available: i64) -> Value {
    json!({"replicas": all, "updatedReplicas": updated, "readyReplicas": available, "availableReplicas": available})
}

fn brief(status: &Value) -> [i64; 4] {
    ["observedGeneration", "replicas", "updatedReplicas", "availableReplicas"]
        .map(|field| number(&status[field]))
}

#[test]
fn divided_counts_are_summed_and_duplicated_ones_are_the_least_advanced() {
    for kind in ["Deployment", "StatefulSet"] {
        let mut world = placed("apps/v1", kind, json!({"replicas": 4}), divided(&[]));
        report(&mut world, "a", Healthy, counts(2, 2, 2));
        assert_eq!(brief(&written(&mut world)), [0, 2, 2, 2], "b has not answered");
        report(&mut world, "b", RollingOut, counts(3, 1, 1));
        assert_eq!(brief(&written(&mut world)), [2, 5, 3, 3]);

        let mut world = placed("apps/v1", kind, json!({"replicas": 4}), on(&["a", "b"]));
        report(&mut world, "a", Healthy, counts(4, 4, 4));
        report(&mut world, "b", RollingOut, counts(5, 1, 3));
        assert_eq!(brief(&written(&mut world)), [2, 5, 1, 3]);
        report(&mut world, "b", Healthy, counts(1, 1, 1));
        assert_eq!(brief(&written(&mut world)), [2, 4, 4, 4], "b's count was overridden");
        world.set_trouble("a", Some("silent"));
        assert_eq!(brief(&written(&mut world)), [2, 4, 0, 0]);
    }
}

#[test]
fn a_workload_that_runs_as_written_is_done_even_without_a_policy() {
    let mut world = placed("apps/v1", "Deployment", json!({"replicas": 4}), on(&["a"]));
    report(&mut world, "a", Healthy, counts(4, 4, 4));
    world.situation.policies.clear();
    world.settle();
    assert_eq!(brief(&written(&mut world)), [2, 4, 4, 4]);
    world.template().content_hash = "edited".into();
    assert_eq!(brief(&written(&mut world))[0], 1);
}

#[test]
fn plain_sums_and_merges_are_karmadas() {
    let twice = |status: Value| [status.clone(), status];
    for (api_version, kind, fields) in [
        ("apps/v1", "ReplicaSet", &["replicas", "readyReplicas", "availableReplicas"][..]),
        (
            "apps/v1",
            "DaemonSet",
            &[
                "currentNumberScheduled",
                "desiredNumberScheduled",
                "updatedNumberScheduled",
                "numberReady",
                "numberAvailable",
                "numberUnavailable",
                "numberMisscheduled",
            ],
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            &["currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed"],
        ),
        ("autoscaling/v2", "HorizontalPodAutoscaler", &["currentReplicas", "desiredReplicas"]),
    ] {
        let status = merged(
            api_version,
            kind,
            if kind == "ReplicaSet" { json!({"replicas": 4}) } else { json!({}) },
            twice(fields.iter().map(|field| (*field, 2)).collect()),
        );
        assert!(fields.iter().all(|field| status[field] == 4), "{kind}: {status}");
    }
    let budget = merged(
        "policy/v1",
        "PodDisruptionBudget",
        json!({}),
        twice(json!({"disruptedPods": {"p": "t"}})),
    );
    assert_eq!(budget["disruptedPods"], json!({"a/p": "t", "b/p": "t"}));

    let balancer = |ips: &[&str]| json!({"loadBalancer": {"ingress": ips.iter().map(|ip| json!({"ip": ip})).collect::<Value>()}});
    for (api_version, kind) in [("v1", "Service"), ("networking.k8s.io/v1", "Ingress")] {
        assert_eq!(
            merged(
                api_version,
                kind,
                json!({"type": "LoadBalancer"}),
                [balancer(&["2", "3"]), balancer(&["1", "2"])]
            ),
            balancer(&["1", "2", "3"])
        );
        let mut half = placed(api_version, kind, json!({"type": "LoadBalancer"}), json!({}));
        report(&mut half, "a", Healthy, balancer(&["1"]));
        assert_eq!(written(&mut half), Value::Null);
    }

    let cron = |name, time| json!({"active": [{"name": name}], "lastScheduleTime": time, "lastSuccessfulTime": time});
    let expected = json!({"active": [{"name": "x"}, {"name": "y"}], "lastScheduleTime": "2", "lastSuccessfulTime": "2"});
    assert_eq!(
        merged("batch/v1", "CronJob", json!({}), [cron("x", "2"), cron("y", "1")]),
        expected
    );
    assert!(
        placed("example.com/v1", "Widget", json!({}), json!({})).sum_up().template_status.is_none()
    );
}

#[test]
fn the_least_advanced_phase_speaks() {
    for (kind, phases, expected) in [
        ("Pod", [Some("Running"), Some("Failed")], "Failed"),
        ("Pod", [Some("Running"), None], "Pending"),
        ("Pod", [Some("Succeeded"), Some("Running")], "Running"),
        ("PersistentVolumeClaim", [Some("Pending"), Some("Lost")], "Lost"),
        ("PersistentVolumeClaim", [Some("Bound"), Some("Pending")], "Pending"),
        ("PersistentVolumeClaim", [Some("Bound"), Some("Bound")], "Bound"),
        ("PersistentVolume", [Some("Bound"), Some("Available")], "Available"),
        ("PersistentVolume", [Some("Released"), Some("Bound")], "Bound"),
    ] {
        let mut world = placed("v1", kind, json!({}), json!({}));
        for (cluster, phase) in
            ["a", "b"].into_iter().zip(phases).filter(|(_, phase)| phase.is_some())
        {
            report(
                &mut world,
                cluster,
                Healthy,
                json!({"phase": phase, "containerStatuses": [{"ready": true}]}),
            );
        }
        let status = written(&mut world);
        assert_eq!(status["phase"], expected, "{kind} {phases:?}");
        assert!(
            kind != "Pod"
                || status["containerStatuses"].as_array().unwrap().len()
                    == phases.iter().flatten().count()
        );
    }
}

#[test]
fn a_job_is_complete_when_all_are_and_failed_when_one_is() {
    let ended = |how, start, end| json!({"succeeded": 1, "startTime": start, "completionTime": end, "conditions": [{"type": how, "status": "True"}]});
    let job = |statuses| merged("batch/v1", "Job", json!({"parallelism": 2}), statuses);
    let last = |status: &Value| status["conditions"][1]["type"].clone();
    let running = json!({"active": 1, "startTime": "1"});
    assert_eq!(
        job([ended("Complete", "2", "3"), running.clone()]),
        json!({"active": 1, "succeeded": 1, "failed": 0, "startTime": "1"})
    );
    assert_eq!(last(&job([ended("Failed", "2", "3"), running])), "Failed");
    let complete = job([ended("Complete", "2", "3"), ended("Complete", "1", "4")]);
    assert_eq!(
        json!([
            last(&complete),
            complete["succeeded"],
            complete["startTime"],
            complete["completionTime"]
        ]),
        json!(["Complete", 2, "1", "4"])
    );
}

proptest! {
    #![proptest_config(seeded())]

    /// The rule is that of `kubectl rollout status`, and the API server's for a valid status.
    #[test]
    fn a_deployment_looks_done_exactly_when_its_binding_is_ready(
        is_divided: bool,
        steps in prop::collection::vec((prop::sample::select(&["a", "b"][..]), 0..5, 0..6i64, 0..3i64), 0..12),
    ) {
        let mut world = placed("apps/v1", "Deployment", json!({"replicas": 4}), if is_divided { divided(&[]) } else { json!({}) });
        for (cluster, step, count, old) in steps {
            match step {
                0 | 1 => report(&mut world, cluster, Healthy, counts(count, count, count)),
                2 => report(&mut world, cluster, RollingOut, counts(count + old, count, count)),
                3 => world.set_trouble(cluster, (old == 0).then_some("silent")),
                _ => {
                    let (generation, status) = (world.template().generation + 1, world.template().status.clone());
                    let mut edited = deployment(4);
                    edited["metadata"] = json!({"namespace": "shop", "name": "x", "generation": generation, "labels": {"edit": generation.to_string()}});
                    world.edit(edited);
                    world.template().status = status;
                    world.settle();
                }
            }
            let [observed, all, updated, available] = brief(&written(&mut world));
            let looks_done = observed >= world.template().generation && updated >= 4 && all <= updated && available >= updated;
            prop_assert_eq!(looks_done, world.status().common.is_true("Ready", world.situation.binding.as_ref().unwrap().generation()));
            prop_assert!(updated <= all && available <= all);
        }
    }
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

#[test]
fn a_partition_shows_its_old_pods_as_far_as_kubectl_allows() {
    let spec = |partition| json!({"replicas": 4, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
    let mut world = placed("apps/v1", "StatefulSet", spec(3), on(&["a"]));
    report(&mut world, "a", Healthy, counts(4, 1, 4));
    assert_eq!(brief(&written(&mut world)), [2, 4, 1, 4]);
    assert!(world.situation.copies["a"].may_have_old_pods());
    // Each cluster holds one pod back, and the hub must not count one that is not updated.
    let divided = merged("apps/v1", "StatefulSet", spec(1), [counts(2, 1, 2), counts(2, 1, 2)]);
    assert_eq!(brief(&divided), [2, 4, 2, 4]);
}

#[test]
fn a_budget_says_whether_a_disruption_is_allowed() {
    for (allowed, expected) in [(1, ["True", "SufficientPods"]), (0, ["False", "InsufficientPods"])]
    {
        let statuses = [json!({"disruptionsAllowed": allowed}), json!({})];
        let status = merged("policy/v1", "PodDisruptionBudget", json!({}), statuses);
        let condition = &status["conditions"][0];
        assert_eq!(condition["type"], "DisruptionAllowed");
        assert_eq!([&condition["status"], &condition["reason"]], expected);
    }
}
