//! One copy of each value that many objects have alike, such as a cluster's list of APIs or a manifest.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use towline_api::cluster::ApiEnablement;
use towline_api::manifest::Manifest;
use towline_api::object::ObjectMeta;
use towline_api::status::Condition;
use towline_api::work::ManifestStatus;
use towline_plan::model::{ClusterCopy, CopySpec};

pub(crate) type ApiLists = Pool<Arc<Vec<ApiEnablement>>>;

/// A value whose clones are one in memory.
pub(crate) trait Shared: Clone + PartialEq {
    fn has_clones(&self) -> bool;
    /// The parts in which two of them usually differ.
    fn telling_parts(&self) -> impl Hash;
}

impl Shared for Manifest {
    fn has_clones(&self) -> bool {
        self.is_shared()
    }

    fn telling_parts(&self) -> impl Hash {
        self.json()
    }
}

/// The same for what an `Arc` holds.
pub(crate) trait Content: PartialEq {
    fn telling_parts(&self) -> impl Hash;
}

impl<T: Content> Shared for Arc<T> {
    fn has_clones(&self) -> bool {
        Arc::strong_count(self) > 1
    }

    fn telling_parts(&self) -> impl Hash {
        T::telling_parts(self)
    }
}

impl Content for Vec<ApiEnablement> {
    fn telling_parts(&self) -> impl Hash {
        self
    }
}

impl Content for ObjectMeta {
    fn telling_parts(&self) -> impl Hash {
        (&self.annotations, &self.labels, self.deletion_timestamp.as_ref().map(|time| time.0))
    }
}

impl Content for CopySpec {
    fn telling_parts(&self) -> impl Hash {
        let served = self.required_by.iter().chain(&self.supports).map(|workload| &workload.name);
        let marks = self.configs.iter().map(|config| &config.mark);
        (self.manifest.json(), self.replicas, Vec::from_iter(served.chain(marks)))
    }
}

impl Content for Condition {
    fn telling_parts(&self) -> impl Hash {
        (&self.type_, &self.message, self.observed_generation, self.last_transition_time.0)
    }
}

impl Content for ManifestStatus {
    fn telling_parts(&self) -> impl Hash {
        let object = &self.identifier.object;
        let drifted = self.drift_details.as_ref().map(|details| details.observation_time.0);
        let diffed = self.diff_details.as_ref().map(|details| details.observation_time.0);
        (&object.namespace, &object.name, &self.status, &self.cause, drifted, diffed)
    }
}

#[derive(PartialEq)]
struct Entry<T>(T);

impl<T: Shared> Eq for Entry<T> {}

impl<T: Shared> Hash for Entry<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.telling_parts().hash(state);
    }
}

pub(crate) struct Pool<T>(Mutex<Values<T>>);

struct Values<T> {
    all: HashSet<Entry<T>>,
    /// At this size it drops those that are not in use, so that each new value pays for little of that.
    sweep_at: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::new(Values { all: HashSet::new(), sweep_at: 0 }))
    }
}

impl<T: Shared> Pool<T> {
    pub(crate) fn share(&self, value: T) -> T {
        let Values { all, sweep_at } = &mut *self.0.lock();
        let new = Entry(value.clone());
        if let Some(known) = all.get(&new) {
            return known.0.clone();
        }
        if all.len() >= *sweep_at {
            all.retain(|entry| entry.0.has_clones());
            *sweep_at = all.len() + all.len() / 4;
        }
        all.insert(new);
        value
    }
}

/// The Works of one template differ in little but their names and times, and those of one cluster have much
/// the same conditions.
#[derive(Default)]
pub(crate) struct WorkParts {
    metadata: Pool<Arc<ObjectMeta>>,
    manifests: Pool<Manifest>,
    specs: Pool<Arc<CopySpec>>,
    conditions: Pool<Arc<Condition>>,
    observed: Pool<Arc<ManifestStatus>>,
}

impl WorkParts {
    pub(crate) fn share(&self, work: &mut ClusterCopy) {
        work.metadata.rest = self.metadata.share(work.metadata.rest.clone());
        let spec = work.spec_mut();
        spec.manifest = self.manifests.share(spec.manifest.clone());
        work.spec = self.specs.share(work.spec.clone());
        for condition in &mut work.status.common.conditions {
            *condition = self.conditions.share(condition.clone());
        }
        for observed in &mut work.status.manifest_statuses {
            *observed = self.observed.share(observed.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_and_unused_ones_do_not_pile_up() {
        // These have the same telling parts.
        let value =
            |number| Arc::new(ObjectMeta { generation: Some(number), ..ObjectMeta::default() });
        let pool = Pool::default();
        let used: Vec<_> = (0..100).map(|number| pool.share(value(number))).collect();
        for number in 100..1000 {
            assert_eq!(pool.share(value(number)), value(number));
        }
        assert!(pool.0.lock().all.len() <= 126);
        assert!(Arc::ptr_eq(&used[7], &pool.share(value(7))));
    }
}
