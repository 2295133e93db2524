//! What a user has read of the hub.

use std::collections::BTreeSet;

use jiff::Timestamp;
use towline_api::binding::Binding;
use towline_api::object::ObjectKey;
use towline_plan::index::Index;
use towline_plan::model::{Clock, Situation};

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub index: Index,
    /// The resources that the user may not read.
    pub unseen: BTreeSet<String>,
    /// The resources that `"*"` stands for, and that the API server failed to list.
    pub failed: BTreeSet<String>,
    pub now: Timestamp,
}

impl Snapshot {
    pub fn at(now: Timestamp) -> Self {
        Self { index: Index::partial(), unseen: BTreeSet::new(), failed: BTreeSet::new(), now }
    }

    pub fn binding(&self, key: &ObjectKey) -> Option<&Binding> {
        self.index.bindings().of(key).map(AsRef::as_ref)
    }

    /// Each template's binding, in order of template.
    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        let keys: BTreeSet<_> = self.index.bindings().keys().collect();
        keys.into_iter().filter_map(|key| self.binding(key))
    }

    /// As a hub would have it that has just started: no timer has run, which by itself changes nothing.
    pub(crate) fn situation(&self, key: &ObjectKey) -> Situation {
        let clock = Clock { now: self.now, ..Clock::default() };
        // A partial index lists no kind, so it always has an answer.
        self.index.situation(key, clock).unwrap_or_default()
    }
}
