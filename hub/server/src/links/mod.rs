//! What this replica knows of each cluster, apart from the index. The gateway's sessions meet the
//! watches and the controllers here, so that no session waits for the index's lock.
//!
//! None of it needs to outlive the process.

mod assignment;
mod link;
mod pool;
mod registry;
mod reports;
mod tunnel;

pub(crate) use self::assignment::{Assignment, Assignments};
pub(crate) use self::link::{Link, Offer, Resend, superseded};
pub(crate) use self::pool::{ApiLists, WorkParts};
pub(crate) use self::registry::{LinkHandle, Links};
pub(crate) use self::tunnel::{Call, Ticket, Tunnel};
