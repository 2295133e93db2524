//! Finds the objects that a user named, as kubectl would.

use anyhow::{Context, ensure};
use kube::Client;
use serde::de::DeserializeOwned;
use towline_api::binding::Binding;
use towline_api::crd;
use towline_api::object::{Object, ObjectKey};
use towline_api::work::Work;
use towline_client::{self as hub, Kinds, is_any_of, key_of};
use towline_kube::discovery::Discovered;

/// Reads `KIND/NAME...`, `KIND NAME...`, or `KIND,KIND...`. A kind that stands alone has no name.
pub(crate) fn parse<'a>(
    kinds: &'a Kinds,
    words: &'a [String],
) -> anyhow::Result<Vec<(&'a Discovered, Option<&'a str>)>> {
    let find = |kind: &str, name: Option<&'a str>| {
        ensure!(
            !kind.is_empty() && name.is_none_or(|name| !name.is_empty() && !name.contains('/')),
            "cannot tell what {} names; write KIND/NAME or KIND NAME, and give the namespace with -n",
            words.join(" ")
        );
        Ok((kinds.find(kind)?, name))
    };
    match words {
        [list] if !list.contains('/') => list.split(',').map(|kind| find(kind, None)).collect(),
        [kind, names @ ..] if !kind.contains('/') => {
            names.iter().map(|name| find(kind, Some(name))).collect()
        }
        _ => {
            let pairs = words.iter().map(|word| word.split_once('/').unwrap_or(("", word)));
            pairs.map(|(kind, name)| find(kind, Some(name))).collect()
        }
    }
}

/// The error for an object that the hub does not have.
pub(crate) fn missing(key: &ObjectKey) -> String {
    match key.namespace.as_str() {
        "" => format!("the hub has no {} {}; check the name", key.kind, key.name),
        namespace => format!(
            "the hub has no {} {} in the namespace {namespace}; check the name, or give another with -n",
            key.kind, key.name
        ),
    }
}

/// Returns the key of the named object. A binding or a Work stands for its template.
pub(crate) async fn resolve(
    client: &Client,
    kind: &Discovered,
    namespace: &str,
    name: &str,
) -> anyhow::Result<ObjectKey> {
    ensure!(
        !kind.namespaced || !namespace.is_empty(),
        "a {} is not named across all namespaces; give its own with -n",
        kind.kind
    );
    let key = key_of(kind, namespace, name);
    if is_any_of(&key, &[&crd::RESOURCE_BINDING, &crd::CLUSTER_RESOURCE_BINDING]) {
        let binding: Binding = get(client, hub::binding_kind(&key.namespace), &key).await?;
        Ok(binding.key())
    } else if is_any_of(&key, &[&crd::WORK]) {
        let work: Work = get(client, &crd::WORK, &key).await?;
        Ok(work.key().clone())
    } else {
        Ok(key)
    }
}

/// Reads a named object of one of Towline's kinds, which must exist.
pub(crate) async fn get<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    client: &Client,
    kind: &crd::Kind,
    key: &ObjectKey,
) -> anyhow::Result<Object<Spec, Status>> {
    hub::get(client, kind, &key.namespace, &key.name).await?.with_context(|| missing(key))
}
