//! A Work that is made and deleted at once. A watch that has brought it has brought every Work that
//! was written before, which nothing else short of a list can show.

use kube::api::{DeleteParams, DynamicObject};
use kube::{Api, Client};
use serde_json::json;
use towline_api::crd::WORK;
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_kube::api::{ApiError, call, found};

use crate::field_manager::post_params;

const NAME: &str = "towline-marker";

/// Returns the marker's resource version. It is in no cluster's namespace, so no agent is sent it.
pub(crate) async fn write_marker(client: &Client) -> Result<u64, ApiError> {
    let resource = WORK.resource();
    let works = Api::<DynamicObject>::namespaced_with(client.clone(), SYSTEM_NAMESPACE, &resource);
    let spec = json!({"spec": {"workload": {"manifests": [{}]}}});
    let created =
        call(works.create(&post_params(), &DynamicObject::new(NAME, &resource).data(spec))).await;
    // This also clears away one that a crash has left.
    found(call(works.delete(NAME, &DeleteParams::default())).await)?;
    let version = created?.metadata.resource_version.and_then(|version| version.parse().ok());
    version.ok_or_else(|| ApiError::Unreadable("its resourceVersion is no number".into()))
}
