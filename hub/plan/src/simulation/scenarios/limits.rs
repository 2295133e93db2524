//! A PlacementLimit on a whole application.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::status::{READY, WITHIN_LIMITS};

use super::releases::{at_version, edit, finish, kinds, released, staged};
use super::{delete, job, with_dependencies};
use crate::simulation::hub::*;
use crate::simulation::releasing::stage;
use crate::testing::{object, on};

fn limit(hub: &mut Hub, mut spec: Value) {
    spec["namespaces"] = json!(["shop"]);
    hub.stored.set_limit(Arc::new(object("", "team", spec)));
    hub.run();
}

fn version(hub: &Hub, object: &Value, cluster: &str) -> Value {
    hub.work(object, cluster).spec.manifest.to_value()["spec"]["version"].clone()
}

#[test]
fn what_a_copy_outside_the_limit_needs_stays_unchanged_with_it_and_goes_when_it_is_deleted() {
    let all = [web(), service(), config("conf")];
    let mut hub = Hub::new(&all.clone().map(|object| at_version(object, 1)));
    hub.govern("own", &all[..2], with_dependencies(on(&["a", "b"])));
    hub.run();
    limit(&mut hub, json!({"clusters": {"exclude": ["b"]}}));
    edit(&mut hub, &all, 2);
    hub.run();
    for object in &all {
        assert_eq!([version(&hub, object, "a"), version(&hub, object, "b")], [2, 1], "{object}");
        assert_eq!(hub.reason(object, WITHIN_LIMITS), "OutsideLimit");
    }
    let limit = hub.stored.limits().iter().next().unwrap().clone();
    assert_eq!(hub.stored.limits_on("shop"), [limit]);

    all.iter().for_each(|object| delete(&mut hub, object));
    hub.run();
    assert!(hub.works_on("b").iter().all(|work| work.key().is_namespace()));
}

#[test]
fn a_dependency_of_a_forbidden_kind_is_not_sent() {
    let mut hub = Hub::new(&[web(), config("conf")]);
    limit(&mut hub, json!({"kinds": [{"group": "apps", "kind": "Deployment"}]}));
    hub.govern("own", &[web()], with_dependencies(on(&["a"])));
    hub.run();
    assert!(hub.works_on("a").iter().all(|work| work.key().kind != "ConfigMap"));
    assert_eq!(hub.reason(&config("conf"), READY), "OutsideLimit");
    assert_eq!(hub.reason(&web(), READY), "DependencyNotReady");
}

#[test]
fn no_copy_is_purged_for_one_that_can_never_get_its_dependency() {
    let mut hub = Hub::new(&[web(), config("conf")]);
    let mut policy = with_dependencies(in_order(&["a", "b"]));
    policy["failover"] = json!({"cluster": {"purgeMode": "Directly"}});
    hub.govern("own", &[web()], policy);
    hub.run();
    limit(&mut hub, json!({"kinds": [{"group": "apps", "kind": "Deployment"}]}));
    hub.set_drained("a", true);
    hub.wait();
    assert_eq!(hub.situation(&key(&web())).stored_spec().unwrap().clusters[0].name, "b");
    assert!(!hub.work(&web(), "a").spec.is_removal());
}

fn approval_on_b() -> Value {
    json!({"requireApproval": {"stage": "second", "clusters": {"clusterNames": ["b"]}}})
}

#[test]
fn an_approved_release_reaches_a_cluster_that_requires_one() {
    let mut hub = released(&[web()], staged("Halt"));
    limit(&mut hub, approval_on_b());
    edit(&mut hub, &[web(), config("conf")], 2);
    finish(&mut hub);
    assert_eq!([version(&hub, &web(), "b"), version(&hub, &config("conf"), "b")], [2, 2]);
    assert_eq!(hub.reason(&web(), READY), "Ready");
}

#[test]
fn no_edit_of_the_policy_gets_round_a_required_approval() {
    let mut approved_canary = stage("canary", &["a", "b"]);
    approved_canary["approval"] = true.into();
    for rollout in [
        Value::Null,
        json!({"stages": [stage("second", &["b"])]}),
        json!({"stages": [approved_canary]}),
    ] {
        let mut hub = released(&[web()], staged("Halt"));
        limit(&mut hub, approval_on_b());
        hub.govern(
            "own",
            &kinds(),
            json!({"propagateDeps": true, "towline": {"rollout": rollout}}),
        );
        edit(&mut hub, &[web(), config("conf")], 2);
        hub.release();
        if rollout["stages"][0]["approval"] == true {
            hub.approve();
        }
        hub.release();
        for object in [web(), config("conf")] {
            assert_eq!(version(&hub, &object, "b"), 1, "{rollout}");
            assert_eq!(hub.reason(&object, READY), "OutsideLimit", "{rollout}");
        }
        hub.govern("own", &kinds(), staged("Halt"));
        hub.release();
        assert_eq!(version(&hub, &web(), "b"), 1, "{rollout}");
    }
}

#[test]
fn a_helm_hook_does_not_pass_a_required_approval() {
    let mut hub = released(&[web()], staged("Halt"));
    limit(&mut hub, approval_on_b());
    let mut hook = job();
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-upgrade"});
    hub.apply(&hook);
    hub.release();
    let has_it = |cluster| hub.works_on(cluster).iter().any(|work| *work.key() == key(&hook));
    assert_eq!((has_it("a"), has_it("b")), (true, false));
}

#[test]
fn an_approval_counts_for_an_undo_to_its_release_and_for_no_later_release() {
    let mut hub = released(&[web()], staged("Halt"));
    limit(&mut hub, approval_on_b());
    edit(&mut hub, &[web()], 2);
    finish(&mut hub);
    hub.edit_release(|release| release.undo_to = Some(1));
    hub.release();
    assert_eq!(version(&hub, &web(), "b"), 1);

    let rollout = json!({"stages": [stage("second", &["b"])]});
    hub.govern("own", &kinds(), json!({"propagateDeps": true, "towline": {"rollout": rollout}}));
    hub.edit_release(|release| release.retry = true);
    hub.release();
    assert_eq!(hub.latest().spec.number, 3);
    assert_eq!(version(&hub, &web(), "b"), 1);
    assert_eq!(hub.reason(&web(), READY), "OutsideLimit");
}
