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
mod doctor;
mod drift;
mod health;
mod holdings;
mod identity;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod join;
mod link;
mod live;
mod manifest;
mod marks;
mod memory;
mod metrics;
mod observers;
mod options;
mod orphans;
mod reconcile;
mod redact;
mod remove;
mod store;
mod survey;
mod versions;
mod watches;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use towline_proto::v1::{ObjectId, Survey};
use towline_runtime::meter::Meter;
use towline_runtime::monitor::{self, Monitor};
use towline_runtime::queue::Queue;

pub use crate::doctor::doctor;
pub use crate::link::Address;
pub use crate::options::Options;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long a stop waits for the local store to be written.
const LAST_FLUSH: Duration = Duration::from_secs(5);
const CONCURRENCY: usize = 8;

/// None of these locks is held while another is taken, apart from the queue's.
struct Agent {
    client: Client,
    options: Options,
    identity: identity::Identity,
    meter: Arc<Meter>,
    connected: AtomicBool,
    holdings: holdings::Holdings,
    store: store::Store,
    kinds: Mutex<watches::Kinds>,
    observers: Mutex<observers::Observers>,
    survey: watch::Sender<Survey>,
    queue: Queue<ObjectId>,
}

/// Runs the agent until it is interrupted, or finds that it cannot join.
pub async fn run(
    client: Client,
    options: Options,
    monitor: &monitor::Options,
) -> anyhow::Result<()> {
    let mut interrupted = std::pin::pin!(towline_runtime::process::interrupted()?);
    let monitor = Monitor::start(monitor).await?;
    let start = async {
        let identity = join::establish(&client, &options).await?;
        let store = store::Store::new(&client, &options.namespace, &identity.member_uid);
        let loaded = store.load().await;
        anyhow::Ok((identity, store, loaded))
    };
    let (identity, store, loaded) = tokio::select! {
        started = start => started?,
        () = &mut interrupted => return Ok(()),
    };

    let (holdings, queue) =
        (holdings::Holdings::default(), Queue::ranked(reconcile::wave).in_lanes(reconcile::lane));
    loaded
        .records
        .into_iter()
        .filter_map(|record| holdings.restore(record))
        .for_each(|id| queue.add(id));
    let agent = Arc::new(Agent {
        client,
        options,
        identity,
        meter: Arc::default(),
        connected: AtomicBool::new(false),
        holdings,
        store,
        kinds: Mutex::default(),
        observers: Mutex::default(),
        survey: watch::Sender::default(),
        queue,
    });
    monitor.show(&agent);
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
            link::maintain(&agent),
            reconciling,
            agent.store.follow(&agent.holdings),
            survey::follow(&agent.client, &agent.survey, agent.options.confine.is_empty()),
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
