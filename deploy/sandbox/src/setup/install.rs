//! Installs Kubernetes, etcd and CoreDNS, once, into the user's cache folder.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use tokio::process::Command;

const NAMES: [&str; 7] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-proxy",
    "kube-scheduler",
    "kubectl",
    "kubelet",
];
pub(super) const KUBERNETES: &str = "1.34.3";
/// The newest that conda-forge has.
const CONDA_ETCD: &str = "3.4.16";
const UPSTREAM_ETCD: &str = "3.6.5";
const COREDNS: &str = "1.8.4";
/// Written last, so that an interrupted install is done again.
const DONE: &str = "installed";

/// Where the makers publish their releases and checksums.
struct Upstream<'a> {
    kubernetes: &'a str,
    etcd: &'a str,
}

const UPSTREAM: Upstream = Upstream {
    kubernetes: "https://dl.k8s.io/release",
    etcd: "https://github.com/etcd-io/etcd/releases/download",
};

pub(super) fn path_folders() -> Vec<PathBuf> {
    std::env::var_os("PATH").map(|path| std::env::split_paths(&path).collect()).unwrap_or_default()
}

/// The first executable of this name in the folders.
pub(super) fn locate(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let found = folders.iter().map(|folder| folder.join(name)).find(executable)?;
    std::path::absolute(found).ok()
}

pub(super) fn cache_dir() -> Result<PathBuf> {
    let configured =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = configured
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    let dir = base.join("towline");
    fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
    Ok(dir)
}

/// The folder with this version of Kubernetes, and etcd.
pub(super) async fn kubernetes(version: &str) -> Result<PathBuf> {
    let install = async |prefix: &Path| {
        let packages = [
            format!("kubernetes-server={version}"),
            format!("kubernetes-client={version}"),
            format!("etcd={CONDA_ETCD}"),
        ];
        let Err(error) = from_conda(&packages, prefix).await else { return Ok(()) };
        tracing::warn!("{error:#}; trying the upstream releases");
        clear(prefix)?;
        download(&UPSTREAM, version, prefix).await
    };
    once(&format!("kubernetes-{version}"), &NAMES, install).await
}

/// The folder with CoreDNS.
pub(super) async fn coredns() -> Result<PathBuf> {
    let install = async |prefix: &Path| from_conda(&[format!("coredns={COREDNS}")], prefix).await;
    once(&format!("coredns-{COREDNS}"), &["coredns"], install).await
}

/// Installs the programs unless that was done before, and returns their folder.
async fn once(
    what: &str,
    programs: &[&str],
    install: impl AsyncFnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let cache = cache_dir()?;
    let prefix = cache.join(what);
    let lock = File::create(cache.join("install.lock"))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    let bin = [prefix.join("bin")];
    if !prefix.join(DONE).exists() || programs.iter().any(|name| locate(name, &bin).is_none()) {
        tracing::info!("installing {what} into {}; this happens once", prefix.display());
        clear(&prefix)?;
        install(&prefix).await.with_context(|| format!("installing {what}"))?;
        fs::write(prefix.join(DONE), "")?;
    }
    Ok(prefix.join("bin"))
}

fn clear(prefix: &Path) -> std::io::Result<()> {
    if prefix.exists() { fs::remove_dir_all(prefix) } else { Ok(()) }
}

async fn from_conda(packages: &[String], prefix: &Path) -> Result<()> {
    let managers = ["micromamba", "mamba", "conda"];
    let conda = managers.iter().find_map(|name| locate(name, &path_folders()));
    let conda = conda.context("there is no micromamba, mamba or conda")?;
    let flags = ["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"];
    run(Command::new(conda).args(flags).arg(prefix).args(packages)).await
}

/// The program's own progress goes to standard error.
async fn run(command: &mut Command) -> Result<()> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let status =
        command.stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true).status().await;
    let status = status.with_context(|| format!("running {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

fn architecture() -> Result<&'static str> {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        (os, arch) => bail!("Kubernetes publishes no API server for {os} on {arch}"),
    }
}

