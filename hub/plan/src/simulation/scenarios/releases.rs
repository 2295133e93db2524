//! A policy with stages: its gates, its failures and its way back.

use serde_json::{Value, json};
use towline_api::overrides::OverridePolicy;
use towline_api::release::ChangeKind;
use towline_api::status::READY;

use super::{delete, job};
use crate::simulation::hub::*;
use crate::simulation::releasing::stage;
use crate::testing::{at, divided, object, on, traits};

pub(super) fn at_version(mut object: Value, version: u32) -> Value {
    object["spec"]["version"] = version.into();
    object
}

pub(super) fn broken(mut object: Value) -> Value {
    object["spec"]["broken"] = true.into();
    object
}

pub(super) fn api() -> Value {
    manifest("apps/v1", "Deployment", "api", json!({"replicas": 2}))
}

pub(super) fn claim() -> Value {
    manifest("v1", "PersistentVolumeClaim", "data", json!({}))
}

pub(super) fn kinds() -> Vec<Value> {
    vec![web(), service(), job(), claim(), store_with_claims()]
}

/// `a` is the canary, `b` needs an approval, and `c` goes last.
pub(super) fn staged(on_failure: &str) -> Value {
    let mut second = stage("second", &["b"]);
    second["approval"] = true.into();
    let rollout = json!({"stages": [stage("canary", &["a"]), second], "onFailure": on_failure});
    json!({"propagateDeps": true, "towline": {"rollout": rollout}})
}

pub(super) fn finish(hub: &mut Hub) {
    hub.release();
    hub.approve();
    hub.run();
    assert!(hub.state().ends_with("Released"), "{:?}", hub.latest().status);
}

/// Release 1 has these objects and the ConfigMap that `web` names, all at version 1.
pub(super) fn released(objects: &[Value], policy: Value) -> Hub {
    let objects = objects.iter().cloned().chain([config("conf")]);
    let mut hub = Hub::new(&objects.map(|object| at_version(object, 1)).collect::<Vec<_>>());
    hub.govern("own", &kinds(), policy);
    finish(&mut hub);
    hub
}

pub(super) fn edit(hub: &mut Hub, objects: &[Value], version: u32) {
    objects.iter().for_each(|object| hub.apply(&at_version(object.clone(), version)));
}

pub(super) fn message(hub: &Hub) -> String {
    hub.latest().status.common.message(READY).into()
}

#[test]
fn edits_that_are_close_together_make_one_release_which_each_cluster_gets_whole() {
    let mut hub = released(&[web(), api()], staged("Halt"));
    for object in [web(), config("conf"), service()] {
        edit(&mut hub, &[object], 2);
        hub.run();
        hub.pass(4);
        hub.run();
    }
    delete(&mut hub, &api());
    hub.run();
    let all = |hub: &Hub| [web(), config("conf"), service(), api()].map(|one| hub.versions(&one));
    assert_eq!(all(&hub), ["111", "111", "---", "111"]);
    assert!(hub.latest().status.outdated);
    assert_eq!(hub.reason(&web(), READY), "WaitingForRelease");

    hub.release();
    assert_eq!(all(&hub), ["211", "211", "2--", "-11"]);
    assert_eq!(
        (hub.state(), hub.reason(&web(), READY)),
        ("2 WaitingForApproval".into(), "WaitingForApproval".into())
    );
    let changes: Vec<_> = hub.latest().spec.changes.iter().map(|one| one.change).collect();
    use ChangeKind::{Added, Changed, Deleted};
    assert_eq!(changes, [Changed, Added, Deleted, Changed]);

    hub.approve();
    hub.run();
    assert_eq!(all(&hub), ["222", "222", "222", "---"]);
    assert_eq!((hub.state(), hub.reason(&web(), READY)), ("2 Released".into(), "Ready".into()));
    assert!(hub.stored.bindings().of(&key(&api())).is_none());
}

