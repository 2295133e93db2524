//! Follows a workload on each cluster that it is on, or comes to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Client;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::cluster::{Cluster, FirstLook};
use super::job::Job;
use crate::member::placed::clusters_of;
use crate::member::tunnel::Member;
use crate::objects::binding;

const PLACEMENT_POLL: Duration = Duration::from_secs(3);

/// Ends once no cluster is left to follow. With `as_placed`, the clusters change with the workload's
/// binding. It fails at once if no cluster answers at the start.
pub async fn follow(
    hub: &Client,
    clusters: &BTreeSet<String>,
    as_placed: bool,
    job: &Arc<Job>,
) -> anyhow::Result<()> {
    let placed = watch::Sender::new(clusters.clone());
    let mut tasks = JoinSet::new();
    let start = |tasks: &mut JoinSet<_>, name: &str, is_later| {
        let cluster = Cluster::new(job.clone(), Member::new(hub, name)?, is_later);
        let (name, placed) = (name.to_owned(), placed.subscribe());
        let (sender, first_look) = oneshot::channel();
        tasks.spawn(async move {
            let has_left = cluster.run(|| placed.borrow().contains(&name), sender).await;
            has_left.then_some(name)
        });
        anyhow::Ok(first_look)
    };

    let first_looks = clusters.iter().map(|name| start(&mut tasks, name, false));
    let first_looks = first_looks.collect::<anyhow::Result<FuturesUnordered<_>>>()?;
    // A copy that is placed may still be on its way.
    let is_hopeful =
        |look| look == Ok(FirstLook::Found) || as_placed && look == Ok(FirstLook::Absent);
    if !first_looks.any(|look| std::future::ready(is_hopeful(look))).await {
        bail!("no cluster has a log of {} to follow", job.request.workload.key());
    }

    let mut started = clusters.clone();
    let mut changes = placed.subscribe();
    let mut tracking = std::pin::pin!(track(hub, job, &placed));
    while !tasks.is_empty() {
        tokio::select! {
            () = &mut tracking, if as_placed => {}
            _ = changes.changed() => {}
            ended = tasks.join_next() => {
                if let Some(Ok(Some(left))) = ended {
                    started.remove(&left);
                }
            }
        }
        let new = &*placed.borrow() - &started;
        for name in new {
            drop(start(&mut tasks, &name, true)?);
            started.insert(name);
        }
    }
    Ok(())
}

/// Keeps `placed` up to date, for ever. While the hub does not answer, each cluster says so.
async fn track(hub: &Client, job: &Job, placed: &watch::Sender<BTreeSet<String>>) {
    loop {
        sleep(PLACEMENT_POLL).await;
        if let Ok(binding) = binding(hub, &job.request.workload.key()).await {
            placed.send_replace(binding.as_ref().map(clusters_of).unwrap_or_default());
        }
    }
}
