//! What a PlacementLimit does to one template.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::cluster::{Effect, Taint};
use towline_api::limit::PlacementLimit;
use towline_api::policy::Policy;
use towline_api::status::{READY, SCHEDULED, Time, WITHIN_LIMITS};
use towline_api::work::RemoveReason;

use crate::model::Plan;
use crate::select::limits::selects_namespace;
use crate::testing::{World, at, deployment, divided, object, on, room_for, traits};

fn limit(world: &mut World, spec: Value) {
    world.situation.limits = vec![Arc::new(object("", "team", spec))];
    world.answer_all();
}

fn only(clusters: &[&str]) -> Value {
    json!({"clusters": {"clusterNames": clusters}})
}

fn condition(world: &World, kind: &str) -> String {
    let status = world.status().common;
    let found = status.condition(kind).unwrap();
    format!("{} {}: {}", found.status, found.reason, found.message)
}

fn taint(world: &mut World, cluster: &str, effect: Effect) {
    traits(Arc::make_mut(&mut world.situation.fleet), cluster).taints =
        vec![Taint::new("gpu", effect)];
}

fn cluster_wide(world: &World, mut spec: Value) -> Arc<Policy> {
    let template = &world.situation.versions[0];
    spec["resourceSelectors"] =
        json!([{"apiVersion": template.manifest.api_version(), "kind": template.key().kind}]);
    Arc::new(object("", "platform", spec))
}

fn one_of(clusters: &[&str]) -> Value {
    let mut placement = on(clusters);
    placement["spreadConstraints"] = json!([{"maxGroups": 1}]);
    placement
}

#[test]
fn a_limit_selects_by_name_or_labels_and_takes_a_namespace_that_is_not_seen_yet() {
    let spec = json!({"namespaces": ["shop"], "namespaceSelector": {"matchLabels": {"team": "a"}}});
    let limit: PlacementLimit = object("", "team", spec);
    let selects = |name, team: Option<&str>| {
        let labels = team.map(|team| [("team".into(), team.into())].into());
        selects_namespace(&limit.spec, name, labels.as_ref())
    };
    assert!(selects("shop", Some("b")) && selects("bank", Some("a")) && selects("new", None));
    assert!(!selects("bank", Some("b")) && !selects("", None));
}

#[test]
fn a_policy_with_no_placement_gets_only_the_clusters_that_every_limit_allows() {
    let mut world = World::new(&["a", "b", "c"]);
    world.situation.limits = [("one", ["a", "b"]), ("two", ["b", "c"])]
        .map(|(name, clusters)| Arc::new(object("", name, only(&clusters))))
        .into();
    world.place(json!({}));
    assert_eq!(world.works(), "b:4");
    world.place(on(&["c"]));
    assert_eq!(world.works(), "b:4");
    let why = condition(&world, SCHEDULED);
    assert!(why.contains("1 because the PlacementLimit one does not allow the cluster"), "{why}");
}

#[test]
fn a_cluster_wide_policy_has_no_limit() {
    let mut world = World::new(&["a", "b"]);
    world.situation.policies = vec![cluster_wide(&world, json!({}))];
    limit(&mut world, only(&["a"]));
    world.edit(deployment(5));
    world.settle();
    assert_eq!(world.works(), "a:5 b:5");
}

#[test]
fn a_copy_outside_a_new_limit_stays_as_it_is_until_the_placement_drops_it() {
    let mut world = World::placed_on(&["a", "b"]);
    limit(&mut world, only(&["a"]));
    assert_eq!(world.works(), "a:4 b:4");
    assert!(condition(&world, READY).starts_with("True"));
    let report = "False OutsideLimit: some copies stay, and get no more changes; b: the PlacementLimit team does not allow the cluster";
    assert_eq!(condition(&world, WITHIN_LIMITS), report);
    assert_eq!(world.status().outside_limits, ["team"]);

    world.edit(deployment(5));
    world.answer_all();
    assert_eq!(world.works(), "a:5 b:4");
    assert!(
        condition(&world, READY).starts_with("False OutsideLimit: ready on 1 of 2 clusters; b")
    );
    world.situation.binding = None;
    world.place(json!({}));
    world.answer_all();
    assert_eq!(world.works(), "a:5 b:4");

    world.place(on(&["a"]));
    world.answer_all();
    assert_eq!(world.works(), "a:5");
    assert!(condition(&world, WITHIN_LIMITS).starts_with("True"));
}

#[test]
fn a_lifted_limit_lets_the_change_through() {
    let mut world = World::placed_on(&["a", "b"]);
    limit(&mut world, json!({"kinds": [{"kind": "Deployment"}]}));
    world.edit(deployment(5));
    world.answer_all();
    assert_eq!(world.works(), "a:4 b:4");
    assert!(condition(&world, READY).contains("does not allow the kind Deployment.apps"));
    limit(&mut world, json!({"kinds": [{"group": "apps", "kind": "*"}]}));
    assert_eq!(world.works(), "a:5 b:5");
}

