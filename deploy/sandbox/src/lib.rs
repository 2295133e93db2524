//! A real fleet on one machine: etcd, kube-apiserver and kube-controller-manager for the hub and for
//! each member, with the hub and the agents as separate processes on mutual TLS.
//!
//! The kubelet is a stand-in, unless the nodes are real. Everything listens on loopback, or on the nodes' own network.
//!
//! Each module imports only those below it:
//!
//! - `sandbox`: starts a fleet, and controls its processes
//! - `guard`: ends a fleet when its owner ends
//! - `readiness`: waits until a process serves
//! - `setup/`: the programs, ports, credentials and command lines of a new fleet
//! - [`nodes`]: real nodes
//! - `record`: the fleet's folder and its list of processes
//! - `process`: one process
//! - `layout`: the real nodes' addresses and paths
//! - [`kubelet`]: the stand-in

mod guard;
pub mod kubelet;
mod layout;
pub mod nodes;
mod process;
mod readiness;
mod record;
mod sandbox;
mod setup;

pub use crate::guard::{Guard, run_guard};
pub use crate::sandbox::Sandbox;
pub use crate::setup::readers::tunnel_readers;
pub use crate::setup::shape::{Oidc, Shape};
