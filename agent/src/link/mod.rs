//! The stream to the hub, kept up for ever.

mod dial;
mod tls;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use kube::Client;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use towline_proto::v1::agent_message::Body as ToHub;
use towline_proto::v1::hub_message::Body as FromHub;
use towline_proto::v1::{
    AgentHeartbeat, AgentMessage, Hello, HubMessage, Inventory, Reports, Welcome,
};
use towline_proto::{CAPABILITY_WORKS, capabilities, chunk, tidy};
use towline_runtime::api::call;
use towline_runtime::retry::Retry;

pub(crate) use self::dial::{Address, dial};
pub(crate) use self::tls::{Trust, tls_config};
use crate::Agent;
use crate::identity::Identity;
use crate::survey::Telling;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);
const ORPHAN_CHECK: Duration = Duration::from_millis(500);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
const WELCOME_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
struct Timing {
    interval: Duration,
    grace: Duration,
}

impl Timing {
    fn of(welcome: &Welcome) -> Self {
        let bounded =
            |milliseconds: u64| Duration::from_millis(milliseconds.clamp(50, u32::MAX.into()));
        Self {
            interval: bounded(welcome.heartbeat_interval_ms),
            grace: bounded(welcome.heartbeat_grace_ms),
        }
    }
}

struct Outbound(mpsc::Sender<AgentMessage>);

impl Outbound {
    /// If the stream has ended, the receiving side knows why, and is the one to say so.
    async fn send(&self, body: ToHub) {
        if self.0.send(AgentMessage { body: Some(body) }).await.is_err() {
            std::future::pending().await
        }
    }
}

pub(crate) async fn maintain(agent: &Arc<Agent>, identity: &Identity) {
    let mut retry = Retry::new(FIRST_RETRY, SLOWEST_RETRY);
    loop {
        let error = match connect(agent, identity).await {
            Ok((timing, inbound, outbound)) => {
                let (began, synced) = (Instant::now(), AtomicBool::new(false));
                let Err(error) = tokio::select! {
                    ended = receive(agent, inbound, timing, &synced) => ended,
                    ended = send(agent, &outbound, timing, &synced) => Ok(ended),
                };
                // Only a link that lasted earns a quick retry, or two agents with one identity
                // would throw each other out without pause. The ceiling is set so that a hub that
                // restarts is found again within its grace period.
                if began.elapsed() > timing.interval {
                    retry = Retry::new(FIRST_RETRY, SLOWEST_RETRY.min(timing.interval));
                }
                error
            }
            Err(error) => error,
        };
        tracing::warn!("no link to the hub; trying again: {error:#}");
        retry.wait().await;
    }
}

fn refusal(status: Status) -> anyhow::Error {
    anyhow!("{} ({:?})", tidy(status.message()), status.code())
}

async fn connect(
    agent: &Agent,
    identity: &Identity,
) -> anyhow::Result<(Timing, Streaming<HubMessage>, Outbound)> {
    let mut hub = dial(&agent.options.hub, &identity.tls).await?;
    let (sender, receiver) = mpsc::channel(2);
    let outbound = Outbound(sender);
    let hello = Hello {
        agent_version: crate::VERSION.into(),
        capabilities: capabilities(),
        cluster: agent.options.cluster.clone(),
        member_uid: identity.member_uid.clone(),
    };
    outbound.send(ToHub::Hello(hello)).await;
    let answer = timeout(WELCOME_DEADLINE, hub.link(ReceiverStream::new(receiver)))
        .await
        .context("waiting for the hub to answer")?;
    let mut inbound =
        answer.map_err(refusal).context("the hub did not accept the link")?.into_inner();
    let Some(FromHub::Welcome(welcome)) = next(&mut inbound, WELCOME_DEADLINE).await? else {
        bail!("the hub did not begin with Welcome");
    };
    ensure!(
        welcome.capabilities.iter().any(|c| c == CAPABILITY_WORKS),
        "the hub lacks the capability {CAPABILITY_WORKS:?}"
    );
    tracing::info!(hub = %agent.options.hub, version = tidy(&welcome.hub_version), "connected to the hub");
    Ok((Timing::of(&welcome), inbound, outbound))
}

