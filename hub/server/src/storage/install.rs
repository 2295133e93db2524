//! Installs and upgrades the CRDs and admission policies, and creates the hub's namespaces.

use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::await_condition;
use kube::{Api, Client, ResourceExt};
use towline_api::{admission, crd, keys};
use towline_kube::api::{ApiError, call, found};

use crate::field_manager::{apply_params, post_params};

const ESTABLISH_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) async fn install(client: &Client) -> anyhow::Result<()> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let mut foreign = Vec::new();
    for name in crd::ALL.map(crd::Kind::crd_name) {
        let stored =
            found(call(crds.get_metadata(&name)).await).context("reading the hub's CRDs")?;
        let Some(stored) = stored else { continue };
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

    for kind in crd::ALL {
        let name = kind.crd_name();
        let applied = call(crds.patch(&name, &apply_params(), &Patch::Apply(kind.crd()))).await;
        applied.with_context(|| format!("installing {name}"))?;
    }
    for name in crd::ALL.map(crd::Kind::crd_name) {
        let established = await_condition(crds.clone(), &name, is_crd_established());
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
    create_namespace(client, keys::SYSTEM_NAMESPACE).await.context("creating the hub's namespace")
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
