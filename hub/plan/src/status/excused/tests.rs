use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::status::{AVAILABLE, DEGRADED, FULLY_APPLIED, Phase, READY, Truth};
use towline_api::work::CopyState::{self, Failed, Healthy, RollingOut, Unhealthy};

use crate::model::{Dependent, LeftOut, WatchState};
use crate::placement::plan;
use crate::status::binding::binding_status;
use crate::status::policy::{Selected, policy_status};
use crate::status::work::{WorkFacts, work_status};
use crate::testing::{World, at, deployment, divided, object, on};

const FLEET: [&str; 3] = ["a", "b", "c"];

fn allowing(max_silent: impl Into<Value>) -> Value {
    json!({"towline": {"maxSilent": max_silent.into()}})
}

fn running(template: Value, policy: Value) -> World {
    let mut world = World::of(template, &FLEET);
    world.govern(policy);
    world.answer_all();
    world
}

/// Stores the Works and their statuses, as the hub does before any agent answers.
fn send(world: &mut World, replicas: i32) {
    world.edit(deployment(replicas));
    world.settle();
    FLEET.iter().for_each(|cluster| world.judge(cluster, None));
}

fn excused(world: &World) -> String {
    world.status().excused.join(" ")
}

fn is_ready(world: &World) -> bool {
    world.status().common.phase == Phase::Ready
}

fn message(world: &World) -> String {
    world.status().common.message(READY).into()
}

fn pass_the_deadline(world: &mut World, cluster: &str) {
    let copy = Arc::make_mut(world.situation.copies.get_mut(cluster).unwrap());
    let facts =
        WorkFacts { cluster_not_ready: Some("silent"), overdue: true, ..Default::default() };
    copy.status = work_status(copy, facts, at(0));
    assert_eq!(copy.truth(DEGRADED), Truth::True);
}

#[test]
fn a_dark_cluster_spoils_nothing_through_edits_and_catches_up() {
    let mut world = running(deployment(4), allowing("2%"));
    world.set_silent("b", true);
    for replicas in [5, 6] {
        send(&mut world, replicas);
        assert!(!is_ready(&world));
        world.answer_all();
        pass_the_deadline(&mut world, "b");
        let update = world.sum_up();
        let truths = [READY, AVAILABLE, FULLY_APPLIED, DEGRADED]
            .map(|kind| update.status.common.condition(kind).unwrap().status.clone());
        assert_eq!(truths, ["True", "True", "True", "False"]);
        assert!(!update.in_flight);
    }
    assert_eq!(message(&world), "ready on 2 of 3 clusters; out of touch, and excused: b");
    let status = world.status();
    let summary = status.summary.unwrap();
    assert_eq!(
        [summary.targets, summary.ready, summary.unreachable, summary.excused],
        [3, 2, 1, 1]
    );
    assert_eq!(status.aggregated_status[1].reason, "ClusterNotReady");

    // The Work's status is rewritten a moment after the cluster is back.
    world.set_trouble("b", None);
    assert_eq!(world.status().common.condition(DEGRADED).unwrap().status, "False");
    world.set_silent("b", false);
    assert_eq!((is_ready(&world), excused(&world).as_str()), (false, ""));
    assert_eq!(world.situation.copies["b"].truth(DEGRADED), Truth::False, "it has only just begun");
    world.answer_all();
    assert_eq!(message(&world), "ready on 3 of 3 clusters");
}

#[test]
fn none_is_excused_by_default_or_if_too_many_are_out_of_touch() {
    let mut world = running(deployment(4), json!({}));
    world.set_silent("a", true);
    assert_eq!(message(&world), "ready on 2 of 3 clusters; a: silent");
    world.govern(allowing(1));
    assert!(is_ready(&world));
    world.set_trouble("b", Some("its API server is failing"));
    assert_eq!((is_ready(&world), excused(&world).as_str()), (false, ""));
    assert!(message(&world).ends_with("2 targets are out of touch, and maxSilent allows 1"));
    world.govern(allowing("100%"));
    assert_eq!((is_ready(&world), excused(&world).as_str()), (true, "a b"));
    world.set_silent("c", true);
    assert!(!is_ready(&world));
}

#[test]
fn a_cluster_that_a_change_may_have_silenced_is_not_excused_whatever_is_edited_later() {
    for answer in [None, Some(RollingOut), Some(Unhealthy), Some(Failed)] {
        let mut world = running(deployment(4), allowing(1));
        send(&mut world, 5);
        answer.into_iter().for_each(|state| world.report("b", state));
        world.set_silent("b", true);
        // The second edit goes back to what was healthy there, but the cluster has not heard of it.
        for replicas in [6, 4] {
            send(&mut world, replicas);
            world.answer_all();
            assert!(message(&world).contains("b: silent; not excused, because"), "{answer:?}");
            assert!(!is_ready(&world));
        }
        world.set_silent("b", false);
        world.answer_all();
        world.set_silent("b", true);
        assert!(is_ready(&world));
    }
}

