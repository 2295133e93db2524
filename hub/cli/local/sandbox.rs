//! `towline sandbox`: starts and stops a fleet that stays on this machine.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Subcommand};
use towline_sandbox::{Sandbox, Shape};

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
        /// A flag for every agent (repeatable)
        #[arg(long = "agent-arg", value_name = "FLAG", allow_hyphen_values = true)]
        agent_args: Vec<String>,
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
}

pub(super) fn default_shape(members: usize) -> anyhow::Result<Shape> {
    let towline = std::env::current_exe().context("finding this program")?;
    Ok(Shape { towline, members, hubs: 1, hub_args: Vec::new(), agent_args: Vec::new() })
}

pub(crate) async fn run(command: Command, cluster: &ClusterFlags) -> anyhow::Result<()> {
    match command {
        Command::Up { folder, members, hubs, hub_args, agent_args } => {
            let default = default_shape(members.into())?;
            let shape = Shape { hubs: hubs.into(), hub_args, agent_args, ..default };
            let (sandbox, guard) = unless_interrupted(Sandbox::up(&folder.dir, &shape)).await?;
            guard.keep()?;
            print_instructions(&sandbox, &shape);
            Ok(())
        }
        Command::Stop(one) => Sandbox::open(&one.folder.dir)?.stop(&one.process),
        Command::Start(one) => Sandbox::open(&one.folder.dir)?.start(&one.process).await,
        Command::Down(folder) => Sandbox::open(&folder.dir)?.down(),
        Command::Guard(folder) => towline_sandbox::run_guard(&folder.dir),
        Command::Kubelet { node } => {
            towline_sandbox::kubelet::run(cluster.connect().await?, node).await
        }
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
    say(
        "The fleet is up. Its kubelets are stand-ins: pods are reported Running, but no container runs.\n",
    );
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
    say(format_args!("  {towline} sandbox down --dir {}", quote(sandbox.dir())));
}
