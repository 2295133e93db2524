//! The objects that a user put on the hub, and that go nowhere.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use towline_api::object::ResourceIdentifier;
use towline_plan::model::Template;
use towline_plan::select::exclusions::from_every_policy;
use towline_plan::select::policies::rank;

use crate::snapshot::Snapshot;
use crate::titles::identify;

const MAX_LISTED: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unselected {
    pub count: usize,
    /// The first of them.
    pub objects: Vec<ResourceIdentifier>,
    /// The resources that could not be read, whose objects are not counted.
    pub unread: BTreeSet<String>,
}

/// A binding shows that an object is a dependency, or is selected by a policy that the user may not
/// read. Bookkeeping, and what is labelled to stay on the hub, is not counted.
pub fn unselected(snapshot: &Snapshot) -> Unselected {
    let index = &snapshot.index;
    let goes_nowhere = |template: &Template| {
        let key = template.key();
        let mut policies = index.policies().reaching(&key.namespace);
        // A Namespace needs no policy.
        !key.is_namespace()
            && !template.deleting
            && template.bookkeeping.is_none()
            && from_every_policy(template).is_none()
            && snapshot.binding(key).is_none()
            && policies.all(|policy| rank(policy, template).is_none())
    };
    let found = index.templates().iter().filter(|template| goes_nowhere(template));
    let found: BTreeMap<_, _> =
        found.map(|template| (template.key(), template.manifest.api_version())).collect();
    let listed = found.iter().take(MAX_LISTED);
    Unselected {
        count: found.len(),
        objects: listed.map(|(key, api_version)| identify(key, api_version)).collect(),
        unread: &snapshot.unseen | &snapshot.failed,
    }
}
