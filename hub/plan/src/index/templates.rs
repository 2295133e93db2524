//! The templates, by kind and API version, and how much is known of each kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use towline_api::object::{ObjectKey, split_api_version};
use towline_api::policy::Policy;
use towline_api::selectors::ResourceSelector;

use super::collections::SharedKey;
use crate::model::{Template, WatchState};
use crate::select::policies::{rank, selected_namespace};

/// A kind of template in one API version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TemplateKind {
    pub group: String,
    pub kind: String,
    pub version: String,
}

impl TemplateKind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = split_api_version(api_version);
        Self { group: group.into(), kind: kind.into(), version: version.into() }
    }

    pub fn of(template: &Template) -> Self {
        Self::new(template.manifest.api_version(), &template.key().kind)
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "Namespace")
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct KindEntry {
    pub(super) state: WatchState,
    pub(super) templates: BTreeMap<SharedKey, Arc<Template>>,
    /// While it is not served: another version that is, in which its templates can still be deleted.
    pub(super) substitute: Option<TemplateKind>,
    /// How many policies, bindings, Works and other kinds name it.
    pub(super) references: usize,
}

impl KindEntry {
    pub(super) fn new(state: WatchState) -> Self {
        Self { state, templates: BTreeMap::new(), substitute: None, references: 0 }
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Arc<Template>> {
        self.templates.get(key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Template>> {
        self.templates.values()
    }

    /// Returns the template that was there.
    pub(super) fn replace(
        &mut self,
        key: &ObjectKey,
        new: Option<Arc<Template>>,
    ) -> Option<Arc<Template>> {
        // An insert alone would keep the old key, and with it the old manifest.
        let old = self.templates.remove(key);
        if let Some(new) = new {
            self.templates.insert(SharedKey(new.manifest.clone()), new);
        }
        old
    }

    /// A template that still has the hub's finalizer keeps its kind watched, or its deletion would hang.
    pub(super) fn is_needed(&self) -> bool {
        self.references > 0
            || matches!(self.state, WatchState::Loading | WatchState::PartlyRead)
            || self.iter().any(|template| template.has_finalizer())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Templates {
    pub(super) kinds: BTreeMap<TemplateKind, KindEntry>,
}

impl Templates {
    /// Every template, once for each API version.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Template>> {
        self.kinds.values().flat_map(KindEntry::iter)
    }

    /// The template in each API version that is known.
    pub fn versions<'a, 'k>(
        &'a self,
        key: &'k ObjectKey,
    ) -> impl Iterator<Item = &'a Arc<Template>> + use<'a, 'k> {
        self.versions_of_kind(&key.group, &key.kind).filter_map(|(_, entry)| entry.get(key))
    }

    pub fn namespace(&self, name: &str) -> Option<&Arc<Template>> {
        self.kinds.get(&TemplateKind::namespaces())?.get(&ObjectKey::of_namespace(name))
    }

    /// `None` for a kind that nothing names, or that is reserved.
    pub fn state(&self, kind: &TemplateKind) -> Option<&WatchState> {
        self.kinds.get(kind).map(|entry| &entry.state)
    }

    /// Whether some version of the object's kind is being listed.
    pub fn is_loading(&self, key: &ObjectKey) -> bool {
        let mut versions = self.versions_of_kind(&key.group, &key.kind);
        versions.any(|(_, entry)| entry.state == WatchState::Loading)
    }

    /// The templates that a policy selects, each in one of the versions that it selects.
    pub fn selected_by<'a>(
        &'a self,
        policy: &Policy,
    ) -> BTreeMap<&'a ObjectKey, &'a Arc<Template>> {
        let selectors = policy.spec.resource_selectors.iter();
        let candidates = selectors.flat_map(|selector| self.candidates(policy, selector));
        let selected = candidates.filter(|template| rank(policy, template).is_some());
        selected.map(|template| (template.key(), template)).collect()
    }

    /// The templates that a selector may match, as far as their kind, namespace and name tell.
    pub(super) fn candidates(
        &self,
        policy: &Policy,
        selector: &ResourceSelector,
    ) -> Vec<&Arc<Template>> {
        let namespace = selected_namespace(policy, selector);
        if selector.is_wildcard() {
            let kinds = self.kinds.keys();
            return kinds.flat_map(|kind| self.within(kind, namespace, "")).collect();
        }
        let kind = TemplateKind::new(&selector.api_version, &selector.kind);
        self.within(&kind, namespace, &selector.name)
    }

    /// An empty namespace or name stands for any.
    pub(super) fn within(
        &self,
        kind: &TemplateKind,
        namespace: &str,
        name: &str,
    ) -> Vec<&Arc<Template>> {
        let Some(entry) = self.kinds.get(kind) else { return Vec::new() };
        if namespace.is_empty() {
            let is_named = |found: &&Arc<Template>| name.is_empty() || found.key().name == name;
            return entry.iter().filter(is_named).collect();
        }
        let first = ObjectKey::new(&kind.api_version(), &kind.kind, namespace, name);
        if !name.is_empty() {
            return entry.get(&first).into_iter().collect();
        }
        let from_first = entry.templates.range::<ObjectKey, _>(&first..).map(|(_, found)| found);
        from_first.take_while(|template| template.key().namespace == namespace).collect()
    }

    pub(super) fn versions_of_kind<'a>(
        &'a self,
        group: &str,
        kind: &str,
    ) -> impl Iterator<Item = (&'a str, &'a KindEntry)> + use<'a> {
        let first = TemplateKind { group: group.into(), kind: kind.into(), version: String::new() };
        self.kinds
            .range(&first..)
            .take_while(move |(other, _)| other.group == first.group && other.kind == first.kind)
            .map(|(kind, entry)| (kind.version.as_str(), entry))
    }
}
