//! What the planner tells users: the value of a condition, or an Event.

use std::collections::BTreeSet;

use towline_api::status::{Common, Truth};

use super::reason::Reason;
use super::text::some_of;

/// The status, reason and message of one condition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub truth: Truth,
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    pub fn yes(reason: Reason, message: impl Into<String>) -> Self {
        Self { truth: Truth::True, reason, message: message.into() }
    }

    pub fn no(reason: Reason, message: impl Into<String>) -> Self {
        Self { truth: Truth::False, reason, message: message.into() }
    }

    pub fn unknown(reason: Reason, message: impl Into<String>) -> Self {
        Self { truth: Truth::Unknown, reason, message: message.into() }
    }

    pub fn holds(&self) -> bool {
        self.truth == Truth::True
    }

    /// The same reason and message, with another status.
    pub(crate) fn with(&self, truth: Truth) -> Self {
        Self { truth, ..self.clone() }
    }
}

/// The reason of a stored condition.
pub fn stored_reason(status: &Common, condition: &str) -> Option<Reason> {
    Reason::parse(&status.condition(condition)?.reason)
}

/// What a policy asks for and does not place, as sentences.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LeftOut {
    /// What it names and cannot place.
    pub refused: BTreeSet<String>,
    /// What may well be meant so, such as an exception that another policy makes.
    pub remarks: BTreeSet<String>,
    /// Each selector names a kind, and finds bookkeeping of it. So if nothing is placed, no selector is mistaken.
    pub finds_bookkeeping: bool,
}

impl LeftOut {
    /// Why the policy is not Ready, if that follows from this.
    pub fn verdict(&self) -> Option<Verdict> {
        let which = some_of(&self.refused, "; ");
        let message = format!("it cannot place all that it names: {which}");
        (!self.refused.is_empty()).then(|| Verdict::no(Reason::CannotPlace, message))
    }
}

/// A Kubernetes Event to record, once the write that it tells of is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlannedEvent {
    pub reason: EventReason,
    pub message: String,
    pub warning: bool,
}

/// The `reason` of an Event. It is stored as the variant's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum EventReason {
    PhaseChanged,
    ConditionChanged,
    DriftRepaired,
    EvictionStarted,
    EvictionCancelled,
    FailedBack,
    Rebalanced,
    TaintAdded,
    TaintRemoved,
    TaintLeft,
    OutsideLimit,
    // The rest are Karmada's, and users' alerts go by their names.
    ApplyPolicySucceed,
    PreemptPolicySucceed,
    ScheduleBindingSucceed,
    ScheduleBindingFailed,
    ApplyOverridePolicyFailed,
    SyncFailed,
    DependencyPolicyConflict,
    EvictWorkloadFromClusterSucceed,
    EvictWorkloadFromClusterFailed,
}
