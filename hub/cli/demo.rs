//! `towline demo`. It really runs each kubectl command that it prints, and prints only what came back.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use tokio::process::Command;
use tokio::time::{Instant, timeout};
use towline_api::binding::Binding;
use towline_api::crd::RESOURCE_BINDING;
use towline_api::status::{Phase, READY};
use towline_runtime::raw::Raw;
use towline_sandbox::{Sandbox, Shape};

use crate::sandbox::{quoted, say_how_to_use, shape};
use crate::{hub, say};

const SHOP: &str = include_str!("../../deploy/examples/shop.yaml");
const MEMBERS: [&str; 2] = ["member1", "member2"];
const TIMERS: [&str; 3] =
    ["--heartbeat-interval=1s", "--heartbeat-grace=5s", "--eviction-toleration=2s"];
const STEP_DEADLINE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Leave the fleet running afterwards
    #[arg(long)]
    keep: bool,
}

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let began = Instant::now();
    let folder = tempfile::Builder::new()
        .prefix("towline-demo-")
        .tempdir()
        .context("creating a temporary folder")?;
    let shape = Shape { hub_args: TIMERS.map(Into::into).into(), ..shape(MEMBERS.len())? };
    say("# Starting a hub and two members, each with a real Kubernetes API server.");
    say("# The kubelets are stand-ins: pods are reported Running, but no container runs.");
    let (sandbox, guard) = Sandbox::up(folder.path(), &shape).await?;
    Demo::new(&sandbox).await?.tell().await?;

    if options.keep {
        guard.keep()?;
        let _ = folder.keep();
        say("");
        say_how_to_use(&sandbox, &shape);
    } else {
        sandbox.down()?;
        say(format_args!(
            "\n# The fleet is gone again. That took {} s.",
            began.elapsed().as_secs()
        ));
    }
    Ok(())
}

struct Demo<'a> {
    sandbox: &'a Sandbox,
    /// Every change to the Deployment's binding, from before it exists.
    changes: BoxStream<'static, kube::Result<WatchEvent<Raw>>>,
    generation: i64,
    shown: String,
}

impl<'a> Demo<'a> {
    async fn new(sandbox: &'a Sandbox) -> anyhow::Result<Self> {
        std::fs::write(sandbox.dir().join("shop.yaml"), SHOP)?;
        let client = towline_runtime::api::connect(Some(&sandbox.kubeconfig("hub")), None).await?;
        let bindings = hub::api(&client, &RESOURCE_BINDING, "shop");
        let now = bindings
            .list(&ListParams::default())
            .await?
            .metadata
            .resource_version
            .unwrap_or_default();
        let changes = bindings
            .watch(&WatchParams::default().fields("metadata.name=cart-deployment"), &now)
            .await?
            .boxed();
        Ok(Self { sandbox, changes, generation: 0, shown: String::new() })
    }

    async fn tell(&mut self) -> anyhow::Result<()> {
        say("\n# Each member's agent has dialled out to the hub and joined.");
        self.show("hub", "get clusters").await?;

        say("\n# Place a Deployment of three replicas, divided two to one, and its ConfigMap.");
        self.show("hub", "apply -f shop.yaml").await?;
        self.follow_until_ready().await?;
        self.show("hub", "-n shop get resourcebindings").await?;
        for (member, replicas) in MEMBERS.into_iter().zip([2, 1]) {
            self.show(member, "-n shop get deployment/cart configmap/cart").await?;
            let ready = &self.deployment_on(member).await?["status"]["readyReplicas"];
            ensure!(*ready == replicas, "{member} has {ready} ready replicas, not {replicas}");
        }

        say(
            "\n# Change the image. The binding is Ready again only when every member has rolled it out.",
        );
        self.show("hub", "-n shop set image deployment/cart cart=example.com/cart:v2").await?;
        self.follow_until_ready().await?;
        for member in MEMBERS {
            let image = &self.deployment_on(member).await?["spec"]["template"]["spec"]["containers"]
                [0]["image"];
            ensure!(
                *image == "example.com/cart:v2",
                "{member} runs {image}, though the binding is Ready"
            );
        }
        self.show("member2", "-n shop get deployment/cart -o wide").await?;

        self.drift().await?;
        self.bad_image().await?;
        self.outage().await?;

        say("\n# Delete it on the hub. That is the order to remove the copies.");
        self.show("hub", "-n shop delete deployment/cart configmap/cart").await?;
        self.follow(|binding| binding.is_none()).await?;
        for member in MEMBERS {
            self.show(member, "-n shop get deployments").await?;
            ensure!(
                self.deployment_on(member).await?.is_null(),
                "{member} still has the Deployment"
            );
        }
        Ok(())
    }

    async fn drift(&mut self) -> anyhow::Result<()> {
        say(
            "\n# Someone changes a member by hand. Its agent puts that right, and the hub says what it was.",
        );
        self.show("member1", "-n shop set image deployment/cart cart=example.com/cart:hotfix")
            .await?;
        let events = "-n shop get events --field-selector reason=DriftRepaired -o custom-columns=MESSAGE:.message";
        self.show_once("hub", events, "cart:hotfix").await
    }

