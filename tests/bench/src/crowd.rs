//! The load generator: many whole agents in this process, each with a simulated member.

use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::Parser;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use towline_process::monitor;
use tracing::Instrument;

use crate::commands::towline;
use crate::member::{Discovery, Member};
use crate::objects::{CLUSTERS, is_ready};
use crate::rig::{HUBS, Rig, Site};
use crate::watch::Watch;

/// The hub turns away more than 32 that join at once.
pub(crate) const JOINING: usize = 24;
/// A token lists who has used it, so one for a whole fleet would grow with it.
pub(crate) const USES: usize = 200;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    agent: towline_agent::Options,
    #[command(flatten)]
    monitor: monitor::Options,
}

pub(crate) struct Crowd {
    pub(crate) names: Vec<String>,
    pub(crate) members: Vec<Arc<Member>>,
    /// The Clusters that are Ready.
    pub(crate) ready: Watch,
    discovery: Arc<Discovery>,
    agents: mpsc::Sender<(String, Flags, Arc<Member>)>,
}

/// Runs agents until the sender is dropped. They have a thread of their own, so that they delay no timing.
fn host() -> anyhow::Result<mpsc::Sender<(String, Flags, Arc<Member>)>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (sender, mut wanted) = mpsc::channel::<(String, Flags, Arc<Member>)>(JOINING);
    let start_each = async move {
        while let Some((name, flags, member)) = wanted.recv().await {
            let agent = async move {
                let ended = towline_agent::run(member.client(), flags.agent, &flags.monitor).await;
                ended.inspect_err(|error| tracing::error!("a simulated agent has ended: {error:#}"))
            };
            spawn_local(agent.instrument(tracing::error_span!("agent", name)));
        }
    };
    std::thread::spawn(move || LocalSet::new().block_on(&runtime, start_each));
    Ok(sender)
}

pub(crate) async fn token(rig: &Rig) -> anyhow::Result<String> {
    Ok(towline(rig, &format!("token create --uses={USES}")).await?.trim().into())
}

impl Crowd {
    /// Starts a hub, and joins half of the clusters to each of its replicas.
    pub(crate) async fn on_two_replicas(site: &Site, count: usize) -> anyhow::Result<(Rig, Self)> {
        let rig = site.start(&towline_sandbox::Shape { hubs: HUBS.len(), ..site.shape(0) }).await?;
        let mut crowd = Self::new(&rig).await?;
        let (first, second) = rig.sandbox.gateway().split_once(',').context("one gateway")?;
        crowd.grow(&rig, &format!("{first},{second}"), count / 2).await?;
        crowd.grow(&rig, &format!("{second},{first}"), count - count / 2).await?;
        Ok((rig, crowd))
    }

    pub(crate) async fn new(rig: &Rig) -> anyhow::Result<Self> {
        Ok(Self {
            names: Vec::new(),
            members: Vec::new(),
            ready: Watch::those(&rig.hub, CLUSTERS, is_ready).await?,
            discovery: Arc::new(Discovery::copy(&rig.hub).await?),
            agents: host()?,
        })
    }

    /// Joins this many more, which dial `gateway`, and returns once all are Ready.
    pub(crate) async fn grow(
        &mut self,
        rig: &Rig,
        gateway: &str,
        count: usize,
    ) -> anyhow::Result<()> {
        let (before, mut token) = (self.ready.view().kept.len(), String::new());
        for started in 0..count {
            if started % USES == 0 {
                token = self::token(rig).await?;
            }
            self.ready.until_count((before + started).saturating_sub(JOINING)).await?;
            let (name, member) =
                (format!("sim-{:05}", self.names.len()), Member::new(self.discovery.clone()));
            let flags = Flags::try_parse_from([
                "agent",
                "--hub",
                gateway,
                "--token",
                &token,
                "--cluster",
                &name,
            ])?;
            let sent = self.agents.send((name.clone(), flags, member.clone())).await;
            ensure!(sent.is_ok(), "the simulated agents have ended");
            self.names.push(name);
            self.members.push(member);
        }
        self.ready.until_count(before + count).await.map(drop)
    }
}
