//! The entries for objects that the agent placed, and for which the hub has no Work.

use std::sync::Arc;

use towline_proto::v1::{ObjectId, Orphan, Orphans, Outcome};
use towline_proto::{MAX_HOLDINGS, MAX_ORPHANS_LISTED};

use super::{DesiredState, Entry, Source, stub};
use crate::desired::ObjectState;

impl Entry {
    fn orphan(id: &ObjectId, version: &str, state: Arc<ObjectState>) -> Self {
        Self::new(stub(id, version), Source::Orphan { present: false }, state)
    }
}

impl DesiredState {
    /// For an object that the hub has no Work for. Its state is kept, in case the Work is made again.
    pub(crate) fn make_orphan(&self, id: &ObjectId) {
        let table = &mut *self.table.lock();
        let Some(entry) = table.remove(id) else { return };
        if entry.report.is_none_or(|report| report.outcome() != Outcome::Removed || report.left) {
            table.insert(id.clone(), Entry::orphan(id, &entry.order.version, entry.state));
            self.dirty.mark(id);
        }
    }

    /// Takes in an object of the agent's for which there is no order.
    pub(crate) fn discover(&self, id: &ObjectId, version: &str) {
        let entries = &mut self.table.lock().entries;
        if entries.len() < MAX_HOLDINGS && !entries.contains_key(id) {
            entries.insert(id.clone(), Entry::orphan(id, version, Arc::default()));
            self.dirty.mark(id);
        }
    }

    /// For an orphan whose version the member has retired.
    pub(crate) fn move_orphan(&self, id: &ObjectId, version: &str) {
        if let Some(entry) = self.table.lock().entries.get_mut(id).filter(|entry| entry.is_orphan())
        {
            entry.order = Arc::new(stub(id, version));
            self.dirty.mark(id);
        }
    }

    pub(crate) fn set_orphan_present(&self, id: &ObjectId, present: bool) {
        if let Some(entry) = self.table.lock().entries.get_mut(id)
            && entry.is_orphan()
        {
            entry.source = Source::Orphan { present };
        }
    }

    pub(crate) fn forget_orphan(&self, id: &ObjectId) {
        let entries = &mut self.table.lock().entries;
        if entries.get(id).is_some_and(Entry::is_orphan) {
            entries.remove(id);
            self.dirty.mark(id);
        }
    }

    pub(crate) fn orphans(&self) -> Orphans {
        let entries = &self.table.lock().entries;
        let present =
            || entries.iter().filter(|(_, entry)| entry.source == Source::Orphan { present: true });
        let listed = |(id, entry): (&ObjectId, &Entry)| Orphan {
            id: Some(id.clone()),
            version: entry.order.version.clone(),
            reason: entry.state.stored.left.clone(),
        };
        Orphans {
            count: present().count().try_into().unwrap_or(u32::MAX),
            orphans: present().take(MAX_ORPHANS_LISTED).map(listed).collect(),
        }
    }

    /// Whether or not they have been seen on the member yet.
    pub(crate) fn orphans_among(&self, wanted: impl Fn(&ObjectId) -> bool) -> Vec<ObjectId> {
        let table = self.table.lock();
        let found = table.entries.iter().filter(|(id, entry)| entry.is_orphan() && wanted(id));
        found.map(|(id, _)| id.clone()).collect()
    }
}
