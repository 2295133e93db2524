//! What every Towline program needs as a process. Logging, signals and exit codes are here.
//!
//! Each module imports only those below it:
//!
//! - `monitor`: the metrics and health port
//! - `meter`: counting a connection's bytes
//! - `net`: listening for connections

pub mod meter;
pub mod monitor;
pub mod net;

use std::io::IsTerminal;
use std::process::{ExitCode, Termination};

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct Logging {
    /// How to write the log, which goes to standard error. RUST_LOG sets how much
    #[arg(long, global = true, default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,
}

/// Runs a program's main future, and prints its error with every cause.
pub fn run(
    logging: &Logging,
    main: impl Future<Output = anyhow::Result<impl Termination>>,
) -> ExitCode {
    init_logging(logging.log_format);
    let outcome = tokio::runtime::Runtime::new().context("starting the runtime").and_then(|rt| {
        let outcome = rt.block_on(main);
        // A blocking read or name lookup must not hold up the exit.
        rt.shutdown_background();
        outcome
    });
    match outcome {
        Ok(ending) => ending.report(),
        Err(error) => {
            match logging.log_format {
                LogFormat::Text => eprintln!("error: {error:#}"),
                LogFormat::Json => tracing::error!("{error:#}"),
            }
            ExitCode::FAILURE
        }
    }
}

fn init_logging(format: LogFormat) {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    // kube logs whole response bodies, which can be Secrets. Its errors reach our own log lines.
    let filter =
        EnvFilter::builder().parse_lossy(format!("{wanted},kube_client=off,kube_runtime=off"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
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
