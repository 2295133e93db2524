//! Drift: how it is reported, and what each apply strategy does about it.

use serde_json::{Value, json};

use crate::harness::*;

fn leave_drift() -> Value {
    json!({"whenToApply": "IfNotDrifted"})
}

fn placed(binding: &Value, list: &str) -> Value {
    binding["status"]["placementStatuses"][0][list][0].clone()
}

fn drifts(binding: &Value) -> Value {
    placed(binding, "driftedPlacements")["observedDrifts"].take()
}

fn diffs(binding: &Value) -> Value {
    placed(binding, "diffedPlacements")["observedDiffs"].take()
}

#[test]
fn drift_is_put_right_and_an_event_says_what_and_by_whom() {
    let (fleet, ns) = (shared(), "repair");
    fleet.place_app(ns, &["member1"]);
    let (member, copy) = (&fleet.members[0], at("configmaps", ns, "app"));
    let announced = |text: &str| {
        eventually(|| {
            let events = fleet.hub.events(ns, "app-configmap");
            events.iter().any(|event| event == text).then_some(()).ok_or(events.join("\n"))
        })
    };

    member.patch(&copy, json!({"data": {"colour": "green", "added": "stays"}}));
    let repaired = member.until(&copy, |copy| copy["data"]["colour"] == "red");
    assert_eq!(repaired["data"]["added"], "stays");
    announced(
        r#"Repaired drift on member1: /data/colour was "green" on the member, not "red" (set by tester)"#,
    );

    member.delete(&copy);
    member.until_present(&copy);
    announced("Repaired drift on member1: the object was missing from the member");

    member.patch(&copy, json!({"metadata": {"labels": null, "annotations": null}, "data": null}));
    member.until(&copy, |copy| {
        copy["data"]["colour"] == "red" && copy["metadata"]["labels"].is_object()
    });
    fleet.until_ready(ns, "app-configmap");
}

#[test]
fn if_not_drifted_reports_each_field_and_leaves_it() {
    let (fleet, ns) = (shared(), "report");
    let labels = json!({"metadata": {"labels": {"app.kubernetes.io/name": "app"}}});
    fleet.send(ns, &[with(deployment(ns, "app", 1), labels)], leave_drift());
    fleet.until_ready(ns, "app-deployment");
    let (member, copy, bound) =
        (&fleet.members[0], at("deployments", ns, "app"), binding(ns, "app-deployment"));

    let edit =
        json!({"metadata": {"labels": {"app.kubernetes.io/name": null}}, "spec": {"replicas": 2}});
    let edited = member.patch(&copy, edit);
    let drifted = fleet.hub.until(&bound, reason_is("Ready", "Drifted"));
    let expected = json!([
        {"path": "/metadata/labels/app.kubernetes.io~1name", "valueInHub": "app"},
        {"path": "/spec/replicas", "valueInHub": "1", "valueInMember": "2"},
    ]);
    let placement = placed(&drifted, "driftedPlacements");
    assert_eq!(placement["observedDrifts"], expected);
    assert_eq!(
        placement["resourceIdentifier"],
        json!({"group": "apps", "version": "v1", "kind": "Deployment", "namespace": ns, "name": "app"})
    );
    assert_eq!(placement["targetClusterObservedGeneration"], edited["metadata"]["generation"]);
    assert!(
        placement["firstDriftedObservedTime"].is_string()
            && placement["observationTime"].is_string()
    );
    assert_has(
        message(&drifted, "Drifted"),
        r#"/spec/replicas is "2" on the member, not "1" (set by tester)"#,
    );

    let details = fleet.work("member1", "Deployment", ns, "app")["status"]["manifestStatuses"][0]["driftDetails"].take();
    assert_eq!(
        (&details["observedDrifts"], &member.get(&copy)["spec"]["replicas"]),
        (&expected, &json!(2))
    );
    member.patch(&copy, serde_json::from_str(details["patch"].as_str().unwrap()).unwrap());
    assert!(fleet.until_ready(ns, "app-deployment")["status"]["placementStatuses"].is_null());

    member.delete(&copy);
    fleet.hub.until(&bound, |binding| {
        drifts(binding) == json!([{"path": "/", "valueInHub": "(the whole object)"}])
    });
    fleet.hub.patch(&copy, set_image("example.com/app:v2"));
    fleet.until_ready(ns, "app-deployment");
}

