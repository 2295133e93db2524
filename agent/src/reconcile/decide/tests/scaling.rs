//! Writes that could scale a StatefulSet's volume claims away.

use super::*;
use crate::ownership::MANIFEST_ANNOTATION;

fn set(replicas: i32) -> Value {
    let policy = json!({"whenScaled": "Delete"});
    let spec = json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy});
    manifest("apps/v1", "StatefulSet", json!({"spec": spec}))
}

/// An edit of a template that had 3 replicas, while the member has `on_member`.
fn edit(to: i32, on_member: i32) -> Case {
    let mut case = settled(&set(3));
    assert_eq!(case.run(), "Applied");
    case.observed = Observed::default();
    let edited = with(set(to), json!({"metadata": {"labels": {"edit": "1"}}}));
    case.ordered(|next| *next = order(Intent::Apply, &edited))
        .edited(json!({"spec": {"replicas": on_member}}))
}

#[test]
fn an_edit_scales_away_only_replicas_that_the_template_had() {
    let ignoring = Strategy { ignore_paths: vec!["/spec/replicas".into()], ..Strategy::default() };
    let store_is_behind = json!({"metadata": {"annotations": {MANIFEST_ANNOTATION: "later"}}});
    check([
        (edit(1, 3), "read, overwrite"),
        (edit(5, 5), "read, overwrite"),
        (edit(3, 5), "read, Refused(\"the edit would scale it from 5 to 3"),
        (edit(1, 5), "read, Refused(\"the edit would scale it from 5 to 1"),
        (edit(3, 5).ordered(|order| order.strategy = Some(ignoring)), "read, overwrite"),
        (edit(1, 3).edited(store_is_behind), "read, Refused(\"the edit"),
        (apply(&set(1)).member_has(Some(applied(&set(3)))), "read, Refused(\"the edit"),
    ]);
}

#[test]
fn a_restored_hub_cannot_scale_claims_away() {
    let restored = |to| edit(to, 3).ordered(|order| order.was_applied = true);
    check([(restored(1), "read, Refused(\"going back"), (restored(5), "read, overwrite")]);
}

#[test]
fn a_new_set_does_not_scale_away_the_pods_that_it_would_adopt() {
    let pod = |name: &str| Dependent { name: name.into(), ..Dependent::default() };
    let beside =
        |manifest: Value, pod| apply(&manifest).and(|case| case.observed.pods = Some(vec![pod]));
    let controller = OwnerReference { controller: Some(true), ..OwnerReference::default() };
    let from_five = with(set(2), json!({"spec": {"ordinals": {"start": 5}}}));
    let retaining = with(set(2), json!({"spec": {"persistentVolumeClaimRetentionPolicy": null}}));
    check([
        (apply(&set(2)), "find pods"),
        (apply(&retaining), "create"),
        (beside(set(2), pod("cart-1")), "create"),
        (beside(set(2), pod("cart-2")), "Refused(\"creating it would scale the pod cart-2"),
        (beside(set(2), pod("cart-db-2")), "create"),
        (beside(set(2), Dependent { is_being_deleted: true, ..pod("cart-2") }), "create"),
        (beside(set(2), Dependent { owners: vec![controller], ..pod("cart-2") }), "create"),
        (beside(from_five.clone(), pod("cart-6")), "create"),
        (beside(from_five, pod("cart-1")), "Refused(\"creating it"),
    ]);
}

#[test]
fn neither_a_repair_nor_a_takeover_scales_claims_away() {
    let set = |replicas, when_scaled: Option<&str>| {
        let mut spec = json!({"replicas": replicas});
        if let Some(policy) = when_scaled {
            spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": policy});
        }
        manifest("apps/v1", "StatefulSet", json!({"spec": spec}))
    };
    let repair =
        |has, policy| settled(&set(3, Some(policy))).edited(json!({"spec": {"replicas": has}}));
    let take_over = |policy| {
        let case = apply(&set(3, policy)).member_has(Some(foreign(&set(5, Some("Delete")))));
        case.and(|case| case.task.tried = true)
            .ordered(|order| order.set_take_over(TakeOver::Always))
    };
    let ignoring = Strategy { ignore_paths: vec!["/spec/replicas".into()], ..Strategy::default() };
    check([
        (
            repair(5, "Delete"),
            "read, dry run, Refused(\"repairing its drift would scale it from 5 to 3",
        ),
        (repair(5, "Retain"), "read, dry run, overwrite as a repair"),
        (repair(1, "Delete"), "read, dry run, overwrite as a repair"),
        (take_over(Some("Delete")), "read, Refused(\"taking it over would scale it from 5 to 3"),
        (take_over(None), "read, Refused(\"taking it over"),
        (take_over(Some("Retain")), "read, AwaitingAutoscaler(5s)"),
        (
            take_over(Some("Retain")).and(|case| case.task.age = std::time::Duration::from_secs(6)),
            "read, overwrite",
        ),
        (
            take_over(Some("Delete")).ordered(|order| order.strategy = Some(ignoring)),
            "read, overwrite",
        ),
    ]);
}
