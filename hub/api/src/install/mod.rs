//! What the hub installs in its API server: the CRDs and the admission policies.

pub mod admission;
pub mod crd;
mod schema;
mod unsupported;