#[test]
fn counts_and_helms_hooks_pass_the_gates_at_once() {
    let mut hub = released(&[web()], staged("Halt"));
    let mut next = at_version(web(), 2);
    hub.apply(&next);
    hub.release();
    next["spec"]["replicas"] = 7.into();
    let mut hook = job();
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-upgrade"});
    hub.apply(&next);
    hub.apply(&hook);
    hub.run();
    assert_eq!(
        [hub.holders(&web()), hub.versions(&web()), hub.holders(&hook)],
        ["a:7 b:7 c:7", "211", "a b c"]
    );
    delete(&mut hub, &hook);
    hub.run();
    assert_eq!(hub.holders(&hook), "");
    hub.release();
    assert_eq!(hub.state(), "2 WaitingForApproval");
}

#[test]
fn calling_a_deployment_a_hook_opens_no_gate() {
    let mut hub = released(&[web()], staged("Halt"));
    let mut posing = web();
    posing["metadata"]["annotations"] = json!({"helm.sh/hook": "post-upgrade"});
    edit(&mut hub, &[posing], 2);
    hub.release();
    assert_eq!(hub.versions(&web()), "211");
}

#[test]
fn an_approval_counts_for_one_release_and_outlives_its_object() {
    let mut hub = released(&[web()], staged("Halt"));
    hub.member("b").is_broken = true;
    edit(&mut hub, &[web()], 2);
    hub.release();
    let approval = hub.approve().unwrap();
    hub.run();
    hub.stored.remove_approval(&approval);
    hub.restart();
    hub.run();
    assert_eq!(
        (hub.versions(&web()).as_str(), hub.latest().status.stages[1].approved_by.as_str()),
        ("221", "lead")
    );

    hub.member("b").is_broken = false;
    hub.set_silent("b", true);
    edit(&mut hub, &[web()], 3);
    hub.release();
    hub.set_silent("b", false);
    hub.run();
    assert_eq!((hub.versions(&web()), hub.state()), ("321".into(), "3 WaitingForApproval".into()));
    assert_eq!(format!("{:?}", hub.releases()[1].status.state), "Superseded");
}

#[test]
fn a_pause_outlasts_an_approval_a_restart_and_a_newer_release() {
    let mut hub = released(&[web()], staged("Halt"));
    edit(&mut hub, &[web()], 2);
    hub.release();
    hub.edit_release(|spec| spec.paused = true);
    assert!(hub.approve().is_some());
    hub.restart();
    hub.release();
    assert_eq!([hub.versions(&web()), hub.state()], ["211", "2 ReleasePaused"]);

    edit(&mut hub, &[web()], 3);
    hub.release();
    assert_eq!([hub.versions(&web()), hub.state()], ["211", "3 ReleasePaused"]);

    hub.edit_release(|spec| spec.paused = false);
    finish(&mut hub);
    assert_eq!(hub.versions(&web()), "333");
}

#[test]
fn a_soak_starts_again_after_trouble_and_a_window_holds_each_cluster_by_its_own_zone() {
    let mut canary = stage("canary", &["a"]);
    canary["soak"] = "30m".into();
    let window = json!({"schedule": "0 1 * * *", "duration": "1h", "timeZoneLabel": "zone"});
    let mut hub = released(&[web()], staged("Halt"));
    let stages = json!([canary, {"name": "night", "window": window, "maxUnavailable": 2}]);
    hub.govern(
        "own",
        &kinds(),
        json!({"propagateDeps": true, "towline": {"rollout": {"stages": stages}}}),
    );
    hub.edit_fleet(|fleet| {
        drop(traits(fleet, "b").labels.insert("zone".into(), "Asia.Tokyo".into()))
    });
    edit(&mut hub, &[web()], 2);
    hub.release();
    for is_broken in [true, false] {
        hub.pass(1000);
        hub.member("a").is_broken = is_broken;
        hub.act("a");
        hub.run();
    }
    hub.wait();
    assert_eq!(hub.state(), "2 Soaking");
    hub.wait();
    assert_eq!(hub.state(), "2 ReleaseBlocked");
    assert!(message(&hub).contains("c: ") && message(&hub).contains("zone"), "{}", message(&hub));

    hub.edit_fleet(|fleet| drop(traits(fleet, "c").labels.insert("zone".into(), "UTC".into())));
    hub.pass(4 * 3600);
    hub.run();
    assert_eq!(message(&hub), "stage night: its next window opens at 1970-01-01T16:00:00Z, for b");
    hub.clock.now = at(16 * 3600);
    hub.run();
    assert_eq!(hub.versions(&web()), "221");
    hub.clock.now = at(25 * 3600);
    hub.run();
    assert_eq!((hub.versions(&web()), hub.state()), ("222".into(), "2 Released".into()));
}

