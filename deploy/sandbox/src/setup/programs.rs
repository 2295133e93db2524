//! Finds the programs that a fleet needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::install::{self, KUBERNETES, locate, path_folders};
use crate::layout;

const FOR_ANY_FLEET: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];
const FOR_REAL_NODES: [&str; 3] = ["kube-proxy", "kube-scheduler", "kubelet"];
/// What real nodes need of the system, and the package that has each on Debian and Ubuntu.
const FROM_THE_SYSTEM: [(&str, &str); 11] = [
    ("bash", "bash"),
    ("busybox", "busybox-static"),
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("ip", "iproute2"),
    ("mount", "mount"),
    ("nft", "nftables"),
    ("nsenter", "util-linux"),
    ("runc", "runc"),
    ("setpriv", "util-linux"),
    ("unshare", "util-linux"),
];
const NETWORK_PLUGINS: [&str; 3] = ["ptp", "host-local", "loopback"];
const NETWORK_PLUGIN_FOLDERS: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

/// The programs of one version of Kubernetes, and etcd.
#[derive(Clone)]
pub(crate) struct Kubernetes(BTreeMap<&'static str, PathBuf>);

impl Kubernetes {
    /// Takes each from `KUBEBUILDER_ASSETS` or PATH, and installs pinned versions of what is missing.
    pub(crate) async fn find(real_nodes: bool) -> Result<Self> {
        let mut folders = Vec::from_iter(std::env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from));
        folders.extend(path_folders());
        if names(real_nodes).any(|name| locate(name, &folders).is_none()) {
            let advice = || {
                let names = Vec::from_iter(names(real_nodes)).join(", ");
                format!("finding the Kubernetes programs (you can put {names} on PATH)")
            };
            folders.push(install::kubernetes(KUBERNETES).await.with_context(advice)?);
        }
        // What came with the API server is sure to be of a version that fits it.
        let api_server = locate("kube-apiserver", &folders);
        folders.splice(..0, api_server.as_deref().and_then(Path::parent).map(Path::to_owned));
        Self::among(&folders, real_nodes)
    }

    pub(crate) async fn of_version(version: &str, real_nodes: bool) -> Result<Self> {
        Self::among(&[install::kubernetes(version).await?], real_nodes)
    }

    fn among(folders: &[PathBuf], real_nodes: bool) -> Result<Self> {
        let find = |name| {
            let missing = || format!("{name} is missing, even after installing it");
            Ok((name, locate(name, folders).with_context(missing)?))
        };
        names(real_nodes).map(find).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn program(&self, name: &str) -> Result<&Path> {
        self.0.get(name).map(PathBuf::as_path).with_context(|| format!("{name} was not looked for"))
    }
}

fn names(real_nodes: bool) -> impl Iterator<Item = &'static str> {
    FOR_ANY_FLEET.into_iter().chain(FOR_REAL_NODES.into_iter().filter(move |_| real_nodes))
}

/// What real nodes need beside Kubernetes.
pub(crate) struct NodePrograms {
    pub(crate) busybox: PathBuf,
    pub(crate) coredns: PathBuf,
    pub(crate) network_plugins: PathBuf,
}

impl NodePrograms {
    pub(crate) async fn find() -> Result<Self> {
        let system = Vec::from_iter(layout::SYSTEM_PATH.split(':').map(PathBuf::from));
        let (busybox, network_plugins) =
            from_the_system(&system, &NETWORK_PLUGIN_FOLDERS.map(PathBuf::from))?;
        let coredns = match locate("coredns", &path_folders()) {
            Some(coredns) => coredns,
            None => {
                let advice = "finding CoreDNS for the real nodes (you can put coredns on PATH)";
                install::coredns().await.context(advice)?.join("coredns")
            }
        };
        Ok(Self { busybox, coredns, network_plugins })
    }
}

/// Returns busybox and the folder of the network plugins. An error names all that is missing.
fn from_the_system(system: &[PathBuf], plugin_folders: &[PathBuf]) -> Result<(PathBuf, PathBuf)> {
    let has_plugins =
        |folder: &&PathBuf| NETWORK_PLUGINS.iter().all(|name| folder.join(name).exists());
    let plugins = plugin_folders.iter().find(has_plugins);
    let (mut programs, mut packages): (Vec<_>, Vec<_>) =
        FROM_THE_SYSTEM.into_iter().filter(|(name, _)| locate(name, system).is_none()).unzip();
    if plugins.is_none() {
        programs.push("the CNI plugins");
        packages.push("containernetworking-plugins");
    }
    packages.sort_unstable();
    packages.dedup();
    ensure!(
        programs.is_empty(),
        "real nodes need {}; on Debian or Ubuntu, run `apt-get install {}`",
        programs.join(", "),
        packages.join(" ")
    );
    locate("busybox", system).zip(plugins.cloned()).context("busybox has gone")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_is_missing_is_named_at_once_with_its_package() {
        let system = tempfile::tempdir().unwrap();
        for (name, _) in FROM_THE_SYSTEM.iter().filter(|(_, package)| *package != "containerd") {
            std::os::unix::fs::symlink("/bin/sh", system.path().join(name)).unwrap();
        }
        let folders = [system.path().to_owned()];
        assert_eq!(
            from_the_system(&folders, &folders).unwrap_err().to_string(),
            "real nodes need containerd, ctr, the CNI plugins; on Debian or Ubuntu, run \
             `apt-get install containerd containernetworking-plugins`"
        );
    }
}
