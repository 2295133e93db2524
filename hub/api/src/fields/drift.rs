//! How objects are applied, and how their drift is reported.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::is_default;
use crate::fields::object::ResourceIdentifier;
use crate::fields::status::Time;

/// The path of the difference that says that the member lacks the object.
pub const WHOLE_OBJECT: &str = "/";

/// How the agent writes an object, and what it does when the member's copy differs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplyStrategy {
    /// ReportDiff compares, and never creates, changes or deletes.
    #[serde(default)]
    pub r#type: ApplyType,
    /// Always repairs drift. IfNotDrifted reports drift and leaves it, until the template changes.
    #[serde(default)]
    pub when_to_apply: WhenToApply,
    /// What to do about an object of the same name that Towline did not make. Unset, it follows
    /// conflictResolution: Abort means Never, and Overwrite means Always.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_to_take_over: Option<TakeOver>,
    /// FullComparison also reports the fields that others added to the object. It does not remove them.
    #[serde(default)]
    pub comparison_option: Comparison,
    /// What to do when the member refuses a new manifest because it changes an immutable field.
    /// Refuse, the default, reports that. Recreate deletes the object and creates it anew, unless
    /// that would cost a volume claim.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_immutable: WhenImmutable,
    /// JSON pointers to fields that are set at creation and then left to the member.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 64),
        inner(length(max = 512), regex(pattern = r"^(/([^/~]|~[01])+)+$"))
    )]
    pub ignore_paths: Vec<String>,
}

impl ApplyStrategy {
    pub fn only_compares(&self) -> bool {
        self.r#type == ApplyType::ReportDiff
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApplyType {
    #[default]
    ServerSideApply,
    ReportDiff,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenToApply {
    #[default]
    Always,
    IfNotDrifted,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenImmutable {
    #[default]
    Refuse,
    Recreate,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum TakeOver {
    Never,
    IfNoDiff,
    Always,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Comparison {
    #[default]
    PartialComparison,
    FullComparison,
}

/// One field that differs. A string is shown without quotes, and any other value as JSON. The side that
/// lacks the field is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    /// A JSON pointer. A missing object is "/".
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_in_hub: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_in_member: Option<String>,
}

/// Differences in an object that Towline owns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drifts {
    pub first_drifted_observed_time: Time,
    pub observed_drifts: Vec<Difference>,
}

/// Differences in an object that Towline may not write.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diffs {
    pub first_diffed_observed_time: Time,
    pub observed_diffs: Vec<Difference>,
}

impl AsRef<[Difference]> for Drifts {
    fn as_ref(&self) -> &[Difference] {
        &self.observed_drifts
    }
}

impl AsRef<[Difference]> for Diffs {
    fn as_ref(&self) -> &[Difference] {
        &self.observed_diffs
    }
}

/// How the member's object differs from the manifest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details<Found> {
    /// When the differences last changed. The agent watches the object and does not poll, so they have
    /// been the same since.
    pub observation_time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_in_member_cluster_generation: Option<i64>,
    #[serde(flatten)]
    pub found: Found,
    /// How many differences were cut from the list, which holds at most 100 and 32 KiB.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted: i64,
    /// The field managers that set the member's values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managers: Vec<String>,
    /// Something keeps making the same change, so the agent waits longer between repairs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contested: bool,
    /// An RFC 6902 patch that removes every difference from the member's object. Absent if the
    /// object is missing, or if the patch is larger than 32 KiB or would hold a Secret's value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub patch: String,
}

/// The latest drift that the agent repaired.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    pub time: Time,
    pub message: String,
    /// How many repairs the agent remembers making.
    pub count: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementStatus {
    pub cluster_name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drifted_placements: Vec<Placed<Drifts>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diffed_placements: Vec<Placed<Diffs>>,
}

/// How one copy differs from the template. The copy's Work also has these differences as a patch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placed<Found> {
    pub resource_identifier: ResourceIdentifier,
    pub observation_time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_cluster_observed_generation: Option<i64>,
    #[serde(flatten)]
    pub found: Found,
    /// How many differences were cut from the list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted: i64,
}
