//! Writes to the hub's API server: its own kinds, Events, its CRDs, and the record of template kinds.

pub(crate) mod events;
pub(crate) mod finalized_kinds;
pub(crate) mod install;
pub(crate) mod kinds;
pub(crate) mod manifests;
pub(crate) mod marker;
pub(crate) mod rights;
pub(crate) mod store;
