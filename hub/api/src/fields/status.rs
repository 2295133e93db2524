//! The status that every kind shares.

use std::fmt;
use std::sync::Arc;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const READY: &str = "Ready";
pub const APPLIED: &str = "Applied";
pub const PROGRESSING: &str = "Progressing";
pub const AVAILABLE: &str = "Available";
pub const DEGRADED: &str = "Degraded";
pub const DRIFTED: &str = "Drifted";
pub const DIFF_REPORTED: &str = "DiffReported";
pub const DISPATCHING: &str = "Dispatching";
pub const ACTIVATED: &str = "Activated";
pub const EVICTION_SUPPRESSED: &str = "EvictionSuppressed";
pub const ACTS_ON_HUB: &str = "ActsOnHub";
pub const WITHIN_LIMITS: &str = "WithinLimits";
pub const DEPENDENTS_DISAGREE: &str = "DependentsDisagree";
pub const SCHEDULED: &str = "Scheduled";
pub const FULLY_APPLIED: &str = "FullyApplied";
pub const MATCHED: &str = "Matched";
pub const APPROVED: &str = "Approved";
pub const CONNECTED: &str = "Connected";
pub const API_SERVER_HEALTHY: &str = "APIServerHealthy";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Ready,
    #[default]
    Progressing,
    Terminating,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RequestPhase {
    #[default]
    Pending,
    Granted,
    Denied,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    Healthy,
    Unhealthy,
    #[default]
    Unknown,
}

/// A condition's status. True and False were checked; Unknown could not be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl fmt::Display for Truth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Common<P: Default = Phase> {
    /// The generation that this status describes. While it is behind metadata.generation, the rest
    /// is out of date.
    #[serde(default)]
    pub observed_generation: i64,
    /// Sums the conditions up in one word.
    #[serde(default)]
    pub phase: P,
    /// The Ready condition says what the object waits for; the others give the detail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[schemars(transform = atomic_items)]
    pub conditions: Vec<Arc<Condition>>,
}

/// Marks each condition as atomic. The API server then records one manager for each condition, and not
/// for each of its fields, which makes every status write cheaper.
fn atomic_items(list: &mut schemars::Schema) {
    if let Some(item) = list.get_mut("items").and_then(|item| item.as_object_mut()) {
        item.insert("x-kubernetes-map-type".into(), "atomic".into());
    }
}

impl<P: Default> Common<P> {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind).map(Arc::as_ref)
    }

    /// A condition's status for this generation. A condition from another generation counts as Unknown.
    pub fn truth(&self, kind: &str, generation: i64) -> Truth {
        let current = self.condition(kind).filter(|c| c.observed_generation == Some(generation));
        match current.map(|condition| condition.status.as_str()) {
            Some("True") => Truth::True,
            Some("False") => Truth::False,
            _ => Truth::Unknown,
        }
    }

    pub fn is_true(&self, kind: &str, generation: i64) -> bool {
        self.truth(kind, generation) == Truth::True
    }

    pub fn message(&self, kind: &str) -> &str {
        self.condition(kind).map_or("", |condition| &condition.message)
    }
}

/// A status that holds the common part.
pub trait HasCommon {
    type Phase: Copy + Default + Serialize + PartialEq + fmt::Debug;

    fn common(&self) -> &Common<Self::Phase>;
}
