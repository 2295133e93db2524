//! What the warden stores as it starts.

mod labelling;
pub(crate) mod objects;
mod roles;

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use kube::{Api, Client, ResourceExt};

pub(crate) use self::roles::Roles;
use crate::dynamic::apply;
use crate::mirror::Mirror;

/// The roles come first, because one of them gives the warden the right to the rest.
pub(crate) async fn install(client: &Client, roles: &Roles) -> anyhow::Result<()> {
    roles.install(client).await?;
    labelling::label_earlier_objects(client).await?;
    for object in objects::fixed() {
        apply(client, &object).await?;
    }
    Ok(())
}

/// Installs again whenever the guard on RBAC is gone, as after a restore of an earlier store.
pub(crate) async fn keep_installed(client: &Client, roles: &Roles) {
    let guard = Mirror::new();
    let put_back = guard.after_each_change(async |found| {
        let installed = if found.is_empty() { install(client, roles).await } else { Ok(()) };
        installed.inspect_err(|error| tracing::warn!("{error:#}; trying again")).is_ok()
    });
    let only_guard = |binding: ValidatingAdmissionPolicyBinding| {
        (binding.name_any() == objects::GRANTS).then_some(())
    };
    tokio::join!(
        guard.follow(Api::all(client.clone()), only_guard),
        put_back,
        roles.keep_installed(client)
    );
}
