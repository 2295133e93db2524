//! A cause, and which of two is worse.

use std::cmp::Reverse;

use crate::desired::StoredCause;

/// A count of restarts is reported as the highest of these that it has reached.
const RESTART_STEPS: [i64; 5] = [1, 5, 20, 100, 1000];

/// Worst first: what never mends by itself comes before what may be a slow start, or is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    Image,
    Configuration,
    OutOfMemory,
    CrashLoop,
    NoNode,
    Sandbox,
    NotCreated,
    Probe,
    Ended,
    /// It is any of the others, in a pod that a StatefulSet has yet to replace.
    EarlierRevision,
    /// It was found before the agent restarted, and is yet to be looked at again.
    Remembered,
}

/// The least is the worst.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cause {
    pub(super) trouble: Trouble,
    pub(super) text: String,
    /// Zero unless a container keeps being restarted.
    restart_step: Reverse<i64>,
}

impl Cause {
    pub(super) fn new(trouble: Trouble, text: impl Into<String>) -> Self {
        Self { trouble, text: text.into(), restart_step: Reverse(0) }
    }

    pub(super) fn with_restarts(self, restarts: i64) -> Self {
        let step = RESTART_STEPS.into_iter().rfind(|step| *step <= restarts).unwrap_or(0);
        Self { restart_step: Reverse(step), ..self }
    }

    pub(super) fn remembered(stored: &StoredCause) -> Self {
        Self::new(Trouble::Remembered, &stored.text).with_restarts(stored.restarts)
    }

    pub(super) fn to_store(&self, version: String) -> StoredCause {
        StoredCause { version, text: self.text.clone(), restarts: self.restart_step.0 }
    }

    pub(super) fn is_restarting(&self) -> bool {
        self.restart_step.0 > 0
    }

    /// The text, and then the restarts, which are no part of what clusters are grouped by.
    pub(super) fn in_full(&self) -> String {
        match self.restart_step.0 {
            0 => self.text.clone(),
            step => format!("{} ({step}+ restarts)", self.text),
        }
    }
}
