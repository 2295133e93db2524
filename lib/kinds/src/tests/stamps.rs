use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::interpreter_for;
use crate::{unsent_stamps, without_stamps};

fn written(spec: Value) -> Value {
    json!([{"fieldsV1": {"f:spec": spec}}])
}

#[test]
fn a_pod_loses_all_that_admission_added_and_nothing_else() {
    let own = json!({"key": "gpu", "operator": "Exists"});
    let default = json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let pod = json!({
        "metadata": {"annotations": {"kubernetes.io/limit-ranger": "set"}},
        "spec": {
            "priority": 100, "priorityClassName": "usual", "preemptionPolicy": "Never", "overhead": {"cpu": "1"},
            "serviceAccountName": "default", "nodeSelector": {"disk": "ssd"}, "tolerations": [own, default],
            "volumes": [{"name": "kube-api-access-abcde"}],
            "containers": [
                {
                    "name": "app",
                    "volumeMounts": [{"name": "kube-api-access-abcde", "mountPath": "/token"}],
                    "resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "1", "memory": "1Gi"}},
                },
                {"name": "injected"},
            ],
        },
    });
    let app = json!({"f:resources": {"f:requests": {"f:memory": {}}}});
    let managed = written(
        json!({"f:nodeSelector": {}, "f:tolerations": {}, "f:containers": {r#"k:{"name":"\u0061pp"}"#: app}}),
    );
    let bare =
        |managed| without_stamps(interpreter_for("v1", "Pod"), &pod, managed, &BTreeSet::new());
    let containers = json!([{"name": "app", "resources": {"requests": {"memory": "1Gi"}}}]);
    let spec =
        json!({"nodeSelector": {"disk": "ssd"}, "tolerations": [own], "containers": containers});
    assert_eq!(bare(&managed), Some(json!({"metadata": {}, "spec": spec})));
    assert_eq!(bare(&Value::Null), None);
}

#[test]
fn a_class_is_sent_if_a_user_wrote_it_and_a_members_own_is_kept() {
    for (api_version, kind, field) in [
        ("v1", "PersistentVolumeClaim", "storageClassName"),
        ("networking.k8s.io/v1", "Ingress", "ingressClassName"),
    ] {
        let kind = interpreter_for(api_version, kind);
        let (classed, plain) = (json!({"spec": {field: "fast"}}), json!({"spec": {}}));
        let (by_user, none) = (written(json!({format!("f:{field}"): {}})), BTreeSet::new());
        assert_eq!(without_stamps(kind, &classed, &written(json!({})), &none), Some(plain.clone()));
        assert_eq!(without_stamps(kind, &classed, &by_user, &none), None);

        let restored = unsent_stamps(kind, &classed, &plain);
        assert_eq!(without_stamps(kind, &classed, &by_user, &restored), Some(plain.clone()));
        assert_eq!(unsent_stamps(kind, &classed, &json!({"spec": {field: "overridden"}})), none);
        assert!(kind.is_pruned(&format!("/spec/{field}")));

        let mut manifest = plain;
        kind.keep_member_values(&mut manifest, &classed);
        assert_eq!(manifest, classed);
    }
}

#[test]
fn an_address_is_written_if_someone_is_on_record_for_it() {
    let kind = interpreter_for("v1", "Service");
    let mut service = json!({"spec": {
        "clusterIP": "10.0.0.9", "clusterIPs": ["10.0.0.9"], "ipFamilies": ["IPv4"], "ipFamilyPolicy": "SingleStack",
    }});
    assert_eq!(kind.written_address(&service, &written(json!({}))), None);
    let address = kind.written_address(&service, &written(json!({"f:clusterIP": {}}))).unwrap();
    assert_eq!(
        (json!(address.fields), address.looks_exported),
        (json!({"clusterIP": "10.0.0.9"}), false)
    );

    let all = written(
        json!({"f:clusterIP": {}, "f:clusterIPs": {}, "f:ipFamilies": {}, "f:ipFamilyPolicy": {}}),
    );
    assert!(kind.written_address(&service, &all).unwrap().looks_exported);
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": service.to_string()});
    service["metadata"] = json!({"annotations": applied});
    assert!(!kind.written_address(&service, &all).unwrap().looks_exported);

    assert_eq!(kind.set_only_at_creation(&service.to_string()).len(), 2);
    assert!(kind.set_only_at_creation(r#"{"spec":{"clusterIP":"None"}}"#).is_empty());
}
