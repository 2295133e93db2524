//! Keeps track of what the member offers, for the hub's scheduling: its APIs and its capacity.

mod apis;
mod capacity;
mod nodes;

use kube::Client;
use tokio::sync::watch;
use towline_proto::v1::Survey;

use crate::options::Options;

/// Keeps the survey current, for ever.
pub(crate) async fn follow(client: &Client, options: &Options, survey: &watch::Sender<Survey>) {
    let capacity = async {
        // A confined agent may not read others' pods, so it cannot tell what is free.
        if !options.is_confined() {
            capacity::follow(client, survey).await;
        }
    };
    tokio::join!(apis::follow(client, survey), capacity);
}
