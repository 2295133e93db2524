//! Serves `clusters/NAME/proxy` as an aggregated API: a member's API server, through its agent's link.
//! It also serves each namespace's `views`.
//!
//! ```text
//! kubectl ─► API server ─► any replica ─► the replica with the link ◄═ agent ─► member's API server
//! ```
//!
//! The API server has signed the user in, and has checked the right. Each file imports only those below it:
//!
//! - `registration`: tells the API server where the replicas are
//! - `listener`: the port, and who may call on it
//! - `proxy`: one request: its user, its limits, and where it goes
//! - `view/`: what a namespace's users are shown of the objects that they may not read
//! - `relay`, `forward`: to the agent; to another replica
//! - `grants`, `recheck`: the AccessRequests, and when a stream must end
//! - `route`, `slots`, `body`: paths; the limits on streams; a body that can be cut off
//! - `answers`: the hub's own responses

mod answers;
mod body;
mod forward;
mod grants;
mod listener;
mod proxy;
mod recheck;
mod registration;
mod relay;
mod route;
mod slots;
mod view;

pub(crate) use self::forward::Peers;
pub(crate) use self::grants::Grants;
pub(crate) use self::listener::serve;
pub(crate) use self::proxy::Proxy;
pub(crate) use self::registration::Registration;
pub(crate) use self::slots::Slots;
pub(crate) use self::view::Views;
