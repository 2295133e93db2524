//! Which reports are looked into, and what they then say.

use tokio::time::Instant;
use towline_proto::v1::{Health, ObjectId, Outcome, Report};

use super::*;
use crate::cause::suspect::{Sighting, Suspect};

fn id(group: &str, kind: &str) -> ObjectId {
    ObjectId {
        group: group.into(),
        kind: kind.into(),
        namespace: "shop".into(),
        name: "web".into(),
    }
}

fn seen(id: &ObjectId) -> Sighting<'_> {
    Sighting { id, uid: "app", manifest: "1", is_settling: false, stored: None }
}

fn progressing(message: &str, available: i32, second: i64) -> Report {
    let condition = json!({"type": "Available", "lastTransitionTime": at(second)});
    Report {
        outcome: Outcome::Applied.into(),
        health: Health::Progressing.into(),
        message: message.into(),
        status: json!({"availableReplicas": available, "conditions": [condition]})
            .to_string()
            .into(),
        ..Report::default()
    }
}

/// The report as it is sent.
fn pass(suspect: &mut Option<Suspect>, seen: &Sighting, mut report: Report) -> Report {
    *suspect = Suspect::after(suspect.take(), seen, &report, Instant::now());
    if let Some(suspect) = suspect {
        suspect.explain(&mut report, seen.is_settling);
    }
    report
}

fn review(suspect: &mut Option<Suspect>, objects: &[Value]) -> bool {
    suspect.as_mut().unwrap().review(&evidence(objects).findings(at(3600)))
}

fn crashing(id: &ObjectId) -> Option<Suspect> {
    let mut suspect = None;
    pass(&mut suspect, &seen(id), progressing("0 of 1", 0, 1));
    assert!(review(&mut suspect, &[pod(backing_off(2, ended("Error", 1)))]));
    suspect
}

#[test]
fn only_an_applied_workload_that_is_not_healthy_is_looked_into() {
    let (workload, service) = (id("apps", "Deployment"), id("", "Service"));
    let report = progressing("", 0, 0);
    let is_looked_into = |seen: &Sighting, report: &Report| {
        Suspect::after(None, seen, report, Instant::now()).is_some()
    };
    assert!(is_looked_into(&seen(&workload), &report));
    assert!(!is_looked_into(&seen(&service), &report));
    assert!(!is_looked_into(&Sighting { is_settling: true, ..seen(&workload) }, &report));
    for other in [
        Report { health: Health::Healthy.into(), ..report.clone() },
        Report { outcome: Outcome::Compared.into(), ..report.clone() },
        Report { status: Vec::new(), ..report },
    ] {
        assert!(!is_looked_into(&seen(&workload), &other));
    }
}

#[test]
fn a_restart_changes_no_report_and_a_new_manifest_is_not_blamed_for_the_old() {
    let id = id("apps", "Deployment");
    let suspect = &mut crashing(&id);
    let first = pass(suspect, &seen(&id), progressing("0 of 1", 0, 1));
    assert_eq!(first.cause, "container web keeps exiting with code 1");
    assert_eq!(first.message, format!("{} (1+ restarts); 0 of 1", first.cause));

    let settling = Sighting { is_settling: true, ..seen(&id) };
    assert_eq!(pass(suspect, &settling, progressing("must stay so", 1, 2)), first);
    assert!(!review(suspect, &[pod(backing_off(3, ended("Error", 1)))]));
    assert_eq!(pass(suspect, &seen(&id), progressing("0 of 1", 0, 3)), first);
    assert!(pass(suspect, &seen(&id), progressing("1 of 2", 1, 4)).message.ends_with("; 1 of 2"));

    let edited = Sighting { manifest: "2", ..seen(&id) };
    assert_eq!(pass(suspect, &edited, progressing("0 of 1", 0, 5)), progressing("0 of 1", 0, 5));
}

#[test]
fn a_job_that_gave_up_keeps_the_cause_of_its_deleted_pods_and_is_watched_no_more() {
    let id = id("batch", "Job");
    let suspect = &mut crashing(&id);
    assert!(review(suspect, &[]));
    let failed =
        Report { ended: true, health: Health::Failed.into(), ..progressing("failed", 0, 2) };
    pass(suspect, &seen(&id), failed.clone());
    assert!(review(suspect, &[]));
    let report = pass(suspect, &seen(&id), failed);
    assert_eq!(report.message, "container web keeps exiting with code 1 (1+ restarts); failed");
    assert!(suspect.as_ref().unwrap().is_closed);
}

#[test]
fn a_restarted_agent_reports_the_stored_cause_until_it_has_looked_again() {
    let id = id("apps", "Deployment");
    let mut running = crashing(&id);
    let before = pass(&mut running, &seen(&id), progressing("0 of 1", 0, 1));
    let stored = running.unwrap().to_store();
    let restarted = Sighting { stored: stored.as_ref(), ..seen(&id) };
    let mut suspect = None;
    assert_eq!(pass(&mut suspect, &restarted, progressing("0 of 1", 0, 1)), before);
    assert!(review(&mut suspect, &[]));
    assert_eq!(pass(&mut suspect, &restarted, progressing("0 of 1", 0, 1)).cause, "");

    let edited = Sighting { manifest: "2", ..restarted };
    assert_eq!(pass(&mut None, &edited, progressing("0 of 1", 0, 1)).cause, "");
}
