//! Writing conditions, and putting a change of status into words.

use jiff::Timestamp;
use towline_api::status::{Common, Condition, Phase, READY, Time, Truth};

const MAX_MESSAGE_BYTES: usize = 2048;
const MAX_NAMED: usize = 3;

/// One condition's worth of judgement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub truth: Truth,
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    pub fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        Self { truth: Truth::True, reason, message: message.into() }
    }

    pub fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self { truth: Truth::False, reason, message: message.into() }
    }

    pub fn unknown(reason: &'static str, message: impl Into<String>) -> Self {
        Self { truth: Truth::Unknown, reason, message: message.into() }
    }

    pub fn holds(&self) -> bool {
        self.truth == Truth::True
    }

    /// The same words, with another status.
    pub(crate) fn with(&self, truth: Truth) -> Self {
        Self { truth, ..self.clone() }
    }
}

/// Builds the next common status from the stored one. What is not set stays as it is.
pub(crate) struct Writer<P: Default = Phase> {
    status: Common<P>,
    now: Time,
}

impl<P: Clone + Default> Writer<P> {
    pub(crate) fn new(stored: &Common<P>, generation: i64, now: Timestamp) -> Self {
        Self {
            status: Common { observed_generation: generation, ..stored.clone() },
            now: whole_seconds(now),
        }
    }

    pub(crate) fn set(&mut self, kind: &str, verdict: Verdict) {
        let mut condition = Condition {
            type_: kind.into(),
            status: verdict.truth.to_string(),
            reason: verdict.reason.into(),
            message: clip(verdict.message),
            observed_generation: Some(self.status.observed_generation),
            last_transition_time: self.now.clone(),
        };
        match self.status.conditions.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None => self.status.conditions.push(condition),
        }
    }

    /// Takes back an earlier word, without adding a condition that was never checked.
    pub(crate) fn revise(&mut self, kind: &str, verdict: Verdict) {
        if self.status.condition(kind).is_some() {
            self.set(kind, verdict);
        }
    }

    pub(crate) fn finish(mut self, phase: P, ready: Verdict) -> Common<P> {
        self.set(READY, ready);
        Common { phase, ..self.status }
    }
}

impl Writer {
    /// The one place that sets a phase, so that it cannot disagree with the Ready condition.
    pub(crate) fn conclude(self, ready: Verdict, terminating: bool) -> Common {
        match (terminating, ready.holds()) {
            (true, _) => self.finish(Phase::Terminating, ready.with(Truth::False)),
            (false, true) => self.finish(Phase::Ready, ready),
            (false, false) => self.finish(Phase::Progressing, ready),
        }
    }
}

/// The API server stores no fractions, and a status must compare equal to its stored self.
pub fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

pub(crate) fn clip(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push('…');
    }
    message
}

/// Names the first few items, and counts the rest.
pub(crate) fn some_of(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    let mut items = items.into_iter();
    let named = items.by_ref().take(MAX_NAMED).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => named,
        rest => format!("{named}{separator}and {rest} more"),
    }
}

pub(crate) fn count(number: usize) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// What an Event says about one status write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Announcement {
    pub reason: &'static str,
    pub message: String,
    pub warning: bool,
}

/// Names each change of phase or of a condition's status. An absent condition counts as Unknown.
pub fn announce<P: Default + PartialEq + std::fmt::Debug>(
    old: &Common<P>,
    new: &Common<P>,
) -> Option<Announcement> {
    let phase = (old.phase != new.phase)
        .then(|| format!("Phase changed from {:?} to {:?}", old.phase, new.phase));
    let reason = if phase.is_some() { "PhaseChanged" } else { "ConditionChanged" };
    let mut changes = Vec::from_iter(phase);
    let mut warning = false;
    for condition in &new.conditions {
        let before = old.condition(&condition.type_).map_or("Unknown", |old| &old.status);
        if before != condition.status {
            changes
                .push(format!("{} changed from {before} to {}", condition.type_, condition.status));
            warning |= matches!(
                (condition.type_.as_str(), condition.status.as_str()),
                ("Degraded" | "Drifted" | "EvictionSuppressed", "True")
                    | ("Applied" | "Scheduled" | "Connected" | "APIServerHealthy", "False")
            );
        }
    }
    (!changes.is_empty()).then(|| Announcement { reason, message: changes.join("; "), warning })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    fn write(stored: &Common, second: i64, ready: Verdict) -> Common {
        Writer::new(stored, second, at(second)).conclude(ready, false)
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let first = write(&Common::default(), 1, Verdict::no("A", ""));
        let reworded = write(&first, 2, Verdict::no("B", "other words"));
        let ready = write(&reworded, 3, Verdict::yes("C", ""));
        let stamps = |status: &Common| {
            (status.conditions[0].last_transition_time.0, status.conditions[0].observed_generation)
        };
        assert_eq!((stamps(&reworded), stamps(&ready)), ((at(1), Some(2)), (at(3), Some(3))));
        assert_eq!(announce(&first, &reworded), None);
    }

    #[test]
    fn another_controllers_condition_is_left_alone() {
        let mut theirs = Writer::new(&Common::default(), 1, at(1));
        theirs.set("Audited", Verdict::yes("Fine", ""));
        let stored = theirs.conclude(Verdict::no("A", ""), false);
        assert_eq!(write(&stored, 2, Verdict::yes("B", "")).conditions[0], stored.conditions[0]);
    }

    #[test]
    fn an_event_names_every_change() {
        let status = |ready: bool| {
            let verdict = Verdict::yes("R", "").with(ready.into());
            let mut writer = Writer::new(&Common::default(), 1, at(1));
            writer.set("Available", verdict.clone());
            writer.conclude(verdict, false)
        };
        assert_eq!(
            announce(&status(false), &status(true)).unwrap().message,
            "Phase changed from Progressing to Ready; Available changed from False to True; Ready changed from False to True"
        );
        assert_eq!(
            announce(&Common::default(), &status(false)).unwrap().reason,
            "ConditionChanged"
        );
    }
}
