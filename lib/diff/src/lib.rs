//! Compares Kubernetes objects as JSON, for the hub and the agent alike.
//!
//! In import order:
//!
//! - `changes`: what differs between two documents, as a user reads it.
//! - `excerpt`: the part of two long values around their first difference.
//! - `patch`: the merge patch between two documents.
//! - [`secret`]: the one rule for what may be shown of a Secret.
//! - [`pointer`]: JSON pointers.

mod changes;
mod excerpt;
mod patch;
pub mod pointer;
pub mod secret;

pub use self::changes::{Change, changes, excerpts};
pub use self::excerpt::{Excerpt, MAX_REPORTED_BYTES, shared_ends};
pub use self::patch::merge_patch;
