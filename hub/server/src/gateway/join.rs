//! Trading a token for a certificate.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use kube::api::ObjectMeta;
use tokio::sync::Mutex;
use tonic::Status;
use towline_api::cluster::{Cluster, ClusterRequest, ClusterRequestSpec};
use towline_api::status::Truth;
use towline_kube::api::ApiError;
use towline_plan::join::{
    Grant, Records, check_cluster_name, request_name, request_status, was_served,
};
use towline_plan::model::{Reason, Verdict, execution_namespace};
use towline_proto::v1::{CheckRequest, JoinRequest, JoinResponse};
use towline_proto::{Token, tidy};

use super::wire::{self, unavailable};
use crate::pki::tokens::VerifiedToken;
use crate::pki::{CurrentAuthorities, requested_key};
use crate::storage::install::create_namespace;
use crate::storage::store::Store;
use crate::watch::ClusterFeed;

const MAX_UID_LENGTH: usize = 64;

pub(crate) struct Joins {
    pub(crate) client: Client,
    pub(crate) feed: Arc<ClusterFeed>,
    pub(crate) clusters: Store<Cluster>,
    pub(crate) requests: Store<ClusterRequest>,
    pub(crate) authorities: CurrentAuthorities,
    pub(crate) certificate_lifetime: Duration,
    /// Makes the check that a name or member is free, and its taking, one step.
    pub(crate) granting: Mutex<()>,
}

/// A request whose token is real, the records that bear on it, and the planner's verdict.
struct Review {
    token: VerifiedToken,
    spec: ClusterRequestSpec,
    holder: Option<Cluster>,
    earlier: Option<ClusterRequest>,
    verdict: Verdict,
}

fn answer(verdict: Verdict) -> Result<(), Status> {
    match verdict.truth {
        Truth::True => Ok(()),
        Truth::Unknown => Err(Status::failed_precondition(verdict.message)),
        Truth::False if matches!(verdict.reason, Reason::TokenExpired | Reason::TokenUsedUp) => {
            Err(Status::unauthenticated(verdict.message))
        }
        Truth::False => Err(Status::permission_denied(verdict.message)),
    }
}

impl Joins {
    /// Says whether a join would succeed.
    pub(super) async fn check(&self, request: CheckRequest) -> Result<(), Status> {
        let CheckRequest { token, cluster: cluster_name, member_uid, key_fingerprint } = request;
        let spec =
            ClusterRequestSpec { cluster_name, member_uid, key_fingerprint, ..Default::default() };
        let review = self.review(&token, spec).await?;
        // Until the agent has asked, there is nothing to approve.
        if review.verdict.truth == Truth::Unknown && review.earlier.is_none() {
            return Ok(());
        }
        answer(review.verdict)
    }

    pub(super) async fn join(&self, request: JoinRequest) -> Result<JoinResponse, Status> {
        let why = "the certificate request is malformed, or wrongly signed";
        let requested = requested_key(&request.certificate_request);
        let (key, key_fingerprint) = requested.ok_or_else(|| Status::invalid_argument(why))?;
        let spec = ClusterRequestSpec {
            cluster_name: request.cluster,
            member_uid: request.member_uid,
            key_fingerprint,
            agent_version: tidy(&request.agent_version),
            ..Default::default()
        };

        let _granting = self.granting.lock().await;
        let Review { mut token, spec, holder, earlier, verdict } =
            self.review(&request.token, spec).await?;
        if verdict.truth != Truth::False {
            token.spend(&self.client, request_name(&spec)).await.map_err(unavailable)?;
        }
        if verdict.holds() {
            self.enrol(&spec, holder, &token.grant).await.map_err(unavailable)?;
        }
        self.record(&spec, earlier, verdict.clone()).await.map_err(unavailable)?;
        answer(verdict)?;
        tracing::info!(cluster = spec.cluster_name, token = spec.token_id, "a cluster joined");
        let issued =
            self.authorities.borrow().issue(&spec.cluster_name, &key, self.certificate_lifetime);
        issued.map(wire::certificate).map_err(|error| Status::internal(error.to_string()))
    }

    /// This only reads, so a caller without a real token causes no write.
    async fn review(&self, token: &str, mut spec: ClusterRequestSpec) -> Result<Review, Status> {
        let token =
            token.parse::<Token>().map_err(|error| Status::unauthenticated(error.to_string()))?;
        check_cluster_name(&spec.cluster_name).map_err(Status::invalid_argument)?;
        if !(1..=MAX_UID_LENGTH).contains(&spec.member_uid.len())
            || tidy(&spec.member_uid) != spec.member_uid
        {
            return Err(Status::invalid_argument("the member's UID is missing or malformed"));
        }
        spec.token_id.clone_from(&token.id);
        let token = VerifiedToken::check(&self.client, token).await.map_err(unavailable)?;
        let token = token.ok_or_else(|| {
            Status::unauthenticated("the join token is not valid: it is mistyped, or was revoked")
        })?;

        let earlier = self.requests.fetch(&request_name(&spec)).await.map_err(unavailable)?;
        // A name holds too short a hash to stand for the key.
        let earlier = earlier.filter(|earlier| {
            earlier.spec.key_fingerprint == spec.key_fingerprint
                && earlier.spec.member_uid == spec.member_uid
        });
        let holder = self.clusters.fetch(&spec.cluster_name).await.map_err(unavailable)?;
        let on_same_member = self.feed.all().into_iter().find(|cluster| {
            cluster.whole_spec().id == spec.member_uid && cluster.name() != spec.cluster_name
        });
        let records = Records {
            holder: holder.as_ref(),
            twin: on_same_member.as_ref().map(|cluster| cluster.name()),
            earlier: earlier.as_ref(),
        };
        let verdict = token.grant.decide(&spec, records, Timestamp::now());
        Ok(Review { token, spec, holder, earlier, verdict })
    }

    /// A token's latest refusal replaces its earlier one, so refusals cannot pile up. The record of a
    /// request that was served stays as it is.
    async fn record(
        &self,
        spec: &ClusterRequestSpec,
        earlier: Option<ClusterRequest>,
        verdict: Verdict,
    ) -> Result<(), ApiError> {
        let is_refused = verdict.truth == Truth::False;
        let named = |name| ObjectMeta { name: Some(name), ..ObjectMeta::default() };
        let request = match earlier {
            Some(earlier) if !is_refused || !was_served(&earlier) => earlier,
            _ if is_refused => {
                let name = format!("denied.{}", spec.token_id);
                match self.requests.fetch(&name).await? {
                    Some(stored) if stored.spec == *spec => stored,
                    Some(stored) => self.requests.save(&stored.metadata, spec).await?,
                    None => self.requests.save(&named(name), spec).await?,
                }
            }
            _ => self.requests.save(&named(request_name(spec)), spec).await?,
        };
        let status = request_status(&request, verdict, Timestamp::now());
        self.requests.save_status(&request, &status).await
    }

    /// Binds the name, the member and the key together on the Cluster.
    async fn enrol(
        &self,
        request: &ClusterRequestSpec,
        holder: Option<Cluster>,
        grant: &Grant,
    ) -> Result<(), ApiError> {
        create_namespace(&self.client, &execution_namespace(&request.cluster_name)).await?;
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
        self.clusters.save(&cluster.metadata, &cluster.spec).await.map(drop)
    }
}
