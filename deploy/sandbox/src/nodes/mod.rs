//! Real nodes: a kubelet, containerd, kube-proxy and CoreDNS, with no container engine.
//!
//! All of a fleet's nodes share one user namespace, whose root is an unprivileged user outside, and one
//! network, which has no route out. Each node is a set of namespaces in it, and ends with its first process.
//! The API servers and the hub stay on the machine's loopback, and Unix sockets carry connections each way.
//!
//! Each module imports only those below it:
//!
//! - `run`: the network's process and a node's, and loading an image
//! - `files`: the programs and settings that the nodes see
//! - `namespace`: making and entering the user namespace
//! - `relay`: carries connections between the machine and the network

pub(crate) mod files;
mod namespace;
mod relay;
pub(crate) mod run;

pub use self::relay::run_inside as run_relay;
pub use self::run::{run_network, run_node};
