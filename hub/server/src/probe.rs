//! Finds out what the hub's API server does with templates. It stores nothing there.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::{Api, Client};
use towline_api::keys::{WARDEN_GROUP, WARDEN_PROBE};
use towline_kube::api::{ApiError, CALL_DEADLINE, call, call_within};
use towline_kube::retry::Retry;
use towline_plan::model::HubServer;

use crate::field_manager::post_params;

/// An admission plugin has this series once it has seen a write, such as that of this replica's Lease.
const PLUGIN_SERIES: &str =
    "apiserver_admission_controller_admission_duration_seconds_count{name=\"";

/// Tries until the API server gives an answer, or refuses to.
pub(crate) async fn probe(client: &Client) -> HubServer {
    let mut retry = Retry::new(Duration::from_secs(1), Duration::from_secs(300));
    loop {
        let probed = async {
            let has_warden = unless_forbidden(asks_warden(client).await)? == Some(true);
            let plugins = unless_forbidden(call_within(CALL_DEADLINE, plugins(client)).await)?;
            Ok::<_, ApiError>(HubServer { has_warden, plugins })
        };
        match probed.await {
            Ok(server) => return server,
            Err(error) => {
                tracing::info!(%error, "cannot tell yet what the API server does with templates")
            }
        }
        retry.wait().await;
    }
}

fn unless_forbidden<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if error.code() == Some(403) => Ok(None),
        other => other.map(Some),
    }
}

async fn asks_warden(client: &Client) -> Result<bool, ApiError> {
    let question = ResourceAttributes { group: Some(WARDEN_GROUP.into()), ..Default::default() };
    let spec = SubjectAccessReviewSpec {
        user: Some("towline:probe".into()),
        resource_attributes: Some(question),
        ..Default::default()
    };
    let review = SubjectAccessReview { spec, ..Default::default() };
    let answer = call(Api::all(client.clone()).create(&post_params(), &review)).await?;
    let answer = answer.status.unwrap_or_default();
    match answer.evaluation_error {
        Some(error) => Err(ApiError::Unreachable(error)),
        None => Ok(answer.reason.is_some_and(|reason| reason.contains(WARDEN_PROBE))),
    }
}

/// The metrics run to megabytes, so they are read line by line.
async fn plugins(client: &Client) -> Result<BTreeSet<String>, ApiError> {
    let request =
        http::Request::get("/metrics").body(Vec::new()).map_err(kube::Error::HttpError)?;
    let mut lines = std::pin::pin!(client.request_stream(request).await?.lines());
    let mut plugins = BTreeSet::new();
    while let Some(line) = lines.next().await {
        let line = line.map_err(|error| ApiError::Unreachable(error.to_string()))?;
        let named = line.strip_prefix(PLUGIN_SERIES).and_then(|rest| rest.split_once('"'));
        plugins.extend(named.map(|(name, _)| name.to_owned()));
    }
    if plugins.is_empty() {
        return Err(ApiError::Unreadable("its metrics name no admission plugin".into()));
    }
    Ok(plugins)
}
