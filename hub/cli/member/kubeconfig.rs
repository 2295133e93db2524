//! `towline kubeconfig`: prints a kubeconfig that reaches a member through the hub.

use anyhow::{Context, bail};
use towline_api::crd;
use towline_client::api;
use towline_client::member::{Member, proxy_path};
use towline_kube::api::call;

use crate::arguments::ClusterFlags;
use crate::terminal::{Format, Output, warn};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The member
    cluster: String,
    /// The namespace of its context (default: that of the hub's context)
    #[arg(long, short)]
    namespace: Option<String>,
}

pub(crate) async fn run(flags: &ClusterFlags, options: Options) -> anyhow::Result<()> {
    let Options { cluster, namespace } = options;
    let path = proxy_path(&cluster)?;
    let mut exported = flags.export().context("reading the kubeconfig")?;
    // A pipe can be read only once.
    if !flags.is_pipe() {
        check(flags, &cluster).await?;
        // The check may have used up the refresh token, and stored the next.
        exported = flags.export().context("reading the kubeconfig")?;
    }
    if exported.has_refresh_token() {
        warn(
            "this copies a refresh token, which may be good only once. To share it instead, list this file after the hub's in KUBECONFIG",
        );
    }
    let namespace = namespace.filter(|name| !name.is_empty());
    let kubeconfig = exported.under(&path, &cluster, namespace.as_deref());
    Output { output: Format::Yaml }.show(&kubeconfig, |_, _| {}).map(drop)
}

/// Only a cluster that is known not to exist is an error. Access may be granted later, and a silent
/// cluster may come back.
async fn check(flags: &ClusterFlags, cluster: &str) -> anyhow::Result<()> {
    let hub = flags.connect().await?;
    let (clusters, member) = (api(&hub, &crd::CLUSTER, ""), Member::new(&hub, cluster)?);
    match tokio::join!(call(clusters.get(cluster)), member.check()) {
        (_, Ok(())) => {}
        (Err(error), _) if error.is_not_found() => {
            bail!("there is no cluster {cluster:?}; `kubectl get clusters` lists them")
        }
        (Err(_), Err(error)) if error.code() == Some(501) => bail!("{cluster}: {error}"),
        (_, Err(error)) => warn(format_args!("{cluster} cannot be reached with it now: {error}")),
    }
    Ok(())
}
