//! `towline explain`: reads the named template, policy or cluster, and prints its explanation.

mod text;

use anyhow::{Context, bail};
use kube::Client;
use towline_api::crd;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_client::{Reader, View, is_any_of};
use towline_explain::explain::{explain, explain_cluster, explain_override, explain_policy};

pub(super) use self::text::write_template;
use self::text::{write_cluster, write_policy};
use crate::arguments::Namespace;
use crate::arguments::objects::{self, missing};
use crate::terminal::phrases::warn_if_hub_is_stopped;
use crate::terminal::{Output, warn};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A template, a policy or a cluster, as KIND/NAME or KIND NAME
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    object: Vec<String>,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let reader = Reader::new(client.clone()).await?;
    let [(kind, Some(name))] = objects::parse(&reader.kinds, &options.object)?[..] else {
        bail!("name one object, as KIND/NAME; `towline status` lists them");
    };
    let key = objects::resolve(client, kind, options.within.get(client), name).await?;
    let among =
        |kinds: &[&'static crd::Kind]| kinds.iter().copied().find(|kind| is_any_of(&key, &[kind]));
    if let Some(kind) = among(&[&crd::CLUSTER]) {
        let view = View::new(client, options.within.get(client));
        let cluster = view.get(kind, &key.name).await?.with_context(|| missing(&key))?;
        let snapshot = reader.for_cluster(options.within.get(client)).await?;
        options.output.show(&explain_cluster(&snapshot, &cluster), write_cluster)?;
    } else if let Some(kind) = among(&[&crd::PROPAGATION_POLICY, &crd::CLUSTER_PROPAGATION_POLICY])
    {
        let policy: Policy = objects::get(client, kind, &key).await?;
        let snapshot = reader.for_policy(&key.namespace, &policy.spec.resource_selectors).await?;
        options.output.show(&explain_policy(&snapshot, &policy), write_policy)?;
        snapshot.view_failure.iter().for_each(warn);
    } else if let Some(kind) = among(&[&crd::OVERRIDE_POLICY, &crd::CLUSTER_OVERRIDE_POLICY]) {
        let policy: OverridePolicy = objects::get(client, kind, &key).await?;
        let snapshot = reader.for_policy(&key.namespace, &policy.spec.resource_selectors).await?;
        options.output.show(&explain_override(&snapshot, &policy), write_policy)?;
        snapshot.view_failure.iter().for_each(warn);
    } else {
        let snapshot = reader.for_template(&key).await?;
        let explanation = explain(&snapshot, &key).with_context(|| missing(&key))?;
        options.output.show(&explanation, write_template)?;
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}
