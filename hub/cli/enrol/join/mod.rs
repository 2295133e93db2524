//! `towline join`: installs what the agent's chart installs, without Helm.

mod objects;
mod options;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::Value;
use towline_api::crd::CLUSTER;
use towline_api::object::split_api_version;
use towline_kube::api::{call, discover, found};
use towline_plan::join::check_cluster_name;
use towline_plan::model::is_label;
use towline_proto::Token;
use towline_server::tokens;

pub(crate) use self::options::Options;
use crate::arguments::ClusterFlags;
use crate::terminal::say;

pub(crate) async fn run(cluster: &ClusterFlags, mut options: Options) -> anyhow::Result<()> {
    let token: Token = options.token.parse()?;
    options.token = token.reveal();
    check_cluster_name(&options.cluster).map_err(anyhow::Error::msg)?;
    for name in options.confine.iter().chain([&options.namespace]) {
        ensure!(is_label(name), "{name:?} is not the name of a namespace");
    }
    if options.dry_run {
        say(serde_saphyr::to_string_multiple(&objects::all(&options)?)?.trim_end());
        return Ok(());
    }

    let client = cluster.connect().await?;
    towline_agent::check_version(&client).await?;
    if options.openshift.is_none() {
        options.openshift = Some(is_openshift(&client).await?);
    }
    options::keep_settings(&client, &mut options).await?;
    check_not_hub(&client, &token).await?;
    check_namespaces_exist(&client, &options.confine).await?;
    for object in &objects::all(&options)? {
        apply(&client, object).await?;
    }
    let Options { cluster, namespace, .. } = options;
    say(format_args!(
        "The agent is installed. {cluster} appears in `kubectl get clusters` on the hub once it has joined."
    ));
    say(format_args!("If it does not: kubectl -n {namespace} logs deploy/towline-agent"));
    Ok(())
}

async fn is_openshift(client: &Client) -> anyhow::Result<bool> {
    let served = call(client.list_api_groups()).await.context("listing the cluster's APIs")?;
    Ok(served.groups.iter().any(|group| group.name == "security.openshift.io"))
}

/// The user has just made a token, so the current context is often still the hub's.
async fn check_not_hub(client: &Client, token: &Token) -> anyhow::Result<()> {
    let cluster_kind = GroupVersionKind::gvk(CLUSTER.group, CLUSTER.version, CLUSTER.kind);
    if discover(client, &cluster_kind).await?.is_some() {
        let stored = tokens::list(client).await.unwrap_or_default();
        ensure!(
            stored.iter().all(|stored| stored.id != token.id),
            "this is the hub's own API server; give the member's --kubeconfig or --context"
        );
    }
    Ok(())
}

async fn check_namespaces_exist(client: &Client, names: &[String]) -> anyhow::Result<()> {
    let api = Api::<Namespace>::all(client.clone());
    for name in names {
        let exists = found(call(api.get_metadata(name)).await)?.is_some();
        ensure!(exists, "the member has no namespace {name}; a confined agent cannot create it");
    }
    Ok(())
}

async fn apply(client: &Client, object: &Value) -> anyhow::Result<()> {
    let metadata = &object["metadata"];
    let [api_version, kind, name] = [&object["apiVersion"], &object["kind"], &metadata["name"]]
        .map(|text| text.as_str().unwrap_or_default());
    let (group, version) = split_api_version(api_version);
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api: Api<DynamicObject> = match metadata["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let params = PatchParams::apply("towline-join").force();
    let applied = call(api.patch(name, &params, &Patch::Apply(object))).await;
    applied.map(drop).with_context(|| format!("installing the {kind} {name}"))
}
