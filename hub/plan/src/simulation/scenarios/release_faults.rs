//! Releases together with other features: what must not be deleted, run again or let through.

use serde_json::{Value, json};
use towline_api::status::READY;
use towline_api::work::RemoveReason;

use super::releases::{
    api, at_version, broken, claim, edit, finish, kinds, message, released, staged,
};
use super::{delete, job};
use crate::model::Action;
use crate::simulation::hub::*;
use crate::simulation::releasing::stage;
use crate::testing::{divided, on};

/// Deletes the template, and creates this one at once.
fn replace(hub: &mut Hub, object: &Value, version: u32) {
    delete(hub, object);
    hub.run();
    let mut again = at_version(object.clone(), version);
    again["metadata"]["uid"] = format!("again-{version}").into();
    hub.apply(&again);
}

fn made(hub: &Hub, object: &Value) -> [u32; 3] {
    FLEET.map(|cluster| hub.members[cluster].made[&key(object)])
}

fn undo(hub: &mut Hub, number: u32) {
    hub.edit_release(|spec| spec.undo_to = Some(number));
    hub.run();
}

fn with(mut policy: Value, field: &str, value: Value) -> Value {
    policy[field] = value;
    policy
}

/// `a` soaks for 30 minutes, and the rest need no approval.
fn soaking() -> Value {
    let mut policy = staged("RollBack");
    let canary = with(stage("canary", &["a"]), "soak", "30m".into());
    policy["towline"]["rollout"]["stages"] = json!([canary]);
    policy
}

/// `own` has `web` and `other` has a DaemonSet, and both name `conf`.
fn sharing(stages_of_other: Value) -> Hub {
    let mut hub = released(&[web()], staged("Halt"));
    let reader = manifest("apps/v1", "DaemonSet", "reader", pods(1, "conf"));
    hub.apply(&reader);
    for stages in [json!([{"name": "all"}]), stages_of_other] {
        let policy = json!({"propagateDeps": true, "towline": {"rollout": {"stages": stages}}});
        hub.govern("other", std::slice::from_ref(&reader), policy);
        hub.release();
    }
    hub
}

/// The claim's deletion reached only the canary, and was rolled back.
fn with_deletion_rolled_back() -> Hub {
    let mut hub = released(&[web(), claim()], staged("RollBack"));
    edit(&mut hub, &[broken(web())], 2);
    delete(&mut hub, &claim());
    hub.release();
    hub.miss_deadline();
    assert_eq!([hub.state(), hub.versions(&claim())], ["2 RolledBack", "111"]);
    hub
}

#[test]
fn replacing_the_policy_does_not_carry_out_a_deletion_that_was_rolled_back() {
    let mut hub = with_deletion_rolled_back();
    hub.delete_policy("own");
    hub.run();
    hub.govern("own", &kinds(), staged("RollBack"));
    hub.run();
    assert_eq!(made(&hub, &claim())[1..], [1, 1]);
}

#[test]
fn a_policy_that_cannot_be_read_deletes_nothing() {
    let mut hub = with_deletion_rolled_back();
    hub.govern("own", &[], json!({}));
    hub.run();
    assert_eq!(hub.versions(&claim()), "111");
}

#[test]
fn a_policy_that_cannot_be_read_lets_no_dependency_through() {
    let mut hub = released(&[web()], staged("Halt"));
    edit(&mut hub, &[config("conf")], 2);
    hub.release();
    hub.govern("own", &[], json!({}));
    hub.run();
    assert_eq!(hub.versions(&config("conf")), "211");
}

#[test]
fn deleting_the_policy_lets_no_dependency_through_that_is_planned_before_its_workload() {
    let mut hub = released(&[web()], staged("Halt"));
    edit(&mut hub, &[config("conf")], 2);
    hub.release();
    hub.delete_policy("own");
    hub.settle_checking(&[key(&config("conf"))], |_, _, _| Ok(())).unwrap();
    hub.run();
    assert_eq!(hub.versions(&config("conf")), "211");
}