#[test]
fn a_failed_release_is_rolled_back_whole_and_stays_away_until_it_is_retried() {
    let old = manifest("apps/v1", "Deployment", "old", json!({"replicas": 1}));
    let mut hub = released(&[web(), api(), old.clone()], staged("RollBack"));
    let before = hub.members["a"].objects.clone();
    edit(&mut hub, &[web(), broken(api()), config("conf"), service()], 2);
    delete(&mut hub, &old);
    hub.release();
    assert_eq!(
        [hub.versions(&web()), hub.versions(&old), hub.state()],
        ["211", "-11", "2 Releasing"]
    );

    hub.miss_deadline();
    assert_eq!(hub.members["a"].objects, before);
    assert_eq!((hub.state(), hub.latest().status.returning), ("2 RolledBack".into(), 0));
    let why = hub.status(&key(&web())).common.message(READY).to_owned();
    assert!(
        why.contains("release 2 was rolled back to release 1: a: Deployment shop/api"),
        "{why}"
    );
    assert_eq!(hub.reason(&web(), READY), "RolledBack");

    hub.lose_binding(&key(&web()));
    hub.lose_work(&key(&api()), "a");
    hub.restart();
    hub.wait();
    assert_eq!((&hub.members["a"].objects, hub.state()), (&before, "2 RolledBack".into()));

    hub.edit_release(|spec| spec.retry = true);
    hub.run();
    assert_eq!([hub.versions(&web()), hub.state()], ["211", "3 Releasing"]);
}

#[test]
fn a_refusal_halts_it_and_a_revert_needs_no_approval() {
    let mut hub = released(&[web()], staged("Halt"));
    hub.member("a").refuses.insert("Service");
    edit(&mut hub, &[web(), service()], 2);
    hub.release();
    assert_eq!(hub.state(), "2 Releasing");
    hub.release();
    hub.member("a").refuses.clear();
    hub.run();
    assert_eq!(
        [hub.state(), hub.versions(&web()), hub.reason(&web(), READY)],
        ["2 ReleaseHalted", "211", "ReleaseHalted"]
    );

    edit(&mut hub, &[web()], 1);
    delete(&mut hub, &service());
    hub.release();
    assert_eq!(
        [hub.state(), hub.versions(&web()), hub.holders(&service())],
        ["3 Released", "111", ""]
    );
}

#[test]
fn a_rollback_deletes_no_claim_and_runs_no_job_again() {
    let first = manifest("batch/v1", "Job", "migrate-1", json!({}));
    let mut hub = released(&[web(), job(), first.clone()], staged("RollBack"));
    delete(&mut hub, &first);
    delete(&mut hub, &job());
    hub.run();
    let mut again = at_version(job(), 2);
    again["metadata"]["uid"] = "again".into();
    hub.apply(&again);
    edit(&mut hub, &[broken(web()), claim(), store_with_claims()], 2);
    hub.release();
    let made = hub.members["a"].made.clone();
    assert_eq!((made[&key(&job())], hub.versions(&first).as_str()), (2, "-11"));

    hub.miss_deadline();
    assert_eq!(
        [hub.state(), hub.versions(&web()), hub.versions(&claim())],
        ["2 RolledBack", "111", "2--"]
    );
    assert_eq!(hub.members["a"].made, made);
    assert!(hub.members["a"].claims.contains(&key(&store_with_claims())));
    assert_eq!(hub.latest().status.returning, 0);
}

#[test]
fn a_rollback_keeps_a_claim_that_was_made_again_after_its_deletion_was_released() {
    let mut hub = released(&[web(), claim()], staged("RollBack"));
    delete(&mut hub, &claim());
    finish(&mut hub);
    edit(&mut hub, &[broken(web()), claim()], 3);
    hub.release();
    hub.miss_deadline();
    assert_eq!([hub.state(), hub.versions(&claim())], ["3 RolledBack", "3--"]);
}

