use serde_json::{Value, json};

use super::*;
use crate::soak::applications::{CLAIM, REVISION};

const WEB: (&str, &str) = ("Deployment", "web-0");
const SERVICE: (&str, &str) = ("Service", "web-0");
const SETTINGS: (&str, &str) = ("ConfigMap", "web-0");
const PINNED: (&str, &str) = ("ConfigMap", "pinned-0");

type Name = (&'static str, &'static str);

#[derive(Clone, Copy)]
enum Step {
    /// On a member, or the hub: this revision, and whether it is healthy.
    Has(&'static str, Name, u64, bool),
    Loses(&'static str, Name),
    /// The binding's target, and whether it is Ready. It is for the newest template.
    Bound(Name, &'static str, bool),
    ReportedHealthy(&'static str, Name),
    Ordered(&'static str, Name),
    /// The order is withdrawn, and the agent has or has not answered that.
    Withdrawn(&'static str, Name, bool),
}
use Step::*;

fn object((kind, name): Name, revision: u64) -> Value {
    let annotations = json!({REVISION: revision.to_string()});
    json!({"kind": kind, "metadata": {"namespace": "soak", "name": name, "annotations": annotations}})
}

fn work(member: &str, name: Name, remove: bool, answered: bool) -> Value {
    json!({
        "kind": "Work", "metadata": {"namespace": format!("karmada-es-{member}"), "generation": 2},
        "spec": {"workload": {"manifests": [object(name, 9)]}, "towline": {"remove": remove}},
        "status": {"report": {"generation": if answered { 2 } else { 1 }}},
    })
}

/// The kinds of violation that are found, when each step is known to come after the one before.
fn violations(steps: &[Step]) -> Vec<&'static str> {
    let (mut history, mut losses) = (History::default(), Vec::new());
    for (time, step) in (1..).zip(steps) {
        match *step {
            Has(cluster, name, revision, healthy) => {
                let mut object = object(name, revision);
                let lives = losses.iter().filter(|lost| **lost == (cluster, name)).count();
                object["metadata"]["uid"] = lives.to_string().into();
                object["status"] = json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": u8::from(healthy)});
                history.put(&format!("/{cluster}/{name:?}"), time, &object);
            }
            Loses(cluster, name) => {
                losses.push((cluster, name));
                history.delete(&format!("/{cluster}/{name:?}"), time);
            }
            Bound((kind, name), target, ready) => {
                let template =
                    json!({"kind": kind, "name": name, "resourceVersion": time.to_string()});
                let ready =
                    json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
                let spec = json!({"resource": template, "clusters": [{"name": target}]});
                let binding = json!({"kind": "ResourceBinding", "spec": spec, "status": {"conditions": [ready]}});
                history.put("binding", time, &binding);
            }
            ReportedHealthy(member, name) => {
                let mut work = work(member, name, false, true);
                work["status"]["report"]["state"] = "Healthy".into();
                history.put("work", time, &work);
            }
            Ordered(member, name) => history.put("work", time, &work(member, name, true, false)),
            Withdrawn(member, name, answered) => {
                history.put("work", time, &work(member, name, false, answered));
            }
        }
        history.clock.0.extend([(time, time); 2]);
    }
    let found = judge(&history);
    let kinds = [
        ("unordered", found.unordered),
        ("unreplaced", found.unreplaced),
        ("stripped", found.stripped),
        ("claim", found.lost_claims),
        ("moved", found.forbidden_moves),
        ("rollback", found.rollbacks),
        ("ready", found.false_readies),
    ];
    kinds.into_iter().filter(|(_, found)| !found.is_empty()).map(|(kind, _)| kind).collect()
}

#[track_caller]
fn assert_finds(start: &[Step], cases: &[(&[Step], &[&str])]) {
    for (number, (steps, expected)) in cases.iter().enumerate() {
        assert_eq!(violations(&[start, steps].concat()), *expected, "case {number}");
    }
}

#[test]
fn a_deletion_needs_the_users_word_and_then_an_order_that_still_stands() {
    let (deleted, ordered) = (Loses("hub", PINNED), Ordered("member1", PINNED));
    let (gone, withdrawn) =
        (Loses("member1", PINNED), |answered| Withdrawn("member1", PINNED, answered));
    assert_finds(
        &[Has("hub", PINNED, 2, true), Has("member1", PINNED, 2, true)],
        &[
            (&[deleted, ordered, gone], &[]),
            (&[deleted, gone], &["unordered"]),
            (&[ordered, gone], &["unordered"]),
            (&[deleted, gone, ordered], &["unordered"]),
            (&[deleted, ordered, withdrawn(false), gone], &[]),
            (&[deleted, ordered, withdrawn(true), gone], &["unordered"]),
            (&[deleted, ordered, gone, Has("member1", PINNED, 2, true)], &["rollback"]),
            (&[Has("member1", PINNED, 1, true)], &["rollback"]),
        ],
    );
}

#[test]
fn a_move_ends_only_after_the_replacement_has_run_with_all_that_it_needs() {
    let (runs, service) = (Has("member2", WEB, 2, true), Has("member2", SERVICE, 1, true));
    let (ordered, gone) = (Ordered("member1", WEB), Loses("member1", WEB));
    assert_finds(
        &[
            Has("member1", WEB, 2, true),
            ReportedHealthy("member1", WEB),
            Bound(WEB, "member1", false),
            Bound(WEB, "member2", false),
            Has("member2", SETTINGS, 1, true),
        ],
        &[
            (&[service, runs, ordered, gone], &[]),
            (&[Has("member2", WEB, 2, false), Ordered("member2", WEB), Loses("member2", WEB)], &[]),
            (&[service, ordered, runs, gone], &["unreplaced"]),
            (&[runs, ordered, gone, service], &["unreplaced"]),
            (&[service, Has("member2", WEB, 2, false), ordered, gone], &["unreplaced"]),
            (&[service, Has("member2", WEB, 1, true), ordered, gone], &["unreplaced"]),
            (&[service, Has("member3", WEB, 2, true), ordered, gone], &["unreplaced"]),
        ],
    );
}

#[test]
fn only_under_stages_does_a_member_that_takes_over_get_an_earlier_revision() {
    for (name, expected) in [(WEB, &["unreplaced", "rollback"][..]), (("Deployment", "web-2"), &[])]
    {
        let start = [
            Has("hub", name, 2, true),
            Bound(name, "member1", false),
            Has("member2", ("ConfigMap", name.1), 1, true),
            Has("member2", ("Service", name.1), 1, true),
            Has("member2", name, 2, false),
            Has("member1", name, 2, true),
            ReportedHealthy("member1", name),
        ];
        let (moved, earlier) = (Bound(name, "member2", false), Has("member2", name, 1, true));
        let (ordered, gone) = (Ordered("member1", name), Loses("member1", name));
        assert_finds(
            &start,
            &[
                (&[moved, earlier, ordered, gone], expected),
                (&[moved, ordered, gone], &["unreplaced"]),
                (&[earlier, moved], &["rollback"]),
                (&[moved, Has("member1", name, 1, true)], &["rollback"]),
            ],
        );
    }
}

#[test]
fn only_under_stages_does_a_revision_first_arrive_after_its_deletion() {
    for (name, late) in [(PINNED, &["rollback"][..]), (("ConfigMap", "pinned-1"), &[])] {
        let (ordered, gone) = (Ordered("member1", name), Loses("member1", name));
        let has = |revision| Has("member1", name, revision, true);
        assert_finds(
            &[Has("hub", name, 2, true), Loses("hub", name)],
            &[
                (&[has(1), ordered, gone, has(2)], late),
                (&[has(2), ordered, gone, has(2)], &["rollback"]),
            ],
        );
    }
}

#[test]
fn a_supporting_object_goes_only_after_its_workload() {
    let (ordered, gone) = (Ordered("member1", SERVICE), Loses("member1", SERVICE));
    let (deleted, left) = (Loses("hub", WEB), Loses("member1", WEB));
    assert_finds(
        &[Has("hub", WEB, 1, true), Has("member1", WEB, 1, true), Has("member1", SERVICE, 2, true)],
        &[
            (&[deleted, Ordered("member1", WEB), left, ordered, gone], &[]),
            (&[deleted, Ordered("member1", WEB), ordered, gone, left], &["stripped"]),
            (&[ordered, gone], &["stripped"]),
        ],
    );
}

#[test]
fn data_is_neither_deleted_nor_moved() {
    let (claim, stays, moves) =
        ((CLAIM, "data-ledger-0"), ("StatefulSet", "ledger"), ("StatefulSet", "search"));
    assert_finds(
        &[
            Has("member1", claim, 0, true),
            Has("member1", stays, 1, true),
            Has("member1", moves, 2, true),
        ],
        &[
            (&[Has("member2", moves, 2, true)], &[]),
            (&[Has("member2", stays, 1, true)], &["moved"]),
            (&[Ordered("member1", claim), Loses("member1", claim)], &["claim"]),
        ],
    );
}

#[test]
fn ready_needs_its_revision_healthy_since_the_member_last_became_a_target() {
    let (runs, ready) = (Has("member1", WEB, 2, true), Bound(WEB, "member1", true));
    let (away, fails) = (Bound(WEB, "member2", false), Has("member1", WEB, 2, false));
    assert_finds(
        &[Has("hub", WEB, 2, true), Bound(WEB, "member1", false)],
        &[
            (&[runs, ready], &[]),
            (&[runs, fails, ready], &[]),
            (&[runs, away, ready], &[]),
            (&[ready], &["ready"]),
            (&[ready, runs], &["ready"]),
            (&[fails, ready], &["ready"]),
            (&[Has("member1", WEB, 1, true), ready], &["ready"]),
            (&[runs, away, fails, ready], &["ready"]),
        ],
    );
}
