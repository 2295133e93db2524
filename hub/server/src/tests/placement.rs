//! What the placement controller writes, and in which order.

use serde_json::json;
use towline_api::manifest::Manifest;
use towline_api::object::LocalReference;
use towline_kube::queue::Next;
use towline_plan::model::ClusterCopy;
use towline_plan::pacing::{FAN_OUTS_AT_ONCE, MOVE_BURST};

use super::api_server::ApiServer;
use super::*;

const PLACING: [&str; 5] =
    ["PATCH configmaps", "PATCH deployments", "POST resourcebindings", "POST works", "POST works"];
const DELETING: [&str; 4] = ["PUT resourcebindings", "PUT works", "PUT works", "PATCH deployments"];

fn removal_orders(server: &ApiServer) -> usize {
    server.all("works").iter().filter(|work| work["spec"]["towline"]["remove"] == true).count()
}

#[tokio::test(start_paused = true)]
async fn the_finalizer_comes_first_then_the_binding_then_the_works_and_then_nothing() {
    let server = shop();
    let hub = Hub::leading(&server).await;
    assert_eq!(hub.place().await, Next::Done);
    assert_eq!(server.take_writes(), PLACING);
    hub.place().await;
    assert_eq!(server.take_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_stores_the_binding_before_the_works_too() {
    let server = placed_shop().await;
    server.put(TEMPLATE, json!({"spec": {"replicas": 2}}));
    Hub::leading(&server).await.place().await;
    assert_eq!(server.take_writes(), ["PUT resourcebindings", "PUT works", "PUT works"]);
}

#[tokio::test(start_paused = true)]
async fn the_finalizer_goes_only_after_every_order_is_stored() {
    let server = placed_shop().await;
    delete_template(&server);
    Hub::leading(&server).await.place().await;
    assert_eq!(server.take_writes(), DELETING);
    assert_eq!(removal_orders(&server), 2);
}

/// Lets one hub make only so many of the writes, and another the rest.
async fn fail_after(server: &ApiServer, succeeding: usize, writes: &[&str]) {
    let hub = Hub::leading(server).await;
    server.allow_writes(Some(succeeding));
    assert_eq!(hub.place().await, Next::Retry);
    assert_eq!(server.take_writes(), writes[..succeeding]);
    assert_eq!(hub.wiring.index.read().write_error(&web()), Some("InternalError"));

    server.allow_writes(None);
    assert_eq!(Hub::leading(server).await.place().await, Next::Done);
    assert_eq!(server.take_writes(), writes[succeeding..]);
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_between_any_two_writes_a_new_hub_makes_just_the_rest() {
    for succeeding in 0..PLACING.len() {
        fail_after(&shop(), succeeding, &PLACING).await;
    }
    for succeeding in 0..DELETING.len() {
        let server = placed_shop().await;
        delete_template(&server);
        fail_after(&server, succeeding, &DELETING).await;
        assert_eq!(removal_orders(&server), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_stops_those_after_it() {
    for (refused, made) in [("deployments", 1), ("resourcebindings", 2)] {
        let server = shop();
        let hub = Hub::leading(&server).await;
        server.refuse(refused);
        assert_eq!(hub.place().await, Next::Retry);
        assert_eq!(server.take_writes(), PLACING[..made]);
    }
    let server = placed_shop().await;
    delete_template(&server);
    let hub = Hub::leading(&server).await;
    server.refuse("works");
    assert_eq!(hub.place().await, Next::Retry);
    assert_eq!(server.take_writes(), DELETING[..1]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_ordered_deleted_while_the_live_objects_differ_from_the_cached_ones() {
    for (object, unseen_change) in [
        (TEMPLATE, json!({"metadata": {"uid": "restored", "deletionTimestamp": null}})),
        ("propagationpolicies/shop/own", json!({"spec": {"preserveResourcesOnDeletion": true}})),
        ("namespaces//shop", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
    ] {
        let server = placed_shop().await;
        delete_template(&server);
        let hub = Hub::leading(&server).await;
        server.put(object, unseen_change);
        assert_eq!(hub.place().await, Next::Retry, "{object}");
        assert_eq!(server.take_writes(), [""; 0], "{object}");
    }
}

/// Deletes a template that is on many clusters, and makes a change while its pass waits for a turn.
async fn writes_after_waiting(change: impl FnOnce(&ApiServer, &Hub)) -> (Next, Vec<String>) {
    let server = shop();
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| add_cluster(&server, name));
    let placement = json!({"clusterAffinity": {"clusterNames": names}});
    server.put("propagationpolicies/shop/own", json!({"spec": {"placement": placement}}));
    Hub::leading(&server).await.place().await;
    assert_eq!(server.all("works").len(), names.len());
    delete_template(&server);

    let hub = Hub::leading(&server).await;
    let placement = hub.wiring.placement();
    let others = placement.fan_out_turns.acquire_many(FAN_OUTS_AT_ONCE as u32).await.unwrap();
    let meanwhile = async {
        // The clock is paused, so this ends once the pass is waiting.
        tokio::time::sleep(Duration::from_secs(1)).await;
        change(&server, &hub);
        drop(others);
    };
    let (next, ()) = tokio::join!(placement.clone().reconcile(web()), meanwhile);
    (next, server.take_writes())
}

#[tokio::test(start_paused = true)]
async fn nothing_is_ordered_deleted_if_the_policy_changes_during_the_wait_for_a_turn() {
    let outcome = writes_after_waiting(|server, _| {
        let spec = json!({"preserveResourcesOnDeletion": true});
        server.put("propagationpolicies/shop/own", json!({"spec": spec}));
    });
    assert_eq!(outcome.await, (Next::Retry, Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_ordered_deleted_if_a_workload_comes_to_need_it_during_the_wait_for_a_turn() {
    let outcome = writes_after_waiting(|_, hub| {
        let mut work = ClusterCopy::clone(hub.wiring.index.read().works().on("a", &web()).unwrap());
        let metadata = json!({"namespace": "shop", "name": "user"});
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata});
        work.metadata.name = Some("user".into());
        work.spec_mut().manifest = Manifest::new(workload);
        work.spec_mut().dependencies = [LocalReference::to(&web())].into();
        hub.wiring.index.update(|index| index.set_work(work.into()));
    });
    assert_eq!(outcome.await, (Next::Retry, Vec::new()));
    assert_eq!(writes_after_waiting(|_, _| {}).await.0, Next::Done);
}

#[tokio::test(start_paused = true)]
async fn after_a_burst_moves_are_spaced_out() {
    let hub = Hub::with_flags(&shop(), &["--eviction-rate=0.5"]).await;
    let placement = hub.wiring.placement();
    let take_turn = || placement.moves.take(&(), 1);
    assert!((0..MOVE_BURST).all(|_| take_turn().is_ok()));
    assert_eq!(take_turn(), Err(Duration::from_secs(2)));
    tokio::time::advance(Duration::from_secs(2)).await;
    assert_eq!([take_turn().is_ok(), take_turn().is_ok()], [true, false]);
}

#[tokio::test(start_paused = true)]
async fn two_workloads_that_are_planned_at_once_see_each_other() {
    let server = shop();
    let labelled = json!({"metadata": {"labels": {"app": "shop"}}, "spec": {"replicas": 1}});
    server.put(TEMPLATE, labelled.clone());
    server.put("deployments/shop/twin", labelled);
    let apart = json!({"antiAffinity": {"groupByLabelKey": "app"}});
    let placement = json!({"spreadConstraints": [{"maxGroups": 1}], "workloadAffinity": apart});
    server.put("propagationpolicies/shop/own", json!({"spec": {"placement": placement}}));
    let hub = Hub::leading(&server).await;

    let placement = hub.wiring.placement();
    let twin = ObjectKey { name: "twin".into(), ..web() };
    tokio::join!(placement.clone().reconcile(web()), placement.reconcile(twin));
    let bindings = server.all("resourcebindings");
    let chosen = bindings.iter().map(|binding| binding["spec"]["clusters"][0]["name"].clone());
    assert_eq!(Vec::from_iter(chosen), ["b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_work_that_does_not_name_its_policy_gets_the_name_and_the_same_spec() {
    const NAME: &str = "propagationpolicy.karmada.io/name";
    let server = placed_shop().await;
    let before = server.all("works")[0].clone();
    let [namespace, name] =
        ["namespace", "name"].map(|field| before["metadata"][field].as_str().unwrap());
    server.put(
        &format!("works/{namespace}/{name}"),
        json!({"metadata": {"annotations": {NAME: null}}}),
    );
    let hub = Hub::leading(&server).await;
    hub.place().await;
    hub.place().await;
    assert_eq!(server.take_writes(), ["PUT works"]);
    let after = &server.all("works")[0];
    assert_eq!(
        (&after["metadata"]["annotations"][NAME], &after["spec"]),
        (&json!("own"), &before["spec"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_quiet_watch_on_works_gets_a_marker_before_etcd_would_compact_its_version() {
    let server = placed_shop().await;
    let hub = Hub::following(&server).await;
    let moving = hub.wiring.works.clone().keep_moving(server.client());
    assert!(tokio::time::timeout(Duration::from_secs(150), moving).await.is_err());
    assert_eq!(server.take_writes(), ["POST works", "DELETE works"]);
}
