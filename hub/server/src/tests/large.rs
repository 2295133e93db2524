//! Manifests that are stored once, apart from their Works.

use towline_kube::cache::{Name, Update, Version};
use towline_plan::model::Reason;
use towline_plan::placement::plan;
use towline_proto::v1::{Orders, Outcome};

use super::work_sync::{connect, first_order, list, next_orders, report, work, write_status};
use super::*;

/// Text that hardly compresses.
fn noise(seed: u64, bytes: usize) -> String {
    let hash = |count| towline_proto::digest(format!("{seed} {count}").as_bytes());
    (0..bytes / 32).map(hash).collect()
}

fn set_note(server: &ApiServer, note: &str) {
    server.put(TEMPLATE, json!({"spec": {"note": note}}));
}

async fn large_shop(note: &str) -> ApiServer {
    let server = shop();
    set_note(&server, note);
    Hub::leading(&server).await.place().await;
    server
}

fn manifests_in_works(server: &ApiServer) -> Vec<Value> {
    server
        .all("works")
        .iter()
        .map(|work| work["spec"]["workload"]["manifests"][0].clone())
        .collect()
}

async fn note_sent_by(hub: &Hub) -> Value {
    let order = first_order(hub, &connect(hub).await).await;
    serde_json::from_slice::<Value>(&order.manifest).unwrap()["spec"]["note"].take()
}

