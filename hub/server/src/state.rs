//! The caches, and the indexes over them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::object::ObjectKey;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::Work;
use towline_plan::applications::Applications;
use towline_plan::fleet::Fleet;
use towline_plan::matching::{is_reserved, rank};
use towline_plan::names::execution_namespace;
use towline_plan::template::Template;
use towline_runtime::mirror::{Mirror, Name};

use crate::api_lists::ApiLists;
use crate::definitions::Definitions;
use crate::kinds::{self, Kinds};
use crate::trust::Trust;

/// A kind and its cluster-scoped twin.
pub(crate) struct Twins<T> {
    namespaced: Mirror<T>,
    cluster_wide: Mirror<T>,
}

impl<T> Default for Twins<T> {
    fn default() -> Self {
        Self { namespaced: Mirror::default(), cluster_wide: Mirror::default() }
    }
}

impl<T> Twins<T> {
    pub(crate) fn side(&mut self, namespaced: bool) -> &mut Mirror<T> {
        if namespaced { &mut self.namespaced } else { &mut self.cluster_wide }
    }

    pub(crate) fn get(&self, name: &Name) -> Option<&Arc<T>> {
        if name.namespace.is_empty() {
            self.cluster_wide.get(name)
        } else {
            self.namespaced.get(name)
        }
    }

    /// Those of this namespace, and the cluster-wide ones.
    pub(crate) fn reaching<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Name, &'a Arc<T>)> {
        self.namespaced.in_namespace(namespace).chain(self.cluster_wide.iter())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &Arc<T>)> {
        self.namespaced.iter().chain(self.cluster_wide.iter())
    }

    fn is_listed(&self) -> bool {
        self.namespaced.is_listed() && self.cluster_wide.is_listed()
    }
}

/// From an object's identity to the bindings or Works that are for it.
#[derive(Default)]
pub(crate) struct Index(HashMap<ObjectKey, BTreeSet<Name>>);

impl Index {
    pub(crate) fn insert(&mut self, key: ObjectKey, name: &Name) {
        self.0.entry(key).or_default().insert(name.clone());
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey, name: &Name) {
        if self.0.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.0.remove(key);
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.0.keys()
    }

    pub(crate) fn count(&self, key: &ObjectKey) -> usize {
        self.0.get(key).map_or(0, BTreeSet::len)
    }

    pub(crate) fn all(&self, key: &ObjectKey) -> impl DoubleEndedIterator<Item = &Name> {
        self.0.get(key).into_iter().flatten()
    }

    /// Where a namespace holds several for one object, the first is the one that counts.
    pub(crate) fn within(&self, key: &ObjectKey, namespace: String) -> impl Iterator<Item = &Name> {
        let from = Name::new(namespace.clone(), "");
        let names = self.0.get(key).map(|names| names.range(from..));
        names.into_iter().flatten().take_while(move |name| name.namespace == namespace)
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) policies: Twins<Policy>,
    pub(crate) overrides: Twins<OverridePolicy>,
    pub(crate) bindings: Twins<Binding>,
    pub(crate) works: Mirror<Work>,
    pub(crate) clusters: Mirror<Cluster>,
    pub(crate) kinds: Kinds,
    pub(crate) definitions: Definitions,
    pub(crate) trust: Trust,
    pub(crate) applications: Applications,
    pub(crate) api_lists: ApiLists,
    pub(crate) fleet: Arc<Fleet>,
    pub(crate) bindings_of: Index,
    pub(crate) works_of: Index,
    /// The Works that have an object as a dependency.
    pub(crate) dependents_of: Index,
    /// The Works that say an object requires them.
    pub(crate) required_of: Index,
    /// For each namespace, how many Works each cluster has for objects in it.
    pub(crate) contents: HashMap<String, BTreeMap<String, usize>>,
    /// Why a template's plan could not be stored. Status shows it.
    pub(crate) write_errors: HashMap<ObjectKey, String>,
    pub(crate) override_failures: HashMap<ObjectKey, Vec<String>>,
    /// Works with the status that is being written, where that changes no condition. Their bindings
    /// show the new details without waiting for that write.
    pub(crate) being_written: HashMap<Name, Arc<Work>>,
    /// The templates whose plan more capacity could change.
    pub(crate) short_of_room: HashSet<ObjectKey>,
    /// The deleted templates that keep a copy for the sake of a workload's older revision.
    pub(crate) held_deletions: HashSet<ObjectKey>,
}

impl State {
    pub(crate) fn is_warm(&self) -> bool {
        let namespaces = self.kinds.get(&kinds::namespace_kind());
        self.policies.is_listed()
            && self.overrides.is_listed()
            && self.bindings.is_listed()
            && self.works.is_listed()
            && self.clusters.is_listed()
            && self.definitions.is_listed()
            && namespaces.is_some_and(|kind| kind.templates.is_listed())
    }

