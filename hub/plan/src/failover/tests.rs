use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use towline_api::binding::MoveCause;
use towline_api::work::CopyState;

use crate::model::{Reason, Verdict};
use crate::placement::plan;
use crate::testing::{World, deployment, divided, on, room_for, traits};

const FLEET: [&str; 4] = ["a", "b", "c", "d"];

fn of(template: Value, spec: Value) -> World {
    let mut world = World::of(template, &FLEET);
    world.govern(spec);
    world.answer_all();
    world
}

fn placed(placement: Value) -> World {
    of(deployment(6), json!({"placement": placement}))
}

fn one_cluster() -> Value {
    json!({"spreadConstraints": [{"maxGroups": 1}]})
}

fn thirds() -> Value {
    divided(&[("a", 1), ("b", 1), ("c", 1)])
}

fn lose(world: &mut World, clusters: &[&str]) -> String {
    clusters.iter().for_each(|cluster| world.set_silent(cluster, true));
    world.wait(300);
    world.works()
}

fn regain(world: &mut World, cluster: &str) -> String {
    world.set_silent(cluster, false);
    world.settle();
    world.works()
}

fn answered(world: &mut World) -> String {
    world.answer_all();
    world.works()
}

fn suppressed(world: &World) -> Option<Reason> {
    plan(&world.situation).moves.suppressed.filter(Verdict::holds).map(|verdict| verdict.reason)
}

fn taint(world: &mut World, cluster: &str) {
    world.set_drained(cluster, true);
    world.settle();
}

#[test]
fn a_share_moves_after_the_toleration_and_the_old_copy_goes_when_the_new_is_ready() {
    let mut world = placed(thirds());
    world.set_silent("a", true);
    world.wait(299);
    assert_eq!(
        (world.works().as_str(), plan(&world.situation).wake_after),
        ("a:2 b:2 c:2", Some(Duration::from_secs(1)))
    );
    world.wait(1);
    world.report("b", CopyState::Healthy);
    world.wait(1_000_000);
    assert_eq!(
        (world.works().as_str(), world.binding().eviction("a").unwrap().replicas),
        ("a:2 b:3 c:3", Some(2))
    );
    assert_eq!(answered(&mut world), "a:delete b:3 c:3");
    regain(&mut world, "a");
    assert_eq!(answered(&mut world), "b:3 c:3");
    assert!(
        world.binding().graceful_eviction_tasks.is_empty()
            && world.binding().towline.home.is_none()
    );
}

#[test]
fn with_no_alternative_nothing_changes_and_edits_wait_for_the_cluster() {
    for placement in [
        on(&["a", "b"]),
        json!({}),
        json!({"clusterAffinity": {"clusterNames": ["a"]}, "replicaScheduling": {}}),
    ] {
        let mut world = placed(placement);
        let before = world.works();
        assert_eq!(
            (lose(&mut world, &["a"]), suppressed(&world)),
            (before, Some(Reason::NoAlternativeCluster))
        );
        world.edit(deployment(9));
        world.settle();
        assert!(world.works().starts_with("a:9"));
    }
}

#[test]
fn an_alternative_must_have_room_and_have_been_ready_for_a_whole_toleration() {
    let mut world = placed(thirds());
    let fleet = Arc::make_mut(&mut world.situation.fleet);
    fleet.values_mut().for_each(|member| member.free = room_for(0));
    fleet.get_mut("c").unwrap().free = room_for(5);
    world.set_silent("a", true);
    world.set_silent("c", true);
    world.wait(100);
    regain(&mut world, "c");
    world.wait(200);
    assert_eq!(
        (suppressed(&world), plan(&world.situation).wake_after),
        (Some(Reason::NoAlternativeCluster), Some(Duration::from_secs(100)))
    );
    world.wait(100);
    assert_eq!(world.works(), "a:2 b:2 c:4");
}

#[test]
fn a_cluster_that_returns_in_time_cancels_the_move() {
    for (placement, moving, cancelled) in
        [(thirds(), "a:2 b:3 c:3", "a:2 b:2 c:2"), (one_cluster(), "a:6 b:6", "a:6")]
    {
        let mut world = placed(placement);
        assert_eq!(lose(&mut world, &["a"]), moving);
        regain(&mut world, "a");
        assert_eq!(answered(&mut world), cancelled);
    }
    let mut world = placed(thirds());
    assert_eq!(lose(&mut world, &["a", "b"]), "a:2 b:2 c:6");
    assert_eq!(regain(&mut world, "b"), "a:2 b:3 c:6");
    world.report("b", CopyState::Healthy);
    world.settle();
    assert_eq!(world.works(), "a:2 b:3 c:3");
}

