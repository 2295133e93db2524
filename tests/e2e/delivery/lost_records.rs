//! The agent keeps what running pods need, where the hub has lost its record of them.

use serde_json::{Value, json};

use super::applications::{forget, governing, place, until_on, with_dependencies};
use crate::harness::*;

#[test]
fn a_move_leaves_a_service_with_a_workload_whose_work_was_lost_or_that_was_released() {
    let (fleet, [lost, released]) = (exclusive(), ["lost-work", "released-first"]);
    let first = &fleet.members[0];
    let objects = |ns| [deployment(ns, "app", 1), service(ns, "app"), deployment(ns, "other", 1)];
    let kept = [lost, released].map(|ns| [at("deployments", ns, "app"), at("services", ns, "app")]);
    for ns in [lost, released] {
        place(&fleet, ns, &objects(ns), on(&["member1"]));
    }
    let before = first.uids(kept.as_flattened());
    let hub_only = json!({"metadata": {"labels": {"towline.dev/hub-only": "true"}}});
    fleet.hub.patch(&at("deployments", released, "app"), hub_only);
    fleet.until_work("member1", "Deployment", released, "app", Value::is_null);

    // The Service's Work is the hub's only record of the release.
    fleet.stop("hub");
    fleet.hub.delete(&ref_to("works", &fleet.work("member1", "Service", released, "app")));
    fleet.hub.delete(&ref_to("works", &fleet.work("member1", "Deployment", lost, "app")));
    fleet.hub.apply(&[governing(lost, &objects(lost), on(&["member2"]))]);
    fleet.start("hub");
    fleet.until_work("member1", "Service", released, "app", is_ready);
    fleet.hub.apply(&[governing(released, &objects(released), on(&["member2"]))]);
    for ns in [lost, released] {
        until_on(&fleet, &at("deployments", ns, "other"), [false, true, false]);
        fleet.until_work("member1", "Service", ns, "app", Value::is_null);
    }
    assert_eq!(first.uids(kept.as_flattened()), before);
    eventually(|| match fleet.run("explain cluster/member1") {
        text if text.contains("lost-work/app, which Towline no longer manages") => Ok(()),
        text => Err(text),
    });

    for ns in [lost, released] {
        forget(&fleet, ns);
        first.delete(&at("namespaces", "", ns));
    }
    kept.as_flattened().iter().for_each(|object| first.until_gone(object));
}

#[test]
fn a_move_leaves_what_a_released_workload_mentions_unless_that_has_ended() {
    let (fleet, ns) = (exclusive(), "mentioned");
    let first = &fleet.members[0];
    let mentioning = |workload, name: &str| {
        with_container(workload, json!({"env": [{"name": "LOADS", "value": name}]}))
    };
    let released = [
        mentioning(deployment(ns, "app", 1), "in-use"),
        mentioning(job(ns, "once", json!({})), "spent"),
    ];
    let its_own = json!({"metadata": {"name": "released"}});
    let its_policy = with(governing(ns, &released, on(&["member1"])), its_own);
    let moving = [deployment(ns, "other", 1), config_map(ns, "in-use"), config_map(ns, "spent")];
    place(&fleet, ns, &moving, on(&["member1"]));
    fleet.hub.apply(&[&released[..], &[its_policy]].concat());
    let kept =
        [at("deployments", ns, "app"), at("jobs", ns, "once"), at("configmaps", ns, "in-use")];
    first.until(&kept[0], Value::is_object);
    first.until(&kept[1], |job| job["status"]["completionTime"].is_string());
    let before = first.uids(&kept);

    let hub_only = json!({"metadata": {"labels": {"towline.dev/hub-only": "true"}}});
    for (workload, kind, name) in [(&kept[0], "Deployment", "app"), (&kept[1], "Job", "once")] {
        fleet.hub.patch(workload, hub_only.clone());
        fleet.until_work("member1", kind, ns, name, Value::is_null);
    }
    fleet.hub.apply(&[governing(ns, &moving, on(&["member2"]))]);
    until_on(&fleet, &at("configmaps", ns, "spent"), [false, true, false]);
    fleet.until_work("member1", "ConfigMap", ns, "in-use", Value::is_null);
    assert_eq!(first.uids(&kept), before);

    forget(&fleet, ns);
    first.delete(&at("namespaces", "", ns));
    kept.iter().for_each(|object| first.until_gone(object));
}

