//! What a follower must show of its watches before it leads.

use serde_json::json;

use super::api_server::ApiServer;
use super::{Hub, placed_shop};

async fn has_caught_up_after(unseen: impl FnOnce(&ApiServer)) -> bool {
    let server = placed_shop().await;
    let hub = Hub::following(&server).await;
    unseen(&server);
    hub.wiring.catch_up_common_watches().await
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_has_seen_every_write_need_not_list() {
    assert!(has_caught_up_after(|_| {}).await);
    assert!(has_caught_up_after(|server| drop(server.put("namespaces//other", json!({})))).await);
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_has_missed_a_write_must_list() {
    for id in [
        "resourcebindings/shop/web-deployment",
        "resourcebindings/shop/new",
        "clusterresourcebindings//new",
        "clusters//a",
        "secrets/towline-system/towline-manifest-new",
    ] {
        assert!(!has_caught_up_after(|server| drop(server.put(id, json!({})))).await, "{id}");
    }
    assert!(!has_caught_up_after(|server| server.remove_all("resourcebindings")).await);
}
