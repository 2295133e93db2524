//! `towline prune`. It removes an orphan as anything else is removed: by an order stored on a Work.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client};
use serde_json::json;
use towline_api::cluster::{Cluster, Orphan};
use towline_api::crd::{CLUSTER, WORK};
use towline_api::object::ResourceIdentifier;
use towline_api::status::READY;
use towline_api::work::{RemoveReason, Work};
use towline_plan::names::{execution_namespace, work_name};
use towline_plan::placement::pruning;
use towline_proto::tidy;
use towline_runtime::api::call;

use crate::{POLL, hub, say};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The clusters to look at (default: all)
    #[arg(value_name = "CLUSTER")]
    clusters: Vec<String>,
    /// Remove the orphans without asking
    #[arg(long, short, visible_alias = "confirm")]
    yes: bool,
    /// How long to wait for the agents to remove them
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let mut clusters: Vec<Cluster> = hub::list(client, &CLUSTER, "").await?;
    if let Some(unknown) =
        options.clusters.iter().find(|name| clusters.iter().all(|cluster| cluster.name() != *name))
    {
        bail!("there is no cluster {unknown}; `kubectl get clusters` lists them");
    }
    clusters.retain(|cluster| {
        options.clusters.is_empty() || options.clusters.iter().any(|name| name == cluster.name())
    });

    let mut orphans = Vec::new();
    for (cluster, found) in clusters
        .iter()
        .filter_map(|cluster| Some((cluster.name(), cluster.status.orphans.as_ref()?)))
    {
        for Orphan { object, reason } in &found.objects {
            let fate = if pruning(object).preserve_resources_on_deletion {
                "leave unmanaged"
            } else {
                "delete"
            };
            say(tidy(&format!("{cluster}: {fate} {} ({})", object.key(), object.api_version())));
            if !reason.is_empty() {
                say(tidy(&format!("  It was left in place because {reason}.")));
            }
            orphans.push((cluster, object));
        }
        let unlisted = found.count - found.objects.len() as i64;
        if unlisted > 0 {
            say(format_args!(
                "{cluster}: {unlisted} more, which another run lists once these are gone"
            ));
        }
    }
    if orphans.is_empty() {
        say("No orphans.");
        return Ok(());
    }
    if !options.yes && !confirmed(orphans.len())? {
        say("Nothing was removed. To remove these, run again with --yes.");
        return Ok(());
    }

    let mut ordered = Vec::new();
    for (cluster, objects) in orphans
        .chunk_by(|a, b| a.0 == b.0)
        .map(|run| (run[0].0, run.iter().map(|(_, object)| *object)))
    {
        let names = order(client, &execution_namespace(cluster), objects)
            .await
            .with_context(|| format!("ordering removals on {cluster}"))?;
        ordered.extend(names.into_iter().map(|name| (cluster, name)));
    }
    wait(client, ordered, options.timeout).await
}

fn confirmed(count: usize) -> anyhow::Result<bool> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Ok(false);
    }
    eprint!("Remove these {count}? Type yes: ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == "yes")
}

/// Any other order to remove would leave the object in place again.
fn is_unsparing(work: &Work) -> bool {
    let extras = &work.spec.towline;
    extras.remove && extras.remove_reason.is_none_or(RemoveReason::is_users_order)
}

/// Returns the names of the Works that carry the orders.
async fn order(
    client: &Client,
    namespace: &str,
    objects: impl Iterator<Item = &ResourceIdentifier>,
) -> anyhow::Result<Vec<String>> {
    let stored: Vec<Work> = hub::list(client, &WORK, namespace).await?;
    let works = Api::namespaced_with(client.clone(), namespace, &WORK.resource());
    let mut names = Vec::new();
    for object in objects {
        let key = object.key();
        match stored.iter().find(|work| *work.key() == key) {
            Some(work) if is_unsparing(work) => names.push(work.name().to_owned()),
            Some(_) => say(tidy(&format!("{key} has a Work again, so it stays"))),
            None => {
                let name = work_name(&key, |name| {
                    stored.iter().any(|work| work.name() == name) || names.iter().any(|n| n == name)
                });
                let work = DynamicObject::new(&name, &WORK.resource())
                    .data(json!({"spec": pruning(object)}));
                call(works.create(&PostParams::default(), &work))
                    .await
                    .with_context(|| tidy(&key.to_string()))?;
                names.push(name);
            }
        }
    }
    Ok(names)
}

/// The hub deletes each Work when its agent has carried the order out.
async fn wait(
    client: &Client,
    ordered: Vec<(&str, String)>,
    timeout: Duration,
) -> anyhow::Result<()> {
    let (began, mut removed) = (tokio::time::Instant::now(), 0);
    for (cluster, name) in &ordered {
        loop {
            let work: Option<Work> =
                hub::get(client, &WORK, &execution_namespace(cluster), name).await?;
            let Some(work) = work.filter(|work| work.spec.towline.remove) else { break };
            ensure!(
                began.elapsed() < timeout,
                "{removed} of {} are gone, and the other orders stand; {cluster}: {}: {}",
                ordered.len(),
                tidy(&work.key().to_string()),
                tidy(work.status.common.message(READY))
            );
            tokio::time::sleep(POLL).await;
        }
        removed += 1;
    }
    say(format_args!("Pruned {removed}."));
    Ok(())
}
