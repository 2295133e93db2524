//! What the warden stores as it starts.

mod labelling;
pub(crate) mod objects;
mod roles;

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use kube::{Api, Client, ResourceExt};

use crate::mirror::Mirror;

pub(crate) async fn install(client: &Client) -> anyhow::Result<()> {
    labelling::label_earlier_objects(client).await?;
    for object in roles::ready_made()?.into_iter().chain(objects::fixed()) {
        objects::apply(client, &object).await?;
    }
    Ok(())
}

/// Installs again whenever the guard on RBAC is gone, as after a restore of an earlier store.
pub(crate) async fn keep_installed(client: &Client) {
    let guard = Mirror::new();
    let put_back = guard.after_each_change(async |found| {
        let installed = if found.is_empty() { install(client).await } else { Ok(()) };
        installed.inspect_err(|error| tracing::warn!("{error:#}; trying again")).is_ok()
    });
    let only_guard = |binding: ValidatingAdmissionPolicyBinding| {
        (binding.name_any() == objects::GRANTS).then_some(())
    };
    tokio::join!(guard.follow(Api::all(client.clone()), only_guard), put_back);
}
