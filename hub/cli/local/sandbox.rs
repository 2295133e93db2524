//! `towline sandbox`: starts and stops a fleet that stays on this machine.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Subcommand};
use towline_sandbox::{Sandbox, Shape, nodes};

use crate::arguments::ClusterFlags;
use crate::terminal::{say, shell_quote};

#[derive(Args)]
pub(crate) struct Folder {
    /// The sandbox's folder: its kubeconfigs, data and logs
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
}

#[derive(Args)]
pub(crate) struct OneProcess {
    /// Such as hub, hub-apiserver or member1-agent
    process: String,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a new fleet, and return once every member is Ready
    Up {
        #[command(flatten)]
        folder: Folder,
        /// How many member clusters to start
        #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=32))]
        members: u8,
        /// How many hub replicas to start
        #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
        hubs: u8,
        /// A flag for the hub (repeatable)
        #[arg(long = "hub-arg", value_name = "FLAG", allow_hyphen_values = true)]
        hub_args: Vec<String>,
        /// Let the hub's API server call admission webhooks, templates included
        #[arg(long)]
        hub_webhooks: bool,
        /// A flag for every agent (repeatable)
        #[arg(long = "agent-arg", value_name = "FLAG", allow_hyphen_values = true)]
        agent_args: Vec<String>,
        /// Give each member a real node, or N of them, on which its pods really run
        #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1", value_parser = clap::value_parser!(u8).range(1..=8))]
        real_nodes: Option<u8>,
        /// Run a member on another version of Kubernetes, such as member2=1.30.3 (repeatable)
        #[arg(long = "kubernetes", value_name = "MEMBER=VERSION", value_parser = member_and_version)]
        versions: Vec<(String, String)>,
    },
    /// Load images into the real nodes, which can reach no registry
    Load {
        /// OCI archives, or those of `docker save`
        #[arg(required = true, value_name = "ARCHIVE")]
        archives: Vec<PathBuf>,
        /// Only into this member's nodes
        #[arg(long, value_name = "NAME")]
        member: Option<String>,
        #[command(flatten)]
        folder: Folder,
    },
    /// Stop one process, and return once it is gone
    Stop(OneProcess),
    /// Start one process again, and return once it serves
    Start(OneProcess),
    /// End every process. The folder stays, with its logs
    Down(Folder),
    #[command(hide = true)]
    Guard(Folder),
    #[command(hide = true)]
    Kubelet {
        #[arg(long)]
        node: String,
    },
    #[command(hide = true)]
    Network { ports: Vec<u16> },
    #[command(hide = true)]
    Relay { ports: Vec<u16> },
    #[command(hide = true)]
    Node { name: String },
}

fn member_and_version(text: &str) -> anyhow::Result<(String, String)> {
    let (member, version) = text.split_once('=').context("write it as MEMBER=VERSION")?;
    Ok((member.into(), version.into()))
}

pub(super) fn default_shape(members: usize) -> anyhow::Result<Shape> {
    let towline = std::env::current_exe().context("finding this program")?;
    Ok(Shape::new(towline, members))
}

pub(crate) async fn run(command: Command, cluster: &ClusterFlags) -> anyhow::Result<()> {
    match command {
        Command::Up {
            folder,
            members,
            hubs,
            hub_args,
            hub_webhooks,
            agent_args,
            real_nodes,
            versions,
        } => {
            let shape = Shape {
                hubs: hubs.into(),
                hub_args,
                hub_webhooks,
                agent_args,
                real_nodes: real_nodes.unwrap_or(0).into(),
                versions: versions.into_iter().collect(),
                ..default_shape(members.into())?
            };
            let (sandbox, guard) = unless_interrupted(Sandbox::up(&folder.dir, &shape)).await?;
            guard.keep()?;
            print_instructions(&sandbox, &shape);
            Ok(())
        }
        Command::Load { archives, member, folder } => {
            let sandbox = Sandbox::open(&folder.dir)?;
            for archive in archives {
                for image in sandbox.load_image(&archive, member.as_deref())? {
                    say(format_args!("loaded {image}"));
                }
            }
            Ok(())
        }
        Command::Stop(one) => Sandbox::open(&one.folder.dir)?.stop(&one.process),
        Command::Start(one) => Sandbox::open(&one.folder.dir)?.start(&one.process).await,
        Command::Down(folder) => Sandbox::open(&folder.dir)?.down(),
        Command::Guard(folder) => towline_sandbox::run_guard(&folder.dir),
        Command::Kubelet { node } => {
            towline_sandbox::kubelet::run(cluster.connect().await?, node).await
        }
        Command::Network { ports } => nodes::run_network(&ports).await,
        Command::Relay { ports } => nodes::run_relay(&ports).await,
        Command::Node { name } => nodes::run_node(&name),
    }
}

/// Drops `work`, and with it whatever it started, on Ctrl-C or SIGTERM.
pub(crate) async fn unless_interrupted<T>(
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let interrupted = towline_process::interrupted()?;
    tokio::select! {
        outcome = work => outcome,
        () = interrupted => anyhow::bail!("interrupted"),
    }
}

pub(super) fn print_instructions(sandbox: &Sandbox, shape: &Shape) {
    let quote = |path: &Path| shell_quote(&path.to_string_lossy());
    let towline = quote(&shape.towline);
    let dir = quote(sandbox.dir());
    if shape.real_nodes == 0 {
        say(
            "The fleet is up. Its kubelets are stand-ins: pods are reported Running, but no container runs.\n",
        );
    } else {
        say(
            "The fleet is up. Its nodes are real, and can reach no registry, so load your images first.\n",
        );
        say(format_args!("  {towline} sandbox load --dir {dir} IMAGE.tar"));
    }
    say(format_args!("  export KUBECONFIG={}", quote(&sandbox.kubeconfig("hub"))));
    say("  kubectl get clusters");
    say(format_args!("  {towline} status -A"));
    say(format_args!("  {towline} ui    # prints the address of the console"));
    if shape.members > 0 {
        let kubeconfig = quote(&sandbox.kubeconfig("member1"));
        say(format_args!("  kubectl --kubeconfig {kubeconfig} get pods -A"));
    }
    say(format_args!(
        "\nIf you have no kubectl, use {}. Agents dial {}. To end the fleet:\n",
        quote(sandbox.kubectl()),
        sandbox.gateway()
    ));
    say(format_args!("  {towline} sandbox down --dir {dir}"));
}
