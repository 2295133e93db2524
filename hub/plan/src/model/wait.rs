//! Why a cluster is not sent the current revision, or its order to remove.

use std::fmt;
use std::sync::Arc;

use towline_api::object::NamespacedName;
use towline_kinds::RuleError;

use super::breach::Breach;
use super::configs::ConfigWait;
use super::names::title;
use super::reason::Reason;
use super::sequence::{ArrivalWait, RemovalWait};
use super::text::some_of;

#[derive(Debug, Clone, PartialEq)]
pub enum Wait {
    OverrideFailed(OverrideFailure),
    /// Its manifest cannot be made. This holds the whole template.
    RuleFailed(RuleError),
    /// The policy of a workload that needs the object lists override policies that do not exist.
    MissingOverrides {
        policy: NamespacedName,
        names: Vec<String>,
    },
    OutsideLimit(Breach),
    /// It is divided among other clusters, and a script names it as a dependency on this one.
    NoShare,
    /// A person wrote the Work of this name, for the same object.
    HandWrittenWork(String),
    /// The copy on this other cluster must be removed first.
    RemovalOn(String),
    Rollout(RolloutWait),
    Release(ReleaseWait),
    /// Under `restartOnChange`, new pods wait for what they read.
    Config(ConfigWait),
    /// A webhook configuration or an APIService waits for its backend.
    Arrival(ArrivalWait),
    /// Another object must leave the cluster first.
    Removal(RemovalWait),
}

impl Wait {
    /// Whether the cluster is sent just what its release says, which is not the current revision.
    pub(crate) fn has_its_release(&self) -> bool {
        matches!(self, Self::Release(wait) if wait.has_its_release)
    }
}

/// The cluster's release does not have the current revision.
#[derive(Debug, Clone, PartialEq)]
pub struct ReleaseWait {
    pub reason: Reason,
    pub message: String,
    pub(crate) has_its_release: bool,
}

/// What must happen before a rollout reaches a cluster. It is shown after the word "until".
#[derive(Debug, Clone, PartialEq)]
pub enum RolloutWait {
    Suspended,
    OutOfTouch,
    /// A workload that needs the object has yet to get its own new revision there.
    DependentBehind,
    /// The revision failed on these clusters, which use up `maxUnavailable` and no longer have a copy.
    FailedOn(Arc<[String]>),
    /// These clusters use up `maxUnavailable`.
    Turn {
        unavailable: Arc<[String]>,
        min_ready_seconds: i64,
    },
}

impl fmt::Display for RolloutWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suspended => f.write_str("dispatching resumes"),
            Self::OutOfTouch => f.write_str("it is back in touch"),
            Self::DependentBehind => f.write_str("the workload that needs it is updated"),
            Self::FailedOn(clusters) => {
                let clusters = some_of(clusters.iter(), ", ");
                write!(f, "the revision that failed on {clusters} is replaced or reverted")
            }
            Self::Turn { unavailable, min_ready_seconds } => {
                let clusters = some_of(unavailable.iter(), ", ");
                match min_ready_seconds {
                    0 => write!(f, "{clusters} is Ready"),
                    seconds => write!(f, "{clusters} has been Ready for {seconds} s"),
                }
            }
        }
    }
}

/// An override rule that cannot be applied. It quotes no value, which could be a Secret's.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OverrideFailure {
    pub policy: NamespacedName,
    pub rule: usize,
    pub path: Option<String>,
    pub why: String,
}

impl fmt::Display for OverrideFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, rule {}", title("OverridePolicy", &self.policy), self.rule)?;
        if let Some(path) = &self.path {
            write!(f, ", path {path}")?;
        }
        write!(f, ": {}", self.why)
    }
}
