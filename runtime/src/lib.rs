//! What the hub, the agent and the sandbox all need in order to talk to Kubernetes: calls with a
//! deadline, watches, a cache that reads its own writes, a keyed work queue, and retries. Also what
//! both programs offer their operators: logs, metrics and health endpoints.

pub mod api;
pub mod discovery;
pub mod meter;
pub mod mirror;
pub mod monitor;
pub mod net;
pub mod process;
pub mod queue;
pub mod raw;
pub mod retry;
pub mod secret;
pub mod watch;
