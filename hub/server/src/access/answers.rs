//! The responses that the hub gives itself.

use std::time::Duration;

use http::header::{CONTENT_TYPE, WARNING};
use http::{HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use serde_json::{Value, json};
use towline_api::access::{GROUP, VERSION};
use towline_kube::discovery::AGGREGATED;
use towline_proto::tunnel::{Refusal, warning};

pub(super) type Body = UnsyncBoxBody<Bytes, anyhow::Error>;
pub(super) type Response = http::Response<Body>;

/// How long a response's head may take. The agent gives up sooner, and says why.
pub(super) const RESPONSE_DEADLINE: Duration = Duration::from_secs(90);

const KIND: &str = "ClusterProxyOptions";
const VERBS: [&str; 5] = ["create", "delete", "get", "patch", "update"];

pub(super) fn refused(Refusal { status, why }: Refusal) -> Response {
    let reason = match status {
        StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge".into(),
        _ => status.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let mut response = json_response(&json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": status.as_u16(),
        "reason": reason,
        "message": why,
    }));
    *response.status_mut() = status;
    // kubectl drops the message of an error that it meets in discovery, but it prints a warning.
    response.headers_mut().insert(WARNING, warning(&why));
    response
}

pub(super) fn json_response(value: &Value) -> Response {
    let body = Full::new(Bytes::from(value.to_string())).map_err(|never| match never {});
    json_stream(body.boxed_unsync())
}

pub(super) fn json_stream(body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// It lists only the subresource. With `clusters` too, `kubectl get clusters` would have two meanings.
/// With `views`, tools that list every resource would try that one too.
pub(super) fn resources() -> Response {
    json_response(&json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": format!("{GROUP}/{VERSION}"),
        "resources": [{"name": "clusters/proxy", "singularName": "", "namespaced": false, "kind": KIND, "verbs": VERBS}],
    }))
}

/// The same, for aggregated discovery. Left to make this itself, the API server would write null for the verbs of
/// `clusters`, which some clients cannot read.
pub(super) fn groups() -> Response {
    let kind = json!({"group": GROUP, "version": VERSION, "kind": KIND});
    let proxy = json!({"subresource": "proxy", "responseKind": kind, "verbs": VERBS});
    let clusters = json!({"resource": "clusters", "responseKind": {}, "scope": "Cluster", "verbs": [], "subresources": [proxy]});
    let mut response = json_response(&json!({
        "apiVersion": "apidiscovery.k8s.io/v2",
        "kind": "APIGroupDiscoveryList",
        "items": [{"metadata": {"name": GROUP}, "versions": [{"version": VERSION, "freshness": "Current", "resources": [clusters]}]}],
    }));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(AGGREGATED));
    response
}

pub(super) fn group() -> Response {
    let version = json!({"groupVersion": format!("{GROUP}/{VERSION}"), "version": VERSION});
    json_response(
        &json!({"apiVersion": "v1", "kind": "APIGroup", "name": GROUP, "versions": [version], "preferredVersion": version}),
    )
}

/// There is no kind to describe, but the API server logs an error for as long as it gets no document.
pub(super) fn open_api() -> Response {
    json_response(
        &json!({"swagger": "2.0", "info": {"title": GROUP, "version": VERSION}, "paths": {}}),
    )
}
