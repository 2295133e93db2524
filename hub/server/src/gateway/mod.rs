//! The gRPC server that agents dial.
//!
//! `listener` accepts a `connection`, which carries a `join` or one `session`. A session `claim`s its
//! cluster's link, and then carries the `services`. `wire` converts what they send and receive.
//!
//! Nothing here takes the lock of the planner's index.

mod claim;
mod connection;
mod join;
mod limits;
mod listener;
mod meters;
mod services;
mod session;
pub mod wire;

pub(crate) use self::claim::Claims;
pub(crate) use self::connection::Gateway;
pub(crate) use self::join::Joins;
pub(crate) use self::limits::{Limit, Limits};
pub(crate) use self::listener::{allow_many_connections, serve};
pub(crate) use self::meters::Meters;
#[cfg(test)]
pub(crate) use self::services::work_sync::WorkSync;
pub(crate) use self::session::Sessions;
