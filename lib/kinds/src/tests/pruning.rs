use serde_json::{Value, json};

use super::interpreter_for;

fn pruned(api_version: &str, kind: &str, mut object: Value) -> Value {
    let managed_fields = object["metadata"]["managedFields"].clone();
    interpreter_for(api_version, kind).prune(&mut object, &managed_fields);
    object
}

#[test]
fn a_service_keeps_only_the_node_ports_that_the_user_wrote() {
    let owned =
        json!({"f:spec": {"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {"f:nodePort": {}}}}});
    let service = json!({"metadata": {"managedFields": [{"fieldsV1": owned}]}, "spec": {
        "clusterIP": "10.0.0.9", "clusterIPs": ["10.0.0.9"], "ipFamilies": ["IPv4"], "healthCheckNodePort": 31000,
        "ports": [{"port": 80, "protocol": "TCP", "nodePort": 30080}, {"port": 81, "protocol": "TCP", "nodePort": 32111}],
    }});
    let ports = json!([{"port": 80, "protocol": "TCP", "nodePort": 30080}, {"port": 81, "protocol": "TCP"}]);
    assert_eq!(pruned("v1", "Service", service)["spec"], json!({"ports": ports}));
    let headless = json!({"spec": {"clusterIP": "None", "clusterIPs": ["None"]}});
    assert_eq!(pruned("v1", "Service", headless.clone()), headless);
}

#[test]
fn a_job_loses_its_generated_selector_and_keeps_its_ttl() {
    let job = |manual| {
        json!({"spec": {
            "manualSelector": manual, "ttlSecondsAfterFinished": 5,
            "selector": {"matchLabels": {"controller-uid": "u"}},
            "template": {"metadata": {"labels": {"controller-uid": "u", "job-name": "cart", "app": "cart"}}},
        }})
    };
    let spec = json!({"manualSelector": false, "ttlSecondsAfterFinished": 5, "template": {"metadata": {"labels": {"app": "cart"}}}});
    assert_eq!(pruned("batch/v1", "Job", job(false))["spec"], spec);
    assert_eq!(pruned("batch/v1", "Job", job(true)), job(true));
}

#[test]
fn the_hubs_credentials_and_computed_rules_stay_on_the_hub() {
    let token = json!({"type": "kubernetes.io/service-account-token", "data": {"token": "aHVi"}});
    assert!(pruned("v1", "Secret", token)["data"].is_null());
    let role = json!({"aggregationRule": {}, "rules": [{}]});
    assert!(pruned("rbac.authorization.k8s.io/v1", "ClusterRole", role)["rules"].is_null());
}

#[test]
fn a_service_loses_only_the_allocated_values_that_are_listed() {
    let kind = interpreter_for("v1", "Service");
    let mut service =
        json!({"spec": {"ipFamilies": ["IPv4"], "ports": [{"nodePort": 1}, {"nodePort": 2}]}});
    let mut values = kind.allocatable_values(&service);
    assert_eq!(Vec::from_iter(&values), ["ipFamilies=[IPv4]", "nodePort=1", "nodePort=2"]);
    values.remove("nodePort=1");
    kind.remove_allocated(&mut service, &values);
    assert_eq!(service, json!({"spec": {"ports": [{"nodePort": 1}, {}]}}));
}
