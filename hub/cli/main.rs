//! The `towline` command.

mod activate;
mod approval;
mod ca;
mod clusters;
mod demo;
mod hub;
mod join;
mod output;
mod prune;
mod sandbox;
mod token;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use towline_runtime::{monitor, process};

/// How often a command that waits looks again.
const POLL: std::time::Duration = std::time::Duration::from_millis(200);

/// Places Kubernetes resources on member clusters that only dial out
#[derive(Parser)]
#[command(name = "towline", version, args_override_self = true)]
struct Arguments {
    #[command(flatten)]
    logging: process::Logging,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Finding the cluster")]
struct ClusterFlags {
    /// A kubeconfig (default: KUBECONFIG, ~/.kube/config, then the pod's own account)
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    async fn connect(&self) -> anyhow::Result<kube::Client> {
        towline_runtime::api::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }
}

#[derive(Subcommand)]
enum Command {
    /// Start a fleet on this machine, place an application on it, and clean up
    Demo(demo::Options),
    /// Run a real fleet on this machine
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Run the hub
    Hub(towline_server::Options),
    /// Run a member's agent (the same as towline-agent)
    Agent {
        #[command(flatten)]
        options: towline_agent::Options,
        #[command(flatten)]
        monitor: monitor::Options,
    },
    /// Install the agent on a member, without Helm
    Join(join::Options),
    /// Check a member's way to the hub, and name the first step that fails
    Doctor(towline_agent::Options),
    /// Let a cluster that waits for approval join
    Approve(approval::Options),
    /// Refuse a cluster that waits for approval
    Deny(approval::Options),
    /// Let a Lazy policy's pending change reach templates, without editing them
    Activate(activate::Options),
    /// Place nothing new on a cluster
    Cordon(clusters::Named),
    /// Undo a cordon or a drain
    Uncordon(clusters::Named),
    /// Move what can be moved off a cluster, and list what cannot
    Drain(clusters::Drain),
    /// Take a cluster out of the fleet. Its workloads keep running, unless --purge is given
    Remove(clusters::Remove),
    /// List what agents hold and the hub does not know, and remove it once confirmed
    Prune(prune::Options),
    /// Manage the tokens with which clusters join
    #[command(subcommand)]
    Token(token::Command),
    /// Show or rotate the hub's certificate authority
    #[command(subcommand)]
    Ca(ca::Command),
}

/// Prints a line. A closed pipe is the reader's choice, and no error.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// The same for a line that holds users' or members' text, on which a terminal must not act.
fn say_plainly(line: impl std::fmt::Display) {
    say(line.to_string().replace(char::is_control, " "));
}

/// Drops `work`, and with it whatever it started, on Ctrl-C or SIGTERM.
async fn unless_interrupted<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let interrupted = process::interrupted()?;
    tokio::select! {
        outcome = work => outcome,
        () = interrupted => anyhow::bail!("interrupted"),
    }
}

fn main() -> ExitCode {
    let Arguments { logging, cluster, command } = Arguments::parse();
    process::run(&logging, async move {
        match command {
            Command::Demo(options) => unless_interrupted(demo::run(options)).await,
            Command::Sandbox(command) => sandbox::run(command, &cluster).await,
            Command::Hub(options) => towline_server::run(cluster.connect().await?, options).await,
            Command::Agent { options, monitor } => {
                towline_agent::run(cluster.connect().await?, options, &monitor).await
            }
            Command::Join(options) => join::run(&cluster, options).await,
            Command::Doctor(options) => {
                towline_agent::doctor(cluster.connect().await, &options).await
            }
            Command::Approve(options) => {
                approval::answer(&cluster.connect().await?, options, true).await
            }
            Command::Deny(options) => {
                approval::answer(&cluster.connect().await?, options, false).await
            }
            Command::Activate(options) => activate::run(&cluster.connect().await?, options).await,
            Command::Cordon(named) => clusters::cordon(&cluster.connect().await?, named).await,
            Command::Uncordon(named) => clusters::uncordon(&cluster.connect().await?, named).await,
            Command::Drain(options) => clusters::drain(&cluster.connect().await?, options).await,
            Command::Remove(options) => clusters::remove(&cluster.connect().await?, options).await,
            Command::Prune(options) => prune::run(&cluster.connect().await?, options).await,
            Command::Token(command) => token::run(&cluster.connect().await?, command).await,
            Command::Ca(command) => ca::run(&cluster.connect().await?, command).await,
        }
    })
}
