//! Reads a member through the hub's tunnel, with the user's own hub credential.
//!
//! Each file imports only those below it:
//!
//! - `events`: the Events of a workload and its pods
//! - `pods`: finds a workload's pods
//! - `ownership`: decides which pods are a workload's
//! - `log`: one container's log, as lines of bounded length
//! - `tunnel`: a client for one member

mod events;
mod log;
mod ownership;
mod pods;
mod tunnel;

pub use self::events::{MemberEvent, events};
pub use self::log::{LogLine, LogLines, MAX_LINE_BYTES, log};
pub use self::ownership::has_pods;
pub use self::pods::{Pods, pods};
pub use self::tunnel::{Member, proxy_path};
