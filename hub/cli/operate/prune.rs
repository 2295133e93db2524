//! `towline prune`. It removes an orphan as anything else is removed: by an order stored on a Work.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{Instant, sleep};
use towline_api::cluster::{Cluster, Orphan};
use towline_api::crd::{CLUSTER, WORK};
use towline_api::status::READY;
use towline_api::work::{RemoveReason, Work, WorkSpec};
use towline_client as hub;
use towline_kube::api::call;
use towline_plan::model::{execution_namespace, work_name};
use towline_plan::removal::order::pruning;
use towline_proto::tidy;

use crate::terminal::{POLL, say};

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

pub(crate) async fn run(client: &Client, options: Options) -> Result<()> {
    let mut clusters: Vec<Cluster> = hub::list(client, &CLUSTER, "").await?;
    for name in &options.clusters {
        let exists = clusters.iter().any(|cluster| cluster.name() == name);
        ensure!(exists, "there is no cluster {name}; `kubectl get clusters` lists them");
    }
    if !options.clusters.is_empty() {
        clusters.retain(|cluster| options.clusters.iter().any(|name| name == cluster.name()));
    }
    for cluster in &clusters {
        print_orphans(cluster);
    }
    clusters.retain(|cluster| !orphans(cluster).is_empty());
    if clusters.is_empty() {
        say("No orphans.");
        return Ok(());
    }
    if !options.yes && !confirmed(clusters.iter().flat_map(orphans).count())? {
        say("Nothing was removed. To remove these, run again with --yes.");
        return Ok(());
    }

    let mut ordered = Vec::new();
    for cluster in &clusters {
        let name = cluster.name();
        let works = order_removals(client, &execution_namespace(name), orphans(cluster)).await;
        let works = works.with_context(|| format!("ordering removals on {name}"))?;
        ordered.extend(works.into_iter().map(|work| (name, work)));
    }
    wait(client, ordered, options.timeout).await
}

/// The orphans that the Cluster's status lists. It may count more.
fn orphans(cluster: &Cluster) -> &[Orphan] {
    cluster.status.orphans.as_ref().map_or(&[], |orphans| &orphans.objects)
}

fn print_orphans(cluster: &Cluster) {
    let name = cluster.name();
    let Some(orphans) = &cluster.status.orphans else { return };
    for Orphan { object, reason } in &orphans.objects {
        let is_kept = !pruning(object).deletes();
        let action = if is_kept { "leave unmanaged" } else { "delete" };
        say(tidy(&format!("{name}: {action} {} ({})", object.key(), object.api_version())));
        if !reason.is_empty() {
            say(tidy(&format!("  It was left in place because {reason}.")));
        }
    }
    let unlisted = orphans.count - orphans.objects.len() as i64;
    if unlisted > 0 {
        say(format_args!("{name}: {unlisted} more, which another run lists once these are gone"));
    }
}

fn confirmed(count: usize) -> Result<bool> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Ok(false);
    }
    eprint!("Remove these {count}? Type yes: ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == "yes")
}

/// Whether the Work holds a user's order to remove. On any other order, the agent would leave the
/// object in place again.
fn has_users_order(work: &Work) -> bool {
    let extras = &work.spec.towline;
    extras.remove && extras.remove_reason.is_none_or(RemoveReason::is_users_order)
}

/// Creates a Work that orders each orphan removed, and returns the names of the Works to wait for.
async fn order_removals(
    client: &Client,
    namespace: &str,
    orphans: &[Orphan],
) -> Result<Vec<String>> {
    let stored: Vec<Work> = hub::list(client, &WORK, namespace).await?;
    let works = Api::namespaced_with(client.clone(), namespace, &WORK.resource());
    let mut names = Vec::new();
    for Orphan { object, .. } in orphans {
        let key = object.key();
        match stored.iter().find(|work| *work.key() == key) {
            Some(work) if has_users_order(work) => names.push(work.name().to_owned()),
            Some(_) => say(tidy(&format!("{key} has a Work again, so it stays"))),
            None => {
                let name = work_name(&key, |name| {
                    stored.iter().any(|work| work.name() == name) || names.iter().any(|n| n == name)
                });
                let work = DynamicObject::new(&name, &WORK.resource())
                    .data(json!({"spec": WorkSpec::from(pruning(object))}));
                let created = call(works.create(&PostParams::default(), &work)).await;
                created.with_context(|| tidy(&key.to_string()))?;
                names.push(name);
            }
        }
    }
    Ok(names)
}

/// Waits for the Works to go. The hub deletes each when its agent has carried the order out.
async fn wait(client: &Client, ordered: Vec<(&str, String)>, timeout: Duration) -> Result<()> {
    let began = Instant::now();
    for (removed, (cluster, name)) in ordered.iter().enumerate() {
        let namespace = execution_namespace(cluster);
        loop {
            let work: Option<Work> = hub::get(client, &WORK, &namespace, name).await?;
            let Some(work) = work.filter(|work| work.spec.towline.remove) else { break };
            ensure!(
                began.elapsed() < timeout,
                "{removed} of {} are gone, and the other orders stand; {cluster}: {}: {}",
                ordered.len(),
                tidy(&work.key().to_string()),
                tidy(work.status.common.message(READY))
            );
            sleep(POLL).await;
        }
    }
    say(format_args!("Pruned {}.", ordered.len()));
    Ok(())
}
