//! Trading a token for a certificate.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use tonic::Status;
use towline_api::cluster::{
    Cluster, ClusterRequest, ClusterRequestSpec, ClusterRequestStatus, ClusterStatus,
};
use towline_api::status::Truth;
use towline_plan::conditions::Verdict;
use towline_plan::join::{
    Grant, Records, check_cluster_name, request_name, request_status, was_served,
};
use towline_plan::names::execution_namespace;
use towline_proto::v1::{CheckRequest, JoinRequest, JoinResponse};
use towline_proto::{Token, tidy};
use towline_runtime::api::ApiError;

use super::{Gateway, unavailable};
use crate::tokens::Presented;
use crate::{Hub, install, pki};

const MAX_UID_LENGTH: usize = 64;

/// A request whose token is real, and what the hub makes of it.
struct Hearing {
    token: Presented,
    spec: ClusterRequestSpec,
    holder: Option<Cluster>,
    earlier: Option<ClusterRequest>,
    verdict: Verdict,
}

/// It writes nothing, so neither can a caller without a real token.
async fn hear(
    hub: &Arc<Hub>,
    token: &str,
    mut spec: ClusterRequestSpec,
) -> Result<Hearing, Status> {
    let token =
        token.parse::<Token>().map_err(|error| Status::unauthenticated(error.to_string()))?;
    check_cluster_name(&spec.cluster_name).map_err(Status::invalid_argument)?;
    if !(1..=MAX_UID_LENGTH).contains(&spec.member_uid.len())
        || tidy(&spec.member_uid) != spec.member_uid
    {
        return Err(Status::invalid_argument("the member's UID is missing or malformed"));
    }
    spec.token_id.clone_from(&token.id);
    let token =
        Presented::check(&hub.client, token).await.map_err(unavailable)?.ok_or_else(|| {
            Status::unauthenticated("the join token is not valid: it is mistyped, or was revoked")
        })?;

    let earlier: Option<ClusterRequest> =
        hub.fetch(&request_name(&spec)).await.map_err(unavailable)?;
    // A name holds too short a hash to stand for the key.
    let earlier = earlier.filter(|earlier| {
        earlier.spec.key_fingerprint == spec.key_fingerprint
            && earlier.spec.member_uid == spec.member_uid
    });
    let holder: Option<Cluster> = hub.fetch(&spec.cluster_name).await.map_err(unavailable)?;
    let twin = (hub.state.lock().clusters.iter())
        .find(|(_, cluster)| {
            cluster.whole_spec().id == spec.member_uid && cluster.name() != spec.cluster_name
        })
        .map(|(name, _)| name.name.clone());
    let records =
        Records { holder: holder.as_ref(), twin: twin.as_deref(), earlier: earlier.as_ref() };
    let verdict = token.grant.decide(&spec, records, Timestamp::now());
    Ok(Hearing { token, spec, holder, earlier, verdict })
}

fn answer(verdict: Verdict) -> Result<(), Status> {
    match verdict.truth {
        Truth::True => Ok(()),
        Truth::Unknown => Err(Status::failed_precondition(verdict.message)),
        Truth::False if verdict.reason.starts_with("Token") => {
            Err(Status::unauthenticated(verdict.message))
        }
        Truth::False => Err(Status::permission_denied(verdict.message)),
    }
}

pub(super) async fn check(gateway: &Gateway, request: CheckRequest) -> Result<(), Status> {
    let CheckRequest { token, cluster: cluster_name, member_uid, key_fingerprint } = request;
    let spec =
        ClusterRequestSpec { cluster_name, member_uid, key_fingerprint, ..Default::default() };
    let hearing = hear(&gateway.hub, &token, spec).await?;
    // Until the agent has asked, there is nothing to approve.
    if hearing.verdict.truth == Truth::Unknown && hearing.earlier.is_none() {
        Ok(())
    } else {
        answer(hearing.verdict)
    }
}

pub(super) async fn join(gateway: &Gateway, request: JoinRequest) -> Result<JoinResponse, Status> {
    let hub = &gateway.hub;
    let (key, key_fingerprint) =
        pki::requested_key(&request.certificate_request).ok_or_else(|| {
            Status::invalid_argument("the certificate request is malformed, or wrongly signed")
        })?;
    let spec = ClusterRequestSpec {
        cluster_name: request.cluster,
        member_uid: request.member_uid,
        key_fingerprint,
        agent_version: tidy(&request.agent_version),
        ..Default::default()
    };

    let _granting = gateway.granting.lock().await;
    let Hearing { mut token, spec, holder, earlier, verdict } =
        hear(hub, &request.token, spec).await?;
    let store = async {
        if verdict.truth != Truth::False {
            token.spend(&hub.client, request_name(&spec)).await?;
        }
        if verdict.holds() {
            enrol(hub, &spec, holder, &token.grant).await?;
        }
        record(hub, &spec, earlier, verdict.clone()).await
    };
    store.await.map_err(unavailable)?;
    answer(verdict)?;
    tracing::info!(cluster = spec.cluster_name, token = spec.token_id, "a cluster joined");
    let issued =
        hub.authorities.borrow().issue(&spec.cluster_name, &key, hub.options.certificate_lifetime);
    issued.map_err(|error| Status::internal(error.to_string()))
}

/// A token's latest refusal replaces its earlier one, so refusals cannot pile up. The record of a
/// request that was served stays as it is.
async fn record(
    hub: &Arc<Hub>,
    spec: &ClusterRequestSpec,
    earlier: Option<ClusterRequest>,
    verdict: Verdict,
) -> Result<(), ApiError> {
    let refused = verdict.truth == Truth::False;
    let named = |name| ObjectMeta { name: Some(name), ..ObjectMeta::default() };
    let request = match earlier.filter(|earlier| !refused || !was_served(earlier)) {
        Some(earlier) => earlier,
        None if refused => {
            let name = format!("denied.{}", spec.token_id);
            match hub.fetch::<ClusterRequest>(&name).await? {
                Some(stored) if stored.spec == *spec => stored,
                Some(stored) => hub.save(&stored.metadata, spec).await?,
                None => hub.save(&named(name), spec).await?,
            }
        }
        None => hub.save(&named(request_name(spec)), spec).await?,
    };
    let status: ClusterRequestStatus = request_status(&request, verdict, Timestamp::now());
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
    cluster.spec = cluster.whole_spec().into_owned();
    cluster.spec.id.clone_from(&request.member_uid);
    cluster.spec.towline.key_fingerprint.clone_from(&request.key_fingerprint);
    hub.save::<_, ClusterStatus>(&cluster.metadata, &cluster.spec).await.map(drop)
}
