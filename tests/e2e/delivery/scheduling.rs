//! Which clusters get a template, by what their agents report.

use serde_json::{Value, json};

use crate::harness::*;

/// Gives each member's node this many of a resource that no other test uses.
fn offer(fleet: &Fleet, resource: &str, amounts: [i32; 3]) {
    for ((name, member), amount) in ALL.into_iter().zip(&fleet.members).zip(amounts) {
        member.patch_status(
            &at("nodes", "", &format!("{name}-node")),
            json!({"allocatable": {resource: amount.to_string()}}),
        );
    }
    until_summary(fleet, "allocatable", resource, amounts);
}

fn until_summary(fleet: &Fleet, part: &str, resource: &str, amounts: [i32; 3]) {
    for (name, amount) in ALL.into_iter().zip(amounts) {
        fleet.hub.until(&at("clusters", "", name), |cluster| {
            cluster["status"]["resourceSummary"][part][resource].as_str().unwrap_or("0")
                == amount.to_string()
        });
    }
}

fn asking(ns: &str, resource: &str, replicas: i32) -> Value {
    with_container(
        deployment(ns, "app", replicas),
        json!({"resources": {"limits": {resource: "1"}}}),
    )
}

#[test]
fn the_example_falls_to_its_second_term_and_spreads_over_regions() {
    let fleet = shared();
    fleet.hub.kubectl("apply -f deploy/examples/scheduling.yaml");
    let binding = fleet.until_replicas("search", "index", json!([null, 2, 2]));
    assert_eq!(binding["status"]["schedulerObservingAffinityName"], "rented");
    assert_eq!(binding["spec"]["replicaRequirements"]["resourceRequest"], json!({"cpu": "100m"}));
}

#[test]
fn dynamic_weights_follow_free_capacity_up_down_and_to_zero() {
    let (fleet, ns, gears) = (shared(), "dynamic", "example.com/gears");
    let (template, bound) = (at("deployments", ns, "app"), binding(ns, "app-deployment"));
    offer(fleet, gears, [4, 2, 2]);
    assert_eq!(
        fleet.hub.get(&at("clusters", "", "member1"))["status"]["nodeSummary"],
        json!({"totalNum": 1, "readyNum": 1})
    );
    let dynamic = json!({"placement": {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}});
    fleet.hub.apply(&[namespace(ns), asking(ns, gears, 4), policy(ns, dynamic)]);
    fleet.until_replicas(ns, "app", json!([2, 1, 1]));
    until_summary(fleet, "allocated", gears, [2, 1, 1]);

    fleet.hub.patch(&template, scale(9));
    let short = fleet.hub.until(&bound, reason_is("Scheduled", "Unschedulable"));
    assert_eq!(
        message(&short, "Scheduled"),
        "the clusters that fit have room for 8 of 9 replicas; the last placement is kept"
    );
    offer(fleet, gears, [4, 2, 3]);
    fleet.until_replicas(ns, "app", json!([4, 2, 3]));
    fleet.hub.patch(&template, scale(0));
    fleet.until_replicas(ns, "app", json!([0, 0, 0]));
    until_summary(fleet, "allocated", gears, [0, 0, 0]);
}

#[test]
fn aggregated_replicas_overflow_and_come_back_when_asked() {
    let (fleet, ns, cogs) = (shared(), "overflow", "example.com/cogs");
    offer(fleet, cogs, [2, 3, 9]);
    let term = json!({"affinityName": "own", "clusterNames": ["member1"], "overflowAffinities": [{"affinityName": "rest"}]});
    let placement = json!({"clusterAffinities": [term], "replicaScheduling": {"replicaDivisionPreference": "Aggregated"}});
    fleet.hub.apply(&[
        namespace(ns),
        asking(ns, cogs, 4),
        policy(ns, json!({"placement": placement})),
    ]);
    fleet.until_replicas(ns, "app", json!([2, null, 2]));
    until_summary(fleet, "allocated", cogs, [2, 0, 2]);
    offer(fleet, cogs, [4, 3, 9]);
    fleet.hub.patch(
        &binding(ns, "app-deployment"),
        json!({"spec": {"rescheduleTriggeredAt": "2026-01-01T00:00:00Z"}}),
    );
    fleet.until_replicas(ns, "app", json!([4, null, null]));
}

#[test]
fn a_jobs_completions_are_divided() {
    let (fleet, ns) = (shared(), "batch");
    let batch = job(ns, "batch", json!({"parallelism": 3, "completions": 6}));
    fleet.hub.apply(&[
        namespace(ns),
        batch.clone(),
        policy(ns, with(selecting(&[batch]), divided())),
    ]);
    fleet.until_copies(&at("jobs", ns, "batch"), "/status/succeeded", json!([2, 2, 2]));
    fleet.hub.until(&at("jobs", ns, "batch"), |job| {
        job["status"]["succeeded"] == 6 && job["status"]["completionTime"].is_string()
    });
}

#[test]
fn a_cluster_that_gains_an_api_is_scheduled_for() {
    let (fleet, ns) = (shared(), "gains");
    let (crd, gear) = (
        [definition("gains.example.com", "Gear")],
        [object("gains.example.com/v1", "Gear", ns, "one", json!({}))],
    );
    fleet.hub.apply(&[namespace(ns), crd[0].clone(), policy(ns, selecting(&gear))]);
    eventually(|| fleet.hub.try_apply(&gear));
    let unplaced =
        fleet.hub.until(&binding(ns, "one-gear"), reason_is("Scheduled", "NoClusterFit"));
    assert_eq!(
        message(&unplaced, "Scheduled"),
        "0 of 3 clusters fit: 3 not serving the template's API"
    );
    fleet.members[2].apply(&crd);
    let placed = fleet.until_ready(ns, "one-gear");
    assert_eq!(placed["spec"]["clusters"], json!([{"name": "member3"}]));
    assert_has(
        message(&placed, "Scheduled"),
        "clusters left out: 2 not serving the template's API",
    );
}

#[test]
fn a_taint_keeps_away_what_is_new_and_does_not_tolerate_it() {
    let (fleet, cluster) = (exclusive(), at("clusters", "", "member3"));
    let place = |ns, spec, expected| {
        fleet.hub.apply(&[namespace(ns), deployment(ns, "app", 1), policy(ns, spec)]);
        fleet.until_replicas(ns, "app", expected);
    };
    place("taint-before", json!({}), json!([1, 1, 1]));
    fleet.hub.patch(
        &cluster,
        json!({"spec": {"taints": [{"key": "gpu", "value": "only", "effect": "NoSchedule"}]}}),
    );
    place(
        "taint-tolerated",
        json!({"placement": {"clusterTolerations": [{"key": "gpu", "operator": "Exists"}]}}),
        json!([1, 1, 1]),
    );
    place("taint-after", json!({}), json!([1, 1, null]));
    assert!(fleet.members[2].get(&at("deployments", "taint-before", "app")).is_object());
    fleet.hub.patch(&cluster, json!({"spec": {"taints": null}}));
    fleet.until_replicas("taint-after", "app", json!([1, 1, 1]));
}
