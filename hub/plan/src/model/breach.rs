//! How a copy is, or would be, outside a PlacementLimit.

use std::fmt;

use towline_api::object::NamespacedName;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Breach {
    /// The limit's name.
    pub limit: String,
    pub of: Forbidden,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Forbidden {
    /// The limit cannot be read.
    Everything,
    Cluster,
    /// Such as `Deployment.apps`.
    Kind(String),
    /// To tolerate the taint with this key.
    Taint(String),
    /// This OverridePolicy has a rule for a cluster that the limit does not allow.
    Override(NamespacedName),
    /// To send what no release has for which this stage was approved.
    Unapproved(String),
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the PlacementLimit {} ", self.limit)?;
        match &self.of {
            Forbidden::Everything => write!(f, "cannot be read"),
            Forbidden::Cluster => write!(f, "does not allow the cluster"),
            Forbidden::Kind(kind) => write!(f, "does not allow the kind {kind}"),
            Forbidden::Taint(key) => write!(f, "does not allow tolerating the taint {key}"),
            Forbidden::Override(policy) => {
                write!(f, "does not allow the OverridePolicy {policy} on the cluster")
            }
            Forbidden::Unapproved(stage) => {
                write!(f, "allows only a release whose stage {stage} was approved")
            }
        }
    }
}
