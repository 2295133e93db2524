//! What a user has read of the hub.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use towline_api::binding::Binding;
use towline_api::crd::{CLUSTER_RESOURCE_BINDING, Kind, RESOURCE_BINDING};
use towline_api::object::{NamespacedName, ObjectKey};
use towline_plan::index::Index;
use towline_plan::model::{Clock, Situation};

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub index: Index,
    /// The resources that the user may not read.
    pub unseen: BTreeSet<String>,
    /// Set if the bindings of all namespaces were wanted, and the user may list only this one's.
    pub only_namespace: Option<String>,
    /// The resources that `"*"` stands for, and that the API server failed to list.
    pub failed: BTreeSet<String>,
    /// The policies with stages whose releases could not be read, and why. Nothing else depends on them.
    pub unread_releases: BTreeMap<NamespacedName, String>,
    /// The stored manifests that some plan needs could not be read.
    pub has_unread_manifests: bool,
    /// Why the hub's view of the namespace, which stands in for some of what is `unseen`, gave no answer.
    pub view_failure: Option<String>,
    pub now: Timestamp,
}

impl Snapshot {
    pub fn at(now: Timestamp) -> Self {
        Self {
            index: Index::partial(),
            unseen: BTreeSet::new(),
            only_namespace: None,
            failed: BTreeSet::new(),
            unread_releases: BTreeMap::new(),
            has_unread_manifests: false,
            view_failure: None,
            now,
        }
    }

    pub fn binding(&self, key: &ObjectKey) -> Option<&Binding> {
        self.index.bindings().of(key).map(AsRef::as_ref)
    }

    pub fn may_read(&self, kind: &Kind) -> bool {
        !self.unseen.contains(kind.plural)
    }

    /// Whether the user may list bindings of the kind that this template would have.
    pub fn may_list_binding(&self, key: &ObjectKey) -> bool {
        self.may_read(if key.namespace.is_empty() {
            &CLUSTER_RESOURCE_BINDING
        } else {
            &RESOURCE_BINDING
        })
    }

    /// Each template's binding, in order of template.
    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        let keys: BTreeSet<_> = self.index.bindings().keys().collect();
        keys.into_iter().filter_map(|key| self.binding(key))
    }

    /// The policies that have stages. The bindings tell of those that were not read.
    pub fn staged_policies(&self) -> BTreeSet<NamespacedName> {
        let policies = self.index.policies();
        let staged = policies.iter().filter(|policy| policy.staged_rollout().is_some());
        let bound = self.bindings().filter(|binding| binding.spec.is_staged());
        let bound = bound.filter_map(|binding| binding.spec.towline.policy.clone());
        let unread = bound.filter(|name| policies.get(name).is_none());
        staged.map(|policy| policy.reference()).chain(unread).collect()
    }

    /// Whether the object's binding can be planned as the hub would. A deleted template that a release
    /// still has is planned from that release's manifest.
    pub(crate) fn can_plan(&self, key: &ObjectKey) -> bool {
        let spec = self.binding(key).map(|binding| &binding.spec);
        let is_postponed = spec.is_some_and(|spec| spec.postponed_deletion().is_some());
        self.unseen.is_empty() && !(is_postponed && self.lacks_releases())
    }

    pub(crate) fn lacks_releases(&self) -> bool {
        self.has_unread_manifests || !self.unread_releases.is_empty()
    }

    /// As a hub would have it that has just started: no timer has run, which by itself changes nothing.
    pub fn situation(&self, key: &ObjectKey) -> Situation {
        let clock = Clock { now: self.now, ..Clock::default() };
        // A partial index lists no kind, so it always has an answer.
        self.index.situation(key, clock).unwrap_or_default()
    }
}
