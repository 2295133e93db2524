//! The controllers and Work sync, wired as in a real hub, against an API server in this process.

mod api_server;
mod large;
mod placement;
mod takeover;
mod work_sync;

use std::time::Duration;

use clap::{Args, FromArgMatches};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use towline_api::object::ObjectKey;
use towline_kube::queue::Next;
use towline_plan::index::TemplateKind;

use self::api_server::ApiServer;
use crate::ha::Replica;
use crate::options::Options;
use crate::pki::{Authorities, Authority};
use crate::wiring::Wiring;

const TEMPLATE: &str = "deployments/shop/web";

pub(crate) fn options(flags: &[&str]) -> Options {
    let command = Options::augment_args(clap::Command::new("hub").no_binary_name(true));
    Options::from_arg_matches(&command.get_matches_from(flags)).unwrap()
}

fn web() -> ObjectKey {
    ObjectKey::new("apps/v1", "Deployment", "shop", "web")
}

fn ready() -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!({"type": "Ready", "status": "True", "reason": "ClusterReady", "message": "", "lastTransitionTime": time})
}

fn add_cluster(server: &ApiServer, name: &str) {
    let spec = json!({"id": name, "towline": {"keyFingerprint": name}});
    let status = json!({"phase": "Ready", "conditions": [ready()]});
    server.put(&format!("clusters//{name}"), json!({"spec": spec, "status": status}));
}

/// Two Ready clusters, a Deployment, and a policy that sends it to both.
fn shop() -> ApiServer {
    let server = ApiServer::default();
    add_cluster(&server, "a");
    add_cluster(&server, "b");
    server.put("namespaces//shop", json!({}));
    server.put(TEMPLATE, json!({"spec": {"replicas": 1}}));
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let placement = json!({"clusterAffinity": {"clusterNames": ["a", "b"]}});
    let spec = json!({"resourceSelectors": selectors, "placement": placement});
    server.put("propagationpolicies/shop/own", json!({"spec": spec}));
    server
}

/// The same, once a hub has placed the Deployment.
async fn placed_shop() -> ApiServer {
    let server = shop();
    Hub::leading(&server).await.place().await;
    server.take_writes();
    server
}

fn delete_template(server: &ApiServer) {
    server.put(TEMPLATE, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
}

/// A hub that has listed everything. Its watches then bring nothing, and no queue runs, so a test
/// decides what it knows and what it does.
struct Hub {
    wiring: Wiring,
    _watches: [JoinSet<()>; 2],
}

impl Hub {
    async fn following(server: &ApiServer) -> Self {
        Self::with_flags(server, &["--lease-duration=1h"]).await
    }

    async fn with_flags(server: &ApiServer, flags: &[&str]) -> Self {
        let client = server.client();
        let options = options(flags);
        let replica = Replica::new(&client, &options).unwrap();
        replica.register(&options).await.unwrap();
        let authorities = Authorities::of(Authority::generate(Duration::from_secs(60)).unwrap());
        let (wiring, _, new_caches) = Wiring::new(&client, &options, replica, authorities);
        wiring.finalized_kinds.load().await.unwrap();
        let mut watches = wiring.spawn_leader_watches(new_caches);
        watches.spawn(wiring.watch_works());
        let watches = [watches, wiring.spawn_common_watches()];
        wiring.index.update(|index| index.retain_kind(TemplateKind::namespaces()));
        // The clock is paused, so this ends as soon as every watch has listed and is idle.
        tokio::time::sleep(Duration::from_millis(1)).await;
        server.take_writes();
        Self { wiring, _watches: watches }
    }

    async fn leading(server: &ApiServer) -> Self {
        let hub = Self::following(server).await;
        hub.wiring.replica.begin_leading();
        hub
    }

    async fn place(&self) -> Next {
        self.wiring.placement().reconcile(web()).await
    }
}
