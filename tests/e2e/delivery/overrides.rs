//! Changes for some clusters.

use serde_json::json;

use crate::harness::*;

#[test]
fn the_example_uses_all_seven_overriders() {
    let fleet = shared();
    fleet.hub.kubectl("apply -f deploy/examples/overrides.yaml");
    fleet.until_replicas("mail", "relay", json!([1, 1, 2]));
    let seen = fleet.copies(&at("deployments", "mail", "relay")).map(|copy| {
        let (metadata, container) =
            (&copy["metadata"], &copy["spec"]["template"]["spec"]["containers"][0]);
        json!([
            container["image"],
            container["command"],
            container["args"],
            metadata["labels"]["region"],
            metadata["annotations"]["example.com/owner"]
        ])
    });
    assert_eq!(seen[0], json!(["example.com/relay:v1", null, ["--verbose"], null, null]));
    assert_eq!(seen[2], json!(["us.example.com/relay:v1", ["relay"], null, "us", "team-us"]));
    let file = |region| format!("upstream:\n  host: smtp.{region}.example.com\n");
    fleet.until_copies(
        &at("configmaps", "mail", "relay"),
        "/data/relay.yaml",
        json!([file("eu"), file("eu"), file("us")]),
    );
    fleet.hub.kubectl("-n mail rollout status deployment/relay --timeout=60s");
    fleet.hub.until(&at("overridepolicies", "mail", "relay"), is_ready);
}

#[test]
fn a_failure_is_named_and_leaves_that_cluster_as_it_was() {
    let (fleet, ns) = (shared(), "override-fails");
    let (copy, rules) = (at("configmaps", ns, "app"), at("overridepolicies", ns, "all"));
    let older_form =
        replacing("member2", "/data/colour", "green".into())["overrideRules"][0].take();
    fleet.hub.apply(&[
        namespace(ns),
        override_policy(ns, older_form),
        config_map(ns, "app"),
        policy(ns, json!({})),
    ]);
    fleet.until_copies(&copy, "/data/colour", json!(["red", "green", "red"]));

    fleet.hub.apply(&[override_policy(ns, replacing("member2", "/data/typo", "green".into()))]);
    let cause =
        "OverridePolicy override-fails/all, rule 0, path /data/typo: there is nothing at this path";
    assert_has(
        message(
            &fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "OverrideFailed")),
            "Ready",
        ),
        &format!("member2: {cause}"),
    );
    assert_has(
        message(&fleet.hub.until(&rules, reason_is("Ready", "OverrideFailed")), "Ready"),
        cause,
    );
    fleet.hub.patch(&copy, colour("blue"));
    fleet.until_copies(&copy, "/data/colour", json!(["blue", "green", "blue"]));
    fleet.hub.delete(&rules);
    fleet.until_copies(&copy, "/data/colour", json!(["blue", "blue", "blue"]));

    fleet.hub.kubectl("annotate cluster member1 override-fails/paint=007");
    let overriders = json!({
        "labelsOverrider": [{"operator": "add", "value": {"site": "${cluster.name}"}}],
        "plaintext": [{"path": "/data/colour", "operator": "replace", "value": "${cluster.annotations.override-fails/paint}"}],
    });
    let for_each_site = json!({"towline": {"substitute": true}, "overriders": overriders});
    fleet.hub.apply(&[override_policy(ns, for_each_site)]);
    fleet.hub.until(&binding(ns, "app-configmap"), |binding| {
        message(binding, "Ready").contains("the cluster has no annotation override-fails/paint")
    });
    fleet.until_copies(&copy, "/data/colour", json!(["007", "blue", "blue"]));
    fleet.hub.kubectl("annotate cluster member2 override-fails/paint=pink");
    fleet.until_copies(&copy, "/data/colour", json!(["007", "pink", "blue"]));
    fleet.until_copies(&copy, "/metadata/labels/site", json!(["member1", "member2", null]));
}

#[test]
fn a_namespaced_override_cannot_bind_another_role() {
    let (fleet, ns) = (shared(), "override-rbac");
    let role =
        |kind, name| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
    let fields = json!({"roleRef": role("Role", "reader")});
    let reader = [object("rbac.authorization.k8s.io/v1", "RoleBinding", ns, "reader", fields)];
    let escalation = replacing("member2", "/roleRef", role("ClusterRole", "cluster-admin"));
    fleet.hub.apply(&[namespace(ns), override_policy(ns, with(escalation, selecting(&reader)))]);
    fleet.hub.until(&at("overridepolicies", ns, "all"), |policy| policy["status"].is_object());
    fleet.hub.apply(&[reader[0].clone(), policy(ns, selecting(&reader))]);

    let refused =
        fleet.hub.until(&binding(ns, "reader-rolebinding"), reason_is("Ready", "OverrideFailed"));
    assert_has(
        message(&refused, "Ready"),
        "a namespaced override cannot change what a RoleBinding grants",
    );
    let copy = at("rolebindings.rbac.authorization.k8s.io", ns, "reader");
    fleet.until_copies(&copy, "/roleRef/name", json!(["reader", null, "reader"]));
}
