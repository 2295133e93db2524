//! One stream to the hub: the greeting, the heartbeats, and passing messages to the services.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::future::select_all;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use towline_process::meter::Meter;
use towline_proto::v1::{Hello, HubMessage};
use towline_proto::{CAPABILITY_TUNNEL, CAPABILITY_WORKS, capabilities, tidy};

use super::heartbeat::{MemberHealth, send_heartbeats};
use super::service::{FromHub, Outbound, Service, ToHub};
use crate::dial::{Dialler, Hub};
use crate::enrol::Identity;

const WELCOME_DEADLINE: Duration = Duration::from_secs(30);

/// The hub's reason for ending or refusing a link.
#[derive(Debug, thiserror::Error)]
#[error("{} ({:?})", tidy(.0.message()), .0.code())]
pub(super) struct Refusal(pub(super) Status);

pub(super) struct Session {
    /// For more calls on the same connection.
    pub(super) hub: Hub,
    inbound: Inbound,
    outbound: Outbound,
    pub(super) heartbeat_interval: Duration,
    /// The session ends when no byte has come from the hub for this long.
    grace: Duration,
}

impl Session {
    /// Dials, says who the agent is, and waits to be welcomed.
    pub(super) async fn open(
        dialler: &Dialler,
        identity: &Identity,
        has_tunnel: bool,
    ) -> anyhow::Result<Self> {
        let certificate = identity.certificate().context("the agent has not joined")?;
        let mut hub = dialler.dial(&certificate.tls).await?;
        let (sender, receiver) = mpsc::channel(2);
        let outbound = Outbound(sender);
        let mut capabilities = capabilities();
        capabilities.retain(|capability| has_tunnel || capability != CAPABILITY_TUNNEL);
        let hello = Hello {
            agent_version: env!("CARGO_PKG_VERSION").into(),
            capabilities,
            cluster: identity.cluster.clone(),
            member_uid: identity.member_uid.clone(),
        };
        outbound.send(ToHub::Hello(hello)).await;
        let answer = timeout(WELCOME_DEADLINE, hub.link(ReceiverStream::new(receiver))).await;
        let answer = answer.context("waiting for the hub to answer")?;
        let stream = answer.map_err(Refusal).context("the hub did not accept the link")?;
        let mut inbound = Inbound { stream: stream.into_inner(), meter: dialler.meter.clone() };
        let Some(FromHub::Welcome(welcome)) = inbound.next(WELCOME_DEADLINE).await? else {
            bail!("the hub did not begin with Welcome");
        };
        ensure!(
            welcome.capabilities.iter().any(|c| c == CAPABILITY_WORKS),
            "the hub lacks the capability {CAPABILITY_WORKS:?}"
        );
        tracing::info!(hub = %dialler.address(), version = tidy(&welcome.hub_version), "connected to the hub");
        let bounded = |millis: u64| Duration::from_millis(millis.clamp(50, u32::MAX.into()));
        Ok(Self {
            hub,
            inbound,
            outbound,
            heartbeat_interval: bounded(welcome.heartbeat_interval_ms),
            grace: bounded(welcome.heartbeat_grace_ms),
        })
    }

    /// Carries the services until the stream fails, or one of them asks for a new session.
    pub(super) async fn run(
        mut self,
        member: &MemberHealth,
        services: &[&dyn Service],
    ) -> anyhow::Result<()> {
        let running = select_all(services.iter().map(|service| service.run(&self.outbound)));
        let deliver = async {
            loop {
                let Some(mut message) = self.inbound.next(self.grace).await? else { continue };
                for service in services {
                    service.receive(&mut message)?;
                }
            }
        };
        tokio::select! {
            failed = deliver => failed,
            never = send_heartbeats(member, &self.outbound, self.heartbeat_interval) => match never {},
            _ = running => Ok(()),
        }
    }
}

struct Inbound {
    stream: Streaming<HubMessage>,
    meter: Arc<Meter>,
}

impl Inbound {
    /// `None` for a message that this agent does not know.
    async fn next(&mut self, grace: Duration) -> anyhow::Result<Option<FromHub>> {
        let message = self.meter.unless_silent(grace, self.stream.message(), || {}).await;
        let message = message.with_context(|| format!("no word from the hub for {grace:?}"))?;
        Ok(message.map_err(Refusal)?.context("the hub closed the stream")?.body)
    }
}
