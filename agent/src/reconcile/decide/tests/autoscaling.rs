//! Objects that an autoscaler targets.

use super::*;
use crate::ownership::IGNORED_ANNOTATION;

const ORDINARY: Option<Autoscaler> = Some(Autoscaler { scales_to_zero: false, is_watched: true });
const TO_ZERO: Option<Autoscaler> = Some(Autoscaler { scales_to_zero: true, is_watched: true });
const REPAIR: &str = "read, dry run, overwrite as a repair";
const LEFT: &str = "read, dry run, Applied";

fn workload(replicas: i32) -> Value {
    manifest("apps/v1", "Deployment", json!({"spec": {"replicas": replicas}}))
}

fn scaled(from: i32, to: i32, autoscaler: Option<Autoscaler>) -> Case {
    let case = settled(&workload(from)).edited(json!({"spec": {"replicas": to}}));
    case.and(|case| case.autoscaler = autoscaler)
}

/// The spec that the pass writes.
fn written(mut case: Case) -> Value {
    case.run();
    let Some(Step::Write { write: Write::Overwrite(overwrite), .. }) = case.last else {
        panic!("the pass does not overwrite")
    };
    overwrite.body["spec"].clone()
}

#[test]
fn a_count_is_drift_unless_an_autoscaler_that_is_switched_on_has_set_it() {
    check([
        (scaled(1, 3, None), REPAIR),
        (scaled(1, 3, ORDINARY), LEFT),
        (scaled(5, 3, ORDINARY).and(unconfirmed), LEFT),
        (scaled(1, 0, ORDINARY), REPAIR),
        (scaled(0, 3, ORDINARY), REPAIR),
        (scaled(1, 0, TO_ZERO), LEFT),
        (scaled(0, 3, TO_ZERO), LEFT),
    ]);
}

#[test]
fn an_edit_keeps_the_autoscalers_count_unless_it_stops_or_starts_the_workload() {
    for (has, wanted, expected) in [(3, 2, 3), (3, 0, 0), (0, 2, 2)] {
        let edit = scaled(1, has, ORDINARY)
            .ordered(|next| *next = order(Intent::Apply, &workload(wanted)));
        assert_eq!(written(edit)["replicas"], expected);
    }
}

#[test]
fn a_custom_resource_has_its_count_where_it_was_scaled() {
    let database = |size, image| {
        manifest("db.io/v1", "Database", json!({"spec": {"pool": {"size": size}, "image": image}}))
    };
    let fields = json!({"f:spec": {"f:pool": {"f:size": {}}}});
    let scaler =
        json!({"manager": "kube-controller-manager", "subresource": "scale", "fieldsV1": fields});
    let edit = apply(&database(1, "new"))
        .after(&database(1, "old"))
        .edited(json!({"spec": {"pool": {"size": 4}}, "metadata": {"managedFields": [scaler]}}))
        .and(|case| case.autoscaler = ORDINARY);
    assert_eq!(written(edit), json!({"pool": {"size": 4}, "image": "new"}));
}

#[test]
fn the_manifests_count_holds_again_once_the_autoscaler_has_gone() {
    let noted = json!({"metadata": {"annotations": {IGNORED_ANNOTATION: r#"["/spec/replicas"]"#}}});
    let mut case = scaled(1, 3, ORDINARY).edited(noted);
    case.task.state.stored.set_baseline(content(case.member.as_ref().unwrap()));
    assert_eq!(case.run(), "Applied");
    assert!(case.report().autoscaled);
    (case.observed, case.autoscaler) = (Observed::default(), None);
    assert_eq!(written(case)["replicas"], 1);
}

#[test]
fn nothing_is_asked_for_a_settled_object_and_an_unwatched_autoscaler_is_looked_for_again() {
    let mut case = scaled(1, 1, ORDINARY);
    assert_eq!(case.run(), "Applied");
    assert!(matches!(case.observed.autoscaler, Seen::Unknown) && !case.report().autoscaled);

    for is_watched in [true, false] {
        let mut case = scaled(1, 3, Some(Autoscaler { scales_to_zero: false, is_watched }));
        case.run();
        assert_eq!(case.verdict().next == Next::Done, is_watched);
    }
}
