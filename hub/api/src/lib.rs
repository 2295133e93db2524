//! The hub's Kubernetes API: Karmada's kinds and field names, Towline's additions under
//! `spec.towline`, and the status that every kind shares.
//!
//! Doc comments on these types become the CRDs' descriptions, which `kubectl explain` shows.
//!
//! Each module imports only those below it:
//!
//! - `install/`: the CRDs and admission policies.
//! - `kinds/`: the spec and status of each kind.
//! - `fields/`: the groups of fields that several kinds share.
//! - `keys`, `view`, `attributes`: fixed names, and helpers for the derive macros.

mod attributes;
mod fields;
mod install;
pub mod keys;
mod kinds;
pub mod view;

pub use self::fields::{
    content, drift, failover, interpretation, manifest, object, placement, selectors, status,
};
pub use self::install::{admission, crd};
pub use self::kinds::{
    access, binding, cluster, customization, limit, overrides, policy, rebalancer, release,
    taint_policy, work,
};
