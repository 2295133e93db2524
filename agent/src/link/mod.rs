//! The link to the hub: one gRPC stream, opened again whenever it ends.
//!
//! A `session` is one stream. It says who the agent is, exchanges heartbeats, and carries services:
//! `work_sync`, `survey`, `renewal` and `tunnel`. To add one, implement `Service`, and list it in `reconnect`.

mod heartbeat;
mod reconnect;
mod renewal;
mod service;
mod session;
mod survey;
mod tunnel;
mod work_sync;

pub(crate) use self::reconnect::maintain;
