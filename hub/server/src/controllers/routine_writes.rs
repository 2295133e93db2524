//! The rate limits on routine status writes: for each cluster, and for each Work.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use towline_api::object::NamespacedName;
use towline_kube::rate_limit::RateLimiter;
use towline_plan::pacing::{
    RECOVERIES_PER_SECOND, RECOVERY_BURST, ROUTINE_WRITE_BURST, ROUTINE_WRITES_PER_SECOND,
    WORK_WRITE_BURST, WORK_WRITES_PER_SECOND,
};

pub(crate) struct RoutineWrites {
    /// By the namespace of a cluster's Works.
    per_cluster: RateLimiter<String>,
    /// By name and generation, so that an edit does not wait for what came before it.
    per_work: RateLimiter<(NamespacedName, i64)>,
    recoveries: RateLimiter<(NamespacedName, i64)>,
    /// A Work that must wait keeps the turn that its generation reserved, so none is overtaken for ever.
    turns: Mutex<HashMap<NamespacedName, (i64, Instant)>>,
}

impl Default for RoutineWrites {
    fn default() -> Self {
        Self {
            per_cluster: RateLimiter::new(ROUTINE_WRITES_PER_SECOND, ROUTINE_WRITE_BURST),
            per_work: RateLimiter::new(WORK_WRITES_PER_SECOND, WORK_WRITE_BURST),
            recoveries: RateLimiter::new(RECOVERIES_PER_SECOND, RECOVERY_BURST),
            turns: Mutex::default(),
        }
    }
}

impl RoutineWrites {
    /// How long this Work must still wait. If that is no time, its turn is used up.
    pub(super) fn wait(&self, work: &NamespacedName, generation: i64) -> Duration {
        let mut turns = self.turns.lock();
        let turn = match turns.remove(work) {
            Some((reserved_by, turn)) if reserved_by == generation => turn,
            _ => {
                let own = self.per_work.reserve(&(work.clone(), generation));
                own.max(self.per_cluster.reserve(&work.namespace))
            }
        };
        let wait = turn.duration_since(Instant::now());
        if !wait.is_zero() {
            turns.insert(work.clone(), (generation, turn));
        }
        wait
    }

    /// The same for a write that makes it Ready again.
    pub(super) fn wait_to_recover(&self, work: &NamespacedName, generation: i64) -> Duration {
        let key = (work.clone(), generation);
        if let Err(wait) = self.recoveries.take(&key, 1) {
            return wait;
        }
        let wait = self.wait(work, generation);
        if !wait.is_zero() {
            self.recoveries.refund(&key);
        }
        wait
    }

    /// For a Work that has gone, or is another replica's to write.
    pub(super) fn forget(&self, work: &NamespacedName) {
        self.turns.lock().remove(work);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(namespace: &str, name: &str) -> NamespacedName {
        NamespacedName { namespace: namespace.into(), name: name.into() }
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_a_clusters_works_wait_in_turn_and_no_other_clusters_do() {
        let spacing = Duration::from_millis(100);
        let [a, b, other] = [named("east", "a"), named("east", "b"), named("west", "a")];
        let writes = RoutineWrites::default();
        let wait = |work: &NamespacedName| writes.wait(work, 1);
        assert!((0..ROUTINE_WRITE_BURST).all(|n| wait(&named("east", &n.to_string())).is_zero()));
        assert_eq!([&a, &b, &a].map(wait), [1, 2, 1].map(|n| spacing * n));
        assert!(wait(&other).is_zero());
        tokio::time::advance(spacing).await;
        assert_eq!([&a, &a, &b].map(wait), [0, 2, 1].map(|n| spacing * n));

        for work in [a, b, other] {
            writes.forget(&work);
        }
        assert!(writes.turns.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_work_that_flaps_waits_alone_and_only_until_it_is_edited() {
        let (writes, flapping) = (RoutineWrites::default(), named("east", "a"));
        assert!((0..WORK_WRITE_BURST).all(|_| writes.wait(&flapping, 1).is_zero()));
        assert_eq!(writes.wait(&flapping, 1), Duration::from_secs(1));
        assert!(writes.wait(&named("east", "b"), 1).is_zero());

        assert!((0..RECOVERY_BURST).all(|_| writes.wait_to_recover(&flapping, 2).is_zero()));
        assert_eq!(writes.wait_to_recover(&flapping, 2), Duration::from_secs(5));
        assert!(writes.wait(&flapping, 2).is_zero());
    }
}
