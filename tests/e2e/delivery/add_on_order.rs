//! The order in which an add-on's objects reach a member, and leave it.

use serde_json::{Value, json};

use crate::harness::*;

const WEBHOOKS: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";

/// It matches no object, so it is never called. Its CA bundle is a placeholder.
fn webhook(ns: &str) -> Value {
    let webhooks = json!([{
        "name": "check.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": ns, "name": "operator"}, "caBundle": "Cg=="},
    }]);
    let annotations = json!({"cert-manager.io/inject-ca-from": "any/certificate"});
    let fields = json!({"metadata": {"annotations": annotations}, "webhooks": webhooks});
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", ns, fields)
}

#[test]
fn a_webhook_arrives_last_and_leaves_first_and_the_operator_outlasts_its_resources() {
    let (fleet, ns, group) = (shared(), "add-on-order", "order.example.com");
    let (hub, member) = (&fleet.hub, &fleet.members[0]);
    let labelled = |object| with(object, json!({"metadata": {"labels": {"add-on": ns}}}));
    let crd = labelled(definition(group, "Issuer"));
    let parts = [
        webhook(ns),
        with(service(ns, "operator"), json!({"spec": {"selector": {"app": "operator"}}})),
        with_container(deployment(ns, "operator", 1), json!({"image": "example.com/broken"})),
        object(&format!("{group}/v1"), "Issuer", ns, "main", json!({})),
    ]
    .map(labelled);
    let selector = |one: &Value| json!({"apiVersion": one["apiVersion"], "kind": one["kind"], "labelSelector": {"matchLabels": {"add-on": ns}}});
    let selectors: Value = parts.iter().chain([&crd]).map(selector).collect();
    let crd = hub.install(crd);
    let policy =
        cluster_policy(ns, with(on(&["member1"]), json!({"resourceSelectors": selectors})));
    hub.apply(&[&[namespace(ns)], &parts[..], &[policy]].concat());

    let (config, operator) = (at(WEBHOOKS, "", ns), at("deployments", ns, "operator"));
    let (door, issuer) =
        (at("services", ns, "operator"), at(&format!("issuers.{group}"), ns, "main"));
    let bound = binding("", &format!("{ns}-validatingwebhookconfiguration"));
    let why = "member1: it is not applied until Deployment add-on-order/operator, which serves it, is Ready there";
    hub.until(&bound, |binding| message(binding, "Ready").ends_with(why));
    member.until_present(&issuer);
    assert!(member.get(&config).is_null());
    hub.patch(&operator, set_image("example.com/app:v1"));
    hub.until(&bound, is_ready);

    let bundle = "/webhooks/0/clientConfig/caBundle";
    member.patch(&config, json!([{"op": "replace", "path": bundle, "value": "Q0E="}]));
    hub.patch(
        &config,
        json!([{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": 3}]),
    );
    let edited = member.until(&config, |config| config["webhooks"][0]["timeoutSeconds"] == 3);
    assert_eq!(edited.pointer(bundle).unwrap(), "Q0E=");

    // The member is slow to let go of both, and the hub's objects are deleted in the worst order.
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    for slow in [&config, &issuer] {
        member.patch(slow, finalizers(json!(["example.com/slow"])));
    }
    let backend = [operator.clone(), door.clone()];
    let uids = member.uids(&backend);
    for template in [&operator, &door, &issuer, &config] {
        hub.delete(template);
    }
    for (first, name) in [
        (&config, "ValidatingWebhookConfiguration add-on-order"),
        (&issuer, "Issuer add-on-order/main"),
    ] {
        let why = format!("the copy stays until {name}, which may need it, has been removed there");
        hub.until(&binding(ns, "operator-deployment"), |binding| {
            message(binding, "Ready").ends_with(&why)
        });
        assert_has(&fleet.run(&format!("explain deployment/operator -n {ns}")), name);
        member.until(first, |object| object["metadata"]["deletionTimestamp"].is_string());
        assert_eq!(member.uids(&backend), uids);
        member.patch(first, finalizers(Value::Null));
    }
    backend.iter().for_each(|object| member.until_gone(object));
    hub.delete(&at("clusterpropagationpolicies", "", ns));
    hub.delete(&crd);
}
