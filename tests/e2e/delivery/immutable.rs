//! Changes that a member refuses as immutable. The hub would refuse most of them too, so overrides make them.

use serde_json::{Value, json};

use crate::harness::*;

/// Overrides one value of one object, on every cluster.
fn changing(ns: &str, target: &Value, path: &str, value: Value) -> Value {
    let overriders = json!({"plaintext": [{"path": path, "operator": "add", "value": value}]});
    let rules = json!({"overrideRules": [{"overriders": overriders}]});
    let policy = override_policy(ns, with(selecting(std::slice::from_ref(target)), rules));
    let mut policy = with(policy, json!({"metadata": {"name": target["metadata"]["name"]}}));
    // No namespaced override may change what a RoleBinding grants.
    if target["kind"] == "RoleBinding" {
        policy["kind"] = "ClusterOverridePolicy".into();
        policy["spec"]["resourceSelectors"][0]["namespace"] =
            policy["metadata"]["namespace"].take();
    }
    policy
}

#[test]
fn a_job_outlives_an_override_that_changed_nothing_immutable() {
    let (fleet, ns) = (shared(), "relabelled-job");
    let once = with(
        job(ns, "once", json!({"suspend": true})),
        json!({"spec": {"template": {"metadata": null}}}),
    );
    let (member, copy) = (&fleet.members[0], at("jobs", ns, "once"));
    fleet
        .hub
        .apply(&[namespace(ns), changing(ns, &once, "/metadata/labels", json!({"site": "a"}))]);
    fleet.send(ns, &[once], json!({}));
    member.until(&copy, |copy| copy["metadata"]["labels"]["site"] == "a");
    fleet.hub.delete(&at("overridepolicies", ns, "once"));
    member.until(&copy, |copy| copy["metadata"]["labels"]["site"].is_null());
    fleet.until_ready(ns, "once-job");
}