#[test]
fn undo_brings_back_what_a_finished_release_deleted_and_goes_only_to_a_good_release() {
    let mut hub = released(&[web(), api()], staged("Halt"));
    let before = hub.members["c"].objects.clone();
    edit(&mut hub, &[broken(web())], 2);
    hub.release();
    edit(&mut hub, &[web()], 3);
    delete(&mut hub, &api());
    finish(&mut hub);
    hub.restart();
    hub.edit_release(|spec| spec.undo_to = Some(2));
    hub.run();
    assert_eq!([hub.state(), hub.versions(&web())], ["3 Released", "333"]);

    hub.edit_release(|spec| spec.undo_to = Some(1));
    hub.run();
    assert_eq!((hub.state(), &hub.members["c"].objects), ("3 RolledBack".into(), &before));
    edit(&mut hub, &[web()], 4);
    hub.release();
    assert_eq!((hub.latest().spec.last_good, hub.versions(&api()).as_str()), (Some(1), "-11"));
}

#[test]
fn a_cluster_that_joins_or_takes_over_gets_the_last_good_release() {
    let placed = |placement: Value| {
        let mut policy = staged("Halt");
        policy["placement"] = placement;
        policy
    };
    let mut hub = released(&[web(), api()], placed(divided(&[("a", 1), ("b", 1)])));
    edit(&mut hub, &[broken(web()), config("conf"), service()], 2);
    delete(&mut hub, &api());
    hub.release();
    hub.miss_deadline();
    // The old copy of `api` stays: `a` is to take over from it too, and has deleted it.
    hub.govern("own", &kinds(), placed(divided(&[("a", 1), ("c", 1)])));
    hub.run();
    assert_eq!(
        [web(), config("conf"), api(), service()].map(|one| hub.versions(&one)),
        ["2-1", "2-1", "-11", "2--"]
    );
    assert_eq!([hub.holders(&web()), hub.state()], ["a:2 c:2", "2 ReleaseHalted"]);
}

#[test]
fn a_dark_cluster_is_excused_unless_it_went_dark_with_the_release_or_is_all_of_its_stage() {
    let mut policy = staged("Halt");
    policy["towline"]["maxSilent"] = 1.into();
    policy["towline"]["rollout"]["stages"] = json!([stage("canary", &["a"])]);
    let mut hub = released(&[web()], policy);
    hub.set_silent("a", true);
    edit(&mut hub, &[web()], 2);
    hub.release();
    assert_eq!(hub.versions(&web()), "111");
    assert!(message(&hub).contains("none of its clusters"), "{}", message(&hub));

    hub.set_silent("a", false);
    hub.member("b").is_broken = true;
    hub.run();
    hub.set_silent("b", true);
    hub.run();
    assert_eq!(hub.versions(&web()), "221");
    assert!(message(&hub).contains("b: it fell silent"), "{}", message(&hub));

    hub.member("b").is_broken = false;
    hub.set_silent("b", false);
    hub.set_silent("c", true);
    hub.run();
    assert_eq!(
        (hub.state(), &hub.latest().status.excused),
        ("2 Released".into(), &vec!["c".into()])
    );
    hub.miss_deadline();
    hub.set_silent("c", false);
    hub.run();
    assert_eq!([hub.versions(&web()), message(&hub)], ["222", "it has passed every stage"]);
}

#[test]
fn adding_stages_changes_nothing_and_deleting_a_release_or_the_policy_opens_no_gate() {
    let mut hub = Hub::running(&[at_version(web(), 1)], json!({}));
    hub.govern("own", &kinds(), staged("Halt"));
    hub.run();
    assert_eq!(hub.reason(&web(), READY), "Ready");
    hub.release();
    assert_eq!(hub.state(), "1 Released");

    edit(&mut hub, &[web()], 2);
    finish(&mut hub);
    edit(&mut hub, &[web(), service()], 3);
    hub.release();
    for _ in 0..2 {
        hub.stored.remove_release(&hub.latest());
    }
    hub.run();
    assert_eq!(hub.versions(&web()), "322");
    hub.release();
    assert_eq!([hub.versions(&web()), hub.state()], ["322", "2 WaitingForApproval"]);

    hub.delete_policy("own");
    hub.lose_work(&key(&web()), "b");
    hub.wait();
    assert_eq!([hub.versions(&web()), hub.versions(&service())], ["322", "3--"]);
    hub.govern("own", &kinds(), staged("Halt"));
    hub.release();
    assert_eq!([hub.versions(&web()), hub.state()], ["322", "2 WaitingForApproval"]);
}

