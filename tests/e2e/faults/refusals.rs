//! A Work that the member refuses says why, deletes nothing, blocks no other, and recovers by itself.

use serde_json::{Value, json};

use crate::harness::*;

#[track_caller]
fn until_refused(fleet: &Fleet, ns: &str, name: &str, cause: &str) {
    let refused = |binding: &Value| {
        condition(binding, "Ready")["reason"] == "AppliedFailed"
            && message(binding, "Ready").contains(cause)
    };
    fleet.hub.until(&binding(ns, name), refused);
}

#[test]
fn an_immutable_field() {
    let (fleet, ns) = (shared(), "immutable");
    fleet.place_app(ns, &["member1"]);
    let (member, copy) = (&fleet.members[0], at("configmaps", ns, "app"));
    member.patch(&copy, json!({"immutable": true}));
    let before = member.version(&copy);
    fleet.hub.patch(&copy, colour("blue"));
    until_refused(fleet, ns, "app-configmap", "field is immutable");
    assert_eq!(
        condition(&fleet.work("member1", "ConfigMap", ns, "app"), "Applied")["status"],
        "False"
    );
    assert_eq!(member.version(&copy), before);
    member.delete(&copy);
    member.until(&copy, |copy| copy["data"]["colour"] == "blue");
}

#[test]
fn a_quota() {
    let (fleet, ns) = (shared(), "quota");
    let (member, quota) = (&fleet.members[0], at("resourcequotas", ns, "none"));
    member.apply(&[
        namespace(ns),
        object("v1", "ResourceQuota", ns, "none", json!({"spec": {"hard": {"secrets": "0"}}})),
    ]);
    member.until(&quota, |quota| quota["status"]["used"].is_object());
    fleet.send(ns, &[secret(ns, "db", "hunter0"), config_map(ns, "app")], json!({}));
    until_refused(fleet, ns, "db-secret", "exceeded quota: none");
    fleet.until_ready(ns, "app-configmap");
    member.delete(&quota);
    fleet.until_ready(ns, "db-secret");
}

#[test]
fn admission() {
    let (fleet, ns) = (shared(), "admission");
    let closed = Webhook::start(&fleet.members[0], ns, |_| Err("change freeze".into()));
    fleet.send(ns, &[config_map(ns, "app")], json!({}));
    until_refused(fleet, ns, "app-configmap", "denied the request: change freeze");
    drop(closed);
    fleet.until_ready(ns, "app-configmap");
}

#[test]
fn an_api_that_arrives_later() {
    let (fleet, ns) = (shared(), "late-api");
    let crd = [definition("late.example.com", "Gear")];
    fleet.hub.apply(&[namespace(ns), crd[0].clone()]);
    let gear = object("late.example.com/v1", "Gear", ns, "one", json!({}));
    fleet.members[0].apply(&[namespace(ns)]);
    fleet.hub.apply(&[raw_work("late-gear", gear, json!({}))]);
    let work = at("works", "karmada-es-member1", "late-gear");
    let refused = fleet.hub.until(&work, reason_is("Applied", "AppliedFailed"));
    assert_eq!(
        message(&refused, "Applied"),
        "the member does not serve kind Gear in late.example.com/v1"
    );
    fleet.members[0].apply(&crd);
    fleet.hub.until(&work, is_ready);
}

#[test]
fn a_terminating_namespace() {
    let (fleet, ns) = (shared(), "terminating");
    let member = &fleet.members[0];
    let holder =
        with(config_map(ns, "holder"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    member.apply(&[namespace(ns), holder]);
    member.delete(&at("namespaces", "", ns));
    fleet.send(ns, &[config_map(ns, "app")], json!({}));
    until_refused(fleet, ns, "app-configmap", "because it is being terminated");
    member.patch(&at("configmaps", ns, "holder"), json!({"metadata": {"finalizers": null}}));
    fleet.until_ready(ns, "app-configmap");
}

#[test]
fn missing_rights() {
    let (fleet, ns) = (exclusive(), "rights");
    let (member, role) = (&fleet.members[0], at("clusterroles", "", "agent"));
    let rules = |verbs| {
        json!({"rules": [
            {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": ["secrets", "namespaces", "configmaps"], "verbs": ["*"]},
            {"apiGroups": ["apps"], "resources": ["*"], "verbs": verbs},
        ]})
    };
    member.apply(&[object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "agent",
        rules(["get"]),
    )]);
    member.kubectl("create clusterrolebinding agent --clusterrole=agent --user=confined");
    let _confined = fleet.impersonating("member1", "confined");

    fleet.send(ns, &[deployment(ns, "app", 1), config_map(ns, "app")], json!({}));
    until_refused(
        &fleet,
        ns,
        "app-deployment",
        r#"User "confined" cannot patch resource "deployments""#,
    );
    fleet.until_ready(ns, "app-configmap");
    member.patch(&role, rules(["*"]));
    fleet.until_ready(ns, "app-deployment");
}