#[test]
fn a_cluster_whose_last_word_was_a_failure_is_not_excused() {
    for state in [RollingOut, Unhealthy, Failed] {
        let mut world = running(deployment(4), allowing(1));
        world.report("b", state);
        world.set_silent("b", true);
        send(&mut world, 5);
        world.answer_all();
        assert!(message(&world).ends_with("was not well when last heard of"), "{state:?}");
    }
}

#[test]
fn what_an_agent_cannot_do_while_its_api_server_is_down_is_not_held_against_it() {
    let mut world = running(deployment(4), allowing(1));
    world.set_trouble("b", Some("its API server is failing"));
    world.report("b", CopyState::HealthUnknown);
    send(&mut world, 5);
    world.report("b", Failed);
    world.answer_all();
    assert_eq!((is_ready(&world), excused(&world).as_str()), (true, "b"));
}

#[test]
fn a_cluster_that_waits_in_a_rollout_is_excused_but_not_one_whose_work_cannot_be_stored() {
    let policy = json!({"towline": {"maxSilent": 1, "rollout": {"maxUnavailable": 1}}});
    let mut world = running(deployment(4), policy);
    world.set_silent("a", true);
    send(&mut world, 5);
    world.answer_all();
    assert_eq!((world.works().as_str(), is_ready(&world)), ("a:4 b:5 c:5", true));

    world.situation.copies.remove("a");
    let (situation, binding) = (&world.situation, world.situation.binding.as_ref().unwrap());
    let update = binding_status(binding, situation, &plan(situation), Some("forbidden"), at(0));
    assert!(update.status.common.message(READY).ends_with("the hub cannot prepare its copy"));
}

#[test]
fn no_copy_is_given_up_for_an_excusable_cluster_and_its_move_is_not_called_done() {
    let placed =
        |clusters: &[&str]| json!({"placement": on(clusters), "towline": {"maxSilent": 1}});
    let mut world = running(deployment(4), placed(&["a", "b"]));
    world.govern(placed(&["b", "c"]));
    world.set_silent("c", true);
    world.answer_all();
    assert_eq!((world.works().as_str(), is_ready(&world)), ("a:4 b:4 c:4", false));
    assert!(message(&world).ends_with("waits for it to take over"), "{}", message(&world));
}

#[test]
fn it_is_a_switch_that_lazy_does_not_defer_and_that_no_work_or_revision_shows() {
    let lazy = |mut policy: Value| {
        policy["activationPreference"] = "Lazy".into();
        policy
    };
    let mut world = running(deployment(4), json!({}));
    world.set_silent("b", true);
    let before = (world.status().revision, world.situation.copies.clone());
    world.govern(lazy(allowing(1)));
    assert_eq!((world.status().revision, world.situation.copies.clone()), before);
    assert!(is_ready(&world) && world.binding().towline.pending.is_empty());

    let mut deferred = lazy(allowing(0));
    deferred["placement"] = on(&["a"]);
    world.govern(deferred);
    assert!(!is_ready(&world) && !world.binding().towline.pending.is_empty());
}

#[test]
fn a_policy_names_the_excused_and_is_not_ready_on_an_excuse_that_it_has_withdrawn() {
    let mut world = running(deployment(4), allowing(1));
    world.set_silent("b", true);
    let mut binding = Arc::unwrap_or_clone(world.situation.binding.clone().unwrap());
    binding.status = world.status();
    let said = |world: &World| {
        let template = &world.situation.versions[0];
        let selected =
            [Selected { template, binding: Some(&binding), write_error: None, dependencies: &[] }];
        let (policy, kinds) =
            (&world.situation.policies[0], [WatchState::Watched { namespaced: true }]);
        let status = policy_status(policy, &selected, &kinds, &LeftOut::default(), None, at(0));
        status.common.message(READY).to_owned()
    };
    assert_eq!(said(&world), "1 of 1 templates are Ready; out of touch, and excused: b");
    world.govern(json!({}));
    assert!(said(&world).starts_with("0 of 1"));
}

#[test]
fn a_dependency_goes_by_the_strictest_of_its_workloads() {
    let workload = |name: &str, max_silent: i32| {
        let mut app = deployment(1);
        app["metadata"]["name"] = name.into();
        app["spec"]["template"] = json!({"spec": {"volumes": [{"configMap": {"name": "conf"}}]}});
        running(app, json!({"propagateDeps": true, "towline": {"maxSilent": max_silent}}))
    };
    for (limits, expected) in [([1, 2], "b"), ([2, 0], "")] {
        let metadata = json!({"namespace": "shop", "name": "conf"});
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let mut world = World::of(config, &FLEET);
        for user in [workload("cart", limits[0]), workload("till", limits[1])] {
            let binding = user.situation.binding;
            let dependent = |copy| Dependent {
                is_helm_hook: false,
                copy,
                binding: binding.clone(),
                content_hash: None,
            };
            world.situation.dependents.extend(user.situation.copies.into_values().map(dependent));
        }
        world.settle();
        world.answer_all();
        world.set_silent("b", true);
        assert_eq!((excused(&world).as_str(), is_ready(&world)), (expected, expected == "b"));
    }
}