#[test]
fn full_comparison_reports_what_others_added_and_no_default() {
    let (fleet, ns) = (shared(), "full");
    fleet.send(ns, &[deployment(ns, "app", 1)], json!({"comparisonOption": "FullComparison"}));
    fleet.until_ready(ns, "app-deployment");
    let (member, copy) = (&fleet.members[0], at("deployments", ns, "app"));
    member.patch(&copy, json!({"metadata": {"labels": {"debug": "on"}}}));
    let drifted = fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", "Drifted"));
    assert_eq!(
        drifts(&drifted),
        json!([{"path": "/metadata/labels/debug", "valueInMember": "on"}])
    );
    member.patch(&copy, json!({"metadata": {"labels": {"debug": null}}}));
    fleet.until_ready(ns, "app-deployment");
}

#[test]
fn report_diff_never_creates_changes_or_deletes() {
    let (fleet, ns) = (shared(), "compare");
    let (member, copy, bound) =
        (&fleet.members[0], at("configmaps", ns, "app"), binding(ns, "app-configmap"));
    fleet.send(
        ns,
        &[config_map(ns, "app")],
        json!({"type": "ReportDiff", "whenToTakeOver": "Always"}),
    );
    fleet.hub.until(&bound, |binding| diffs(binding)[0]["path"] == "/");
    assert!(member.get(&at("namespaces", "", ns)).is_null());

    member.apply(&[namespace(ns), with(config_map(ns, "app"), colour("theirs"))]);
    let expected =
        json!([{"path": "/data/colour", "valueInHub": "red", "valueInMember": "theirs"}]);
    let found = fleet.hub.until(&bound, |binding| diffs(binding) == expected);
    assert_eq!(condition(&found, "Ready")["reason"], "FoundDiff");

    member.patch(&copy, colour("red"));
    let theirs = member.version(&copy);
    assert_eq!(
        message(&fleet.until_ready(ns, "app-configmap"), "Ready"),
        "no diff on 1 of 1 clusters"
    );
    fleet.hub.delete(&copy);
    fleet.hub.until_gone(&bound);
    assert_eq!(member.version(&copy), theirs);
}

#[test]
fn an_ignored_path_is_set_once_and_then_left() {
    let (fleet, ns) = (shared(), "ignore");
    fleet.send(ns, &[deployment(ns, "app", 2)], json!({"ignorePaths": ["/spec/replicas"]}));
    fleet.until_ready(ns, "app-deployment");
    let (member, copy) = (&fleet.members[0], at("deployments", ns, "app"));
    assert_eq!(member.get(&copy)["spec"]["replicas"], 2);
    member.patch(&copy, json!({"spec": {"replicas": 1}}));
    fleet.hub.patch(&copy, set_image("example.com/app:v2"));
    let updated = member.until(&copy, |copy| copy.to_string().contains("app:v2"));
    assert_eq!(updated["spec"]["replicas"], 1);
    fleet.until_ready(ns, "app-deployment");

    let divided = json!({"placement": {"replicaScheduling": {}}, "towline": {"applyStrategy": {"ignorePaths": ["/spec/replicas"]}}});
    assert_has(
        &fleet.hub.try_apply(&[policy(ns, divided)]).unwrap_err(),
        "when replicas are Divided",
    );
}

#[test]
fn a_fight_with_another_controller_is_named_and_ended_by_the_suggested_path() {
    let (fleet, ns) = (shared(), "fight");
    let app = [deployment(ns, "app", 1)];
    fleet.send(ns, &app, json!({}));
    fleet.until_ready(ns, "app-deployment");
    let (member, copy, bound) =
        (&fleet.members[0], at("deployments", ns, "app"), binding(ns, "app-deployment"));

    let contested = eventually(|| {
        member.patch(&copy, scale(2));
        let found = fleet.hub.get(&bound);
        if reason_is("Drifted", "FieldContested")(&found) {
            Ok(found)
        } else {
            Err(found.to_string())
        }
    });
    assert_has(message(&contested, "Drifted"), "tester keeps changing it back");
    assert_has(message(&contested, "Drifted"), "ignorePaths: [/spec/replicas]");
    fleet.send(ns, &app, json!({"ignorePaths": ["/spec/replicas"]}));
    fleet.until_work("member1", "Deployment", ns, "app", |work| {
        is_ready(work) && work["spec"]["towline"]["applyStrategy"]["ignorePaths"].is_array()
    });
    member.patch(&copy, scale(2));
    member.until(&copy, |copy| copy["status"]["readyReplicas"] == 2);
    fleet.until_ready(ns, "app-deployment");
}

