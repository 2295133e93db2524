//! The templates whose last plan waits for other objects to arrive or to leave.

use std::collections::{BTreeSet, HashMap};

use towline_api::object::ObjectKey;

use crate::model::{facts, is_caller};

#[derive(Debug, Clone, Default)]
pub(super) struct Waiters {
    by_waiter: HashMap<ObjectKey, BTreeSet<ObjectKey>>,
    by_awaited: HashMap<ObjectKey, BTreeSet<ObjectKey>>,
}

impl Waiters {
    /// `awaited` is `None` if it does not wait. Says whether it waits for anything new.
    pub(super) fn note(
        &mut self,
        waiter: &ObjectKey,
        awaited: Option<BTreeSet<ObjectKey>>,
    ) -> bool {
        let old = self.by_waiter.remove(waiter);
        for key in old.iter().flatten() {
            let Some(waiters) = self.by_awaited.get_mut(key) else { continue };
            waiters.remove(waiter);
            if waiters.is_empty() {
                self.by_awaited.remove(key);
            }
        }
        let Some(awaited) = awaited else { return false };
        for key in &awaited {
            self.by_awaited.entry(key.clone()).or_default().insert(waiter.clone());
        }
        let is_new = old.is_none_or(|old| !awaited.is_subset(&old));
        self.by_waiter.insert(waiter.clone(), awaited);
        is_new
    }

    pub(super) fn on<'a>(
        &'a self,
        key: &ObjectKey,
    ) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
        self.by_awaited.get(key).into_iter().flatten()
    }

    /// The same for a change of the template itself, which may make it a caller's backend or its Job.
    pub(super) fn on_template(&self, key: &ObjectKey) -> Vec<&ObjectKey> {
        let mut waiters: Vec<_> = self.on(key).collect();
        if key.is("", "Service") || facts(key).pod_spec.is_some() {
            waiters.extend(self.by_waiter.keys().filter(|waiter| is_caller(waiter)));
        }
        waiters
    }
}