async fn download(upstream: &Upstream<'_>, version: &str, prefix: &Path) -> Result<()> {
    let arch = architecture()?;
    let bin = prefix.join("bin");
    fs::create_dir_all(&bin)?;
    for name in NAMES.into_iter().filter(|name| *name != "etcd") {
        let folder = format!("{}/v{version}/bin/linux/{arch}", upstream.kubernetes);
        let program = fetch_checked(&folder, name, &format!("{name}.sha256"), &bin).await?;
        fs::set_permissions(program, fs::Permissions::from_mode(0o755))?;
    }
    let folder = format!("{}/v{UPSTREAM_ETCD}", upstream.etcd);
    let release = format!("etcd-v{UPSTREAM_ETCD}-linux-{arch}");
    let archive =
        fetch_checked(&folder, &format!("{release}.tar.gz"), "SHA256SUMS", prefix).await?;
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(&archive).arg("-C").arg(&bin);
    run(tar.args(["--strip-components=1", &format!("{release}/etcd")])).await?;
    Ok(fs::remove_file(archive)?)
}

/// Fetches a file, and keeps it only if it has the checksum that is published beside it.
async fn fetch_checked(folder: &str, name: &str, checksums: &str, into: &Path) -> Result<PathBuf> {
    let fetch = async |name: &str, progress: &str| {
        let file = tempfile::NamedTempFile::new_in(into)?;
        let url = format!("{folder}/{name}");
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--show-error", progress]);
        curl.args(["--connect-timeout", "20", "--speed-limit", "1000", "--speed-time", "60"]);
        curl.args(["--retry", "2", "--proto-redir", "=https"]);
        curl.arg("--output").arg(file.path()).arg(&url);
        run(&mut curl).await.with_context(|| format!("downloading {url}")).map(|()| file)
    };
    tracing::info!("downloading {name}");
    let published = fs::read_to_string(fetch(checksums, "--silent").await?.path())?;
    // A line is a bare checksum, or a checksum and a file's name.
    let expected = published.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        words.next().is_none_or(|file| file == name).then_some(checksum)
    });
    let expected = expected.with_context(|| format!("{checksums} has no checksum for {name}"))?;

    let mut file = fetch(name, "--progress-bar").await?;
    let mut hasher = Sha256::new();
    std::io::copy(&mut file, &mut hasher)?;
    let actual = hex::encode(hasher.finalize());
    ensure!(actual == expected, "{name} does not have its published checksum");
    file.persist(into.join(name))?;
    Ok(into.join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lays out releases as their makers do, with each program's name as its content.
    async fn publish(root: &Path) -> PathBuf {
        let arch = architecture().unwrap();
        let checksum = |path: &Path| hex::encode(Sha256::digest(fs::read(path).unwrap()));
        let (programs, etcd) = (
            root.join(format!("v{KUBERNETES}/bin/linux/{arch}")),
            root.join(format!("v{UPSTREAM_ETCD}")),
        );
        let release = format!("etcd-v{UPSTREAM_ETCD}-linux-{arch}");
        fs::create_dir_all(&programs).unwrap();
        fs::create_dir_all(etcd.join(&release)).unwrap();
        for name in NAMES {
            fs::write(programs.join(name), name).unwrap();
            fs::write(programs.join(format!("{name}.sha256")), checksum(&programs.join(name)))
                .unwrap();
        }
        fs::set_permissions(programs.join("etcd"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::rename(programs.join("etcd"), etcd.join(&release).join("etcd")).unwrap();
        let archive = format!("{release}.tar.gz");
        run(Command::new("tar").current_dir(&etcd).args(["-czf", &archive, &release]))
            .await
            .unwrap();
        fs::write(
            etcd.join("SHA256SUMS"),
            format!("0000  other.zip\n{}  {archive}\n", checksum(&etcd.join(&archive))),
        )
        .unwrap();
        programs
    }

    #[tokio::test]
    async fn downloads_are_kept_only_with_their_published_checksums() {
        let root = tempfile::tempdir().unwrap();
        let programs = publish(root.path()).await;
        let url = format!("file://{}", root.path().display());
        let upstream = Upstream { kubernetes: &url, etcd: &url };

        download(&upstream, KUBERNETES, &root.path().join("good")).await.unwrap();
        for name in NAMES {
            assert_eq!(
                fs::read_to_string(locate(name, &[root.path().join("good/bin")]).unwrap()).unwrap(),
                name
            );
        }

        fs::write(programs.join("kube-apiserver"), "tampered").unwrap();
        let error = download(&upstream, KUBERNETES, &root.path().join("bad")).await.unwrap_err();
        assert_eq!(error.to_string(), "kube-apiserver does not have its published checksum");
        assert_eq!(fs::read_dir(root.path().join("bad/bin")).unwrap().count(), 0);
    }
}
