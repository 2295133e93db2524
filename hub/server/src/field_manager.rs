//! The name under which the hub writes, as request parameters.

use kube::api::{PatchParams, PostParams};
use towline_api::keys::HUB_MANAGER;

pub(crate) fn post_params() -> PostParams {
    PostParams { field_manager: Some(HUB_MANAGER.into()), ..PostParams::default() }
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(HUB_MANAGER.into()), ..PatchParams::default() }
}

pub(crate) fn apply_params() -> PatchParams {
    PatchParams::apply(HUB_MANAGER).force()
}
