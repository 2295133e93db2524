//! Waits for the hub's own rights, and installs the ready-made roles.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use towline_api::crd::WORK;
use towline_kube::api::call;
use towline_kube::retry::Retry;

use crate::field_manager::{apply_params, post_params};

const READY_MADE: &str = include_str!("../../../../deploy/charts/towline-hub/files/roles.yaml");

/// An API server that has just started refuses everything until it has read its RBAC, and is ready only then.
pub(crate) async fn are_in_effect(client: &Client) -> bool {
    let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
    call(client.request_text(request)).await.is_ok()
}

/// The hub's rights come in one role, so one of them stands for all.
pub(crate) async fn until_given(client: &Client) {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some("create".into()),
        group: Some(WORK.group.into()),
        resource: Some(WORK.plural.into()),
        ..ResourceAttributes::default()
    });
    let api = Api::all(client.clone());
    let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(5));
    loop {
        match call(api.create(&post_params(), &review)).await {
            Ok(answer) if answer.status.as_ref().is_some_and(|status| status.allowed) => return,
            Ok(_) => tracing::warn!("waiting for the warden to give the hub its rights"),
            Err(error) => tracing::warn!(%error, "waiting for the API server to accept the hub"),
        }
        retry.wait().await;
    }
}

/// The hub works without them, so a refusal is only logged.
pub(crate) async fn install_roles(client: &Client) -> anyhow::Result<()> {
    let api = Api::<ClusterRole>::all(client.clone());
    for role in serde_saphyr::from_multiple::<ClusterRole>(READY_MADE)? {
        let name = role.name_any();
        match call(api.patch(&name, &apply_params(), &Patch::Apply(&role))).await {
            Err(error) if error.code() == Some(403) => {
                tracing::warn!(%error, "cannot install the ready-made roles; apply the chart's files/roles.yaml yourself");
                break;
            }
            applied => applied.with_context(|| format!("installing the ClusterRole {name}"))?,
        };
    }
    Ok(())
}
