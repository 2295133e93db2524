//! What goes where.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn the_example_is_divided_over_two_members_in_either_order() {
    let fleet = shared();
    let example = include_str!("../../../deploy/examples/shop.yaml");
    for (ns, order) in [("shop", [0, 1, 2, 3]), ("shop-policy-first", [0, 3, 2, 1])] {
        let example = example.replace(": shop", &format!(": {ns}"));
        let documents: Vec<_> = example.split("---\n").collect();
        for index in order {
            fleet.hub.try_kubectl("apply -f -", documents[index]).unwrap();
        }
        for name in ["cart-deployment", "cart-configmap"] {
            fleet.hub.until_present(&binding(ns, name));
            fleet
                .hub
                .kubectl(&format!("-n {ns} wait --for=condition=Ready rb/{name} --timeout=90s"));
        }
        // No waiting from here on: Ready must mean that it is so.
        for (member, share) in fleet.members.iter().zip([2, 1]) {
            let copy = member.get(&at("deployments", ns, "cart"));
            assert_eq!(
                (&copy["spec"]["replicas"], &copy["status"]["availableReplicas"]),
                (&json!(share), &json!(share))
            );
            assert_eq!(member.get(&at("configmaps", ns, "cart"))["data"]["currency"], "EUR");
        }
        assert!(fleet.hub.list("pods", ns).is_empty(), "a template runs nothing on the hub");
    }
    assert_eq!(
        fleet.work("member1", "Deployment", "shop", "cart")["metadata"]["name"],
        "cart-7b8f6bb9d6"
    );

    for (total, shares) in [(6, [4, 2]), (0, [0, 0])] {
        fleet.hub.kubectl(&format!("-n shop scale deployment/cart --replicas={total}"));
        fleet.hub.until(&binding("shop", "cart-deployment"), |binding| {
            binding["spec"]["replicas"] == total && is_ready(binding)
        });
        let copies = fleet.copies(&at("deployments", "shop", "cart"));
        assert_eq!(
            copies.map(|copy| copy["spec"]["replicas"].as_i64()),
            [Some(shares[0]), Some(shares[1]), None]
        );
    }
}

#[test]
fn a_custom_resource_follows_its_crd_and_is_judged_by_its_conditions() {
    let fleet = shared();
    eventually(|| fleet.hub.try_kubectl("apply -f deploy/examples/custom-resource.yaml", ""));
    fleet.until_ready("", "widgets.example.com-customresourcedefinition");
    let widget = at("widgets.example.com", "default", "sprocket");
    fleet.until_copies(&widget, "/spec/teeth", json!([12, 12, 12]));
    fleet.until_ready("default", "sprocket-widget");

    fleet.members[1].patch_status(
        &widget,
        json!({"conditions": [{"type": "Ready", "status": "False", "message": "jammed"}]}),
    );
    let binding =
        fleet.hub.until(&binding("default", "sprocket-widget"), reason_is("Ready", "Unhealthy"));
    assert_eq!(
        message(&binding, "Ready"),
        "ready on 2 of 3 clusters; member2: Ready is False: jammed"
    );
}

#[test]
fn a_cluster_scoped_object_needs_a_cluster_policy() {
    let fleet = shared();
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "team:Viewer",
        json!({"rules": rules}),
    );
    let selector = selecting(std::slice::from_ref(&role));
    fleet.hub.apply(&[role, namespace("reach"), policy("reach", selector.clone())]);
    let unmatched = fleet
        .hub
        .until(&at("propagationpolicies", "reach", "all"), reason_is("Matched", "NothingSelected"));
    assert_has(message(&unmatched, "Matched"), "needs a ClusterPropagationPolicy");

    fleet.hub.apply(&[cluster_policy("viewer", with(selector, on(&["member2"])))]);
    fleet.until_ready("", "team.viewer-clusterrole");
    let copy = at("clusterroles", "", "team:Viewer");
    assert_eq!(
        fleet.members.each_ref().map(|member| member.get(&copy)["rules"].clone()),
        [Value::Null, rules, Value::Null]
    );
    fleet.hub.delete(&copy);
    fleet.members[1].until_gone(&copy);
}

#[test]
fn labels_select_templates_and_clusters() {
    let (fleet, ns) = (shared(), "labels");
    let spec = json!({
        "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"ship": "yes"}}}],
        "placement": {"clusterAffinity": {"labelSelector": {"matchLabels": {"labels-test": "here"}}}},
    });
    let shipped = with(config_map(ns, "shipped"), json!({"metadata": {"labels": {"ship": "yes"}}}));
    fleet.hub.apply(&[namespace(ns), config_map(ns, "kept"), shipped, policy(ns, spec)]);
    let unplaced =
        fleet.hub.until(&binding(ns, "shipped-configmap"), reason_is("Ready", "NoClusterFit"));
    assert_eq!(
        message(&unplaced, "Scheduled"),
        "0 of 3 clusters fit: 3 not matching labelSelector"
    );

    fleet.hub.kubectl("label cluster member2 labels-test=here");
    fleet.until_ready(ns, "shipped-configmap");
    assert!(fleet.members[1].get(&at("configmaps", ns, "shipped")).is_object());
    assert!(fleet.members[1].get(&at("configmaps", ns, "kept")).is_null());
    assert!(fleet.hub.get(&at("configmaps", ns, "kept"))["metadata"]["finalizers"].is_null());
    assert!(
        fleet.members[0].get(&at("namespaces", "", ns)).is_null(),
        "the Namespace goes only where its contents do"
    );
}

