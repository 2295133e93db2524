//! The Works: by name, by template, and by the other objects that they list.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::work::RemoveReason;

use super::collections::{ByName, Change, Name, ReverseIndex};
use crate::model::{ClusterCopy, Role, execution_namespace, work_name};
use crate::select::reserved::is_reserved;

type Work = Arc<ClusterCopy>;

#[derive(Debug, Clone, Default)]
pub struct Works {
    by_name: ByName<ClusterCopy>,
    by_template: ReverseIndex,
    /// The Works that list an object as a dependency.
    pub(super) by_dependency: ReverseIndex,
    /// The Works that restart when an object changes.
    pub(super) by_config: ReverseIndex,
    /// The Works that say they are on their cluster for a workload.
    by_served_workload: ReverseIndex,
    /// For each namespace, how many Works each cluster has for objects in it.
    namespace_contents: HashMap<String, BTreeMap<String, usize>>,
}

fn dependency_keys(work: &ClusterCopy) -> Vec<ObjectKey> {
    let dependencies = work.spec.dependencies.iter();
    dependencies.map(|dependency| dependency.key(&work.key().namespace)).collect()
}

pub(super) fn config_keys(work: &ClusterCopy) -> Vec<ObjectKey> {
    work.spec.configs.iter().map(|mark| mark.config.key(&work.key().namespace)).collect()
}

fn served_keys(work: &ClusterCopy) -> Vec<ObjectKey> {
    work.served().map(|workload| workload.key(&work.key().namespace)).collect()
}

/// The namespace that must follow this copy to its cluster, if any must.
fn needed_namespace(copy: &ClusterCopy) -> Option<&str> {
    let key = copy.key();
    let writes = !copy.only_compares() && copy.spec.remove_reason() != Some(RemoveReason::Pruned);
    let is_users = !key.namespace.is_empty() && !key.is_in_kube_namespace() && !is_reserved(key);
    (writes && is_users).then_some(&key.namespace)
}

impl Works {
    pub fn get(&self, name: &NamespacedName) -> Option<&Work> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Work> {
        self.by_name.iter()
    }

