//! A real fleet on one machine: etcd, kube-apiserver and kube-controller-manager for the hub and for
//! each member, with the hub and the agents as separate processes on mutual TLS.
//!
//! The kubelet is the only stand-in. Everything listens on loopback.

mod blueprint;
mod credentials;
mod guard;
mod install;
pub mod kubelet;
mod ports;
mod process;
mod programs;
mod readiness;

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use futures::future::try_join_all;
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use crate::blueprint::Blueprint;
pub use crate::guard::{Guard, keep_guard};
use crate::process::Process;
use crate::programs::Programs;
use crate::readiness::Readiness;

const RECORD: &str = "sandbox.json";
const FORMAT: u32 = 1;

/// What to start.
#[derive(Debug, Clone)]
pub struct Shape {
    /// The `towline` program, which runs the hub, the agents and the kubelets.
    pub towline: PathBuf,
    pub members: usize,
    /// How many replicas of the hub: at least one.
    pub hubs: usize,
    pub hub_args: Vec<String>,
    pub agent_args: Vec<String>,
}

/// What `sandbox.json` holds: enough to start any process again, on the same port and data.
#[derive(Debug, Serialize, Deserialize)]
struct Record {
    format: u32,
    kubectl: PathBuf,
    gateway: String,
    processes: Vec<Process>,
}

#[derive(Debug)]
pub struct Sandbox {
    dir: PathBuf,
    record: Record,
}

impl Sandbox {
    /// Starts a fleet, and returns once every member is Ready. Unless the guard is told to keep it,
    /// the fleet ends with the guard or with this process, however that ends.
    pub async fn up(dir: &Path, shape: &Shape) -> anyhow::Result<(Self, Guard)> {
        let programs = Programs::find().await?;
        let dir = prepare(dir)?;
        let blueprint = Blueprint::draw(&dir, shape, &programs)?;
        let record = Record {
            format: FORMAT,
            kubectl: programs.kubectl,
            gateway: blueprint.gateway,
            processes: blueprint.processes,
        };
        let mut sandbox = Self { dir, record };
        sandbox.save()?;
        let guard = Guard::post(&shape.towline, &sandbox.dir)?;

        sandbox.start_all(|name| name.ends_with("-etcd")).await?;
        sandbox.start_all(|name| name.ends_with("-apiserver")).await?;
        sandbox
            .start_all(|name| {
                is_hub(name) || name.ends_with("-controllers") || name.ends_with("-kubelet")
            })
            .await?;
        sandbox.hand_out_token(shape).await?;
        sandbox.start_all(|name| name.ends_with("-agent")).await?;
        Ok((sandbox, guard))
    }

    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let not_one =
            || format!("{} is not a sandbox; `towline sandbox up --dir` makes one", dir.display());
        let dir = dir.canonicalize().with_context(not_one)?;
        let record: Record =
            serde_json::from_slice(&fs::read(dir.join(RECORD)).with_context(not_one)?)
                .with_context(not_one)?;
        ensure!(
            record.format == FORMAT,
            "{} was made by another version of Towline",
            dir.display()
        );
        Ok(Self { dir, record })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// `cluster` is `hub`, `member1`, `member2` and so on.
    pub fn kubeconfig(&self, cluster: &str) -> PathBuf {
        credentials::admin_kubeconfig(&self.dir, cluster)
    }

    pub fn kubectl(&self) -> &Path {
        &self.record.kubectl
    }

    /// What agents dial: each hub's address, with commas between.
    pub fn gateway(&self) -> &str {
        &self.record.gateway
    }

    /// Where a hub or an agent serves /metrics, /healthz and /readyz.
    pub fn monitor(&self, name: &str) -> Option<&str> {
        let args = &self.process(name).ok()?.args;
        args.iter().rev().find_map(|arg| arg.strip_prefix(blueprint::MONITOR_FLAG))
    }

    /// Returns once the process serves. One that is already running is left as it is.
    pub async fn start(&self, name: &str) -> anyhow::Result<()> {
        let process = self.process(name)?;
        let logged = process.spawn(&self.dir)?;
        readiness::wait(&self.dir, process, logged).await
    }

    /// Returns once the process is gone.
    pub fn stop(&self, name: &str) -> anyhow::Result<()> {
        self.process(name)?.stop(&self.dir)
    }

    /// Starts a process, and does not wait for it to serve.
    pub fn launch(&self, name: &str) -> anyhow::Result<()> {
        self.process(name)?.spawn(&self.dir).map(drop)
    }