    async fn bad_image(&mut self) -> anyhow::Result<()> {
        say("\n# Roll changes out one cluster at a time. A bad image then stops at the first.");
        self.show("hub", r#"-n shop patch pp/cart --type=merge -p {"spec":{"towline":{"rollout":{"maxUnavailable":1}}}}"#).await?;
        self.follow_until_ready().await?;
        self.show("hub", "-n shop set image deployment/cart cart=example.com/cart:broken").await?;
        let is_halted = |binding: &Binding| {
            binding.status.common.condition(READY).is_some_and(|ready| {
                ready.reason == "Unhealthy" && ready.message.contains("keeps the previous")
            })
        };
        self.follow(|binding| binding.is_some_and(is_halted)).await?;
        self.show("member2", "-n shop get deployment/cart -o wide").await?;
        ensure!(
            !self.deployment_on("member2").await?["spec"].to_string().contains("broken"),
            "the bad image reached member2"
        );
        self.show("hub", "-n shop set image deployment/cart cart=example.com/cart:v2").await?;
        self.follow_until_ready().await
    }

    async fn outage(&mut self) -> anyhow::Result<()> {
        say(format_args!("\n# Cut member2 off. This hub's timers are short: {}", TIMERS.join(" ")));
        let uid =
            "-n shop get configmap/cart -o custom-columns=NAME:.metadata.name,UID:.metadata.uid";
        let before = self.kubectl("member2", uid).await?;
        say("$ towline sandbox stop member2-agent");
        self.sandbox.stop("member2-agent")?;
        self.follow_until_ready().await?;

        say(
            "\n# Its share of the Deployment has moved. The ConfigMap has nowhere else to go, so it stays.",
        );
        self.show("member1", "-n shop get deployment/cart").await?;
        let events = "-n shop get events --field-selector reason=EvictionStarted -o custom-columns=MESSAGE:.message";
        self.show_once("hub", events, "member2").await?;
        let why = r#"-n shop get resourcebinding/cart-configmap -o jsonpath={.status.conditions[?(@.type=="EvictionSuppressed")].message}"#;
        self.show_once("hub", why, "the copy stays").await?;

        say(
            "\n# member2 returns. It removes the share that moved, and still has the same ConfigMap.",
        );
        say("$ towline sandbox start member2-agent");
        self.sandbox.start("member2-agent").await?;
        self.follow(|binding| {
            binding.is_some_and(|binding| binding.spec.graceful_eviction_tasks.is_empty())
        })
        .await?;
        self.show(
            "member2",
            "-n shop get deployments,configmaps --field-selector metadata.name=cart",
        )
        .await?;
        ensure!(self.kubectl("member2", uid).await? == before, "member2's ConfigMap was replaced");
        Ok(())
    }

    /// Shows a command once its output has this in it.
    async fn show_once(&self, cluster: &str, line: &str, expected: &str) -> anyhow::Result<()> {
        let deadline = Instant::now() + STEP_DEADLINE;
        while !self.kubectl(cluster, line).await?.0.contains(expected) {
            ensure!(Instant::now() < deadline, "kubectl {line} never showed {expected:?}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        self.show(cluster, line).await
    }

    /// Runs kubectl, and returns its standard output and standard error.
    async fn kubectl(&self, cluster: &str, line: &str) -> anyhow::Result<(String, String)> {
        let mut command = Command::new(self.sandbox.kubectl());
        command
            .args(line.split(' '))
            .args(["--cache-dir", "data/kubectl"])
            .env("KUBECONFIG", self.sandbox.kubeconfig(cluster));
        command.current_dir(self.sandbox.dir()).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(STEP_DEADLINE, command.output())
            .await
            .context("kubectl did not finish")?
            .context("running kubectl")?;
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        ensure!(output.status.success(), "kubectl {line} failed: {}", stderr.trim());
        Ok((stdout, stderr))
    }

    async fn show(&self, cluster: &str, line: &str) -> anyhow::Result<()> {
        let words: Vec<_> = line
            .split(' ')
            .map(|word| if word.contains(['{', '"']) { quoted(word) } else { word.into() })
            .collect();
        say(format_args!("{cluster}$ kubectl {}", words.join(" ")));
        let (stdout, stderr) = self.kubectl(cluster, line).await?;
        say((stdout + &stderr).trim_end());
        Ok(())
    }

    /// Null if there is none.
    async fn deployment_on(&self, member: &str) -> anyhow::Result<Value> {
        let (json, _) =
            self.kubectl(member, "-n shop get deployment/cart --ignore-not-found -o json").await?;
        Ok(if json.is_empty() { Value::Null } else { serde_json::from_str(&json)? })
    }

    async fn follow_until_ready(&mut self) -> anyhow::Result<()> {
        let before = self.generation;
        let ready = |b: &Binding| {
            b.generation() > before
                && b.status.common.is_true(READY, b.generation())
                && b.status.common.phase == Phase::Ready
        };
        self.follow(|binding| binding.is_some_and(ready)).await
    }

    /// Prints each new state of the binding until `done`. `None` is its deletion.
    async fn follow(&mut self, done: impl Fn(Option<&Binding>) -> bool) -> anyhow::Result<()> {
        say(
            "hub$ kubectl -n shop get resourcebinding/cart-deployment --watch   # phase and reason",
        );
        let deadline = Instant::now() + STEP_DEADLINE;
        loop {
            let event = tokio::time::timeout_at(deadline, self.changes.next()).await;
            let binding: Option<Binding> = match event
                .context("the binding did not get there in time")?
                .context("the watch ended")??
            {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    Some(hub::decode(object)?)
                }
                WatchEvent::Deleted(_) => None,
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) => bail!("watching the binding: {}", status.message),
            };
            let line = match &binding {
                Some(binding) => format!(
                    "{:<12} {}",
                    format!("{:?}", binding.status.common.phase),
                    binding.status.common.message(READY)
                ),
                None => "(deleted)".into(),
            };
            if line != self.shown {
                say(line.trim_end());
                self.shown = line;
            }
            if done(binding.as_ref()) {
                self.generation = binding.map_or(0, |binding| binding.generation());
                return Ok(());
            }
        }
    }
}
