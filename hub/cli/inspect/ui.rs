//! `towline ui`: serves the web console until it is interrupted.

use kube::Client;
use towline_console::Console;
use towline_process::interrupted;

use crate::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Show only this namespace (default: all)
    #[arg(long, short)]
    namespace: Option<String>,
    /// The port on 127.0.0.1 (default: a free one)
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let namespace = options.namespace.unwrap_or_default();
    let console = Console::open(client.clone(), &namespace, options.port).await?;
    let interrupted = interrupted()?;
    say(format_args!("The console is at {}", console.address()));
    say("Whoever has this address on this machine sees what you may see. Ctrl-C stops it.");
    tokio::select! {
        never = console.serve() => match never {},
        () = interrupted => Ok(()),
    }
}
