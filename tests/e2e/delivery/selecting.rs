//! Selecting whole applications, and what is said of the objects that are left out.

use serde_json::{Value, json};

use crate::harness::*;

fn everything(more: Value) -> Value {
    with(json!({"apiVersion": "*", "kind": "*"}), more)
}

fn labelled(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"labels": {key: value}}}))
}

fn helm_release(ns: &str) -> Value {
    let release = json!({"type": "helm.sh/release.v1"});
    labelled(object("v1", "Secret", ns, "sh.helm.release.v1.app.v1", release), "owner", "helm")
}

fn on_member1(selectors: Value) -> Value {
    with(on(&["member1"]), json!({"resourceSelectors": selectors}))
}

fn bound(fleet: &Fleet, ns: &str) -> Vec<String> {
    let name = |binding: &Value| binding["metadata"]["name"].as_str().unwrap().to_owned();
    fleet.hub.list("resourcebindings", ns).iter().map(name).collect()
}

#[test]
fn a_wildcard_places_every_kind_but_no_bookkeeping_and_wait_follows_each_change() {
    let (fleet, ns) = (shared(), "wildcard");
    let member = &fleet.members[0];
    let wait = || fleet.run("wait pp/all -n wildcard --timeout=90s");
    let app = at("configmaps", ns, "app");
    let half = policy(ns, json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "*"}]}));
    fleet.hub.apply(&[namespace(ns), config_map(ns, "app"), service(ns, "web"), helm_release(ns)]);
    assert_has(&fleet.hub.try_apply(&[half]).unwrap_err(), "set both apiVersion and kind");

    let mut owned = owned_by(config_map(ns, "owned"), &fleet.hub.get(&app));
    owned["metadata"]["ownerReferences"][0]["controller"] = true.into();
    let selectors = json!([everything(json!({}))]);
    let colour_it = replacing("member1", "/metadata/labels", json!({"from": "override"}));
    let by_label = everything(json!({"labelSelector": {"matchLabels": {"tinted": "yes"}}}));
    fleet.hub.apply(&[
        owned,
        labelled(config_map(ns, "app"), "tinted", "yes"),
        labelled(config_map(ns, "mine"), "towline.dev/hub-only", "true"),
        override_policy(ns, with(colour_it, json!({"resourceSelectors": [by_label]}))),
        policy(ns, on_member1(selectors)),
    ]);
    assert_eq!(
        wait().trim(),
        "PropagationPolicy wildcard/all is Ready on member1: 2 of 2 templates are Ready"
    );
    assert_eq!(bound(fleet, ns), ["app-configmap", "web-service"]);
    assert_eq!(member.get(&app)["metadata"]["labels"]["from"], "override");

    // A kind that is new to the hub, in its storage version and not in the preferred one.
    let mut crd = definition("wildcard.example.com", "Gadget");
    let later = with(crd["spec"]["versions"][0].clone(), json!({"name": "v2", "storage": false}));
    crd["spec"]["versions"].as_array_mut().unwrap().push(later);
    member.install(crd.clone());
    fleet.hub.install(crd);
    fleet.hub.apply(&[object("wildcard.example.com/v2", "Gadget", ns, "one", json!({}))]);
    assert_has(&wait(), "3 of 3 templates");
    let gadget = fleet.hub.get(&binding(ns, "one-gadget"));
    assert_eq!(gadget["spec"]["resource"]["apiVersion"], "wildcard.example.com/v1");
    assert_has(&fleet.run("explain pp/all -n wildcard"), "Gadget wildcard/one");
    assert_has(&fleet.run("explain cm/owned -n wildcard"), "a controller on the hub owns it");

    let file = fleet.sandbox.dir().join("data/wildcard.json");
    let moved = with(on(&["member2"]), json!({"resourceSelectors": [everything(json!({}))]}));
    std::fs::write(&file, list_of(&[policy(ns, moved)])).unwrap();
    let preview = text(&fleet.towline(&["preview", "-f", file.to_str().unwrap()]));
    assert_has(&preview, "Service wildcard/web");
    assert!(!preview.contains("sh.helm.release"), "{preview}");

    // Each member has a default account of its own. It takes the edit, and gives it up again.
    let account = at("serviceaccounts", ns, "default");
    let uid = member.until_present(&account)["metadata"]["uid"].clone();
    fleet.hub.until_present(&account);
    fleet.hub.patch(&account, json!({"automountServiceAccountToken": false}));
    fleet.hub.patch(&app, colour("blue"));
    fleet.hub.delete(&at("services", ns, "web"));
    wait();
    assert_eq!(member.get(&account)["automountServiceAccountToken"], false);
    assert_eq!(member.get(&app)["data"]["colour"], "blue");
    assert_eq!(member.get(&at("services", ns, "web")), Value::Null);

    fleet.hub.patch(&account, json!({"automountServiceAccountToken": null}));
    fleet.hub.patch(&app, json!({"metadata": {"labels": {"towline.dev/hub-only": "true"}}}));
    assert_has(&wait(), "1 of 1 templates");
    assert_eq!(bound(fleet, ns), ["one-gadget"]);
    let left = member.get(&account);
    assert_eq!(
        (&left["metadata"]["uid"], &left["automountServiceAccountToken"]),
        (&uid, &Value::Null)
    );
    assert_eq!(member.get(&app)["data"]["colour"], "blue");
    // The other tests' hub need not go on watching every kind.
    fleet.hub.delete(&at("propagationpolicies", ns, "all"));
}

