//! A store that a hub without a warden wrote has no label on what is meant for the hub. There, whatever
//! no policy has placed gets the label, once, so that it goes on acting.

use anyhow::Context;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ListParams, ObjectMeta, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use towline_api::crd;
use towline_api::keys::{FINALIZER, HUB_ONLY, HUB_ONLY_LABELLED, SYSTEM_NAMESPACE};
use towline_kube::api::{call, found};

use crate::dynamic::{api_of, resource_of};
use crate::own::{is_hubs_own, label, patch_params};

const KINDS: [(&str, &str); 6] = [
    ("rbac.authorization.k8s.io/v1", "Role"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding"),
];

pub(super) async fn label_earlier_objects(client: &Client) -> anyhow::Result<()> {
    // A hub marks a new store before it installs its CRDs, so they are read in the other order.
    let crds = api_of(client, "apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let installed = found(call(crds.get_metadata(&crd::WORK.crd_name())).await);
    if installed.context("reading the hub's CRDs")?.is_none() {
        return Ok(());
    }
    let namespaces = Api::<Namespace>::all(client.clone());
    let system =
        call(namespaces.get(SYSTEM_NAMESPACE)).await.context("reading the hub's namespace")?;
    if system.annotations().contains_key(HUB_ONLY_LABELLED) {
        return Ok(());
    }
    for (api_version, kind) in KINDS {
        label_kind(client, api_version, kind)
            .await
            .with_context(|| format!("labelling each {kind}"))?;
    }
    let mark = Patch::Merge(json!({"metadata": {"annotations": {HUB_ONLY_LABELLED: "true"}}}));
    let marked = call(namespaces.patch(SYSTEM_NAMESPACE, &patch_params(), &mark)).await;
    marked.map(drop).context("marking the hub's namespace")
}

async fn label_kind(client: &Client, api_version: &str, kind: &str) -> anyhow::Result<()> {
    let api = api_of(client, api_version, kind);
    for object in call(api.list_metadata(&ListParams::default())).await?.items {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        if is_hubs_own(&object.metadata) {
            continue;
        }
        if is_template(&object.metadata) {
            tracing::warn!(
                kind,
                namespace,
                name,
                "this is a template, and stops acting on the hub"
            );
            continue;
        }
        let metadata =
            json!({"labels": {HUB_ONLY: "true"}, "resourceVersion": object.resource_version()});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let api = match namespace.as_str() {
            "" => api.clone(),
            namespace => {
                Api::namespaced_with(client.clone(), namespace, &resource_of(api_version, kind))
            }
        };
        call(api.patch(&name, &patch_params(), &patch)).await?;
        tracing::info!(
            kind,
            namespace,
            name,
            "no policy has placed this, so it is labelled {HUB_ONLY}"
        );
    }
    Ok(())
}

/// It is placed, or its user has said so with the label.
fn is_template(metadata: &ObjectMeta) -> bool {
    metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
        || label(metadata, HUB_ONLY).is_some()
}
