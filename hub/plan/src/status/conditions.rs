//! Writing conditions and the phase, and the Event that tells of a change in them.

use std::sync::Arc;

use jiff::Timestamp;
use towline_api::status::{
    ACTS_ON_HUB, API_SERVER_HEALTHY, APPLIED, CONNECTED, Common, Condition, DEGRADED, DRIFTED,
    EVICTION_SUPPRESSED, Phase, READY, SCHEDULED, Time, Truth, WITHIN_LIMITS,
};

use crate::model::{EventReason, PlannedEvent, Verdict, clip, whole_seconds};

/// Builds the next common status from the stored one. What is not set stays as it is.
pub(crate) struct Conditions<P: Default = Phase> {
    status: Common<P>,
    now: Time,
}

impl<P: Clone + Default> Conditions<P> {
    pub(crate) fn new(stored: &Common<P>, generation: i64, now: Timestamp) -> Self {
        let status = Common { observed_generation: generation, ..stored.clone() };
        Self { status, now: whole_seconds(now) }
    }

    pub(crate) fn set(&mut self, kind: &str, verdict: Verdict) {
        let mut condition = Condition {
            type_: kind.into(),
            status: verdict.truth.to_string(),
            reason: verdict.reason.to_string(),
            message: clip(verdict.message),
            observed_generation: Some(self.status.observed_generation),
            last_transition_time: self.now.clone(),
        };
        match self.status.conditions.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition.into();
            }
            None => self.status.conditions.push(condition.into()),
        }
    }

    /// Takes back what a condition said, without adding one that was never checked.
    pub(crate) fn set_if_present(&mut self, kind: &str, verdict: Verdict) {
        if self.status.condition(kind).is_some() {
            self.set(kind, verdict);
        }
    }

    /// Says that every condition still holds for this generation.
    pub(crate) fn renewed(mut self) -> Common<P> {
        for condition in &mut self.status.conditions {
            Arc::make_mut(condition).observed_generation = Some(self.status.observed_generation);
        }
        self.status
    }

    pub(crate) fn finish_in(mut self, phase: P, ready: Verdict) -> Common<P> {
        self.set(READY, ready);
        Common { phase, ..self.status }
    }
}

impl Conditions {
    /// Sets Ready, and the phase from it, so that the two cannot disagree.
    pub(crate) fn finish(self, ready: Verdict, is_terminating: bool) -> Common {
        if is_terminating {
            self.finish_in(Phase::Terminating, ready.with(Truth::False))
        } else if ready.holds() {
            self.finish_in(Phase::Ready, ready)
        } else {
            self.finish_in(Phase::Progressing, ready)
        }
    }
}

/// Names each change of phase or of a condition's status. An absent condition counts as Unknown.
pub fn change_event<P: Default + PartialEq + std::fmt::Debug>(
    old: &Common<P>,
    new: &Common<P>,
) -> Option<PlannedEvent> {
    let mut reason = EventReason::ConditionChanged;
    let mut changes = Vec::new();
    if old.phase != new.phase {
        reason = EventReason::PhaseChanged;
        changes.push(format!("Phase changed from {:?} to {:?}", old.phase, new.phase));
    }
    let mut warning = false;
    for Condition { type_, status, .. } in new.conditions.iter().map(Arc::as_ref) {
        let before = old.condition(type_).map_or("Unknown", |old| &old.status);
        if before != status {
            changes.push(format!("{type_} changed from {before} to {status}"));
            warning |= matches!(
                (type_.as_str(), status.as_str()),
                (ACTS_ON_HUB | DEGRADED | DRIFTED | EVICTION_SUPPRESSED, "True")
                    | (
                        APPLIED | SCHEDULED | CONNECTED | API_SERVER_HEALTHY | WITHIN_LIMITS,
                        "False"
                    )
            );
        }
    }
    (!changes.is_empty()).then(|| PlannedEvent { reason, message: changes.join("; "), warning })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reason;
    use crate::testing::at;

    fn write(stored: &Common, second: i64, ready: Verdict) -> Common {
        Conditions::new(stored, second, at(second)).finish(ready, false)
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let first = write(&Common::default(), 1, Verdict::no(Reason::Applying, ""));
        let reworded = write(&first, 2, Verdict::no(Reason::Unhealthy, "other words"));
        let ready = write(&reworded, 3, Verdict::yes(Reason::Ready, ""));
        let stamps = |status: &Common| {
            (status.conditions[0].last_transition_time.0, status.conditions[0].observed_generation)
        };
        assert_eq!((stamps(&reworded), stamps(&ready)), ((at(1), Some(2)), (at(3), Some(3))));
        assert_eq!(change_event(&first, &reworded), None);
    }

    #[test]
    fn another_controllers_condition_is_left_alone() {
        let mut theirs = Conditions::new(&Common::default(), 1, at(1));
        theirs.set("Audited", Verdict::yes(Reason::Success, ""));
        let stored = theirs.finish(Verdict::no(Reason::Applying, ""), false);
        assert_eq!(
            write(&stored, 2, Verdict::yes(Reason::Unhealthy, "")).conditions[0],
            stored.conditions[0]
        );
    }

    #[test]
    fn an_event_names_every_change() {
        let status = |ready: bool| {
            let verdict = Verdict::yes(Reason::Healthy, "").with(ready.into());
            let mut writer = Conditions::new(&Common::default(), 1, at(1));
            writer.set("Available", verdict.clone());
            writer.finish(verdict, false)
        };
        assert_eq!(
            change_event(&status(false), &status(true)).unwrap().message,
            "Phase changed from Progressing to Ready; Available changed from False to True; Ready changed from False to True"
        );
        assert_eq!(
            change_event(&Common::default(), &status(false)).unwrap().reason,
            EventReason::ConditionChanged
        );
    }
}
