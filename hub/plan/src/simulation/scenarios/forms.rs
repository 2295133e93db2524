//! A template arrives as it was written, and an upgrade changes no copy.

use serde_json::{Value, json};
use towline_api::keys::FINALIZER;

use super::placing;
use crate::model::Template;
use crate::simulation::hub::*;
use crate::testing::on;

/// Without a record of who wrote what, a template has the form that the first release sent.
fn written(mut object: Value, spec: Value) -> Value {
    object["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:spec": spec}}]);
    object
}

fn edited(mut object: Value) -> Value {
    object["metadata"]["labels"]["edit"] = "1".into();
    object
}

fn sent(hub: &Hub, object: &Value, cluster: &str, field: &str) -> Value {
    hub.work(object, cluster).spec.manifest.to_value()["spec"][field].take()
}

fn resolver() -> Value {
    manifest("v1", "Service", "resolver", json!({"clusterIP": "10.0.0.9"}))
}

/// Places `earlier` on `a`, and then has the hub see it as `now`, which must change nothing.
fn upgraded(earlier: &Value, now: &Value) -> Hub {
    let mut hub = Hub::running(std::slice::from_ref(earlier), placing(on(&["a"])));
    let before = hub.work(earlier, "a");
    hub.apply(now);
    hub.run();
    assert_eq!(hub.work(earlier, "a").spec, before.spec);
    hub
}

#[test]
fn a_copy_that_was_applied_with_a_stamp_keeps_it_and_a_new_one_gets_none() {
    let earlier =
        manifest("v1", "PersistentVolumeClaim", "data", json!({"storageClassName": "hubs"}));
    let claim = written(earlier.clone(), json!({}));
    let mut hub = upgraded(&earlier, &claim);
    hub.govern("own", &[earlier], placing(on(&["a", "b"])));
    hub.run();
    hub.apply(&edited(claim.clone()));
    hub.run();
    let classes = ["a", "b"].map(|cluster| sent(&hub, &claim, cluster, "storageClassName"));
    assert_eq!(classes, [json!("hubs"), Value::Null]);
}

#[test]
fn a_written_address_comes_with_the_next_revision_and_is_only_for_creating() {
    let service = written(resolver(), json!({"f:clusterIP": {}}));
    let mut hub = upgraded(&resolver(), &service);
    assert!(hub.work(&service, "a").spec.paths_left_to_member().is_empty());
    hub.apply(&edited(service.clone()));
    hub.run();
    assert_eq!(sent(&hub, &service, "a", "clusterIP"), "10.0.0.9");
    let paths = hub.work(&service, "a").spec.paths_left_to_member();
    assert_eq!(paths, ["/spec/clusterIP", "/spec/clusterIPs"]);
}

#[test]
fn a_restored_address_is_sent_only_if_a_restored_work_has_it() {
    let users = written(resolver(), json!({"f:clusterIP": {}}));
    let mut restored = users.clone();
    restored["metadata"]["uid"] = "restored".into();
    restored["metadata"]["finalizers"] = json!([FINALIZER]);
    restored["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"] =
        json!({"f:finalizers": {format!("v:\"{FINALIZER}\""): {}}});
    for (original, has_works, expected) in [
        (users.clone(), true, json!("10.0.0.9")),
        (users, false, Value::Null),
        (resolver(), true, Value::Null),
    ] {
        let objects = [original];
        let mut hub = Hub::running(&objects, placing(on(&["a"])));
        if !has_works {
            hub.lose_work(&key(&restored), "a");
        }
        hub.stored.set_template(Template::new(restored.clone()).into());
        hub.govern("own", &objects, placing(on(&["a", "b"])));
        hub.run();
        for cluster in ["a", "b"] {
            assert_eq!(sent(&hub, &restored, cluster, "clusterIP"), expected);
        }
    }
}
