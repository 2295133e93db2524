use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Connects this cluster to a Towline hub, and applies what the hub places on it
#[derive(Parser)]
#[command(name = "towline-agent", version)]
struct Arguments {
    /// The member's kubeconfig (default: KUBECONFIG, ~/.kube/config, then the pod's own account)
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    options: towline_agent::Options,
}

fn main() -> ExitCode {
    let Arguments { kubeconfig, context, options } = Arguments::parse();
    towline_runtime::process::run(async move {
        let client =
            towline_runtime::api::connect(kubeconfig.as_deref(), context.as_deref()).await?;
        towline_agent::run(client, options).await
    })
}