#[test]
fn a_cluster_outside_the_limit_holds_up_no_rollout() {
    let mut world = World::new(&["a", "b", "c"]);
    world.govern(json!({"towline": {"rollout": {"maxUnavailable": 1}}}));
    world.answer_all();
    limit(&mut world, only(&["b", "c"]));
    let mut edited = deployment(5);
    edited["spec"]["paused"] = false.into();
    world.edit(edited);
    world.answer_all();
    assert_eq!(world.works(), "a:4 b:5 c:5");
}

#[test]
fn a_share_outside_the_limit_does_not_grow_and_moves_only_on_an_order() {
    let mut world = World::new(&["a", "b"]);
    for member in Arc::make_mut(&mut world.situation.fleet).values_mut() {
        member.free = room_for(100);
    }
    let by_room = json!({"replicaSchedulingType": "Divided", "weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    world.place(json!({"replicaScheduling": by_room}));
    limit(&mut world, only(&["a"]));
    world.edit(deployment(8));
    world.answer_all();
    assert_eq!(world.works(), "a:6 b:2");
    world.binding().reschedule_triggered_at = Some(Time(at(9)));
    world.answer_all();
    assert_eq!(world.works(), "a:8");
}

#[test]
fn no_replica_is_given_up_for_a_share_that_cannot_be_sent() {
    let mut world = World::new(&["a", "b"]);
    world.place(divided(&[("a", 1), ("b", 1)]));
    limit(&mut world, only(&["a"]));
    world.place(divided(&[("b", 1)]));
    world.answer_all();
    assert_eq!(world.works(), "a:2 b:2");
}

#[test]
fn failover_takes_no_cluster_outside_the_limit() {
    for (allowed, expected) in [(&["a", "c"][..], "a:4 c:4"), (&["a"], "a:4")] {
        let mut world = World::new(&["a", "b", "c"]);
        limit(&mut world, only(allowed));
        world.place(one_of(&["a", "b", "c"]));
        world.answer_all();
        world.set_silent("a", true);
        world.wait(301);
        assert_eq!(world.works(), expected);
    }
}

#[test]
fn only_a_listed_taint_may_be_tolerated() {
    for (tolerable, expected) in [
        (json!([]), "a:4"),
        (json!([{"key": "gpu", "effect": "NoExecute"}]), "a:4"),
        (json!([{"key": "gpu"}]), "a:4 b:4"),
    ] {
        let mut world = World::new(&["a", "b"]);
        taint(&mut world, "b", Effect::NoSchedule);
        limit(&mut world, json!({"tolerableTaints": tolerable}));
        world.place(json!({"clusterTolerations": [{"operator": "Exists"}]}));
        assert_eq!(world.works(), expected);
    }
}

#[test]
fn a_taint_evicts_if_it_came_after_the_limit_and_not_if_it_was_tolerated_before() {
    for (is_limit_first, loses_binding, expected) in
        [(true, false, "b:4"), (false, false, "a:4"), (false, true, "a:4")]
    {
        let mut world = World::new(&["a", "b"]);
        let mut placement = one_of(&["a", "b"]);
        placement["clusterTolerations"] = json!([{"operator": "Exists"}]);
        world.place(placement);
        if is_limit_first {
            limit(&mut world, json!({}));
        }
        taint(&mut world, "a", Effect::NoExecute);
        world.answer_all();
        if loses_binding {
            world.situation.binding = None;
        }
        limit(&mut world, json!({}));
        assert_eq!(world.works(), expected);
        let report = condition(&world, WITHIN_LIMITS);
        assert_eq!(report.contains("tolerating the taint gpu"), !is_limit_first, "{report}");
    }
}

#[test]
fn a_namespace_can_neither_take_nor_override_its_own_quota() {
    let metadata = json!({"namespace": "shop", "name": "cart"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"replicas": 1}});
    let mut world = World::of(quota, &["a", "b"]);
    limit(&mut world, json!({}));
    let patch = json!({"path": "/spec/replicas", "operator": "replace", "value": 9});
    let rules = json!({"overrideRules": [{"overriders": {"plaintext": [patch]}}]});
    world.situation.overrides = vec![Arc::new(object("shop", "more", rules))];
    world.govern(json!({"placement": on(&["a"]), "preemption": "Always"}));
    assert_eq!(world.works(), "");
    assert!(condition(&world, READY).contains("does not allow the kind ResourceQuota"));
    world.situation.policies.push(cluster_wide(&world, json!({})));
    world.answer_all();
    assert_eq!(world.works(), "a:1 b:1");
}

#[test]
fn a_namespaces_override_does_not_reach_a_cluster_outside_its_limit() {
    let mut world = World::new(&["a", "b"]);
    world.situation.policies = vec![cluster_wide(&world, json!({}))];
    limit(&mut world, only(&["a"]));
    let patch = json!({"path": "/spec/replicas", "operator": "replace", "value": 9});
    let mut rule = json!({"overriders": {"plaintext": [patch]}});
    world.situation.overrides =
        vec![Arc::new(object("shop", "more", json!({"overrideRules": [rule]})))];
    world.answer_all();
    assert_eq!(world.works(), "a:9 b:4");
    assert!(condition(&world, READY).contains("does not allow the OverridePolicy shop/more"));
    rule["targetCluster"] = json!({"clusterNames": ["a"]});
    world.situation.overrides =
        vec![Arc::new(object("shop", "more", json!({"overrideRules": [rule]})))];
    world.answer_all();
    assert!(condition(&world, READY).starts_with("True"));
}

#[test]
fn rules_stay_limited_while_a_lazy_cluster_wide_policy_has_not_replaced_them() {
    let mut world = World::new(&["a", "b"]);
    limit(&mut world, only(&["a"]));
    world.place(on(&["b"]));
    let mut lazy =
        cluster_wide(&world, json!({"placement": on(&["a"]), "activationPreference": "Lazy"}));
    Arc::make_mut(&mut lazy).metadata.creation_timestamp = Some(Time(at(99)));
    Arc::make_mut(&mut lazy).status.first_seen = crate::status::policy::first_seen(&lazy, at(99));
    world.situation.policies = vec![lazy];
    world.answer_all();
    assert!(!world.binding().towline.pending.is_empty());
    assert_eq!(world.works(), "");
}

#[test]
fn a_suspended_change_is_not_let_out_after_the_limit() {
    let mut world = World::placed_on(&["a"]);
    world.govern(json!({"placement": on(&["a"]), "suspension": {"dispatching": true}}));
    world.edit(deployment(5));
    world.settle();
    limit(&mut world, only(&["b"]));
    world.place(on(&["a"]));
    assert!(world.situation.copies["a"].spec.suspended);
    assert!(condition(&world, READY).starts_with("False OutsideLimit"));
}

#[test]
fn a_retention_that_was_kept_from_a_copy_still_spares_its_claims() {
    let store = |when_deleted: &str| {
        let retention = json!({"whenDeleted": when_deleted});
        let spec = json!({"replicas": 1, "volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": retention});
        let metadata = json!({"namespace": "shop", "name": "cart"});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec})
    };
    let mut world = World::of(store("Delete"), &["a", "limited", "suspended"]);
    world.place(json!({}));
    limit(&mut world, json!({"clusters": {"exclude": ["limited"]}}));
    world.govern(json!({"suspension": {"dispatchingOnClusters": {"clusterNames": ["suspended"]}}}));
    world.edit(store("Retain"));
    world.settle();
    world.template().deleting = true;
    world.settle();
    let reasons = world.situation.copies.values().map(|copy| copy.spec.remove_reason().unwrap());
    let retaining = RemoveReason::TemplateDeletedRetainingClaims;
    assert_eq!(Vec::from_iter(reasons), [RemoveReason::TemplateDeleted, retaining, retaining]);
}