    pub(crate) fn cluster(&self, name: &str) -> Option<&Arc<Cluster>> {
        self.clusters.get(&Name::new("", name))
    }

    pub(crate) fn namespace(&self, name: &str) -> Option<&Arc<Template>> {
        self.kinds.get(&kinds::namespace_kind())?.templates.get(&Name::new("", name))
    }

    pub(crate) fn binding_of(&self, key: &ObjectKey) -> Option<&Arc<Binding>> {
        self.bindings.get(self.bindings_of.all(key).next()?)
    }

    pub(crate) fn work_of(&self, cluster: &str, key: &ObjectKey) -> Option<&Arc<Work>> {
        self.works.get(self.works_of.within(key, execution_namespace(cluster)).next()?)
    }

    /// The Work that an agent may be sent, and may report on.
    pub(crate) fn deliverable(&self, cluster: &str, key: &ObjectKey) -> Option<&Arc<Work>> {
        self.work_of(cluster, key).filter(|work| self.withheld(work).is_none())
    }

    /// Why a Work is kept from its agent. Only one that a person wrote can be.
    pub(crate) fn withheld(&self, work: &Work) -> Option<String> {
        let key = work.key();
        if key.kind.is_empty()
            || key.name.is_empty()
            || work.spec.manifest().api_version().is_empty()
        {
            return Some("the manifest needs apiVersion, kind and metadata.name".into());
        }
        if is_reserved(key) {
            return Some(format!(
                "{key} is of a reserved kind or namespace, which no Work may write"
            ));
        }
        let first =
            self.work_of(work.cluster(), key).filter(|first| first.name() != work.name())?;
        Some(format!("Work {} is already for {key}", first.name()))
    }

    /// What the Work lists as its dependencies, and what on its cluster must hear of its end.
    pub(crate) fn dependencies(&self, work: &Work) -> BTreeSet<ObjectKey> {
        let listing = self
            .required_of
            .within(work.key(), work.namespace().into())
            .filter_map(|name| self.works.get(name));
        let listed = work
            .spec
            .towline
            .dependencies
            .iter()
            .map(|dependency| dependency.key(&work.key().namespace));
        let supporting = work.left_pods_running().then(|| self.applications.kin(work.key()));
        let listing = listing.map(|other| other.key().clone());
        listed.chain(listing).chain(supporting.into_iter().flatten()).collect()
    }

    /// Every object that has a binding or a Work, in this namespace or, if it is empty, anywhere.
    pub(crate) fn placed<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        let unbound = self.works_of.keys().filter(|key| self.binding_of(key).is_none());
        self.bindings_of
            .keys()
            .chain(unbound)
            .filter(move |key| namespace.is_empty() || key.namespace == namespace)
    }

    pub(crate) fn versions<'a>(
        &'a self,
        key: &'a ObjectKey,
    ) -> impl Iterator<Item = &'a Arc<Template>> {
        self.kinds
            .versions_of(key)
            .filter_map(|kind| kind.templates.get(&Name::new(&key.namespace, &key.name)))
    }

    /// The templates that a policy selects, in any of the versions that it names.
    pub(crate) fn selected_by<'a>(
        &'a self,
        policy: &'a Policy,
    ) -> BTreeMap<&'a ObjectKey, &'a Arc<Template>> {
        let mut selected = BTreeMap::new();
        for selector in &policy.spec.resource_selectors {
            let Some(kind) = self.kinds.get(&kinds::kind_of(&selector.api_version, &selector.kind))
            else {
                continue;
            };
            let namespace = if policy.namespace().is_empty() {
                &selector.namespace
            } else {
                policy.namespace()
            };
            let candidates: Box<dyn Iterator<Item = &Arc<Template>>> =
                match (namespace, selector.name.as_str()) {
                    ("", _) => Box::new(kind.templates.iter().map(|(_, template)| template)),
                    (_, "") => Box::new(
                        kind.templates.in_namespace(namespace).map(|(_, template)| template),
                    ),
                    (_, name) => {
                        Box::new(kind.templates.get(&Name::new(namespace, name)).into_iter())
                    }
                };
            let matching = candidates.filter(|template| rank(policy, template).is_some());
            for template in matching {
                // Of several versions, the one that placement would take.
                let merit = |template: &'a Template| {
                    (rank(policy, template), template.manifest.api_version())
                };
                let best: &mut &Arc<Template> = selected.entry(template.key()).or_insert(template);
                if merit(template) > merit(best) {
                    *best = template;
                }
            }
        }
        selected
    }
}
