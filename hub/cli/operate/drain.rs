//! `towline drain`. It taints the Cluster, and waits while the hub moves its copies away.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use kube::Client;
use towline_api::cluster::Effect;
use towline_api::crd::WORK;
use towline_api::keys::{CORDONED, DRAINING};
use towline_api::object::ObjectKey;
use towline_api::work::Work;
use towline_client as hub;
use towline_plan::model::{ClusterCopy, execution_namespace};
use towline_plan::status::drain::{Leftover, Remaining, all_remaining, is_over, leftover};

use super::cluster::{add_taints, read};
use crate::terminal::{Progress, say, say_escaped};

#[derive(clap::Args)]
pub(crate) struct Options {
    pub(super) cluster: String,
    /// How long to wait. The drain goes on afterwards
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    pub(super) timeout: Duration,
}

pub(crate) async fn run(client: &Client, options: Options) -> Result<()> {
    let Options { cluster, timeout } = options;
    let taints = [(CORDONED, Effect::NoSchedule), (DRAINING, Effect::NoExecute)];
    // The name is checked before it goes into a URL, and the copies are listed before any can go.
    read(client, &cluster).await?;
    let copies = list_copies(client, &cluster).await?;
    add_taints(client, &cluster, &taints).await?;
    let mut progress = Progress::new(timeout);
    let left = loop {
        let left = list_remaining(client, &cluster).await?;
        let moving = left.iter().filter(|(_, copy)| matches!(copy, Remaining::Moving(_))).count();
        let stuck = left.iter().filter(|(_, copy)| matches!(copy, Remaining::Stuck(_))).count();
        if is_over(left.iter().map(|(_, copy)| copy)) {
            break left;
        }
        let line = format!("{cluster}: {moving} to move, {stuck} that cannot");
        progress.report_and_sleep(line).await;
        if progress.has_timed_out() {
            break left;
        }
    };
    for (key, copy) in &left {
        say_escaped(match copy {
            Remaining::Moving(why) => format!("{key} is still moving: {why}"),
            Remaining::Stuck(why) => format!("{key} cannot move: {why}"),
            Remaining::WithWorkload => format!("{key} stays with a workload that needs it"),
            Remaining::Everywhere => format!("{key} stays: it is meant for every cluster"),
        });
    }
    let unmoved = left.iter().filter(|(_, copy)| *copy != Remaining::Everywhere).count();
    ensure!(
        unmoved == 0,
        "{unmoved} left on {cluster}; the drain goes on until `towline uncordon {cluster}`"
    );
    let staying: HashSet<_> = left.iter().map(|(key, _)| key).collect();
    for copy in copies.iter().filter(|copy| !staying.contains(copy.key())) {
        match leftover(copy) {
            Some(Leftover::Preserved) => say_preserved(copy),
            Some(Leftover::MayOwnClaims) => say_escaped(format_args!(
                "{} stays as an orphan if deleting it would cost a volume claim; see `towline prune {cluster}`",
                copy.key()
            )),
            None => {}
        }
    }
    match staying.len() {
        0 => say(format_args!("{cluster} is drained.")),
        count => {
            say(format_args!("{cluster} is drained, but for {count} meant for every cluster."))
        }
    }
    Ok(())
}

pub(super) fn say_preserved(copy: &ClusterCopy) {
    say_escaped(format_args!(
        "{} is left running, unmanaged, under preserveResourcesOnDeletion",
        copy.key()
    ));
}

pub(super) async fn list_copies(client: &Client, cluster: &str) -> Result<Vec<ClusterCopy>> {
    let works: Vec<Work> = hub::list(client, &WORK, &execution_namespace(cluster)).await?;
    Ok(works.into_iter().map(ClusterCopy::from).collect())
}

async fn list_remaining(client: &Client, name: &str) -> Result<Vec<(ObjectKey, Remaining)>> {
    let cluster = read(client, name).await?;
    let copies = list_copies(client, name).await?;
    let bindings = hub::bindings(client, "").await?;
    Ok(all_remaining(&copies, &bindings, &cluster))
}
