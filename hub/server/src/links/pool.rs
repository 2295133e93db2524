//! One copy of each value that many objects have alike, such as a cluster's list of APIs or a manifest.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use towline_api::cluster::ApiEnablement;
use towline_api::manifest::Manifest;

pub(crate) type ApiLists = Pool<Arc<Vec<ApiEnablement>>>;

/// A value whose clones are one in memory.
pub(crate) trait Shared: Clone + Eq + Hash {
    fn has_clones(&self) -> bool;
}

impl<T: Eq + Hash> Shared for Arc<T> {
    fn has_clones(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Shared for Manifest {
    fn has_clones(&self) -> bool {
        self.is_shared()
    }
}

pub(crate) struct Pool<T>(Mutex<Values<T>>);

struct Values<T> {
    all: HashSet<T>,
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
        if let Some(known) = all.get(&value) {
            return known.clone();
        }
        if all.len() >= *sweep_at {
            all.retain(T::has_clones);
            *sweep_at = all.len() + all.len() / 4;
        }
        all.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_and_unused_ones_do_not_pile_up() {
        let pool = Pool::default();
        let used: Vec<_> = (0..100).map(|number| pool.share(Arc::new(number))).collect();
        for number in 100..10_000 {
            pool.share(Arc::new(number));
        }
        assert!(pool.0.lock().all.len() <= 126);
        assert!(Arc::ptr_eq(&used[7], &pool.share(Arc::new(7))));
    }
}
