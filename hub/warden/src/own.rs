//! Which objects are meant for the hub. Every other one is a template.

use kube::api::{ObjectMeta, PatchParams};
use towline_api::keys::HUB_ONLY;

pub(crate) const FIELD_MANAGER: &str = "towline-warden";
/// Who the hub is on a dedicated API server.
pub(crate) const HUB_USER: &str = "system:towline:hub";

pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

pub(crate) fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn is_hubs_own(metadata: &ObjectMeta) -> bool {
    label(metadata, HUB_ONLY) == Some("true") || is_default_rbac(metadata)
}

/// The label alone does not tell, because some charts copy it.
fn is_default_rbac(metadata: &ObjectMeta) -> bool {
    let mut writers = metadata.managed_fields.iter().flatten();
    label(metadata, "kubernetes.io/bootstrapping") == Some("rbac-defaults")
        && writers.any(|entry| entry.manager.as_deref() == Some("kube-apiserver"))
}