    pub fn on_cluster<'a>(&'a self, cluster: &str) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.by_name.in_namespace(&execution_namespace(cluster))
    }

    /// The templates that have a Work, in no order.
    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.by_template.keys()
    }

    pub fn count(&self, key: &ObjectKey) -> usize {
        self.by_template.count(key)
    }

    /// Every Work for the template, in order of cluster and name.
    pub fn of<'a>(&'a self, key: &ObjectKey) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.named(self.by_template.all(key))
    }

    /// The template's Work on one cluster. Of several, the first by name counts.
    pub fn on(&self, cluster: &str, key: &ObjectKey) -> Option<&Work> {
        self.all_on(cluster, key).next()
    }

    /// The Work that counts on each cluster.
    pub fn by_cluster(&self, key: &ObjectKey) -> BTreeMap<String, Work> {
        let mut works = BTreeMap::new();
        for work in self.of(key) {
            works.entry(work.cluster().to_owned()).or_insert_with(|| work.clone());
        }
        works
    }

    /// The Work that the cluster's agent may be sent, and may report on.
    pub fn deliverable(&self, cluster: &str, key: &ObjectKey) -> Option<&Work> {
        self.on(cluster, key).filter(|work| manifest_fault(work).is_none())
    }

    /// Why a Work is kept from its agent. Only one that a person wrote can be.
    pub fn why_withheld(&self, work: &ClusterCopy) -> Option<String> {
        manifest_fault(work).or_else(|| {
            let first = self.on(work.cluster(), work.key())?;
            (first.name() != work.name())
                .then(|| format!("Work {} is already for {}", first.name(), work.key()))
        })
    }

    /// A name for the template's new Work, which no other template's has on that cluster.
    pub fn free_name(&self, cluster: &str, key: &ObjectKey) -> NamespacedName {
        let namespace = execution_namespace(cluster);
        let named = |name: &str| NamespacedName { namespace: namespace.clone(), name: name.into() };
        let is_taken = |name: &str| self.get(&named(name)).is_some_and(|other| other.key() != key);
        named(&work_name(key, is_taken))
    }

    /// The workloads that list this object as a dependency or a config, or that its Works say they are for.
    pub fn users_of(&self, dependency: &ObjectKey) -> BTreeSet<ObjectKey> {
        let listing = self.depending_on(dependency).chain(self.reading(dependency));
        let listing = listing.map(|work| work.key().clone());
        listing.chain(self.of(dependency).flat_map(|work| served_keys(work))).collect()
    }

    /// The reverse of `users_of`.
    pub fn dependencies_of(&self, user: &ObjectKey) -> BTreeSet<ObjectKey> {
        let serving = self.named(self.by_served_workload.all(user)).map(|work| work.key().clone());
        let listed = self.of(user).flat_map(|work| [dependency_keys(work), config_keys(work)]);
        serving.chain(listed.flatten()).collect()
    }

    /// The same for one Work and its cluster, without its configs.
    pub(super) fn dependencies_of_work(&self, work: &ClusterCopy) -> BTreeSet<ObjectKey> {
        let serving = self.by_served_workload.in_namespace(work.key(), work.namespace());
        self.named(serving).map(|other| other.key().clone()).chain(dependency_keys(work)).collect()
    }

    pub(super) fn all_on<'a>(
        &'a self,
        cluster: &str,
        key: &ObjectKey,
    ) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.named(self.by_template.in_namespace(key, &execution_namespace(cluster)))
    }

    pub(super) fn depending_on<'a>(
        &'a self,
        dependency: &ObjectKey,
    ) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.named(self.by_dependency.all(dependency))
    }

    /// The Works on the same cluster that list this Work's object as a dependency.
    pub(super) fn depending_on_work<'a>(
        &'a self,
        work: &ClusterCopy,
    ) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.named(self.by_dependency.in_namespace(work.key(), work.namespace()))
    }

    /// The Works that restart when this object changes.
    pub(super) fn reading<'a>(
        &'a self,
        config: &ObjectKey,
    ) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.named(self.by_config.all(config))
    }

    /// The same for one Work and its cluster.
    pub(super) fn reading_work<'a>(
        &'a self,
        work: &ClusterCopy,
    ) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.named(self.by_config.in_namespace(work.key(), work.namespace()))
    }

    /// The clusters that have Works for objects in this namespace.
    pub(super) fn clusters_using(&self, namespace: &str) -> BTreeSet<String> {
        let clusters = self.namespace_contents.get(namespace);
        clusters.into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    fn named<'a, I: Iterator<Item = &'a Name>>(
        &'a self,
        names: I,
    ) -> impl Iterator<Item = &'a Work> + use<'a, I> {
        names.filter_map(|name| self.by_name.get(name))
    }

    /// A Work outside an execution namespace is for no cluster, and is found by its name alone.
    pub(super) fn replace(
        &mut self,
        name: NamespacedName,
        new: Option<Work>,
    ) -> Change<ClusterCopy> {
        let change = self.by_name.replace(name, new);
        if change.both().any(|work| work.cluster().is_empty()) {
            return change;
        }
        if change.touches(ClusterCopy::key) {
            self.by_template.refile(&change, |work| vec![work.key().clone()]);
        }
        if change.touches(|work| (work.key(), &work.spec.dependencies)) {
            self.by_dependency.refile(&change, dependency_keys);
        }
        if change.touches(|work| (work.key(), &work.spec.configs)) {
            self.by_config.refile(&change, config_keys);
        }
        if change.touches(|work| (work.key(), work.served().collect::<Vec<_>>())) {
            self.by_served_workload.refile(&change, served_keys);
        }
        change
    }

    /// Counts a change in its namespace's contents. Returns the Namespaces that its cluster has
    /// begun or ceased to need.
    pub(super) fn recount(&mut self, change: &Change<ClusterCopy>) -> Vec<ObjectKey> {
        let mut namespaces = Vec::new();
        if !change.touches(needed_namespace) {
            return namespaces;
        }
        for (work, step) in [(&change.new, 1), (&change.old, -1)] {
            let Some(work) = work else { continue };
            let Some(namespace) = needed_namespace(work) else { continue };
            let clusters = self.namespace_contents.entry(namespace.into()).or_default();
            let before = clusters.remove(work.cluster()).unwrap_or(0);
            let after = before.saturating_add_signed(step);
            if after > 0 {
                clusters.insert(work.cluster().into(), after);
            } else if clusters.is_empty() {
                self.namespace_contents.remove(namespace);
            }
            if before == 0 || after == 0 {
                namespaces.push(ObjectKey::of_namespace(namespace));
            }
        }
        namespaces
    }
}

/// Why no agent may be sent this Work's manifest.
fn manifest_fault(work: &ClusterCopy) -> Option<String> {
    let key = work.key();
    if key.kind.is_empty() || key.name.is_empty() || work.spec.manifest.api_version().is_empty() {
        return Some("the manifest needs apiVersion, kind and metadata.name".into());
    }
    if is_reserved(key) {
        return Some(format!("{key} is of a reserved kind or namespace, which no Work may write"));
    }
    let is_hand_written = work.spec.role == Role::HandWritten && !work.spec.is_removal();
    (is_hand_written && key.is_in_kube_namespace())
        .then(|| format!("{key} is in a namespace that is reserved for ClusterPropagationPolicies"))
}
