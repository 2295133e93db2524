//! Only a user's deletion is an order.

use serde_json::{Value, json};
use towline_api::keys::FINALIZER;
use towline_api::object::ObjectKey;
use towline_api::status::{READY, SCHEDULED};
use towline_api::work::RemoveReason;

use super::{delete, placing, with_dependencies};
use crate::model::{Bookkeeping, Role, Template, default_spec};
use crate::placement::plan;
use crate::removal::preconditions::preconditions;
use crate::simulation::hub::*;
use crate::testing::on;

fn orders(hub: &Hub, object: &Value) -> Vec<(Option<RemoveReason>, bool)> {
    let works = hub.stored.works().of(&key(object));
    works.map(|work| (work.spec.remove_reason(), work.spec.deletes())).collect()
}

#[test]
fn a_namespace_takes_claims_along_only_with_the_cascade_annotation() {
    use RemoveReason::{NamespaceDeleted, TemplateDeleted};
    for (cascade, reason) in [("false", NamespaceDeleted), ("true", TemplateDeleted)] {
        let both =
            [store_with_claims(), manifest("v1", "PersistentVolumeClaim", "data", json!({}))];
        let mut hub = Hub::running(&both, placing(on(&["a"])));
        let annotations = json!({"towline.dev/cascade": cascade});
        let metadata =
            json!({"name": "shop", "deletionTimestamp": "now", "annotations": annotations});
        hub.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        both.iter().for_each(|object| delete(&mut hub, object));
        hub.settle();
        assert_eq!(orders(&hub, &both[0]), [(Some(reason), true)]);
        assert_eq!(orders(&hub, &both[1]), [(Some(reason), cascade == "true")]);
    }
}

#[test]
fn an_orphaning_delete_is_passed_on_and_leaves_what_the_pods_need() {
    let mut hub = Hub::running(&[web()], with_dependencies(on(&["a"])));
    hub.apply(&config("conf"));
    hub.run();
    delete(&mut hub, &web());
    hub.edit_template(&key(&web()), |template| template.finalizers.push("orphan".into()));
    hub.settle();
    assert_eq!(orders(&hub, &web()), [(Some(RemoveReason::TemplateOrphaned), true)]);
    hub.run();
    assert_eq!([hub.holders(&web()), hub.holders(&config("conf"))], ["", "a"]);
}

/// As `kubectl create` stores it from a backup, having written these fields besides the finalizer.
fn restored(mut object: Value, mut written: Value) -> Template {
    written["f:metadata"]["f:finalizers"] = json!({format!("v:\"{FINALIZER}\""): {}});
    object["metadata"]["uid"] = "restored".into();
    object["metadata"]["finalizers"] = json!([FINALIZER]);
    object["metadata"]["managedFields"] =
        json!([{"manager": "kubectl-create", "fieldsV1": written}]);
    Template::new(object)
}

#[test]
fn the_deletion_of_a_restored_template_is_an_order_only_if_a_user_gave_it() {
    let owned = json!({"f:metadata": {"f:ownerReferences": {}}});
    for (written, is_seen_first, expected) in
        [(json!({}), false, "a"), (owned, true, "a"), (json!({}), true, "")]
    {
        let mut hub = Hub::running(&[config("conf")], placing(on(&["a"])));
        hub.stored.set_template(restored(config("conf"), written).into());
        if is_seen_first {
            hub.run();
        }
        delete(&mut hub, &config("conf"));
        hub.run();
        assert_eq!(hub.holders(&config("conf")), expected);
    }
}

