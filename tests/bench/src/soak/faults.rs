//! Which faults happen, and making them happen.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use fastrand::Rng;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::applications::{APPLICATIONS, Application, Id};
use super::names::{HUBS, MEMBERS, NAMESPACE};
use super::witness::Witness;
use crate::etcd::Etcd;
use crate::objects::{BINDINGS, CLUSTERS, is_ready, text, within};
use crate::relay::{Flow, Relay};
use crate::rig::{Rig, eventually};

const AT_ONCE: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Hub,
    Agent,
    ApiServer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Kill(Role),
    Pause(Role),
    Link(Flow),
    Compact,
}

/// With how many of each are in one deck. An API server takes long to start.
const DECK: [(Kind, usize); 10] = [
    (Kind::Kill(Role::Hub), 3),
    (Kind::Kill(Role::Agent), 3),
    (Kind::Kill(Role::ApiServer), 1),
    (Kind::Pause(Role::Hub), 2),
    (Kind::Pause(Role::Agent), 2),
    (Kind::Pause(Role::ApiServer), 2),
    (Kind::Link(Flow::Cut), 2),
    (Kind::Link(Flow::Stalled), 2),
    (Kind::Link(Flow::Slow), 2),
    (Kind::Compact, 1),
];

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Kill(Role::Hub) => "hubs killed",
            Self::Kill(Role::Agent) => "agents killed",
            Self::Kill(Role::ApiServer) => "API servers killed",
            Self::Pause(Role::Hub) => "hubs paused",
            Self::Pause(Role::Agent) => "agents paused",
            Self::Pause(Role::ApiServer) => "API servers paused",
            Self::Link(Flow::Stalled) => "links stalled",
            Self::Link(Flow::Slow) => "links slowed",
            Self::Link(_) => "links cut",
            Self::Compact => "compactions",
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    /// A process, or for a link, the number of its relay.
    target: String,
    lasts: Duration,
    /// Until the next one may begin.
    gap: Duration,
}

/// Deals from shuffled decks, so that even a short run has every kind.
pub(super) fn draw(count: usize, random: &mut Rng) -> Vec<Fault> {
    let mut kinds = Vec::new();
    while kinds.len() < count {
        let mut deck: Vec<_> = DECK.iter().flat_map(|(kind, count)| vec![*kind; *count]).collect();
        random.shuffle(&mut deck);
        kinds.extend(deck);
    }
    let deal = |kind| {
        let (member, replica) =
            (MEMBERS[random.usize(..MEMBERS.len())], random.usize(..HUBS.len()));
        let target = match kind {
            Kind::Kill(Role::Hub) | Kind::Pause(Role::Hub) => HUBS[replica].into(),
            Kind::Kill(Role::Agent) | Kind::Pause(Role::Agent) => format!("{member}-agent"),
            Kind::Kill(_) | Kind::Pause(_) => {
                format!("{}-apiserver", if random.bool() { "hub" } else { member })
            }
            Kind::Link(_) => replica.to_string(),
            Kind::Compact => if random.bool() { "hub-etcd" } else { "members-etcd" }.into(),
        };
        // Half end within every timer, and half outlast some.
        let lasts = if random.bool() { random.u64(0..1500) } else { random.u64(1500..7000) };
        Fault {
            kind,
            target,
            lasts: Duration::from_millis(lasts),
            gap: Duration::from_millis(random.u64(0..3000)),
        }
    };
    kinds.into_iter().take(count).map(deal).collect()
}

