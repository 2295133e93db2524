//! Which policy governs a template.

use serde_json::{Value, json};

use crate::harness::*;

fn named(name: &str, policy: Value) -> Value {
    with(policy, json!({"metadata": {"name": name}}))
}

fn claimed_by(name: &str) -> impl Fn(&Value) -> bool {
    move |binding| binding["spec"]["towline"]["policy"]["name"] == name && is_ready(binding)
}

#[test]
fn the_example_has_a_default_and_an_exception() {
    let fleet = shared();
    fleet.hub.kubectl("apply -f deploy/examples/matching.yaml");
    fleet.until_copies(
        &at("configmaps", "blog", "posts"),
        "/data/perPage",
        json!(["10", null, null]),
    );
    fleet.until_copies(
        &at("configmaps", "blog", "theme"),
        "/data/colour",
        json!([null, "teal", "teal"]),
    );
    fleet.hub.until(&at("clusterpropagationpolicies", "", "blog-default"), |policy| {
        is_ready(policy) && policy["status"]["matched"] == 1
    });
}

#[test]
fn a_claim_sticks_is_preempted_and_is_handed_over_without_touching_a_copy() {
    let (fleet, ns) = (shared(), "claims");
    let (app, copy, bound) =
        ([config_map(ns, "app")], at("configmaps", ns, "app"), binding(ns, "app-configmap"));
    let by_name = |name, spec| named(name, policy(ns, with(selecting(&app), spec)));
    fleet.hub.apply(&[namespace(ns), app[0].clone(), by_name("first", json!({"priority": 1}))]);
    fleet.hub.until(&bound, claimed_by("first"));
    let before = fleet.copies(&copy);

    fleet.hub.apply(&[by_name("better", json!({"priority": 3}))]);
    fleet.hub.until(
        &at("propagationpolicies", ns, "better"),
        reason_is("Matched", "ClaimedByOtherPolicy"),
    );
    fleet.hub.apply(&[by_name("pushy", json!({"priority": 2, "preemption": "Always"}))]);
    fleet.hub.until(&bound, claimed_by("pushy"));
    fleet.hub.delete(&at("propagationpolicies", ns, "pushy"));
    fleet.hub.until(&bound, claimed_by("better"));

    fleet.hub.patch(
        &copy,
        json!({"metadata": {"labels": {"resourcetemplate.karmada.io/claimed-by": "other"}}}),
    );
    fleet.hub.until(&bound, reason_is("Scheduled", "NoMatchingPolicy"));
    assert_eq!(fleet.copies(&copy), before);
}

#[test]
fn a_wrong_selector_gets_a_hint() {
    let (fleet, ns) = (shared(), "hints");
    let selectors = json!([{"apiVersion": "v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "configmaps"}]);
    fleet.hub.apply(&[namespace(ns), policy(ns, json!({"resourceSelectors": selectors}))]);
    let unmatched = fleet
        .hub
        .until(&at("propagationpolicies", ns, "all"), reason_is("Matched", "NothingSelected"));
    for hint in ["did you mean kind Deployment in apps/v1?", "did you mean kind ConfigMap in v1?"] {
        assert_has(message(&unmatched, "Matched"), hint);
    }
}

#[test]
fn a_policy_waits_for_its_overrides_and_for_another_scheduler() {
    let (fleet, ns) = (shared(), "waiting");
    let bound = binding(ns, "app-configmap");
    fleet.hub.apply(&[
        namespace(ns),
        config_map(ns, "app"),
        policy(ns, json!({"dependentOverrides": ["all"], "schedulerName": "theirs"})),
    ]);
    fleet.hub.until(&bound, reason_is("Ready", "WaitingForOverrides"));
    fleet.hub.apply(&[override_policy(ns, json!({}))]);
    fleet.hub.until(&bound, reason_is("Ready", "OtherScheduler"));
    fleet.hub.patch(&bound, json!({"spec": {"clusters": [{"name": "member3"}]}}));
    fleet.until_copies(&at("configmaps", ns, "app"), "/data/colour", json!([null, null, "red"]));
    assert_has(
        &fleet.hub.try_apply(&[policy(ns, json!({"schedulerName": "ours"}))]).unwrap_err(),
        "schedulerName cannot be changed",
    );
}
