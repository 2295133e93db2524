//! Whom a view is for: the facts about the namespace and the user that decide what is shown.

use std::collections::{BTreeMap, BTreeSet};

use towline_plan::model::Labels;

use super::query::Kind;

/// How a kind stands to the user, in the namespace.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Access {
    Readable,
    /// With its resource.
    Forbidden(String),
    ClusterScoped,
    NotServed,
}

#[derive(Debug, Default)]
pub(super) struct Audience {
    pub(super) namespace: String,
    /// The Namespace's labels.
    pub(super) labels: Labels,
    pub(super) kinds: BTreeMap<Kind, Access>,
    /// The names of all ClusterOverridePolicies.
    pub(super) overrides: BTreeSet<String>,
    /// The names of the ClusterPropagationPolicies that bear on the namespace.
    pub(super) policies: BTreeSet<String>,
}

impl Audience {
    /// The resource that the user would have to read to be shown such an object. `None` if they may.
    /// A kind that nobody has asked about is not shown.
    pub(super) fn lacks(&self, kind: &Kind) -> Option<String> {
        match self.kinds.get(kind) {
            Some(Access::Readable) => None,
            Some(Access::Forbidden(resource)) => Some(resource.clone()),
            _ => Some(kind.kind.clone()),
        }
    }

    pub(super) fn is_namespaced(&self, kind: &Kind) -> bool {
        matches!(self.kinds.get(kind), Some(Access::Readable | Access::Forbidden(_)))
    }
}