#[test]
fn ordered_affinities_go_to_the_backup_and_back_to_the_first() {
    let term = |name: &str| json!({"affinityName": name, "clusterNames": [name]});
    let mut world = placed(json!({"clusterAffinities": [term("a"), term("b")]}));
    for (lost, moved, settled) in [("a", "a:delete b:6", "b:6"), ("b", "a:6 b:delete", "a:6")] {
        lose(&mut world, &[lost]);
        assert_eq!(answered(&mut world), moved);
        regain(&mut world, lost);
        assert_eq!(answered(&mut world), settled);
    }
}

#[test]
fn a_fleet_outage_starts_no_eviction_unless_a_taint_orders_it() {
    let mut world = placed(one_cluster());
    assert_eq!(
        (lose(&mut world, &["a", "b", "c"]).as_str(), suppressed(&world)),
        ("a:6", Some(Reason::FleetOutage))
    );
    taint(&mut world, "a");
    assert_eq!(world.works(), "a:6 d:6");
}

#[test]
fn a_restart_begins_the_toleration_again_and_the_rate_limit_holds_a_move() {
    let mut world = placed(one_cluster());
    world.set_silent("a", true);
    world.wait(299);
    world.situation.clock.awake_for = Duration::ZERO;
    world.wait(299);
    assert!(!plan(&world.situation).moves.queued);
    world.situation.may_move = false;
    world.wait(1);
    assert!(plan(&world.situation).moves.queued && world.works() == "a:6");
}

#[test]
fn the_policys_toleration_beats_the_hubs() {
    let tolerating = |key, seconds: Option<i64>| {
        let mut placement = one_cluster();
        placement["clusterTolerations"] = json!([{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
        placed(placement)
    };
    let mut never = tolerating("cluster.karmada.io/unreachable", None);
    assert_eq!(
        (lose(&mut never, &["a"]).as_str(), suppressed(&never)),
        ("a:6", Some(Reason::Tolerated))
    );
    let (mut quick, mut drained) =
        (tolerating("cluster.karmada.io/unreachable", Some(10)), tolerating("drain", Some(10)));
    quick.set_silent("a", true);
    taint(&mut drained, "a");
    for world in [&mut quick, &mut drained] {
        let at = [9, 1].map(|seconds| (world.wait(seconds), world.works()).1);
        assert_eq!(at, ["a:6", "a:6 b:6"]);
    }
}

#[test]
fn the_first_toleration_that_matches_counts() {
    let (for_ever, brief) =
        (json!({"operator": "Exists"}), json!({"key": "drain", "tolerationSeconds": 10}));
    for (tolerations, works) in
        [(json!([for_ever, brief]), "a:6"), (json!([brief, for_ever]), "a:6 b:6")]
    {
        let mut placement = one_cluster();
        placement["clusterTolerations"] = tolerations;
        let mut world = placed(placement);
        taint(&mut world, "a");
        world.wait(10);
        assert_eq!(world.works(), works);
    }
}

#[test]
fn scaling_during_a_short_outage_takes_no_share_away() {
    let mut world = placed(thirds());
    world.set_silent("a", true);
    world.edit(deployment(9));
    world.wait(10);
    assert_eq!(world.works(), "a:3 b:3 c:3");
}

#[test]
fn the_mode_says_whether_a_volume_claim_may_be_left_behind() {
    let mut stateful = deployment(6);
    stateful["spec"]["template"] =
        json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}});
    for (mode, works, reason) in [
        ("Auto", "a:6", Some(Reason::UsesVolumeClaim)),
        ("Never", "a:6", Some(Reason::FailoverDisabled)),
        ("Always", "a:6 b:6", None),
    ] {
        let mut world = of(
            stateful.clone(),
            json!({"placement": one_cluster(), "towline": {"failover": {"mode": mode}}}),
        );
        assert_eq!((lose(&mut world, &["a"]).as_str(), suppressed(&world)), (works, reason));
    }
}

#[test]
fn failback_waits_until_the_cluster_has_stayed_ready_and_makes_before_it_breaks() {
    let mut world = of(
        deployment(6),
        json!({"placement": one_cluster(), "towline": {"failover": {"failbackAfterSeconds": 600}}}),
    );
    lose(&mut world, &["a"]);
    world.answer_all();
    regain(&mut world, "a");
    world.answer_all();
    let at = [599, 1].map(|seconds| (world.wait(seconds), world.works()).1);
    assert_eq!((at, answered(&mut world).as_str()), (["b:6".to_owned(), "a:6 b:6".into()], "a:6"));
}