#[test]
fn a_refusal_names_the_field_and_recreate_replaces_each_kind() {
    let (fleet, ns) = (shared(), "recreate");
    let member = &fleet.members[0];
    let mut crd = definition("recreate.example.com", "Disk");
    let zone = json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"zone": zone});
    fleet.hub.install(crd.clone());
    member.install(crd);

    let fixed = json!({"immutable": true});
    let rbac = "rbac.authorization.k8s.io";
    let role = json!({"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "one"}});
    let labelled = json!({"spec": {"template": {"metadata": {"labels": {"tier": "a"}}}}});
    let retaining = json!({"spec": {"replicas": 0, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
    let bound = object(&format!("{rbac}/v1"), "RoleBinding", ns, "grant", role);
    let disk = object("recreate.example.com/v1", "Disk", ns, "disk", json!({"zone": "a"}));
    let pod = object("v1", "Pod", ns, "solo", pod_template("solo"));
    let cases = [
        ("jobs", job(ns, "once", json!({})), IMAGE, "example.com/app:v2", "spec.template"),
        (
            "deployments",
            with(deployment(ns, "app", 0), labelled),
            "/spec/selector/matchLabels/tier",
            "a",
            "spec.selector",
        ),
        (
            "statefulsets",
            with(stateful_set(ns, "store"), retaining),
            "/spec/serviceName",
            "other",
            "spec",
        ),
        ("rolebindings.rbac.authorization.k8s.io", bound, "/roleRef/name", "two", "roleRef"),
        ("configmaps", with(config_map(ns, "conf"), fixed.clone()), "/data/colour", "blue", "data"),
        (
            "secrets",
            with(secret(ns, "keys", "hunter1"), fixed),
            "/data/password",
            "aHVudGVyMg==",
            "data",
        ),
        ("secrets", secret(ns, "typed", "hunter1"), "/type", "example.com/other", "type"),
        ("pods", pod, "/spec/hostname", "other", "spec"),
        ("disks.recreate.example.com", disk, "/zone", "b", "zone"),
    ];
    let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
    let binding_name = |object: &Value| {
        format!("{}-{}", name(object), object["kind"].as_str().unwrap().to_lowercase())
    };
    let templates = cases.each_ref().map(|(_, template, ..)| template.clone());
    let copies = cases.each_ref().map(|(resource, template, ..)| at(resource, ns, &name(template)));
    fleet.send(ns, &templates, json!({}));
    let before = member.uids(&copies);
    member.until(&copies[0], |job| job["status"]["succeeded"] == 1);

    let changes = cases
        .each_ref()
        .map(|(_, template, path, value, _)| changing(ns, template, path, json!(value)));
    fleet.hub.apply(&changes);
    for (_, template, _, _, field) in &cases {
        let refused = fleet
            .hub
            .until(&binding(ns, &binding_name(template)), reason_is("Ready", "AppliedFailed"));
        let why = message(&refused, "Ready");
        assert_has(why, &format!(": {field} is immutable"));
        assert_has(why, "; set whenImmutable: Recreate");
    }
    assert_eq!(member.uids(&copies), before);

    fleet.send(ns, &templates, json!({"whenImmutable": "Recreate"}));
    for (index, (_, template, path, value, _)) in cases.iter().enumerate() {
        let replaced =
            member.until(&copies[index], |copy| copy.pointer(path) == Some(&json!(value)));
        assert_ne!(replaced["metadata"]["uid"], before[index]);
        fleet.until_ready(ns, &binding_name(template));
    }
    fleet.hub.delete(&copies[8]);
    member.until_gone(&copies[8]);
}

#[test]
fn recreate_keeps_to_the_rollouts_budget() {
    let (fleet, ns) = (shared(), "recreate-turns");
    let [first, second, _] = &fleet.members;
    let (conf, copy) =
        (with(config_map(ns, "conf"), json!({"immutable": true})), at("configmaps", ns, "conf"));
    let own =
        json!({"rollout": {"maxUnavailable": 1}, "applyStrategy": {"whenImmutable": "Recreate"}});
    fleet.hub.apply(&[
        namespace(ns),
        conf.clone(),
        policy(ns, with(on(&BOTH), json!({"towline": own}))),
    ]);
    fleet.until_ready(ns, "conf-configmap");
    first.patch(&copy, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    let untouched = second.version(&copy);

    fleet.hub.apply(&[changing(ns, &conf, "/data/colour", json!("blue"))]);
    let why = "being replaced to change an immutable field: the old one waits for the finalizer example.com/slow";
    fleet.hub.until(&binding(ns, "conf-configmap"), |found| message(found, "Ready").contains(why));
    assert_eq!(second.version(&copy), untouched);
    first.patch(&copy, json!({"metadata": {"finalizers": null}}));
    fleet.until_copies(&copy, "/data/colour", json!(["blue", "blue", null]));
    fleet.until_ready(ns, "conf-configmap");
}

#[test]
fn recreate_deletes_nothing_that_owns_a_claim_or_could_not_be_created_again() {
    let (fleet, ns) = (shared(), "recreate-never");
    let member = &fleet.members[0];
    let fixed = json!({"immutable": true});
    let (owner, keys) =
        (with(config_map(ns, "owner"), fixed.clone()), with(secret(ns, "keys", "hunter1"), fixed));
    let copies = [at("configmaps", ns, "owner"), at("secrets", ns, "keys")];
    fleet.send(ns, &[owner.clone(), keys.clone()], json!({"whenImmutable": "Recreate"}));
    let before = member.uids(&copies);
    member.apply(&[owned_by(claim(ns, "data"), &member.get(&copies[0]))]);
    let _no_new_ones = Webhook::start(member, ns, |request| {
        let is_new_secret =
            request["operation"] == "CREATE" && request["object"]["kind"] == "Secret";
        if is_new_secret { Err("no new Secrets".into()) } else { Ok(json!([])) }
    });

    fleet.hub.apply(&[
        changing(ns, &owner, "/data/colour", json!("blue")),
        changing(ns, &keys, "/data/password", json!("b3RoZXI=")),
    ]);
    for (name, why) in [
        (
            "owner-configmap",
            "because deleting it would delete the volume claim recreate-never/data",
        ),
        ("keys-secret", "no new Secrets"),
    ] {
        fleet.hub.until(&binding(ns, name), |found| message(found, "Ready").contains(why));
    }
    assert_eq!(member.uids(&copies), before);
}

#[test]
fn recreate_replaces_a_storage_class() {
    let (fleet, name) = (shared(), "recreated-class");
    let class = object(
        "storage.k8s.io/v1",
        "StorageClass",
        "",
        name,
        json!({"provisioner": "example.com/disk"}),
    );
    let (member, copy) = (&fleet.members[0], at("storageclasses.storage.k8s.io", "", name));
    let work = |class| raw_work(name, class, json!({"whenImmutable": "Recreate"}));
    fleet.hub.apply(&[work(class.clone())]);
    member.until_present(&copy);
    fleet.hub.apply(&[work(with(class, json!({"parameters": {"speed": "high"}})))]);
    member.until(&copy, |copy| copy["parameters"]["speed"] == "high");
    fleet.hub.patch(
        &at("works", "karmada-es-member1", name),
        json!({"spec": {"towline": {"remove": true}}}),
    );
    member.until_gone(&copy);
}
