//! One history for each rule that keeps an application whole.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::keys::{FINALIZER, HEALTH, RETAIN_REPLICAS, SUPPORTING};
use towline_api::object::ObjectKey;
use towline_api::status::{ACTIVATED, EVICTION_SUPPRESSED, READY, SCHEDULED};
use towline_api::work::{RemoveReason, WorkExtras};

use super::hub::*;
use crate::deletion::grounds;
use crate::placement::{needs_careful_agent, plan};
use crate::template::Template;
use crate::testing::{divided, object, on};

fn placing(placement: Value) -> Value {
    json!({"placement": placement})
}

fn with_dependencies(placement: Value) -> Value {
    json!({"placement": placement, "propagateDeps": true})
}

fn job() -> Value {
    manifest("batch/v1", "Job", "run", json!({"parallelism": 1}))
}

fn delete(hub: &mut Hub, object: &Value) {
    hub.template(&key(object)).deleting = true;
}

#[test]
fn supporting_objects_stay_with_a_workload_that_stays_and_go_with_one_that_moves() {
    let all = [store_with_claims(), web(), service(), config("conf")];
    let mut hub = Hub::running(&all, placing(in_order(&["a", "b"])));
    let holders = |hub: &Hub| all.each_ref().map(|object| hub.holders(object));
    hub.set_silent("a", true);
    hub.wait();
    hub.set_silent("a", false);
    hub.run();
    assert_eq!(holders(&hub), ["a:2", "b:4", "a b", "a b"]);

    delete(&mut hub, &web());
    hub.run();
    assert_eq!(holders(&hub), ["a:2", "", "a", "a"]);
}

#[test]
fn a_supporting_object_outlasts_the_loss_of_its_workloads_binding_and_work() {
    let all = [store_with_claims(), web(), service()];
    let mut hub = Hub::running(&all, placing(in_order(&["a", "b"])));
    hub.set_drained("a", true);
    hub.run();
    let lost = key(&store_with_claims());
    hub.stored.templates.remove(&lost);
    hub.stored.remove_binding(&lost);
    hub.stored.remove_work(&lost, "a");
    hub.run();
    assert_eq!(hub.holders(&service()), "a b");
}

#[test]
fn a_supporting_object_that_an_earlier_release_put_elsewhere_stays_until_the_placement_is_edited() {
    let mut hub = Hub::running(&[service()], placing(any_open()));
    hub.edit_binding(&key(&service()), |spec| spec.towline.placed = None);
    hub.apply(&web());
    hub.govern("own", &[web(), service()], placing(any_open()));
    let scheduled = hub.situation(&key(&web()));
    let mut elsewhere = plan(&scheduled);
    elsewhere.works.clear();
    elsewhere.binding.as_mut().unwrap().clusters[0].name = "c".into();
    hub.store(&scheduled, elsewhere);
    hub.run();
    assert_eq!([hub.holders(&web()), hub.holders(&service())], ["c:4", "a c"]);

    hub.govern("own", &[web(), service()], placing(in_order(&["c"])));
    hub.run();
    assert_eq!(hub.holders(&service()), "c");
}

#[test]
fn a_custom_resource_supports_only_if_it_is_declared_to() {
    let mut route = manifest("example.com/v1", "Route", "route", json!({}));
    for (declared, expected) in [("false", "a"), ("true", "b")] {
        route["metadata"]["annotations"] = json!({SUPPORTING: declared});
        let mut hub = Hub::running(&[web(), route.clone()], placing(in_order(&["a", "b"])));
        hub.set_drained("a", true);
        hub.run();
        assert_eq!([hub.holders(&web()), hub.holders(&route)], ["b:4", expected]);
    }
}

#[test]
fn a_move_is_not_done_while_the_member_refuses_what_the_workload_needs() {
    for (selected, kind) in [(vec![web()], "ConfigMap"), (vec![web(), service()], "Service")] {
        let mut hub = Hub::running(&selected, with_dependencies(on(&["a"])));
        hub.apply(&config("conf"));
        hub.member("b").refuses.insert(kind);
        hub.govern("own", &selected, with_dependencies(on(&["b"])));
        hub.wait();
        assert_eq!(hub.holders(&web()), "a:4 b:4");
        assert_eq!(hub.reason(&web(), READY), "DependencyNotReady");
        hub.member("b").refuses.clear();
        hub.run();
        assert_eq!([hub.holders(&web()), hub.holders(&config("conf"))], ["b:4", "b"]);
    }
}

