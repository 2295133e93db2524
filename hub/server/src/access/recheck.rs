//! Asks the API server again whether a user may use a cluster's tunnel.
//!
//! A client whose stream ends with its AccessRequest often opens another at once, before the hub's RBAC for that
//! request is gone. Kubernetes would let that stream last for ever.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use kube::{Api, Client};
use tokio::time::{Instant, sleep};
use towline_api::access::GROUP;
use towline_kube::api::call;
use towline_proto::v1::TunnelRequest;

use crate::field_manager::post_params;

const INTERVAL: Duration = Duration::from_secs(2);

pub(super) fn review(cluster: &str, request: &TunnelRequest) -> SubjectAccessReview {
    let verb = match request.method.as_str() {
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ => "get",
    };
    let mut review = SubjectAccessReview::default();
    review.spec.user = Some(request.user.clone());
    review.spec.groups = Some(request.groups.clone());
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(GROUP.into()),
        resource: Some("clusters".into()),
        subresource: Some("proxy".into()),
        name: Some(cluster.into()),
        ..ResourceAttributes::default()
    });
    review
}

/// Returns unless the right is confirmed throughout `span`.
pub(super) async fn until_refused(client: Client, review: SubjectAccessReview, span: Duration) {
    let (api, began) = (Api::all(client), Instant::now());
    while began.elapsed() < span {
        sleep(INTERVAL).await;
        let answer = call(api.create(&post_params(), &review)).await;
        if !answer.is_ok_and(|answer| answer.status.is_some_and(|status| status.allowed)) {
            return;
        }
    }
    std::future::pending().await
}
