//! The settings of `towline join`: its flags, and what it keeps of an installed agent's.

use anyhow::{Context, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use towline_agent::Address;
use towline_kube::api::{call, found};

pub(super) const NAME: &str = "towline-agent";

#[derive(clap::Args)]
#[group(id = "join")]
pub(crate) struct Options {
    /// The hub's gateway. Several, with commas between, are tried in turn
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',')]
    pub(super) hub: Vec<Address>,
    /// From `towline token create`
    #[arg(long, env = "TOWLINE_TOKEN", hide_env_values = true)]
    pub(super) token: String,
    /// This cluster's name in the fleet
    #[arg(long, value_name = "NAME")]
    pub(super) cluster: String,
    /// The namespace to install the agent in
    #[arg(short, long, default_value = "towline-system", value_name = "NAME")]
    pub(super) namespace: String,
    /// Place objects only in these namespaces, which must exist, and nothing that is cluster-wide
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',')]
    pub(super) confine: Vec<String>,
    /// Let users of the hub reach this cluster's API server (default: true). It is always off with --confine
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tunnel: Option<bool>,
    /// The name to ask for in the TLS handshake, if a gateway routes by it
    #[arg(long, value_name = "NAME")]
    pub(super) server_name: Option<String>,
    /// The agent's HTTPS_PROXY
    #[arg(long, value_name = "URL")]
    pub(super) proxy: Option<String>,
    /// The agent's NO_PROXY
    #[arg(long, value_name = "HOSTS")]
    pub(super) no_proxy: Option<String>,
    /// The agent's image (default: this version's)
    #[arg(long)]
    pub(super) image: Option<String>,
    /// Leave the user and group ids to OpenShift (default: if the cluster serves security.openshift.io)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) openshift: Option<bool>,
    /// Do not keep an installed agent's confinement, tunnel, proxy, server name and image
    #[arg(long)]
    pub(super) reset: bool,
    /// Print the objects, token included, and install nothing
    #[arg(long)]
    pub(super) dry_run: bool,
}

impl Options {
    /// The right to impersonate would undo a confinement.
    pub(super) fn has_tunnel(&self) -> bool {
        self.tunnel != Some(false) && self.confine.is_empty()
    }
}

/// Fills in the settings that were not given again, so that a new token does not lift a confinement.
pub(super) async fn keep_settings(client: &Client, options: &mut Options) -> anyhow::Result<()> {
    const READING: &str = "reading the installed agent";
    let namespace = &options.namespace;
    let deployment = call(Api::<Deployment>::namespaced(client.clone(), namespace).get(NAME)).await;
    let Some(deployment) = found(deployment).context(READING)? else { return Ok(()) };
    ensure!(
        !deployment.annotations().contains_key("meta.helm.sh/release-name"),
        "Helm installed the agent in {namespace}; give it the token with `helm upgrade --reuse-values --set-string token=...`"
    );
    if options.reset {
        return Ok(());
    }
    let pod = deployment.spec.and_then(|spec| spec.template.spec).unwrap_or_default();
    let Some(container) = pod.containers.first() else { return Ok(()) };
    let variable = |name: &str| {
        container.env.iter().flatten().find(|variable| variable.name == name)?.value.clone()
    };
    if options.confine.is_empty()
        && let Some(list) = variable("TOWLINE_CONFINE")
    {
        options.confine = list.split(',').map(Into::into).collect();
    }
    options.tunnel = options.tunnel.or(variable("TOWLINE_TUNNEL").map(|value| value == "true"));
    options.server_name = options.server_name.take().or(variable("TOWLINE_SERVER_NAME"));
    options.no_proxy = options.no_proxy.take().or(variable("NO_PROXY"));
    options.image = options.image.take().or(container.image.clone());

    let secret = call(Api::<Secret>::namespaced(client.clone(), namespace).get(NAME)).await;
    let proxy = found(secret).context(READING)?.and_then(|secret| secret.data?.remove("proxy"));
    let proxy = proxy.and_then(|proxy| String::from_utf8(proxy.0).ok());
    options.proxy = options.proxy.take().or(proxy);
    Ok(())
}
