//! The server, proxy and user that a kubeconfig's context names.
//!
//! kube's own loader is of no use here. It reads the proxy variables itself, fails on values that
//! kubectl accepts, and lets `NO_PROXY` overrule a `proxy-url`.

use anyhow::{Context, anyhow, ensure};
use http::Uri;
use kube::Config;
use kube::config::KubeconfigError::{
    CurrentContextNotSet, LoadClusterOfContext, LoadContext, MissingClusterUrl,
};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig};

use super::kubeconfig::brief;
use super::transport::{Route, certificates};
use crate::proxy::{Proxy, ProxyVariables};

/// For when there is no kubeconfig.
pub(super) fn config_of_pod(context: Option<&str>) -> anyhow::Result<Config> {
    ensure!(context.is_none(), "there is no kubeconfig to hold that context");
    Config::incluster()
        .map_err(|error| anyhow!("there is no kubeconfig, and no pod's service account ({error})"))
}

pub(super) struct Target {
    pub(super) route: Route,
    /// The user's name in the kubeconfig.
    pub(super) user: String,
}

impl Target {
    pub(super) fn of(
        kubeconfig: &Kubeconfig,
        context: Option<&str>,
        proxies: &ProxyVariables,
    ) -> anyhow::Result<Self> {
        let (_, context, cluster) = context_named(kubeconfig, context)?;
        let user = context.user.clone().unwrap_or_default();

        let mut config = config(cluster, user_named(kubeconfig, &user).unwrap_or_default())?;
        if let Some(namespace) = set(&context.namespace) {
            config.default_namespace = namespace.into();
        }
        let proxy = match set(&cluster.proxy_url) {
            Some(url) => Some(Proxy::parse(url, "proxy-url")?),
            None => proxies.choose_as_kubectl(&config.cluster_url)?,
        };
        Ok(Self { route: Route { config, proxy }, user })
    }
}

/// The given context, or else the current one, with its name and its cluster.
pub(super) fn context_named<'a>(
    kubeconfig: &'a Kubeconfig,
    context: Option<&'a str>,
) -> anyhow::Result<(&'a str, &'a kube::config::Context, &'a Cluster)> {
    let name = context.or(kubeconfig.current_context.as_deref()).ok_or(CurrentContextNotSet)?;
    let context = kubeconfig.contexts.iter().find(|named| named.name == name);
    let context = context.and_then(|named| named.context.as_ref());
    let context = context.ok_or_else(|| LoadContext(name.into()))?;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster);
    let cluster = cluster.and_then(|named| named.cluster.as_ref());
    let cluster = cluster.ok_or_else(|| LoadClusterOfContext(context.cluster.clone()))?;
    Ok((name, context, cluster))
}

pub(super) fn user_named(kubeconfig: &Kubeconfig, name: &str) -> Option<AuthInfo> {
    kubeconfig.auth_infos.iter().find(|named| named.name == name)?.auth_info.clone()
}

/// To kubectl, an empty field is one that is not set.
fn set(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

fn config(cluster: &Cluster, mut user: AuthInfo) -> anyhow::Result<Config> {
    // This reads the CA, from its field or its file.
    let loaded = ExecAuthCluster::try_from(cluster).map_err(brief)?;
    let ca = loaded.certificate_authority_data.as_deref().filter(|pem| !pem.is_empty());
    let is_insecure = cluster.insecure_skip_tls_verify.unwrap_or(false);
    let has_certificate =
        user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let server = set(&cluster.server).ok_or(MissingClusterUrl)?;

    let mut config = Config::new(url(server, ca.is_some() || is_insecure || has_certificate)?);
    config.root_cert = ca.map(certificates).transpose().context("reading the cluster's CA")?;
    config.accept_invalid_certs = is_insecure;
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.tls_server_name = set(&cluster.tls_server_name).map(Into::into);
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    config.auth_info = user;
    Ok(config)
}

fn url(server: &str, has_tls_settings: bool) -> anyhow::Result<Uri> {
    let scheme = match (server.contains("://"), has_tls_settings) {
        (true, _) => "",
        (false, true) => "https://",
        (false, false) => "http://",
    };
    let url: Uri = format!("{scheme}{server}").parse().context("reading the cluster's server")?;
    let is_http = matches!(url.scheme_str(), Some("http" | "https"));
    ensure!(is_http, "the cluster's server must begin with https:// or http://");
    Ok(url)
}
