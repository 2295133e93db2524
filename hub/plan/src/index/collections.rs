//! The containers that the index is made of. They share names and keys, because a hub holds
//! hundreds of thousands of objects.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use towline_api::manifest::Manifest;
use towline_api::object::{NamespacedName, ObjectKey};

pub(super) type Name = Arc<NamespacedName>;

fn first_name_in(namespace: &str) -> NamespacedName {
    NamespacedName { namespace: namespace.into(), name: String::new() }
}

/// One object before and after an update.
pub(super) struct Change<T> {
    pub(super) name: Name,
    pub(super) old: Option<Arc<T>>,
    pub(super) new: Option<Arc<T>>,
}

impl<T> Change<T> {
    /// The old and the new value, where they exist.
    pub(super) fn both(&self) -> impl Iterator<Item = &Arc<T>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the object appeared, went, or changed in the given part.
    pub(super) fn touches<'a, P: PartialEq>(&'a self, part: impl Fn(&'a T) -> P) -> bool {
        self.old.as_deref().map(&part) != self.new.as_deref().map(&part)
    }
}

/// The objects of one kind and of its cluster-scoped counterpart, by namespace and name.
#[derive(Debug, Clone)]
pub struct ByName<T>(BTreeMap<Name, Arc<T>>);

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> ByName<T> {
    pub fn get(&self, name: &NamespacedName) -> Option<&Arc<T>> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.values()
    }

    /// An empty namespace gives the cluster-scoped objects.
    pub fn in_namespace<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        let first = first_name_in(namespace);
        let from_first = self.0.range::<NamespacedName, _>(&first..);
        let within = from_first.take_while(move |(name, _)| name.namespace == first.namespace);
        within.map(|(_, object)| object)
    }

    /// The objects of this namespace, and then the cluster-scoped ones.
    pub fn reaching<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        let namespaced = (!namespace.is_empty()).then(|| self.in_namespace(namespace));
        namespaced.into_iter().flatten().chain(self.in_namespace(""))
    }

    pub(super) fn replace(&mut self, name: NamespacedName, new: Option<Arc<T>>) -> Change<T> {
        let name = match self.0.get_key_value(&name) {
            Some((shared, _)) => shared.clone(),
            None => Arc::new(name),
        };
        let old = match &new {
            Some(new) => self.0.insert(name.clone(), new.clone()),
            None => self.0.remove(&name),
        };
        Change { name, old, new }
    }
}

/// From a key, such as a template's, to the names of the objects that refer to it.
#[derive(Debug, Clone)]
pub(super) struct ReverseIndex<K = ObjectKey>(HashMap<K, BTreeSet<Name>>);

impl<K> Default for ReverseIndex<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash> ReverseIndex<K> {
    /// Files the changed object under the keys of its new value, instead of those of its old one.
    pub(super) fn refile<T>(&mut self, change: &Change<T>, keys: impl Fn(&T) -> Vec<K>) {
        for key in change.old.as_deref().into_iter().flat_map(&keys) {
            let Some(names) = self.0.get_mut(&key) else { continue };
            names.remove(&change.name);
            if names.is_empty() {
                self.0.remove(&key);
            }
        }
        for key in change.new.as_deref().into_iter().flat_map(&keys) {
            self.0.entry(key).or_default().insert(change.name.clone());
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub(super) fn count(&self, key: &K) -> usize {
        self.0.get(key).map_or(0, BTreeSet::len)
    }

    pub(super) fn all<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a Name> + use<'a, K> {
        self.0.get(key).into_iter().flatten()
    }

    pub(super) fn in_namespace<'a>(
        &'a self,
        key: &K,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Name> + use<'a, K> {
        let first = first_name_in(namespace);
        let from_first = self.0.get(key).map(|names| names.range::<NamespacedName, _>(&first..));
        from_first.into_iter().flatten().take_while(move |name| name.namespace == first.namespace)
    }
}

/// A manifest as the key of a map, where it is found by its object's key. It shares that key with
/// the Work or template that it came from, so it costs one pointer.
#[derive(Debug, Clone)]
pub struct SharedKey(pub Manifest);

impl Borrow<ObjectKey> for SharedKey {
    fn borrow(&self) -> &ObjectKey {
        self.0.key()
    }
}

impl Ord for SharedKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key().cmp(other.0.key())
    }
}

impl PartialOrd for SharedKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SharedKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for SharedKey {}
