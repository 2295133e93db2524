//! Finds a cluster as kubectl does, and makes a client for it.
//!
//! Each file imports only those below it:
//!
//! - `export`: a kubeconfig of its own for one context's credential
//! - `renewal`: replaces the client when its credentials expire or are refused
//! - `oidc`: refreshes the token of an `auth-provider`
//! - `target`: the server, proxy and user that a context names
//! - `kubeconfig`: finds and merges the files
//! - `transport`: one client, with one set of credentials

mod export;
mod kubeconfig;
mod oidc;
mod renewal;
mod target;
mod transport;

use std::path::Path;

use anyhow::Context;
use kube::Client;

pub use self::export::Exported;
use self::kubeconfig::Files;
use self::oidc::Oidc;
use self::renewal::Renewing;
use self::target::{Target, config_of_pod};
use self::transport::Route;
use crate::proxy::ProxyVariables;
use crate::throttle;

const FINDING: &str = "finding a cluster (give --kubeconfig, or set KUBECONFIG)";

/// Reads the given file, or else those in `KUBECONFIG`, or else `~/.kube/config`. Only if there is
/// none of these does it use the pod's own service account.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Client> {
    let (route, oidc) = find(kubeconfig, context).with_context(|| match kubeconfig {
        Some(path) => format!("reading the kubeconfig {}", path.display()),
        None => FINDING.into(),
    })?;
    let namespace = route.config.default_namespace.clone();
    let renewing =
        Renewing::start(route, oidc).await.context("setting up the Kubernetes client")?;
    let service = tower::service_fn(move |request| {
        let renewing = renewing.clone();
        throttle::send(request, move |request| renewing.clone().send(request))
    });
    Ok(Client::new(service, namespace))
}

fn find(given: Option<&Path>, context: Option<&str>) -> anyhow::Result<(Route, Option<Oidc>)> {
    let files = Files::find(given);
    let Some(kubeconfig) = files.read()? else {
        return Ok((Route { config: config_of_pod(context)?, proxy: None }, None));
    };
    let proxies = ProxyVariables::read();
    let Target { mut route, user } = Target::of(&kubeconfig, context, &proxies)?;
    let provider = route.config.auth_info.auth_provider.take_if(|provider| provider.name == "oidc");
    Ok((route, provider.map(|provider| Oidc::new(provider.config, user, files, proxies))))
}
