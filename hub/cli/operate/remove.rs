//! `towline remove`. It deletes the Cluster, and with `--purge` first has the hub empty it.

use std::time::Duration;

use anyhow::{Context, ensure};
use kube::Client;
use kube::api::DeleteParams;
use serde_json::json;
use towline_api::cluster::Cluster;
use towline_api::crd::CLUSTER;
use towline_api::status::{Phase, READY};
use towline_client as hub;
use towline_kube::api::{call, found};
use towline_plan::model::{ClusterCopy, Role};
use towline_plan::status::drain::{Leftover, leftover};
use towline_proto::tidy;

use super::cluster::{edit, read};
use super::drain::{self, list_copies, say_preserved};
use crate::terminal::{Progress, say};

#[derive(clap::Args)]
#[group(id = "remove")]
pub(crate) struct Options {
    #[command(flatten)]
    drain: drain::Options,
    /// First delete what Towline placed there, even what has nowhere else to go
    #[arg(long)]
    purge: bool,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let name = &options.drain.cluster;
    let cluster = read(client, name).await?;
    let mut preserved = Vec::new();
    if options.purge {
        preserved = list_copies(client, name).await?;
        preserved.retain(|copy| leftover(copy) == Some(Leftover::Preserved));
        purge(client, &cluster, options.drain.timeout).await?;
    }
    let deleted = call(hub::api(client, &CLUSTER, "").delete(name, &DeleteParams::default())).await;
    found(deleted).with_context(|| format!("removing cluster {name}"))?;
    if !options.purge {
        say(format_args!("{name} is removed. Its workloads keep running."));
        return Ok(());
    }

    preserved.iter().for_each(say_preserved);
    let orphans = cluster.status.orphans.as_ref().map_or(0, |orphans| orphans.count);
    if orphans > 0 {
        say(format_args!("Its orphans are left as they were: {orphans}."));
    }
    let other = if preserved.is_empty() && orphans == 0 { "" } else { "other " };
    say(format_args!("{name} is removed, and so are its {other}workloads."));
    Ok(())
}

/// Returns once the cluster has no Work left.
async fn purge(client: &Client, cluster: &Cluster, timeout: Duration) -> anyhow::Result<()> {
    let name = cluster.name();
    ensure!(
        cluster.status.common.phase == Phase::Ready,
        "{name} cannot be purged, because it is not Ready: {}\nwithout --purge it is removed at once, and its workloads stay",
        tidy(cluster.status.common.message(READY))
    );
    edit(client, name, |_| json!({"towline": {"purge": true}})).await?;
    let mut progress = Progress::new(timeout);
    loop {
        let works = list_copies(client, name).await?;
        // A Namespace only waits for its contents, so any other Work explains the wait better.
        let is_namespace = |work: &&ClusterCopy| work.spec.role == Role::NamespaceOfContents;
        let Some(work) = works.iter().min_by_key(is_namespace) else {
            return Ok(());
        };
        let why = if work.spec.is_removal() {
            work.status.common.message(READY)
        } else {
            "its replacement is not Ready"
        };
        progress.report_and_sleep(format!("{name}: {} to remove", works.len())).await;
        ensure!(
            !progress.has_timed_out(),
            "{name} still has {}\nthe purge goes on: run this again, or stop it with `towline uncordon {name}`",
            tidy(&format!("{}: {why}", work.key()))
        );
    }
}
