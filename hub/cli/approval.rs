//! `towline approve` and `deny`. The agent learns the answer when it next asks, within seconds.

use anyhow::{Context, bail};
use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use towline_api::cluster::ClusterRequest;
use towline_api::crd::CLUSTER_REQUEST;
use towline_api::status::{APPROVED, RequestPhase};
use towline_plan::join::{answered, was_served};
use towline_runtime::api::call;

use crate::{hub, say_plainly};

#[derive(clap::Args)]
#[group(id = "approval")]
pub(crate) struct Options {
    /// The request's name, or its cluster's if only one waits. `kubectl get creq` lists them
    request: String,
}

/// An answer can be changed until the agent has its certificate.
fn is_open(request: &ClusterRequest) -> bool {
    let status = &request.status.common;
    !was_served(request)
        && (status.phase == RequestPhase::Pending || status.condition(APPROVED).is_some())
}

pub(crate) async fn answer(
    client: &Client,
    Options { request: given }: Options,
    approve: bool,
) -> anyhow::Result<()> {
    let all: Vec<ClusterRequest> = hub::list(client, &CLUSTER_REQUEST, "").await?;
    let is_meant = |request: &&ClusterRequest| {
        request.name() == given
            || request.spec.cluster_name == given
                && request.status.common.phase == RequestPhase::Pending
    };
    let request = match all
        .iter()
        .filter(|request| is_open(request))
        .filter(is_meant)
        .collect::<Vec<_>>()[..]
    {
        [request] => request,
        [] => bail!(
            "no request {given:?} waits for an answer; `kubectl get creq` lists them, and `towline remove` takes out a cluster that has joined"
        ),
        ref several => bail!(
            "{} agents ask to join as {given}; name the request that your agent's log shows",
            several.len()
        ),
    };
    let patch = json!({
        "metadata": {"resourceVersion": request.metadata.resource_version},
        "status": answered(request, approve, Timestamp::now()),
    });
    call(hub::api(client, &CLUSTER_REQUEST, "").patch_status(
        request.name(),
        &PatchParams::default(),
        &Patch::Merge(patch),
    ))
    .await
    .with_context(|| format!("answering request {}", request.name()))?;
    say_plainly(format_args!(
        "{} is {}: request {}, from member {}.",
        request.spec.cluster_name,
        if approve { "approved" } else { "denied" },
        request.name(),
        request.spec.member_uid
    ));
    Ok(())
}
