//! Compares Kubernetes objects as JSON, for the hub and the agent alike.
//!
//! In import order:
//!
//! - `changes`: what differs between two documents, as a user reads it.
//! - [`secret`]: the one rule for what may be shown of a Secret.
//! - [`pointer`]: JSON pointers.

mod changes;
pub mod pointer;
pub mod secret;

pub use self::changes::{Change, changes, display};