#[test]
fn a_deleted_template_stays_where_a_workload_is_held_at_a_revision_that_names_it() {
    for follows_dependencies in [true, false] {
        let selected = if follows_dependencies { vec![web()] } else { vec![web(), config("conf")] };
        let rollout = json!({"rollout": {"maxUnavailable": 1}});
        let policy = json!({"propagateDeps": follows_dependencies, "towline": rollout});
        let mut hub = Hub::running(&selected, policy);
        hub.apply(&config("conf"));
        hub.run();
        let mut next = manifest("apps/v1", "Deployment", "web", pods(4, "next"));
        next["spec"]["broken"] = true.into();
        hub.apply(&config("next"));
        hub.apply(&next);
        // The deletion is planned before the edit is.
        delete(&mut hub, &config("conf"));
        hub.settle_checking(&[key(&config("conf"))], |_, _, _| Ok(())).unwrap();
        hub.run();
        let expected = if follows_dependencies { "a b c" } else { "b c" };
        assert_eq!(hub.holders(&config("conf")), expected);

        next["spec"]["broken"] = false.into();
        hub.apply(&next);
        hub.run();
        assert_eq!(hub.holders(&config("conf")), "");
        assert!(!hub.stored.bindings.contains_key(&key(&config("conf"))));
    }
}

#[test]
fn a_deleted_template_stays_where_a_suspended_workload_may_still_name_it() {
    let selected = [web(), config("conf")];
    let mut hub = Hub::running(&selected, placing(on(&["a", "b"])));
    let suspension = json!({"dispatchingOnClusters": {"clusterNames": ["b"]}});
    hub.govern("own", &selected, json!({"placement": on(&["a", "b"]), "suspension": suspension}));
    hub.apply(&manifest("apps/v1", "Deployment", "web", pods(4, "next")));
    hub.run();
    delete(&mut hub, &config("conf"));
    hub.run();
    assert_eq!(hub.holders(&config("conf")), "b");
    hub.govern("own", &selected, placing(on(&["a", "b"])));
    hub.run();
    assert_eq!(hub.holders(&config("conf")), "");
}

#[test]
fn scaling_down_does_not_empty_a_mislabelled_cluster() {
    let mut placement = divided(&[("a", 1), ("b", 1)]);
    placement["clusterAffinity"] = any_open()["clusterAffinity"].clone();
    let mut store = store_with_claims();
    store["spec"]["replicas"] = 4.into();
    let mut hub = Hub::running(&[store], placing(placement));
    hub.set_open("a", false);
    hub.apply(&store_with_claims());
    hub.run();
    assert_eq!(hub.holders(&store_with_claims()), "a:1 b:1");
}

#[test]
fn suspension_and_dependent_overrides_cover_dependencies() {
    for (field, value, reason) in [
        ("suspension", json!({"dispatching": true}), "SuspendDispatching"),
        ("dependentOverrides", json!(["late"]), "WaitingForOverrides"),
    ] {
        let (mut policy, mut conf) = (with_dependencies(on(&["a"])), config("conf"));
        let mut hub = Hub::running(&[web()], policy.clone());
        hub.apply(&conf);
        hub.run();
        (policy[field], conf["spec"]["edited"]) = (value, true.into());
        hub.govern("own", &[web()], policy);
        hub.apply(&conf);
        hub.settle_checking(&[key(&conf)], |_, _, _| Ok(())).unwrap();
        hub.act("a");
        hub.run();
        assert_eq!(hub.members["a"].objects[&key(&conf)]["spec"], json!({}));
        assert_eq!(hub.reason(&conf, READY), reason);
    }
}

#[test]
fn a_job_or_a_custom_resource_that_nothing_acts_on_replaces_nothing() {
    for workload in [job(), database()] {
        let workloads = std::slice::from_ref(&workload);
        let mut hub = Hub::running(workloads, placing(on(&["a"])));
        hub.member("b").is_broken = true;
        hub.govern("own", workloads, placing(on(&["b"])));
        hub.wait();
        assert_eq!(hub.reason(&workload, READY), "Unhealthy");
        assert!(!hub.stored.works[&key(&workload)]["a"].spec.towline.remove);
    }
    let (mut hub, mut declared) = (Hub::new(&[database()]), database());
    hub.member("a").is_broken = true;
    hub.govern("own", &[database()], placing(on(&["a"])));
    hub.run();
    assert!(
        hub.status(&key(&declared)).common.message(READY).contains("towline.dev/health: exists")
    );
    declared["metadata"]["annotations"] = json!({HEALTH: "exists"});
    hub.apply(&declared);
    hub.run();
    assert_eq!(hub.reason(&declared, READY), "Ready");
}

