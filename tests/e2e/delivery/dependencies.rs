//! What a workload names goes wherever it does.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn the_examples_dependencies_are_attached_shared_and_released() {
    let (fleet, ns) = (shared(), "photos");
    let [settings, account, storage] =
        [("configmaps", "settings"), ("serviceaccounts", "resizer"), ("secrets", "storage")]
            .map(|(resource, name)| at(resource, ns, name));
    let until_on = |object: &Ref, members: [bool; 3]| {
        fleet.until_copies(
            object,
            "/metadata/namespace",
            json!(members.map(|there| there.then_some(ns))),
        )
    };
    fleet.hub.kubectl("apply -f deploy/examples/dependencies.yaml");
    until_on(&account, [true, true, false]);
    let bound = fleet.hub.until(&binding(ns, "settings-configmap"), |binding| {
        is_ready(binding) && binding["status"]["summary"]["ready"] == 2
    });
    assert_eq!(
        bound["spec"]["requiredBy"],
        json!([{"namespace": ns, "name": "resizer-deployment", "clusters": [{"name": "member1"}, {"name": "member2"}]}])
    );
    fleet.hub.apply(&[secret(ns, "storage", "hunter0")]);
    until_on(&storage, [true, true, false]);

    let viewer = [reading(deployment(ns, "viewer", 1), "settings")];
    let spec =
        with(with(selecting(&viewer), on(&["member2", "member3"])), json!({"propagateDeps": true}));
    fleet.hub.apply(&[viewer[0].clone(), policy(ns, spec)]);
    until_on(&settings, [true, true, true]);
    let shared_copy = fleet.members[1].version(&settings);

    let work = fleet.work("member3", "Deployment", ns, "viewer");
    let before = fleet.members[2].version(&settings);
    fleet.hub.delete(&ref_to("works", &work));
    fleet.hub.delete(&at("deployments", ns, "resizer"));
    until_on(&settings, [false, true, true]);
    until_on(&storage, [false, false, false]);
    assert_eq!(
        (fleet.members[1].version(&settings), fleet.members[2].version(&settings)),
        (shared_copy, before)
    );
    fleet.hub.until_gone(&binding(ns, "resizer-deployment"));
    fleet.hub.until(&storage, |template| template["metadata"]["finalizers"].is_null());

    fleet
        .hub
        .patch(&at("propagationpolicies", ns, "all"), json!({"spec": {"propagateDeps": false}}));
    until_on(&settings, [false, false, false]);
    fleet.hub.until(&binding(ns, "settings-configmap"), Value::is_null);
}

#[test]
fn a_policy_is_not_ready_for_just_as_long_as_an_edit_of_its_config_is_held_back() {
    let (fleet, ns) = (shared(), "held-back");
    let (settings, app) = (config_map(ns, "app"), reading(deployment(ns, "app", 1), "app"));
    let only = |object: &Value| with(selecting(std::slice::from_ref(object)), on(&["member1"]));
    let restarting = with(only(&app), json!({"towline": {"restartOnChange": true}}));
    let own = named("settings", policy(ns, only(&settings)));
    fleet.hub.apply(&[namespace(ns), settings.clone(), app, own, policy(ns, restarting)]);
    let [of_app, of_settings] = ["all", "settings"].map(|name| at("propagationpolicies", ns, name));
    let until_says = |policy: &Ref, what: &str| {
        fleet.hub.until(policy, |found| !is_ready(found) && message(found, "Ready").contains(what));
    };
    fleet.hub.until(&of_app, is_ready);

    let failing = replacing("member1", "/data/no/such", "value".into());
    fleet.hub.apply(&[override_policy(ns, with(selecting(&[settings]), failing))]);
    until_says(&of_app, "its dependency ConfigMap held-back/app says OverrideFailed");
    fleet.hub.delete(&at("overridepolicies", ns, "all"));
    fleet.hub.until(&of_app, is_ready);

    fleet.hub.patch(&of_settings, json!({"spec": {"dependentOverrides": ["missing"]}}));
    until_says(&of_settings, "WaitingForOverrides");
    until_says(&of_app, "says WaitingForOverrides");
    fleet.hub.patch(&of_settings, json!({"spec": {"dependentOverrides": null}}));
    fleet.hub.until(&of_app, is_ready);
}
