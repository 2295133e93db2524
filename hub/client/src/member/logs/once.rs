//! Reads the logs as they are now.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::ready;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Client, ResourceExt};
use tokio::time::timeout;
use towline_kube::api::ApiError;

use super::job::{Budget, Job, Output, Source};
use super::runs::{Run, Stage};
use crate::member::log::{LogLine, log};
use crate::member::pods::pods;
use crate::member::tunnel::Member;

const CLUSTERS_AT_ONCE: usize = 32;
/// The tunnel has a limit for each cluster, which all users share.
const LOGS_AT_ONCE_ON_A_CLUSTER: usize = 4;
/// A log up to this size comes out in one piece.
const BATCH_BYTES: usize = 256 * 1024;
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Returns how many containers had a log.
pub async fn read(hub: &Client, clusters: &BTreeSet<String>, job: &Job) -> anyhow::Result<usize> {
    let members = clusters.iter().map(|name| Member::new(hub, name));
    let members = members.collect::<anyhow::Result<Vec<_>>>()?;
    let counts = stream::iter(&members).map(|member| read_cluster(member, job));
    let counts: Vec<_> = counts.buffer_unordered(CLUSTERS_AT_ONCE).collect().await;
    Ok(counts.into_iter().sum())
}

async fn read_cluster(member: &Member, job: &Job) -> usize {
    let key = job.request.workload.key();
    let found = match pods(member, &job.request.workload).await {
        Ok(Some(found)) => found,
        Ok(None) => {
            job.note(&member.name, format!("it has no {key}")).await;
            return 0;
        }
        Err(error) => {
            job.trouble(&member.name, error).await;
            return 0;
        }
    };
    for doubt in &found.doubts {
        job.trouble(&member.name, doubt).await;
    }
    let mut containers = Vec::new();
    for pod in &found.pods {
        containers.extend(job.request.containers.of(pod).into_iter().map(|name| (pod, name)));
    }
    if found.pods.is_empty() {
        job.note(&member.name, format!("{key} has no pod there")).await;
    } else if containers.is_empty() {
        job.note(&member.name, "no pod there has a container of that name").await;
    }
    let reads = stream::iter(containers).map(|(pod, name)| read_container(member, job, pod, name));
    let reads = reads.buffer_unordered(LOGS_AT_ONCE_ON_A_CLUSTER);
    reads.filter(|was_read| ready(*was_read)).count().await
}

async fn read_container(member: &Member, job: &Job, pod: &Pod, container: String) -> bool {
    let run = Run::of(pod, &container);
    let source = Arc::new(Source {
        cluster: member.name.clone(),
        namespace: pod.namespace().unwrap_or_default(),
        pod: pod.name_any(),
        container,
    });
    if let Stage::Waiting(why) = &run.stage {
        let colon = if why.is_empty() { "" } else { ": " };
        job.note(&source, format!("it has not started{colon}{why}")).await;
        return false;
    }
    let _permit = job.streams.acquire().await;
    let mut batch = Vec::new();
    let outcome = copy(member, job, &source, &mut batch).await;
    job.send(Output::Lines(source.clone(), batch)).await;
    match &outcome {
        Ok(()) => {}
        Err(error) if job.request.previous && run.restarts == 0 && error.code() == Some(400) => {
            job.note(&source, "it has no previous run").await;
        }
        Err(ApiError::Unreadable(message)) => job.trouble(&source, message).await,
        Err(error) => job.trouble(&source, error).await,
    }
    outcome.is_ok()
}

/// Sends on each full batch, and leaves the rest in `batch`.
async fn copy(
    member: &Member,
    job: &Job,
    source: &Arc<Source>,
    batch: &mut Vec<LogLine>,
) -> Result<(), ApiError> {
    let request = &job.request;
    let params =
        LogParams { previous: request.previous, tail_lines: request.tail, ..job.params(source) };
    let mut lines = log(member, &source.namespace, &source.pod, &params).await?;
    let mut budget = Budget(request.limit_bytes);
    let mut batch_bytes = 0;
    while !budget.is_spent() {
        let silent = |_| ApiError::Unreachable(format!("nothing came for {LONGEST_SILENCE:?}"));
        let next = timeout(LONGEST_SILENCE, lines.next()).await.map_err(silent)?;
        let Some(line) = next.transpose()? else { break };
        if line.time.is_none() {
            return Err(ApiError::Unreadable(line.text().into()));
        }
        batch_bytes += size_of::<LogLine>() + line.bytes.len();
        batch.push(budget.spend_on(line));
        if batch_bytes >= BATCH_BYTES {
            job.send(Output::Lines(source.clone(), std::mem::take(batch))).await;
            batch_bytes = 0;
        }
    }
    Ok(())
}
