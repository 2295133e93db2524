//! An add-on's webhook arrives last, and leaves first with its custom resources.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::object::ObjectKey;
use towline_api::policy::Policy;
use towline_api::status::{READY, Time};
use towline_api::work::RemoveReason;

use super::delete;
use super::releases::broken;
use crate::index::Task;
use crate::placement::plan;
use crate::removal::preconditions::preconditions;
use crate::simulation::hub::*;
use crate::testing::{object, on, traits};

fn cluster_wide(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": name}})
}

fn webhook() -> Value {
    let mut webhook =
        cluster_wide("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "check");
    let config = json!({"service": {"namespace": "shop", "name": "door"}, "caBundle": "Cg=="});
    webhook["webhooks"] = json!([{"clientConfig": config}]);
    webhook
}

fn api_service() -> Value {
    let mut api = cluster_wide("apiregistration.k8s.io/v1", "APIService", "v1.metrics.example.com");
    api["spec"] = json!({"service": {"namespace": "shop", "name": "door"}});
    api
}

fn door() -> Value {
    manifest("v1", "Service", "door", json!({"selector": {"app": "operator"}}))
}

fn operator() -> Value {
    let mut operator = manifest("apps/v1", "Deployment", "operator", pods(1, "conf"));
    operator["spec"]["template"]["metadata"] = json!({"labels": {"app": "operator"}});
    operator
}

fn crd() -> Value {
    let mut crd = cluster_wide(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "databases.example.com",
    );
    crd["metadata"]["annotations"] = json!({"towline.dev/cascade": "true"});
    crd
}

fn role() -> Value {
    cluster_wide("rbac.authorization.k8s.io/v1", "ClusterRole", "operator")
}

fn job_with(argument: &str) -> Value {
    let pods = json!({"spec": {"containers": [{"args": [argument]}]}});
    manifest("batch/v1", "Job", "setup", json!({"parallelism": 1, "template": pods}))
}

fn add_on() -> [Value; 6] {
    [crd(), role(), door(), operator(), webhook(), database()]
}

fn place(hub: &mut Hub, placement: Value) {
    place_with(hub, placement, json!({}));
}

fn place_with(hub: &mut Hub, placement: Value, towline: Value) {
    let selector = |one: Value| json!({"apiVersion": one["apiVersion"], "kind": one["kind"]});
    let kinds = add_on().into_iter().chain([api_service(), job_with("")]);
    let spec = json!({"resourceSelectors": kinds.map(selector).collect::<Value>(), "placement": placement, "towline": towline});
    hub.stored.set_policy(Arc::new(object::<Policy>("", "add-on", spec)));
}

fn installed(objects: &[Value], clusters: &[&str]) -> Hub {
    let mut hub = Hub::new(objects);
    place(&mut hub, on(clusters));
    hub.run();
    hub
}

fn message(hub: &Hub, object: &Value) -> String {
    hub.status(&key(object)).common.message(READY).into()
}

/// The kinds that leave the cluster, for each time that its agent acts.
fn departures(hub: &mut Hub, cluster: &str) -> Vec<String> {
    let mut steps = Vec::new();
    for _ in 0..10 {
        let present =
            |hub: &mut Hub| BTreeSet::from_iter(hub.member(cluster).objects.keys().cloned());
        let before = present(hub);
        hub.settle();
        for cluster in FLEET {
            hub.act(cluster);
        }
        let gone: BTreeSet<_> = (&before - &present(hub)).into_iter().map(|key| key.kind).collect();
        if !gone.is_empty() {
            steps.push(Vec::from_iter(gone).join(" "));
        }
    }
    steps
}

const FIRST: &str = "Database ValidatingWebhookConfiguration";

#[test]
fn a_first_copy_waits_for_its_backend_on_each_cluster() {
    for caller in [webhook(), api_service()] {
        let mut hub = Hub::new(&[caller.clone(), door(), operator(), broken(web())]);
        hub.member("b").is_broken = true;
        place(&mut hub, on(&["a", "b"]));
        // It is planned before the others have bindings.
        hub.settle_checking(&[key(&caller)], |_, _, _| Ok(())).unwrap();
        assert_eq!(hub.stored.works().count(&key(&caller)), 0);
        hub.run();
        assert_eq!(hub.holders(&caller), "a");
        assert_eq!(hub.reason(&caller, READY), "WaitingForBackend");
        let why =
            "b: it is not applied until Deployment shop/operator, which serves it, is Ready there";
        assert!(message(&hub, &caller).ends_with(why));

        hub.member("b").is_broken = false;
        hub.run();
        assert_eq!([hub.holders(&caller), hub.reason(&caller, READY)], ["a b", "Ready"]);
    }
}

#[test]
fn a_report_on_the_backend_has_the_waiting_webhook_planned_again() {
    let mut hub = installed(&[webhook(), door(), broken(operator())], &["a"]);
    let situation = hub.situation(&key(&webhook()));
    hub.stored.note_plan(&situation, &plan(&situation));
    let affected = hub.stored.set_work(hub.work(&operator(), "a").into());
    assert!(affected.tasks.contains(&Task::Template(key(&webhook()))));
}

#[test]
fn an_edit_does_not_wait_and_neither_does_a_lost_work() {
    let mut hub = installed(&[webhook(), door(), operator()], &["a"]);
    hub.apply(&broken(operator()));
    hub.run();
    let mut edited = webhook();
    edited["webhooks"][0]["timeoutSeconds"] = 3.into();
    hub.apply(&edited);
    hub.run();
    assert_eq!(hub.member("a").objects[&key(&edited)]["webhooks"], edited["webhooks"]);

    let mut binding = (**hub.stored.bindings().of(&key(&edited)).unwrap()).clone();
    binding.status = hub.status(&key(&edited));
    hub.stored.set_binding(binding.into());
    hub.lose_work(&key(&edited), "a");
    hub.settle();
    assert_eq!(hub.stored.works().count(&key(&edited)), 1);
}

#[test]
fn it_does_not_wait_for_a_job_that_may_patch_it_or_if_told_not_to() {
    let mut without_ca = webhook();
    without_ca["webhooks"][0]["clientConfig"]["caBundle"].take();
    let annotated = |mut webhook: Value, name: &str, value: &str| {
        webhook["metadata"]["annotations"] = json!({name: value});
        webhook
    };
    for (caller, argument, holders) in [
        (webhook(), "--webhook-name=check", "a"),
        (webhook(), "migrate", ""),
        (without_ca.clone(), "/scripts/run.sh", "a"),
        (annotated(without_ca, "cert-manager.io/inject-ca-from-secret", "shop/ca"), "migrate", ""),
        (annotated(webhook(), "towline.dev/order", "none"), "migrate", "a"),
    ] {
        let mut hub = installed(&[caller.clone(), door(), broken(operator())], &["a"]);
        hub.apply(&job_with(argument));
        hub.run();
        assert_eq!(hub.holders(&caller), holders, "{caller} {argument}");
    }
}

#[test]
fn a_backend_that_is_not_on_the_hub_is_awaited_only_for_a_moment() {
    for others in [vec![], vec![door()]] {
        let mut hub = Hub::new(&[&[webhook()], &others[..]].concat());
        place(&mut hub, on(&["a"]));
        let situation = hub.situation(&key(&webhook()));
        hub.store(&situation, plan(&situation));
        let mut binding = (**hub.stored.bindings().of(&situation.key).unwrap()).clone();
        binding.metadata.creation_timestamp = Some(Time(hub.clock.now));
        hub.stored.set_binding(binding.into());
        hub.run();
        assert_eq!(hub.holders(&webhook()), "");
        assert!(plan(&hub.situation(&situation.key)).wake_after.is_some());
        hub.wait();
        assert_eq!(hub.reason(&webhook(), READY), "Ready");
    }
}

#[test]
fn a_placeholder_for_an_injected_ca_is_left_to_the_member() {
    let mut injected = webhook();
    injected["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "shop/cert"});
    for (caller, ignored) in
        [(webhook(), vec![]), (injected, vec!["/webhooks/0/clientConfig/caBundle"])]
    {
        let hub = installed(&[caller.clone(), door(), operator()], &["a"]);
        assert_eq!(hub.work(&caller, "a").spec.apply_strategy.ignore_paths, ignored);
    }
}

#[test]
fn deletions_in_any_order_reach_a_member_in_one_order_however_late() {
    for turn in 0..add_on().len() {
        let mut objects = add_on();
        let mut hub = installed(&objects, &["a"]);
        hub.set_silent("a", true);
        if turn % 2 == 0 {
            hub.stored.remove_policy(&object("", "add-on", json!({"resourceSelectors": []})));
            hub.settle();
        }
        objects.rotate_left(turn);
        for object in &objects {
            delete(&mut hub, object);
            hub.settle();
            hub.pass(1);
        }
        hub.wait();
        assert_eq!(hub.status(&key(&operator())).aggregated_status[0].reason, "WaitingToRemove");
        hub.set_silent("a", false);
        let rest = "ClusterRole CustomResourceDefinition Deployment Service";
        assert_eq!(departures(&mut hub, "a"), [FIRST, rest], "{turn}");
        assert_eq!(hub.stored.placed("").count(), 0);
    }
}

#[test]
fn a_deletion_of_the_workload_alone_waits_for_a_moment_and_says_why() {
    let mut hub = installed(&[webhook(), door(), operator(), web()], &["a"]);
    delete(&mut hub, &operator());
    delete(&mut hub, &web());
    let situation = hub.situation(&key(&operator()));
    assert!(preconditions(&situation, &plan(&situation)).is_some());
    hub.run();
    assert_eq!([hub.holders(&operator()), hub.holders(&web())], ["a:1", ""]);
    assert!(message(&hub, &operator()).contains("until ValidatingWebhookConfiguration check"));
    assert!(plan(&hub.situation(&situation.key)).wake_after.is_some());
    hub.wait();
    assert_eq!([hub.holders(&operator()), hub.holders(&webhook())], ["", "a"]);
}

#[test]
fn a_held_removal_keeps_its_reason_and_its_turn_without_template_or_binding() {
    let mut hub = installed(&add_on(), &["a"]);
    let metadata = json!({"name": "shop", "deletionTimestamp": "now"});
    hub.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    for object in [operator(), database()] {
        hub.lose_binding(&key(&object));
        delete(&mut hub, &object);
        hub.settle();
    }
    hub.lose_template(&ObjectKey::of_namespace("shop"));
    hub.pass(1000);
    hub.settle();
    assert!(!hub.work(&operator(), "a").spec.is_removal());
    hub.act("a");
    hub.settle();
    let reason = hub.work(&operator(), "a").spec.remove_reason();
    assert_eq!(reason, Some(RemoveReason::NamespaceDeleted));
}

#[test]
fn a_template_that_comes_back_ends_the_hold() {
    for (again, is_removed_first) in [(operator(), false), (broken(operator()), true)] {
        let mut hub = installed(&add_on(), &["a"]);
        delete(&mut hub, &operator());
        hub.run();
        hub.apply(&again);
        hub.settle();
        let spec = hub.work(&again, "a").spec;
        assert_eq!((spec.is_removal(), &spec.held_removal), (is_removed_first, &None));
        hub.wait();
        assert_eq!(hub.holders(&again), "a:1");
    }
}

#[test]
fn a_cluster_that_is_dropped_or_purged_is_left_in_the_same_order() {
    let purge = |hub: &mut Hub| hub.edit_fleet(|fleet| traits(fleet, "a").purged = true);
    type Change = fn(&mut Hub);
    let changes: [(&[&str], Change); 4] = [
        (&["a", "b"], |hub| place(hub, on(&["b"]))),
        (&["a"], |hub| place(hub, on(&["b"]))),
        (&["a", "b"], purge),
        (&["a"], purge),
    ];
    for (turn, (clusters, change)) in changes.into_iter().enumerate() {
        let mut hub = installed(&add_on(), clusters);
        hub.member("a").claims.clear();
        hub.member("a").is_broken = true;
        change(&mut hub);
        let steps = departures(&mut hub, "a");
        let step = |kind| steps.iter().position(|step| step.contains(kind)).expect(kind);
        assert!(step("Webhook").max(step("Database")) < step("Deployment"), "{turn}: {steps:?}");
        assert!(step("Deployment") < step("Service").min(step("ClusterRole")), "{turn}: {steps:?}");
    }
}

#[test]
fn a_drain_takes_the_webhook_away_once_it_is_served_elsewhere_and_then_its_backend() {
    let mut hub = Hub::new(&[webhook(), door(), operator()]);
    place(&mut hub, in_order(&["a", "b"]));
    hub.run();
    hub.member("b").is_broken = true;
    hub.set_drained("a", true);
    hub.wait();
    assert_eq!([hub.holders(&webhook()), hub.holders(&operator())], ["a", "a:1 b:1"]);
    hub.member("b").is_broken = false;
    assert_eq!(
        departures(&mut hub, "a"),
        ["ValidatingWebhookConfiguration", "Deployment", "Service"]
    );
    assert_eq!(hub.holders(&webhook()), "b");
}

#[test]
fn a_backend_that_must_stop_first_does_not_wait_for_its_webhook() {
    let mut backend = operator();
    backend["spec"]["strategy"] = json!({"type": "Recreate"});
    let mut hub = Hub::new(&[webhook(), door(), backend.clone()]);
    place(&mut hub, in_order(&["a", "b"]));
    hub.run();
    hub.set_drained("a", true);
    hub.wait();
    assert_eq!([hub.holders(&webhook()), hub.holders(&backend)], ["b", "b:1"]);
}

/// Release 1 has these objects, on `a`, and a failed release is rolled back.
fn released(objects: &[Value]) -> Hub {
    let mut hub = Hub::new(objects);
    let rollout = json!({"stages": [{"name": "all"}], "onFailure": "RollBack"});
    place_with(&mut hub, on(&["a"]), json!({"rollout": rollout}));
    hub.release();
    assert!(objects.iter().all(|object| hub.holders(object).starts_with('a')));
    hub
}

#[test]
fn a_rollback_removes_an_added_backend_though_the_webhook_and_a_restored_resource_stay() {
    let mut hub = released(&add_on());
    let before = hub.member("a").objects.clone();
    let mut second = broken(operator());
    second["metadata"]["name"] = "second".into();
    hub.apply(&second);
    delete(&mut hub, &database());
    hub.release();
    assert_eq!([hub.holders(&second), hub.holders(&database())], ["a:1", ""]);
    hub.miss_deadline();
    assert_eq!(hub.member("a").objects, before);
}

#[test]
fn a_rollback_removes_an_added_operator_after_its_resources_whichever_is_planned_first() {
    let mut hub = released(&[crd(), role()]);
    [broken(operator()), database()].iter().for_each(|object| hub.apply(object));
    hub.release();
    hub.member("a").claims.clear();
    hub.pass(600);
    hub.mark_overdue();
    hub.settle_checking(&[key(&operator())], |_, _, _| Ok(())).unwrap();
    assert_eq!(departures(&mut hub, "a"), ["Database", "Deployment"]);
}
