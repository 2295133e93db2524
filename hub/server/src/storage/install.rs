//! Installs and upgrades the CRDs and admission policies, and creates the hub's namespaces.

use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::{Condition, await_condition};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use towline_api::{admission, crd, keys};
use towline_kube::api::{ApiError, call, found};

use crate::field_manager::{apply_params, patch_params, post_params};

const ESTABLISH_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) async fn install(client: &Client) -> anyhow::Result<()> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let (mut foreign, mut is_new) = (Vec::new(), true);
    let mut due = Vec::new();
    for kind in crd::ALL {
        let (name, wanted) = (kind.crd_name(), kind.crd());
        let stored = found(call(crds.get(&name)).await).context("reading the hub's CRDs")?;
        if !stored.as_ref().is_some_and(|stored| is_installed(stored, &wanted)) {
            due.push((name.clone(), wanted));
        }
        let Some(stored) = stored else { continue };
        is_new = false;
        match stored.annotations().get(keys::FORMAT) {
            None => foreign.push(name),
            Some(format) => ensure!(
                format.parse().is_ok_and(|format: u32| format <= crd::FORMAT_VERSION),
                "the CRD {name} has format {format:?}, from a newer Towline; upgrade this one"
            ),
        }
    }
    ensure!(
        foreign.is_empty(),
        "these CRDs were not installed by Towline, so it will not touch them: {}; give the hub an API server of its own",
        foreign.join(", ")
    );

    create_namespace(client, keys::SYSTEM_NAMESPACE)
        .await
        .context("creating the hub's namespace")?;
    if is_new {
        mark_as_labelled(client).await.context("marking the hub's namespace")?;
    }
    for (name, wanted) in &due {
        let applied = call(crds.patch(name, &apply_params(), &Patch::Apply(wanted))).await;
        applied.with_context(|| format!("installing {name}"))?;
    }
    for (name, _) in &due {
        let established = await_condition(crds.clone(), name, is_crd_established());
        let waiting = || format!("waiting for the CRD {name} to be established");
        let outcome = tokio::time::timeout(ESTABLISH_DEADLINE, established).await;
        outcome.with_context(waiting)?.with_context(waiting)?;
    }
    for object in admission::objects() {
        let kind = object["kind"].as_str().unwrap_or_default();
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind);
        let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
        let applied = call(api.patch(name, &apply_params(), &Patch::Apply(&object))).await;
        applied.with_context(|| format!("installing the {} {name}", kind.kind))?;
    }
    Ok(())
}

/// Applying a CRD that changes nothing still has the API server compile all its rules, which would be most
/// of a restart.
fn is_installed(stored: &CustomResourceDefinition, wanted: &Value) -> bool {
    CustomResourceDefinition::deserialize(wanted).is_ok_and(|wanted| {
        is_crd_established().matches_object(Some(stored))
            && stored.annotations().get(keys::FORMAT) == wanted.annotations().get(keys::FORMAT)
            && stored.spec.names == wanted.spec.names
            && stored.spec.versions == wanted.spec.versions
    })
}

/// Without this mark, the warden would take the RBAC templates that no policy has placed yet for the hub's own.
async fn mark_as_labelled(client: &Client) -> Result<(), ApiError> {
    let mark =
        Patch::Merge(json!({"metadata": {"annotations": {keys::HUB_ONLY_LABELLED: "true"}}}));
    let namespaces = Api::<Namespace>::all(client.clone());
    call(namespaces.patch(keys::SYSTEM_NAMESPACE, &patch_params(), &mark)).await.map(drop)
}

pub(crate) async fn create_namespace(client: &Client, name: &str) -> Result<(), ApiError> {
    let labels = Some([(keys::SYSTEM_LABEL.into(), "true".into())].into());
    let metadata = ObjectMeta { name: Some(name.into()), labels, ..Default::default() };
    let namespace = Namespace { metadata, ..Default::default() };
    match call(Api::all(client.clone()).create(&post_params(), &namespace)).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}
