use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::status::Phase;
use towline_api::work::CopyState;

use super::*;
use crate::model::{MAX_DEPTH, default_spec};
use crate::testing::{World, deployment, divided, on, seeded};

fn on_a_of_three() -> World {
    let mut world = World::new(&["a", "b", "c"]);
    world.place(on(&["a"]));
    world.answer_all();
    world
}

fn delete_template(world: &mut World) {
    world.template().deleting = true;
    world.settle();
}

fn bare(api_version: &str, kind: &str, annotations: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "shop", "annotations": annotations}})
}

#[test]
fn a_selected_template_is_claimed_bound_and_divided() {
    let mut world = World::new(&["a", "b"]);
    assert!(!world.step(), "nothing is written for an object that no policy selects");
    world.place(divided(&[("a", 3), ("b", 1)]));
    assert_eq!(world.works(), "a:3 b:1");
    assert!(world.template().has_finalizer());
    assert_eq!(world.template().claim.as_ref().unwrap().name, "policy");
}

#[test]
fn a_divided_job_shares_its_completions() {
    let mut job = bare("batch/v1", "Job", json!({}));
    job["spec"] = json!({"parallelism": 3, "completions": 9});
    let mut world = World::of(job, &["a", "b"]);
    world.place(divided(&[("a", 2), ("b", 1)]));
    let specs: Vec<_> = world
        .situation
        .copies
        .values()
        .map(|work| work.spec.manifest.to_value()["spec"].take())
        .collect();
    assert_eq!(
        specs,
        [json!({"parallelism": 2, "completions": 6}), json!({"parallelism": 1, "completions": 3})]
    );
}

