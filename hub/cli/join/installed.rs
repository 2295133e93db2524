//! What an agent that is already installed was given.

use anyhow::{Context, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use towline_runtime::api::{call, found};

use super::Options;
use super::objects::NAME;

/// Fills in the settings that were not given again, so that a new token does not lift a confinement.
pub(super) async fn keep_settings(client: &Client, options: &mut Options) -> anyhow::Result<()> {
    let (namespace, reading) = (options.namespace.clone(), "reading the installed agent");
    let deployment =
        call(Api::<Deployment>::namespaced(client.clone(), &namespace).get(NAME)).await;
    let Some(deployment) = found(deployment).context(reading)? else { return Ok(()) };
    ensure!(
        !deployment.annotations().contains_key("meta.helm.sh/release-name"),
        "Helm installed the agent in {namespace}; give it the token with `helm upgrade --reuse-values --set-string token=...`"
    );
    let container =
        deployment.spec.and_then(|spec| spec.template.spec?.containers.into_iter().next());
    let Some(container) = container.filter(|_| !options.reset) else { return Ok(()) };
    let variable = |name: &str| {
        container.env.iter().flatten().find(|variable| variable.name == name)?.value.clone()
    };
    if options.confine.is_empty() {
        options.confine.extend(
            variable("TOWLINE_CONFINE").iter().flat_map(|list| list.split(',')).map(Into::into),
        );
    }
    options.server_name = options.server_name.take().or(variable("TOWLINE_SERVER_NAME"));
    options.no_proxy = options.no_proxy.take().or(variable("NO_PROXY"));
    options.image = options.image.take().or(container.image.clone());

    let secret = call(Api::<Secret>::namespaced(client.clone(), &namespace).get(NAME)).await;
    let proxy = found(secret).context(reading)?.and_then(|secret| secret.data?.remove("proxy"));
    options.proxy =
        options.proxy.take().or(proxy.and_then(|proxy| String::from_utf8(proxy.0).ok()));
    Ok(())
}