fn unhealthy_on_a(purge_mode: &str, placement: Value) -> World {
    let application =
        json!({"decisionConditions": {"tolerationSeconds": 60}, "purgeMode": purge_mode});
    let mut world = of(
        deployment(6),
        json!({"placement": placement, "failover": {"application": application}}),
    );
    world.report("a", CopyState::RollingOut);
    world.wait(60);
    assert_eq!(world.works(), "a:6");
    world.wait(1);
    world
}

#[test]
fn a_workload_that_is_broken_everywhere_does_not_tour_the_fleet() {
    for (purge_mode, expected) in [("Gracefully", "a:6 b:6"), ("Directly", "b:6")] {
        let mut world = unhealthy_on_a(purge_mode, one_cluster());
        if purge_mode == "Directly" {
            assert_eq!(world.works(), "a:delete", "it breaks first");
            world.report("a", CopyState::Removed);
            world.settle();
        }
        world.report("b", CopyState::Unhealthy);
        world.wait(1000);
        assert_eq!(
            (world.works().as_str(), suppressed(&world)),
            (expected, Some(Reason::ReplacementUnhealthy))
        );
        assert_eq!(answered(&mut world), if purge_mode == "Directly" { "b:6" } else { "a:6" });
    }
}

#[test]
fn directly_needs_an_alternative_and_never_needs_a_users_word() {
    assert_eq!(unhealthy_on_a("Directly", on(&["a"])).works(), "a:6");
    let mut direct = of(
        deployment(6),
        json!({"placement": one_cluster(), "failover": {"cluster": {"purgeMode": "Directly"}}}),
    );
    assert_eq!(lose(&mut direct, &["a"]), "a:delete b:6");

    let mut world = unhealthy_on_a("Never", one_cluster());
    assert_eq!(answered(&mut world), "a:6 b:6");
    world.binding().graceful_eviction_tasks[0].suppress_deletion = false;
    world.settle();
    assert_eq!(world.works(), "a:delete b:6");
}

#[test]
fn a_purge_removes_even_what_has_nowhere_to_go_but_lets_a_move_finish() {
    for (placement, first) in [(on(&["a"]), "a:delete"), (one_cluster(), "a:6 b:6")] {
        let mut world = placed(placement);
        traits(Arc::make_mut(&mut world.situation.fleet), "a").purged = true;
        world.settle();
        assert_eq!(world.works(), first);
        assert!(!answered(&mut world).contains('a'));
    }
}

#[test]
fn the_first_cluster_to_reach_a_restored_hub_does_not_get_everything() {
    let mut world = World::of(deployment(6), &FLEET);
    world.situation.clock.grace = Duration::from_secs(40);
    world.set_silent("b", true);
    Arc::make_mut(&mut world.situation.fleet).get_mut("b").unwrap().awaited = true;
    world.place(thirds());
    assert_eq!(world.works(), "");
    world.wait(40);
    assert_eq!(world.works(), "a:3 c:3");
}

#[test]
fn a_move_that_loses_its_destination_is_called_off() {
    let two_clusters = || placed(json!({"spreadConstraints": [{"maxGroups": 2}]}));
    for pinned in [["a", "b"], ["a", "c"]] {
        let mut world = two_clusters();
        assert_eq!(lose(&mut world, &["a"]), "a:6 b:6 c:6");
        world.place(on(&pinned));
        world.answer_all();

        assert_eq!(
            (world.works().as_str(), suppressed(&world)),
            ("a:6 b:6 c:6", Some(Reason::NoAlternativeCluster))
        );
        regain(&mut world, "a");
        assert_eq!(answered(&mut world), format!("a:6 {}:6", pinned[1]));
    }
    let mut world = two_clusters();
    lose(&mut world, &["a"]);
    Arc::make_mut(&mut world.situation.fleet).retain(|name, _| name.as_str() < "c");
    assert_eq!(answered(&mut world), "a:6 b:6");

    // Even an order that is stored is withdrawn.
    let mut world = placed(one_cluster());
    lose(&mut world, &["a"]);
    assert_eq!(answered(&mut world), "a:delete b:6");
    world.place(on(&["a"]));
    assert_eq!(regain(&mut world, "a"), "a:6 b:6");
    assert_eq!(answered(&mut world), "a:6");
}

