//! The controllers. Each takes keys from its queue, reads the index, asks `towline_plan` what is due,
//! and writes that. A write that would change nothing is skipped.

pub(crate) mod access_requests;
pub(crate) mod binding_status;
pub(crate) mod ca_rotation;
pub(crate) mod cluster_status;
pub(crate) mod limit_status;
pub(crate) mod placement;
pub(crate) mod policy_status;
pub(crate) mod rebalancers;
pub(crate) mod releases;
mod routine_writes;
pub(crate) mod rule_status;
pub(crate) mod scripts;
pub(crate) mod sweep;
pub(crate) mod taints;
pub(crate) mod templates;
mod timers;
pub(crate) mod unused_manifests;
pub(crate) mod work_status;
