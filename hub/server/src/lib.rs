//! The hub's server. It carries out what `towline_plan` decides.
//!
//! ```text
//! API server ─► watch ─┬─► index ─► queues ─► controllers ─► storage ─► API server
//!                      └─► assignments ─► gateway ◄═► agents      ▲
//!                                            └─► links (reports, heartbeats)
//! ```
//!
//! The answer to each write is fed back like a watch event, and queues whatever follows from it.
//!
//! Every replica serves agents and users, watches what that takes, and stores what its own agents report.
//! The leader does all the rest.
//!
//! Each module imports only those below it:
//!
//! - `lifecycle`: what a replica runs as a follower, and as the leader
//! - `wiring`: builds every part, and gives each what it needs
//! - `metrics`: what `/metrics` and `/readyz` show
//! - `controllers`: placement, and one controller for each status
//! - `access`: the port for users' requests: the tunnel to members, and namespaces' views
//! - `gateway`: the port that agents dial
//! - `watch`: keeps the index and the assignments current
//! - `links`: what this replica knows of each cluster, apart from the index
//! - `probe`: finds out what the hub's API server does with templates
//! - `storage`: writes to the hub's API server
//! - `pki`: the certificate authorities and join tokens
//! - `ha`: Leases, the choice of a leader, and the hub's clock
//! - `queues`, `options`, `field_manager`, `random`

mod access;
mod controllers;
mod field_manager;
mod gateway;
mod ha;
mod lifecycle;
mod links;
mod metrics;
mod options;
mod pki;
mod probe;
mod queues;
mod random;
mod storage;
#[cfg(test)]
mod tests;
mod watch;
mod wiring;

pub use gateway::wire;
pub use lifecycle::run;
pub use options::Options;
pub use pki::{ca, tokens};
