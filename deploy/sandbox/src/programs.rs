//! Finding the Kubernetes programs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::install;

pub(crate) const NAMES: [&str; 4] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];

pub(crate) struct Programs {
    pub(crate) etcd: PathBuf,
    pub(crate) api_server: PathBuf,
    pub(crate) controller_manager: PathBuf,
    pub(crate) kubectl: PathBuf,
}

pub(crate) fn path_folders() -> Vec<PathBuf> {
    std::env::var_os("PATH").map(|path| std::env::split_paths(&path).collect()).unwrap_or_default()
}

pub(crate) fn locate(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    folders
        .iter()
        .map(|folder| folder.join(name))
        .find(executable)
        .and_then(|path| std::path::absolute(path).ok())
}

impl Programs {
    /// Takes each from `KUBEBUILDER_ASSETS` or PATH, and installs pinned versions of what is missing.
    pub(crate) async fn find() -> anyhow::Result<Self> {
        let mut folders: Vec<_> = std::env::var_os("KUBEBUILDER_ASSETS")
            .map(PathBuf::from)
            .into_iter()
            .chain(path_folders())
            .collect();
        if NAMES.iter().any(|name| locate(name, &folders).is_none()) {
            folders.push(install::installed().await?);
        }
        let find = |name| {
            locate(name, &folders)
                .with_context(|| format!("{name} is missing, even after installing it"))
        };
        let api_server = find("kube-apiserver")?;
        // The kubectl that came with the API server is sure to be of a version that fits it.
        let beside = Vec::from_iter(api_server.parent().map(Path::to_owned));
        let kubectl = locate("kubectl", &beside).map_or_else(|| find("kubectl"), Ok)?;
        Ok(Self {
            etcd: find("etcd")?,
            controller_manager: find("kube-controller-manager")?,
            api_server,
            kubectl,
        })
    }
}