#[test]
fn a_lower_count_costs_no_claim_that_the_same_edit_retains() {
    let mut hub = released(&[store_with_claims()], staged("Halt"));
    let mut smaller = at_version(store_with_claims(), 1);
    smaller["spec"]["replicas"] = 1.into();
    smaller["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] = "Retain".into();
    hub.apply(&smaller);
    hub.run();
    let spec = &hub.members["b"].objects[&key(&smaller)]["spec"];
    let retains = spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Retain";
    assert!(retains && spec["replicas"] == 1, "{spec}");
}

#[test]
fn a_claim_that_came_back_unchanged_is_not_deleted_by_a_later_edit() {
    let mut hub = released(&[web(), claim()], staged("Halt"));
    replace(&mut hub, &claim(), 1);
    hub.release();
    edit(&mut hub, &[claim()], 2);
    finish(&mut hub);
    assert_eq!(made(&hub, &claim()), [1, 1, 1]);
}

#[test]
fn a_second_undo_deletes_no_claim_and_runs_no_job_again() {
    let mut hub = released(&[web(), job(), claim()], staged("Halt"));
    for version in [2, 3] {
        replace(&mut hub, &job(), version);
        replace(&mut hub, &claim(), version);
        finish(&mut hub);
    }
    let before = [made(&hub, &job()), made(&hub, &claim())];
    undo(&mut hub, 1);
    undo(&mut hub, 2);
    assert_eq!([made(&hub, &job()), made(&hub, &claim())], before);
}

#[test]
fn a_second_edit_of_a_shared_dependency_does_not_let_the_first_through() {
    let mut hub = sharing(json!([{"name": "all"}]));
    edit(&mut hub, &[config("conf")], 2);
    hub.release();
    assert_eq!([hub.state(), hub.versions(&config("conf"))], ["2 WaitingForApproval", "211"]);
    edit(&mut hub, &[config("conf")], 3);
    hub.run();
    assert_eq!(hub.versions(&config("conf")), "211");
}

#[test]
fn a_release_has_not_succeeded_while_no_cluster_has_its_shared_dependency() {
    let mut hub = sharing(json!([{"name": "all", "approval": true}]));
    edit(&mut hub, &[web(), config("conf")], 2);
    hub.release();
    hub.approve();
    hub.run();
    assert_eq!(hub.versions(&config("conf")), "111");
    assert_ne!(hub.state(), "2 Released", "web is at {}", hub.versions(&web()));
}

#[test]
fn draining_a_canary_that_is_failing_does_not_pass_its_stage() {
    let placement = divided(&[("a", 1), ("b", 1)]);
    let mut hub = released(&[web()], with(staged("RollBack"), "placement", placement.clone()));
    hub.govern("own", &kinds(), with(soaking(), "placement", placement));
    edit(&mut hub, &[broken(web())], 2);
    hub.release();
    assert_eq!(hub.versions(&web()), "21-");
    hub.set_drained("a", true);
    hub.run();
    assert_eq!(hub.versions(&web()), "-1-", "{}", message(&hub));
}

#[test]
fn deleting_all_that_the_canary_has_still_soaks() {
    let mut hub = released(&[web(), claim()], staged("RollBack"));
    hub.govern("own", &kinds(), soaking());
    delete(&mut hub, &web());
    delete(&mut hub, &claim());
    delete(&mut hub, &config("conf"));
    hub.release();
    assert_eq!(hub.versions(&claim()), "-11", "{}", message(&hub));
}

#[test]
fn undo_brings_back_a_renamed_config_map_that_was_pruned_afterwards() {
    let mut hub = released(&[web()], staged("Halt"));
    let renamed = manifest("apps/v1", "Deployment", "web", pods(4, "conf-2"));
    edit(&mut hub, &[renamed, config("conf-2")], 2);
    finish(&mut hub);
    delete(&mut hub, &config("conf"));
    hub.release();
    undo(&mut hub, 1);
    let versions = [web(), config("conf")].map(|one| hub.versions(&one));
    assert_eq!(versions, ["111", "111"], "{}", message(&hub));
}

#[test]
fn a_rollback_returns_a_copy_that_waits_for_its_replacement() {
    let placed = |clusters: &[&str]| with(staged("RollBack"), "placement", on(clusters));
    let mut hub = released(&[web()], placed(&["a", "b"]));
    edit(&mut hub, &[broken(web()), config("conf")], 2);
    hub.release();
    hub.member("c").is_broken = true;
    hub.govern("own", &kinds(), placed(&["b", "c"]));
    hub.run();
    hub.miss_deadline();
    let versions = [web(), config("conf")].map(|one| hub.versions(&one));
    assert_eq!(hub.state(), "2 RolledBack");
    assert_eq!(versions, ["111", "111"], "{}", message(&hub));
}

#[test]
fn a_cluster_that_comes_back_has_time_to_carry_out_a_deletion() {
    let mut hub = released(&[web(), api()], staged("RollBack"));
    delete(&mut hub, &api());
    hub.run();
    hub.pass(11);
    hub.settle();
    hub.set_silent("a", true);
    hub.wait();
    assert_eq!(hub.state(), "2 Releasing");
    hub.set_silent("a", false);
    hub.run();
    assert_eq!(hub.state(), "2 WaitingForApproval", "{}", message(&hub));
}

#[test]
fn a_cluster_that_missed_the_first_release_gets_it_while_the_second_is_halted() {
    let mut policy = staged("Halt");
    policy["towline"]["rollout"]["stages"] = json!([stage("canary", &["a"])]);
    let suspension = json!({"dispatchingOnClusters": {"clusterNames": ["c"]}});
    let mut hub = released(&[web()], with(policy.clone(), "suspension", suspension));
    edit(&mut hub, &[broken(web())], 2);
    hub.release();
    hub.miss_deadline();
    hub.govern("own", &kinds(), policy);
    hub.run();
    assert_eq!([hub.state(), hub.versions(&web())], ["2 ReleaseHalted", "211"]);
}

#[test]
fn the_object_that_holds_up_the_next_release_is_named() {
    let mut hub = released(&[web()], staged("Halt"));
    edit(&mut hub, &[web(), api()], 2);
    hub.edit_template(&key(&api()), |template| template.too_deep = true);
    hub.release();
    hub.wait();
    let said = format!("{}; {}", message(&hub), hub.status(&key(&web())).common.message(READY));
    assert!(said.contains("shop/api: it is nested too deeply"), "{said}");
}

#[test]
fn a_cluster_that_falls_silent_holds_the_release_and_does_not_fail_it() {
    let mut hub = released(&[web()], staged("RollBack"));
    edit(&mut hub, &[web()], 2);
    hub.release();
    hub.approve();
    hub.settle();
    hub.set_silent("b", true);
    hub.miss_deadline();
    assert_eq!([hub.state(), hub.versions(&web())], ["2 Releasing", "211"], "{}", message(&hub));
}

#[test]
fn a_deletion_costs_no_claim_that_an_earlier_edit_retains() {
    let with_retention = |when_deleted: &str| {
        let mut store = store_with_claims();
        store["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] = when_deleted.into();
        store
    };
    let mut hub = released(&[web(), with_retention("Delete")], staged("Halt"));
    edit(&mut hub, &[with_retention("Retain")], 1);
    hub.release();
    delete(&mut hub, &store_with_claims());
    hub.release();
    hub.approve();
    hub.settle();
    let order = hub.work(&store_with_claims(), "b").spec;
    let runs = &hub.members["b"].objects[&key(&store_with_claims())]["spec"];
    let retention = &runs["persistentVolumeClaimRetentionPolicy"];
    assert_eq!(retention["whenDeleted"], "Delete");
    assert!(matches!(order.action(), Action::Delete { spare_data: true, .. }), "{order:?}");
}

#[test]
fn what_was_only_compared_has_not_passed_the_stages() {
    let mut hub = released(&[web()], staged("RollBack"));
    let mut comparing = staged("RollBack");
    comparing["towline"]["applyStrategy"] = json!({"type": "ReportDiff"});
    hub.govern("own", &kinds(), comparing);
    edit(&mut hub, &[broken(web())], 2);
    hub.release();
    hub.approve();
    hub.run();
    assert_eq!(hub.versions(&web()), "111");
    hub.govern("own", &kinds(), staged("RollBack"));
    hub.run();
    assert_eq!(hub.versions(&web())[1..], *"11", "{}", message(&hub));
}

#[test]
fn replacing_the_policy_beside_a_broader_one_does_not_spread_what_was_rolled_back() {
    let own = || with(staged("RollBack"), "priority", 1.into());
    let mut hub = released(&[web()], own());
    hub.govern("other", &kinds(), json!({"propagateDeps": true}));
    edit(&mut hub, &[broken(web())], 2);
    hub.release();
    hub.miss_deadline();
    assert_eq!(hub.state(), "2 RolledBack");
    hub.delete_policy("own");
    hub.run();
    assert_eq!(hub.versions(&web()), "111");
}

#[test]
fn a_revert_of_a_deletion_that_was_rolled_back_runs_no_job_again() {
    let mut hub = released(&[web(), job()], staged("RollBack"));
    edit(&mut hub, &[broken(web())], 2);
    delete(&mut hub, &job());
    hub.release();
    hub.miss_deadline();
    edit(&mut hub, &[web()], 1);
    let mut again = at_version(job(), 1);
    again["metadata"]["uid"] = "again".into();
    hub.apply(&again);
    finish(&mut hub);
    assert_eq!(made(&hub, &job())[1..], [1, 1]);
}

#[test]
fn a_claim_that_is_restored_after_a_release_deleted_it_stays_where_that_never_arrived() {
    let mut hub = released(&[web(), claim()], staged("Halt"));
    delete(&mut hub, &claim());
    hub.release();
    let mut again = at_version(claim(), 2);
    again["metadata"]["uid"] = "again".into();
    hub.apply(&again);
    finish(&mut hub);
    assert_eq!((hub.versions(&claim()).as_str(), made(&hub, &claim())), ("222", [2, 1, 1]));
}

#[test]
fn what_was_deleted_while_the_policy_was_gone_does_not_come_back_with_it() {
    let mut hub = released(&[web(), api(), job()], staged("Halt"));
    hub.delete_policy("own");
    [api(), job()].iter().for_each(|object| delete(&mut hub, object));
    hub.release();
    edit(&mut hub, &[web()], 2);
    hub.govern("own", &kinds(), staged("Halt"));
    hub.release();
    assert_eq!(
        [hub.state(), hub.holders(&api()), hub.holders(&job())],
        ["2 WaitingForApproval", "", ""]
    );
}

#[test]
fn another_policys_rollback_does_not_turn_an_orphaning_deletion_into_one_that_cascades() {
    let mut hub = with_deletion_rolled_back();
    let reader = manifest("apps/v1", "DaemonSet", "reader", json!({}));
    hub.apply(&at_version(reader.clone(), 1));
    let policy = json!({"towline": {"rollout": {"stages": [{"name": "all"}]}}});
    hub.govern("other", std::slice::from_ref(&reader), policy);
    hub.release();
    hub.edit_template(&key(&reader), |template| template.finalizers.push("orphan".into()));
    replace(&mut hub, &reader, 2);
    hub.run();
    hub.pass(11);
    hub.settle();
    assert_eq!(hub.work(&reader, "a").spec.remove_reason(), Some(RemoveReason::TemplateOrphaned));
}

#[test]
fn what_must_not_run_twice_does_not_start_on_the_last_good_revision_beside_its_old_copy() {
    let mut single = at_version(api(), 1);
    single["spec"]["strategy"] = json!({"type": "Recreate"});
    let rollout = json!({"rollout": {"maxUnavailable": 1}});
    let mut hub = Hub::running(
        &[single.clone()],
        json!({"placement": in_order(&["a", "b"]), "towline": rollout}),
    );
    edit(&mut hub, &[broken(single)], 2);
    hub.run();
    hub.set_drained("a", true);
    hub.wait();
    assert!(hub.work(&api(), "b").spec.suspended);
    assert_eq!(hub.versions(&api()), "2--");
}

#[test]
fn a_divided_job_that_is_created_again_runs_its_own_completions() {
    let with_completions = |completions: i32| {
        manifest("batch/v1", "Job", "run", json!({"parallelism": 3, "completions": completions}))
    };
    let singly = json!({"towline": {"rollout": {"maxUnavailable": 1}}});
    for (policy, completions) in [(staged("Halt"), 3), (staged("Halt"), 9), (singly, 3)] {
        let mut hub = Hub::new(&[with_completions(6)]);
        hub.govern("own", &kinds(), with(policy, "placement", divided(&[])));
        for step in 0..2 {
            if step == 1 {
                replace(&mut hub, &with_completions(completions), 2);
            }
            hub.release();
            if !hub.releases().is_empty() {
                finish(&mut hub);
            }
        }
        let on =
            |cluster| hub.members[cluster].objects[&key(&job())]["spec"]["completions"].clone();
        assert_eq!(json!(FLEET.map(on)), json!([completions / 3; 3].to_vec()));
    }
}

#[test]
fn a_refusal_that_the_releases_own_deletion_may_cure_gets_longer() {
    let mut hub = released(&[web(), service()], staged("RollBack"));
    delete(&mut hub, &service());
    hub.member("a").refuses.insert("Service");
    edit(&mut hub, &[manifest("v1", "Service", "renamed", json!({}))], 2);
    for (seconds, state) in [(0, "2 Releasing"), (20, "2 Releasing"), (20, "2 RolledBack")] {
        hub.pass(seconds);
        hub.release();
        assert_eq!(hub.state(), state);
    }
}

#[test]
fn a_move_does_not_wait_for_a_cluster_whose_release_has_deleted_the_workload() {
    let placed = |clusters| with(staged("Halt"), "placement", on(clusters));
    let mut hub = released(&[web(), api()], placed(&["a", "b"]));
    delete(&mut hub, &api());
    hub.release();
    assert_eq!(hub.versions(&api()), "-1-");
    hub.govern("own", &kinds(), placed(&["a"]));
    hub.run();
    assert_eq!(hub.versions(&api()), "-1-");
    hub.govern("own", &kinds(), placed(&["a", "c"]));
    hub.run();
    assert_eq!([hub.versions(&api()), hub.versions(&web())], ["--1", "1-1"]);
}
