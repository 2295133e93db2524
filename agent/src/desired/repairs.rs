//! Spaces out the repairs of a field that keeps being changed, as by an autoscaler on the member.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use towline_proto::v1::Finding;

/// This many repairs of one field are made at once. After that, they are spaced out.
const PROMPT_REPAIRS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MAX_FIELDS: usize = 256;
/// A change that stays away this long after a repair was not a controller's, and is forgotten.
const CALM: Duration = Duration::from_secs(120);

/// One object's recent repairs, by the field's path.
#[derive(Debug, Clone, Default)]
pub(crate) struct RepairBackoff(BTreeMap<String, Field>);

#[derive(Debug, Clone)]
struct Field {
    /// Who changed it.
    managers: Vec<String>,
    repairs: u32,
    repaired: Instant,
    /// The change is back, and its repair is being put off.
    waiting: bool,
}

impl RepairBackoff {
    /// How long this drift must wait for its repair. Zero unless it keeps coming back.
    pub(crate) fn pause(&mut self, drift: &Finding, now: Instant) -> Duration {
        let is_back = |path: &str| drift.differences.iter().any(|changed| changed.path == path);
        self.0.retain(|path, field| now - field.repaired < CALM || field.waiting && is_back(path));
        let mut longest = Duration::ZERO;
        for (path, field) in &mut self.0 {
            if is_back(path) && field.managers == drift.managers && field.repairs >= PROMPT_REPAIRS
            {
                field.waiting = true;
                let factor = 2u32.saturating_pow(field.repairs - PROMPT_REPAIRS);
                let pause = FIRST_PAUSE.saturating_mul(factor).min(LONGEST_PAUSE);
                longest = longest.max(pause.saturating_sub(now - field.repaired));
            }
        }
        longest
    }

    pub(crate) fn count(&mut self, drift: &Finding, now: Instant) {
        for difference in &drift.differences {
            let repairs = match self.0.remove(&difference.path) {
                Some(field) if field.managers == drift.managers => field.repairs.saturating_add(1),
                _ => 1,
            };
            if self.0.len() < MAX_FIELDS {
                let managers = drift.managers.clone();
                let field = Field { managers, repairs, repaired: now, waiting: false };
                self.0.insert(difference.path.clone(), field);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use towline_proto::v1::Difference;

    use super::*;

    /// Repairs one field as soon as it may be, and says how many seconds that took.
    fn repair(backoff: &mut RepairBackoff, now: &mut Instant, path: &str) -> u64 {
        let difference = Difference { path: path.into(), ..Difference::default() };
        let drift = Finding { differences: vec![difference], ..Finding::default() };
        let pause = backoff.pause(&drift, *now);
        *now += pause;
        assert_eq!(backoff.pause(&drift, *now), Duration::ZERO);
        backoff.count(&drift, *now);
        pause.as_secs()
    }

    #[test]
    fn a_change_that_keeps_coming_back_is_repaired_ever_more_slowly() {
        let mut backoff = RepairBackoff::default();
        let mut now = Instant::now();
        let pauses = [(); 12].map(|()| repair(&mut backoff, &mut now, "/spec/replicas"));
        assert_eq!(pauses, [0, 0, 0, 0, 0, 10, 20, 40, 80, 160, 300, 300]);
        assert_eq!(repair(&mut backoff.clone(), &mut now, "/spec/other"), 0);
        now += CALM;
        assert_eq!(repair(&mut backoff, &mut now, "/spec/replicas"), 0);
    }

    #[test]
    fn changing_two_fields_in_turn_is_slowed_down_too() {
        let mut backoff = RepairBackoff::default();
        let mut now = Instant::now();
        let paths = ["/a", "/b"].repeat(6);
        assert_eq!(paths.iter().map(|path| repair(&mut backoff, &mut now, path)).sum::<u64>(), 10);
    }
}
