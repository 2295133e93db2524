//! The endpoints that look inside a member, through the tunnel. The hub and the member check the user's rights.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::Client;
use kube::api::LogParams;
use serde_json::{Value, json};
use tokio::time::timeout;
use towline_api::object::ObjectKey;
use towline_client::member::{self, Member};
use towline_explain::overview::Placement;

use crate::log_tail::{LogTail, MAX_LINES, MAX_READ_BYTES};
use crate::pod_status::PodRow;

const MAX_PODS: usize = 200;
/// For each of an answer's two steps. Together they stay below the time that a page waits.
const DEADLINE: Duration = Duration::from_secs(20);

/// A workload's pods, worst first, and their Events. `None` if the workload has no binding.
pub(crate) async fn pods(hub: &Client, cluster: &str, key: &ObjectKey) -> Result<Option<Value>> {
    let member = Member::new(hub, cluster)?;
    let Some(binding) = towline_client::binding(hub, key).await? else { return Ok(None) };
    let workload = Placement::of(&binding).template;
    let found = timeout(DEADLINE, member::pods(&member, &workload)).await;
    let Some(found) = found.context("the member took too long to list the pods")?? else {
        return Ok(Some(json!({"exists": false})));
    };
    let events = match timeout(DEADLINE, member::events(&member, &found)).await {
        Ok(events) => events.map_err(|error| error.to_string()),
        Err(_) => Err("the member took too long to list them".into()),
    };
    let mut rows: Vec<_> = found.pods.iter().map(PodRow::of).collect();
    rows.sort_by_key(|row| row.state);
    rows.truncate(MAX_PODS);
    Ok(Some(json!({
        "exists": true,
        "omitted": found.pods.len() - rows.len(),
        "pods": rows,
        "doubts": found.doubts,
        "events": events.as_ref().ok(),
        "eventsError": events.as_ref().err(),
    })))
}

pub(crate) struct LogRequest {
    pub(crate) cluster: String,
    pub(crate) namespace: String,
    pub(crate) pod: String,
    pub(crate) container: String,
    /// That of the container's last run, before it was restarted.
    pub(crate) previous: bool,
}

pub(crate) async fn log(hub: &Client, request: LogRequest) -> Result<Value> {
    let LogRequest { cluster, namespace, pod, container, previous } = request;
    for name in [&namespace, &pod, &container] {
        ensure!(is_name(name), "{name:?} is no name of a namespace, pod or container");
    }
    let params = LogParams {
        container: Some(container),
        previous,
        tail_lines: MAX_LINES.try_into().ok(),
        // This only ends a line that never does. The tail stops reading sooner, and says so.
        limit_bytes: (2 * MAX_READ_BYTES).try_into().ok(),
        ..LogParams::default()
    };
    let lines = member::log(&Member::new(hub, &cluster)?, &namespace, &pod, &params).await?;
    let mut tail = LogTail::default();
    let outcome = timeout(DEADLINE, tail.read(lines)).await;
    tail.unfinished = outcome.unwrap_or_else(|_| Err("the member took too long".into())).err();
    Ok(json!(tail))
}

/// A name becomes part of a path, which it must not be able to change.
fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || matches!(next, '-' | '.'))
}
