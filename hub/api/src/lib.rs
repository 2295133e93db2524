//! The hub's Kubernetes API: Karmada's kinds and field names, Towline's additions under
//! `spec.towline`, and the status that every kind shares.
//!
//! Doc comments on these types become the CRDs' descriptions, which `kubectl explain` shows.

pub mod binding;
pub mod cluster;
pub mod crd;
pub mod drift;
pub mod keys;
pub mod object;
pub mod policy;
pub mod status;
mod unsupported;
pub mod work;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
