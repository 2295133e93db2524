//! A Divided Job's shares, through every change that could move one.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::status::{READY, SCHEDULED};
use towline_api::work::CopyState;

use crate::testing::{World, traits};

fn job(parallelism: i32, suspend: bool) -> Value {
    let spec = json!({"parallelism": parallelism, "completions": 6, "suspend": suspend});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "shop", "name": "batch"}, "spec": spec})
}

fn among(clusters: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters}, "replicaScheduling": {"replicaSchedulingType": "Divided"}})
}

fn begun(suspend: bool) -> World {
    let mut world = World::of(job(2, suspend), &["a", "b", "c"]);
    world.place(among(&["a", "b"]));
    world.answer_all();
    world
}

/// Each copy's parallelism and completions, such as `a:1/3`.
fn shares(world: &World) -> String {
    let shares = world.situation.copies.iter().map(|(cluster, copy)| {
        let spec = copy.spec.manifest.to_value()["spec"].take();
        match copy.spec.is_removal() {
            true => format!("{cluster}:delete"),
            false => format!("{cluster}:{}/{}", spec["parallelism"], spec["completions"]),
        }
    });
    shares.collect::<Vec<_>>().join(" ")
}

/// The cluster's share completes, and the hub stores the sum.
fn complete(world: &mut World, cluster: &str) -> Value {
    world.report(cluster, CopyState::Healthy);
    let copy = Arc::make_mut(world.situation.copies.get_mut(cluster).unwrap());
    let observed = copy.observed_mut();
    let conditions = json!([{"type": "Complete", "status": "True"}]);
    observed.status =
        Some(json!({"succeeded": 3, "startTime": "1", "conditions": conditions}).into());
    observed.ended = true;
    observed.health = CopyState::Healthy.health();
    let (_, status) = world.sum_up().template_status.unwrap();
    world.template().status = Some(status.to_string().into());
    world.settle();
    status
}

fn purge(world: &mut World, cluster: &str) {
    traits(Arc::make_mut(&mut world.situation.fleet), cluster).purged = true;
    world.settle();
}

#[test]
fn a_dropped_cluster_keeps_its_share_and_gets_edits_until_the_job_ends() {
    let mut world = begun(true);
    world.place(among(&["b", "c"]));
    world.edit(job(2, false));
    world.answer_all();
    assert_eq!(shares(&world), "a:1/3 b:1/3");
    assert_eq!(world.situation.copies["a"].spec.manifest.to_value()["spec"]["suspend"], false);
    assert!(world.status().common.message(SCHEDULED).ends_with("so it stays on a, b"));

    complete(&mut world, "a");
    assert_eq!(shares(&world), "a:1/3 b:1/3");
    let status = complete(&mut world, "b");
    assert_eq!(
        (&status["succeeded"], &status["conditions"][1]["type"]),
        (&json!(6), &json!("Complete"))
    );
    assert_eq!(shares(&world), "a:delete b:1/3");
    world.report("a", CopyState::Removed);
    world.settle();
    assert_eq!(world.status().common.message(READY), "ready on 1 of 1 clusters");
    world.situation.binding = None;
    world.settle();
    assert_eq!(shares(&world), "b:1/3");
    assert_eq!(world.sum_up().template_status, None);
}

#[test]
fn a_lost_binding_forgets_no_share_of_a_dropped_cluster() {
    let mut world = begun(true);
    world.place(among(&["b", "c"]));
    world.situation.binding = None;
    world.edit(job(2, false));
    world.answer_all();
    assert_eq!(shares(&world), "a:1/3 b:1/3");
    complete(&mut world, "a");
    assert_eq!(complete(&mut world, "b")["succeeded"], 6);
}

#[test]
fn a_job_that_has_ended_never_runs_again_elsewhere() {
    let mut world = begun(false);
    complete(&mut world, "a");
    complete(&mut world, "b");
    world.place(among(&["c"]));
    assert_eq!(shares(&world), "a:1/3 b:1/3");
    purge(&mut world, "a");
    purge(&mut world, "b");
    world.answer_all();
    assert_eq!(shares(&world), "");
    assert_eq!(world.status().common.message(READY), "the Job has ended, and is not run again");
}

#[test]
fn no_other_kind_of_placement_changes_a_jobs_completions() {
    let duplicated = json!({"clusterAffinity": {"clusterNames": ["a", "b"]}});
    let mut world = begun(false);
    for placement in [among(&["a", "b", "c"]), among(&["typo"]), duplicated.clone()] {
        world.place(placement);
        assert_eq!(shares(&world), "a:1/3 b:1/3");
    }
    let mut world = World::of(job(2, false), &["a", "b"]);
    world.place(duplicated);
    world.place(among(&["a", "b"]));
    assert_eq!(shares(&world), "a:2/6 b:2/6");
}

