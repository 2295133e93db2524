//! Tells the hub that the agent is alive, and whether the member's API server is.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::anyhow;
use kube::Client;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use towline_kube::api::call;
use towline_proto::tidy;
use towline_proto::v1::AgentHeartbeat;

use super::service::{Outbound, ToHub};

const PROBE_DEADLINE: Duration = Duration::from_secs(5);

pub(super) async fn send_heartbeats(
    member: &Client,
    outbound: &Outbound,
    interval: Duration,
) -> Infallible {
    // Probes run apart, so that a hanging API server does not silence the heartbeat that reports it.
    let (probed, mut latest) = watch::channel(failing("no answer yet"));
    let probes = async {
        loop {
            probed.send_replace(probe(member).await);
            sleep(interval).await;
        }
    };
    let heartbeats = async {
        let _ = timeout(interval / 2, latest.changed()).await;
        loop {
            let heartbeat = latest.borrow().clone();
            outbound.send(ToHub::Heartbeat(heartbeat)).await;
            sleep(interval).await;
        }
    };
    tokio::select! {
        never = probes => never,
        never = heartbeats => never,
    }
}

fn failing(error: &str) -> AgentHeartbeat {
    AgentHeartbeat { api_server_error: tidy(error), ..Default::default() }
}

async fn probe(client: &Client) -> AgentHeartbeat {
    let check = async {
        // Unlike /version, this fails when etcd does.
        call(client.request_text(http::Request::get("/readyz").body(Vec::new())?)).await?;
        anyhow::Ok(call(client.apiserver_version()).await?.git_version)
    };
    let late = |_| Err(anyhow!("it did not answer within {PROBE_DEADLINE:?}"));
    match timeout(PROBE_DEADLINE, check).await.unwrap_or_else(late) {
        Ok(kubernetes_version) => AgentHeartbeat { kubernetes_version, ..Default::default() },
        Err(error) => {
            // The answer lists every check, and starts each failed one with `[-]`.
            let text = error.to_string();
            failing(text.lines().find(|line| line.starts_with("[-]")).unwrap_or(&text))
        }
    }
}