/// Faults overlap, but not on one target. It returns once the last is undone.
pub(super) async fn inflict(
    rig: &Rig,
    relays: &[Relay],
    witness: &Witness,
    schedule: &[Fault],
) -> anyhow::Result<()> {
    let (mut running, mut busy) = (FuturesUnordered::new(), Vec::new());
    for (number, fault) in schedule.iter().enumerate() {
        while busy.len() >= AT_ONCE || busy.contains(&&fault.target) {
            let free: &String = running.next().await.context("no fault is running")??;
            busy.retain(|target| *target != free);
        }
        tracing::info!(number, kind = fault.kind.name(), target = fault.target, lasts = ?fault.lasts, "a fault begins");
        busy.push(&fault.target);
        running.push(async move {
            one(rig, relays, witness, fault)
                .await
                .with_context(|| format!("{fault:?}"))
                .map(|()| &fault.target)
        });
        let mut gap = std::pin::pin!(sleep(fault.gap));
        loop {
            tokio::select! {
                Some(ended) = running.next() => {
                    let free = ended?;
                    busy.retain(|target| *target != free);
                }
                () = &mut gap => break,
            }
        }
    }
    while running.next().await.transpose()?.is_some() {}
    Ok(())
}

async fn one(
    rig: &Rig,
    relays: &[Relay],
    witness: &Witness,
    Fault { kind, target, lasts, .. }: &Fault,
) -> anyhow::Result<()> {
    let sandbox = &rig.sandbox;
    if let Kind::Kill(_) | Kind::Pause(_) = kind {
        ensure!(sandbox.pid(target)?.is_some(), "{target} had ended by itself");
    }
    match *kind {
        Kind::Kill(role) => {
            block_in_place(|| sandbox.kill(target))?;
            sleep(*lasts).await;
            match role {
                Role::ApiServer => sandbox.start(target).await?,
                // They may wait for an API server or a hub that another fault is holding.
                Role::Hub | Role::Agent => sandbox.launch(target)?,
            }
        }
        Kind::Pause(_) => {
            sandbox.set_paused(target, true)?;
            sleep(*lasts).await;
            sandbox.set_paused(target, false)?;
        }
        Kind::Link(flow) => {
            let relay = &relays[target.parse::<usize>()?];
            relay.set(flow);
            sleep(*lasts).await;
            relay.set(Flow::Open);
        }
        Kind::Compact => Etcd::of(rig, target)?.compact(witness.catch_up(target).await?).await?,
    }
    Ok(())
}

async fn binding_of(rig: &Rig, application: &Application) -> anyhow::Result<Value> {
    let Id { kind, name } = application.workload();
    let address = format!("{}/{name}-{}", within(BINDINGS, NAMESPACE), kind.to_lowercase());
    Ok(rig.hub.get(&address).await?)
}

/// One outage after another, for each member that has an application now.
pub(super) async fn force_failovers(rig: &Rig) -> anyhow::Result<()> {
    let mut homes = BTreeSet::new();
    for application in &APPLICATIONS {
        let binding = binding_of(rig, application).await?;
        homes.insert(text(&binding["spec"]["clusters"][0]["name"]).to_owned());
    }
    for member in homes {
        force_failover(rig, &member).await?;
    }
    Ok(())
}

/// Holds a member's agent still until every workload that may move is Ready on another member.
async fn force_failover(rig: &Rig, member: &str) -> anyhow::Result<()> {
    let agent = format!("{member}-agent");
    rig.sandbox.set_paused(&agent, true)?;
    eventually("a failover", async || {
        ensure!(!is_ready(&rig.hub.get(&format!("{CLUSTERS}/{member}")).await?), "it is Ready");
        for application in APPLICATIONS.iter().filter(|application| application.moves) {
            let binding = binding_of(rig, application).await?;
            ensure!(
                is_ready(&binding) && binding["spec"]["clusters"][0]["name"] != member,
                "{} has not left {member}: {}",
                application.name,
                binding["status"]["conditions"]
            );
        }
        Ok(())
    })
    .await?;
    rig.sandbox.set_paused(&agent, false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_the_faults_and_twenty_have_every_kind() {
        let drawn = |seed| draw(20, &mut Rng::with_seed(seed));
        assert!(drawn(7) == drawn(7) && drawn(7) != drawn(8));
        assert!(DECK.iter().all(|(kind, _)| drawn(7).iter().any(|fault| fault.kind == *kind)));
    }
}
