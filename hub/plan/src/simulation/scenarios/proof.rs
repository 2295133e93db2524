//! A replacement proves itself.

use serde_json::json;
use towline_api::keys::{HEALTH, RETAIN_REPLICAS};
use towline_api::status::READY;

use super::{job, placing, with_dependencies};
use crate::simulation::hub::*;
use crate::testing::{divided, on};

#[test]
fn a_move_is_not_done_while_the_member_refuses_what_the_workload_needs() {
    for (selected, kind) in [(vec![web()], "ConfigMap"), (vec![web(), service()], "Service")] {
        let mut hub = Hub::running(&selected, with_dependencies(on(&["a"])));
        hub.apply(&config("conf"));
        hub.member("b").refuses.insert(kind);
        hub.govern("own", &selected, with_dependencies(on(&["b"])));
        hub.wait();
        assert_eq!(hub.holders(&web()), "a:4 b:4");
        assert_eq!(hub.reason(&web(), READY), "DependencyNotReady");
        hub.member("b").refuses.clear();
        hub.run();
        assert_eq!([hub.holders(&web()), hub.holders(&config("conf"))], ["b:4", "b"]);
    }
}

#[test]
fn a_move_is_not_done_while_a_dependency_that_is_only_compared_is_missing() {
    let mut hub = Hub::running(&[web()], with_dependencies(on(&["a"])));
    hub.apply(&config("conf"));
    hub.run();
    let comparing = json!({"applyStrategy": {"type": "ReportDiff"}});
    hub.govern("conf", &[config("conf")], json!({"placement": on(&["a"]), "towline": comparing}));
    hub.run();
    assert_eq!(hub.reason(&web(), READY), "Ready");
    hub.govern("own", &[web()], with_dependencies(on(&["b"])));
    hub.wait();
    assert_eq!(hub.holders(&web()), "a:4 b:4");
    assert_eq!(hub.reason(&web(), READY), "DependencyNotReady");
}

#[test]
fn a_bad_revision_travels_neither_with_a_drain_nor_with_a_direct_purge() {
    let application =
        json!({"purgeMode": "Directly", "decisionConditions": {"tolerationSeconds": 10}});
    for failover in [json!(null), json!({"application": application})] {
        let mut policy = with_dependencies(divided(&[]));
        policy["towline"] = json!({"rollout": {"maxUnavailable": 1}});
        policy["failover"] = if failover.is_null() { json!({}) } else { failover.clone() };
        let mut hub = Hub::running(&[web()], policy);
        let mut broken = web();
        broken["spec"]["broken"] = true.into();
        hub.apply(&broken);
        hub.run();
        hub.set_drained("a", failover.is_null());
        for _ in 0..4 {
            hub.wait();
            for cluster in ["b", "c"] {
                let spec = &hub.members[cluster].objects[&key(&web())]["spec"];
                assert_eq!((&spec["broken"], &spec["replicas"]), (&json!(null), &json!(2)));
            }
        }
        let status = hub.status(&key(&web()));
        let until = if failover.is_null() { "until a is Ready" } else { "that failed on a" };
        assert!(status.common.message(READY).contains(until), "{status:?}");

        broken["spec"]["broken"] = false.into();
        hub.apply(&broken);
        hub.wait();
        hub.wait();
        assert_eq!(hub.holders(&web()), "b:2 c:2");
        assert_eq!(hub.reason(&web(), READY), "Ready");
    }
}

#[test]
fn a_job_or_a_custom_resource_that_nothing_acts_on_replaces_nothing() {
    for workload in [job(), database()] {
        let workloads = std::slice::from_ref(&workload);
        let mut hub = Hub::running(workloads, placing(on(&["a"])));
        hub.member("b").is_broken = true;
        hub.govern("own", workloads, placing(on(&["b"])));
        hub.wait();
        assert_eq!(hub.reason(&workload, READY), "Unhealthy");
        assert!(!hub.work(&workload, "a").spec.is_removal());
    }
    let (mut hub, mut declared) = (Hub::new(&[database()]), database());
    hub.member("a").is_broken = true;
    hub.govern("own", &[database()], placing(on(&["a"])));
    hub.run();
    assert!(
        hub.status(&key(&declared)).common.message(READY).contains("towline.dev/health: exists")
    );
    declared["metadata"]["annotations"] = json!({HEALTH: "exists"});
    hub.apply(&declared);
    hub.run();
    assert_eq!(hub.reason(&declared, READY), "Ready");
}

#[test]
fn a_share_counts_as_taken_over_only_when_its_replicas_run() {
    let mut retained = web();
    retained["metadata"]["labels"] = json!({RETAIN_REPLICAS: "true"});
    let mut hub = Hub::running(&[retained], placing(divided(&[("a", 1), ("b", 1)])));
    hub.set_silent("a", true);
    hub.pass(1000);
    hub.settle();
    hub.act("b");
    let mut work = hub.work(&web(), "b");
    work.observed_mut().status = Some(json!({"readyReplicas": 2}).into());
    hub.stored.set_work(work.into());
    hub.settle();
    assert!(!hub.work(&web(), "a").spec.is_removal());
    assert!(hub.status(&key(&web())).common.message(READY).contains("runs 2 of the 4 replicas"));
    hub.run();
    assert!(hub.work(&web(), "a").spec.is_removal());
}

#[test]
fn a_status_that_reports_failure_counts() {
    let hub = Hub::running(&[database()], placing(on(&["a"])));
    let work = &hub.work(&database(), "a");
    let condition = |kind, status| json!({"type": kind, "status": status});
    for (status, has_failed) in [
        (json!({"phase": "Failed"}), true),
        (json!({"conditions": [condition("Available", "False")]}), true),
        (json!({"conditions": [condition("Failed", "True"), condition("Ready", "True")]}), false),
        (json!({"phase": "Running"}), false),
    ] {
        let mut work = work.clone();
        work.observed_mut().status = Some(status.into());
        let judged = crate::status::work::work_status(&work, Default::default(), hub.clock.now);
        assert_eq!(judged.common.is_true(READY, work.generation()), !has_failed);
    }
}
