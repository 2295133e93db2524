//! `towline rollout`: follows and steers the releases of a policy that has stages.

mod approve;
mod diff;
mod history;
mod status;
mod steer;
mod target;

use kube::Client;
use towline_explain::release::Request;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Follow the release of the templates as they are now. Exits 0 only once it has succeeded
    Status(status::Options),
    /// List a policy's releases, or show one
    History(history::Options),
    /// Show how a release's templates and overrides differ from another's
    Diff(diff::Options),
    /// Let a release start a stage that needs an approval
    Approve(approve::Options),
    /// Start no more clusters, with this release or a later one
    Pause(steer::Options),
    /// Go on after a pause
    Resume(steer::Options),
    /// Return every cluster to an earlier release, at once. The templates stay as they are
    Undo {
        #[command(flatten)]
        options: steer::Options,
        /// The release to return to (default: the last good one)
        #[arg(long, value_name = "N")]
        to_revision: Option<u32>,
    },
    /// Release the same templates again, after a halt or a rollback
    Retry(steer::Options),
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Status(options) => status::run(client, options).await,
        Command::History(options) => history::run(client, options).await,
        Command::Diff(options) => diff::run(client, options).await,
        Command::Approve(options) => approve::run(client, options).await,
        Command::Pause(options) => steer::run(client, options, Request::Pause).await,
        Command::Resume(options) => steer::run(client, options, Request::Resume).await,
        Command::Undo { options, to_revision } => {
            // As in kubectl, 0 stands for the default.
            let request = Request::Undo(to_revision.filter(|number| *number > 0));
            steer::run(client, options, request).await
        }
        Command::Retry(options) => steer::run(client, options, Request::Retry).await,
    }
}
