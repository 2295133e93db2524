use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use towline_bench::{
    Site, fleet, growth, heavy, idle, pair, reconnects, shops, soak, tunnel, upgrade,
};
use towline_process as process;

/// Measures Towline on a sandbox. Exits 1 if a target is missed
#[derive(Parser)]
#[command(name = "towline-bench")]
struct Arguments {
    /// The program to measure (default: the towline beside this one)
    #[arg(long, global = true, value_name = "FILE")]
    towline: Option<PathBuf>,
    /// Where the sandbox keeps its data and logs
    #[arg(long, global = true, default_value = "target/tmp/bench", value_name = "DIR")]
    dir: PathBuf,
    #[command(flatten)]
    logging: process::Logging,
    #[command(subcommand)]
    scenario: Scenario,
}

#[derive(Subcommand)]
enum Scenario {
    /// Speed, writes and memory with two real members
    Pair(pair::Options),
    /// Thousands of agents with simulated members: idle cost, fan-out, fairness and a restart
    Fleet(fleet::Options),
    /// Whole applications on many simulated members: capacity, a large add-on and restarts
    Shops(shops::Options),
    /// Ten thousand simulated members at rest, on two hub replicas, and a restart
    Idle(idle::Options),
    /// An agent's memory and store with large objects
    Heavy(heavy::Options),
    /// What ten times the objects, policies or clusters cost
    Growth(growth::Options),
    /// Faults under a stream of changes, with the promises checked throughout
    Soak(soak::Options),
    /// Memory and open files while links are cut again and again
    Reconnects(reconnects::Options),
    /// Requests and logs through the tunnel, against sending them to a member directly
    Tunnel(tunnel::Options),
    /// An upgrade from an earlier release, which must change nothing on the members
    Upgrade(upgrade::Options),
}

fn main() -> ExitCode {
    let Arguments { towline, dir, logging, scenario } = Arguments::parse();
    process::run(&logging, async move {
        let beside = std::env::current_exe()?.with_file_name("towline");
        let site = Site { towline: std::path::absolute(towline.unwrap_or(beside))?, dir };
        let measure = async {
            match scenario {
                Scenario::Pair(options) => pair::run(&site, &options).await,
                Scenario::Fleet(options) => fleet::run(&site, &options).await,
                Scenario::Shops(options) => shops::run(&site, &options).await,
                Scenario::Idle(options) => idle::run(&site, &options).await,
                Scenario::Heavy(options) => heavy::run(&site, &options).await,
                Scenario::Growth(options) => growth::run(&site, &options).await,
                Scenario::Soak(options) => soak::run(&site, &options).await,
                Scenario::Reconnects(options) => reconnects::run(&site, &options).await,
                Scenario::Tunnel(options) => tunnel::run(&site, &options).await,
                Scenario::Upgrade(options) => upgrade::run(&site, &options).await,
            }
        };
        let report = tokio::select! {
            report = measure => report?,
            () = process::interrupted()? => anyhow::bail!("interrupted"),
        };
        println!("{report}");
        Ok(if report.is_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}
