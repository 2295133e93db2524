//! `towline wait`: waits until templates, or all that a policy places, are Ready.

mod policy;
mod template;
mod terms;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::Client;
use tokio::time::Instant;
use towline_api::crd;
use towline_api::object::ObjectKey;
use towline_client::files::{self, Subfolders};
use towline_client::{self as hub, Reader, is_any_of, key_of};

use self::terms::Terms;
use crate::arguments::{Scope, objects};
use crate::terminal::Output;
use crate::terminal::phrases::warn_if_hub_is_stopped;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Templates, as KIND/NAME or KIND NAME, or a kind with -l or --all. A policy (pp/NAME or cpp/NAME) stands for all that it places
    #[arg(value_name = "KIND/NAME", required_unless_present = "filename")]
    objects: Vec<String>,
    /// The templates in a file or folder, apart from Namespaces
    #[arg(long, short, value_name = "FILE", conflicts_with_all = ["objects", "selector"])]
    filename: Vec<PathBuf>,
    /// All templates of the kind
    #[arg(long, conflicts_with = "filename")]
    all: bool,
    /// For a policy: wait only until its deleted templates have left every cluster
    #[arg(long)]
    removals: bool,
    #[command(flatten)]
    scope: Scope,
    /// How long to wait in all. 0s looks once
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let terms = Terms {
        began: Instant::now(),
        timeout: options.timeout,
        only_removals: options.removals,
        output: options.output,
    };
    let reader = Reader::new(client.clone()).await?;
    for key in select(&reader, &options).await? {
        if is_policy(&key) {
            policy::wait(client, &key, terms).await?;
        } else {
            template::wait(&reader, &key, terms).await?;
        }
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}

fn is_policy(key: &ObjectKey) -> bool {
    is_any_of(key, &[&crd::PROPAGATION_POLICY, &crd::CLUSTER_PROPAGATION_POLICY])
}

async fn select(reader: &Reader, options: &Options) -> anyhow::Result<Vec<ObjectKey>> {
    let client = &reader.client;
    let namespace = options.scope.namespace(client);
    let selector = options.scope.selector.as_deref().or(options.all.then_some(""));
    let mut keys = Vec::new();
    for (kind, name) in objects::parse(&reader.kinds, &options.objects)? {
        match (name, selector) {
            (Some(name), None) => keys.push(objects::resolve(client, kind, namespace, name).await?),
            (None, Some(labels)) => {
                keys.extend(hub::with_labels(client, kind, namespace, labels).await?)
            }
            _ => bail!("name templates as KIND/NAME, or give a kind and -l or --all"),
        }
    }
    if !options.filename.is_empty() {
        for document in files::read(&options.filename, Subfolders::Skip)? {
            let kind = document.kind();
            let version = document.api_version();
            let served = reader.kinds.get(version, kind).with_context(|| {
                let location = &document.location;
                format!("{location}: the hub does not serve {kind} in {version}; check the file")
            })?;
            let stated = document.namespace();
            let namespace = if stated.is_empty() { namespace } else { stated };
            keys.push(key_of(served, namespace, document.name()));
        }
        keys.retain(|key| !key.is_namespace() && !is_any_of(key, &crd::ALL));
    }
    ensure!(!keys.is_empty(), "that selects no template; check -l, -f and -n");
    ensure!(
        !options.removals || keys.iter().all(is_policy),
        "--removals takes a policy, as pp/NAME or cpp/NAME"
    );
    if let Some(own) = keys.iter().find(|key| is_any_of(key, &crd::ALL) && !is_policy(key)) {
        bail!("{own} is no template; use `kubectl wait --for=condition=Ready` for it");
    }
    Ok(keys)
}
