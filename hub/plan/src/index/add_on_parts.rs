//! The callers, CRDs and custom resources that have a Work, by API group.

use std::collections::BTreeSet;

use towline_api::object::ObjectKey;

use crate::model::{facts, is_caller};

#[derive(Debug, Clone, Default)]
pub(super) struct AddOnParts(BTreeSet<ObjectKey>);

impl AddOnParts {
    pub(super) fn note(&mut self, key: &ObjectKey, has_work: bool) {
        if !has_work {
            self.0.remove(key);
        } else if (is_caller(key) || key.is_crd() || facts(key).is_custom) && !self.0.contains(key)
        {
            self.0.insert(key.clone());
        }
    }

    pub(super) fn in_group<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        let first = ObjectKey { group: group.into(), ..ObjectKey::default() };
        self.0.range(first..).take_while(move |key| key.group == group)
    }
}
