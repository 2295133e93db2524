//! Logging, signals and exit codes.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Runs a program's main future, and prints its error with every cause.
pub fn run(main: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    init_logging();
    let outcome = tokio::runtime::Runtime::new().context("starting the runtime").and_then(|rt| {
        let outcome = rt.block_on(main);
        // A blocking read or name lookup must not hold up the exit.
        rt.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn init_logging() {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    // kube logs whole response bodies, which can be Secrets. Its errors reach our own log lines.
    let filter =
        EnvFilter::builder().parse_lossy(format!("{wanted},kube_client=off,kube_runtime=off"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
}

/// Catches Ctrl-C and SIGTERM from this call on. The future resolves at the first of them.
pub fn interrupted() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt()).context("catching SIGINT")?;
    let mut terminate = signal(SignalKind::terminate()).context("catching SIGTERM")?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
