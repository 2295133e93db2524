use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::status::{Phase, READY};
use towline_api::work::CopyState;

use crate::model::why_not_ready;
use crate::status::work::{WorkFacts, work_status};
use crate::testing::{World, at, deployment, divided, seeded};

const FLEET: [&str; 5] = ["a", "b", "c", "d", "e"];

fn version(version: usize) -> Value {
    let mut template = deployment(6);
    template["spec"]["version"] = version.into();
    template
}

fn rolling(clusters: usize, rollout: Value, placement: Value) -> World {
    let mut world = World::of(version(1), &FLEET[..clusters]);
    world.govern(json!({"placement": placement, "towline": {"rollout": rollout}}));
    world.answer_all();
    world
}

fn one_at_a_time() -> World {
    rolling(3, json!({"maxUnavailable": 1}), json!({}))
}

fn version_on(world: &World, cluster: &str) -> u64 {
    world.situation.copies[cluster].spec.manifest.to_value()["spec"]["version"].as_u64().unwrap()
}

/// Each cluster's version, once the plan has settled.
fn versions(world: &mut World) -> String {
    world.settle();
    world.situation.copies.keys().map(|cluster| version_on(world, cluster).to_string()).collect()
}

#[test]
fn a_bad_revision_stops_at_the_first_cluster_and_a_fix_gets_through() {
    let mut world = one_at_a_time();
    world.edit(version(2));
    assert_eq!(versions(&mut world), "211");
    world.report("a", CopyState::RollingOut);
    assert_eq!(versions(&mut world), "211");
    let waits = "it keeps the previous revision until a is Ready";
    assert_eq!(
        world.status().common.message(READY),
        format!("ready on 0 of 3 clusters; a: RollingOut; b: {waits}; c: {waits}")
    );

    world.edit(version(3));
    world.report("c", CopyState::Unhealthy);
    assert_eq!(versions(&mut world), "313");
    ["a", "c"].iter().for_each(|cluster| world.report(cluster, CopyState::Healthy));
    assert_eq!(versions(&mut world), "333");
}

#[test]
fn a_hiccup_on_a_waiting_cluster_lets_a_fix_in_but_no_revision_that_is_failing() {
    let mut world = one_at_a_time();
    world.edit(version(2));
    world.settle();
    ["a", "b"].iter().for_each(|cluster| world.report(cluster, CopyState::RollingOut));
    assert_eq!(versions(&mut world), "211");
    world.edit(version(3));
    assert_eq!(versions(&mut world), "331");

    ["a", "c"].iter().for_each(|cluster| world.report(cluster, CopyState::RollingOut));
    assert_eq!(versions(&mut world), "331");
    let late = Arc::make_mut(world.situation.copies.get_mut("c").unwrap());
    late.status = work_status(late, WorkFacts { overdue: true, ..WorkFacts::default() }, at(0));
    assert_eq!(versions(&mut world), "333");
}

#[test]
fn losing_the_work_that_is_failing_does_not_turn_a_hiccup_into_a_turn() {
    let mut world = one_at_a_time();
    world.edit(version(2));
    world.settle();
    ["a", "b"].iter().for_each(|cluster| world.report(cluster, CopyState::RollingOut));
    world.situation.copies.remove("a");
    assert_eq!(versions(&mut world), "211");
}

#[test]
fn silence_neither_frees_budget_nor_jumps_the_queue() {
    let mut world = one_at_a_time();
    world.set_trouble("a", Some("silent"));
    world.edit(version(2));
    assert_eq!(versions(&mut world), "121");
    world.set_trouble("a", None);
    world.set_trouble("b", Some("silent"));
    assert_eq!(versions(&mut world), "121");
    world.edit(version(1));
    assert_eq!(versions(&mut world), "111", "a revert is there when b returns");
}

#[test]
fn a_cluster_counts_once_it_has_stayed_ready() {
    let mut world = rolling(2, json!({"maxUnavailable": 1, "minReadySeconds": 30}), json!({}));
    world.edit(version(2));
    world.settle();
    for state in [CopyState::Healthy, CopyState::RollingOut, CopyState::Healthy] {
        world.report("a", state);
        world.wait(20);
    }
    assert_eq!(
        (versions(&mut world).as_str(), crate::placement::plan(&world.situation).wake_after),
        ("21", Some(Duration::from_secs(11)))
    );
    world.wait(11);
    assert_eq!(versions(&mut world), "22");
}

#[test]
fn a_waiting_cluster_takes_over_a_share_at_the_revision_that_it_has() {
    let rollout = json!({"maxUnavailable": 1});
    let mut world = rolling(3, rollout.clone(), divided(&[]));
    world.edit(version(2));
    world.govern(
        json!({"placement": divided(&[("a", 1), ("b", 1)]), "towline": {"rollout": rollout}}),
    );
    ["a", "b"].iter().for_each(|cluster| world.report(cluster, CopyState::RollingOut));
    assert_eq!((versions(&mut world).as_str(), world.works().as_str()), ("211", "a:3 b:3 c:2"));
}

proptest! {
    #![proptest_config(seeded())]

    /// A plan keeps no memory, so each one here is also the first after a restart.
    #[test]
    fn the_budget_holds_and_a_healthy_revision_finishes(
        (allowed, min_ready) in (1..4usize, 0..2),
        steps in prop::collection::vec((0..8, prop::sample::select(&FLEET[..])), 0..60),
    ) {
        let mut world = rolling(5, json!({"maxUnavailable": allowed, "minReadySeconds": min_ready * 10}), json!({}));
        // The version that each member last reported, and whether as healthy.
        let (mut members, mut latest) = (BTreeMap::from(FLEET.map(|cluster| (cluster, (1, true)))), 1);
        for (step, cluster) in steps {
            let before = FLEET.map(|cluster| version_on(&world, cluster));
            match step {
                0 => {
                    latest += 1;
                    world.edit(version(latest));
                }
                1 | 2 => world.set_trouble(cluster, (step == 1).then_some("silent")),
                3 => world.situation.binding = None,
                _ if why_not_ready(&world.situation.fleet, cluster).is_some() => {}
                _ => {
                    members.insert(cluster, (version_on(&world, cluster), step != 4));
                    world.report(cluster, if step == 4 { CopyState::RollingOut } else { CopyState::Healthy });
                }
            }
            world.wait(4);
            let unavailable = FLEET.iter().filter(|c| version_on(&world, c) == latest as u64 && members[*c] != (latest as u64, true)).count();
            for (cluster, before) in FLEET.into_iter().zip(before).filter(|(cluster, before)| version_on(&world, cluster) != *before) {
                prop_assert!(why_not_ready(&world.situation.fleet, cluster).is_none(), "{cluster} jumped the queue in silence");
                prop_assert!(members[cluster] == (before, false) || unavailable <= allowed, "{cluster} was updated past the budget");
            }
        }
        FLEET.iter().for_each(|cluster| world.set_trouble(cluster, None));
        for _ in 0..=FLEET.len() {
            world.answer_all();
            world.wait(11);
        }
        prop_assert_eq!((versions(&mut world), world.status().common.phase), (latest.to_string().repeat(5), Phase::Ready));
    }
}
