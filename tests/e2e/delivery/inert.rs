//! A template does nothing on the hub.

use serde_json::{Value, json};

use crate::harness::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn only_in(ns: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": ns}})
}

fn writes_of(resource: &str) -> Value {
    json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]}])
}

#[test]
fn webhooks_and_admission_policies_act_on_the_member_alone() {
    let (fleet, ns) = (shared(), "gatekeeping");
    let (hub, member) = (&fleet.hub, &fleet.members[0]);
    let refusing = |name: &str, resource: &str, more: Value| {
        let constraints =
            json!({"resourceRules": writes_of(resource), "namespaceSelector": only_in(ns)});
        let spec = json!({"matchConstraints": constraints, "validations": [{"expression": "false", "message": name}]});
        object(ADMISSION, "ValidatingAdmissionPolicy", "", name, json!({"spec": with(spec, more)}))
    };
    let enforcing = |name: &str, more: Value| {
        let spec = with(json!({"policyName": name, "validationActions": ["Deny"]}), more);
        object(ADMISSION, "ValidatingAdmissionPolicyBinding", "", name, json!({"spec": spec}))
    };
    let hook = json!({
        "name": "gate.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1/"}, "namespaceSelector": only_in(ns), "rules": writes_of("services"),
    });
    let templates = [
        refusing("gate-plain", "configmaps", json!({})),
        enforcing("gate-plain", json!({})),
        refusing(
            "gate-params",
            "secrets",
            json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}),
        ),
        enforcing(
            "gate-params",
            json!({"paramRef": {"name": "absent", "parameterNotFoundAction": "Deny"}}),
        ),
        object(
            ADMISSION,
            "ValidatingWebhookConfiguration",
            "",
            "gate",
            json!({"webhooks": [hook]}),
        ),
        object(ADMISSION, "MutatingWebhookConfiguration", "", "gate", json!({"webhooks": [hook]})),
    ];
    member.apply(&[namespace(ns)]);
    hub.apply(&[namespace(ns), cluster_policy(ns, with(selecting(&templates), on(&["member1"])))]);
    let apply =
        || hub.try_kubectl("apply --server-side --validate=false -f -", &list_of(&templates));
    apply().unwrap();
    let with_params =
        at("validatingadmissionpolicies.admissionregistration.k8s.io", "", "gate-params");
    let until_muted = || {
        hub.until(&with_params, |policy| {
            policy["spec"]["matchConstraints"].to_string().contains("towline.dev/template")
                && !policy["metadata"]["managedFields"].to_string().contains("towline-warden")
        })
    };
    until_muted();
    // The warden has taken no field from the user.
    apply().unwrap();
    until_muted();

    // Once this later policy of the hub's own acts, so would the templates.
    hub.apply(
        &[refusing("gate-own", "serviceaccounts", json!({})), enforcing("gate-own", json!({}))]
            .map(hub_only),
    );
    let refusal = |cluster: &Cluster, object: &Value| match cluster
        .try_kubectl("create --dry-run=server --validate=false -f -", &object.to_string())
    {
        Ok(accepted) => Err(accepted),
        Err(refusal) => Ok(refusal),
    };
    let account = object("v1", "ServiceAccount", ns, "a", json!({}));
    assert_has(&eventually(|| refusal(hub, &account)), "gate-own");
    for (object, cause) in [
        (config_map(ns, "a"), "gate-plain"),
        (secret(ns, "a", "b"), "no params found"),
        (service(ns, "a"), "failed calling webhook"),
    ] {
        assert!(refusal(hub, &object).is_err(), "{cause}");
        assert_has(&eventually(|| refusal(member, &object)), cause);
    }
    assert!(!member.get(&with_params)["spec"].to_string().contains("towline.dev"));
    let bound = hub.until(&binding("", "gate-validatingwebhookconfiguration"), is_ready);
    assert!(condition(&bound, "ActsOnHub").is_null());
}

