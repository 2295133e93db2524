//! The `towline` command.

mod activate;
mod approval;
mod ca;
mod clusters;
mod demo;
mod failure;
mod join;
mod naming;
mod output;
mod page;
mod prune;
mod sandbox;
mod show;
mod token;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use towline_reader as hub;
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
    /// Show clusters and placements at a glance, trouble first
    Status(show::status::Options),
    /// Say why a template is where it is and what it waits for, or what a policy or cluster holds
    Explain(show::explain::Options),
    /// Show how copies differ from their templates. Exits 0 for none, 1 for some, 2 for an error
    Diff(show::diff::Options),
    /// Show what applying some files would do on the clusters, and write nothing
    Preview(show::preview::Options),
    /// Wait until a template's current revision is Ready on all its clusters
    Wait(show::wait::Options),
    /// Serve a read-only console on this machine
    Ui(show::ui::Options),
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
    /// Print a script that completes commands and flags
    Completion { shell: clap_complete::Shell },
}

/// Prints a line. A closed pipe is the reader's choice, and no error.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// The same for a line that holds users' or members' text, on which a terminal must not act.
fn say_plainly(line: impl std::fmt::Display) {
    say(page::visible(line));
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
    let Arguments { logging, cluster, command } =
        match Arguments::try_parse_from(naming::namespace_last(std::env::args_os())) {
            Ok(arguments) => arguments,
            Err(error) => return failure::usage(&error),
        };
    // What runs for long ends with its whole cause, in its log's format.
    let has_log = matches!(
        command,
        Command::Demo(_)
            | Command::Sandbox(_)
            | Command::Hub(_)
            | Command::Agent { .. }
            | Command::Doctor(_)
    );
    let failed = ExitCode::from(if matches!(command, Command::Diff(_)) { 2 } else { 1 });
    process::run(&logging, async move {
        run(&cluster, command).await.or_else(|error| match has_log {
            true => Err(error),
            false => {
                failure::report(&error);
                Ok(failed)
            }
        })
    })
}

async fn run(cluster: &ClusterFlags, command: Command) -> anyhow::Result<ExitCode> {
    let client = cluster.connect();
    match command {
        Command::Status(options) => show::status::run(&client.await?, options).await?,
        Command::Explain(options) => show::explain::run(&client.await?, options).await?,
        Command::Diff(options) => return show::diff::run(&client.await?, options).await,
        Command::Preview(options) => show::preview::run(cluster, options).await?,
        Command::Wait(options) => show::wait::run(&client.await?, options).await?,
        Command::Ui(options) => show::ui::run(&client.await?, options).await?,
        Command::Demo(options) => unless_interrupted(demo::run(options)).await?,
        Command::Sandbox(command) => sandbox::run(command, cluster).await?,
        Command::Hub(options) => towline_server::run(client.await?, options).await?,
        Command::Agent { options, monitor } => {
            towline_agent::run(client.await?, options, &monitor).await?
        }
        Command::Join(options) => join::run(cluster, options).await?,
        Command::Doctor(options) => towline_agent::doctor(client.await, &options).await?,
        Command::Approve(options) => approval::answer(&client.await?, options, true).await?,
        Command::Deny(options) => approval::answer(&client.await?, options, false).await?,
        Command::Activate(options) => activate::run(&client.await?, options).await?,
        Command::Cordon(named) => clusters::cordon(&client.await?, named).await?,
        Command::Uncordon(named) => clusters::uncordon(&client.await?, named).await?,
        Command::Drain(options) => clusters::drain(&client.await?, options).await?,
        Command::Remove(options) => clusters::remove(&client.await?, options).await?,
        Command::Prune(options) => prune::run(&client.await?, options).await?,
        Command::Token(command) => token::run(&client.await?, command).await?,
        Command::Ca(command) => ca::run(&client.await?, command).await?,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "towline", &mut script);
            say(String::from_utf8_lossy(&script).trim_end());
        }
    }
    Ok(ExitCode::SUCCESS)
}
