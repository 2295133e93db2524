//! Starts a fleet, and controls its processes by name.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource};
use rustix::process::{Pid, Signal};
use serde::de::DeserializeOwned;
use serde_json::Value;
use towline_kube::api::{call, connect};

use crate::guard::Guard;
use crate::nodes::{files, run};
use crate::process::Readiness;
use crate::readiness;
use crate::record::{Record, prepare_folder};
use crate::setup::command_lines::{self, ACCESS_VARIABLE, MONITOR_FLAG};
use crate::setup::credentials::admin_kubeconfig;
use crate::setup::readers::tunnel_readers;
use crate::setup::shape::Shape;

#[derive(Debug)]
pub struct Sandbox {
    record: Record,
}

impl Sandbox {
    /// Starts a fleet, and returns once every member is Ready. Unless the guard is told to keep it,
    /// the fleet ends with the guard or with this process, however that ends.
    pub async fn up(dir: &Path, shape: &Shape) -> anyhow::Result<(Self, Guard)> {
        let programs = shape.programs().await?;
        let dir = prepare_folder(dir)?;
        let mut sandbox = Self { record: command_lines::build(&dir, shape, &programs)? };
        sandbox.record.save()?;
        let guard = Guard::spawn(&shape.current_towline, &dir)?;

        sandbox.start_all(&["etcd", "network"]).await?;
        sandbox.start_all(&["apiserver"]).await?;
        // It gives the hub and the hub's controllers their rights.
        sandbox.start_all(&["warden"]).await?;
        sandbox.start_all(&["hub", "controllers", "scheduler", "kubelet"]).await?;
        sandbox.offer_volumes().await?;
        sandbox.let_administrators_read(shape).await?;
        sandbox.give_agents_a_token(shape).await?;
        sandbox.start_all(&["agent"]).await?;
        Ok((sandbox, guard))
    }

    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        Ok(Self { record: Record::load(dir)? })
    }

    pub fn dir(&self) -> &Path {
        &self.record.dir
    }

    /// `cluster` is `hub`, `member1`, `member2` and so on.
    pub fn kubeconfig(&self, cluster: &str) -> PathBuf {
        admin_kubeconfig(self.dir(), cluster)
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
        let args = &self.record.process(name).ok()?.args;
        args.iter().rev().find_map(|arg| arg.strip_prefix(MONITOR_FLAG))
    }

    /// Where a hub takes users' requests for members from its API server.
    pub fn access_address(&self, hub: &str) -> Option<&str> {
        self.record.process(hub).ok()?.env.get(ACCESS_VARIABLE).map(String::as_str)
    }

    /// Returns once the process serves. One that is already running is left as it is.
    pub async fn start(&self, name: &str) -> anyhow::Result<()> {
        self.start_with(name, &[]).await
    }

    /// The same with more arguments, for this one run.
    pub async fn start_with(&self, name: &str, args: &[&str]) -> anyhow::Result<()> {
        let mut process = self.record.process(name)?.clone();
        process.args.extend(args.iter().map(|arg| (*arg).into()));
        let log_start = process.spawn(self.dir())?;
        readiness::wait(&self.record, &process, log_start).await
    }

    /// Returns once the process is gone.
    pub fn stop(&self, name: &str) -> anyhow::Result<()> {
        self.record.process(name)?.stop(self.dir())
    }

    /// Starts a process, and does not wait for it to serve.
    pub fn launch(&self, name: &str) -> anyhow::Result<()> {
        self.record.process(name)?.spawn(self.dir()).map(drop)
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&self, name: &str) -> anyhow::Result<()> {
        self.record.process(name)?.kill(self.dir())
    }

    /// Sends SIGSTOP or SIGCONT.
    pub fn set_paused(&self, name: &str, paused: bool) -> anyhow::Result<()> {
        let signal = if paused { Signal::STOP } else { Signal::CONT };
        self.record.process(name)?.signal(self.dir(), signal).map(drop)
    }

    /// `None` if the process is not running.
    pub fn pid(&self, name: &str) -> anyhow::Result<Option<i32>> {
        Ok(self.record.process(name)?.pid(self.dir())?.map(Pid::as_raw_pid))
    }

    /// Where `hub-etcd` or `members-etcd` serves its clients.
    pub fn etcd(&self, name: &str) -> Option<&str> {
        match &self.record.process(name).ok()?.readiness {
            Readiness::EtcdHealthy(address) => Some(address),
            _ => None,
        }
    }

    /// Loads an OCI or Docker archive into every real node, or into one member's. Returns its images' names.
    pub fn load_image(&self, archive: &Path, member: Option<&str>) -> anyhow::Result<Vec<String>> {
        let nodes = &self.record.nodes;
        ensure!(!nodes.is_empty(), "this sandbox runs no containers; start one with --real-nodes");
        let mut names = None;
        for node in nodes.iter().filter(|node| member.is_none_or(|member| member == node.member)) {
            let loading = || format!("loading {} into {}", archive.display(), node.name);
            names = Some(run::load_image(&self.record, node, archive).with_context(loading)?);
        }
        names.with_context(|| format!("the sandbox has no member {:?}", member.unwrap_or_default()))
    }

    /// Ends every process. The folder stays, with its logs.
    pub fn down(&self) -> anyhow::Result<()> {
        self.record.kill_all()
    }

    async fn start_all(&self, roles: &[&str]) -> anyhow::Result<()> {
        let wanted = self.record.processes.iter().filter(|process| roles.contains(&process.role()));
        let names: Vec<_> = wanted.map(|process| process.name.as_str()).collect();
        tracing::info!("starting {}", names.join(", "));
        try_join_all(names.into_iter().map(|name| self.start(name))).await.map(drop)
    }

    async fn offer_volumes(&self) -> anyhow::Result<()> {
        for node in &self.record.nodes {
            let client = connect(Some(&self.kubeconfig(&node.member)), None).await?;
            let (class, volumes) = files::storage(node);
            apply::<StorageClass>(&client, &class).await?;
            for volume in &volumes {
                apply::<PersistentVolume>(&client, volume).await?;
            }
        }
        Ok(())
    }

    async fn let_administrators_read(&self, shape: &Shape) -> anyhow::Result<()> {
        // Under a name of their own, so that the agent's chart can still be installed on the member.
        let [role, bindings @ ..] = tunnel_readers("sandbox")?;
        for member in shape.member_names() {
            let client = connect(Some(&self.kubeconfig(&member)), None).await?;
            apply::<ClusterRole>(&client, &role).await?;
            for binding in &bindings {
                apply::<ClusterRoleBinding>(&client, binding).await?;
            }
        }
        Ok(())
    }

    async fn give_agents_a_token(&mut self, shape: &Shape) -> anyhow::Result<()> {
        let mut command = tokio::process::Command::new(&shape.towline);
        command.args(["token", "create", "--uses", &shape.members.max(1).to_string()]);
        command.arg("--kubeconfig").arg(self.kubeconfig("hub")).kill_on_drop(true);
        let output = command.output().await.context("running `towline token create`")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "creating a join token: {}", stderr.trim());
        let token = String::from_utf8_lossy(&output.stdout);
        for agent in self.record.processes.iter_mut().filter(|process| process.role() == "agent") {
            agent.env.insert("TOWLINE_TOKEN".into(), token.trim().into());
        }
        self.record.save()
    }
}

async fn apply<K>(client: &Client, object: &Value) -> anyhow::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let (api, params) = (Api::<K>::all(client.clone()), PatchParams::apply("sandbox"));
    let applied = call(api.patch(name, &params, &Patch::Apply(object))).await;
    applied.map(drop).with_context(|| format!("creating the {} {name}", K::kind(&())))
}
