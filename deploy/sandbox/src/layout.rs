//! Where things are, on the real nodes' network and in the folder that they share.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The name of the process that holds the network.
pub(crate) const NETWORK: &str = "nodes-network";
/// The network's router. The members' API servers and the hub's gateway answer here.
pub(crate) const MACHINE: Ipv4Addr = Ipv4Addr::new(10, 250, 0, 254);
pub(crate) const POD_RANGES: &str = "10.251.0.0/16";
pub(crate) const MAX_NODES: usize = 32;
/// Each node has a name in this domain.
pub(crate) const DOMAIN: &str = "sandbox.test";
pub(crate) const VOLUMES_PER_NODE: usize = 16;

/// In the sandbox's folder. Its parent is private, so what is in it may be open to the nodes' root.
pub(crate) const SHARED: &str = "data/nodes";
/// Where the nodes see that folder.
pub(crate) const INSIDE: &str = "/mnt";
/// In the shared folder. API servers reach kubelets and pods through it.
pub(crate) const TUNNEL: &str = "sockets/tunnel";
/// Where the nodes look for the system's programs.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) fn shared(dir: &Path) -> PathBuf {
    dir.join(SHARED)
}

/// In the shared folder. It leads to this port on the machine's loopback.
pub(crate) fn socket_for(port: u16) -> String {
    format!("sockets/{port}")
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) member: String,
    /// The process that runs it.
    pub(crate) process: String,
    /// From 1, across the fleet.
    pub(crate) number: u8,
}

impl Node {
    pub(crate) fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 250, 0, self.number)
    }

    pub(crate) fn pod_range(&self) -> String {
        format!("10.251.{}.0/24", self.number)
    }

    pub(crate) fn containerd_socket(&self) -> String {
        format!("{INSIDE}/memory/{}/containerd.sock", self.name)
    }
}