#[test]
fn a_share_counts_as_taken_over_only_when_its_replicas_run() {
    let mut retained = web();
    retained["metadata"]["labels"] = json!({RETAIN_REPLICAS: "true"});
    let mut hub = Hub::running(&[retained], placing(divided(&[("a", 1), ("b", 1)])));
    hub.set_silent("a", true);
    hub.pass(1000);
    hub.settle();
    hub.act("b");
    let mut work = (*hub.stored.works[&key(&web())]["b"]).clone();
    work.status.manifest_statuses[0].status = Some(json!({"readyReplicas": 2}));
    hub.stored.add_work(work);
    hub.settle();
    assert!(!hub.stored.works[&key(&web())]["a"].spec.towline.remove);
    assert!(hub.status(&key(&web())).common.message(READY).contains("runs 2 of the 4 replicas"));
    hub.run();
    assert!(hub.stored.works[&key(&web())]["a"].spec.towline.remove);
}

#[test]
fn what_may_hold_data_moves_only_on_a_users_word() {
    let never = json!({"failover": {"mode": "Never"}});
    for (workload, towline, reason) in [
        (store_with_claims(), json!({}), "UsesVolumeClaim"),
        (database(), json!({}), "MayHoldData"),
        (web(), never, "FailoverDisabled"),
    ] {
        let disturbances: [fn(&mut Hub); 3] = [
            |hub| hub.set_open("a", false),
            |hub| hub.set_silent("a", true),
            |hub| hub.set_drained("a", true),
        ];
        for disturb in disturbances {
            let policy = json!({"placement": any_open(), "towline": towline});
            let mut hub = Hub::running(std::slice::from_ref(&workload), policy);
            let at_first = hub.holders(&workload);
            disturb(&mut hub);
            hub.wait();
            assert_eq!(hub.holders(&workload), at_first);
            assert_eq!(hub.reason(&workload, EVICTION_SUPPRESSED), reason);
            hub.order_move(&key(&workload));
            hub.run();
            assert!(hub.holders(&workload).contains('b'));
        }
    }
}

#[test]
fn scaling_in_an_outage_moves_no_data() {
    let mut placement = in_order(&["a", "b"]);
    placement["replicaScheduling"] = json!({"replicaDivisionPreference": "Aggregated"});
    let mut store = store_with_claims();
    let mut hub = Hub::running(&[store.clone()], placing(placement));
    hub.set_silent("a", true);
    store["spec"]["replicas"] = 3.into();
    hub.apply(&store);
    hub.wait();
    hub.set_silent("a", false);
    hub.run();
    assert_eq!(hub.holders(&store), "a:3");
}

#[test]
fn a_share_that_scheduling_shrinks_keeps_its_claims_and_one_that_the_user_scales_need_not() {
    let mut store = store_with_claims();
    store["spec"]["replicas"] = 6.into();
    let when_scaled = |hub: &Hub| {
        let spec = &hub.members["a"].objects[&key(&store_with_claims())]["spec"];
        spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"].clone()
    };
    let mut hub = Hub::running(&[store.clone()], placing(divided(&[("a", 1), ("b", 1)])));
    store["spec"]["replicas"] = 4.into();
    hub.apply(&store);
    hub.run();
    assert_eq!((hub.holders(&store), when_scaled(&hub)), ("a:2 b:2".into(), json!("Delete")));
    hub.govern("own", &[store.clone()], placing(divided(&[("a", 1), ("b", 3)])));
    hub.run();
    assert_eq!((hub.holders(&store), when_scaled(&hub)), ("a:1 b:3".into(), json!("Retain")));
}

