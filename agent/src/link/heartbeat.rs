//! Tells the hub that the agent is alive, and whether the member's API server is.

use std::convert::Infallible;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use towline_kube::api::{ApiError, call_within};
use towline_proto::tidy;
use towline_proto::v1::AgentHeartbeat;

use super::service::{Outbound, ToHub};

const PROBE_DEADLINE: Duration = Duration::from_secs(5);

/// The member's API server, and what the probes have found of it. It outlasts a session.
pub(super) struct MemberHealth {
    client: Client,
    /// At first it is healthy, because the agent has just read its identity and its Lease there.
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    failure: Option<String>,
    version: String,
}

pub(super) async fn send_heartbeats(
    member: &MemberHealth,
    outbound: &Outbound,
    interval: Duration,
) -> Infallible {
    // Probes run apart, so that a hanging API server does not silence the heartbeat that reports it.
    let (probed, mut latest) = watch::channel(failing("no answer yet"));
    let probes = async {
        loop {
            probed.send_replace(member.probe().await);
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

impl MemberHealth {
    pub(super) fn new(client: Client) -> Self {
        Self { client, found: Mutex::default() }
    }

    async fn probe(&self) -> AgentHeartbeat {
        // Unlike /version, this fails when etcd does, and the API server's own limiter lets it pass.
        let ready = call_within(PROBE_DEADLINE, async {
            let request = http::Request::get("/readyz").body(Vec::new());
            self.client.request_text(request.map_err(kube::Error::HttpError)?).await
        });
        let ready = ready.await;
        let version = match ready {
            Ok(_) => call_within(PROBE_DEADLINE, self.client.apiserver_version()).await.ok(),
            Err(_) => None,
        };
        let mut found = self.found.lock();
        found.note(ready.err(), version.map(|version| version.git_version));
        match &found.failure {
            Some(failure) => failing(failure),
            None => {
                AgentHeartbeat { kubernetes_version: found.version.clone(), ..Default::default() }
            }
        }
    }
}

impl Found {
    fn note(&mut self, error: Option<ApiError>, version: Option<String>) {
        // Throttling shows neither that the server has failed nor that it has recovered.
        if !error.as_ref().is_some_and(ApiError::is_throttled) {
            self.failure = error.map(|error| {
                // The answer lists every check, and starts each failed one with `[-]`.
                let text = error.to_string();
                text.lines().find(|line| line.starts_with("[-]")).unwrap_or(&text).into()
            });
        }
        if let Some(version) = version {
            self.version = version;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kube::client::Body;

    use super::*;

    const SILENT: u16 = 0;

    #[tokio::test(start_paused = true)]
    async fn throttling_neither_fails_a_member_nor_heals_it() {
        let codes = Arc::new(Mutex::new((200, 200)));
        let given = codes.clone();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let (ready, version) = *given.lock();
            let code = if request.uri().path() == "/readyz" { ready } else { version };
            async move {
                if code == SILENT {
                    std::future::pending::<()>().await;
                }
                let body = if code == 200 { r#"{"gitVersion": "v1"}"# } else { "[-]etcd failed" };
                http::Response::builder().status(code).body(Body::from(body.as_bytes().to_vec()))
            }
        });
        let member = MemberHealth::new(Client::new(server, "default"));
        for (answers, is_healthy, version) in [
            ((429, 429), true, ""),
            ((200, 200), true, "v1"),
            ((200, 429), true, "v1"),
            ((200, SILENT), true, "v1"),
            ((429, 429), true, "v1"),
            ((500, 200), false, ""),
            ((429, 200), false, ""),
            ((200, 429), true, "v1"),
            ((SILENT, 200), false, ""),
        ] {
            *codes.lock() = answers;
            let heartbeat = member.probe().await;
            let said = (heartbeat.api_server_error.is_empty(), &*heartbeat.kubernetes_version);
            assert_eq!(said, (is_healthy, version), "{answers:?}");
        }
    }
}
