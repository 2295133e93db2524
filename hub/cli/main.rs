//! The `towline` command. This file lists the commands, and hands each to its module.
//!
//! The commands import the last two folders. Only `approval` imports other commands.
//!
//! - `approval`: `approve` and `deny`, which answer for `enrol/` or for `access/`
//! - `inspect/`: commands that only read the hub
//! - `member/`: commands that look inside members, through the hub
//! - `operate/`: commands that change where things run
//! - `rollout/`: following and steering releases
//! - `enrol/`: tokens, joining, approval and the CA
//! - `access/`: asking for a role on a member, and answering that
//! - `local/`: the sandbox and the demo
//! - `arguments/`: flags that commands share, and finding the objects that a user named
//! - `terminal/`: printing results and errors

mod access;
mod approval;
mod arguments;
mod enrol;
mod inspect;
mod local;
mod member;
mod operate;
mod rollout;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use towline_kube::throttle::resending_writes;
use towline_process::{self as process, monitor};

use crate::arguments::{ClusterFlags, move_namespace_last};
use crate::enrol::{ca, join, token};
use crate::inspect::{diff, explain, interpret, preview, status, ui, wait};
use crate::local::{demo, sandbox};
use crate::member::{get, kubeconfig, logs};
use crate::operate::{activate, cordon, drain, prune, rebalance, remove};
use crate::terminal::{failure, remember_flags, say};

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

#[derive(Subcommand)]
enum Command {
    /// Show clusters and placements at a glance, trouble first
    Status(status::Options),
    /// Say why a template is where it is and what it waits for, or what a policy or cluster holds
    Explain(explain::Options),
    /// Show how copies differ from their templates. Exits 0 for none, 1 for some, 2 for an error
    Diff(diff::Options),
    /// List objects on the members, through the hub. Exits 1 if the list is not whole
    Get(get::Options),
    /// Print the logs of a workload's pods on all its clusters, through the hub
    Logs(logs::Options),
    /// Print a kubeconfig that reaches a member through the hub, with your own hub credential
    Kubeconfig(kubeconfig::Options),
    /// Show what applying some files would do on the clusters, and write nothing
    Preview(preview::Options),
    /// Show how the objects in some files are understood, and by which rule. It needs no hub
    Interpret(interpret::Options),
    /// Wait until a template, or all that a policy places, is Ready on all its clusters
    Wait(wait::Options),
    /// Follow, approve or undo the releases of a policy that has stages
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Serve a read-only console on this machine
    Ui(ui::Options),
    /// Start a fleet on this machine, place an application on it, and clean up
    Demo(demo::Options),
    /// Run a real fleet on this machine
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Run the hub
    Hub(towline_server::Options),
    /// Run the warden, which keeps templates inert on the hub's API server
    Warden(towline_warden::Options),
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
    /// Let a cluster that waits for approval join, or grant an AccessRequest
    Approve(approval::Options),
    /// Refuse a cluster that waits for approval, or refuse or end an AccessRequest
    Deny(approval::Options),
    /// Ask for a role on a member, or list such requests
    #[command(subcommand)]
    Access(access::Command),
    /// Let a Lazy policy's pending change reach templates, without editing them
    Activate(activate::Options),
    /// Schedule workloads afresh, as after a cluster has joined or returned. What holds data stays
    Rebalance(rebalance::Options),
    /// Place nothing new on a cluster
    Cordon(cordon::Options),
    /// Undo a cordon or a drain
    Uncordon(cordon::Options),
    /// Move what can be moved off a cluster, and list what cannot
    Drain(drain::Options),
    /// Take a cluster out of the fleet. Its workloads keep running, unless --purge is given
    Remove(remove::Options),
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

fn main() -> ExitCode {
    let parsed = Arguments::try_parse_from(move_namespace_last(std::env::args_os()));
    let Arguments { logging, cluster, command } = match parsed {
        Ok(arguments) => arguments,
        Err(error) => return failure::report_usage(&error),
    };
    remember_flags(cluster.words());
    // A long-running command writes a log, so its last error goes there, in the log's format.
    let has_log = matches!(
        command,
        Command::Demo(_)
            | Command::Sandbox(_)
            | Command::Hub(_)
            | Command::Warden(_)
            | Command::Agent { .. }
            | Command::Doctor(_)
    );
    // `diff` exits with 1 when it finds a difference.
    let failed = ExitCode::from(if matches!(command, Command::Diff(_)) { 2 } else { 1 });
    // The hub and the agent decide afresh after a write that was throttled.
    let has_queues = matches!(command, Command::Hub(_) | Command::Agent { .. });
    process::run(&logging, async move {
        let running = Box::pin(run(&cluster, command));
        match if has_queues { running.await } else { resending_writes(running).await } {
            Err(error) if !has_log => {
                failure::report(&error);
                Ok(failed)
            }
            outcome => outcome,
        }
    })
}

async fn run(cluster: &ClusterFlags, command: Command) -> anyhow::Result<ExitCode> {
    let client = cluster.connect();
    match command {
        Command::Status(options) => status::run(&client.await?, options).await?,
        Command::Explain(options) => explain::run(&client.await?, options).await?,
        Command::Diff(options) => return diff::run(&client.await?, options).await,
        Command::Get(options) => get::run(&client.await?, options).await?,
        Command::Logs(options) => return logs::run(&client.await?, options).await,
        Command::Kubeconfig(options) => kubeconfig::run(cluster, options).await?,
        Command::Preview(options) => preview::run(cluster, options).await?,
        Command::Interpret(options) => interpret::run(options)?,
        Command::Wait(options) => wait::run(&client.await?, options).await?,
        Command::Rollout(command) => rollout::run(&client.await?, command).await?,
        Command::Ui(options) => ui::run(&client.await?, options).await?,
        Command::Demo(options) => sandbox::unless_interrupted(demo::run(options)).await?,
        Command::Sandbox(command) => sandbox::run(command, cluster).await?,
        Command::Hub(options) => towline_server::run(client.await?, options).await?,
        Command::Warden(options) => towline_warden::run(client.await?, options).await?,
        Command::Agent { options, monitor } => {
            towline_agent::run(client.await?, options, &monitor).await?
        }
        Command::Join(options) => join::run(cluster, options).await?,
        Command::Doctor(options) => towline_agent::doctor(client.await, &options).await?,
        Command::Approve(options) => approval::answer(&client.await?, options, true).await?,
        Command::Deny(options) => approval::answer(&client.await?, options, false).await?,
        Command::Access(command) => access::run(&client.await?, command).await?,
        Command::Activate(options) => activate::run(&client.await?, options).await?,
        Command::Rebalance(options) => rebalance::run(&client.await?, options).await?,
        Command::Cordon(options) => cordon::cordon(&client.await?, options).await?,
        Command::Uncordon(options) => cordon::uncordon(&client.await?, options).await?,
        Command::Drain(options) => drain::run(&client.await?, options).await?,
        Command::Remove(options) => remove::run(&client.await?, options).await?,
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
