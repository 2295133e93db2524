//! `towline cordon` and `uncordon`, which add and remove taints.

use kube::Client;
use serde_json::json;
use towline_api::cluster::{Cluster, Effect};
use towline_api::keys::{CORDONED, DRAINING};

use super::cluster::{add_taints, edit};
use crate::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Options {
    cluster: String,
}

pub(crate) async fn cordon(client: &Client, Options { cluster }: Options) -> anyhow::Result<()> {
    add_taints(client, &cluster, &[(CORDONED, Effect::NoSchedule)]).await?;
    say(format_args!("{cluster} is cordoned: it keeps what it has, and gets nothing new."));
    Ok(())
}

/// Also ends a drain or a purge.
pub(crate) async fn uncordon(client: &Client, Options { cluster }: Options) -> anyhow::Result<()> {
    let spec = |mut stored: Cluster| {
        stored.spec.taints.retain(|taint| taint.key != CORDONED && taint.key != DRAINING);
        json!({"taints": stored.spec.taints, "towline": {"purge": null}})
    };
    edit(client, &cluster, spec).await?;
    say(format_args!("{cluster} is uncordoned."));
    Ok(())
}
