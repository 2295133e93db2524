//! The stream to the hub, kept up for ever.

mod address;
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
use tonic::{Code, Status, Streaming};
use towline_proto::v1::agent_message::Body as ToHub;
use towline_proto::v1::hub_message::Body as FromHub;
use towline_proto::v1::{
    AgentHeartbeat, AgentMessage, Hello, HubMessage, Inventory, JoinResponse, Reports, Welcome,
};
use towline_proto::{CAPABILITY_WORKS, capabilities, chunk, tidy};
use towline_runtime::api::call;
use towline_runtime::retry::Retry;

pub use self::address::Address;
pub(crate) use self::dial::{Dialler, Fault, Step, reach, secure};
pub(crate) use self::tls::{Trust, tls_config};
use crate::Agent;
use crate::join::{Refused, join};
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

/// The hub's reason for ending or refusing a link.
#[derive(Debug, thiserror::Error)]
#[error("{} ({:?})", tidy(.0.message()), .0.code())]
struct Refusal(Status);

/// Whether only joining again would help.
fn is_shut_out(error: &anyhow::Error) -> bool {
    let refused = |Refusal(status): &Refusal| {
        matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied)
    };
    error.downcast_ref().is_some_and(refused)
        || error.downcast_ref().is_some_and(|fault: &Fault| fault.other_hub)
}

pub(crate) async fn maintain(agent: &Arc<Agent>) {
    let mut retry = Retry::new(FIRST_RETRY, SLOWEST_RETRY);
    let mut dialler = Dialler::new(&agent.options, agent.meter.clone());
    // An agent that was shut out comes back only because someone restarted it with a new token.
    let used = agent.identity.certificate().map(|certificate| certificate.token_id);
    let mut spare_token =
        agent.options.token().ok().filter(|token| Some(&token.id) != used.as_ref());
    loop {
        let error = match connect(agent, &dialler).await {
            Ok((timing, inbound, outbound)) => {
                let began = Instant::now();
                spare_token = None;
                agent.turn.set_linked(true);
                let ended = serve(agent, timing, inbound, outbound).await;
                agent.turn.set_linked(false);
                // Only a link that lasted earns a quick retry, or two agents with one identity
                // would throw each other out without pause. The ceiling is set so that a hub that
                // restarts is found again within its grace period.
                if began.elapsed() > timing.interval {
                    retry = Retry::new(FIRST_RETRY, SLOWEST_RETRY.min(timing.interval));
                }
                match ended {
                    Ok(()) => {
                        tracing::info!("renewed the certificate; connecting with it");
                        retry.wait().await;
                        continue;
                    }
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        if error.downcast_ref().is_some_and(|Refusal(status)| status.code() == Code::Aborted) {
            agent.turn.note_ousting();
        }
        if let Some(token) = spare_token.as_ref().filter(|_| is_shut_out(&error)) {
            let joined = join(&dialler, &agent.identity, token).await;
            spare_token.take_if(|_| joined.as_ref().err().is_none_or(anyhow::Error::is::<Refused>));
            match joined {
                Ok(()) => continue,
                Err(error) => tracing::warn!("cannot join again with the new token: {error:#}"),
            }
        }
        tracing::warn!("no link to the hub; trying again: {error:#}");
        dialler.try_another();
        retry.wait().await;
    }
}

/// Returns without an error once it has a new certificate to connect with.
async fn serve(
    agent: &Agent,
    timing: Timing,
    inbound: Streaming<HubMessage>,
    outbound: Outbound,
) -> anyhow::Result<()> {
    let (synced, (renewal, mut renewed)) = (AtomicBool::new(false), watch::channel(None));
    let renew = async {
        let granted: Option<JoinResponse> = renewed.wait_for(Option::is_some).await?.clone();
        let token_id = agent.identity.certificate().map(|old| old.token_id).unwrap_or_default();
        let (granted, mut retry) =
            (granted.unwrap_or_default(), Retry::new(FIRST_RETRY, Duration::from_secs(60)));
        while let Err(error) = agent.identity.adopt(&granted, &token_id).await {
            tracing::warn!("cannot keep the renewed certificate; trying again: {error:#}");
            retry.wait().await;
        }
        Ok(())
    };
    tokio::select! {
        Err(error) = receive(agent, inbound, timing, &synced, &renewal) => Err(error),
        never = send(agent, &outbound, timing, &synced) => match never {},
        renewed = renew => renewed,
    }
}

async fn connect(
    agent: &Agent,
    dialler: &Dialler,
) -> anyhow::Result<(Timing, Streaming<HubMessage>, Outbound)> {
    let identity = &agent.identity;
    let mut hub =
        dialler.dial(&identity.certificate().context("the agent has not joined")?.tls).await?;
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
        answer.map_err(Refusal).context("the hub did not accept the link")?.into_inner();
    let Some(FromHub::Welcome(welcome)) = next(agent, &mut inbound, WELCOME_DEADLINE).await? else {
        bail!("the hub did not begin with Welcome");
    };
    ensure!(
        welcome.capabilities.iter().any(|c| c == CAPABILITY_WORKS),
        "the hub lacks the capability {CAPABILITY_WORKS:?}"
    );
    tracing::info!(hub = %dialler.address(), version = tidy(&welcome.hub_version), "connected to the hub");
    Ok((Timing::of(&welcome), inbound, outbound))
}

async fn next(
    agent: &Agent,
    inbound: &mut Streaming<HubMessage>,
    deadline: Duration,
) -> anyhow::Result<Option<FromHub>> {
    let message = agent
        .meter
        .unless_silent(deadline, inbound.message(), || {})
        .await
        .with_context(|| format!("no word from the hub for {deadline:?}"))?;
    Ok(message.map_err(Refusal)?.context("the hub closed the stream")?.body)
}

async fn receive(
    agent: &Agent,
    mut inbound: Streaming<HubMessage>,
    timing: Timing,
    synced: &AtomicBool,
    renewal: &watch::Sender<Option<JoinResponse>>,
) -> anyhow::Result<Infallible> {
    loop {
        let message = next(agent, &mut inbound, timing.grace).await?;
        if let Some(FromHub::Renewal(granted)) = message {
            renewal.send_replace(Some(granted));
        } else if let Some(FromHub::Orders(orders)) = message {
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
        let mut telling = Telling::new(&agent.survey, agent.options.confine.is_empty());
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
