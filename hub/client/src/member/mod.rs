//! Reads a member through the hub's tunnel, with the user's own hub credential.
//!
//! Each file imports only those below it:
//!
//! - [`listing`]: objects of any kind, on many members
//! - [`logs`]: a workload's logs, on all its clusters
//! - `placed`: the clusters on which to look for an object
//! - `events`: the Events of a workload and its pods
//! - `pods`: finds a workload's pods
//! - `ownership`: decides which pods are a workload's
//! - `log`: one container's log, as lines of bounded length
//! - `tunnel`: a client for one member

mod events;
pub mod listing;
mod log;
pub mod logs;
mod ownership;
mod placed;
mod pods;
mod tunnel;

pub use self::events::{MemberEvent, events};
pub use self::log::{LogLine, LogLines, log};
pub use self::ownership::has_pods;
pub use self::placed::clusters_of;
pub use self::pods::{Pods, pods};
pub use self::tunnel::{Member, proxy_path};
