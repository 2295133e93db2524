//! Which clusters get a copy, and how replicas are shared among them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::{LABEL_KEY, is_default};
use crate::fields::selectors::{Affinity, ClusterField};

/// Which clusters get a copy, and how replicas are shared among them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.clusterAffinity) || !has(self.clusterAffinities) || size(self.clusterAffinities) == 0",
    "message": "clusterAffinity and clusterAffinities cannot both be set"
}, {
    "rule": "!has(self.clusterAffinities) || self.clusterAffinities.all(t, !has(t.overflowAffinities) || size(t.overflowAffinities) == 0) \
        || has(self.replicaScheduling) && self.replicaScheduling.replicaSchedulingType == 'Divided' \
        && (self.replicaScheduling.?replicaDivisionPreference.orValue('') == 'Aggregated' \
        || self.replicaScheduling.?weightPreference.?dynamicWeight.hasValue())",
    "message": "overflowAffinities needs replicas that are Divided, and Aggregated or by dynamicWeight"
}]))]
pub struct Placement {
    /// Absent means every cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_affinity: Option<Affinity>,
    /// Sets of clusters in order of preference. The one in use is kept for as long as it works.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, b.affinityName == a.affinityName))",
        "message": "each affinityName must be unique"
    }]))]
    pub cluster_affinities: Vec<AffinityTerm>,
    /// For each taint, the first entry that matches counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub cluster_tolerations: Vec<Toleration>,
    /// How many clusters, regions, zones, providers or values of a label to use. Static weights ignore
    /// the counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, has(a.spreadByLabel) && a.spreadByLabel != '' \
            ? has(b.spreadByLabel) && b.spreadByLabel == a.spreadByLabel \
            : has(a.spreadByField) && a.spreadByField != 'cluster' ? has(b.spreadByField) && b.spreadByField == a.spreadByField \
            : (!has(b.spreadByLabel) || b.spreadByLabel == '') && (!has(b.spreadByField) || b.spreadByField == 'cluster')))",
        "message": "each spreadByField and each spreadByLabel may be used only once"
    }, {
        "rule": "self.all(s, !has(s.spreadByField)) \
            || self.exists(s, s.?spreadByLabel.orValue('') == '' && s.?spreadByField.orValue('cluster') == 'cluster')",
        "message": "spreading by a field also needs a constraint with spreadByField: cluster"
    }]))]
    pub spread_constraints: Vec<SpreadConstraint>,
    /// Absent means Duplicated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_scheduling: Option<ReplicaScheduling>,
    /// Keeps the workloads of one namespace together, or apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_affinity: Option<WorkloadAffinity>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.affinity) || !has(self.antiAffinity) || self.affinity.groupByLabelKey != self.antiAffinity.groupByLabelKey",
    "message": "affinity and antiAffinity need different values of groupByLabelKey"
}]))]
pub struct WorkloadAffinity {
    /// A workload goes only to clusters that have all the others of its group. The first is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<GroupBy>,
    /// A workload goes only to clusters that have no other of its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anti_affinity: Option<GroupBy>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupBy {
    /// Workloads whose templates have the same value for this label are a group. One without the label
    /// is in no group.
    #[schemars(length(min = 1, max = 317), regex(pattern = LABEL_KEY))]
    pub group_by_label_key: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "size(self.?overflowAffinities.orValue([])) == 0 || has(self.labelSelector) || has(self.fieldSelector) \
        || size(self.?clusterNames.orValue([])) > 0 || size(self.?exclude.orValue([])) > 0",
    "message": "overflowAffinities needs a primary affinity that is not empty"
}, {
    "rule": "!has(self.overflowAffinities) || self.overflowAffinities.all(a, a.affinityName != self.affinityName \
        && self.overflowAffinities.exists_one(b, b.affinityName == a.affinityName))",
    "message": "each affinityName must be unique"
}]))]
pub struct AffinityTerm {
    #[serde(flatten)]
    pub primary: NamedAffinity,
    /// Further sets of clusters. Each takes the replicas that the sets before it have no room for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub overflow_affinities: Vec<NamedAffinity>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedAffinity {
    #[schemars(length(min = 1, max = 32), regex(pattern = LABEL_KEY))]
    pub affinity_name: String,
    #[serde(flatten)]
    pub affinity: Affinity,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    /// Absent means every key.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// Equal, or Exists, which ignores the value. Absent means Equal. Any other word tolerates nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self != 'Lt' && self != 'Gt'",
        "message": "the operators Lt and Gt are not supported; use Equal or Exists"
    }]))]
    pub operator: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// NoSchedule or NoExecute. Absent means both. Any other word tolerates nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub effect: String,
    /// How long a NoExecute taint is tolerated. Absent means for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.?maxGroups.orValue(0) == 0 || self.maxGroups >= self.minGroups",
    "message": "maxGroups cannot be less than minGroups"
}, {
    "rule": "!has(self.spreadByField) || self.?spreadByLabel.orValue('') == ''",
    "message": "spreadByField and spreadByLabel cannot both be set"
}]))]
pub struct SpreadConstraint {
    /// Absent means cluster, unless spreadByLabel is set. A cluster that lacks the field does not fit, and
    /// one with several zones counts for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_by_field: Option<SpreadField>,
    /// The key of a label on Clusters. Each of its values is a group, and a cluster without it does not fit.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 317), extend("pattern" = format!("^$|{LABEL_KEY}")))]
    pub spread_by_label: String,
    #[serde(default = "one")]
    #[schemars(range(min = 0))]
    pub min_groups: i64,
    /// Absent means no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub max_groups: i64,
}

fn one() -> i64 {
    1
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpreadField {
    #[default]
    Cluster,
    Region,
    Zone,
    Provider,
}

impl SpreadField {
    pub fn cluster_field(self) -> Option<ClusterField> {
        match self {
            Self::Cluster => None,
            Self::Region => Some(ClusterField::Region),
            Self::Zone => Some(ClusterField::Zone),
            Self::Provider => Some(ClusterField::Provider),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaScheduling {
    /// Duplicated gives every cluster the full count. Divided shares it out.
    #[serde(default)]
    pub replica_scheduling_type: ReplicaSchedulingType,
    /// Absent means Weighted. Aggregated fills as few clusters as it can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_division_preference: Option<DivisionPreference>,
    /// Absent means equal weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight_preference: Option<WeightPreference>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReplicaSchedulingType {
    Duplicated,
    #[default]
    Divided,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DivisionPreference {
    Aggregated,
    Weighted,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WeightPreference {
    /// A cluster gets the largest weight among the entries that match it. A cluster that no entry
    /// matches gets no replicas, unless no entry matches any cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub static_weight_list: Vec<StaticWeight>,
    /// Weigh clusters by how many more replicas fit on them. staticWeightList is then ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dynamic_weight: Option<DynamicWeight>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DynamicWeight {
    AvailableReplicas,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticWeight {
    pub target_cluster: Affinity,
    #[schemars(range(min = 1))]
    pub weight: i64,
}
