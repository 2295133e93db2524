//! Work sync against a cluster's assignment, and what becomes of an agent's reports.

use std::sync::Arc;

use tokio::time::timeout;
use towline_kube::cache::{Name, Update, Version};
use towline_plan::join::Caller;
use towline_plan::model::ClusterCopy;
use towline_plan::status::cluster::Agent;
use towline_plan::status::work::ReportUpdate;
use towline_proto::CHUNK_BYTES;
use towline_proto::v1::{self, Health, Intent, Inventory, Orders, Outcome, Reports};

use super::*;
use crate::gateway::WorkSync;

const SECOND: Duration = Duration::from_secs(1);

fn caller() -> Caller {
    let a = || "a".to_owned();
    Caller { cluster: a(), key_fingerprint: a(), claimed_cluster: a(), member_uid: a() }
}

/// Claims cluster `a`, as a session does.
pub(super) async fn connect(hub: &Hub) -> WorkSync {
    let wiring = &hub.wiring;
    let assignment = wiring.assignments.subscribe("a");
    let holder = wiring.claims().claim(&caller(), &assignment).await.unwrap();
    WorkSync {
        link: wiring.links.open(caller(), holder, Agent::default()).0,
        assignment,
        queues: wiring.queues.clone(),
        limits: Arc::default(),
        meters: Arc::default(),
        removes_carefully: true,
        runs_scripts: true,
        annotates_policy: true,
        state: Default::default(),
        inventory_ended: Default::default(),
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_throttling_keeps_out_is_not_taken_for_silent() {
    let server = placed_shop().await;
    let hub = Hub::leading(&server).await;
    let (wiring, links) = (&hub.wiring, &hub.wiring.links);
    links.contact("b");
    let sync = connect(&hub).await;
    list(&hub, &sync, Vec::new()).await;
    drop(sync);

    server.throttle(usize::MAX);
    let assignment = wiring.assignments.subscribe("a");
    // All silence after nine grace periods counts, whatever the cause.
    for excused in [199, 199, 237].map(|seconds| seconds * SECOND) {
        assert!(wiring.claims().claim(&caller(), &assignment).await.is_err());
        tokio::time::advance(199 * SECOND).await;
        assert_eq!(["a", "b"].map(|name| links.time_to_connect(name)), [excused, Duration::MAX]);
    }
}

pub(super) async fn list(hub: &Hub, sync: &WorkSync, holdings: Vec<v1::Holding>) {
    sync.receive_inventory(Inventory { holdings, last: true }).unwrap();
    sync.start(&hub.wiring.claims()).await.unwrap();
}

pub(super) async fn next_orders(sync: &WorkSync) -> Option<Orders> {
    timeout(SECOND, sync.next_orders()).await.ok()
}

/// The one order that an agent gets which holds nothing.
pub(super) async fn first_order(hub: &Hub, sync: &WorkSync) -> v1::Order {
    list(hub, sync, Vec::new()).await;
    let mut chunk = next_orders(sync).await.unwrap();
    // A chunk that is full has the end of the sync after it.
    let is_synced = chunk.synced || next_orders(sync).await.unwrap().synced;
    assert!(is_synced && chunk.orders.len() == 1);
    chunk.orders.remove(0)
}

fn holding(order: &v1::Order, report_digest: &str) -> v1::Holding {
    v1::Holding {
        id: order.id.clone(),
        order_digest: order.digest.clone(),
        manifest_hash: order.manifest_hash.clone(),
        report_digest: report_digest.into(),
        stamp: order.stamp.clone(),
    }
}

pub(super) fn report(sync: &WorkSync, order: &v1::Order, outcome: Outcome) {
    let report = v1::Report {
        id: order.id.clone(),
        stamp: order.stamp.clone(),
        outcome: outcome.into(),
        health: Health::Healthy.into(),
        digest: "reported".into(),
        ..v1::Report::default()
    };
    sync.receive_reports(Reports { reports: vec![report] }).unwrap();
}

pub(super) fn work(hub: &Hub) -> Arc<ClusterCopy> {
    hub.wiring.index.read().works().on("a", &web()).unwrap().clone()
}

pub(super) async fn write_status(hub: &Hub) {
    hub.wiring.work_status().reconcile(work(hub).reference()).await;
}

#[tokio::test(start_paused = true)]
async fn no_order_is_sent_before_the_inventory_is_whole_or_from_an_untrusted_cache() {
    let hub = Hub::leading(&placed_shop().await).await;
    let sync = connect(&hub).await;
    hub.wiring.links.offer(&work(&hub));
    assert_eq!(next_orders(&sync).await, None);

    hub.wiring.assignments.set_trusted(false);
    list(&hub, &sync, Vec::new()).await;
    let trust_again = async {
        tokio::time::sleep(SECOND / 2).await;
        hub.wiring.assignments.set_trusted(true);
    };
    assert_eq!(next_orders(&sync).await, None);
    let (chunk, ()) = tokio::join!(next_orders(&sync), trust_again);
    assert_eq!(chunk.unwrap().orders[0].intent(), Intent::Apply);
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_returns_is_sent_only_what_differs() {
    let hub = Hub::leading(&placed_shop().await).await;
    let sync = connect(&hub).await;
    let order = first_order(&hub, &sync).await;
    assert!(!order.manifest.is_empty());
    report(&sync, &order, Outcome::Applied);
    write_status(&hub).await;

    let sync = connect(&hub).await;
    list(&hub, &sync, vec![holding(&order, "reported")]).await;
    assert_eq!(next_orders(&sync).await, Some(Orders { synced: true, ..Orders::default() }));

    let sync = connect(&hub).await;
    list(&hub, &sync, vec![holding(&order, "another")]).await;
    assert!(next_orders(&sync).await.unwrap().orders[0].manifest.is_empty());
    assert!(!hub.wiring.links.has_stale_report(&work(&hub)));
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_was_away_has_its_differing_reports_withdrawn() {
    let server = placed_shop().await;
    let hub = Hub::leading(&server).await;
    let sync = connect(&hub).await;
    let order = first_order(&hub, &sync).await;
    report(&sync, &order, Outcome::Applied);
    write_status(&hub).await;

    server.put("clusters//a", json!({"status": {"conditions": []}}));
    let hub = Hub::leading(&server).await;
    list(&hub, &connect(&hub).await, vec![holding(&order, "another")]).await;
    assert_eq!(
        hub.wiring.links.pending_report("a", work(&hub).name()),
        Some(ReportUpdate::Withdrawn)
    );
}

#[tokio::test(start_paused = true)]
async fn only_an_agent_that_runs_scripts_is_sent_an_order_that_has_one() {
    let server = placed_shop().await;
    let name = work(&Hub::leading(&server).await).reference();
    let script =
        json!({"rule": "mine", "function": "Retain", "luaScript": "function Retain() end"});
    let id = format!("works/{}/{}", name.namespace, name.name);
    server.put(&id, json!({"spec": {"towline": {"scripts": [script]}}}));
    let hub = Hub::leading(&server).await;

    let earlier = WorkSync { runs_scripts: false, ..connect(&hub).await };
    list(&hub, &earlier, Vec::new()).await;
    assert_eq!(next_orders(&earlier).await, Some(Orders { synced: true, ..Orders::default() }));
    write_status(&hub).await;
    let message = work(&hub).status.common.message("Ready").to_owned();
    assert!(message.starts_with("this agent is too old to run the rule mine"), "{message}");

    let order = first_order(&hub, &connect(&hub).await).await;
    assert_eq!(order.rules.unwrap().scripts[0].source, "function Retain() end");
}

#[tokio::test(start_paused = true)]
async fn an_agent_is_sent_the_policys_name_once_it_is_upgraded_and_with_the_same_manifest() {
    let hub = Hub::leading(&placed_shop().await).await;
    let earlier =
        first_order(&hub, &WorkSync { annotates_policy: false, ..connect(&hub).await }).await;
    let upgraded = first_order(&hub, &connect(&hub).await).await;
    let policy = v1::PolicyName { namespace: "shop".into(), name: "own".into() };
    assert_eq!((earlier.policy, upgraded.policy), (None, Some(policy)));
    assert_ne!(earlier.digest, upgraded.digest);
    assert_eq!((earlier.manifest_hash, earlier.stamp), (upgraded.manifest_hash, upgraded.stamp));
}

#[tokio::test(start_paused = true)]
async fn a_work_that_is_lost_is_no_order() {
    let hub = Hub::leading(&placed_shop().await).await;
    let sync = connect(&hub).await;
    let order = first_order(&hub, &sync).await;
    let version = Version::new(Name::of(&work(&hub).metadata.whole()), Some("999"));
    hub.wiring.works.record(Update::Watched(version, None));
    let unknown = order.id.into_iter().collect();
    assert_eq!(next_orders(&sync).await, Some(Orders { unknown, ..Orders::default() }));
}

#[tokio::test(start_paused = true)]
async fn a_deletion_spares_supporting_objects_only_while_their_template_stands() {
    for (reason, expected) in [
        ("Replaced", (true, true)),
        ("NamespaceDeleted", (true, false)),
        ("TemplateDeleted", (false, false)),
    ] {
        let server = placed_shop().await;
        let id = format!("works/{}", work(&Hub::leading(&server).await).reference());
        server.put(&id, json!({"spec": {"towline": {"remove": true, "removeReason": reason}}}));
        let hub = Hub::leading(&server).await;
        let order = first_order(&hub, &connect(&hub).await).await;
        assert_eq!((order.spare_data, order.spare_support), expected, "{reason}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_hears_of_a_lost_work_before_any_order_that_fills_a_message() {
    let server = shop();
    server.put(TEMPLATE, json!({"spec": {"padding": "x".repeat(CHUNK_BYTES)}}));
    let hub = Hub::leading(&server).await;
    hub.place().await;
    let mut lost = first_order(&hub, &connect(&hub).await).await;
    lost.id.as_mut().unwrap().name = "web-whose-work-is-lost".into();

    let sync = connect(&hub).await;
    list(&hub, &sync, vec![holding(&lost, "")]).await;
    assert_eq!(next_orders(&sync).await.unwrap().unknown, Vec::from_iter(lost.id));
}

#[tokio::test(start_paused = true)]
async fn no_order_is_sent_until_the_watch_has_brought_what_another_replica_may_have_sent() {
    // The agent holds a later generation, an order from its store, another Work's, or none.
    let edits: [fn(v1::Holding) -> Vec<v1::Holding>; 4] = [
        |held| {
            vec![v1::Holding {
                stamp: held.stamp.map(|stamp| v1::Stamp { generation: 2, ..stamp }),
                ..held
            }]
        },
        |held| vec![v1::Holding { order_digest: String::new(), ..held }],
        |held| vec![v1::Holding { stamp: Some(v1::Stamp::default()), ..held }],
        |_| Vec::new(),
    ];
    for edit in edits {
        let server = placed_shop().await;
        let hub = Hub::following(&server).await;
        let held = holding(&first_order(&hub, &connect(&hub).await).await, "");
        let id = format!("works/{}", work(&hub).reference());
        let newer: towline_api::work::Work =
            serde_json::from_value(server.put(&id, json!({}))).unwrap();
        let newer = ClusterCopy::from(newer);
        let sync = connect(&hub).await;
        let late_event = async {
            assert_eq!(next_orders(&sync).await, None);
            let version = Version::new(
                Name::of(&newer.metadata.whole()),
                newer.metadata.resource_version.as_deref(),
            );
            hub.wiring.works.record(Update::Watched(version, Some(newer.clone())));
        };
        let both = async { tokio::join!(list(&hub, &sync, edit(held)), late_event) };
        timeout(2 * SECOND, both).await.unwrap();
        assert!(next_orders(&sync).await.unwrap().synced);
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_holds_just_what_the_cache_has_costs_no_list() {
    let server = placed_shop().await;
    let hub = Hub::following(&server).await;
    let held = holding(&first_order(&hub, &connect(&hub).await).await, "");
    let sync = connect(&hub).await;
    server.throttle(usize::MAX);
    list(&hub, &sync, vec![held]).await;
    assert!(next_orders(&sync).await.unwrap().synced);
}

#[tokio::test(start_paused = true)]
async fn the_lead_is_left_to_a_replica_of_an_earlier_format() {
    let server = shop();
    let hub = Hub::following(&server).await;
    server.put("leases/towline-system/earlier", json!({}));
    assert!(!hub.wiring.replica.try_to_lead().await.unwrap());
    server.put(
        "leases/towline-system/earlier",
        json!({"metadata": {"annotations": {"towline.dev/format": "2"}}}),
    );
    assert!(hub.wiring.replica.try_to_lead().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_session_runs_while_the_index_is_locked() {
    let hub = Hub::leading(&placed_shop().await).await;
    let index = hub.wiring.index.clone();
    let (locked, until_locked) = std::sync::mpsc::channel();
    let (done, until_done) = std::sync::mpsc::channel();
    let planner = std::thread::spawn(move || {
        let _guard = index.read();
        locked.send(()).unwrap();
        until_done.recv_timeout(30 * SECOND)
    });
    until_locked.recv().unwrap();

    let sync = connect(&hub).await;
    report(&sync, &first_order(&hub, &sync).await, Outcome::Applied);
    let _ = done.send(());
    assert!(planner.join().unwrap().is_ok(), "the session waited for the index");
}

/// A shop whose Deployment is deleted, and whose Works order it removed.
async fn deleted_shop() -> ApiServer {
    let server = placed_shop().await;
    delete_template(&server);
    Hub::leading(&server).await.place().await;
    server
}

#[tokio::test(start_paused = true)]
async fn a_work_is_deleted_only_once_its_agent_has_confirmed_the_removal() {
    let server = deleted_shop().await;
    let hub = Hub::leading(&server).await;
    let sync = connect(&hub).await;
    let order = first_order(&hub, &sync).await;
    assert_eq!(order.intent(), Intent::Delete);
    server.take_writes();
    for (outcome, write) in
        [(Outcome::Removing, "PUT works/status"), (Outcome::Removed, "DELETE works")]
    {
        report(&sync, &order, outcome);
        write_status(&hub).await;
        assert_eq!(server.take_writes(), [write]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_stores_the_removal_and_the_leader_deletes_the_work() {
    let server = deleted_shop().await;
    let follower = Hub::following(&server).await;
    let sync = connect(&follower).await;
    report(&sync, &first_order(&follower, &sync).await, Outcome::Removed);
    server.take_writes();
    write_status(&follower).await;
    assert_eq!(server.take_writes(), ["PUT works/status"]);

    write_status(&Hub::leading(&server).await).await;
    assert_eq!(server.take_writes(), ["DELETE works"]);
}