async fn next(
    inbound: &mut Streaming<HubMessage>,
    deadline: Duration,
) -> anyhow::Result<Option<FromHub>> {
    let message = timeout(deadline, inbound.message())
        .await
        .ok()
        .with_context(|| format!("no word from the hub for {deadline:?}"))?;
    Ok(message.map_err(refusal)?.context("the hub closed the stream")?.body)
}

async fn receive(
    agent: &Agent,
    mut inbound: Streaming<HubMessage>,
    timing: Timing,
    synced: &AtomicBool,
) -> anyhow::Result<Infallible> {
    loop {
        if let Some(FromHub::Orders(orders)) = next(&mut inbound, timing.grace).await? {
            let manifests = orders.orders.iter().filter(|order| !order.manifest.is_empty()).count();
            tracing::debug!(
                orders = orders.orders.len(),
                manifests,
                unknown = orders.unknown.len(),
                "received orders"
            );
            // Everything is held before anything starts, so that each object finds its prerequisites.
            let ids: Vec<_> =
                orders.orders.into_iter().map(|order| agent.holdings.accept(order)).collect();
            orders.unknown.iter().for_each(|id| agent.holdings.disown(id));
            ids.iter().flatten().chain(&orders.unknown).for_each(|id| agent.queue.add(id.clone()));
            ids.into_iter().try_for_each(|accepted| accepted.map(drop))?;
            synced.fetch_or(orders.synced, Ordering::Relaxed);
        }
    }
}

async fn send(
    agent: &Agent,
    outbound: &Outbound,
    timing: Timing,
    synced: &AtomicBool,
) -> Infallible {
    // Probes run apart, so that a hanging API server does not silence the heartbeat that reports it.
    let (probed, mut latest) = watch::channel(AgentHeartbeat {
        api_server_error: "no answer yet".into(),
        ..Default::default()
    });
    let probes = async {
        loop {
            probed.send_replace(probe(&agent.client, PROBE_DEADLINE).await);
            sleep(timing.interval).await;
        }
    };
    let heartbeats = async {
        let _ = timeout(timing.interval / 2, latest.changed()).await;
        loop {
            let heartbeat = latest.borrow().clone();
            outbound.send(ToHub::Heartbeat(heartbeat)).await;
            sleep(timing.interval).await;
        }
    };
    // Before the sync has ended, any object may only be waiting for its order. A list that holds for
    // two looks in a row is not one Work being made again.
    let orphans = async {
        let (mut seen, mut told) = (None, None);
        loop {
            sleep(ORPHAN_CHECK).await;
            let now = synced.load(Ordering::Relaxed).then(|| agent.holdings.orphans());
            if let Some(orphans) = now.clone().filter(|_| now == seen && now != told) {
                outbound.send(ToHub::Orphans(orphans)).await;
                told.clone_from(&now);
            }
            seen = now;
        }
    };
    let surveys = async {
        let mut telling = Telling::new(&agent.survey);
        loop {
            outbound.send(ToHub::Survey(telling.next().await)).await;
        }
    };
    let reports = async {
        let mut inventory = agent.holdings.inventory().into_iter();
        loop {
            let (holdings, last) = (chunk(&mut inventory), inventory.len() == 0);
            outbound.send(ToHub::Inventory(Inventory { holdings, last })).await;
            if last {
                break;
            }
        }
        loop {
            outbound
                .send(ToHub::Reports(Reports { reports: agent.holdings.next_reports().await }))
                .await;
        }
    };
    tokio::select! {
        never = probes => never,
        never = orphans => never,
        never = surveys => never,
        never = heartbeats => never,
        never = reports => never,
    }
}

async fn probe(client: &Client, deadline: Duration) -> AgentHeartbeat {
    let check = async {
        // Unlike /version, this fails when etcd does.
        call(client.request_text(http::Request::get("/readyz").body(Vec::new())?)).await?;
        anyhow::Ok(call(client.apiserver_version()).await?.git_version)
    };
    match timeout(deadline, check)
        .await
        .unwrap_or_else(|_| Err(anyhow!("it did not answer within {deadline:?}")))
    {
        Ok(kubernetes_version) => AgentHeartbeat { kubernetes_version, ..Default::default() },
        Err(error) => {
            // The answer lists every check, and marks the failed ones so.
            let text = error.to_string();
            let failed = text.lines().find(|line| line.starts_with("[-]")).unwrap_or(&text);
            AgentHeartbeat { api_server_error: tidy(failed), ..Default::default() }
        }
    }
}