#[test]
fn a_namespace_brings_its_labels_unless_the_member_has_its_own() {
    let (fleet, ns) = (shared(), "follows");
    let place = at("namespaces", "", ns);
    fleet.members[1].apply(&[namespace(ns)]);
    let theirs = fleet.members[1].version(&place);
    fleet.hub.apply(&[
        with(namespace(ns), json!({"metadata": {"labels": {"team": "a"}}})),
        config_map(ns, "app"),
        policy(ns, json!({})),
    ]);
    fleet.until_ready(ns, "app-configmap");
    assert_eq!(fleet.members[0].get(&place)["metadata"]["labels"]["team"], "a");

    fleet.hub.patch(&place, json!({"metadata": {"labels": {"team": "b"}}}));
    fleet.members[0].until(&place, |namespace| namespace["metadata"]["labels"]["team"] == "b");
    fleet.until_work("member2", "Namespace", "", ns, |work| {
        work["metadata"]["generation"] == 2 && is_ready(work)
    });
    assert_eq!(fleet.members[1].version(&place), theirs);
}

#[test]
fn a_members_own_object_is_left_alone_until_the_policy_says_overwrite() {
    let (fleet, ns) = (shared(), "conflict");
    let (member, copy) = (&fleet.members[0], at("configmaps", ns, "app"));
    member.apply(&[
        namespace(ns),
        with(config_map(ns, "app"), json!({"data": {"colour": "theirs"}})),
    ]);
    let theirs = member.version(&copy);
    fleet.hub.apply(&[namespace(ns), config_map(ns, "app"), policy(ns, json!({}))]);
    let half = |binding: &Value| {
        binding["status"]["summary"]["ready"] == 2 && binding["status"]["summary"]["failed"] == 1
    };
    assert_has(
        message(&fleet.hub.until(&binding(ns, "app-configmap"), half), "Ready"),
        "member1: the member already has this object",
    );

    fleet.hub.delete(&copy);
    fleet.hub.until_gone(&binding(ns, "app-configmap"));
    assert_eq!(member.version(&copy), theirs, "it was neither changed nor deleted");

    fleet
        .hub
        .apply(&[config_map(ns, "app"), policy(ns, json!({"conflictResolution": "Overwrite"}))]);
    fleet.until_ready(ns, "app-configmap");
    assert_eq!(
        (member.get(&copy)["data"]["colour"].as_str(), member.version(&copy).0),
        (Some("red"), theirs.0)
    );
}

#[test]
fn what_the_hubs_server_allocated_is_not_sent() {
    let (fleet, ns) = (shared(), "allocated");
    let ports = json!([{"name": "a", "port": 80, "nodePort": 30080}, {"name": "b", "port": 81}]);
    let service =
        object("v1", "Service", ns, "web", json!({"spec": {"type": "NodePort", "ports": ports}}));
    let job = job(ns, "once", json!({}));
    let selector = selecting(&[service.clone(), job.clone()]);
    fleet.hub.apply(&[namespace(ns), service, job, policy(ns, selector)]);
    fleet.until_ready(ns, "web-service");
    fleet.until_ready(ns, "once-job");

    let sent =
        fleet.work("member1", "Service", ns, "web")["spec"]["workload"]["manifests"][0]["spec"]
            .take();
    assert_eq!(
        [&sent["clusterIP"], &sent["ports"][0]["nodePort"], &sent["ports"][1]["nodePort"]],
        [&Value::Null, &json!(30080), &Value::Null]
    );
    fleet.members[0].until(&at("jobs", ns, "once"), |job| job["status"]["succeeded"] == 1);
}

#[test]
fn no_policy_or_work_reaches_towlines_own_namespace() {
    let fleet = shared();
    let ca = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Secret", "namespace": "towline-system"}]});
    let manifest = object("v1", "Secret", "towline-system", "planted", json!({}));
    let work = object(
        "work.karmada.io/v1alpha1",
        "Work",
        "karmada-es-member1",
        "planted",
        json!({"spec": {"workload": {"manifests": [manifest]}}}),
    );
    fleet.hub.apply(&[cluster_policy("steal-ca", ca), work]);

    let policy = fleet.hub.until(
        &at("clusterpropagationpolicies", "", "steal-ca"),
        reason_is("Matched", "NothingSelected"),
    );
    assert_has(message(&policy, "Matched"), "nothing in namespace towline-system is ever placed");
    let work = fleet.hub.until(
        &at("works", "karmada-es-member1", "planted"),
        reason_is("Applied", "AppliedFailed"),
    );
    assert_has(message(&work, "Applied"), "reserved");
    for name in ["planted", "towline-ca"] {
        assert!(fleet.members[0].get(&at("secrets", "towline-system", name)).is_null());
    }
}
