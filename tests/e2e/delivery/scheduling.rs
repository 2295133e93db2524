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
fn the_spread_example_takes_two_providers_and_two_feeds_and_says_when_it_no_longer_has_them() {
    let (fleet, ns) = (exclusive(), "ticketing");
    let describe = |name, zones: Value, feed: Value| {
        let labels = json!({"example.com/power-feed": feed});
        fleet.hub.patch(
            &at("clusters", "", name),
            json!({"metadata": {"labels": labels}, "spec": {"zones": zones}}),
        );
    };
    describe("member1", json!(["z1"]), "north".into());
    describe("member2", json!(["z2"]), "north".into());
    describe("member3", json!(["z2", "z3"]), "south".into());
    fleet.hub.kubectl("apply -f deploy/examples/spread.yaml");
    fleet.until_replicas(ns, "gate", json!([1, null, 1]));

    describe("member3", json!(["z2", "z3"]), "north".into());
    let unmet = fleet.hub.until(&binding(ns, "gate-deployment"), reason_is("Ready", "SpreadUnmet"));
    assert_has(message(&unmet, "Ready"), "in 1 group by the label example.com/power-feed");
    describe("member2", json!(["z2"]), "south".into());
    fleet.until_replicas(ns, "gate", json!([1, 1, null]));

    fleet.hub.kubectl("-n ticketing delete deployment gate");
    fleet.hub.until_gone(&binding(ns, "gate-deployment"));
    ALL.into_iter().for_each(|name| describe(name, Value::Null, Value::Null));
}

#[test]
fn the_workload_affinity_example_keeps_a_pair_together_and_the_brokers_apart() {
    let (fleet, ns) = (shared(), "orders");
    let example = "deploy/examples/workload-affinity.yaml";
    let cluster_of = |name: &str| {
        let binding = fleet.until_ready(ns, &format!("{name}-deployment"));
        assert_eq!(binding["spec"]["clusters"].as_array().unwrap().len(), 1);
        binding["spec"]["clusters"][0]["name"].as_str().unwrap().to_owned()
    };
    fleet.hub.kubectl(&format!("apply -f {example}"));
    assert_eq!(cluster_of("api"), cluster_of("cache"));
    let taken = cluster_of("broker-a");
    assert_ne!(cluster_of("broker-b"), taken);

    // Two more brokers come at once, and only one cluster is left.
    let broker = |name| {
        with(deployment(ns, name, 1), json!({"metadata": {"labels": {"quorum": "brokers"}}}))
    };
    fleet.hub.apply(&[broker("broker-c"), broker("broker-d")]);
    let waiting = eventually(|| {
        let is_waiting = |name: &&str| {
            reason_is("Ready", "NoClusterFit")(
                &fleet.hub.get(&binding(ns, &format!("{name}-deployment"))),
            )
        };
        ["broker-c", "broker-d"].into_iter().find(is_waiting).ok_or("neither waits".into())
    });
    let explained = fleet.towline(&["explain", &format!("deployment/{waiting}"), "-n", ns]);
    assert_has(
        &String::from_utf8_lossy(&explained.stdout),
        "it has Deployment orders/broker-a, which workloadAffinity keeps this one away from",
    );

    let leaving = tempfile::NamedTempFile::new().unwrap();
    let unlabelled = json!({"metadata": {"labels": {"quorum": "other"}}});
    std::fs::write(&leaving, with(deployment(ns, "broker-a", 1), unlabelled).to_string()).unwrap();
    let previewed = fleet.run(&format!("preview -f {}", leaving.path().display()));
    assert_has(&previewed, waiting);

    fleet.hub.delete(&at("deployments", ns, "broker-a"));
    assert_eq!(cluster_of(waiting), taken);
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
