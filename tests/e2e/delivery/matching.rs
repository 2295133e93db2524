//! Which policy governs a template.

use serde_json::{Value, json};

use crate::harness::*;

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

const POLICY_NAME: &str = "/metadata/annotations/propagationpolicy.karmada.io~1name";

/// A copy but for the name of its policy, and the record of that name's write.
fn unnamed(mut copy: Value) -> Value {
    for pointer in [POLICY_NAME, "/metadata/resourceVersion", "/metadata/managedFields"] {
        copy.pointer_mut(pointer).map(Value::take);
    }
    copy
}

#[test]
fn a_claim_sticks_is_preempted_and_is_handed_over_and_a_copy_only_names_its_policy() {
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
    fleet.until_copies(&copy, POLICY_NAME, json!(["better", "better", "better"]));
    assert_eq!(fleet.copies(&copy).map(unnamed), before.map(unnamed));
}

#[test]
fn a_change_of_policy_renames_a_copy_and_neither_restarts_it_nor_undoes_its_drift() {
    let (fleet, ns) = (shared(), "renamed");
    let app = [deployment(ns, "app", 1)];
    let (copy, bound) = (at("deployments", ns, "app"), binding(ns, "app-deployment"));
    let selectors =
        json!([{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": ns, "name": "app"}]);
    let strategy = json!({"whenToApply": "IfNotDrifted", "whenImmutable": "Recreate"});
    let spec = json!({"resourceSelectors": selectors, "preserveResourcesOnDeletion": false, "towline": {"applyStrategy": strategy}});
    let spec = with(spec, on(&BOTH));
    fleet.hub.apply(&[namespace(ns), app[0].clone(), cluster_policy(ns, spec.clone())]);
    let first = fleet.until_ready(ns, "app-deployment");
    assert_eq!(first["spec"]["preserveResourcesOnDeletion"], false);
    let cluster_wide_name = "/metadata/annotations/clusterpropagationpolicy.karmada.io~1name";
    fleet.until_copies(&copy, cluster_wide_name, json!([ns, ns, null]));
    fleet.members[0].patch(&copy, json!({"spec": {"revisionHistoryLimit": 3}}));
    fleet.hub.until(&bound, reason_is("Drifted", "FoundDrifts"));
    let state = || {
        let work = fleet.work("member1", "Deployment", ns, "app");
        let copies =
            fleet.copies(&copy).map(|copy| json!([copy["metadata"]["generation"], copy["spec"]]));
        (fleet.uids(ns), copies, work["metadata"]["generation"].clone(), work["spec"].clone())
    };
    let before = state();

    fleet.hub.apply(&[policy(ns, with(spec, json!({"preemption": "Always"})))]);
    fleet.until_copies(&copy, POLICY_NAME, json!(["all", "all", null]));
    fleet.until_copies(&copy, cluster_wide_name, json!([null, null, null]));
    assert_eq!(state(), before);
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
