//! Supporting objects travel with their workloads.

use std::sync::Arc;

use serde_json::json;
use towline_api::keys::SUPPORTING;
use towline_api::status::READY;

use super::releases::api;
use super::{delete, placing, with_dependencies};
use crate::model::{CopySpec, Situation, WorkChange};
use crate::placement::plan;
use crate::simulation::hub::*;
use crate::testing::{divided, on};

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
    hub.lose_template(&lost);
    hub.lose_binding(&lost);
    hub.lose_work(&lost, "a");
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
        hub.pass(11);
        hub.settle_checking(&[key(&config("conf"))], |_, _, _| Ok(())).unwrap();
        hub.run();
        let expected = if follows_dependencies { "a b c" } else { "b c" };
        assert_eq!(hub.holders(&config("conf")), expected);

        next["spec"]["broken"] = false.into();
        hub.apply(&next);
        hub.run();
        assert_eq!(hub.holders(&config("conf")), "");
        assert!(hub.stored.bindings().of(&key(&config("conf"))).is_none());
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
    let mut policy = hub.stored.policies().iter().next().unwrap().clone();
    hub.stored.remove_policy(&policy);
    Arc::make_mut(&mut policy).metadata.namespace = None;
    hub.stored.set_policy(policy);
    hub.run();
    hub.set_drained("a", true);
    hub.wait();
    assert_eq!(all.each_ref().map(|object| hub.holders(object)), ["a:2", "b:4", "a b"]);
}

#[test]
fn a_supporting_object_whose_workloads_work_has_vanished_is_released_and_not_stuck() {
    let both = [web(), service()];
    let mut hub = Hub::running(&both, placing(on(&["a"])));
    hub.govern("own", &both, placing(on(&["b"])));
    hub.settle();
    hub.lose_work(&key(&web()), "a");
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
    let not_yet_reported = hub.work(&other, "a");
    hub.act("a");
    hub.stored.set_work(not_yet_reported.into());
    hub.settle();
    hub.lose_work(&key(&other), "a");
    hub.run();
    assert_eq!(hub.holders(&service()), "b");
}

#[test]
fn a_supporting_object_stays_for_a_workload_that_was_released_before_the_move() {
    let all = [web(), api(), service()];
    for (placement, released) in [on, in_order].into_iter().flat_map(|one| [(one, 0), (one, 1)]) {
        let preserving =
            json!({"placement": placement(&["a"]), "preserveResourcesOnDeletion": true});
        let mut hub = Hub::running(&all, preserving);
        delete(&mut hub, &all[released]);
        hub.run();
        for cluster in ["a", "b"] {
            hub.govern("own", &all, placing(placement(&[cluster])));
            hub.run();
        }
        assert!(hub.members["a"].objects.contains_key(&key(&all[released])));
        assert_eq!((hub.holders(&service()), hub.works_on("a")), ("a b".into(), Vec::new()));
    }
}

#[test]
fn a_supporting_object_stays_for_pods_that_were_left_while_its_plan_held() {
    let all = [web(), api(), service()];
    for (placement, orphaned) in [on, in_order].into_iter().flat_map(|one| [(one, 0), (one, 1)]) {
        let mut hub = Hub::running(&all, placing(placement(&["a"])));
        hub.planner = |situation| {
            let unreadable = (situation.key.kind == "Service").then(|| "its watch fails".into());
            plan(&Situation { unreadable, ..situation.clone() })
        };
        hub.edit_template(&key(&all[orphaned]), |template| {
            template.finalizers.push("orphan".into());
        });
        for workload in [orphaned, 1 - orphaned] {
            delete(&mut hub, &all[workload]);
            hub.run();
        }
        hub.planner = plan;
        hub.govern("own", &all, placing(placement(&["b"])));
        hub.run();
        assert_eq!((hub.holders(&service()), hub.works_on("a")), ("a b".into(), Vec::new()));
    }
}

#[test]
fn a_dependency_whose_stored_manifest_is_missing_stops_naming_a_deleted_workload() {
    let mut hub = Hub::running(&[web()], with_dependencies(on(&["a"])));
    hub.apply(&config("conf"));
    hub.run();
    delete(&mut hub, &web());
    hub.settle();
    hub.act("a");
    let mut situation = hub.situation(&key(&config("conf")));
    let stored = Arc::make_mut(situation.copies.get_mut("a").unwrap()).spec_mut();
    stored.manifest = stored.manifest.reference();
    let expected = CopySpec { required_by: Vec::new(), supports: None, ..stored.clone() };
    assert_eq!(plan(&situation).works["a"], WorkChange::Write(expected.into()));
}

#[test]
fn a_dependency_stays_for_a_workload_that_was_released_while_its_plan_held() {
    let mut hub = Hub::running(&[web()], with_dependencies(on(&["a"])));
    hub.apply(&config("conf"));
    hub.run();
    hub.planner = |situation| {
        let unreadable = (situation.key.kind == "ConfigMap").then(|| "its watch fails".into());
        plan(&Situation { unreadable, ..situation.clone() })
    };
    let mut preserving = with_dependencies(on(&["a"]));
    preserving["preserveResourcesOnDeletion"] = true.into();
    hub.govern("own", &[web()], preserving);
    hub.run();
    delete(&mut hub, &web());
    hub.run();
    hub.planner = plan;
    hub.apply(&config("conf"));
    hub.run();
    let is_on_member = |object| hub.members["a"].objects.contains_key(&key(&object));
    assert_eq!([web(), config("conf")].map(is_on_member), [true, true]);
    assert!(hub.works_on("a").is_empty());
}