#[test]
fn a_list_item_whose_key_was_edited_is_put_back_once() {
    let (fleet, ns) = (shared(), "keys");
    let mut app = deployment(ns, "app", 0);
    app["spec"]["template"]["spec"]["containers"][0]["ports"] =
        json!([{"name": "http", "containerPort": 80}]);
    fleet.send(ns, &[app, service(ns, "app")], json!({}));
    for (resource, kind, list, key, value) in [
        (
            "deployments",
            "Deployment",
            "/spec/template/spec/containers/0/ports",
            "containerPort",
            json!(81),
        ),
        ("deployments", "Deployment", "/spec/template/spec/containers", "name", json!("renamed")),
        ("services", "Service", "/spec/ports", "port", json!(81)),
    ] {
        let (member, copy) = (&fleet.members[0], at(resource, ns, "app"));
        let repairs = |work: &Value| work["status"]["lastRepair"]["count"].as_i64().unwrap_or(0);
        let before = repairs(&fleet.until_work("member1", kind, ns, "app", is_ready));
        let spec = member.get(&copy)["spec"].take();
        member.patch(
            &copy,
            json!([{"op": "replace", "path": format!("{list}/0/{key}"), "value": value}]),
        );
        fleet.until_work("member1", kind, ns, "app", |work| {
            is_ready(work) && repairs(work) == before + 1
        });
        assert_eq!(member.get(&copy)["spec"], spec);
    }
}

#[test]
fn long_lists_and_values_are_cut_and_say_so() {
    let (fleet, ns) = (shared(), "caps");
    let data = |value: &str| json!({"data": (0..150).map(|n| (format!("k{n:03}"), value.repeat(if n == 0 { 5000 } else { 1 }))).collect::<Value>()});
    fleet.send(ns, &[with(config_map(ns, "app"), data("a"))], leave_drift());
    fleet.until_ready(ns, "app-configmap");
    fleet.members[0].patch(&at("configmaps", ns, "app"), data("b"));
    let drifted = fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "Drifted"));
    assert_eq!(
        (
            drifts(&drifted).as_array().unwrap().len(),
            &placed(&drifted, "driftedPlacements")["omitted"]
        ),
        (100, &json!(50))
    );
    assert_has(drifts(&drifted)[0]["valueInMember"].as_str().unwrap(), "(cut; 5000 bytes in all)");
}

#[test]
fn no_secret_value_reaches_a_status_event_or_log() {
    let (fleet, ns) = (shared(), "redact");
    let (member, copy, bound) =
        (&fleet.members[0], at("secrets", ns, "db"), binding(ns, "db-secret"));
    let _quoting =
        Webhook::start(member, ns, |request| {
            match request["object"]["data"]["password"].as_str() {
                Some("aHVudGVyMy1odWI=") => Err(format!(
                    "not hunter3-hub, in {} after {}",
                    request["object"]["data"], request["oldObject"]["data"]
                )),
                _ => Ok(json!([])),
            }
        });
    fleet.send(ns, &[secret(ns, "db", "hunter1-hub")], leave_drift());
    fleet.until_ready(ns, "db-secret");
    fleet.hub.patch(&copy, json!({"stringData": {"password": "hunter3-hub"}}));
    let first = fleet.hub.until(&bound, reason_is("Ready", "AppliedFailed"));
    fleet.hub.patch(&copy, json!({"stringData": {"password": "hunter1-hub"}}));
    fleet.until_ready(ns, "db-secret");
    member.apply(&[secret(ns, "db", "hunter2-member")]);
    let drifted = fleet.hub.until(&bound, reason_is("Ready", "Drifted"));
    assert_eq!(
        drifts(&drifted),
        json!([{"path": "/data/password", "valueInHub": "(redacted)", "valueInMember": "(redacted)"}])
    );
    let while_drifted = fleet.work("member1", "Secret", ns, "db");

    fleet.hub.patch(&copy, json!({"stringData": {"password": "hunter3-hub"}}));
    let refused = fleet.hub.until(&bound, reason_is("Ready", "AppliedFailed"));
    assert_has(message(&refused, "Ready"), "it is refused; the Work karmada-es-member1/db-");
    assert!(!message(&refused, "Ready").contains("redacted"));
    assert_has(message(&fleet.work("member1", "Secret", ns, "db"), "Ready"), "not (redacted), in");
    let seen = json!([
        first,
        drifted,
        refused,
        while_drifted["status"],
        fleet.work("member1", "Secret", ns, "db")["status"],
        fleet.hub.list("events", ns),
        fleet.log("hub"),
        fleet.log("member1-agent")
    ])
    .to_string();
    assert!(!seen.contains("hunter") && !seen.contains("aHVudGVy"));
}

