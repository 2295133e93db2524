//! A client for one member. It sends each request on the user's connection to the hub, so it shares
//! that connection's credentials, their renewal, and its proxy.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::anyhow;
use http::{Request, Response, StatusCode};
use kube::api::ListParams;
use kube::client::Body;
use kube::core::Status;
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use towline_kube::api::{ApiError, call_within};
use towline_kube::throttle::with_patience;
use towline_plan::join::check_cluster_name;

const GROUP_PATH: &str = "/apis/access.towline.dev/v1alpha1";
/// Enough to send a throttled request once more. A person is waiting for the answer.
const PATIENCE: Duration = Duration::from_millis(1500);
/// For one request, or for the start of a stream.
const DEADLINE: Duration = Duration::from_secs(15);
const PAGE_SIZE: u32 = 500;

/// Where the hub's API server serves a member's API.
pub fn proxy_path(cluster: &str) -> anyhow::Result<String> {
    check_cluster_name(cluster).map_err(|rule| anyhow!("{cluster:?} is no cluster: {rule}"))?;
    Ok(format!("{GROUP_PATH}/clusters/{cluster}/proxy"))
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    /// A 404 is always the member's own. A hub without the tunnel, or without this cluster, gives 501.
    pub client: Client,
}

impl Member {
    /// Sends nothing. It fails only for a name that no cluster can have.
    pub fn new(hub: &Client, name: &str) -> anyhow::Result<Self> {
        let prefix = proxy_path(name)?;
        let namespace = hub.default_namespace().to_owned();
        let hub = hub.clone();
        let service = tower::service_fn(move |request| {
            let (hub, prefix) = (hub.clone(), prefix.clone());
            // The future runs in the caller's task, whose own patience may be shorter.
            async move { with_patience(PATIENCE, forward(&hub, &prefix, request)).await }
        });
        Ok(Self { name: name.into(), client: Client::new(service, namespace) })
    }

    /// Whether the member answers this user at all.
    pub async fn check(&self) -> Result<(), ApiError> {
        ask(self.client.apiserver_version()).await.map(drop)
    }
}

async fn forward(
    hub: &Client,
    prefix: &str,
    mut request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let uri = format!("{prefix}{path}").parse::<http::Uri>();
    *request.uri_mut() = uri.map_err(|error| kube::Error::HttpError(error.into()))?;
    let response = hub.send(request).await?;

    // A 404 from the hub must not pass for an object that the member lacks. Every member has /version.
    if response.status() != StatusCode::NOT_FOUND
        || !is_missing(hub, &format!("{prefix}/version")).await?
    {
        return Ok(response);
    }
    let message = if is_missing(hub, GROUP_PATH).await? {
        "the hub does not serve the tunnel (access.towline.dev)"
    } else {
        "the hub has no such cluster"
    };
    Err(kube::Error::Api(Status::failure(message, "NotImplemented").with_code(501).boxed()))
}

async fn is_missing(hub: &Client, path: &str) -> kube::Result<bool> {
    let request = Request::get(path).body(Body::empty()).map_err(kube::Error::HttpError)?;
    Ok(hub.send(request).await?.status() == StatusCode::NOT_FOUND)
}

/// Awaits one request to a member, for a bounded time.
pub(super) async fn ask<T, E: Into<ApiError>>(
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiError> {
    call_within(DEADLINE, request).await
}

pub(super) struct Listed<K> {
    pub(super) items: Vec<K>,
    pub(super) version: String,
    /// There were more than were asked for.
    pub(super) is_cut: bool,
}

/// Lists in pages, until it has about `most` objects.
pub(super) async fn list_up_to<K>(
    api: &Api<K>,
    selector: &str,
    most: usize,
) -> Result<Listed<K>, ApiError>
where
    K: kube::Resource + Clone + DeserializeOwned + Debug,
{
    let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
    let mut items = Vec::new();
    let mut pages_left = most.div_ceil(PAGE_SIZE as usize);
    loop {
        let page = ask(api.list(&params)).await?;
        items.extend(page.items.into_iter().map(|mut item| {
            item.meta_mut().managed_fields = None;
            item
        }));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        pages_left = pages_left.saturating_sub(1);
        let is_cut = params.continue_token.is_some();
        if !is_cut || pages_left == 0 {
            let version = page.metadata.resource_version.unwrap_or_default();
            return Ok(Listed { items, version, is_cut });
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    /// Asks for a pod on a hub that serves only these paths.
    async fn error_from(served: &'static [&'static str]) -> ApiError {
        let service = tower::service_fn(move |request: Request<Body>| async move {
            let code = if served.contains(&request.uri().path()) { 200 } else { 404 };
            Response::builder().status(code).body(Body::empty())
        });
        let member = Member::new(&Client::new(service, "shop"), "edge").unwrap();
        ask(Api::<Pod>::default_namespaced(member.client).get("cart")).await.unwrap_err()
    }

    #[tokio::test]
    async fn only_a_members_own_404_is_not_found() {
        const VERSION: &str = "/apis/access.towline.dev/v1alpha1/clusters/edge/proxy/version";
        assert!(error_from(&[GROUP_PATH, VERSION]).await.is_not_found());
        let unknown = error_from(&[GROUP_PATH]).await;
        assert_eq!(unknown.code(), Some(501));
        assert_eq!(unknown.to_string(), "the hub has no such cluster");
        assert!(error_from(&[]).await.to_string().contains("does not serve the tunnel"));
    }

    #[test]
    fn a_name_cannot_change_the_path() {
        for name in ["", "..", "a/b", "a?b", "a%2f", "Edge"] {
            assert!(proxy_path(name).is_err(), "{name}");
        }
    }
}
