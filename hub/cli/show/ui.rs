//! `towline ui`.

use kube::Client;
use towline_console::Console;
use towline_runtime::process::interrupted;

use crate::say;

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
    let (console, interrupted) = (
        Console::open(
            client.clone(),
            options.namespace.as_deref().unwrap_or_default(),
            options.port,
        )
        .await?,
        interrupted()?,
    );
    say(format_args!("The console is at {}", console.address()));
    say("Whoever has this address on this machine sees what you may see. Ctrl-C stops it.");
    tokio::select! {
        never = console.serve() => match never {},
        () = interrupted => Ok(()),
    }
}