#[test]
fn the_example_leaves_drift_for_a_person() {
    let fleet = shared();
    fleet.hub.kubectl("apply -f deploy/examples/drift.yaml");
    fleet.until_ready("billing", "rates-configmap");
    fleet.members[1].patch(&at("configmaps", "billing", "rates"), json!({"data": {"vat": "0"}}));
    let drifted =
        fleet.hub.until(&binding("billing", "rates-configmap"), reason_is("Ready", "Drifted"));
    assert_eq!(drifted["status"]["placementStatuses"][0]["clusterName"], "member2");
}

#[test]
fn a_path_that_is_no_longer_ignored_is_put_right() {
    let (fleet, ns) = (shared(), "reclaim");
    let (member, copy, app) =
        (&fleet.members[0], at("configmaps", ns, "app"), [config_map(ns, "app")]);
    fleet.send(ns, &app, json!({"ignorePaths": ["/data/colour"]}));
    member.until_present(&copy);
    member.patch(&copy, colour("theirs"));
    fleet.hub.patch(&copy, json!({"data": {"size": "large"}}));
    member.until(&copy, |copy| copy["data"] == json!({"colour": "theirs", "size": "large"}));
    fleet.send(ns, &app, json!({}));
    member.until(&copy, |copy| copy["data"]["colour"] == "red");
}

#[test]
fn a_field_swapped_for_one_that_excludes_it_is_put_right() {
    let (fleet, ns) = (shared(), "clash");
    let mut app = with(
        deployment(ns, "app", 0),
        json!({"spec": {"strategy": {"type": "Recreate"}, "template": {"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}}}}),
    );
    app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": "1"}]);
    fleet.send(ns, &[app], json!({}));
    let (member, copy) = (&fleet.members[0], at("deployments", ns, "app"));
    let spec = member.until_present(&copy)["spec"].take();
    for (path, value) in [
        ("/spec/template/spec/volumes/0", json!({"name": "v", "hostPath": {"path": "/"}})),
        ("/spec/strategy", json!({"type": "RollingUpdate"})),
        (
            "/spec/template/spec/containers/0/env/0",
            json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}),
        ),
    ] {
        member.patch(&copy, json!([{"op": "replace", "path": path, "value": value}]));
        member.until(&copy, |copy| copy["spec"] == spec);
    }
}

#[test]
fn a_diff_is_found_even_where_the_server_refuses_a_dry_run() {
    let (fleet, ns) = (shared(), "no-dry-run");
    let tier = json!({"spec": {"selector": {"matchLabels": {"tier": "a"}}, "template": {"metadata": {"labels": {"tier": "a"}}}}});
    fleet.members[0].apply(&[namespace(ns), with(deployment(ns, "app", 0), tier)]);
    fleet.send(ns, &[deployment(ns, "app", 0)], json!({"type": "ReportDiff"}));
    let found = fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", "FoundDiff"));
    assert_eq!(
        diffs(&found),
        json!([
            {"path": "/spec/selector/matchLabels/tier", "valueInMember": "a"},
            {"path": "/spec/template/metadata/labels/tier", "valueInMember": "a"},
        ])
    );
}

#[test]
fn a_repair_keeps_the_list_items_that_others_added() {
    let (fleet, ns) = (shared(), "others");
    let (member, env) = (&fleet.members[0], "/spec/template/spec/containers/0/env");
    let variable = |name| json!({"name": name, "value": "1"});
    let apps =
        [("plain", vec!["A", "B"]), ("repeated", vec!["A", "B", "A"])].map(|(name, variables)| {
            let mut app = deployment(ns, name, 0);
            app["spec"]["template"]["spec"]["containers"][0]["env"] =
                variables.into_iter().map(variable).collect();
            app
        });
    fleet.send(ns, &apps, json!({"comparisonOption": "FullComparison"}));
    for name in ["plain", "repeated"] {
        let copy = at("deployments", ns, name);
        member.until_present(&copy);
        member.patch(
            &copy,
            json!([{"op": "add", "path": format!("{env}/-"), "value": variable("THEIRS")}]),
        );
        fleet.hub.until(&binding(ns, &format!("{name}-deployment")), reason_is("Ready", "Drifted"));
        member.patch(&copy, json!([{"op": "remove", "path": format!("{env}/1")}]));
        let has = |copy: &Value, name| {
            copy.pointer(env).unwrap().as_array().unwrap().contains(&variable(name))
        };
        assert!(has(&member.until(&copy, |copy| has(copy, "B")), "THEIRS"), "{name}");
    }
}
