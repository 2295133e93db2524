//! Kubernetes never finishes deleting a Namespace while an APIService does not answer, or while a kind's
//! preferred version needs a conversion webhook. Where a template is the cause, the warden finishes it.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams,
};
use kube::{Api, Client, ResourceExt};
use towline_api::object::split_api_version;
use towline_kube::api::{call, found};
use towline_kube::discovery::{Discovered, discover_all};

use super::conversion::Converted;
use crate::dynamic::api_of;
use crate::mirror::{Mirror, Objects};
use crate::own::is_hubs_own;

const FAILURES: [&str; 2] =
    ["NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure"];
const KUBERNETES: &str = "kubernetes";

pub(super) async fn run(client: &Client, converted: &Mirror<Converted>) {
    let stuck = Mirror::new();
    let finish_all = stuck.after_each_change(async |namespaces| {
        let Some(converted) = converted.read() else { return false };
        let mut is_finished = true;
        for ((_, name), namespace) in namespaces.iter() {
            is_finished &= finish(client, namespace, &converted).await.unwrap_or_else(|error| {
                tracing::warn!(name, "cannot finish deleting a Namespace; trying again: {error:#}");
                false
            });
        }
        is_finished
    });
    let only_stuck = |namespace| Some(namespace).filter(is_stuck);
    tokio::join!(stuck.follow(Api::all(client.clone()), only_stuck), finish_all);
}

fn is_stuck(namespace: &Namespace) -> bool {
    let mut finalizers = namespace.spec.iter().flat_map(|spec| spec.finalizers.iter().flatten());
    let mut conditions =
        namespace.status.iter().flat_map(|status| status.conditions.iter().flatten());
    namespace.metadata.deletion_timestamp.is_some()
        && finalizers.any(|finalizer| finalizer == KUBERNETES)
        && conditions
            .any(|found| FAILURES.contains(&found.type_.as_str()) && found.status == "True")
}

/// Returns false while the Namespace holds something.
async fn finish(
    client: &Client,
    namespace: &Namespace,
    converted: &Objects<Converted>,
) -> anyhow::Result<bool> {
    let name = namespace.name_any();
    let discovery = discover_all(client).await?;
    for stale in &discovery.stale {
        ensure!(is_template(client, stale).await?, "{stale} does not answer, and may hold objects");
    }
    let mut kinds = Vec::from_iter(namespaced_kinds(&discovery.kinds, converted));
    kinds.sort_by_key(|(_, is_converted)| !is_converted);
    let mut is_empty = true;
    for (kind, is_converted) in kinds {
        if !is_empty && !is_converted {
            break;
        }
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &name, &kind);
        match call(api.list_metadata(&ListParams::default().limit(1))).await {
            // Some kinds can only be created.
            Err(error) if error.code() == Some(405) => {}
            listed => {
                let listed = listed.with_context(|| format!("listing {}", kind.plural))?;
                let holds_some = !listed.items.is_empty();
                is_empty &= !holds_some;
                if holds_some && is_converted {
                    call(
                        api.delete_collection(&DeleteParams::background(), &ListParams::default()),
                    )
                    .await?;
                }
            }
        }
    }
    if is_empty {
        drop_finalizer(client, namespace.clone()).await?;
    }
    Ok(is_empty)
}

/// Whether the API of this group and version is a template's, behind which nothing is stored.
async fn is_template(client: &Client, api_version: &str) -> anyhow::Result<bool> {
    let (group, version) = split_api_version(api_version);
    let services = api_of(client, "apiregistration.k8s.io/v1", "APIService");
    let service = call(services.get(&format!("{version}.{group}"))).await?;
    Ok(!service.data["spec"]["service"].is_null() && !is_hubs_own(&service.metadata))
}

/// Each kind once, in a version that can be listed, and whether it converts by webhook.
fn namespaced_kinds(
    served: &[Discovered],
    converted: &Objects<Converted>,
) -> impl Iterator<Item = (ApiResource, bool)> {
    let mut seen = BTreeSet::new();
    served.iter().filter(|kind| kind.namespaced).filter_map(move |kind| {
        let (group, version) = split_api_version(&kind.group_version);
        let crd =
            converted.values().find(|crd| crd.group == group && crd.names.plural == kind.resource);
        let in_version = GroupVersionKind::gvk(
            group,
            crd.and_then(Converted::usable_version).unwrap_or(version),
            &kind.kind,
        );
        let resource = ApiResource::from_gvk_with_plural(&in_version, &kind.resource);
        seen.insert((group, &kind.resource)).then_some((resource, crd.is_some()))
    })
}

/// The resource version guards this, so a newer Namespace of the same name is safe.
async fn drop_finalizer(client: &Client, mut namespace: Namespace) -> anyhow::Result<()> {
    let name = namespace.name_any();
    if let Some(finalizers) = namespace.spec.as_mut().and_then(|spec| spec.finalizers.as_mut()) {
        finalizers.retain(|finalizer| finalizer != KUBERNETES);
    }
    let api = Api::<Namespace>::all(client.clone());
    found(
        call(api.replace_subresource("finalize", &name, &PostParams::default(), &namespace)).await,
    )?;
    tracing::info!(name, "finished deleting a Namespace that a template held up");
    Ok(())
}
