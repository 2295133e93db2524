//! What the hub, the agent and the sandbox all need in order to talk to Kubernetes: calls with a
//! deadline, watches, a cache that reads its own writes, a keyed work queue, and retries.

pub mod api;
pub mod discovery;
pub mod mirror;
pub mod process;
pub mod queue;
pub mod raw;
pub mod retry;
pub mod secret;
pub mod watch;
