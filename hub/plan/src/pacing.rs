//! Every rule on how long the hub puts off a write or a plan, with its constants.
//!
//! These rules save writes and share the API server fairly. None of them decides what is written.

use std::time::Duration;

use towline_api::binding::Binding;
use towline_api::policy::PolicyStatus;
use towline_api::status::{APPLIED, AVAILABLE, Phase, Truth};
use towline_api::work::WorkStatus;

use crate::index::Sweep;
use crate::model::ClusterCopy;
use crate::status::work::is_routine;

/// How many bindings may start a failover or a failback at once, after a quiet time.
pub const MOVE_BURST: u32 = 10;

/// The rate of routine Work status writes for one cluster, so that a member whose objects keep
/// changing cannot keep the API server from the others.
pub const ROUTINE_WRITES_PER_SECOND: f64 = 10.0;
pub const ROUTINE_WRITE_BURST: u32 = 50;

/// The same for one generation of one Work. Each write is passed on to its binding and its template.
pub const WORK_WRITES_PER_SECOND: f64 = 1.0;
pub const WORK_WRITE_BURST: u32 = 20;

/// The same for those of them that make it Ready again. Ready can end only after one, so this bounds what
/// an object that flaps costs, and delays no end of Ready.
pub const RECOVERIES_PER_SECOND: f64 = 0.2;
pub const RECOVERY_BURST: u32 = 10;

/// How long a new supporting object waits before it looks again whether its workloads are scheduled.
pub const WAIT_FOR_WORKLOADS: Duration = Duration::from_millis(100);

/// How long changes are collected before an override policy's status is computed.
pub const OVERRIDE_DEBOUNCE: Duration = Duration::from_millis(400);

/// How long an Event gives way to placement and status writes.
pub const LONGEST_EVENT_DELAY: Duration = Duration::from_secs(1);

/// How long changes are collected before a binding's status is computed. That takes a pass over
/// every Work, so it waits longer the more there are. A stored Ready must end soon, and waits much less.
pub fn binding_debounce(works: usize, stored: Phase) -> Duration {
    let per_work = Duration::from_micros(if stored == Phase::Ready { 100 } else { 2000 });
    per_work * works.saturating_sub(10).min(2500).try_into().unwrap_or(0)
}

/// A binding with more Works than this is *wide*. One write of its status costs the API server as much as
/// dozens of Works, and megabytes.
pub const WIDE_BINDING: usize = 50;
/// How many statuses of wide bindings are written at a time.
pub const WIDE_WRITES_AT_ONCE: usize = 4;
/// How often a status that is put off looks whether the hub is still busy.
pub const BUSY_CHECK: Duration = Duration::from_secs(5);

/// How much longer changes are collected while Works wait to be written. That is only for a wide binding
/// which already says that its spec is under way, and has a Work that is missing or not Ready. The first refusal
/// is not put off, because it ends the Ready of the policies whose workloads need the object.
pub fn busy_debounce<'a>(
    binding: &Binding,
    works: impl Iterator<Item = &'a ClusterCopy>,
    count: usize,
) -> Duration {
    let says_under_way = binding.status.common.phase != Phase::Ready && binding.is_observed();
    let says_refused = binding.status.summary.as_ref().is_some_and(|summary| summary.failed > 0);
    let unready: Vec<_> = works.filter(|work| !work.is_ready()).collect();
    let is_under_way = count < binding.spec.clusters.len() || !unready.is_empty();
    let is_refused = unready.iter().any(|work| work.truth(APPLIED) == Truth::False);
    if !says_under_way || !is_under_way || is_refused && !says_refused {
        return Duration::ZERO;
    }
    let wide = count.max(binding.spec.clusters.len()).saturating_sub(WIDE_BINDING);
    Duration::from_secs(wide.min(180) as u64)
}

/// The same as `binding_debounce` for a policy, whose status takes a pass over every template that it selects.
pub fn policy_debounce(stored: &PolicyStatus) -> Duration {
    if stored.common.phase == Phase::Ready {
        return Duration::from_millis(100);
    }
    let per_template = Duration::from_millis(1);
    Duration::from_millis(400) + per_template * stored.matched.clamp(0, 4000).unsigned_abs()
}

/// How long changes are collected for a limit's status, which reads every binding of its namespaces.
pub const LIMIT_DEBOUNCE: Duration = Duration::from_millis(500);

/// How long changes are collected before a policy's releases are planned, which reads every Work of theirs.
pub fn release_debounce(clusters: usize) -> Duration {
    Duration::from_millis(100)
        + Duration::from_millis(3) * clusters.min(1500).try_into().unwrap_or(0)
}

/// How many Events of one reason a template gets at once, and one of the hub's own objects.
pub const TEMPLATE_EVENT_BURST: u32 = 10;
pub const OWN_EVENT_BURST: u32 = 25;
/// How many more either gets in each second.
pub const EVENT_RATE: f64 = 1.0 / 60.0;

/// How long a stored manifest must be unused before it is deleted.
pub const UNUSED_MANIFEST_GRACE: Duration = Duration::from_secs(15);

/// How much longer a status waits for an agent's report that is expected any moment, so that the hub
/// writes once and not twice. A stored Ready waits only long enough for delivery to go first.
pub fn wait_for_report(stored: Phase, waited: Duration) -> Option<Duration> {
    let limit = Duration::from_millis(if stored == Phase::Ready { 25 } else { 1000 });
    (waited < limit).then(|| limit - waited)
}

