use serde_json::{Value, json};
use towline_api::drift::TakeOver;
use towline_api::work::CopyState;

use crate::model::Dependent;
use crate::testing::{World, deployment, on};

const FLEET: [&str; 3] = ["a", "b", "c"];

fn naming(name: &str, config_map: &str) -> Value {
    let mut app = deployment(1);
    app["metadata"]["name"] = name.into();
    app["spec"]["template"] = json!({"spec": {"volumes": [{"configMap": {"name": config_map}}]}});
    app
}

fn workload(name: &str, clusters: &[&str], mut spec: Value) -> World {
    let mut world = World::of(naming(name, "settings"), &FLEET);
    (spec["placement"], spec["propagateDeps"]) = (on(clusters), true.into());
    world.govern(spec);
    world.answer_all();
    world
}

fn settings() -> World {
    World::of(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "settings"}}),
        &FLEET,
    )
}

fn follow(dependency: &mut World, workloads: &[&World]) -> String {
    let of = |world: &&World| {
        let binding = world.situation.binding.clone();
        world.situation.copies.clone().into_values().map(move |work| Dependent {
            is_helm_hook: false,
            copy: work,
            binding: binding.clone(),
            content_hash: None,
        })
    };
    dependency.situation.dependents = workloads.iter().flat_map(of).collect();
    dependency.settle();
    dependency.works()
}

#[test]
fn a_shared_dependency_stays_wherever_any_copy_does() {
    let (mut cart, till, mut settings) =
        (workload("cart", &["a", "b"], json!({})), workload("till", &["b"], json!({})), settings());
    assert_eq!(follow(&mut settings, &[&cart, &till]), "a b");
    settings.answer_all();
    assert_eq!(settings.status().common.message("Ready"), "ready on 2 of 2 clusters");

    cart.govern(json!({"placement": on(&["c"]), "propagateDeps": true}));
    cart.report("c", CopyState::Healthy);
    cart.settle();
    assert_eq!(
        (cart.works().as_str(), follow(&mut settings, &[&cart, &till]).as_str()),
        ("a:delete b:delete c:1", "a b c")
    );
    ["a", "b"].iter().for_each(|cluster| cart.tell(cluster, CopyState::Removed));
    assert_eq!(follow(&mut settings, &[&cart, &till]), "a:delete b c");
}

#[test]
fn a_workloads_lost_work_releases_nothing() {
    let mut settings = settings();
    follow(&mut settings, &[&workload("cart", &["a"], json!({}))]);
    assert_eq!(follow(&mut settings, &[]), "a");
    settings.situation.binding = None;
    assert_eq!(follow(&mut settings, &[]), "a");
}

#[test]
fn the_old_revisions_dependency_goes_when_the_new_one_is_healthy() {
    let (mut cart, mut settings) = (workload("cart", &["a"], json!({})), settings());
    follow(&mut settings, &[&cart]);
    cart.edit(naming("cart", "settings-v2"));
    cart.situation.copies.clear();
    cart.settle();
    cart.report("a", CopyState::RollingOut);
    assert_eq!(follow(&mut settings, &[&cart]), "a");
    cart.report("a", CopyState::Healthy);
    assert_eq!(follow(&mut settings, &[&cart]), "a:delete");
    settings.answer_all();
    assert!(settings.situation.binding.is_none() && !settings.template().has_finalizer());
}

#[test]
fn its_own_clusters_are_added_and_its_own_rules_win() {
    let (cart, mut settings) =
        (workload("cart", &["a"], json!({"conflictResolution": "Overwrite"})), settings());
    let take_over =
        |world: &World| world.situation.copies["a"].spec.apply_strategy.when_to_take_over;
    follow(&mut settings, &[&cart]);
    assert_eq!(take_over(&settings), Some(TakeOver::Always));
    settings.place(on(&["c"]));
    assert_eq!((settings.works().as_str(), take_over(&settings)), ("a c", None));
}

#[test]
fn a_dependency_is_left_with_a_preserved_copy_and_unwritten_under_report_diff() {
    let (mut cart, mut kept) =
        (workload("cart", &["a"], json!({"preserveResourcesOnDeletion": true})), settings());
    follow(&mut kept, &[&cart]);
    cart.template().deleting = true;
    cart.settle();
    cart.tell("a", CopyState::Removed);
    assert_eq!(follow(&mut kept, &[&cart]), "a:release");

    let mut compared = settings();
    follow(
        &mut compared,
        &[&workload("cart", &["a"], json!({"towline": {"applyStrategy": {"type": "ReportDiff"}}}))],
    );
    assert!(compared.situation.copies["a"].only_compares());
}

#[test]
fn a_shared_dependency_outlasts_a_copy_that_was_left_running() {
    let (mut kept, mut other) = (
        workload("kept", &["a"], json!({"preserveResourcesOnDeletion": true})),
        workload("other", &["a"], json!({})),
    );
    let mut settings = settings();
    follow(&mut settings, &[&kept, &other]);
    for world in [&mut kept, &mut other] {
        world.template().deleting = true;
        world.settle();
    }
    kept.tell("a", CopyState::Removed);
    follow(&mut settings, &[&kept, &other]);
    follow(&mut settings, &[&other]);
    other.tell("a", CopyState::Removed);
    assert_eq!(follow(&mut settings, &[&other]), "a:release");
}

#[test]
fn a_workloads_annotation_takes_over_no_dependency() {
    let (mut cart, mut settings, mut annotated) =
        (workload("cart", &["a"], json!({})), settings(), naming("cart", "settings"));
    annotated["metadata"]["annotations"] =
        json!({"work.karmada.io/conflict-resolution": "overwrite"});
    cart.edit(annotated);
    cart.settle();
    follow(&mut settings, &[&cart]);
    assert_eq!(settings.situation.copies["a"].spec.apply_strategy.when_to_take_over, None);
}
