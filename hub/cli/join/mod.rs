//! `towline join`: what the agent's chart installs, without Helm.

mod installed;
mod objects;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::Value;
use towline_agent::Address;
use towline_api::crd::CLUSTER;
use towline_api::object::split_api_version;
use towline_plan::join::check_cluster_name;
use towline_plan::names::is_label;
use towline_proto::Token;
use towline_runtime::api::{call, found};

use crate::{ClusterFlags, say};

/// Where a release has published its images and charts.
pub(crate) const REGISTRY: Option<&str> = match option_env!("TOWLINE_REGISTRY") {
    Some(registry) if !registry.is_empty() => Some(registry),
    _ => None,
};

#[derive(clap::Args)]
#[group(id = "join")]
pub(crate) struct Options {
    /// The hub's gateway. Several, with commas between, are tried in turn
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',')]
    hub: Vec<Address>,
    /// From `towline token create`
    #[arg(long, env = "TOWLINE_TOKEN", hide_env_values = true)]
    token: String,
    /// This cluster's name in the fleet
    #[arg(long, value_name = "NAME")]
    cluster: String,
    /// The namespace to install the agent in
    #[arg(short, long, default_value = "towline-system", value_name = "NAME")]
    namespace: String,
    /// Place objects only in these namespaces, which must exist, and nothing that is cluster-wide
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',')]
    confine: Vec<String>,
    /// The name to ask for in the TLS handshake, if a gateway routes by it
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// The agent's HTTPS_PROXY
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// The agent's NO_PROXY
    #[arg(long, value_name = "HOSTS")]
    no_proxy: Option<String>,
    /// The agent's image (default: this version's)
    #[arg(long)]
    image: Option<String>,
    /// Do not keep an installed agent's confinement, proxy, server name and image
    #[arg(long)]
    reset: bool,
    /// Print the objects, token included, and install nothing
    #[arg(long)]
    dry_run: bool,
}

fn default_image() -> String {
    let registry = REGISTRY.map(|registry| format!("{registry}/")).unwrap_or_default();
    format!("{registry}towline-agent:{}", env!("CARGO_PKG_VERSION"))
}

pub(crate) async fn run(cluster: &ClusterFlags, mut options: Options) -> anyhow::Result<()> {
    options.token = options.token.parse::<Token>()?.reveal();
    check_cluster_name(&options.cluster).map_err(anyhow::Error::msg)?;
    for name in options.confine.iter().chain([&options.namespace]) {
        ensure!(is_label(name), "{name:?} is not the name of a namespace");
    }
    if options.dry_run {
        say(serde_saphyr::to_string_multiple(&objects::all(&options))?.trim_end());
        return Ok(());
    }

    let client = cluster.connect().await?;
    installed::keep_settings(&client, &mut options).await?;
    check_member(&client, &options).await?;
    for object in &objects::all(&options) {
        apply(&client, object).await?;
    }
    let Options { cluster, namespace, .. } = options;
    say(format_args!(
        "The agent is installed. {cluster} appears in `kubectl get clusters` on the hub once it has joined."
    ));
    say(format_args!("If it does not: kubectl -n {namespace} logs deploy/towline-agent"));
    Ok(())
}

async fn check_member(client: &Client, options: &Options) -> anyhow::Result<()> {
    // A token has just been made, so the current context is often still the hub's.
    let token = options.token.parse::<Token>()?;
    let is_hub = towline_runtime::api::discover(
        client,
        &GroupVersionKind::gvk(CLUSTER.group, CLUSTER.version, CLUSTER.kind),
    )
    .await?
    .is_some();
    ensure!(
        !is_hub
            || !towline_server::tokens::list(client)
                .await
                .unwrap_or_default()
                .iter()
                .any(|stored| stored.id == token.id),
        "this is the hub's own API server; give the member's --kubeconfig or --context"
    );
    for name in &options.confine {
        let namespace =
            found(call(Api::<Namespace>::all(client.clone()).get_metadata(name)).await)?;
        namespace.with_context(|| {
            format!("the member has no namespace {name}; a confined agent cannot create it")
        })?;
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
    let applied =
        call(api.patch(name, &PatchParams::apply("towline-join").force(), &Patch::Apply(object)))
            .await;
    applied.map(drop).with_context(|| format!("installing the {kind} {name}"))
}