/// How long the cluster's rate limit may delay this status. `None` if the limit does not apply to it.
pub fn longest_routine_delay(
    work: &ClusterCopy,
    status: &WorkStatus,
    unready_for: Duration,
) -> Option<Duration> {
    if !is_routine(work, status) {
        return None;
    }
    let is_available = |status: &WorkStatus| status.common.is_true(AVAILABLE, work.generation());
    if is_available(status) && !is_available(&work.status) {
        // Failover may be counting how long the copy has been unready, so a recovery waits little.
        return Some(Duration::from_secs(30).saturating_sub(unready_for));
    }
    Some(Duration::MAX)
}

/// The pause after a sweep. The changes that come during it share the next one. A plan costs more in
/// a larger fleet, so without a longer pause there, the time for all to join would grow with its square.
pub fn pause_after_sweep(sweep: &Sweep, clusters: usize) -> Duration {
    let shortest = Duration::from_millis(100);
    match sweep {
        Sweep::Clusters => {
            Duration::from_millis(2 * clusters as u64).clamp(shortest, Duration::from_secs(5))
        }
        Sweep::Policies(_) => shortest,
    }
}

/// Whether a template has so many Works to write that they share a limit with other such templates'.
pub fn is_fan_out(works_due: usize) -> bool {
    works_due > 4
}

/// How many such templates write at one time.
pub const FAN_OUTS_AT_ONCE: usize = 3;

/// After how many written Works a placement ends its pass, if other templates wait. Each pass plans
/// afresh, so the number of passes must not grow with the fleet.
pub fn works_per_pass(works_due: usize) -> usize {
    (works_due / 32).max(32)
}

#[cfg(test)]
mod tests {
    use towline_api::work::CopyState;

    use super::*;
    use crate::testing::World;

    #[test]
    fn a_binding_waits_longer_the_more_works_it_has_and_less_if_it_says_ready() {
        let waits = |phase| [10, 110, 9999].map(|works| binding_debounce(works, phase).as_millis());
        assert_eq!(waits(Phase::Progressing), [0, 200, 5000]);
        assert_eq!(waits(Phase::Ready), [0, 10, 250]);
    }

    #[test]
    fn a_busy_hub_puts_off_only_the_progress_of_a_wide_binding() {
        let names = Vec::from_iter((0..60).map(|number| format!("shop-{number}")));
        let world = World::placed_on(&Vec::from_iter(names.iter().map(String::as_str)));
        let stored = Binding::clone(world.situation.binding.as_ref().unwrap());
        let ready = Binding { status: world.status(), ..stored };
        let mut under_way = ready.clone();
        under_way.status.common.phase = Phase::Progressing;
        let waits = |binding: &Binding, count| {
            busy_debounce(binding, world.situation.own_copies().take(count), count).as_secs()
        };
        assert_eq!(waits(&under_way, 59), 10);
        // Neither the beginning nor the end of Ready waits, nor the first word on a spec.
        assert_eq!((waits(&under_way, 60), waits(&ready, 59)), (0, 0));
        let mut edited = under_way.clone();
        edited.metadata.generation = Some(edited.generation() + 1);
        assert_eq!(waits(&edited, 59), 0);
        under_way.spec.clusters.truncate(WIDE_BINDING);
        assert_eq!(waits(&under_way, 1), 0);
    }

    #[test]
    fn a_busy_hub_does_not_put_off_the_first_refusal() {
        let names = Vec::from_iter((0..60).map(|number| format!("shop-{number}")));
        let mut world = World::placed_on(&Vec::from_iter(names.iter().map(String::as_str)));
        let mut binding = Binding::clone(world.situation.binding.as_ref().unwrap());
        binding.status = world.status();
        binding.status.common.phase = Phase::Progressing;
        world.report("shop-0", CopyState::Failed);
        let waits = |binding: &Binding| {
            busy_debounce(binding, world.situation.own_copies(), names.len()).as_secs()
        };
        assert_eq!(waits(&binding), 0);
        binding.status = world.status();
        assert_eq!(waits(&binding), 10);
    }

    #[test]
    fn a_policy_waits_for_a_bounded_time() {
        let mut status = PolicyStatus { matched: 99_999, ..PolicyStatus::default() };
        assert_eq!(policy_debounce(&status).as_millis(), 4400);
        status.common.phase = Phase::Ready;
        assert_eq!(policy_debounce(&status).as_millis(), 100);
    }

    #[test]
    fn a_stored_ready_hardly_waits_for_a_report() {
        let waited = Duration::from_millis(25);
        assert_eq!(wait_for_report(Phase::Ready, waited), None);
        assert_eq!(wait_for_report(Phase::Progressing, waited), Some(Duration::from_millis(975)));
    }

    #[test]
    fn sweeps_and_passes_scale_with_the_fleet() {
        let pause = |clusters| pause_after_sweep(&Sweep::Clusters, clusters).as_millis();
        assert_eq!([3, 500, 9999].map(pause), [100, 1000, 5000]);
        assert_eq!([5, 1000, 3200].map(works_per_pass), [32, 32, 100]);
    }
}