#[test]
fn kind_selectors_skip_bookkeeping_and_status_counts_what_goes_nowhere() {
    let (fleet, ns) = (shared(), "forgotten");
    let kinds = ["ServiceAccount", "Secret"].map(|kind| json!({"apiVersion": "v1", "kind": kind}));
    fleet.hub.apply(&[
        namespace(ns),
        object("v1", "ServiceAccount", ns, "robot", json!({})),
        helm_release(ns),
        service(ns, "web"),
        labelled(config_map(ns, "mine"), "towline.dev/hub-only", "true"),
        policy(ns, on_member1(json!(kinds))),
    ]);
    fleet.hub.until_present(&at("serviceaccounts", ns, "default"));
    fleet.run("wait pp/all -n forgotten --timeout=90s");
    assert_eq!(bound(fleet, ns), ["robot-serviceaccount"]);
    assert_has(&fleet.run("status -n forgotten"), "No policy selects 1 object: service/web.");

    fleet.hub.delete(&at("serviceaccounts", ns, "robot"));
    fleet.run("wait pp/all -n forgotten --removals --timeout=90s");
    assert!(fleet.members[0].get(&at("serviceaccounts", ns, "robot")).is_null());
    assert_has(&fleet.run("wait pp/all -n forgotten --timeout=90s"), "only bookkeeping");
    fleet.hub.apply(&[object("v1", "ServiceAccount", ns, "robot", json!({}))]);

    let mine = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "mine"});
    fleet.hub.apply(&[policy(ns, on_member1(json!([kinds[0], mine])))]);
    let why = "ConfigMap forgotten/mine: the label towline.dev/hub-only keeps it on the hub";
    assert_has(&text(&fleet.towline(&["wait", "pp/all", "-n", ns, "--timeout=0s"])), why);
    let stored = at("propagationpolicies", ns, "all");
    assert_has(message(&fleet.hub.until(&stored, reason_is("Ready", "CannotPlace")), "Ready"), why);
    fleet.hub.delete(&at("configmaps", ns, "mine"));
    fleet.hub.until(&stored, is_ready);
}

#[test]
fn a_cluster_policy_places_in_kube_system_only_when_it_names_that_namespace() {
    let (fleet, ns) = (shared(), "kube-system");
    let mut workload = deployment(ns, "add-on", 0);
    workload["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "settings", "configMap": {"name": "add-on"}}]);
    let policy = |selector: Value| {
        let spec = with(on_member1(json!([selector])), json!({"propagateDeps": true}));
        cluster_policy("add-on", spec)
    };
    let by_name = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "add-on"});
    fleet.hub.apply(&[workload, config_map(ns, "add-on"), policy(by_name.clone())]);
    let stored = at("clusterpropagationpolicies", "", "add-on");
    let refused = fleet.hub.until(&stored, reason_is("Ready", "CannotPlace"));
    assert_has(message(&refused, "Ready"), "Deployment kube-system/add-on: only a Cluster");

    fleet.hub.apply(&[policy(with(by_name, json!({"namespace": ns})))]);
    assert_has(&fleet.run("wait cpp/add-on --timeout=90s"), "2 of 2 templates");
    let copies = [at("deployments", ns, "add-on"), at("configmaps", ns, "add-on")];
    assert!(fleet.members[0].uids(&copies).iter().all(Value::is_string));
    let namespace = fleet.members[0].get(&at("namespaces", "", ns));
    assert_eq!(namespace["metadata"]["labels"]["towline.dev/managed"], Value::Null);

    for copy in &copies {
        fleet.hub.delete(copy);
        fleet.members[0].until_gone(copy);
    }
    fleet.hub.delete(&stored);
}
