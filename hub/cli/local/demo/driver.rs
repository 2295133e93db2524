//! Runs kubectl and towline for the demo, and follows the binding of its Deployment.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use towline_api::binding::Binding;
use towline_api::crd::RESOURCE_BINDING;
use towline_api::status::{Phase, READY};
use towline_client as hub;
use towline_kube::raw::Raw;
use towline_sandbox::Sandbox;

use crate::terminal::{POLL, say, shell_quote};

const STEP_DEADLINE: Duration = Duration::from_secs(60);

#[derive(PartialEq)]
pub(super) enum Exit {
    Success,
    Failure,
}

pub(super) struct Driver<'a> {
    pub(super) sandbox: &'a Sandbox,
    /// Every change to the Deployment's binding, from before it exists.
    changes: BoxStream<'static, kube::Result<WatchEvent<Raw>>>,
    /// The binding's generation when `follow` last returned.
    generation: i64,
    last_line: String,
}

impl<'a> Driver<'a> {
    pub(super) async fn new(sandbox: &'a Sandbox) -> Result<Self> {
        let client = towline_kube::api::connect(Some(&sandbox.kubeconfig("hub")), None).await?;
        let bindings = hub::api(&client, &RESOURCE_BINDING, "shop");
        let version = bindings.list(&ListParams::default()).await?.metadata.resource_version;
        let params = WatchParams::default().fields("metadata.name=cart-deployment");
        let changes = bindings.watch(&params, &version.unwrap_or_default()).await?.boxed();
        Ok(Self { sandbox, changes, generation: 0, last_line: String::new() })
    }

    /// Runs kubectl, and returns its standard output and standard error.
    pub(super) async fn kubectl(&self, cluster: &str, line: &str) -> Result<(String, String)> {
        let mut command = Command::new(self.sandbox.kubectl());
        command.args(line.split(' ')).args(["--cache-dir", "data/kubectl"]);
        command.env("KUBECONFIG", self.sandbox.kubeconfig(cluster));
        command.current_dir(self.sandbox.dir()).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(STEP_DEADLINE, command.output()).await;
        let output = output.context("kubectl did not finish")?.context("running kubectl")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "kubectl {line} failed: {}", stderr.trim());
        Ok((String::from_utf8_lossy(&output.stdout).into(), stderr.into()))
    }

    /// Prints a kubectl command and its output.
    pub(super) async fn show(&self, cluster: &str, line: &str) -> Result<()> {
        let quote =
            |word: &str| if word.contains(['{', '"']) { shell_quote(word) } else { word.into() };
        let words: Vec<_> = line.split(' ').map(quote).collect();
        say(format_args!("{cluster}$ kubectl {}", words.join(" ")));
        let (stdout, stderr) = self.kubectl(cluster, line).await?;
        say((stdout + &stderr).trim_end());
        Ok(())
    }

    /// Prints a towline command, and runs it on the hub with this program's own output.
    pub(super) async fn towline(&self, line: &str, expected: Exit) -> Result<()> {
        say(format_args!("hub$ towline {line}"));
        let mut command = Command::new(std::env::current_exe().context("finding this program")?);
        command.args(line.split(' ')).env("KUBECONFIG", self.sandbox.kubeconfig("hub"));
        command.stdin(Stdio::null()).kill_on_drop(true);
        let status = timeout(STEP_DEADLINE, command.status()).await;
        let status = status.context("towline did not finish")?.context("running towline")?;
        let code = if expected == Exit::Success { 0 } else { 1 };
        ensure!(status.code() == Some(code), "towline {line} ended with {status}, and not {code}");
        Ok(())
    }

    /// Runs a kubectl command on the hub, silently, until its output contains a value.
    pub(super) async fn wait_for(&self, line: &str, value: &str) -> Result<()> {
        self.wait_on("hub", line, value).await
    }

    pub(super) async fn wait_on(&self, cluster: &str, line: &str, value: &str) -> Result<()> {
        let deadline = Instant::now() + STEP_DEADLINE;
        while !self.kubectl(cluster, line).await?.0.contains(value) {
            ensure!(Instant::now() < deadline, "kubectl {line} never showed {value:?}");
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Null if there is none.
    pub(super) async fn deployment_on(&self, member: &str) -> Result<Value> {
        let line = "-n shop get deployment/cart --ignore-not-found -o json";
        let (json, _) = self.kubectl(member, line).await?;
        Ok(if json.is_empty() { Value::Null } else { serde_json::from_str(&json)? })
    }

    /// Follows the binding until a newer generation of it is Ready.
    pub(super) async fn follow_until_ready(&mut self) -> Result<()> {
        let before = self.generation;
        let is_ready = |binding: &Binding| {
            binding.generation() > before
                && binding.status.common.is_true(READY, binding.generation())
                && binding.status.common.phase == Phase::Ready
        };
        self.follow(|binding| binding.is_some_and(is_ready)).await
    }

    /// Prints each new state of the binding until `done`. `None` is its deletion.
    pub(super) async fn follow(&mut self, done: impl Fn(Option<&Binding>) -> bool) -> Result<()> {
        say(
            "hub$ kubectl -n shop get resourcebinding/cart-deployment --watch   # phase and reason",
        );
        let deadline = Instant::now() + STEP_DEADLINE;
        loop {
            let event = timeout_at(deadline, self.changes.next()).await;
            let event = event.context("the binding did not get there in time")?;
            let binding: Option<Binding> = match event.context("the watch ended")?? {
                WatchEvent::Added(raw) | WatchEvent::Modified(raw) => Some(hub::decode(raw)?),
                WatchEvent::Deleted(_) => None,
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) => bail!("watching the binding: {}", status.message),
            };
            let line = binding.as_ref().map_or("(deleted)".into(), |binding| {
                let status = &binding.status.common;
                format!("{:<12} {}", format!("{:?}", status.phase), status.message(READY))
            });
            if line != self.last_line {
                say(line.trim_end());
                self.last_line = line;
            }
            if done(binding.as_ref()) {
                self.generation = binding.map_or(0, |binding| binding.generation());
                return Ok(());
            }
        }
    }
}