#[test]
fn a_dependency_whose_work_was_lost_stays_for_the_old_pod_of_a_stuck_rollout() {
    let (fleet, ns) = (shared(), "old-pod");
    let first = &fleet.members[0];
    let objects = ["app", "other"].map(|name| reading(deployment(ns, name, 1), "old"));
    fleet.hub.apply(&[namespace(ns), config_map(ns, "old"), config_map(ns, "new")]);
    place(fleet, ns, &objects, with_dependencies(on(&["member1"])));
    let kept = [at("configmaps", ns, "old")];
    let before = first.uids(&kept);
    let next = reading(deployment(ns, "app", 1), "new");
    fleet.hub.apply(&[with_container(next, json!({"image": "example.com/broken:2"}))]);
    fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", "Unhealthy"));

    // That Work is the hub's only record of what the old pod uses.
    let lost = fleet.work("member1", "ConfigMap", ns, "old");
    fleet.hub.delete(&ref_to("works", &lost));
    fleet.until_work("member1", "ConfigMap", ns, "old", |work| {
        is_ready(work) && work["metadata"]["uid"] != lost["metadata"]["uid"]
    });
    fleet.hub.delete(&at("deployments", ns, "other"));
    fleet.until_work("member1", "ConfigMap", ns, "old", |work| {
        message(work, "Ready").contains("old-pod/app still uses it")
    });
    assert_eq!(first.uids(&kept), before);

    fleet.hub.apply(&[reading(deployment(ns, "app", 1), "new")]);
    first.until_gone(&kept[0]);
    forget(fleet, ns);
}

#[test]
fn a_dependency_stays_with_an_orphan_and_waits_across_a_restart_until_every_kind_was_searched() {
    let (fleet, ns) = (exclusive(), "unsearched");
    let first = &fleet.members[0];
    let objects = ["app", "other"].map(|name| reading(deployment(ns, name, 1), "conf"));
    fleet.hub.apply(&[namespace(ns), config_map(ns, "conf")]);
    place(&fleet, ns, &objects, with_dependencies(on(&["member1"])));
    let kept = [at("deployments", ns, "app"), at("configmaps", ns, "conf")];
    let before = first.uids(&kept);

    ["hub", "member1-agent"].iter().for_each(|process| fleet.stop(process));
    for (kind, name) in [("Deployment", "app"), ("ConfigMap", "conf")] {
        fleet.hub.delete(&ref_to("works", &fleet.work("member1", kind, ns, name)));
    }
    fleet.hub.apply(&[governing(ns, &objects, with_dependencies(on(&["member2"])))]);
    // The store loses only the bucket of the orphan, which the agent soon writes again.
    let hash = first.get(&kept[0])["metadata"]["annotations"]["towline.dev/object"].clone();
    let number = u8::from_str_radix(&hash.as_str().unwrap()[..2], 16).unwrap() % 8;
    let bucket = at("secrets", "towline-system", &format!("towline-store-{number}"));
    first.delete(&bucket);
    let spec = json!({"spec": {
        "group": "down.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 1,
        "service": {"namespace": ns, "name": "nothing"},
    }});
    let down = object("apiregistration.k8s.io/v1", "APIService", "", "v1.down.example.com", spec);
    let api = ref_to("apiservices.apiregistration.k8s.io", &down);
    first.apply(&[down]);
    first.until(&api, |api| condition(api, "Available")["status"] == "False");
    ["hub", "member1-agent"].iter().for_each(|process| fleet.start(process));
    let why = "cannot read the kinds of down.example.com/v1";
    fleet.until_work("member1", "ConfigMap", ns, "conf", |work| work.to_string().contains(why));

    first.until(&bucket, Value::is_object);
    fleet.stop("member1-agent");
    let logged = fleet.log("member1-agent").len();
    fleet.start("member1-agent");
    fleet.until_logged("member1-agent", logged, why);
    first.delete(&api);
    fleet.until_work("member1", "ConfigMap", ns, "conf", Value::is_null);
    until_on(&fleet, &at("deployments", ns, "other"), [false, true, false]);
    assert_eq!(first.uids(&kept), before);

    forget(&fleet, ns);
    first.delete(&at("namespaces", "", ns));
    kept.iter().for_each(|object| first.until_gone(object));
}