#[test]
fn a_deletion_that_waits_in_a_release_outlasts_the_policy_but_not_an_uninstall() {
    let mut hub = released(&[web(), api()], staged("Halt"));
    delete(&mut hub, &api());
    hub.release();
    hub.delete_policy("own");
    hub.wait();
    assert_eq!(hub.versions(&api()), "-11");
    delete(&mut hub, &web());
    hub.release();
    assert_eq!([hub.versions(&api()), hub.versions(&web())], ["---", "---"]);
    assert!(hub.releases().is_empty());
}

#[test]
fn a_template_that_is_lost_is_not_deleted_by_a_release() {
    let mut hub = released(&[web(), api()], staged("RollBack"));
    hub.lose_template(&key(&api()));
    edit(&mut hub, &[web()], 2);
    finish(&mut hub);
    assert_eq!([hub.versions(&web()), hub.versions(&api())], ["222", "111"]);
}

#[test]
fn an_override_is_part_of_the_release_and_a_cluster_where_it_fails_gets_none_of_it() {
    let mut hub = released(&[web(), api()], staged("RollBack"));
    let step = json!({"path": "/spec/site", "operator": "add", "value": "${cluster.labels.site}"});
    let spec = json!({
        "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}],
        "overrideRules": [{"overriders": {"plaintext": [step]}}],
        "towline": {"substitute": true},
    });
    hub.edit_fleet(|fleet| drop(traits(fleet, "a").labels.insert("site".into(), "one".into())));
    hub.stored.set_override(object::<OverridePolicy>("shop", "sites", spec).into());
    edit(&mut hub, &[api()], 2);
    hub.release();
    hub.approve();
    hub.run();
    let site = |hub: &Hub| hub.members["a"].objects[&key(&web())]["spec"]["site"].clone();
    assert_eq!(
        (site(&hub), hub.versions(&api()), hub.state()),
        ("one".into(), "211".into(), "2 ReleaseBlocked".into())
    );
    assert!(hub.status(&key(&web())).common.message(READY).contains("site"));

    hub.edit_release(|spec| spec.undo_to = Some(1));
    hub.run();
    assert_eq!(site(&hub), Value::Null);
}

#[test]
fn a_shared_dependency_waits_for_the_gates_of_both_policies() {
    let mut hub = released(&[web()], staged("Halt"));
    let reader = manifest("apps/v1", "DaemonSet", "reader", pods(1, "conf"));
    hub.apply(&reader);
    hub.govern(
        "other",
        &[reader],
        json!({"propagateDeps": true, "towline": {"rollout": {"stages": [{"name": "all"}]}}}),
    );
    hub.release();
    edit(&mut hub, &[config("conf")], 2);
    hub.release();
    assert_eq!(hub.versions(&config("conf")), "211");
    hub.approve();
    hub.run();
    assert_eq!(hub.versions(&config("conf")), "222");
}

#[test]
fn history_is_bounded_and_each_manifest_is_stored_once_without_a_secrets_hash() {
    let mut policy = staged("Halt");
    policy["towline"]["rollout"]["historyLimit"] = 2.into();
    policy["placement"] = on(&["a", "b"]);
    let secret = manifest("v1", "Secret", "key", json!({}));
    let mut hub = Hub::new(&[secret.clone(), at_version(web(), 1)]);
    hub.govern("own", &[web(), secret.clone()], policy);
    for version in 1..=4 {
        edit(&mut hub, &[web()], version);
        finish(&mut hub);
    }
    hub.restart();
    let numbers: Vec<_> = hub.releases().iter().map(|release| release.spec.number).collect();
    let stored = |object: &Value| hub.situation(&key(object)).manifests;
    assert_eq!((numbers, stored(&web()).len(), stored(&secret).len()), (vec![3, 4], 2, 1));
    let shown =
        json!([hub.latest().as_ref(), hub.stored.bindings().of(&key(&secret)).unwrap().as_ref()])
            .to_string();
    assert!(shown.contains(&stored(&secret)[0].id));
    assert!(
        !shown.contains(&stored(&secret)[0].digest)
            && !shown.contains(&hub.template(&key(&secret)).full_hash)
    );
}
