//! The kinds that the hub's API server serves, and reading users' templates of any of them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Context;
use kube::api::{ApiResource, GroupVersionKind, ListParams, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use towline_api::binding::Binding;
use towline_api::crd::Kind;
use towline_api::object::{ObjectKey, ResourceIdentifier, split_api_version};
use towline_api::selectors::ResourceSelector;
use towline_kinds::interpreter;
use towline_kube::api::{ApiError, call, found};
use towline_kube::discovery::{Discovered, discover_all};
use towline_kube::raw::Raw;
use towline_plan::model::Template;
use towline_plan::select::reserved::is_wildcard_kind;

use crate::objects::{bindings, list_pages};

/// The served kinds. The preferred version of each comes first.
pub struct Kinds(Vec<Discovered>);

/// A kind in one API version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionedKind {
    pub(crate) api_version: String,
    pub(crate) kind: String,
}

impl VersionedKind {
    pub(crate) fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    pub(crate) fn selected_by(selector: &ResourceSelector) -> Self {
        Self::new(&selector.api_version, &selector.kind)
    }

    /// Stands for every kind.
    pub(crate) fn wildcard() -> Self {
        Self::new("*", "*")
    }
}

pub(crate) fn is_workload(VersionedKind { api_version, kind }: &VersionedKind) -> bool {
    interpreter(split_api_version(api_version).0, kind).facts().is_workload(false)
}

/// An object's key. The namespace is dropped for a cluster-scoped kind.
pub fn key_of(kind: &Discovered, namespace: &str, name: &str) -> ObjectKey {
    let namespace = if kind.namespaced { namespace } else { "" };
    ObjectKey::new(&kind.group_version, &kind.kind, namespace, name)
}

fn is_of_kind(key: &ObjectKey, kind: &Discovered) -> bool {
    key.is(split_api_version(&kind.group_version).0, &kind.kind)
}

pub fn is_any_of(key: &ObjectKey, kinds: &[&Kind]) -> bool {
    kinds.iter().any(|kind| key.is(kind.group, kind.kind))
}

impl From<Vec<Discovered>> for Kinds {
    fn from(served: Vec<Discovered>) -> Self {
        Self(served)
    }
}

impl Kinds {
    pub async fn discover(client: &Client) -> anyhow::Result<Self> {
        Ok(Self(discover_all(client).await.context("listing the hub's kinds")?.kinds))
    }

    /// A kind as kubectl takes it: its name, plural or short name, in any case, and optionally its
    /// group, or its version and group.
    pub fn find(&self, spelled: &str) -> anyhow::Result<&Discovered> {
        let lower = spelled.to_lowercase();
        let name = lower.split('.').next().unwrap_or_default();
        let suffix = lower.split_once('.').map(|(_, suffix)| suffix);
        let is_meant = |served: &&Discovered| {
            let (group, version) = split_api_version(&served.group_version);
            let has_name = served.kind.eq_ignore_ascii_case(name)
                || served.resource == name
                || served.short_names.iter().any(|short| short == name);
            let names_group = |suffix| suffix == group || suffix == format!("{version}.{group}");
            has_name && suffix.is_none_or(names_group)
        };
        self.0.iter().find(is_meant).with_context(|| {
            format!("the hub has no kind {spelled}; `kubectl api-resources` lists them")
        })
    }

    pub fn get(&self, api_version: &str, kind: &str) -> Option<&Discovered> {
        self.0.iter().find(|served| served.group_version == api_version && served.kind == kind)
    }

    pub(crate) fn versions_of(&self, key: &ObjectKey) -> impl Iterator<Item = &Discovered> {
        self.0.iter().filter(|served| is_of_kind(key, served))
    }

    /// The kinds that `"*"` stands for in a namespace, or with an empty one, anywhere. Each comes
    /// with all its versions, the preferred one first.
    pub(crate) fn for_wildcard(&self, namespace: &str) -> Vec<Vec<&Discovered>> {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for served in &self.0 {
            let (group, _) = split_api_version(&served.group_version);
            let is_in_reach = served.namespaced || namespace.is_empty();
            if served.watchable && is_in_reach && is_wildcard_kind(group, &served.kind) {
                kinds.entry((group, &served.kind)).or_default().push(served);
            }
        }
        kinds.into_values().collect()
    }

    /// Whether a list of every kind is sure to have covered this version of this one.
    pub(crate) fn is_wildcards_only_version(&self, kind: &VersionedKind, namespace: &str) -> bool {
        self.for_wildcard(namespace).iter().any(|versions| {
            matches!(versions[..], [only] if only.group_version == kind.api_version && only.kind == kind.kind)
        })
    }

    /// Keeps only the items whose template matches a label selector.
    pub async fn retain_matching<T>(
        &self,
        client: &Client,
        items: &mut Vec<T>,
        template: impl Fn(&T) -> ResourceIdentifier,
        selector: &str,
    ) -> anyhow::Result<()> {
        let scope =
            |object: ResourceIdentifier| (object.api_version(), object.kind, object.namespace);
        let scopes: BTreeSet<_> = items.iter().map(&template).map(scope).collect();
        let mut matching = HashSet::new();
        for (api_version, kind, namespace) in &scopes {
            let Some(served) = self.get(api_version, kind) else { continue };
            matching.extend(with_labels(client, served, namespace, selector).await?);
        }
        items.retain(|item| matching.contains(&template(item).key()));
        Ok(())
    }
}

/// The keys of the objects of one kind that match a label selector.
pub async fn with_labels(
    client: &Client,
    served: &Discovered,
    namespace: &str,
    selector: &str,
) -> anyhow::Result<Vec<ObjectKey>> {
    let api = api_of::<PartialObjectMeta<Raw>>(client, served, namespace);
    let listed = list_pages(&api, ListParams::default().labels(selector)).await;
    let listed = listed.with_context(|| format!("listing {} by {selector}", served.resource))?;
    let key = |object: &PartialObjectMeta<Raw>| {
        key_of(served, &object.namespace().unwrap_or_default(), &object.name_any())
    };
    Ok(listed.iter().map(key).collect())
}

/// The bindings of one kind's templates. The namespace is ignored for a cluster-scoped kind.
pub async fn bindings_of_kind(
    client: &Client,
    kind: &Discovered,
    namespace: &str,
) -> anyhow::Result<Vec<Binding>> {
    let mut all = bindings(client, if kind.namespaced { namespace } else { "" }).await?;
    all.retain(|binding| is_of_kind(&binding.key(), kind));
    Ok(all)
}

/// An empty namespace means all of them.
pub(crate) fn api_of<K>(client: &Client, served: &Discovered, namespace: &str) -> Api<K>
where
    K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
{
    let (group, version) = split_api_version(&served.group_version);
    let kind = GroupVersionKind::gvk(group, version, &served.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, &served.resource);
    if served.namespaced && !namespace.is_empty() {
        Api::namespaced_with(client.clone(), namespace, &resource)
    } else {
        Api::all_with(client.clone(), &resource)
    }
}

pub(crate) async fn get_object(
    client: &Client,
    served: &Discovered,
    key: &ObjectKey,
) -> Result<Option<Raw>, ApiError> {
    found(call(api_of::<Raw>(client, served, &key.namespace).get(&key.name)).await)
}

pub(crate) fn to_template(served: &Discovered, object: &Raw) -> Template {
    Template::listed(&served.group_version, &served.kind, object.to_value())
}
