//! What the hub stores on its API server, apart from templates and keys.

pub(crate) mod events;
pub(crate) mod finalized_kinds;
pub(crate) mod install;
pub(crate) mod kinds;
pub(crate) mod manifests;
pub(crate) mod marker;
pub(crate) mod rights;
pub(crate) mod store;
