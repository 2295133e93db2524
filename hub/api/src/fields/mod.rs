//! The groups of fields that several kinds share.

pub mod content;
pub mod drift;
pub mod failover;
pub mod interpretation;
pub mod manifest;
pub mod object;
pub mod placement;
pub(crate) mod rebalance;
pub(crate) mod rollout;
pub(crate) mod schedule;
pub mod selectors;
pub mod status;
