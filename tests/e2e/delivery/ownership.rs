//! Which objects are the agent's to change and delete.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn if_no_diff_takes_over_only_what_is_the_same() {
    let (fleet, ns) = (shared(), "takeover");
    let (member, copy, bound) =
        (&fleet.members[0], at("deployments", ns, "app"), binding(ns, "app-deployment"));
    member.apply(&[namespace(ns), deployment(ns, "app", 0)]);
    let (app, uid) = ([deployment(ns, "app", 1)], member.version(&copy).0);
    let expected = json!([{"path": "/spec/replicas", "valueInHub": "1", "valueInMember": "0"}]);
    for (when, why) in
        [("Never", "Towline did not make it"), ("IfNoDiff", "it differs from the template")]
    {
        fleet.send(ns, &app, json!({"whenToTakeOver": when}));
        let refused = fleet.hub.until(&bound, |binding| message(binding, "Ready").contains(why));
        assert_eq!(
            refused["status"]["placementStatuses"][0]["diffedPlacements"][0]["observedDiffs"],
            expected
        );
        assert!(member.get(&copy)["metadata"]["labels"].is_null());
    }
    member.patch(&copy, json!({"spec": {"replicas": 1}}));
    fleet.until_ready(ns, "app-deployment");
    assert_eq!(member.version(&copy).0, uid);
}

#[test]
fn always_takes_over_and_a_field_can_then_be_removed() {
    let (fleet, ns) = (shared(), "always");
    let (member, copy) = (&fleet.members[0], at("configmaps", ns, "app"));
    let both = with(config_map(ns, "app"), json!({"data": {"size": "large"}}));
    member.apply(&[namespace(ns), with(both.clone(), colour("theirs"))]);
    fleet.send(ns, &[both], json!({"whenToTakeOver": "Always"}));
    fleet.until_ready(ns, "app-configmap");
    fleet.hub.patch(&copy, json!({"data": {"size": null}}));
    member.until(&copy, |copy| copy["data"] == json!({"colour": "red"}));
}