#[test]
fn an_edit_of_the_parallelism_leaves_no_share_without_a_pod() {
    let mut world = begun(false);
    world.place(among(&["b", "c"]));
    for (parallelism, expected) in [(4, "a:2/3 b:2/3"), (0, "a:0/3 b:0/3"), (1, "a:1/3 b:1/3")] {
        world.edit(job(parallelism, false));
        world.answer_all();
        assert_eq!(shares(&world), expected);
    }
}

#[test]
fn a_purged_clusters_share_goes_whole_to_a_cluster_that_has_none() {
    let mut world = begun(false);
    purge(&mut world, "a");
    world.answer_all();
    assert_eq!(shares(&world), "b:1/3");
    assert!(world.status().common.message(READY).starts_with("the Job's share on a is lost"));
    world.place(among(&["a", "b", "c"]));
    assert_eq!(shares(&world), "b:1/3 c:1/3");
}

#[test]
fn failover_hands_a_share_on_whole_and_only_in_mode_always() {
    for (mode, expected) in [("Auto", "a:1/3 b:1/3"), ("Always", "a:delete b:1/3 c:1/3")] {
        let mut world = begun(false);
        let failover = json!({"failover": {"mode": mode}});
        world.govern(json!({"placement": among(&["a", "b"]), "towline": failover}));
        world.set_silent("a", true);
        world.govern(json!({"placement": among(&["a", "b", "c"]), "towline": failover}));
        world.wait(1000);
        world.answer_all();
        assert_eq!(shares(&world), expected);
    }
}

#[test]
fn completions_that_no_cluster_has_are_not_hidden() {
    let mut world = begun(false);
    world.situation.copies.remove("a");
    world.situation.binding = None;
    world.answer_all();
    assert!(complete(&mut world, "b")["conditions"].is_null());
    assert!(world.status().common.message(READY).starts_with("no cluster has 3 of the Job's"));
}

#[test]
fn lost_works_come_back_with_the_shares_that_they_had() {
    let mut world = begun(true);
    world.place(among(&["b"]));
    world.situation.copies.clear();
    world.settle();
    assert_eq!(shares(&world), "a:1/3 b:1/3");
}

#[test]
fn a_job_that_has_lost_all_record_of_a_share_is_not_ready() {
    let mut world = begun(true);
    world.place(among(&["b"]));
    world.situation.binding = None;
    world.situation.copies.remove("a");
    world.settle();
    world.answer_all();
    assert!(world.status().common.message(READY).starts_with("no cluster has 3 of the Job's"));
}

#[test]
fn a_purge_does_not_run_a_completed_share_again() {
    let mut world = begun(false);
    complete(&mut world, "a");
    world.place(among(&["a", "b", "c"]));
    purge(&mut world, "a");
    world.situation.copies.remove("a");
    world.settle();
    assert_eq!(shares(&world), "b:2/3");
    world.answer_all();
    let status = complete(&mut world, "b");
    assert_eq!(
        (&status["succeeded"], &status["conditions"][1]["type"]),
        (&json!(6), &json!("Complete"))
    );
}

#[test]
fn a_lower_parallelism_deletes_no_finished_copy() {
    let mut world = begun(false);
    complete(&mut world, "a");
    let status = complete(&mut world, "b");
    world.edit(job(1, false));
    world.template().status = Some(status.to_string().into());
    world.settle();
    assert_eq!(shares(&world), "a:1/3 b:1/3");
}

#[test]
fn a_job_that_was_never_dispatched_follows_its_placement() {
    let mut world = World::of(job(2, false), &["a", "b", "c"]);
    let suspended =
        |clusters| json!({"placement": among(clusters), "suspension": {"dispatching": true}});
    world.govern(suspended(&["a", "b"]));
    world.settle();
    world.report("a", CopyState::Suspended);
    world.report("b", CopyState::Suspended);
    world.govern(suspended(&["c"]));
    world.settle();
    world.place(among(&["c"]));
    assert!(shares(&world).ends_with("c:2/6"), "{}", shares(&world));
    for cluster in ["a", "b"] {
        let copy = &world.situation.copies[cluster].spec;
        assert!(copy.suspended || copy.is_removal(), "{cluster} would run it too");
    }
}

#[test]
fn shares_that_change_before_the_start_add_up_although_a_work_is_not_written() {
    let mut world = World::of(job(3, false), &["a", "b", "c"]);
    let rollout = json!({"rollout": {"maxUnavailable": 1}});
    let suspended = |clusters| json!({"placement": among(clusters), "suspension": {"dispatching": true}, "towline": rollout});
    world.govern(suspended(&["a", "b"]));
    world.settle();
    world.report("a", CopyState::Suspended);
    world.report("b", CopyState::Suspended);
    let before = world.situation.copies.clone();
    world.govern(suspended(&["a", "b", "c"]));
    world.situation.copies = before;
    world.settle();
    // The first keeps its parallelism until the new cluster runs.
    assert_eq!(shares(&world), "a:2/2 b:1/2 c:1/2");
}
