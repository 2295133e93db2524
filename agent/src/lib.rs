//! The agent.
//!
//! ```text
//! hub ◄═ link ═► holdings ─► queue ─► reconcile ─► member's API server
//!                              ▲                         │
//!                              └─────── watches ◄────────┘
//! ```
//!
//! The link only edits the holdings and reads reports from them, so a slow member never stalls it,
//! and a lost link stops no work.

mod apply;
mod health;
mod holdings;
mod identity;
mod kinds;
mod link;
mod live;
mod reconcile;
mod redact;
mod remove;

use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;
use towline_proto::v1::ObjectId;
use towline_runtime::queue::Queue;

const VERSION: &str = env!("CARGO_PKG_VERSION");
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

struct Agent {
    client: Client,
    options: Options,
    holdings: holdings::Holdings,
    /// Never hold this together with the holdings' lock.
    kinds: Mutex<kinds::Kinds>,
    queue: Queue<ObjectId>,
}

/// Runs the agent until it is interrupted, or finds that it cannot join.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let interrupted = towline_runtime::process::interrupted()?;
    let queue = Queue::ranked(reconcile::wave);
    let agent = Arc::new(Agent {
        client,
        options,
        holdings: holdings::Holdings::default(),
        kinds: Mutex::default(),
        queue,
    });
    let work = async {
        let identity = identity::establish(&agent.client, &agent.options).await?;
        tokio::join!(
            link::maintain(&agent, &identity),
            agent.queue.run(CONCURRENCY, Vec::new(), &agent, reconcile::reconcile)
        );
        Ok(())
    };
    tokio::select! {
        outcome = work => outcome,
        () = interrupted => Ok(()),
    }
}
