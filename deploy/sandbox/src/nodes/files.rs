//! Fills the shared folder with the programs and settings that the nodes see.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use towline_images::{Image, Packing};

use crate::layout::{DOMAIN, INSIDE, Node, POD_RANGES, SHARED, TUNNEL, VOLUMES_PER_NODE, shared};

const PAUSE_IMAGE: &str = "sandbox.test/pause:1";
/// In the sandbox's folder. It tells an API server to reach kubelets and pods through the tunnel.
pub(crate) const EGRESS: &str = "data/nodes/egress.json";

/// What all nodes use.
pub(crate) struct Common<'a> {
    pub(crate) towline: &'a Path,
    pub(crate) coredns: &'a Path,
    pub(crate) busybox: &'a Path,
    pub(crate) ca: &'a str,
}

/// What one node uses.
pub(crate) struct Own<'a> {
    pub(crate) kubelet: &'a Path,
    pub(crate) kube_proxy: &'a Path,
    pub(crate) network_plugins: &'a Path,
    pub(crate) kubeconfig: &'a str,
}

struct Folder(PathBuf);

impl Folder {
    fn create(path: PathBuf, mode: u32) -> Result<Self> {
        fs::create_dir(&path).with_context(|| format!("creating {}", path.display()))?;
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
        Ok(Self(path))
    }

    fn subfolder(&self, name: &str) -> Result<Self> {
        Self::create(self.0.join(name), 0o755)
    }

    fn write(&self, name: &str, content: impl ToString) -> Result<()> {
        fs::write(self.0.join(name), content.to_string())?;
        self.open_to_all(name, 0o644)
    }

    fn open_to_all(&self, name: &str, mode: u32) -> Result<()> {
        Ok(fs::set_permissions(self.0.join(name), Permissions::from_mode(mode))?)
    }

    /// The nodes' root may not read the user's own folders.
    fn add_program(&self, name: &str, program: &Path) -> Result<()> {
        let (program, place) = (program.canonicalize()?, self.0.join(name));
        let is_open_to_all = program.metadata()?.permissions().mode() & 0o005 == 0o005;
        if is_open_to_all && fs::hard_link(&program, &place).is_ok() {
            return Ok(());
        }
        fs::copy(&program, place).with_context(|| format!("copying {}", program.display()))?;
        self.open_to_all(name, 0o755)
    }
}

pub(crate) fn write_common(dir: &Path, common: &Common, nodes: &[Node]) -> Result<()> {
    let folder = Folder::create(shared(dir), 0o755)?;
    Folder::create(folder.0.join("sockets"), 0o777)?;
    folder.subfolder("memory")?;
    let programs = folder.subfolder("bin")?;
    programs.add_program("towline", common.towline)?;
    programs.add_program("coredns", common.coredns)?;
    folder.write("network.sh", include_str!("network.sh"))?;
    folder.write("node.sh", include_str!("node.sh"))?;
    folder.write("ca.crt", common.ca)?;
    let host = |node: &Node| format!("{} {}.{DOMAIN}\n", node.address(), node.name);
    folder.write("hosts", String::from_iter(nodes.iter().map(host)))?;
    fs::write(dir.join(EGRESS), egress().to_string())?;

    let mut pause = Image::of(PAUSE_IMAGE, "sleep", common.busybox);
    pause.args = vec!["inf".into()];
    let written = pause.write(&folder.0.join("pause.tar"), Packing::Plain);
    written.context("real nodes need the busybox of the package busybox-static")?;
    folder.open_to_all("pause.tar", 0o644)
}

pub(crate) fn write_node(dir: &Path, node: &Node, own: &Own) -> Result<()> {
    let folder = Folder(shared(dir)).subfolder(&node.name)?;
    folder.add_program("kubelet", own.kubelet)?;
    folder.add_program("kube-proxy", own.kube_proxy)?;
    folder.write("kubeconfig", own.kubeconfig)?;
    folder.write("containerd.toml", containerd(node, own.network_plugins))?;
    folder.write("kubelet.json", kubelet(node))?;
    folder.write("kube-proxy.json", kube_proxy(node))?;
    folder.write("Corefile", coredns(node))?;
    folder.write("volumes", volume_paths().collect::<Vec<_>>().join("\n"))?;
    folder.subfolder("cni")?.write("pods.conflist", pod_network(node))
}

fn volume_paths() -> impl Iterator<Item = String> {
    (1..=VOLUMES_PER_NODE).map(|number| format!("/var/lib/volumes/{number}"))
}

/// A default storage class, and the node's volumes in it.
pub(crate) fn storage(node: &Node) -> (Value, Vec<Value>) {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name]});
    let volumes = volume_paths().zip(1..).map(|(path, number)| {
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": format!("{}-{number}", node.name)},
            "spec": {
                "storageClassName": "local",
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": path},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
            },
        })
    });
    (class, volumes.collect())
}

fn egress() -> Value {
    let transport = json!({"uds": {"udsName": format!("{SHARED}/{TUNNEL}")}});
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": transport});
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    })
}

/// A user namespace has no cgroups, AppArmor profiles or negative OOM scores to give.
fn containerd(node: &Node, network_plugins: &Path) -> String {
    let (socket, name, plugins) = (node.containerd_socket(), &node.name, network_plugins.display());
    format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "{socket}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{plugins}"
conf_dir = "{INSIDE}/{name}/cni"
"#
    )
}

/// Pods are routed, not bridged, so Services need no bridge filtering in the kernel.
fn pod_network(node: &Node) -> Value {
    let addresses =
        json!({"type": "host-local", "subnet": node.pod_range(), "routes": [{"dst": "0.0.0.0/0"}]});
    json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]})
}

fn kubelet(node: &Node) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}", node.containerd_socket()),
        "authentication": {"x509": {"clientCAFile": format!("{INSIDE}/ca.crt")}},
        "clusterDomain": "cluster.local",
        "clusterDNS": [node.address()],
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        // A loaded image cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "0%"},
        // The rest is what a user namespace needs.
        "featureGates": {"KubeletInUserNamespace": true},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "localStorageCapacityIsolation": false,
        "makeIPTablesUtilChains": false,
    })
}

fn kube_proxy(node: &Node) -> Value {
    json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": format!("{INSIDE}/{}/kubeconfig", node.name)},
        "hostnameOverride": node.name,
        "mode": "nftables",
        "clusterCIDR": POD_RANGES,
        // Kubernetes 1.30 has this mode only behind its gate.
        "featureGates": {"NFTablesProxyMode": true},
        // Zero leaves the machine's own settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    })
}

fn coredns(node: &Node) -> String {
    let name = &node.name;
    format!(
        ".:53 {{
    ready 127.0.0.1:8181
    hosts {INSIDE}/hosts {DOMAIN}
    kubernetes cluster.local {{
        kubeconfig {INSIDE}/{name}/kubeconfig
    }}
}}
"
    )
}
