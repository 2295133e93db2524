//! How a change spreads over the clusters: the budget, and the stages with their gates.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::selectors::Affinity;
use crate::attributes::{DNS_LABEL, DURATION, is_default};

/// Sends a change to a few clusters at a time, in order of name, and stops if it does not become Ready
/// on them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.?onFailure.orValue('Halt') == 'Halt' || size(self.?stages.orValue([])) > 0",
    "message": "onFailure: RollBack needs stages; for one stage of every cluster, write stages: [{name: all}]"
}]))]
pub struct Rollout {
    /// How many clusters may have the change and not be Ready with it: a count, or a percentage of the
    /// targets, rounded up. With stages, it is a percentage of the stage's targets.
    #[serde(default = "a_quarter")]
    #[schemars(transform = at_least_one)]
    pub max_unavailable: IntOrString,
    /// How long a cluster must stay Ready with the change before it no longer counts towards
    /// maxUnavailable.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: i32,
    /// With stages, all that the policy governs goes out as one release. A cluster belongs to the first
    /// stage that selects it, and the rest go last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub stages: Vec<Stage>,
    /// What happens when part of a release is refused or Degraded. Halt, the default, starts no more
    /// clusters. RollBack also returns every cluster that got it to the last good release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// How many releases are kept, besides those that a cluster has or could return to. The default is 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub history_limit: Option<u8>,
}

fn a_quarter() -> IntOrString {
    IntOrString::String("25%".into())
}

fn at_least_one(schema: &mut schemars::Schema) {
    schema.insert("maxLength".into(), 4.into());
    let rules = serde_json::json!([{
        "rule": "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')",
        "message": "maxUnavailable must be at least 1, or a percentage from 1% to 100%"
    }]);
    schema.insert("x-kubernetes-validations".into(), rules);
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Halt,
    RollBack,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,
    /// Its clusters, as in clusterAffinity. Absent means all that no earlier stage selects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Affinity,
    /// Each release waits for `towline rollout approve` before it starts this stage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<StageWindow>,
    /// How long all of its clusters must stay healthy before the next stage starts, such as 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(min = 2, max = 21))]
    pub soak: Option<String>,
    /// Replaces the rollout's maxUnavailable in this stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = at_least_one)]
    pub max_unavailable: Option<IntOrString>,
    /// Replaces the rollout's minReadySeconds in this stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: Option<i32>,
}

/// When a cluster may be started. One that was started finishes, and a rollback does not wait.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StageWindow {
    /// When the window opens, as five cron fields, such as "0 1 * * *". A time that daylight saving
    /// skips opens as the gap ends, and one that it repeats opens once.
    #[schemars(length(min = 1, max = 200), transform = cron_fields)]
    pub schedule: String,
    /// How long it stays open, such as 4h. Windows may overlap.
    #[schemars(regex(pattern = DURATION), length(min = 2, max = 21))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.matches('[1-9]')",
        "message": "a window's duration must be more than zero"
    }]))]
    pub duration: String,
    /// An IANA time zone, such as Europe/Berlin. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// The key of a Cluster label that holds each cluster's time zone, with "." for "/", as in
    /// Europe.Berlin. A cluster without the label goes by timeZone, and is not started if that is absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub time_zone_label: Option<String>,
}

/// Checks each field's form and bounds. The planner finds a backward range, or a date that no year has.
fn cron_fields(schema: &mut schemars::Schema) {
    let values = [
        "[0-5]?[0-9]",
        "[01]?[0-9]|2[0-3]",
        "0?[1-9]|[12][0-9]|3[01]",
        "0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
        "0?[0-6]|sun|mon|tue|wed|thu|fri|sat",
    ];
    let fields = values.map(|value| {
        let item = format!("([*?]|({value})(-({value}))?)(/0?[1-9][0-9]*)?");
        format!("{item}(,{item})*")
    });
    let macros = "@(yearly|annually|monthly|weekly|daily|midnight|hourly)";
    let rules = serde_json::json!([{
        "rule": format!("self.matches('(?i)^ *({macros}|{}) *$')", fields.join(" +")),
        "message": "a window's schedule must be five cron fields, such as '0 1 * * *': minute 0-59, hour 0-23, day 1-31, month 1-12 and weekday 0-6"
    }]);
    schema.insert("x-kubernetes-validations".into(), rules);
}