#[test]
fn what_must_not_run_twice_stays_in_an_outage_and_is_stopped_first_in_a_drain() {
    let single = single();
    let mut hub = Hub::running(&[single.clone(), job()], placing(in_order(&["a", "b"])));
    hub.set_silent("a", true);
    hub.wait();
    assert_eq!(hub.reason(&single, EVICTION_SUPPRESSED), "MustNotRunTwice");
    hub.set_silent("a", false);
    hub.run();

    hub.set_drained("a", true);
    hub.settle();
    hub.set_silent("a", true);
    hub.wait();
    assert_eq!(hub.holders(&single), "a:4");
    assert!(needs_careful_agent(&hub.stored.works[&key(&single)]["a"].spec));
    hub.set_silent("a", false);
    hub.run();
    assert_eq!([hub.holders(&single), hub.holders(&job())], ["b:4", "a"]);
    assert_eq!(hub.reason(&job(), EVICTION_SUPPRESSED), "JobRunning");
}

#[test]
fn a_workload_that_the_agent_leaves_keeps_what_it_needs() {
    let selected = [store_with_claims(), service()];
    let mut hub = Hub::running(&selected, with_dependencies(on(&["a"])));
    hub.apply(&config("conf"));
    hub.run();
    hub.govern("own", &selected, with_dependencies(on(&["b"])));
    hub.run();
    assert_eq!([hub.holders(&service()), hub.holders(&config("conf"))], ["a b", "a b"]);
    assert_eq!(hub.works_on("a"), []);
}

#[test]
fn deleting_a_policy_removes_no_copy_until_its_successor_is_activated() {
    for is_there_at_once in [true, false] {
        let conf = [config("conf")];
        let mut hub = Hub::running(&conf, placing(on(&FLEET)));
        hub.delete_policy("own");
        if !is_there_at_once {
            hub.run();
        }
        hub.govern("other", &conf, placing(on(&["a"])));
        hub.wait();
        hub.stored.remove_binding(&key(&conf[0]));
        hub.run();
        assert_eq!(hub.holders(&conf[0]), "a b c");
        assert_eq!(hub.reason(&conf[0], ACTIVATED), "PendingActivation");
        hub.activate(&key(&conf[0]));
        hub.run();
        assert_eq!(hub.holders(&conf[0]), "a");
    }
}

#[test]
fn a_successor_that_takes_nothing_away_acts_at_once_and_a_policy_that_returns_takes_its_claim_back()
{
    let conf = [config("conf")];
    let mut hub = Hub::running(&conf, placing(on(&["a"])));
    hub.delete_policy("own");
    hub.govern("wider", &conf, placing(on(&["a", "b"])));
    hub.run();
    assert_eq!(hub.holders(&conf[0]), "a b");

    hub.govern("narrow", &conf, placing(on(&["c"])));
    hub.delete_policy("wider");
    hub.run();
    hub.govern("wider", &conf, placing(on(&["a", "b"])));
    hub.run();
    assert_eq!(hub.template(&key(&conf[0])).claim.as_ref().unwrap().name, "wider");
    assert_eq!(hub.reason(&conf[0], ACTIVATED), "Activated");
}

#[test]
fn preemption_moves_only_what_holds_no_data() {
    let both = [web(), store_with_claims()];
    let mut hub = Hub::running(&both, placing(on(&["a"])));
    hub.govern(
        "other",
        &both,
        json!({"placement": on(&["b"]), "priority": 1, "preemption": "Always"}),
    );
    hub.wait();
    assert_eq!(both.each_ref().map(|object| hub.holders(object)), ["b:4", "a:2"]);
}

#[test]
fn a_replace_does_not_drop_the_claim() {
    let mut hub = Hub::running(&[web()], placing(on(&["a"])));
    hub.govern("closer", &[web()], json!({"placement": on(&["b"]), "priority": 1}));
    hub.stored.add_template(Template::new(web()));
    hub.run();
    assert_eq!(hub.holders(&web()), "a:4");
    assert_eq!(hub.template(&key(&web())).claim.as_ref().unwrap().name, "own");
}

fn orders(hub: &Hub, object: &Value) -> Vec<(Option<RemoveReason>, bool)> {
    let works = hub.stored.works[&key(object)].values();
    works.map(|work| (work.spec.towline.remove_reason, work.spec.deletes())).collect()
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
    hub.template(&key(&web())).finalizers.push("orphan".into());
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
        hub.stored.add_template(restored(config("conf"), written));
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
    hub.stored.add_template(restored(door.clone(), written.clone()));
    let plan = plan(&hub.situation(&key(&door)));
    assert!(plan.works.is_empty());
    let allocated = Vec::from_iter(plan.marks.unwrap().allocated.unwrap()).join(" ");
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
    hub.template(&key(&config("conf"))).made_by_kubernetes = true;
    hub.settle();
    hub.set_silent("b", false);
    hub.run();
    assert_eq!(hub.holders(&config("conf")), "a b");
    assert!(hub.stored.bindings.is_empty() && !hub.template(&key(&config("conf"))).has_finalizer());
}

