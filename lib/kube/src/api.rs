//! Calls with a deadline, errors that read well in a status, and looking up a served kind.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};

pub use crate::connect::{Exported, connect};
use crate::throttle::{LONGEST_WAIT, with_patience};

/// Longer than the 30 s that an admission webhook may take, so that its own error is what shows.
pub const CALL_DEADLINE: Duration = Duration::from_secs(35);

#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the API server did not answer: {0}")]
    Unreachable(String),
    #[error("the API server's answer could not be read: {0}")]
    Unreadable(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The object changed, or came to exist, since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The server is running, and has not looked at the request. That says nothing of either.
    pub fn is_throttled(&self) -> bool {
        self.code() == Some(429)
    }

    /// The pause that the server asked for, within bounds.
    pub fn retry_after(&self) -> Duration {
        let Self::Refused(status) = self else { return Duration::ZERO };
        let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        Duration::from_secs(seconds.into()).min(LONGEST_WAIT)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            // Such as for a name that no object can have.
            kube::Error::BuildRequest(error) => {
                let status = kube::core::Status::failure(&error.to_string(), "BadRequest");
                Self::Refused(status.with_code(400).boxed())
            }
            // serde's own text can quote a value.
            kube::Error::SerdeError(error) => {
                let category = error.classify();
                Self::Unreadable(format!("{category:?} error at column {}", error.column()))
            }
            other => Self::Unreachable(anyhow::Error::new(other).root_cause().to_string()),
        }
    }
}

/// Awaits one API call, for a bounded time.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    call_within(CALL_DEADLINE, request).await
}

/// The same, with another deadline. Unlike a timeout around [`call`], it shortens the waits
/// for a server that throttles, so that such a server does not pass for a silent one.
pub async fn call_within<T, E: Into<ApiError>>(
    deadline: Duration,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(deadline, with_patience(deadline / 3, request)).await {
        Ok(answer) => answer.map_err(Into::into),
        Err(_) => Err(ApiError::Unreachable(format!("timed out after {deadline:?}"))),
    }
}

/// Turns "not found" into `None`.
pub fn found<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// A kind as one API server serves it.
#[derive(Debug, Clone)]
pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
    pub listable: bool,
}

impl Served {
    /// An empty namespace means the whole cluster.
    pub fn api(&self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        self.api_of(client, namespace)
    }

    pub fn api_of<K>(&self, client: &Client, namespace: &str) -> Api<K>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    {
        if namespace.is_empty() {
            Api::all_with(client.clone(), &self.resource)
        } else {
            Api::namespaced_with(client.clone(), namespace, &self.resource)
        }
    }
}

/// Looks one kind up. `None` means that the server answered, and does not serve it.
pub async fn discover(
    client: &Client,
    kind: &GroupVersionKind,
) -> Result<Option<Served>, ApiError> {
    let kinds = served_kinds(client, kind).await?;
    Ok(kinds.into_iter().find(|served| served.resource.kind == kind.kind))
}

/// Every kind in the same group and version as this one.
pub async fn served_kinds(
    client: &Client,
    kind: &GroupVersionKind,
) -> Result<Vec<Served>, ApiError> {
    // These come from users' objects, and go into a URL.
    let plain = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b));
    if kind.version.is_empty() || !plain(&kind.version) || !plain(&kind.group) {
        return Ok(Vec::new());
    }
    let listing = if kind.group.is_empty() {
        call(client.list_core_api_resources(&kind.version)).await
    } else {
        call(client.list_api_group_resources(&kind.api_version())).await
    };
    let resources = found(listing)?.map(|listing| listing.resources).unwrap_or_default();
    let served = |r: APIResource| Served {
        resource: ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(&kind.group, &kind.version, &r.kind),
            &r.name,
        ),
        namespaced: r.namespaced,
        listable: r.verbs.iter().any(|verb| verb == "watch"),
    };
    Ok(resources.into_iter().filter(|r| !r.name.contains('/')).map(served).collect())
}
