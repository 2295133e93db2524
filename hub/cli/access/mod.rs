//! `towline access`: asking for a role on a member, and answering such a request.

mod answer;
mod list;
mod outcome;
mod request;

use kube::Client;

pub(crate) use self::answer::{answer, request_named};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Ask for a role in a namespace on one cluster, for a time
    Request(request::Options),
    /// List the requests, those that wait first
    List(list::Options),
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Request(options) => request::run(client, options).await,
        Command::List(options) => list::run(client, options).await,
    }
}
