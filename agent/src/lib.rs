//! The agent.
//!
//! ```text
//! hub ◄═ link ═► holdings ─► queue ─► reconcile ─► member's API server
//!                    ▲▼        ▲                         │
//!               local store    └─────── watches ◄────────┘
//! ```
//!
//! The link only edits the holdings and reads reports from them, so a slow member never stalls it,
//! and a lost link stops no work.

mod compare;
mod converge;
mod drift;
mod health;
mod holdings;
mod identity;
mod link;
mod live;
mod manifest;
mod marks;
mod memory;
mod observers;
mod orphans;
mod reconcile;
mod redact;
mod remove;
mod store;
mod survey;
mod watches;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use towline_proto::v1::{ObjectId, Survey};
use towline_runtime::queue::Queue;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long a stop waits for the local store to be written.
const LAST_FLUSH: Duration = Duration::from_secs(5);
const CONCURRENCY: usize = 8;

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The hub's gateway
    #[arg(long, value_name = "HOST:PORT")]
    hub: link::Address,
    /// The join token, needed only until the agent has joined
    #[arg(long, env = "TOWLINE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// This cluster's name in the fleet
    #[arg(long, value_name = "NAME")]
    cluster: String,
    /// The member's namespace in which the agent keeps its own state
    #[arg(long, default_value = "towline-system", value_name = "NAME")]
    namespace: String,
}

/// None of these locks is held while another is taken, apart from the queue's.
struct Agent {
    client: Client,
    options: Options,
    holdings: holdings::Holdings,
    store: store::Store,
    kinds: Mutex<watches::Kinds>,
    observers: Mutex<observers::Observers>,
    survey: watch::Sender<Survey>,
    queue: Queue<ObjectId>,
}

/// Runs the agent until it is interrupted, or finds that it cannot join.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let mut interrupted = std::pin::pin!(towline_runtime::process::interrupted()?);
    let start = async {
        let identity = identity::establish(&client, &options).await?;
        let store = store::Store::new(&client, &options.namespace, &identity.member_uid);
        let loaded = store.load().await;
        anyhow::Ok((identity, store, loaded))
    };
    let (identity, store, loaded) = tokio::select! {
        started = start => started?,
        () = &mut interrupted => return Ok(()),
    };

    let (holdings, queue) = (holdings::Holdings::default(), Queue::ranked(reconcile::wave));
    loaded
        .records
        .into_iter()
        .filter_map(|record| holdings.restore(record))
        .for_each(|id| queue.add(id));
    let agent = Arc::new(Agent {
        client,
        options,
        holdings,
        store,
        kinds: Mutex::default(),
        observers: Mutex::default(),
        survey: watch::Sender::default(),
        queue,
    });
    let recover = async {
        if !loaded.lost.is_empty() {
            match orphans::search(&agent).await {
                Ok(()) => agent.store.rewrite(&agent.holdings, &loaded.lost),
                Err(error) => tracing::warn!(%error, "cannot search for orphans"),
            }
        }
    };
    let work = async {
        let reconciling = agent.queue.run(CONCURRENCY, Vec::new(), &agent, reconcile::reconcile);
        tokio::join!(
            link::maintain(&agent, &identity),
            reconciling,
            agent.store.follow(&agent.holdings),
            survey::follow(&agent.client, &agent.survey),
            recover
        )
    };
    tokio::select! {
        _ = work => {}
        () = interrupted => {}
    }
    let flushed = tokio::time::timeout(LAST_FLUSH, agent.store.flush(&agent.holdings)).await;
    if !matches!(flushed, Ok(Ok(()))) {
        tracing::warn!("stopping with the local store behind");
    }
    Ok(())
}
