//! The commands with which clusters join the fleet, and prove who they are.

pub(crate) mod approval;
pub(crate) mod ca;
pub(crate) mod join;
mod release;
pub(crate) mod token;
