//! AccessRequest, and the names of the API through which users reach a member.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::MAX_NAME_LENGTH;
use crate::attributes::{DNS_LABEL, DURATION};
use crate::fields::object::Object;
use crate::fields::status::{Common, RequestPhase, Time};

pub type AccessRequest = Object<AccessSpec, AccessStatus>;

/// The aggregated API that has `clusters/NAME/proxy`.
pub const GROUP: &str = "access.towline.dev";
pub const VERSION: &str = "v1alpha1";

/// Asks for a role in this namespace on one cluster, for a time. It cannot be changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "an AccessRequest cannot be changed; make another"
}]))]
pub struct AccessSpec {
    /// Your user name, as `kubectl auth whoami` prints it. Any other is refused.
    #[schemars(length(min = 1, max = 512))]
    pub user: String,
    pub cluster_ref: ClusterReference,
    /// The member's ClusterRole of this name.
    pub role: Role,
    /// How long the role lasts once it is granted, such as 1h30m. At most 168h.
    #[schemars(regex(pattern = DURATION), length(min = 2, max = 21))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "duration(self) > duration('0s') && duration(self) <= duration('168h')",
        "message": "the duration must be more than zero, and at most 168h"
    }]))]
    pub duration: String,
    /// Why you need it, for whoever approves.
    #[schemars(regex(pattern = r"\S"), length(min = 1, max = 1024))]
    pub reason: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterReference {
    #[schemars(regex(pattern = DNS_LABEL), length(max = MAX_NAME_LENGTH))]
    pub name: String,
}

/// Each has the rights of those before it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    View,
    Edit,
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::View => "view",
            Self::Edit => "edit",
            Self::Admin => "admin",
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessStatus {
    #[serde(flatten)]
    pub common: Common<RequestPhase>,
    /// `towline approve` and `deny` write it. A denial is final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// The hub sets it when it grants the role. It can only be brought forward.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = r"^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-5][0-9]:[0-5][0-9]Z$"))]
    pub expires_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub approved: bool,
    /// The name of the user who decided. Any other is refused.
    #[schemars(length(min = 1, max = 512))]
    pub by: String,
}
