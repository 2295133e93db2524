//! The kinds that the hub's API server serves, and reading users' templates of any of them.

use std::collections::{BTreeSet, HashSet};

use anyhow::Context;
use kube::api::{ApiResource, GroupVersionKind, ListParams, PartialObjectMeta};
use kube::{Api, Client};
use serde_json::Value;
use towline_api::object::{ObjectKey, ResourceIdentifier, split_api_version};
use towline_plan::template::Template;
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::discovery::{Discovered, discover_all};
use towline_runtime::raw::Raw;

use crate::objects::paged;

/// The preferred version of each comes first.
pub struct Kinds(Vec<Discovered>);

/// The namespace is dropped for a kind that has none.
pub fn key_of(kind: &Discovered, namespace: &str, name: &str) -> ObjectKey {
    ObjectKey::new(
        &kind.group_version,
        &kind.kind,
        if kind.namespaced { namespace } else { "" },
        name,
    )
}

impl Kinds {
    pub async fn discover(client: &Client) -> anyhow::Result<Self> {
        Ok(Self(discover_all(client).await.context("listing the hub's kinds")?.kinds))
    }

    /// A kind as kubectl takes it: its name, plural or short name, in any case, and optionally its
    /// group, or its version and group.
    pub fn find(&self, spelled: &str) -> anyhow::Result<&Discovered> {
        let lower = spelled.to_lowercase();
        let (name, suffix) = lower
            .split_once('.')
            .map_or((lower.as_str(), None), |(name, suffix)| (name, Some(suffix)));
        let is_meant = |served: &&Discovered| {
            let (group, version) = split_api_version(&served.group_version);
            let by_name = served.kind.eq_ignore_ascii_case(name)
                || served.resource == name
                || served.short_names.iter().any(|short| short == name);
            by_name
                && suffix
                    .is_none_or(|suffix| suffix == group || suffix == format!("{version}.{group}"))
        };
        self.0.iter().find(is_meant).with_context(|| {
            format!("the hub has no kind {spelled}; `kubectl api-resources` lists them")
        })
    }

    pub fn exactly(&self, api_version: &str, kind: &str) -> Option<&Discovered> {
        self.0.iter().find(|served| served.group_version == api_version && served.kind == kind)
    }

    pub(crate) fn versions_of<'a>(
        &'a self,
        key: &'a ObjectKey,
    ) -> impl Iterator<Item = &'a Discovered> {
        self.0
            .iter()
            .filter(|served| key.is(split_api_version(&served.group_version).0, &served.kind))
    }

    /// Those of these templates that have the labels.
    pub async fn labelled(
        &self,
        client: &Client,
        templates: &[ResourceIdentifier],
        selector: &str,
    ) -> anyhow::Result<HashSet<ObjectKey>> {
        let scopes: BTreeSet<_> = templates
            .iter()
            .map(|template| (template.api_version(), &template.kind, &template.namespace))
            .collect();
        let mut keys = HashSet::new();
        for (api_version, kind, namespace) in scopes {
            let Some(served) = self.exactly(&api_version, kind) else { continue };
            keys.extend(with_labels(client, served, namespace, selector).await?);
        }
        Ok(keys)
    }
}

pub async fn with_labels(
    client: &Client,
    served: &Discovered,
    namespace: &str,
    selector: &str,
) -> anyhow::Result<Vec<ObjectKey>> {
    let listed = paged(
        &api_of::<PartialObjectMeta<Raw>>(client, served, namespace),
        ListParams::default().labels(selector),
    )
    .await;
    let key = |object: PartialObjectMeta<Raw>| {
        key_of(
            served,
            &object.metadata.namespace.unwrap_or_default(),
            &object.metadata.name.unwrap_or_default(),
        )
    };
    Ok(listed
        .with_context(|| format!("listing {} by {selector}", served.resource))?
        .into_iter()
        .map(key)
        .collect())
}

/// An empty namespace means all of them.
pub(crate) fn api_of<K>(client: &Client, served: &Discovered, namespace: &str) -> Api<K>
where
    K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
{
    let (group, version) = split_api_version(&served.group_version);
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(group, version, &served.kind),
        &served.resource,
    );
    match served.namespaced && !namespace.is_empty() {
        true => Api::namespaced_with(client.clone(), namespace, &resource),
        false => Api::all_with(client.clone(), &resource),
    }
}

pub(crate) async fn object(
    client: &Client,
    served: &Discovered,
    key: &ObjectKey,
) -> Result<Option<Raw>, ApiError> {
    found(call(api_of::<Raw>(client, served, &key.namespace).get(&key.name)).await)
}

pub(crate) fn template(served: &Discovered, object: &Raw) -> Template {
    Template::listed(&served.group_version, &served.kind, object.to_value())
}

pub(crate) async fn templates(
    client: &Client,
    served: &Discovered,
    namespace: &str,
) -> Result<Vec<Template>, ApiError> {
    // Its CRD may have been deleted since it was discovered.
    let listed =
        found(paged(&api_of::<Raw>(client, served, namespace), ListParams::default()).await)?;
    Ok(listed.iter().flatten().map(|object| template(served, object)).collect())
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
