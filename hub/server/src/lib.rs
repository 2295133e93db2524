//! The hub.
//!
//! ```text
//! watches ─► state ─► triggers ─► place ─► bindings, Works ─► gateway ─► agents
//!                         └─────► status ◄─ links (reports, heartbeats) ◄─┘
//! ```
//!
//! Every queue handler reads the cached state, asks `towline_plan` what to do, and writes that. The
//! answer to each write goes back into the state, which triggers whatever follows from it.
//!
//! Every replica watches Works and Clusters, serves agents, and stores what its own agents report.
//! The leader does all the rest.

mod allowance;
mod api_lists;
pub mod ca;
mod clock;
mod confirm;
mod definitions;
mod events;
mod gateway;
mod install;
mod kinds;
mod ledger;
mod links;
mod metrics;
mod options;
mod pki;
mod place;
mod queues;
mod replica;
mod roles;
mod situation;
mod state;
mod status;
mod store;
mod templates;
pub mod tokens;
mod triggers;
mod trust;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use towline_runtime::api::ApiError;
use towline_runtime::monitor::Monitor;
use towline_runtime::retry::Retry;

#[cfg(feature = "internals")]
#[doc(hidden)]
pub use gateway::internals;
pub use options::Options;

use crate::roles::Role;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Enough to keep an API server busy. Each call in flight holds a connection.
const CONCURRENCY: usize = 32;

struct Hub {
    client: Client,
    options: Options,
    replica: replica::Replica,
    role: watch::Sender<Role>,
    authorities: watch::Sender<Arc<pki::Authorities>>,
    /// Lock this before `links`, never after.
    state: Mutex<state::State>,
    links: links::Links,
    ledger: ledger::Ledger,
    clock: clock::Timekeeper,
    queues: queues::Queues,
    /// Shared by the Work writes of all templates that go to many clusters.
    fan_out: Semaphore,
    timers: status::Timers,
    events: events::Events,
    meters: metrics::Meters,
    crds_changed: Notify,
}

/// Runs the hub until it fails or is interrupted. It keeps nothing that needs saving first.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let mut interrupted = std::pin::pin!(towline_runtime::process::interrupted()?);
    options.check()?;
    gateway::allow_many_connections();
    let monitor = Monitor::start(&options.monitor).await?;
    let mut patient = false;
    loop {
        let (hub, outbox) = tokio::select! {
            prepared = prepare(&client, &options, patient) => prepared?,
            () = &mut interrupted => return Ok(()),
        };
        monitor.show(&hub);
        let outcome = tokio::select! {
            outcome = roles::live(&hub, outbox) => Some(outcome),
            () = &mut interrupted => None,
        };
        hub.role.send_replace(Role::Ended);
        hub.replica.resign().await;
        match outcome {
            // Nothing of the old life is kept, so nothing that it had decided can still be done.
            Some(Ok(())) => tracing::warn!("this replica has lost its Lease, and starts afresh"),
            other => return other.unwrap_or(Ok(())),
        }
        patient = true;
    }
}

/// A refusal at the first start is for a person to see. An API server that does not answer, and any
/// later failure, is waited out.
async fn prepare(
    client: &Client,
    options: &Options,
    patient: bool,
) -> anyhow::Result<(Arc<Hub>, events::Outbox)> {
    let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(10));
    loop {
        match Hub::new(client, options).await {
            Err(error)
                if patient || matches!(error.downcast_ref(), Some(ApiError::Unreachable(_))) =>
            {
                tracing::warn!("cannot start; trying again: {error:#}")
            }
            outcome => return outcome,
        }
        retry.wait().await;
    }
}

impl Hub {
    async fn new(
        client: &Client,
        options: &Options,
    ) -> anyhow::Result<(Arc<Self>, events::Outbox)> {
        install::install(client).await?;
        let authorities = pki::Authorities::load_or_create(client).await?;
        let replica = replica::Replica::new(client, options)?;
        replica.enrol(options).await.context("creating this replica's Lease")?;
        let (events, outbox) = events::channel();
        let hub = Self {
            client: client.clone(),
            options: options.clone(),
            replica,
            role: watch::Sender::new(Role::Following),
            authorities: watch::Sender::new(authorities.into()),
            state: Mutex::default(),
            links: links::Links::new(options.heartbeat_grace),
            ledger: ledger::Ledger::new(client),
            clock: clock::Timekeeper::new(options),
            queues: queues::Queues::new(),
            fan_out: Semaphore::new(CONCURRENCY / 2),
            timers: status::Timers::default(),
            events,
            meters: metrics::Meters::default(),
            crds_changed: Notify::new(),
        };
        Ok((Arc::new(hub), outbox))
    }
}

fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("the system gave no random bytes")?;
    Ok(bytes)
}
