use futures::FutureExt;

use super::*;

fn order(manifest: &str) -> Order {
    let (id, intent) = (Some(ObjectId::default()), Intent::Apply.into());
    Order {
        id,
        intent,
        manifest: manifest.into(),
        manifest_hash: ManifestId::of(manifest.as_bytes()).to_string(),
        ..Order::default()
    }
}

fn saying(message: &str) -> Report {
    Report { message: message.into(), ..Report::default() }
}

fn stored(desired: &DesiredState) -> Vec<Arc<Order>> {
    (0..BUCKETS).flat_map(|bucket| desired.records(bucket)).map(|(order, _)| order).collect()
}

#[test]
fn a_manifest_may_be_left_out_only_if_it_is_held() {
    let desired = DesiredState::new(1 << 20);
    let bare = |manifest| Order { manifest: Vec::new(), ..order(manifest) };
    assert!(desired.accept(bare("one")).is_err());
    let id = desired.accept(order("one")).unwrap();
    assert!(desired.accept(bare("two")).is_err());
    desired.accept(bare("one")).unwrap();
    assert_eq!(desired.task(&id).unwrap().order.manifest, b"one");
}

#[test]
fn only_the_latest_report_on_the_latest_order_is_sent() {
    let desired = DesiredState::new(1 << 20);
    let id = desired.accept(order("one")).unwrap();
    let first = desired.task(&id).unwrap().order;
    assert!(desired.report(&id, &first, saying("a")) && desired.report(&id, &first, saying("b")));
    let sent = desired.next_reports().now_or_never().unwrap();
    assert_eq!(sent.iter().map(|report| &report.message).collect::<Vec<_>>(), ["b"]);

    assert!(!desired.report(&id, &first, saying("b")));
    desired.accept(order("two")).unwrap();
    assert!(!desired.report(&id, &first, saying("late")));
    assert!(desired.next_reports().now_or_never().is_none());
}

#[test]
fn an_order_to_remove_is_never_stored() {
    let desired = DesiredState::new(1 << 20);
    desired.accept(order("one")).unwrap();
    assert_eq!(stored(&desired).len(), 1);
    desired
        .accept(Order {
            id: Some(ObjectId::default()),
            intent: Intent::Delete.into(),
            ..Order::default()
        })
        .unwrap();
    assert!(stored(&desired).is_empty());
}

/// Two of these fit.
fn large(name: &str) -> Order {
    Order {
        id: Some(ObjectId { name: name.into(), ..ObjectId::default() }),
        ..order(&name.repeat(200 << 10))
    }
}

#[test]
fn an_object_past_the_limit_is_refused_left_alone_and_asked_for_once_it_fits() {
    let desired = DesiredState::new(1 << 20);
    let [a, _, c] = ["a", "b", "c"].map(|name| desired.accept(large(name)).unwrap());
    for again in [large("c"), Order { manifest: Vec::new(), ..large("c") }] {
        let reports = desired.next_reports().now_or_never().unwrap();
        assert_eq!((reports.len(), reports[0].outcome()), (1, Outcome::Failed));
        assert!(reports[0].message.contains("has no room"));
        assert!(desired.task(&c).is_none() && !desired.has_gained_room());
        desired.accept(again).unwrap();
    }
    let refused = stored(&desired).into_iter().find(|order| order.id.as_ref() == Some(&c));
    assert!(!refused.unwrap().has_manifest());

    // An edit takes the room of what it replaces.
    desired.accept(Order { id: Some(a.clone()), ..large("x") }).unwrap();
    assert!(desired.task(&a).is_some());

    desired
        .accept(Order { id: Some(a), intent: Intent::Delete.into(), ..Order::default() })
        .unwrap();
    assert!(desired.has_gained_room());
    assert_eq!(desired.inventory()[2].manifest_hash, "");
    assert!(!desired.has_gained_room());
    desired.accept(large("c")).unwrap();
    assert!(desired.task(&c).is_some());
}

#[test]
fn a_store_that_has_outgrown_a_lowered_limit_is_read_only_as_far_as_it_fits() {
    let desired = DesiredState::new(1 << 20);
    let restored =
        |name| desired.restore(Record { order: Some(large(name)), state: None }).unwrap();
    let is_left_alone = ["a", "b", "c"].map(|name| desired.task(&restored(name)).unwrap().orphan);
    assert_eq!(is_left_alone, [false, false, true]);
}

#[test]
fn a_refused_edit_keeps_its_room_so_that_it_can_be_undone() {
    let desired = DesiredState::new(1 << 20);
    let [a, _] = ["a", "b"].map(|name| desired.accept(large(name)).unwrap());
    desired.accept(Order { id: Some(a.clone()), ..large("doubled") }).unwrap();
    let newcomer = desired.accept(large("c")).unwrap();
    assert!(desired.task(&a).is_none() && desired.task(&newcomer).is_none());
    desired.accept(large("a")).unwrap();
    assert!(desired.task(&a).is_some() && !desired.has_gained_room());
}
