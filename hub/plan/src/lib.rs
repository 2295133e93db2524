//! The hub's decisions, as pure functions of stored state. There is no I/O, clock or async here:
//! callers pass in what they have seen and what time it is, and carry out what comes back.
//!
//! [`placement::plan`] decides everything about one template. The `*_status` modules decide what
//! each kind of object should say about itself.

pub mod binding_status;
pub mod cluster_status;
pub mod conditions;
mod divide;
pub mod drift;
pub mod fleet;
pub mod join;
pub mod matching;
pub mod names;
pub mod placement;
pub mod policy_status;
mod prune;
mod replicas;
mod schedule;
pub mod template;
pub mod work_status;
mod works;

#[cfg(test)]
mod testing;
