//! Finding the objects that a user named, as kubectl would.

use std::ffi::OsString;

use anyhow::{Context, bail};
use kube::Client;
use towline_api::binding::Binding;
use towline_api::crd::{self, Kind};
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::work::Work;
use towline_reader::{Kinds, key_of};
use towline_runtime::discovery::Discovered;

use crate::hub;

#[derive(clap::Args)]
pub(crate) struct Namespace {
    /// The namespace (default: the kubeconfig's)
    #[arg(long, short)]
    pub(crate) namespace: Option<String>,
}

impl Namespace {
    pub(crate) fn get<'a>(&'a self, client: &'a Client) -> &'a str {
        self.namespace
            .as_deref()
            .filter(|name| !name.is_empty())
            .unwrap_or(client.default_namespace())
    }
}

#[derive(clap::Args)]
pub(crate) struct Scope {
    #[command(flatten)]
    within: Namespace,
    /// All namespaces, and the templates that have none
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Only templates with these labels
    #[arg(long, short = 'l')]
    pub(crate) selector: Option<String>,
}

impl Scope {
    /// Empty for all of them.
    pub(crate) fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        if self.all_namespaces { "" } else { self.within.get(client) }
    }

    /// The user named no namespace, and may not know that others are left out.
    pub(crate) fn is_implied(&self) -> bool {
        !self.all_namespaces && self.within.namespace.is_none()
    }

    /// Drops the items whose template lacks the labels.
    pub(crate) async fn narrow<T>(
        &self,
        client: &Client,
        items: &mut Vec<T>,
        template: impl Fn(&T) -> ResourceIdentifier,
    ) -> anyhow::Result<()> {
        if let Some(selector) = self.selector.as_deref().filter(|_| !items.is_empty()) {
            let templates: Vec<_> = items.iter().map(&template).collect();
            let labelled =
                Kinds::discover(client).await?.labelled(client, &templates, selector).await?;
            items.retain(|item| labelled.contains(&template(item).key()));
        }
        Ok(())
    }
}

/// `KIND/NAME...`, `KIND NAME...`, or a kind alone.
pub(crate) fn parse<'a>(
    kinds: &'a Kinds,
    words: &'a [String],
) -> anyhow::Result<Vec<(&'a Discovered, Option<&'a str>)>> {
    let pairs: Vec<_> = match words {
        [kind] if !kind.contains('/') => kind.split(',').map(|kind| (kind, None)).collect(),
        [kind, names @ ..] if !kind.contains('/') => {
            names.iter().map(|name| (kind.as_str(), Some(name.as_str()))).collect()
        }
        _ => words
            .iter()
            .map(|word| {
                word.split_once('/')
                    .map_or(("", Some(word.as_str())), |(kind, name)| (kind, Some(name)))
            })
            .collect(),
    };
    let find = |(kind, name): (&str, Option<&'a str>)| {
        if kind.is_empty() || name.is_some_and(|name| name.is_empty() || name.contains('/')) {
            bail!(
                "cannot tell what {} names; write KIND/NAME or KIND NAME, and give the namespace with -n",
                words.join(" ")
            );
        }
        Ok((kinds.find(kind)?, name))
    };
    pairs.into_iter().map(find).collect()
}

pub(crate) fn is(key: &ObjectKey, kinds: &[&Kind]) -> bool {
    kinds.iter().any(|kind| key.is(kind.group, kind.kind))
}

pub(crate) fn missing(key: &ObjectKey) -> String {
    match key.namespace.as_str() {
        "" => format!("the hub has no {} {}; check the name", key.kind, key.name),
        namespace => format!(
            "the hub has no {} {} in the namespace {namespace}; check the name, or give another with -n",
            key.kind, key.name
        ),
    }
}

/// A binding or a Work stands for its template.
pub(crate) async fn resolve(
    client: &Client,
    kind: &Discovered,
    namespace: &str,
    name: &str,
) -> anyhow::Result<ObjectKey> {
    let key = key_of(kind, namespace, name);
    if kind.namespaced && namespace.is_empty() {
        bail!("a {} is not named across all namespaces; give its own with -n", kind.kind);
    } else if is(&key, &[&crd::RESOURCE_BINDING, &crd::CLUSTER_RESOURCE_BINDING]) {
        let binding: Option<Binding> =
            hub::get(client, hub::binding_kind(&key.namespace), &key.namespace, name).await?;
        Ok(binding.with_context(|| missing(&key))?.key())
    } else if is(&key, &[&crd::WORK]) {
        let work: Option<Work> = hub::get(client, &crd::WORK, namespace, name).await?;
        Ok(work.with_context(|| missing(&key))?.key().clone())
    } else {
        Ok(key)
    }
}

/// kubectl also takes `-n` before the command. Here it belongs to the command, so it is moved behind.
pub(crate) fn namespace_last(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut rest = arguments.into_iter().peekable();
    let (mut front, mut moved) = (Vec::from_iter(rest.next()), Vec::new());
    while let Some(flag) = rest.next_if(|argument| argument.as_encoded_bytes().starts_with(b"-")) {
        let text = flag.to_string_lossy().into_owned();
        let has_value = ["-n", "--namespace", "--kubeconfig", "--context", "--log-format"]
            .contains(&text.as_str());
        let side = if text.starts_with("-n") || text.starts_with("--namespace") {
            &mut moved
        } else {
            &mut front
        };
        side.push(flag);
        side.extend(rest.next_if(|_| has_value));
    }
    front.into_iter().chain(rest).chain(moved).collect()
}