#[test]
fn clusters_that_could_only_move_together_stay_when_one_returns() {
    let terms = json!([{"affinityName": "1", "clusterNames": ["a", "b"]}, {"affinityName": "2", "clusterNames": ["c"]}]);
    let mut world = placed(json!({"clusterAffinities": terms}));
    assert_eq!(lose(&mut world, &["a", "b"]), "a:6 b:6 c:6");
    regain(&mut world, "a");
    world.answer_all();
    assert_eq!((world.binding().clusters.len(), world.binding().eviction("a")), (2, None));
    assert!(world.works().starts_with("a:6 b:6"));
}

#[test]
fn a_share_shrinks_only_when_its_replicas_run_elsewhere() {
    let mut world = placed(divided(&[("a", 1), ("b", 5)]));
    world.place(divided(&[("a", 5), ("b", 1)]));
    world.report("a", CopyState::Unhealthy);
    world.wait(1000);
    assert_eq!(world.works(), "a:5 b:5");
    assert_eq!(answered(&mut world), "a:5 b:1");
    world.report("b", CopyState::Unhealthy);
    world.edit(deployment(3));
    world.settle();
    assert!(!world.works().starts_with("a:5"), "scaling down waits for nobody");
}

#[test]
fn an_edit_reaches_the_unhealthy_copy_and_can_cancel_its_move() {
    let mut world = unhealthy_on_a("Gracefully", one_cluster());
    world.edit(deployment(2));
    world.settle();
    assert_eq!(world.works(), "a:2 b:2");
    world.report("a", CopyState::Healthy);
    world.settle();
    assert_eq!(world.works(), "a:2 b:delete");
}

#[test]
fn a_copy_kept_under_never_outlasts_its_binding_but_not_a_purge() {
    let mut world = unhealthy_on_a("Never", one_cluster());
    world.answer_all();
    world.situation.binding = None;
    assert_eq!(answered(&mut world), "a:6 b:6");
    assert!(world.binding().eviction("a").unwrap().suppress_deletion);
    traits(Arc::make_mut(&mut world.situation.fleet), "a").purged = true;
    assert_eq!(answered(&mut world), "b:6");
}

#[test]
fn evicting_a_rollouts_first_victim_frees_no_budget() {
    let spec = json!({"placement": thirds(), "towline": {"rollout": {"maxUnavailable": 1}}});
    let (mut world, mut bad) = (of(deployment(6), spec), deployment(6));
    bad["spec"]["bad"] = true.into();
    world.edit(bad);
    world.settle();
    assert_eq!(lose(&mut world, &["a"]), "a:2 b:3 c:3");
    world.answer_all();
    let works = world.situation.copies.values();
    assert_eq!(works.filter(|work| work.spec.manifest.json().contains("bad")).count(), 1);
}

#[test]
fn failing_api_servers_are_no_fleet_outage() {
    let mut world = placed(one_cluster());
    ["b", "c"].iter().for_each(|cluster| world.set_trouble(cluster, Some("its API server fails")));
    assert_eq!(lose(&mut world, &["a"]), "a:6 d:6");
}

#[test]
fn a_flapping_cluster_moves_nothing() {
    let mut world = placed(one_cluster());
    let written = world.situation.binding.as_ref().unwrap().generation();
    for silent in [true, false].repeat(10) {
        world.set_silent("a", silent);
        world.wait(if silent { 299 } else { 1 });
    }
    assert_eq!(world.situation.binding.unwrap().generation(), written);
}

/// Stores the status, and starts every timer again, as a restart of the hub does.
fn restart(world: &mut World) {
    let status = world.status();
    Arc::make_mut(world.situation.binding.as_mut().unwrap()).status = status;
    world.situation.clock.awake_for = Duration::ZERO;
}

#[test]
fn a_restart_keeps_the_reason_why_a_copy_stays_only_for_the_cluster_that_it_is_about() {
    let mut world = World::placed_on(&["east", "us-east"]);
    world.set_silent("us-east", true);
    world.wait(301);
    let before = world.status();
    let blocked = &before.blocked_moves[..];
    assert!(
        matches!(blocked, [one] if one.cluster_name == "us-east" && one.cause == MoveCause::ClusterNotReady)
    );

    restart(&mut world);
    assert_eq!(world.status(), before);

    world.set_silent("us-east", false);
    world.set_silent("east", true);
    assert_eq!((suppressed(&world), world.status().blocked_moves), (None, Vec::new()));
}

#[test]
fn a_restart_keeps_a_stored_reason_that_lists_no_clusters() {
    let mut world = World::placed_on(&["a", "b"]);
    world.set_silent("a", true);
    world.wait(301);
    restart(&mut world);
    Arc::make_mut(world.situation.binding.as_mut().unwrap()).status.blocked_moves.clear();
    assert_eq!(suppressed(&world), Some(Reason::NoAlternativeCluster));
}
