//! `towline approve` and `deny`, for a cluster that asks to join. The agent learns the answer when it next asks, within seconds.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use towline_api::cluster::ClusterRequest;
use towline_api::crd::CLUSTER_REQUEST;
use towline_api::status::{APPROVED, RequestPhase};
use towline_client as hub;
use towline_kube::api::call;
use towline_plan::join::{answered, was_served};

use crate::terminal::say_escaped;

/// An answer can be changed until the agent has its certificate.
fn is_open(request: &ClusterRequest) -> bool {
    let status = &request.status.common;
    !was_served(request)
        && (status.phase == RequestPhase::Pending || status.condition(APPROVED).is_some())
}

pub(crate) async fn answer(client: &Client, given: &str, approve: bool) -> Result<()> {
    let mut requests: Vec<ClusterRequest> = hub::list(client, &CLUSTER_REQUEST, "").await?;
    requests.retain(is_open);
    requests.retain(|request| {
        let is_pending = request.status.common.phase == RequestPhase::Pending;
        request.name() == given || request.spec.cluster_name == given && is_pending
    });
    let request = match requests.as_slice() {
        [request] => request,
        [] => bail!(
            "no request {given:?} waits for an answer; `kubectl get creq` lists them, an AccessRequest is named as areq/NAME, and `towline remove` takes out a cluster that has joined"
        ),
        several => bail!(
            "{} agents ask to join as {given}; name the request that your agent's log shows",
            several.len()
        ),
    };
    let name = request.name();
    let patch = json!({
        "metadata": {"resourceVersion": request.metadata.resource_version},
        "status": answered(request, approve, Timestamp::now()),
    });
    let api = hub::api(client, &CLUSTER_REQUEST, "");
    let patched = call(api.patch_status(name, &PatchParams::default(), &Patch::Merge(patch))).await;
    patched.with_context(|| format!("answering request {name}"))?;
    say_escaped(format_args!(
        "{} is {}: request {name}, from member {}.",
        request.spec.cluster_name,
        if approve { "approved" } else { "denied" },
        request.spec.member_uid
    ));
    Ok(())
}
