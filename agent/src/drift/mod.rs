//! What differs between a member's object and its manifest, as pure functions.
//!
//! Four documents take part. The *manifest* is what the hub sent. *Live* is the member's object. The
//! *baseline* is what the server answered to the last real write. *Proposed* is what a dry run says a
//! write would give. Defaults, quantities and webhooks are the server's business and are never
//! imitated: live is compared with proposed, and a difference counts only where the manifest speaks
//! and live has left the baseline.

mod align;
mod clash;
mod content;
mod finding;
mod leftovers;
mod managers;
mod target;

pub use self::clash::without_clashes;
pub use self::content::{content, count_items, differing_fields, guarded_patch};
pub use self::finding::{OwnFields, finding, missing};
pub use self::leftovers::{Leftovers, keep_bookkeeping};
pub use self::managers::Managers;
pub use self::target::{Sides, keep_defaults, take_live_values};

#[cfg(test)]
mod tests;