    /// With SIGKILL. Returns once the process is gone.
    pub fn kill(&self, name: &str) -> anyhow::Result<()> {
        self.process(name)?.kill(&self.dir)
    }

    /// With SIGSTOP and SIGCONT.
    pub fn set_paused(&self, name: &str, paused: bool) -> anyhow::Result<()> {
        let signal = if paused { Signal::STOP } else { Signal::CONT };
        self.process(name)?.signal(&self.dir, signal).map(drop)
    }

    /// `None` if the process is not running.
    pub fn pid(&self, name: &str) -> anyhow::Result<Option<i32>> {
        Ok(self.process(name)?.pid(&self.dir)?.map(Pid::as_raw_pid))
    }

    /// Where `hub-etcd` or `members-etcd` serves its clients.
    pub fn etcd(&self, name: &str) -> Option<&str> {
        match &self.process(name).ok()?.readiness {
            Readiness::EtcdHealthy(address) => Some(address),
            _ => None,
        }
    }

    /// Ends every process. The folder stays, with its logs.
    pub fn down(&self) -> anyhow::Result<()> {
        let outcomes: Vec<_> =
            self.record.processes.iter().rev().map(|process| process.kill(&self.dir)).collect();
        outcomes.into_iter().collect()
    }

    fn process(&self, name: &str) -> anyhow::Result<&Process> {
        let processes = &self.record.processes;
        processes.iter().find(|process| process.name == name).with_context(|| {
            let names: Vec<_> = processes.iter().map(|process| process.name.as_str()).collect();
            format!("the sandbox has no process {name:?}; it has {}", names.join(", "))
        })
    }

    async fn start_all(&self, wanted: impl Fn(&str) -> bool) -> anyhow::Result<()> {
        let names: Vec<_> = self
            .record
            .processes
            .iter()
            .map(|process| process.name.as_str())
            .filter(|name| wanted(name))
            .collect();
        tracing::info!("starting {}", names.join(", "));
        try_join_all(names.into_iter().map(|name| self.start(name))).await.map(drop)
    }

    async fn hand_out_token(&mut self, shape: &Shape) -> anyhow::Result<()> {
        let mut command = tokio::process::Command::new(&shape.towline);
        command
            .args(["token", "create", "--uses", &shape.members.max(1).to_string(), "--kubeconfig"])
            .arg(self.kubeconfig("hub"));
        let output =
            command.kill_on_drop(true).output().await.context("running `towline token create`")?;
        ensure!(
            output.status.success(),
            "creating a join token: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        for agent in
            self.record.processes.iter_mut().filter(|process| process.name.ends_with("-agent"))
        {
            agent.env.insert(
                "TOWLINE_TOKEN".into(),
                String::from_utf8_lossy(&output.stdout).trim().into(),
            );
        }
        self.save()
    }

    /// By a rename, so that the guard never reads half a record.
    fn save(&self) -> anyhow::Result<()> {
        let file = tempfile::NamedTempFile::new_in(&self.dir)?;
        serde_json::to_writer_pretty(&file, &self.record)?;
        file.persist(self.dir.join(RECORD)).map(drop).with_context(|| format!("writing {RECORD}"))
    }
}

/// `hub`, `hub2` and so on.
fn is_hub(process: &str) -> bool {
    process.strip_prefix("hub").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Takes an empty folder, or one whose sandbox is down. Nothing else is ever cleared.
fn prepare(dir: &Path) -> anyhow::Result<PathBuf> {
    fs::create_dir_all(dir).with_context(|| format!("creating {}", dir.display()))?;
    let dir = dir.canonicalize()?;
    let reused = dir.join(RECORD).exists();
    if reused {
        let old = Sandbox::open(&dir)?;
        if let Some(running) = old.record.processes.iter().find(|process| process.is_running(&dir))
        {
            bail!(
                "{} is still running in {}; use `towline sandbox down` first",
                running.name,
                dir.display()
            );
        }
    }
    for folder in ["data", "pki", "run", "logs"].map(|name| dir.join(name)) {
        if folder.exists() {
            ensure!(
                reused,
                "{} exists, and is not a sandbox's; give --dir an empty folder",
                folder.display()
            );
            fs::remove_dir_all(&folder)
                .with_context(|| format!("clearing {}", folder.display()))?;
        }
    }
    for folder in ["data", "pki", "run", "logs"] {
        fs::DirBuilder::new()
            .mode(0o700)
            .create(dir.join(folder))
            .with_context(|| format!("writing in {}", dir.display()))?;
    }
    Ok(dir)
}