#[tokio::test(start_paused = true)]
async fn a_large_manifest_is_stored_once_before_its_works_and_is_sent_whole() {
    for (bytes, secrets) in [(20 << 10, 1), (2 << 20, 2)] {
        let note = noise(1, bytes);
        let server = large_shop(&note).await;
        let mut writes = server.take_writes();
        writes.retain(|write| write.ends_with("secrets") || write.ends_with("works"));
        assert_eq!(writes, [vec!["POST secrets"; secrets], vec!["POST works"; 2]].concat());

        let hub = Hub::leading(&server).await;
        let reference = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"},
            "towline.dev/stored-as": work(&hub).spec.manifest.id(),
        });
        assert_eq!(manifests_in_works(&server), [reference.clone(), reference]);
        assert!(note_sent_by(&hub).await == note);
        hub.place().await;
        assert_eq!(server.take_writes(), ["PUT clusters/status"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_no_member_would_take_is_refused_by_its_size() {
    let server = shop();
    set_note(&server, &"x".repeat(3 << 20));
    let hub = Hub::leading(&server).await;
    hub.place().await;
    assert!(hub.wiring.index.read().write_error(&web()).unwrap().ends_with("at most 3 MiB"));
    assert_eq!(server.all("works"), [Value::Null; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_reference_is_never_sent_and_a_lost_manifest_is_stored_again_from_its_template() {
    let note = noise(1, 20 << 10);
    let server = large_shop(&note).await;
    server.remove_all("secrets");
    let hub = Hub::leading(&server).await;
    let sync = connect(&hub).await;
    list(&hub, &sync, Vec::new()).await;
    assert_eq!(next_orders(&sync).await, Some(Orders { synced: true, ..Orders::default() }));

    server.take_writes();
    hub.place().await;
    assert_eq!(server.take_writes(), ["POST secrets"]);
    assert!(next_orders(&sync).await.unwrap().orders[0].manifest.len() > note.len());
}

#[tokio::test(start_paused = true)]
async fn a_lost_manifest_that_cannot_be_made_again_holds_up_edits_and_deletions() {
    let server = large_shop(&noise(1, 20 << 10)).await;
    server.remove_all("secrets");
    set_note(&server, &noise(2, 20 << 10));
    for _ in ["edited", "deleted"] {
        let hub = Hub::leading(&server).await;
        hub.place().await;
        assert_eq!(server.take_writes(), [""; 0]);
        let situation = hub.wiring.index.read().situation(&web(), Default::default()).unwrap();
        assert_eq!(plan(&situation).scheduled.reason, Reason::ManifestMissing);
        delete_template(&server);
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_hub_keeps_a_manifest_whose_secret_is_deleted_and_stores_it_again() {
    let note = noise(1, 20 << 10);
    let server = large_shop(&note).await;
    let hub = Hub::leading(&server).await;
    let metadata = serde_json::from_value(server.all("secrets")[0]["metadata"].clone()).unwrap();
    server.remove_all("secrets");
    let deleted_at = server.put("other//object", json!({}))["metadata"]["resourceVersion"].take();
    hub.wiring
        .manifests
        .record(Update::Watched(Version::new(Name::of(&metadata), deleted_at.as_str()), None));
    write_ready(&hub).await;
    assert!(note_sent_by(&hub).await == note);
    server.take_writes();
    hub.place().await;
    assert_eq!(server.take_writes(), ["POST secrets"]);
}

async fn write_ready(hub: &Hub) {
    let sync = connect(hub).await;
    report(&sync, &first_order(hub, &sync).await, Outcome::Applied);
    write_status(hub).await;
}

#[tokio::test(start_paused = true)]
async fn a_work_of_format_1_gives_up_its_large_manifest_once_it_is_ready_and_sends_the_same() {
    let server = large_shop(&noise(1, 20 << 10)).await;
    let whole = work(&Hub::leading(&server).await);
    for cluster in ["a", "b"] {
        let id = format!("works/karmada-es-{cluster}/{}", whole.name());
        let spec = json!({"workload": {"manifests": [whole.spec.manifest]}});
        server.put(&id, json!({"metadata": {"annotations": null}, "spec": spec}));
    }
    server.remove_all("secrets");
    let hub = Hub::leading(&server).await;
    hub.place().await;
    assert_eq!(server.take_writes(), [""; 0]);

    let sync = connect(&hub).await;
    let before = first_order(&hub, &sync).await;
    let status = br#"{"observedGeneration":1,"replicas":1}"#.to_vec();
    let healthy = towline_proto::v1::Report {
        id: before.id.clone(),
        stamp: before.stamp.clone(),
        outcome: Outcome::Applied.into(),
        health: towline_proto::v1::Health::Healthy.into(),
        status,
        ..Default::default()
    };
    sync.receive_reports(towline_proto::v1::Reports { reports: vec![healthy] }).unwrap();
    write_status(&hub).await;
    server.take_writes();
    hub.place().await;
    assert_eq!(server.take_writes(), ["POST secrets", "PUT works"]);
    let after = next_orders(&sync).await.unwrap().orders.remove(0);
    assert_eq!((after.manifest_hash, after.manifest), (before.manifest_hash, Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_reference_to_another_objects_manifest_gets_nothing() {
    let server = large_shop(&noise(1, 20 << 10)).await;
    let mut forged = manifests_in_works(&server).remove(0);
    forged["metadata"]["namespace"] = "other".into();
    server.put("works/karmada-es-a/forged", json!({"spec": {"workload": {"manifests": [forged]}}}));
    let hub = Hub::leading(&server).await;
    let key = ObjectKey::new("apps/v1", "Deployment", "other", "web");
    assert!(hub.wiring.index.read().works().on("a", &key).unwrap().lacks_manifest());
}

#[tokio::test(start_paused = true)]
async fn what_works_have_alike_is_one_in_memory() {
    for server in [placed_shop().await, large_shop(&noise(1, 20 << 10)).await] {
        let hub = Hub::leading(&server).await;
        let index = hub.wiring.index.read();
        let [a, b] = ["a", "b"]
            .map(|cluster| index.works().on(cluster, &web()).unwrap().spec.manifest.json());
        assert!(std::ptr::eq(a, b));
        let [a, b] =
            ["a", "b"].map(|cluster| &index.works().on(cluster, &web()).unwrap().metadata.rest);
        assert!(std::sync::Arc::ptr_eq(a, b));
    }
}
