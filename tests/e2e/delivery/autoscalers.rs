//! Workloads whose count a real HorizontalPodAutoscaler sets. With no metrics, it only keeps them within its bounds.

use serde_json::{Value, json};

use crate::harness::*;

fn autoscaler(ns: &str, target: &Value, min: i32, max: i32) -> Value {
    let reference = json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target["metadata"]["name"]});
    let spec = json!({"scaleTargetRef": reference, "minReplicas": min, "maxReplicas": max});
    object("autoscaling/v2", "HorizontalPodAutoscaler", ns, "app", json!({"spec": spec}))
}

#[test]
fn an_autoscaler_is_never_fought_and_the_templates_count_holds_once_it_has_gone() {
    let (fleet, ns) = (shared(), "elastic");
    let (member, copy) = (&fleet.members[0], at("deployments", ns, "app"));
    let app = with(deployment(ns, "app", 1), json!({"spec": {"replicas": null}}));
    let history = member.history(&copy);
    fleet.send(ns, &[app.clone(), autoscaler(ns, &app, 3, 6)], json!({}));
    member.until(&copy, |copy| copy["status"]["readyReplicas"] == 3);
    fleet.hub.patch(&copy, set_image("example.com/app:v2"));
    let states = history.until(|copy| copy.to_string().contains("app:v2"));
    let mut counts: Vec<_> = states.iter().map(|copy| &copy["spec"]["replicas"]).collect();
    counts.dedup();
    assert_eq!(counts, [1, 3]);
    fleet.until_ready(ns, "app-deployment");

    fleet.hub.kubectl(&format!("delete hpa app -n {ns}"));
    member.until(&copy, |copy| copy["spec"]["replicas"] == 1);
}

#[test]
fn a_takeover_scales_nothing_down_before_the_autoscaler_has_arrived() {
    let (fleet, ns) = (shared(), "adopted-elastic");
    let (member, copy) = (&fleet.members[0], at("deployments", ns, "app"));
    let guarded = with(
        restricted(ns),
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}),
    );
    member.apply(&[guarded, deployment(ns, "app", 3)]);
    let history = member.history(&copy);
    let app = with(deployment(ns, "app", 1), json!({"spec": {"replicas": null}}));
    let templates = [namespace(ns), autoscaler(ns, &app, 2, 6), app];
    let selectors = json!([{"apiVersion": "*", "kind": "*", "namespace": ns}, {"apiVersion": "v1", "kind": "Namespace", "name": ns}]);
    let taking = json!({"resourceSelectors": selectors, "conflictResolution": "Overwrite"});
    fleet
        .hub
        .apply(&[&templates[..], &[cluster_policy(ns, with(taking, on(&["member1"])))]].concat());
    fleet.until_ready(ns, "app-deployment");
    assert!(history.all().iter().all(|copy| copy["spec"]["replicas"] == 3));

    // A Namespace that is taken over keeps its own labels.
    let taken = member.until(&at("namespaces", "", ns), |taken| {
        taken["metadata"]["labels"]["towline.dev/managed"] == "true"
    });
    assert_eq!(taken["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "privileged");
    fleet.hub.delete(&at("clusterpropagationpolicies", "", ns));
}

#[test]
fn a_replacement_that_a_members_autoscaler_keeps_small_replaces_nothing() {
    let (fleet, ns) = (shared(), "capped");
    let [first, second, _] = &fleet.members;
    let (app, copy) = (deployment(ns, "app", 2), at("deployments", ns, "app"));
    fleet.hub.apply(&[namespace(ns), app.clone(), policy(ns, with(on(&BOTH), divided()))]);
    fleet.until_ready(ns, "app-deployment");
    second.apply(&[autoscaler(ns, &app, 1, 1)]);
    let before = first.uids(std::slice::from_ref(&copy));

    fleet.hub.apply(&[policy(ns, with(on(&["member2"]), divided()))]);
    let why = "it runs 1 of the 2 replicas that it must take over; an autoscaler sets the count";
    fleet.hub.until(&binding(ns, "app-deployment"), |found| message(found, "Ready").contains(why));
    assert_eq!(first.uids(std::slice::from_ref(&copy)), before);
    second.apply(&[autoscaler(ns, &app, 2, 2)]);
    first.until_gone(&copy);
}

#[test]
fn a_custom_resource_is_left_to_its_autoscaler_wherever_it_has_its_count() {
    let (fleet, ns) = (shared(), "pooled");
    let member = &fleet.members[0];
    let mut crd = definition("pooled.example.com", "Pool");
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    crd["spec"]["versions"][0]["subresources"] = json!({"scale": scale});
    fleet.hub.install(crd.clone());
    member.install(crd);
    let pool = object("pooled.example.com/v1", "Pool", ns, "app", json!({"spec": {"size": 1}}));
    let copy = at("pools.pooled.example.com", ns, "app");
    fleet.send(ns, std::slice::from_ref(&pool), json!({}));
    member.until_present(&copy);

    // The controller takes up to half a minute to learn of a new kind, so kubectl makes its write.
    member.apply(&[autoscaler(ns, &pool, 1, 6)]);
    member.kubectl(&format!("scale pools.pooled.example.com app -n {ns} --replicas=4"));
    fleet.hub.patch(&copy, json!({"spec": {"edit": 1}}));
    assert_eq!(member.until(&copy, |copy| copy["spec"]["edit"] == 1)["spec"]["size"], 4);
    member.kubectl(&format!("delete hpa app -n {ns}"));
    member.until(&copy, |copy| copy["spec"]["size"] == 1);
    fleet.hub.delete(&copy);
    fleet.until_works_are_gone(ns);
}
