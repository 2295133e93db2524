//! The commands that change where things run. Each stores a request on the hub, which acts on it.

pub(crate) mod activate;
mod cluster;
pub(crate) mod cordon;
pub(crate) mod drain;
pub(crate) mod prune;
pub(crate) mod rebalance;
pub(crate) mod remove;
mod select;