#[test]
fn a_work_that_a_person_wrote_is_not_overwritten() {
    let mut hub = Hub::running(&[config("conf")], placing(on(&["a"])));
    let mut work = (*hub.stored.works[&key(&config("conf"))]["a"]).clone();
    work.spec.towline = WorkExtras::default();
    hub.stored.add_work(work.clone());
    hub.run();
    assert_eq!(hub.stored.works[&key(&config("conf"))]["a"].spec, work.spec);
    assert_eq!(hub.reason(&config("conf"), READY), "AppliedFailed");
}

#[test]
fn a_stale_view_orders_nothing_and_an_order_names_its_grounds() {
    let (conf, namespace) = (config("conf"), ObjectKey::of_namespace("shop"));
    let mut hub = Hub::running(&[web(), conf.clone()], placing(on(&["a"])));
    assert_eq!(grounds(&hub.situation(&key(&conf)), &plan(&hub.situation(&key(&conf)))), None);
    delete(&mut hub, &conf);
    hub.is_stale = true;
    hub.run();
    assert_eq!(
        (hub.holders(&conf), hub.reason(&conf, SCHEDULED)),
        ("a".into(), "ViewStale".into())
    );

    hub.is_stale = false;
    let situation = hub.situation(&key(&conf));
    let grounds = grounds(&situation, &plan(&situation)).unwrap();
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
    hub.template(&key(&store)).finalizers.push("orphan".into());
    hub.run();
    assert_eq!(hub.holders(&store), "");
    hub.apply(&store);
    hub.run();
    assert_eq!((hub.holders(&store), hub.reason(&store, READY)), ("b:2".into(), "Ready".into()));
}

#[test]
fn a_successor_neither_drops_dependencies_nor_starts_a_second_job() {
    let mut hub = Hub::running(&[web(), job()], with_dependencies(on(&["a"])));
    hub.apply(&config("conf"));
    hub.run();
    hub.delete_policy("own");
    hub.govern("without", &[web()], placing(on(&["a"])));
    hub.govern("wider", &[job()], placing(on(&["a", "b"])));
    hub.wait();
    assert_eq!([hub.holders(&config("conf")), hub.holders(&job())], ["a", "a"]);
}

fn single() -> Value {
    let mut single = web();
    single["spec"]["strategy"] = json!({"type": "Recreate"});
    single
}

#[test]
fn a_label_moves_no_job_and_never_runs_a_single_instance_twice() {
    let mut hub = Hub::running(&[single(), job()], placing(any_open()));
    hub.set_open("a", false);
    hub.settle();
    hub.act("b");
    hub.settle();
    hub.stored.remove_binding(&key(&single()));
    hub.settle();
    hub.act("b");
    assert_eq!(hub.holders(&single()), "a:4");
    hub.run();
    assert_eq!([hub.holders(&single()), hub.holders(&job())], ["b:4", "a"]);
}

#[test]
fn nothing_is_stopped_for_a_successor_that_could_not_start_or_would_run_beside_it() {
    for (preserves, refused) in [(false, "ConfigMap"), (true, "")] {
        let mut policy = with_dependencies(in_order(&["a", "b"]));
        policy["preserveResourcesOnDeletion"] = preserves.into();
        let mut hub = Hub::running(&[single()], policy);
        hub.apply(&config("conf"));
        hub.member("b").refuses.insert(refused);
        hub.set_drained("a", true);
        hub.wait();
        assert_eq!(hub.holders(&single()), "a:4");
        hub.member("b").refuses.clear();
        hub.run();
        assert_eq!(hub.holders(&single()), if preserves { "a:4" } else { "b:4" });
    }
}

#[test]
fn a_drain_takes_the_supporting_objects_of_a_divided_workload_off_too() {
    let mut hub = Hub::running(&[web(), service()], placing(divided(&[("a", 1), ("b", 1)])));
    hub.set_drained("a", true);
    hub.run();
    assert_eq!([hub.holders(&web()), hub.holders(&service())], ["b:4", "b c"]);
}

