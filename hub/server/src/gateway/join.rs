//! Trading a token for a certificate.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use tonic::Status;
use towline_api::cluster::{
    Cluster, ClusterRequest, ClusterRequestSpec, ClusterRequestStatus, ClusterStatus,
};
use towline_plan::conditions::Verdict;
use towline_plan::join::{Grant, check_cluster_name, request_status};
use towline_plan::names::execution_namespace;
use towline_proto::v1::{JoinRequest, JoinResponse};
use towline_proto::{Token, tidy};
use towline_runtime::api::ApiError;

use super::Gateway;
use crate::tokens::Presented;
use crate::{Hub, install, pki};

const MAX_UID_LENGTH: usize = 64;

fn unavailable(error: ApiError) -> Status {
    tracing::warn!(%error, "a join could not be completed");
    Status::unavailable("the hub cannot use its API server just now")
}

pub(super) async fn join(gateway: &Gateway, request: JoinRequest) -> Result<JoinResponse, Status> {
    let hub = &gateway.hub;
    let token = request
        .token
        .parse::<Token>()
        .map_err(|error| Status::unauthenticated(error.to_string()))?;
    check_cluster_name(&request.cluster).map_err(Status::invalid_argument)?;
    if !(1..=MAX_UID_LENGTH).contains(&request.member_uid.len())
        || tidy(&request.member_uid) != request.member_uid
    {
        return Err(Status::invalid_argument("the member's UID is missing or malformed"));
    }
    let (key, key_fingerprint) =
        pki::requested_key(&request.certificate_request).ok_or_else(|| {
            Status::invalid_argument("the certificate request is malformed, or wrongly signed")
        })?;
    let spec = ClusterRequestSpec {
        cluster_name: request.cluster,
        member_uid: request.member_uid,
        key_fingerprint,
        token_id: token.id.clone(),
        agent_version: tidy(&request.agent_version),
    };

    let _granting = gateway.granting.lock().await;
    // A caller without a real token causes no write.
    let presented = Presented::check(&hub.client, token).await.map_err(unavailable)?;
    let mut presented = presented.ok_or_else(|| {
        Status::unauthenticated("the join token is not valid: it is mistyped, or was revoked")
    })?;
    if let Some(spent) = presented.grant.spent(&spec, Timestamp::now()) {
        record(hub, &spec, spent.clone()).await.map_err(unavailable)?;
        return Err(Status::unauthenticated(spent.message));
    }

    let holder: Option<Cluster> = hub.fetch(&spec.cluster_name).await.map_err(unavailable)?;
    let twin = (hub.state.lock().clusters.iter())
        .find(|(_, cluster)| {
            cluster.spec.id == spec.member_uid && cluster.name() != spec.cluster_name
        })
        .map(|(name, _)| name.name.clone());
    let verdict = presented.grant.decide(&spec, holder.as_ref(), twin.as_deref());
    if verdict.holds() {
        presented.spend(&hub.client, Grant::use_of(&spec)).await.map_err(unavailable)?;
    }
    record(hub, &spec, verdict.clone()).await.map_err(unavailable)?;
    if !verdict.holds() {
        return Err(Status::permission_denied(verdict.message));
    }

    enrol(hub, &spec, holder, &presented.grant).await.map_err(unavailable)?;
    let certificate_pem = gateway
        .authority
        .sign(&spec.cluster_name, &key)
        .map_err(|error| Status::internal(error.to_string()))?;
    tracing::info!(cluster = spec.cluster_name, token = spec.token_id, "a cluster joined");
    Ok(JoinResponse { certificate_pem, ca_pem: gateway.authority.certificate_pem.clone() })
}

/// A token's latest refusal replaces its earlier one, so refusals cannot pile up.
async fn record(
    hub: &Arc<Hub>,
    spec: &ClusterRequestSpec,
    verdict: Verdict,
) -> Result<(), ApiError> {
    let name = match verdict.holds() {
        true => format!("{}-{}", spec.cluster_name, spec.token_id),
        false => format!("denied.{}", spec.token_id),
    };
    let stored: Option<ClusterRequest> = hub.fetch(&name).await?;
    let request = match stored {
        Some(stored) if stored.spec == *spec => stored,
        Some(stored) => hub.save::<_, ClusterRequestStatus>(&stored.metadata, spec).await?,
        None => hub.save(&ObjectMeta { name: Some(name), ..ObjectMeta::default() }, spec).await?,
    };
    let status = request_status(&request, verdict, Timestamp::now());
    if status == request.status { Ok(()) } else { hub.save_status(&request, &status).await }
}

/// Binds the name, the member and the key together on the Cluster.
async fn enrol(
    hub: &Arc<Hub>,
    request: &ClusterRequestSpec,
    holder: Option<Cluster>,
    grant: &Grant,
) -> Result<(), ApiError> {
    install::create_namespace(&hub.client, &execution_namespace(&request.cluster_name)).await?;
    let mut cluster = holder.unwrap_or_default();
    cluster.metadata.name = Some(request.cluster_name.clone());
    // An operator's own labels stand: changing one could move workloads.
    let labels = cluster.metadata.labels.get_or_insert_default();
    for (key, value) in &grant.labels {
        labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
    cluster.spec.id.clone_from(&request.member_uid);
    cluster.spec.towline.key_fingerprint.clone_from(&request.key_fingerprint);
    hub.save::<_, ClusterStatus>(&cluster.metadata, &cluster.spec).await.map(drop)
}
