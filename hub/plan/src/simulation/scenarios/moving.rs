//! What may change cluster, and what a move may cost.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::status::EVICTION_SUPPRESSED;

use super::{job, placing, with_dependencies};
use crate::removal::order::needs_careful_agent;
use crate::simulation::hub::*;
use crate::testing::{divided, object, on};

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
    assert!(needs_careful_agent(&hub.work(&single, "a").spec));
    hub.set_silent("a", false);
    hub.run();
    assert_eq!([hub.holders(&single), hub.holders(&job())], ["b:4", "a"]);
    assert_eq!(hub.reason(&job(), EVICTION_SUPPRESSED), "JobRunning");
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
    hub.lose_binding(&key(&single()));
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
fn nothing_is_stopped_for_a_successor_that_is_suspended_in_conflict_or_has_not_answered() {
    let mut policy = placing(any_open());
    let mut hub = Hub::running(&[single()], policy.clone());
    hub.member("b").conflicts.insert(key(&single()));
    hub.set_open("a", false);
    hub.set_open("c", false);
    let is_stopped = |hub: &Hub| hub.work(&single(), "a").spec.is_removal();
    hub.settle();
    assert!(!is_stopped(&hub), "b has not answered");
    hub.run();
    assert!(!is_stopped(&hub), "b refuses it");

    policy["suspension"] = json!({"dispatchingOnClusters": {"clusterNames": ["b"]}});
    hub.govern("own", &[single()], policy);
    hub.member("b").conflicts.clear();
    hub.run();
    assert!(!is_stopped(&hub), "b is suspended");
    hub.govern("own", &[single()], placing(any_open()));
    hub.run();
    assert_eq!(hub.holders(&single()), "b:4");
}

#[test]
fn a_work_that_is_made_again_still_keeps_the_claims_of_a_shrunken_share() {
    let mut store = store_with_claims();
    store["spec"]["replicas"] = 4.into();
    let stores = std::slice::from_ref(&store);
    let mut hub = Hub::running(stores, placing(divided(&[("a", 1), ("b", 1)])));
    hub.govern("own", stores, placing(divided(&[("a", 1), ("b", 3)])));
    hub.settle();
    hub.lose_work(&key(&store), "a");
    hub.run();
    let spec = &hub.members["a"].objects[&key(&store)]["spec"];
    assert_eq!(spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Retain");
}

#[test]
fn an_override_that_a_label_unmatches_costs_no_claim_even_beside_an_edit() {
    for is_edited in [false, true] {
        let mut store = store_with_claims();
        let mut hub = Hub::running(std::slice::from_ref(&store), placing(on(&["a"])));
        let more =
            json!({"plaintext": [{"path": "/spec/replicas", "operator": "replace", "value": 4}]});
        let rule = json!({"targetCluster": any_open()["clusterAffinity"], "overriders": more});
        hub.stored.set_override(Arc::new(object("shop", "more", json!({"overrideRules": [rule]}))));
        hub.run();
        assert_eq!(hub.holders(&store), "a:4");
        hub.set_open("a", false);
        if is_edited {
            store["spec"]["version"] = 2.into();
            hub.apply(&store);
        }
        hub.run();
        let spec = &hub.members["a"].objects[&key(&store)]["spec"];
        assert_eq!(spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Retain");
    }
}
