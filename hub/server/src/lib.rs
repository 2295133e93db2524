//! The hub.
//!
//! ```text
//! watches ─► state ─► triggers ─► place ─► bindings, Works ─► gateway ─► agents
//!                         └─────► status ◄─ links (reports, heartbeats) ◄─┘
//! ```
//!
//! Every queue handler reads the cached state, asks `towline_plan` what to do, and writes that. The
//! answer to each write goes back into the state, which triggers whatever follows from it.

mod clock;
mod events;
mod gateway;
mod install;
mod kinds;
mod ledger;
mod links;
mod options;
mod pki;
mod place;
mod state;
mod status;
mod store;
mod templates;
pub mod tokens;
mod triggers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use towline_api::binding::Binding;
use towline_api::object::ObjectKey;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::Work;
use towline_runtime::mirror::Name;
use towline_runtime::queue::Queue;

pub use options::Options;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Enough to keep an API server busy. Each call in flight holds a connection.
const CONCURRENCY: usize = 16;

struct Hub {
    client: Client,
    options: Options,
    /// Lock this before `links`, never after.
    state: Mutex<state::State>,
    links: links::Links,
    ledger: ledger::Ledger,
    clock: Arc<clock::Timekeeper>,
    queues: Queues,
    timers: status::Timers,
    events: events::Events,
    crds_changed: Notify,
}

struct Queues {
    place: Queue<ObjectKey>,
    clusters: Queue<String>,
    works: Queue<Name>,
    bindings: Queue<ObjectKey>,
    policies: Queue<Name>,
    overrides: Queue<Name>,
}

/// Runs the hub until it fails or is interrupted. It keeps nothing that needs saving first.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let interrupted = towline_runtime::process::interrupted()?;
    tokio::select! {
        outcome = serve(client, options) => outcome,
        () = interrupted => Ok(()),
    }
}

async fn serve(client: Client, options: Options) -> anyhow::Result<()> {
    options.check()?;
    install::install(&client).await?;
    let authority = pki::Authority::load_or_create(&client).await?;

    let ledger = ledger::Ledger::open(&client).await.context("reading the record of kinds")?;
    let (events, outbox) = events::channel();
    let queues = Queues {
        // A Namespace must not wait behind its own contents.
        place: Queue::ranked(|key| u8::from(!key.is_namespace())),
        clusters: Queue::default(),
        works: Queue::default(),
        bindings: Queue::default(),
        policies: Queue::default(),
        overrides: Queue::default(),
    };
    let clock = Arc::new(clock::Timekeeper::new(&options));
    let hub = Arc::new(Hub {
        client,
        options,
        state: Mutex::default(),
        links: links::Links::default(),
        ledger,
        clock: clock.clone(),
        queues,
        timers: status::Timers::default(),
        events,
        crds_changed: Notify::new(),
    });

    let mut tasks = JoinSet::new();
    for namespaced in [true, false] {
        tasks.spawn(store::watch::<Policy>(hub.clone(), namespaced));
        tasks.spawn(store::watch::<OverridePolicy>(hub.clone(), namespaced));
        tasks.spawn(store::watch::<Binding>(hub.clone(), namespaced));
    }
    tasks.spawn(store::watch::<Work>(hub.clone(), true));
    tasks.spawn(store::watch_clusters(hub.clone()));
    tasks.spawn(async move { clock.tick().await });
    tasks.spawn(kinds::watch_crds(hub.clone()));
    kinds::retain(&hub, &mut hub.state.lock(), kinds::namespace_kind());
    for kind in hub.ledger.kinds().await {
        // Each is watched for as long as one of its templates has the finalizer.
        let state = &mut *hub.state.lock();
        kinds::retain(&hub, state, kind.clone());
        kinds::release(&hub, state, &kind);
    }
    // Nothing is decided, and no agent is told anything, on a cold cache.
    while !hub.state.lock().is_warm() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }

    let gateway = gateway::bind(hub.clone(), authority).await?;
    tasks.spawn(run_queues(hub, outbox));
    tokio::select! {
        outcome = gateway => outcome,
        ended = tasks.join_next() => Err(anyhow::anyhow!("a task of the hub stopped: {ended:?}")),
    }
}

/// Delivery comes first. Each later queue gives way to those before it.
async fn run_queues(hub: Arc<Hub>, outbox: events::Outbox) {
    let Queues { place, clusters, works, bindings, policies, overrides } = &hub.queues;
    let ahead = [place.backlog(), works.backlog(), bindings.backlog()];
    tokio::join!(
        clusters.run(CONCURRENCY, Vec::new(), &hub, status::cluster::update),
        place.run(CONCURRENCY, Vec::new(), &hub, place::place),
        works.run(CONCURRENCY, ahead[..1].into(), &hub, status::work::update),
        bindings.run(CONCURRENCY, ahead[..2].into(), &hub, status::binding::update),
        policies.run(CONCURRENCY, Vec::new(), &hub, status::policy::update),
        overrides.run(CONCURRENCY, Vec::new(), &hub, status::policy::update_override),
        outbox.run(&hub.client, ahead.to_vec()),
    );
}