#[test]
fn a_takeover_leaves_nothing_of_what_was_installed_but_keeps_what_is_the_members() {
    let (fleet, ns) = (shared(), "leftovers");
    let member = &fleet.members[0];
    let installers = [
        ("client", "apply --openapi-patch=false"),
        ("server", "apply --server-side"),
        ("created", "create"),
        ("helm", "create --field-manager=helm"),
    ];
    let door = with(service(ns, "door"), json!({"spec": {"type": "NodePort"}}));
    let mut templates = vec![door.clone(), secret(ns, "keys", "new")];
    member.apply(&[namespace(ns), with(door, json!({"spec": {"externalIPs": ["192.0.2.1"]}}))]);
    let keys = with(secret(ns, "keys", "old"), json!({"stringData": {"former": "x"}}));
    member.try_kubectl("apply --server-side --validate=false -f -", &keys.to_string()).unwrap();
    for (name, command) in installers {
        let old = json!({"metadata": {"labels": {"old": "1"}}, "spec": {"minReadySeconds": 1}});
        let old = with_container(with(deployment(ns, name, 0), old), json!({"name": "former"}));
        member.try_kubectl(&format!("{command} --validate=false -f -"), &old.to_string()).unwrap();
        let additions = json!([
            {"op": "add", "path": "/metadata/labels/own", "value": "1"},
            {"op": "replace", "path": IMAGE, "value": "patched"},
        ]);
        member.patch(&at("deployments", ns, name), additions);
        templates.push(deployment(ns, name, 0));
    }
    let mut door = member.get(&at("services", ns, "door"))["spec"].take();

    fleet.send(ns, &templates, json!({"whenToTakeOver": "IfNoDiff"}));
    let refused =
        fleet.hub.until(&binding(ns, "door-service"), reason_is("Ready", "AppliedFailed"));
    assert_eq!(
        refused["status"]["placementStatuses"][0]["diffedPlacements"][0]["observedDiffs"],
        json!([{"path": "/spec/externalIPs", "valueInMember": r#"["192.0.2.1"]"#}])
    );

    fleet.send(ns, &templates, json!({"whenToTakeOver": "Always"}));
    for (name, _) in installers {
        fleet.until_ready(ns, &format!("{name}-deployment"));
        let copy = at("deployments", ns, name);
        let taken = member.get(&copy);
        assert_eq!(taken["spec"], fleet.hub.get(&copy)["spec"], "{name}");
        assert_eq!(taken["metadata"]["labels"], json!({"own": "1", "towline.dev/managed": "true"}));
    }
    fleet.until_ready(ns, "door-service");
    door.as_object_mut().unwrap().remove("externalIPs");
    assert_eq!(member.get(&at("services", ns, "door"))["spec"], door);
    fleet.until_ready(ns, "keys-secret");
    assert_eq!(member.get(&at("secrets", ns, "keys"))["data"], json!({"password": "bmV3"}));
}

#[test]
fn no_takeover_repair_edit_or_creation_scales_a_claim_away() {
    let (fleet, ns) = (shared(), "unscaled");
    let (member, store) = (&fleet.members[0], at("statefulsets", ns, "store"));
    let when_scaled = json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    let template = with(stateful_set(ns, "store"), json!({"spec": when_scaled}));
    let until_refused = |write: &str| {
        let why = format!("{write} would scale it from 2 to 1 replicas");
        let bound = binding(ns, "store-statefulset");
        fleet.hub.until(&bound, |binding| message(binding, "Ready").contains(&why));
        assert_eq!(member.get(&store)["spec"]["replicas"], 2);
    };
    member.offer_volumes(ns, 2);
    member.apply(&[namespace(ns), with(template.clone(), scale(2))]);
    fleet.send(ns, &[template], json!({"whenToTakeOver": "Always"}));
    until_refused("taking it over");

    member.patch(&store, scale(1));
    fleet.until_ready(ns, "store-statefulset");
    member.patch(&store, scale(2));
    until_refused("repairing its drift");
    fleet.hub.patch(&store, json!({"metadata": {"labels": {"edit": "1"}}}));
    until_refused("the edit");

    let pod = at("pods", ns, "store-1");
    let uid = member.until_present(&pod)["metadata"]["uid"].take();
    member.kubectl(&format!("delete statefulset store -n {ns} --cascade=orphan"));
    fleet.hub.until(&binding(ns, "store-statefulset"), |binding| {
        message(binding, "Ready").contains("creating it would scale the pod store-1 away")
    });
    assert_eq!(member.get(&pod)["metadata"]["uid"], uid);

    // Once the template has the member's replicas, to lower them there is the user's own order.
    for replicas in [2, 1] {
        fleet.hub.patch(&store, scale(replicas));
        member.until(&store, |copy| {
            copy["spec"]["replicas"] == replicas && copy["metadata"]["labels"]["edit"] == "1"
        });
    }

    fleet.hub.delete(&store);
    fleet.until_works_are_gone(ns);
}

#[test]
fn what_karmada_placed_is_adopted_with_no_pod_restarted() {
    let (fleet, ns) = (shared(), "karmada");
    let (member, copy) = (&fleet.members[0], at("deployments", ns, "app"));
    let marks = json!({"metadata": {
        "labels": {"karmada.io/managed": "true", "work.karmada.io/permanent-id": "1"},
        "annotations": {"resourcebinding.karmada.io/name": "app-deployment", "resourcebinding.karmada.io/namespace": ns},
    }});
    member.apply(&[namespace(ns)]);
    member
        .try_kubectl(
            "create --field-manager=karmada-agent -f -",
            &with(deployment(ns, "app", 2), marks).to_string(),
        )
        .unwrap();
    member.until(&copy, |copy| copy["status"]["readyReplicas"] == 2);
    let pods = || {
        member.list("pods", ns).iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>()
    };
    let before = pods();

    fleet.send(ns, &[deployment(ns, "app", 2)], json!({"whenToTakeOver": "Never"}));
    fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", "AppliedFailed"));
    assert_eq!(member.get(&copy)["metadata"]["labels"]["karmada.io/managed"], "true");

    fleet.send(ns, &[deployment(ns, "app", 2)], json!({}));
    fleet.until_ready(ns, "app-deployment");
    assert_eq!(
        (pods(), &member.get(&copy)["metadata"]["labels"]),
        (before, &json!({"towline.dev/managed": "true"}))
    );
}

#[test]
fn an_object_with_copied_marks_is_never_touched() {
    let (fleet, ns) = (shared(), "copied");
    fleet.place_app(ns, &["member1"]);
    let (member, twin) = (&fleet.members[0], at("configmaps", ns, "twin"));
    let mut copied = with(member.get(&at("configmaps", ns, "app")), colour("theirs"));
    copied["metadata"] = with(
        copied["metadata"].take(),
        json!({"name": "twin", "uid": null, "resourceVersion": null}),
    );
    member.try_kubectl("create -f -", &copied.to_string()).unwrap();
    let theirs = member.version(&twin);

    fleet.hub.apply(&[config_map(ns, "twin")]);
    fleet.hub.until(&binding(ns, "twin-configmap"), reason_is("Ready", "AppliedFailed"));
    fleet.hub.delete(&twin);
    fleet.hub.until_gone(&binding(ns, "twin-configmap"));
    assert_eq!(member.version(&twin), theirs);
}

#[test]
fn an_object_made_again_by_someone_else_is_not_deleted() {
    let (fleet, ns) = (shared(), "remade");
    fleet.send(ns, &[config_map(ns, "app")], json!({"whenToApply": "IfNotDrifted"}));
    fleet.until_ready(ns, "app-configmap");
    let (member, copy, bound) =
        (&fleet.members[0], at("configmaps", ns, "app"), binding(ns, "app-configmap"));
    let marks = member.get(&copy)["metadata"].take();
    member.delete(&copy);
    member.apply(&[with(
        config_map(ns, "app"),
        json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}}),
    )]);
    let theirs = member.version(&copy);
    fleet.hub.until(&bound, reason_is("Ready", "AppliedFailed"));
    fleet.hub.delete(&copy);
    fleet.hub.until(&bound, Value::is_null);
    assert_eq!(member.version(&copy), theirs);
}
