//! The containers of what rollouts keep: releases, their approvals, and stored manifests.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::release::{Approval, Release};

use super::collections::ByName;
use crate::model::{Releases, StoredManifest};

#[derive(Debug, Clone, Default)]
pub(super) struct AllReleases {
    pub(super) stored: ByName<Release>,
    pub(super) approvals: ByName<Approval>,
    /// Each policy that has stages or a release.
    pub(super) by_policy: BTreeMap<NamespacedName, Arc<Releases>>,
}

impl AllReleases {
    /// The policies of this namespace, and then the cluster-wide ones.
    pub(super) fn reaching<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a NamespacedName, &'a Arc<Releases>)> {
        let within = |namespace: &'a str| {
            let first = NamespacedName { namespace: namespace.into(), name: String::new() };
            self.by_policy.range(first..).take_while(move |(name, _)| name.namespace == namespace)
        };
        (!namespace.is_empty()).then(|| within(namespace)).into_iter().flatten().chain(within(""))
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Manifests {
    pub(super) by_id: BTreeMap<String, Arc<StoredManifest>>,
    pub(super) by_template: HashMap<ObjectKey, BTreeSet<String>>,
}

impl Manifests {
    pub(super) fn of<'a>(
        &'a self,
        key: &ObjectKey,
    ) -> impl Iterator<Item = &'a Arc<StoredManifest>> + use<'a> {
        self.by_template.get(key).into_iter().flatten().filter_map(|id| self.by_id.get(id))
    }
}