#[test]
fn a_jobs_completions_add_up_whatever_its_parallelism_does() {
    let job = |parallelism| {
        let mut job = bare("batch/v1", "Job", json!({}));
        job["spec"] = json!({"parallelism": parallelism, "completions": 6});
        job
    };
    for (first, expected) in [(0, vec![3, 3]), (1, vec![6])] {
        let mut world = World::of(job(first), &["a", "b"]);
        world.place(divided(&[]));
        world.edit(job(4));
        world.settle();
        let completions = world
            .situation
            .copies
            .values()
            .map(|copy| copy.spec.manifest.to_value()["spec"]["completions"].take());
        assert_eq!(completions.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn deleting_the_template_orders_removal_without_waiting_for_members() {
    let mut world = World::placed_on(&["a", "b"]);
    world.set_trouble("b", Some("silent"));
    delete_template(&mut world);
    assert!(world.situation.versions.is_empty());
    assert_eq!(
        (world.works().as_str(), world.status().common.phase),
        ("a:delete b:delete", Phase::Terminating)
    );
    world.set_trouble("b", None);
    world.answer_all();
    assert!(world.situation.binding.is_none());
}

#[test]
fn absence_is_never_an_order() {
    let losses: [fn(&mut World); 8] = [
        |world| world.situation.versions.clear(),
        |world| world.situation.policies.clear(),
        |world| world.situation.binding = None,
        |world| world.situation.copies.clear(),
        |world| world.situation.fleet = Arc::default(),
        |world| world.situation.unreadable = Some("forbidden".into()),
        |world| world.place(on(&["typo"])),
        |world| (world.situation.deleted_with_crd, world.template().deleting) = (true, true),
    ];
    for (index, lose) in losses.into_iter().enumerate() {
        let mut world = World::placed_on(&["a", "b"]);
        lose(&mut world);
        world.settle();
        assert_eq!(world.works(), "a:4 b:4", "loss {index}");
        assert_eq!(world.situation.binding.unwrap().spec.clusters.len(), 2, "loss {index}");
    }
}

#[test]
fn without_a_policy_edits_stop_but_deletion_still_works() {
    let mut world = World::placed_on(&["a"]);
    (world.situation.policies, world.situation.binding) = (Vec::new(), None);
    world.edit(deployment(9));
    world.settle();
    assert_eq!((world.works().as_str(), &world.template().claim), ("a:4", &None));
    delete_template(&mut world);
    assert_eq!(world.works(), "a:delete");
}

#[test]
fn a_move_makes_before_it_breaks_and_can_be_withdrawn() {
    let mut world = on_a_of_three();
    world.place(on(&["b"]));
    assert_eq!(world.works(), "a:4 b:4");
    for (state, expected) in [
        (CopyState::RollingOut, "a:4 b:4"),
        (CopyState::Healthy, "a:delete b:4"),
        (CopyState::Unhealthy, "a:4 b:4"),
    ] {
        world.report("b", state);
        world.settle();
        assert_eq!(world.works(), expected, "{state:?}");
    }
    world.answer_all();
    assert_eq!(world.works(), "b:4");
    assert!(world.situation.binding.unwrap().spec.towline.replacements.is_empty());
}

#[test]
fn a_copy_whose_share_nobody_takes_goes_once_another_is_healthy() {
    let mut world = World::placed_on(&["a", "b"]);
    world.place(on(&["a"]));
    world.report("a", CopyState::Unhealthy);
    world.settle();
    assert_eq!(world.works(), "a:4 b:4");
    world.report("a", CopyState::Healthy);
    world.settle();
    assert_eq!(world.works(), "a:4 b:delete");
}

#[test]
fn a_divided_share_waits_for_the_cluster_that_takes_it() {
    let mut world = World::new(&["a", "b"]);
    world.place(divided(&[("a", 1), ("b", 1)]));
    world.answer_all();
    world.place(divided(&[("a", 1)]));
    assert_eq!(world.works(), "a:4 b:2");
    world.answer_all();
    assert_eq!(world.works(), "a:4");
}

#[test]
fn a_move_is_not_cut_short_by_two_steps_or_a_lost_binding() {
    let mut world = on_a_of_three();
    world.place(on(&["a", "b"]));
    world.place(on(&["b"]));
    assert_eq!(world.works(), "a:4 b:4");
    world.report("b", CopyState::RollingOut);
    world.situation.binding = None;
    world.settle();
    assert_eq!(world.works(), "a:4 b:4");
}

#[test]
fn a_template_made_again_reaches_a_cluster_only_after_the_deletion() {
    let mut world = World::placed_on(&["a", "b"]);
    delete_template(&mut world);
    world.situation.versions = vec![Arc::new(Template::new(deployment(1)))];
    world.place(on(&["b"]));
    assert_eq!(world.works(), "a:delete b:delete");
    world.report("b", CopyState::Removed);
    world.settle();
    assert_eq!(world.works(), "a:delete b:1");
}

#[test]
fn preserved_copies_are_released() {
    let mut world = World::new(&["a"]);
    world.govern(json!({"preserveResourcesOnDeletion": true}));
    delete_template(&mut world);
    assert_eq!(world.works(), "a:release");
}

#[test]
fn scheduling_deletes_no_data_and_only_cascade_deletes_a_namespace_or_crd() {
    let cascade = json!({"towline.dev/cascade": "true"});
    for (template, on_deletion) in [
        (bare("v1", "PersistentVolume", json!({})), "a:delete"),
        (bare("v1", "PersistentVolumeClaim", json!({})), "a:delete"),
        (bare("v1", "Namespace", json!({})), "a:release"),
        (bare("v1", "Namespace", cascade.clone()), "a:delete"),
        (bare("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({})), "a:release"),
        (bare("apiextensions.k8s.io/v1", "CustomResourceDefinition", cascade), "a:delete"),
    ] {
        let mut world = World::of(template, &["a", "b"]);
        world.place(on(&["a", "b"]));
        world.answer_all();
        world.place(on(&["a"]));
        world.report("a", CopyState::Healthy);
        world.settle();
        assert_eq!(world.works(), "a b:release");
        delete_template(&mut world);
        assert_eq!(
            world.works(),
            format!("{on_deletion} b:release"),
            "a copy that was let go stays so"
        );
    }
}

#[test]
fn a_namespace_follows_its_contents_without_a_binding() {
    let mut world = World::of(bare("v1", "Namespace", json!({})), &["a", "b"]);
    for (contents_on, expected) in [("a", "a"), ("b", "a:release b"), ("a", "a b:release")] {
        world.situation.contents_on = [contents_on.into()].into();
        world.settle();
        assert_eq!(world.works(), expected);
    }
    assert!(world.situation.binding.is_none() && !world.template().has_finalizer());
}

#[test]
fn a_template_nested_too_deeply_is_not_sent() {
    let mut deep = deployment(1);
    deep["spec"]["x"] = (0..MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]));
    let mut world = World::of(deep, &["a"]);
    world.place(on(&["a"]));
    assert_eq!(
        (world.works().as_str(), plan(&world.situation).scheduled.reason),
        ("", Reason::InvalidTemplate)
    );
}

#[test]
fn a_closing_namespace_cannot_turn_preserving_into_deleting() {
    let mut world = World::new(&["a"]);
    world.govern(json!({"preserveResourcesOnDeletion": true}));
    (world.situation.namespace_deleting, world.situation.binding) = (true, None);
    world.govern(json!({}));
    delete_template(&mut world);
    assert_eq!(world.works(), "a:release");
}

#[test]
fn a_cluster_that_leaves_and_joins_again_is_ordered_nothing() {
    let mut world = World::placed_on(&["a", "b"]);
    let whole = world.situation.fleet.clone();
    Arc::make_mut(&mut world.situation.fleet).remove("b");
    world.settle();
    world.situation.fleet = whole;
    world.place(on(&["a"]));
    assert_eq!(world.works(), "a:4");
}

#[test]
fn a_share_that_grows_into_a_duplicate_is_a_replacement() {
    let mut world = World::new(&["a", "b"]);
    world.place(divided(&[("a", 1), ("b", 3)]));
    world.answer_all();
    world.place(on(&["a"]));
    assert_eq!(world.works(), "a:4 b:3");
}

#[test]
fn a_restore_with_new_uids_moves_no_odd_replica() {
    for lose_binding in [false, true] {
        let mut world = World::of(deployment(1), &["a", "b"]);
        world.template().uid = "b".into();
        world.place(divided(&[("a", 1), ("b", 1)]));
        world.template().uid = "a".into();
        world.situation.binding.take_if(|_| lose_binding);
        world.settle();
        assert_eq!(world.works(), "b:1");
    }
}

#[test]
fn a_job_made_again_is_removed_first() {
    let job = bare("batch/v1", "Job", json!({}));
    let mut world = World::of(job.clone(), &["a"]);
    world.place(on(&["a"]));
    delete_template(&mut world);
    world.situation.versions = vec![Arc::new(Template::new(job))];
    world.settle();
    assert_eq!(world.works(), "a:delete");
    world.answer_all();
    assert_eq!(world.works(), "a");
}

#[test]
fn a_work_that_a_person_wrote_is_not_a_bindings_to_remove() {
    let mut world = World::placed_on(&["a", "b"]);
    let spec = Arc::make_mut(world.situation.copies.get_mut("b").unwrap()).spec_mut();
    *spec = default_spec(spec.manifest.clone(), Role::HandWritten);
    world.place(on(&["a"]));
    delete_template(&mut world);
    assert_eq!(world.works(), "a:delete b:4");
}

#[test]
fn a_successor_takes_over_without_touching_a_manifest() {
    let mut world = World::placed_on(&["a"]);
    let (manifest, mut successor) =
        (world.situation.copies["a"].spec.manifest.clone(), world.situation.policies.remove(0));
    world.settle();
    Arc::make_mut(&mut successor).metadata.name = Some("successor".into());
    world.situation.policies.push(successor);
    world.settle();
    assert_eq!(world.template().claim.as_ref().unwrap().name, "successor");
    assert_eq!(
        (&world.situation.copies["a"].spec.manifest, world.status().common.phase),
        (&manifest, Phase::Ready)
    );
}

#[test]
fn a_policy_acts_only_once_its_overrides_exist() {
    let mut world = World::new(&["a"]);
    world.govern(json!({"dependentOverrides": ["tuning"]}));
    for (namespace, expected) in [("", ""), ("shop", "a:4")] {
        assert_eq!(plan(&world.situation).scheduled.reason, Reason::WaitingForOverrides);
        world.situation.overrides.push(Arc::new(crate::testing::object(
            namespace,
            "tuning",
            json!({}),
        )));
        world.settle();
        assert_eq!(world.works(), expected);
    }
}

#[test]
fn another_scheduler_sets_the_clusters() {
    let mut world = World::new(&["a", "b"]);
    world.govern(json!({"schedulerName": "theirs"}));
    assert_eq!(
        (world.works().as_str(), plan(&world.situation).scheduled.reason),
        ("", Reason::OtherScheduler)
    );
    world.binding().clusters =
        serde_json::from_value(json!([{"name": "b", "replicas": 3}])).unwrap();
    world.settle();
    assert_eq!(world.works(), "b:3");
}

#[test]
fn the_templates_own_switches_beat_its_policy() {
    let mut template = deployment(1);
    template["metadata"]["annotations"] = json!({"work.karmada.io/conflict-resolution": "abort"});
    template["metadata"]["labels"]["resourcetemplate.karmada.io/retain-replicas"] = "true".into();
    let mut world = World::of(template, &["a", "b"]);
    world.govern(json!({"conflictResolution": "Overwrite", "suspension": {"dispatchingOnClusters": {"clusterNames": ["b"]}}}));
    let [a, b] = ["a", "b"].map(|cluster| &world.situation.copies[cluster].spec);
    assert_eq!(
        json!([a.apply_strategy.when_to_take_over, a.apply_strategy.ignore_paths]),
        json!([null, ["/spec/replicas"]])
    );
    assert_eq!((a.suspended, b.suspended), (false, true));
}

#[test]
fn a_policy_that_cannot_be_read_keeps_its_claims() {
    let mut world = World::placed_on(&["a"]);
    let mut other = world.situation.policies[0].clone();
    Arc::make_mut(&mut other).metadata.name = Some("other".into());
    Arc::make_mut(&mut world.situation.policies[0]).spec = Default::default();
    world.situation.policies.push(other);
    assert!(!world.step());
}

const CLUSTERS: [&str; 3] = ["a", "b", "c"];

#[derive(Debug, Clone)]
enum Happening {
    Duplicate(Vec<&'static str>),
    Divide(Vec<&'static str>),
    Scale(i32),
    Answer(&'static str, bool),
    Silence(&'static str, bool),
    LoseBinding,
}

fn happening() -> impl Strategy<Value = Happening> {
    let (cluster, some) = (
        || prop::sample::select(&CLUSTERS[..]),
        || prop::sample::subsequence(&CLUSTERS[..], 1..=3),
    );
    prop_oneof![
        1 => some().prop_map(Happening::Duplicate),
        1 => some().prop_map(Happening::Divide),
        1 => (0..7).prop_map(Happening::Scale),
        4 => (cluster(), prop::bool::weighted(0.8)).prop_map(|(c, healthy)| Happening::Answer(c, healthy)),
        1 => (cluster(), any::<bool>()).prop_map(|(c, silent)| Happening::Silence(c, silent)),
        1 => Just(Happening::LoseBinding),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    /// Checks the promises against a model of what really runs on each member.
    #[test]
    fn no_history_loses_the_last_copy_or_gives_a_false_ready(history in prop::collection::vec(happening(), 0..40)) {
        let mut world = on_a_of_three();
        let running = |world: &World, cluster: &str, healthy| (world.situation.copies[cluster].spec.manifest.clone(), healthy);
        let mut members = BTreeMap::from([("a", running(&world, "a", true))]);
        for happening in history {
            match happening {
                Happening::Duplicate(clusters) => world.place(on(&clusters)),
                Happening::Divide(clusters) => world.place(divided(&clusters.iter().map(|c| (*c, 1)).collect::<Vec<_>>())),
                Happening::Scale(replicas) => world.edit(deployment(replicas)),
                Happening::Silence(cluster, silent) => world.set_trouble(cluster, silent.then_some("silent")),
                Happening::LoseBinding => world.situation.binding = None,
                Happening::Answer(cluster, healthy) => match world.situation.copies.get(cluster) {
                    Some(work) if work.spec.is_removal() => {
                        members.remove(cluster);
                        world.report(cluster, CopyState::Removed);
                    }
                    Some(_) => {
                        members.insert(cluster, running(&world, cluster, healthy));
                        world.report(cluster, if healthy { CopyState::Healthy } else { CopyState::RollingOut });
                    }
                    None => {}
                },
            }
            world.settle();
            prop_assert!(!members.is_empty(), "the last copy was deleted");
            if world.status().common.phase == Phase::Ready {
                for target in &world.situation.binding.as_ref().unwrap().spec.clusters {
                    let (manifest, healthy) = &members[target.name.as_str()];
                    prop_assert!(*healthy && world.situation.fleet[&target.name].is_ready());
                    prop_assert_eq!(manifest.to_value()["spec"]["replicas"].as_i64(), target.replicas.map(i64::from));
                }
            }
        }
        CLUSTERS.into_iter().for_each(|cluster| world.set_trouble(cluster, None));
        world.answer_all();
        prop_assert_eq!(world.status().common.phase, Phase::Ready);
        prop_assert_eq!(world.status().summary.unwrap().leaving, 0);
    }
}