#[test]
fn a_restored_service_is_annotated_with_what_its_works_were_never_sent() {
    let port = |port, node_port| json!({"port": port, "protocol": "TCP", "nodePort": node_port});
    let mut door = service();
    door["spec"] = json!({"ports": [port(80, 30080), port(81, 32111)], "ipFamilies": ["IPv4"]});
    let item = |port| format!(r#"k:{{"port":{port},"protocol":"TCP"}}"#);
    let mut written = json!({"f:spec": {"f:ports": {item(80): {"f:nodePort": {}}}}});
    let mut first = door.clone();
    first["metadata"]["managedFields"] = json!([{"fieldsV1": written}]);
    let mut hub = Hub::running(&[first.clone()], placing(on(&["a"])));

    written["f:spec"]["f:ports"][item(81)] = json!({"f:nodePort": {}});
    written["f:spec"]["f:ipFamilies"] = json!({});
    hub.stored.set_template(restored(door.clone(), written.clone()).into());
    let plan = plan(&hub.situation(&key(&door)));
    assert!(plan.works.is_empty());
    let allocated = Vec::from_iter(plan.metadata.unwrap().allocated.unwrap()).join(" ");
    assert_eq!(allocated, "ipFamilies=[IPv4] nodePort=32111");
    door["metadata"]["annotations"] = json!({"towline.dev/allocated": allocated});
    assert_eq!(restored(door, written).manifest, Template::new(first).manifest);
}

#[test]
fn what_kubernetes_makes_is_released_even_if_it_was_ordered_deleted() {
    let mut hub = Hub::running(&[config("conf")], placing(on(&["a", "b"])));
    hub.set_silent("b", true);
    hub.govern("own", &[config("conf")], placing(on(&["a"])));
    hub.run();
    assert!(orders(&hub, &config("conf"))[1].1);
    hub.edit_template(&key(&config("conf")), |template| template.made_by_kubernetes = true);
    hub.settle();
    hub.set_silent("b", false);
    hub.run();
    assert_eq!(hub.holders(&config("conf")), "a b");
    assert!(
        hub.stored.bindings().iter().next().is_none()
            && !hub.template(&key(&config("conf"))).has_finalizer()
    );
}

#[test]
fn a_work_that_a_person_wrote_is_not_overwritten() {
    let mut hub = Hub::running(&[config("conf")], placing(on(&["a"])));
    let mut work = hub.work(&config("conf"), "a");
    work.spec = default_spec(work.spec.manifest.clone(), Role::HandWritten).into();
    hub.stored.set_work(work.clone().into());
    hub.run();
    assert_eq!(hub.work(&config("conf"), "a").spec, work.spec);
    assert_eq!(hub.reason(&config("conf"), READY), "AppliedFailed");
}

#[test]
fn a_stale_view_orders_nothing_and_an_order_names_its_grounds() {
    let (conf, namespace) = (config("conf"), ObjectKey::of_namespace("shop"));
    let mut hub = Hub::running(&[web(), conf.clone()], placing(on(&["a"])));
    assert_eq!(
        preconditions(&hub.situation(&key(&conf)), &plan(&hub.situation(&key(&conf)))),
        None
    );
    delete(&mut hub, &conf);
    hub.is_stale = true;
    hub.run();
    assert_eq!(
        (hub.holders(&conf), hub.reason(&conf, SCHEDULED)),
        ("a".into(), "ViewStale".into())
    );

    hub.is_stale = false;
    let situation = hub.situation(&key(&conf));
    let grounds = preconditions(&situation, &plan(&situation)).unwrap();
    assert_eq!(grounds.templates, [key(&conf), key(&web()), namespace].into());
    assert_eq!(Vec::from_iter(grounds.policies.iter().map(|policy| &policy.name)), ["own"]);
}

#[test]
fn a_template_that_follows_an_orphaning_delete_goes_back_to_the_pods() {
    let store = store_with_claims();
    let mut hub = Hub::new(std::slice::from_ref(&store));
    hub.set_silent("a", true);
    hub.govern("own", std::slice::from_ref(&store), placing(in_order(&["a", "b"])));
    hub.run();
    hub.set_silent("a", false);
    delete(&mut hub, &store);
    hub.edit_template(&key(&store), |template| template.finalizers.push("orphan".into()));
    hub.run();
    assert_eq!(hub.holders(&store), "");
    hub.apply(&store);
    hub.run();
    assert_eq!((hub.holders(&store), hub.reason(&store, READY)), ("b:2".into(), "Ready".into()));
}

#[test]
fn a_held_deletion_is_carried_out_before_another_template_takes_the_name() {
    let policy = json!({"propagateDeps": true, "towline": {"rollout": {"maxUnavailable": 1}}});
    let (mut hub, mut broken, mut conf) = (Hub::running(&[web()], policy), web(), config("conf"));
    hub.apply(&conf);
    hub.run();
    (broken["spec"]["broken"], conf["spec"]["other"]) = (true.into(), true.into());
    hub.apply(&broken);
    delete(&mut hub, &conf);
    hub.release();
    assert_eq!(hub.holders(&conf), "b c");
    hub.apply(&conf);
    hub.settle();
    assert_eq!(orders(&hub, &conf)[1..], [(Some(RemoveReason::TemplateDeleted), true); 2]);
    hub.run();
    assert_eq!(hub.members["c"].objects[&key(&conf)]["spec"], conf["spec"]);
}

#[test]
fn what_becomes_hub_only_or_bookkeeping_is_released_and_loses_its_binding() {
    let edits: [fn(&mut Template); 2] = [
        |template| drop(template.labels.insert("towline.dev/hub-only".into(), "true".into())),
        // As after an upgrade from a release whose kind selectors took these.
        |template| template.bookkeeping = Some(Bookkeeping::HelmRelease),
    ];
    for edit in edits {
        let mut hub = Hub::running(&[config("conf")], placing(on(&["a", "b"])));
        hub.edit_template(&key(&config("conf")), edit);
        hub.run();
        assert_eq!(hub.holders(&config("conf")), "a b");
        assert!(hub.stored.bindings().iter().next().is_none());
        assert!(!hub.template(&key(&config("conf"))).has_finalizer());
    }
}
