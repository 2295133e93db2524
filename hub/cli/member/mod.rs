//! Commands that look inside members, through the hub's tunnel.

pub(crate) mod get;
pub(crate) mod kubeconfig;
pub(crate) mod logs;
