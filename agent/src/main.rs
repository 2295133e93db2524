//! The `towline-agent` program.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use towline_kube::api;
use towline_kube::throttle::resending_writes;
use towline_process::{self as process, monitor};

/// Connects this cluster to a Towline hub, and applies what the hub places on it
#[derive(Parser)]
#[command(name = "towline-agent", version)]
struct Arguments {
    task: Option<Task>,
    /// The member's kubeconfig (default: KUBECONFIG, ~/.kube/config, then the pod's own account)
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    options: towline_agent::Options,
    #[command(flatten)]
    monitor: monitor::Options,
    #[command(flatten)]
    logging: process::Logging,
}

#[derive(Clone, clap::ValueEnum)]
enum Task {
    /// Do not run the agent, but check its way to the hub, and name the first step that fails
    Doctor,
}

fn main() -> ExitCode {
    let Arguments { task, kubeconfig, context, options, monitor, logging } = Arguments::parse();
    process::run(&logging, async move {
        let client = api::connect(kubeconfig.as_deref(), context.as_deref()).await;
        match task {
            Some(Task::Doctor) => resending_writes(towline_agent::doctor(client, &options)).await,
            None => towline_agent::run(client?, options, &monitor).await,
        }
    })
}
