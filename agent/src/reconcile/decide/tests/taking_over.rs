//! Takeovers of objects that another tool installed.

use super::*;

fn managed_by(manager: &str, operation: &str, fields: Value) -> Value {
    let entry = json!({"manager": manager, "operation": operation, "fieldsV1": fields});
    json!({"metadata": {"managedFields": [entry]}})
}

/// The member has the manifest's object with one more key, by this manager.
fn meeting(manager: &str, take_over: TakeOver) -> Case {
    apply(&config("a"))
        .member_has(Some(with(foreign(&config("a")), json!({"data": {"old": "x"}}))))
        .edited(managed_by(manager, "Update", json!({"f:data": {"f:old": {}}})))
        .and(|case| case.task.tried = true)
        .ordered(|order| order.set_take_over(take_over))
}

#[test]
fn an_installers_leftover_is_a_difference_and_is_handed_over_before_the_write() {
    let comparing = |order: &mut Order| order.set_intent(Intent::Compare);
    let ignoring = |order: &mut Order| {
        order.strategy.get_or_insert_default().ignore_paths = vec!["/data/old".into()]
    };
    let fixed = |case: &mut Case| {
        case.observed.dry_run = Some(Err(invalid(&[("data", "Forbidden: field is immutable")])))
    };
    check([
        (meeting("helm", TakeOver::Always), "read, dry run, hand over"),
        (meeting("helm", TakeOver::Always).and(fixed), "read, Api"),
        (meeting("helm", TakeOver::Always).ordered(ignoring), "read, overwrite"),
        (meeting("helm", TakeOver::IfNoDiff), "read, dry run, dry patch, Failed diff"),
        (
            meeting("helm", TakeOver::Never).ordered(comparing),
            "read, dry run, dry patch, Compared diff",
        ),
        (meeting("operator", TakeOver::Always), "read, overwrite"),
        (meeting("operator", TakeOver::IfNoDiff), "read, dry run, overwrite"),
    ]);
}

#[test]
fn a_takeover_that_was_cut_short_is_finished() {
    let release = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "r"}}});
    let fields = json!({"f:metadata": {"f:annotations": {"f:meta.helm.sh/release-name": {}}}});
    let handed_over = apply(&config("a"))
        .member_has(Some(with(foreign(&config("a")), release)))
        .edited(managed_by("towline", "Apply", fields))
        .and(|case| case.task.tried = true)
        .and(|case| case.observed.dry_run = Some(Ok(applied(&config("a")))))
        .ordered(|order| order.set_take_over(TakeOver::IfNoDiff));
    check([(handed_over, "read, overwrite")]);
}

#[test]
fn a_claim_and_the_ordinals_that_hold_claims_stay_as_they_are() {
    let taking = |wanted: Value, spec: Value, field: &str| {
        let fields = json!({"f:spec": {field: {}}});
        apply(&wanted)
            .member_has(Some(with(foreign(&wanted), json!({"spec": spec}))))
            .edited(managed_by("kubectl", "Apply", fields))
            .and(|case| case.task.tried = true)
            .ordered(|order| order.set_take_over(TakeOver::Always))
    };
    let claim = manifest("v1", "PersistentVolumeClaim", json!({}));
    let set = |when_scaled| {
        let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled}});
        let set = manifest("apps/v1", "StatefulSet", json!({"spec": policy}));
        taking(set, json!({"ordinals": {"start": 5}}), "f:ordinals")
    };
    check([
        (taking(claim, json!({"volumeName": "v"}), "f:volumeName"), "read, overwrite"),
        (set("Delete"), "read, overwrite"),
        (set("Retain"), "read, dry run, hand over"),
    ]);
}