fn approval_on_b() -> Value {
    json!({"requireApproval": {"stage": "production", "clusters": {"clusterNames": ["b"]}}})
}

#[test]
fn no_copy_is_given_up_for_a_cluster_that_lacks_its_approval() {
    for is_limit_first in [true, false] {
        let mut world = World::new(&["a", "b"]);
        let directly = json!({"cluster": {"purgeMode": "Directly"}});
        world.govern(json!({"placement": one_of(&["a", "b"]), "failover": directly}));
        world.answer_all();
        world.set_drained("a", true);
        if !is_limit_first {
            // The hub stops between the binding and the Works.
            let planned = super::plan(&world.situation);
            world.store(Plan { works: Default::default(), ..planned });
        }
        limit(&mut world, approval_on_b());
        assert_eq!(world.works(), "a:4");
        assert_eq!(world.binding().graceful_eviction_tasks.is_empty(), is_limit_first);
    }
}

#[test]
fn a_namespaces_override_needs_the_approval_under_a_cluster_wide_policy_too() {
    let mut world = World::new(&["a", "b"]);
    world.situation.policies = vec![cluster_wide(&world, json!({}))];
    limit(&mut world, approval_on_b());
    let patch = json!({"path": "/spec/replicas", "operator": "replace", "value": 9});
    let rules = json!({"overrideRules": [{"overriders": {"plaintext": [patch]}}]});
    world.situation.overrides = vec![Arc::new(object("shop", "more", rules))];
    world.answer_all();
    assert_eq!(world.works(), "a:9 b:4");
}

#[test]
fn a_taint_that_was_tolerated_does_not_vouch_for_another_with_its_key() {
    let mut world = World::new(&["a", "b"]);
    let mut placement = one_of(&["a", "b"]);
    placement["clusterTolerations"] = json!([{"operator": "Exists"}]);
    world.place(placement);
    taint(&mut world, "a", Effect::NoSchedule);
    limit(&mut world, json!({"tolerableTaints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    taint(&mut world, "a", Effect::NoExecute);
    world.answer_all();
    assert_eq!(world.works(), "b:4");
}

#[test]
fn a_count_of_replicas_needs_no_approval() {
    let mut world = World::placed_on(&["a", "b"]);
    limit(&mut world, approval_on_b());
    world.edit(deployment(5));
    world.answer_all();
    assert_eq!(world.works(), "a:5 b:5");
    let mut edited = deployment(6);
    edited["spec"]["paused"] = false.into();
    world.edit(edited);
    world.answer_all();
    assert_eq!(world.works(), "a:6 b:5");
}