#[test]
fn a_cluster_scoped_object_stays_with_the_workloads_of_its_policy() {
    let mut role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", json!({}));
    role["metadata"]["namespace"] = "".into();
    let all = [store_with_claims(), web(), role.clone()];
    let mut hub = Hub::new(&all);
    hub.govern("own", &all, placing(in_order(&["a", "b"])));
    Arc::make_mut(&mut hub.stored.policies[0]).metadata.namespace = None;
    hub.run();
    hub.set_drained("a", true);
    hub.wait();
    assert_eq!(all.each_ref().map(|object| hub.holders(object)), ["a:2", "b:4", "a b"]);
}

#[test]
fn a_work_that_is_made_again_still_keeps_the_claims_of_a_shrunken_share() {
    let mut store = store_with_claims();
    store["spec"]["replicas"] = 4.into();
    let stores = std::slice::from_ref(&store);
    let mut hub = Hub::running(stores, placing(divided(&[("a", 1), ("b", 1)])));
    hub.govern("own", stores, placing(divided(&[("a", 1), ("b", 3)])));
    hub.settle();
    hub.stored.remove_work(&key(&store), "a");
    hub.run();
    let spec = &hub.members["a"].objects[&key(&store)]["spec"];
    assert_eq!(spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Retain");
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
    hub.run();
    assert_eq!(hub.holders(&conf), "b c");
    hub.apply(&conf);
    hub.settle();
    assert_eq!(orders(&hub, &conf)[1..], [(Some(RemoveReason::TemplateDeleted), true); 2]);
    hub.run();
    assert_eq!(hub.members["c"].objects[&key(&conf)]["spec"], conf["spec"]);
}

#[test]
fn a_status_that_reports_failure_counts() {
    let hub = Hub::running(&[database()], placing(on(&["a"])));
    let work = &hub.stored.works[&key(&database())]["a"];
    let condition = |kind, status| json!({"type": kind, "status": status});
    for (status, has_failed) in [
        (json!({"phase": "Failed"}), true),
        (json!({"conditions": [condition("Available", "False")]}), true),
        (json!({"conditions": [condition("Failed", "True"), condition("Ready", "True")]}), false),
        (json!({"phase": "Running"}), false),
    ] {
        let mut work = (**work).clone();
        work.status.manifest_statuses[0].status = Some(status);
        let judged = crate::work_status::work_status(&work, Default::default(), hub.clock.now);
        assert_eq!(judged.common.is_true(READY, work.generation()), !has_failed);
    }
}

#[test]
fn a_supporting_object_whose_workloads_work_has_vanished_is_released_and_not_stuck() {
    let both = [web(), service()];
    let mut hub = Hub::running(&both, placing(on(&["a"])));
    hub.govern("own", &both, placing(on(&["b"])));
    hub.settle();
    hub.stored.remove_work(&key(&web()), "a");
    hub.run();
    assert_eq!((hub.holders(&service()), hub.works_on("a")), ("a b".into(), Vec::new()));
}

#[test]
fn a_supporting_object_does_not_name_a_workload_that_may_be_gone_before_that_is_stored() {
    let other = manifest("apps/v1", "Deployment", "other", pods(1, "conf"));
    let all = [web(), other.clone(), service()];
    let mut hub = Hub::running(&all, placing(on(&["a"])));
    hub.govern("own", &all, placing(on(&["b"])));
    hub.settle();
    hub.act("b");
    hub.settle();
    let not_yet_reported = (*hub.stored.works[&key(&other)]["a"]).clone();
    hub.act("a");
    hub.stored.add_work(not_yet_reported);
    hub.settle();
    hub.stored.remove_work(&key(&other), "a");
    hub.run();
    assert_eq!(hub.holders(&service()), "b");
}

#[test]
fn an_override_that_a_label_unmatches_costs_no_claim() {
    let store = store_with_claims();
    let mut hub = Hub::running(std::slice::from_ref(&store), placing(on(&["a"])));
    let more =
        json!({"plaintext": [{"path": "/spec/replicas", "operator": "replace", "value": 4}]});
    let rule = json!({"targetCluster": any_open()["clusterAffinity"], "overriders": more});
    hub.stored.overrides.push(Arc::new(object("shop", "more", json!({"overrideRules": [rule]}))));
    hub.run();
    assert_eq!(hub.holders(&store), "a:4");
    hub.set_open("a", false);
    hub.run();
    let spec = &hub.members["a"].objects[&key(&store)]["spec"];
    assert_eq!(spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Retain");
}
