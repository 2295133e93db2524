//! The hub's Kubernetes API: Karmada's kinds and field names, Towline's additions under
//! `spec.towline`, and the status that every kind shares.
//!
//! Doc comments on these types become the CRDs' descriptions, which `kubectl explain` shows.

pub mod admission;
pub mod binding;
pub mod cluster;
pub mod crd;
pub mod drift;
pub mod failover;
pub mod keys;
pub mod object;
pub mod overrides;
pub mod placement;
pub mod policy;
pub mod selectors;
pub mod status;
mod unsupported;
pub mod work;

const LABEL_KEY: &str =
    r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
const LABEL_VALUE: &str = r"^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