#[test]
fn the_list_is_bounded_and_the_count_is_exact() {
    let names: Vec<String> = (0..300).map(|n| format!("c{n:03}")).collect();
    let mut world = World::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    world.govern(allowing("90%"));
    world.answer_all();
    names[..250].iter().for_each(|name| world.set_trouble(name, Some("silent")));
    let status = world.status();
    assert_eq!((status.excused.len(), status.summary.unwrap().excused), (200, 250));
    assert!(message(&world).ends_with("excused: c000, c001, c002, and 247 more"));
}

/// A template on three clusters, of which b is dark and last reported `dark`.
fn with_b_dark(kind: [&str; 2], spec: Value, is_divided: bool, lit: Value, dark: Value) -> World {
    let metadata = json!({"namespace": "shop", "name": "x", "generation": 2});
    let template =
        json!({"apiVersion": kind[0], "kind": kind[1], "metadata": metadata, "spec": spec});
    let mut policy = allowing(1);
    if is_divided {
        policy["placement"] = divided(&[]);
    }
    let mut world = running(template, policy);
    for (cluster, status) in [("a", &lit), ("b", &dark), ("c", &lit)] {
        world.report(cluster, Healthy);
        let copy = Arc::make_mut(world.situation.copies.get_mut(cluster).unwrap());
        let observed = copy.observed_mut();
        observed.ended = status["conditions"][0]["type"] == "Complete";
        observed.status = Some(status.clone().into());
    }
    world.set_silent("b", true);
    world
}

fn template_status(world: &World) -> Value {
    world.sum_up().template_status.unwrap().1
}

#[test]
fn a_workload_has_the_counts_that_kubectl_and_helm_wait_for() {
    let fields = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
    let counts = |count: i32| Value::from_iter(fields.map(|field| (field, count)));
    for kind in ["Deployment", "StatefulSet"] {
        for (is_divided, each) in [(false, 6), (true, 2)] {
            let spec = json!({"replicas": 6});
            let mut world =
                with_b_dark(["apps/v1", kind], spec, is_divided, counts(each), counts(each));
            let status = template_status(&world);
            assert!(fields.iter().all(|field| status[field] == 6), "{status}");
            assert_eq!(status["observedGeneration"], 2);
            let admits_it = status.to_string().contains("counts include 2 replicas there");
            assert_eq!(admits_it, is_divided && kind == "Deployment", "{status}");

            world.report("c", RollingOut);
            let available = template_status(&world)["availableReplicas"].clone();
            assert_eq!(available, if is_divided { 2 } else { 0 });
        }
    }

    let fields = ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"];
    let nodes = Value::from_iter(fields.map(|field| (field, 5)));
    let world = with_b_dark(["apps/v1", "DaemonSet"], json!({}), false, nodes.clone(), nodes);
    let status = template_status(&world);
    assert!(fields.iter().all(|field| status[field] == 10), "{status}");
    assert_eq!(status["observedGeneration"], 2);
}

#[test]
fn a_divided_job_is_complete_only_if_the_dark_cluster_had_completed_its_share() {
    let conditions = json!([{"type": "Complete", "status": "True"}]);
    let complete = json!({"succeeded": 1, "startTime": "1", "conditions": conditions});
    let active = json!({"active": 1, "startTime": "1"});
    let ending = |spec: &Value, is_divided, dark: &Value| {
        let (kind, lit) = (["batch/v1", "Job"], complete.clone());
        let world = with_b_dark(kind, spec.clone(), is_divided, lit, dark.clone());
        template_status(&world)["conditions"][1]["message"].clone()
    };
    for spec in [json!({"parallelism": 3, "completions": 3}), json!({"parallelism": 3})] {
        assert_eq!(ending(&spec, true, &active), Value::Null);
        assert_eq!(ending(&spec, true, &complete), "the Job is complete on every cluster");
        assert_eq!(
            ending(&spec, false, &active),
            "the Job is complete on every cluster that is in touch"
        );
    }
}

#[test]
fn a_script_is_not_given_the_excused_clusters() {
    let script = "function AggregateStatus(o, items) o.status = {clusters = #items}; return o end";
    let rule = json!({
        "target": {"apiVersion": "apps/v1", "kind": "Deployment"},
        "customizations": {"statusAggregation": {"luaScript": script}},
    });
    let mut world = World::new(&FLEET);
    world.situation.rules = Some(vec![Arc::new(object("", "counting", rule))]);
    world.govern(allowing(1));
    world.answer_all();
    world.set_silent("b", true);
    assert_eq!(template_status(&world)["clusters"], 2);
}