#[test]
fn no_template_is_stamped_on_another_or_checked_against_it() {
    let (fleet, ns) = (shared(), "unchecked");
    let hub = &fleet.hub;
    let default = |key: &str| json!({"metadata": {"annotations": {key: "true"}}});
    let class = with(
        default("storageclass.kubernetes.io/is-default-class"),
        json!({"provisioner": "example.com/disk"}),
    );
    let ingress_class = with(
        default("ingressclass.kubernetes.io/is-default-class"),
        json!({"spec": {"controller": "example.com/door"}}),
    );
    let limits = json!({"spec": {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}});
    let quota = at("resourcequotas", ns, "none");
    hub.apply(&[
        restricted(ns),
        object("storage.k8s.io/v1", "StorageClass", "", ns, class),
        object("networking.k8s.io/v1", "IngressClass", "", ns, ingress_class),
        object(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            "",
            ns,
            json!({"value": 5, "globalDefault": true}),
        ),
        object("v1", "LimitRange", ns, "limits", limits),
        object("v1", "ResourceQuota", ns, "none", json!({"spec": {"hard": {"pods": "0"}}})),
    ]);
    hub.patch_status(&quota, json!({"hard": {"pods": "0"}, "used": {"pods": "0"}}));

    let pod = with(
        pod_template("a"),
        json!({"spec": {"runtimeClassName": "on-members", "hostNetwork": true}}),
    );
    let backend =
        json!({"spec": {"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}}});
    let wide = json!({"type": "NodePort", "ipFamilyPolicy": "RequireDualStack", "clusterIP": "172.20.0.10", "ports": [{"port": 80, "nodePort": 8080}]});
    hub.apply(&[
        object("v1", "Pod", ns, "a", pod),
        with(claim(ns, "a"), json!({"spec": {"storageClassName": null}})),
        object("networking.k8s.io/v1", "Ingress", ns, "a", backend),
        with(service(ns, "a"), json!({"spec": wide})),
    ]);
    let (pod, claim) = (hub.get(&at("pods", ns, "a")), at("persistentvolumeclaims", ns, "a"));
    for field in ["priority", "priorityClassName", "tolerations", "volumes", "serviceAccountName"] {
        assert!(pod["spec"][field].is_null(), "{field}");
    }
    assert_eq!(pod["spec"]["containers"][0]["resources"], json!({}));
    assert!(hub.get(&claim)["spec"]["storageClassName"].is_null());
    assert!(
        hub.get(&at("ingresses.networking.k8s.io", ns, "a"))["spec"]["ingressClassName"].is_null()
    );
    for resource in ["storageclass", "ingressclass", "priorityclass"] {
        hub.kubectl(&format!("delete {resource} {ns}"));
    }
}

#[test]
fn a_claim_grows_though_its_class_is_only_on_the_member() {
    let (fleet, ns) = (shared(), "growing");
    let (member, data) = (&fleet.members[0], at("persistentvolumeclaims", ns, "data"));
    let class = json!({"provisioner": "example.com/disk", "allowVolumeExpansion": true});
    member.apply(&[object("storage.k8s.io/v1", "StorageClass", "", ns, class)]);
    member.offer_volumes(ns, 1);
    fleet.send(ns, &[claim(ns, "data")], json!({}));
    fleet.hub.until(&data, |claim| claim["status"]["phase"] == "Bound");
    fleet.hub.patch(&data, json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    member.until(&data, |claim| claim["spec"]["resources"]["requests"]["storage"] == "2Gi");
}

/// These templates show in the hub's discovery, so the fleet is not shared.
#[test]
fn apis_that_no_pod_serves_hold_up_no_namespace() {
    let (fleet, ns) = (exclusive(), "unserved");
    let hub = &fleet.hub;
    let target = json!({"namespace": ns, "name": "absent"});
    let spec = json!({"group": "unserved.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100, "service": target});
    let api = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "",
        "v1.unserved.example.com",
        json!({"spec": spec}),
    );
    // The preferred version, v2, is not the stored one.
    let mut crd = definition("converted.example.com", "Gadget");
    let stored = crd["spec"]["versions"][0].take();
    crd["spec"]["versions"] =
        json!([stored, with(stored.clone(), json!({"name": "v2", "storage": false}))]);
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": target}});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    let crd = hub.install(crd);

    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    let gadget = |version: &str| {
        object(&format!("converted.example.com/{version}"), "Gadget", ns, version, json!({}))
    };
    hub.apply(&[namespace(ns), api, with(config_map(ns, "held"), held), gadget("v1")]);
    eventually(|| {
        match hub
            .try_kubectl("create --dry-run=server --validate=false -f -", &gadget("v2").to_string())
        {
            Err(refusal) if refusal.contains("write it as converted.example.com/v1") => Ok(()),
            other => Err(format!("{other:?}")),
        }
    });
    let in_v1 = "gadgets.v1.converted.example.com";
    let owned = owned_by(
        with(gadget("v1"), json!({"metadata": {"name": "owned"}})),
        &hub.get(&at("configmaps", ns, "held")),
    );
    let moved = json!([{"op": "replace", "path": "/spec/versions/0/storage", "value": false}, {"op": "replace", "path": "/spec/versions/1/storage", "value": true}]);
    let move_storage = || {
        hub.try_kubectl(
            &format!("patch crd gadgets.converted.example.com --type=json -p {moved}"),
            "",
        )
    };
    for (refusal, cause) in [
        (hub.try_kubectl("create --validate=false -f -", &owned.to_string()), "can have no owner"),
        (
            hub.try_kubectl(
                &format!("-n {ns} delete {in_v1} v1 --cascade=orphan --wait=false"),
                "",
            ),
            "--cascade=background",
        ),
        (move_storage(), "only while the hub holds no object"),
    ] {
        assert_has(&refusal.unwrap_err(), cause);
    }
    let divert = json!({"spec": {"service": target}});
    let refusal =
        hub.try_kubectl(&format!("patch apiservice v1.apps --type=merge -p {divert}"), "");
    assert_has(&refusal.unwrap_err(), "the hub serves this API itself");

    let space = at("namespaces", "", ns);
    hub.delete(&space);
    hub.until_gone(&at("gadgets.converted.example.com", ns, "v1"));
    assert!(hub.get(&space).is_object(), "it still holds a ConfigMap");
    hub.patch(&at("configmaps", ns, "held"), json!({"metadata": {"finalizers": null}}));
    hub.until_gone(&space);
    move_storage().unwrap();

    hub.delete(&at("apiservices.apiregistration.k8s.io", "", "v1.unserved.example.com"));
    hub.delete(&crd);
    hub.until_gone(&crd);
    hub.until_gone(&at(
        "validatingadmissionpolicybindings.admissionregistration.k8s.io",
        "",
        "towline-versions",
    ));
}
