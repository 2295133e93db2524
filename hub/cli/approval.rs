//! `towline approve` and `deny`. They answer a cluster that asks to join, or a user who asks for access.

use kube::Client;

use crate::arguments::Namespace;
use crate::{access, enrol};

#[derive(clap::Args)]
#[group(id = "approval")]
pub(crate) struct Options {
    /// An AccessRequest as areq/NAME, or by its name with -n. Or a ClusterRequest's name, or its cluster's if only one waits
    request: String,
    #[command(flatten)]
    within: Namespace,
}

pub(crate) async fn answer(client: &Client, options: Options, approve: bool) -> anyhow::Result<()> {
    let Options { request, within } = &options;
    // A ClusterRequest has no namespace, so a bare name means one thing only.
    match access::request_named(request).or(within.namespace.as_ref().map(|_| request.as_str())) {
        Some(name) => access::answer(client, within.get(client), name, approve).await,
        None => enrol::approval::answer(client, request, approve).await,
    }
}
