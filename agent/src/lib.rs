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
mod turn;
mod versions;
mod watches;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use towline_proto::v1::{ObjectId, Survey};
use towline_runtime::meter::Meter;
use towline_runtime::monitor::{self, Monitor};
use towline_runtime::queue::Queue;

pub use crate::doctor::doctor;
pub use crate::link::Address;
pub use crate::options::Options;
use crate::turn::{Candidate, Turn};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long a stop waits for the local store to be written.
const LAST_FLUSH: Duration = Duration::from_secs(5);
const HANDING_OVER: Duration = Duration::from_secs(2);
const CONCURRENCY: usize = 8;

/// None of these locks is held while another is taken, apart from the queue's.
struct Agent {
    client: Client,
    options: Options,
    identity: identity::Identity,
    meter: Arc<Meter>,
    turn: Arc<Turn>,
    holdings: holdings::Holdings,
    store: store::Store,
    kinds: Mutex<watches::Kinds>,
    observers: Mutex<observers::Observers>,
    survey: watch::Sender<Survey>,
    queue: Queue<ObjectId>,
}

impl Agent {
    /// Runs a task for no longer than this agent acts.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let turn = self.turn.clone();
        let bounded = async move {
            tokio::select! {
                () = task => {}
                _ = turn.lost() => {}
            }
        };
        tokio::spawn(bounded).abort_handle()
    }
}

/// Runs the agent until it is interrupted, or finds that it cannot join.
pub async fn run(
    client: Client,
    options: Options,
    monitor: &monitor::Options,
) -> anyhow::Result<()> {
    let mut interrupted = std::pin::pin!(towline_runtime::process::interrupted()?);
    let (monitor, role) = (Monitor::start(monitor).await?, Arc::new(metrics::Role::default()));
    monitor.show(&role);
    let (mut candidate, mut loss) = (Candidate::new(&client, &options), None);
    // Each turn starts from the store, since another agent may have acted since the last.
    loop {
        let start = async {
            let mut identity = join::establish(&client, &options).await?;
            let mut stood_by = false;
            let stand_by = || {
                stood_by = true;
                role.stand_by();
            };
            let turn = candidate.take_turn(&identity, loss, stand_by).await;
            // The other agent may have renewed the certificate.
            if stood_by {
                identity = join::establish(&client, &options).await?;
            }
            anyhow::Ok(open(&client, &options, identity, turn).await)
        };
        let (agent, lost_buckets) = tokio::select! {
            started = start => started?,
            () = &mut interrupted => return Ok(()),
        };
        role.act(&agent);
        loss = tokio::select! {
            biased;
            lost = agent.turn.lost() => Some(lost),
            () = &mut interrupted => None,
            () = work(&agent, &lost_buckets) => None,
        };
        if loss.is_none() {
            stop(&agent).await;
            return Ok(());
        }
        role.stand_by();
    }
}

/// Returns the agent, holding what its store has, and the store's buckets that could not be read.
async fn open(
    client: &Client,
    options: &Options,
    identity: identity::Identity,
    turn: Turn,
) -> (Arc<Agent>, Vec<usize>) {
    let turn = Arc::new(turn);
    let store = store::Store::new(client, &options.namespace, &identity.member_uid, turn.clone());
    let loaded = store.load().await;
    let (holdings, queue) =
        (holdings::Holdings::default(), Queue::ranked(reconcile::wave).in_lanes(reconcile::lane));
    loaded
        .records
        .into_iter()
        .filter_map(|record| holdings.restore(record))
        .for_each(|id| queue.add(id));
    let agent = Agent {
        client: client.clone(),
        options: options.clone(),
        identity,
        turn,
        meter: Arc::default(),
        holdings,
        store,
        kinds: Mutex::default(),
        observers: Mutex::default(),
        survey: watch::Sender::default(),
        queue,
    };
    (Arc::new(agent), loaded.lost)
}

async fn work(agent: &Arc<Agent>, lost_buckets: &[usize]) {
    let recover = async {
        if !lost_buckets.is_empty() {
            match orphans::search(agent).await {
                Ok(()) => agent.store.rewrite(&agent.holdings, lost_buckets),
                Err(error) => tracing::warn!(%error, "cannot search for orphans"),
            }
        }
    };
    tokio::join!(
        agent.turn.keep(),
        link::maintain(agent),
        agent.queue.run(CONCURRENCY, Vec::new(), agent, reconcile::reconcile),
        agent.store.follow(&agent.holdings),
        survey::follow(&agent.client, &agent.survey, agent.options.confine.is_empty()),
        recover
    );
}

async fn stop(agent: &Agent) {
    if !matches!(timeout(LAST_FLUSH, agent.store.flush(&agent.holdings)).await, Ok(Ok(()))) {
        tracing::warn!("stopping with the local store behind");
    }
    if !matches!(timeout(HANDING_OVER, agent.turn.hand_over()).await, Ok(Ok(()))) {
        tracing::warn!("stopping without freeing the agent's Lease");
    }
}
