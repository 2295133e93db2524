//! New manifests that the member refuses as immutable.

use super::*;

const FIXED: (&str, &str) = ("spec.x", "Invalid value: 2: field is immutable");

fn recreating(order: &mut Order) {
    order.strategy.get_or_insert_default().recreate = true;
}

fn edit_of(old: &Value) -> Value {
    with(old.clone(), json!({"spec": {"x": 2}}))
}

/// An edit has been refused, and every check that a replacement needs has passed.
fn refused_edit(old: &Value) -> Case {
    apply(&edit_of(old)).after(old).ordered(recreating).and(|case| {
        case.observed.refusal = Some(Refusal::Overwrite(invalid(&[FIXED])));
        (case.observed.claim, case.observed.volume) = (Seen::Absent, Seen::Absent);
        case.observed.dry_run_create = Some(Err(refused(409, "it exists")));
    })
}

fn job() -> Value {
    manifest("batch/v1", "Job", json!({"spec": {"ttlSecondsAfterFinished": 5}}))
}

#[test]
fn an_object_is_replaced_only_if_nothing_else_is_in_the_way() {
    let case = || refused_edit(&config("a"));
    let kept = "read, Refused(\"spec.x is immutable; the object is not replaced, because";
    let also_invalid = invalid(&[FIXED, ("spec.y", "Invalid value: -1: must be positive")]);
    let deleting_claims = json!({"spec": {
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}, "volumeClaimTemplates": [{}],
    }});
    check([
        (case(), "read, delete ours Background"),
        (
            refused_edit(&manifest("apps/v1", "Deployment", json!({}))),
            "read, delete ours Foreground",
        ),
        (
            case().ordered(|order| order.strategy = None),
            "Refused(\"spec.x is immutable; set whenImmutable: Recreate",
        ),
        (
            case().and(|case| case.observed.refusal = Some(Refusal::Overwrite(also_invalid))),
            "read, Api",
        ),
        (case().and(|case| case.observed.dry_run_create = None), "read, dry create"),
        (case().and(|case| case.observed.dry_run_create = Some(Err(refused(403, "quota")))), kept),
        (case().and(|case| case.observed.claim = Seen::Unknown), "read, find claim"),
        (case().and(|case| case.observed.claim = Seen::Present(Dependent::default())), kept),
        (refused_edit(&manifest("apps/v1", "StatefulSet", deleting_claims)), kept),
        (case().and(|case| case.observed.is_superseded = true), "read, Conflict"),
        (case().and(unconfirmed), "AwaitingHub"),
        (case().ordered(|order| order.set_intent(Intent::Suspend)), "Suspended"),
        (case().ordered(|order| order.set_intent(Intent::Compare)), "read, dry run, Compared diff"),
    ]);
}

#[test]
fn what_holds_data_or_other_objects_is_never_replaced() {
    let never = |old: Value| {
        (refused_edit(&old), "Refused(\"spec.x is immutable; the object is not replaced")
    };
    check([
        never(manifest("v1", "PersistentVolumeClaim", json!({}))),
        never(cluster_wide("v1", "PersistentVolume", json!({}))),
        never(cluster_wide("v1", "Namespace", json!({}))),
        never(cluster_wide("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({}))),
    ]);
}

#[test]
fn neither_drift_nor_a_takeover_replaces_an_object() {
    let refusing = |case: Case| {
        case.ordered(recreating)
            .and(|case| case.observed.refusal = Some(Refusal::Overwrite(invalid(&[FIXED]))))
    };
    let takeover = apply(&config("a"))
        .member_has(Some(foreign(&config("b"))))
        .and(|case| case.task.tried = true)
        .ordered(|order| order.set_take_over(TakeOver::Always));
    check([
        (refusing(drifted(Intent::Apply)), "read, dry run, Api"),
        (refusing(takeover), "read, Api"),
    ]);
}

#[test]
fn a_job_is_deleted_only_once_a_restart_would_still_create_the_new_one() {
    let saved = |is_saved| refused_edit(&job()).and(|case| case.observed.saved = Some(is_saved));
    check([
        (refused_edit(&job()), "read, save"),
        (saved(false), "read, Refused(\"spec.x is immutable; the object is not replaced"),
        (
            saved(true).ordered(|order| order.was_applied = true),
            "Refused(\"spec.x is immutable; the object is not",
        ),
    ]);

    let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let mut case =
        saved(true).edited(complete).ordered(|order| order.ending = Some(Ending::default()));
    assert_eq!(case.run(), "read, delete ours Foreground");
    case.observed = Observed::default();
    let mut case = case.edited(terminating());
    assert_eq!(case.run(), "read, Applied");
    assert_eq!(case.report().health(), towline_proto::v1::Health::Progressing);
    case.observed = Observed::default();
    let mut case = case.member_has(None).and(unconfirmed);
    assert_eq!(case.run(), "read, create");

    // The new Job is deleted before it has ended. How the old one ended says nothing of it.
    case.observed = Observed::default();
    let deleted =
        case.after(&edit_of(&job())).member_has(None).and(|case| case.task.saw_deletion = true);
    check([(deleted, "read, create as a repair")]);
}

#[test]
fn an_object_that_need_only_exist_is_not_healthy_while_it_is_replaced() {
    let mut case = refused_edit(&config("a")).ordered(|order| order.exists_is_enough = true);
    assert_eq!(case.run(), "read, delete ours Background");
    case.observed.after_delete = Seen::Absent;
    assert!(case.run().ends_with("Applied"));
    assert_eq!(case.report().health(), towline_proto::v1::Health::Progressing);
}

#[test]
fn a_job_whose_replacement_was_withdrawn_in_time_is_not_run_again() {
    let mut case = settled(&job()).and(|case| case.task.state.stored.replacing = true);
    assert_eq!(case.run(), "Applied");
    case.observed = Observed::default();
    check([(case.member_has(None), "read, Applied")]);
}
