//! The agent: applies a member cluster's Works, and reports on them.
//!
//! ```text
//! hub ◄═ link ═► desired state ─► queue ─► reconcile ─► member's API server
//!                     ▲▼            ▲                         │
//!                local store        └─────── watches ◄────────┘
//! ```
//!
//! The link only edits the desired state and reads reports from it, so a slow member never stalls
//! the link, and a lost link stops no work. Each module imports only those below it:
//!
//! - `run`, `metrics`: starting, stopping and monitoring.
//! - `link/`: the session with the hub, and the services that it carries.
//! - `reconcile/`: decides what to do with each object, and does it.
//! - `agent`: the parts that those two share.
//! - `tunnel/`: users' requests to the member's API server.
//! - `cause/`: why a workload's pods are not healthy.
//! - `survey/`: the member's APIs and capacity.
//! - `watch/`: watches on the member's objects.
//! - [`desired`]`/`: the orders, each object's state, and the local store.
//! - `leader/`: which of a member's agents acts.
//! - `enrol/`: the member's version, joining, the agent's identity, and `doctor`.
//! - `options`: the flags.
//! - `dial/`: DNS, TCP, the proxy and TLS.
//! - [`object`]`/`: an object's id, manifest and live state.
//! - [`drift`]`/`: how an object differs from its manifest.
//! - [`ownership`]: the marks on the agent's objects.

mod agent;
mod cause;
pub mod desired;
mod dial;
pub mod drift;
mod enrol;
mod leader;
mod link;
mod metrics;
pub mod object;
mod options;
pub mod ownership;
mod reconcile;
mod run;
mod survey;
mod tunnel;
mod watch;

pub use crate::dial::Address;
pub use crate::enrol::{check_version, doctor};
pub use crate::options::Options;
pub use crate::run::run;
