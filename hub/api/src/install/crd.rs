//! The hub's kinds, and their CRDs as generated from the Rust types.

use kube::core::ApiResource;
use serde_json::{Value, json};

use super::schema::schema;
use super::unsupported;
use crate::attributes::DNS_LABEL;
use crate::kinds::access::{AccessSpec, AccessStatus};
use crate::kinds::binding::{BindingSpec, BindingStatus};
use crate::kinds::cluster::{
    self, ClusterRequestSpec, ClusterRequestStatus, ClusterSpec, ClusterStatus,
};
use crate::kinds::customization::{CustomizationSpec, CustomizationStatus};
use crate::kinds::limit::{LimitSpec, LimitStatus};
use crate::kinds::overrides::OverrideSpec;
use crate::kinds::policy::{PolicySpec, PolicyStatus};
use crate::kinds::rebalancer::{RebalancerSpec, RebalancerStatus};
use crate::kinds::release::{ApprovalSpec, ApprovalStatus, ReleaseSpec, ReleaseStatus};
use crate::kinds::taint_policy::{TaintPolicySpec, TaintPolicyStatus};
use crate::kinds::work::{WorkSpec, WorkStatus};

/// The version of the stored objects' format. A hub refuses CRDs that a newer format installed.
/// Version 2 added sealed hashes, held removals, releases and references to large manifests, which a hub of version 1 would misread.
pub const FORMAT_VERSION: u32 = 2;

pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    short_name: Option<&'static str>,
    /// Its printer columns, besides the phase, reason and age that every kind shows.
    columns: &'static [Column],
    schema: fn() -> Value,
}

/// A printer column: its name and JSON path, or the condition whose status it shows.
enum Column {
    Text(&'static str, &'static str),
    Number(&'static str, &'static str),
    Condition(&'static str),
}

pub const PROPAGATION_POLICY: Kind = Kind {
    group: "policy.karmada.io",
    version: "v1alpha1",
    kind: "PropagationPolicy",
    plural: "propagationpolicies",
    namespaced: true,
    short_name: Some("pp"),
    columns: &[
        Column::Text("Conflict-Resolution", ".spec.conflictResolution"),
        Column::Number("Priority", ".spec.priority"),
        Column::Number("Matched", ".status.matched"),
        Column::Number("Ready", ".status.ready"),
        Column::Number("Pending", ".status.pendingActivation"),
    ],
    schema: || schema::<PolicySpec, PolicyStatus>(unsupported::POLICY),
};

pub const CLUSTER_PROPAGATION_POLICY: Kind = Kind {
    kind: "ClusterPropagationPolicy",
    plural: "clusterpropagationpolicies",
    namespaced: false,
    short_name: Some("cpp"),
    ..PROPAGATION_POLICY
};

pub const OVERRIDE_POLICY: Kind = Kind {
    kind: "OverridePolicy",
    plural: "overridepolicies",
    short_name: Some("op"),
    columns: &[Column::Number("Matched", ".status.matched")],
    schema: || schema::<OverrideSpec, PolicyStatus>(&[]),
    ..PROPAGATION_POLICY
};

pub const CLUSTER_OVERRIDE_POLICY: Kind = Kind {
    kind: "ClusterOverridePolicy",
    plural: "clusteroverridepolicies",
    namespaced: false,
    short_name: Some("cop"),
    ..OVERRIDE_POLICY
};

pub const TAINT_POLICY: Kind = Kind {
    group: "policy.karmada.io",
    version: "v1alpha1",
    kind: "ClusterTaintPolicy",
    plural: "clustertaintpolicies",
    namespaced: false,
    short_name: None,
    columns: &[
        Column::Number("Matched", ".status.matched"),
        Column::Number("Tainted", ".status.tainted"),
    ],
    schema: || schema::<TaintPolicySpec, TaintPolicyStatus>(&[]),
};

pub const REBALANCER: Kind = Kind {
    group: "apps.karmada.io",
    version: "v1alpha1",
    kind: "WorkloadRebalancer",
    plural: "workloadrebalancers",
    namespaced: false,
    short_name: None,
    columns: &[Column::Text("Finished", ".status.finishTime")],
    schema: || schema::<RebalancerSpec, RebalancerStatus>(&[]),
};

pub const CUSTOMIZATION: Kind = Kind {
    group: "config.karmada.io",
    version: "v1alpha1",
    kind: "ResourceInterpreterCustomization",
    plural: "resourceinterpretercustomizations",
    namespaced: false,
    short_name: Some("ric"),
    columns: &[
        Column::Text("Target-API-Version", ".spec.target.apiVersion"),
        Column::Text("Target-Kind", ".spec.target.kind"),
    ],
    schema: || schema::<CustomizationSpec, CustomizationStatus>(unsupported::CUSTOMIZATION),
};

pub const RESOURCE_BINDING: Kind = Kind {
    group: "work.karmada.io",
    version: "v1alpha2",
    kind: "ResourceBinding",
    plural: "resourcebindings",
    namespaced: true,
    short_name: Some("rb"),
    columns: &[Column::Condition("Scheduled"), Column::Condition("FullyApplied")],
    schema: || schema::<BindingSpec, BindingStatus>(unsupported::BINDING),
};

pub const CLUSTER_RESOURCE_BINDING: Kind = Kind {
    kind: "ClusterResourceBinding",
    plural: "clusterresourcebindings",
    namespaced: false,
    short_name: Some("crb"),
    ..RESOURCE_BINDING
};

pub const WORK: Kind = Kind {
    group: "work.karmada.io",
    version: "v1alpha1",
    kind: "Work",
    plural: "works",
    namespaced: true,
    short_name: Some("wk"),
    columns: &[
        Column::Text("Workload-Kind", ".spec.workload.manifests[0].kind"),
        Column::Condition("Applied"),
    ],
    schema: || schema::<WorkSpec, WorkStatus>(&[]),
};

pub const CLUSTER: Kind = Kind {
    group: "cluster.karmada.io",
    version: "v1alpha1",
    kind: "Cluster",
    plural: "clusters",
    namespaced: false,
    short_name: None,
    columns: &[
        Column::Text("Version", ".status.kubernetesVersion"),
        Column::Text("Mode", ".spec.syncMode"),
        Column::Condition("Ready"),
        Column::Number("Orphans", ".status.orphans.count"),
    ],
    schema: || {
        let mut schema = schema::<ClusterSpec, ClusterStatus>(unsupported::CLUSTER);
        // The name becomes part of the name of the cluster's execution namespace.
        schema["properties"]["metadata"]["properties"]["name"] = json!({
            "type": "string",
            "maxLength": cluster::MAX_NAME_LENGTH,
            "pattern": DNS_LABEL,
        });
        schema["x-kubernetes-validations"] = cluster::membership_rules();
        schema
    },
};

pub const CLUSTER_REQUEST: Kind = Kind {
    group: "towline.dev",
    version: "v1alpha1",
    kind: "ClusterRequest",
    plural: "clusterrequests",
    namespaced: false,
    short_name: Some("creq"),
    columns: &[
        Column::Text("Cluster", ".spec.clusterName"),
        Column::Text("Token", ".spec.tokenID"),
    ],
    schema: || schema::<ClusterRequestSpec, ClusterRequestStatus>(&[]),
};

pub const PLACEMENT_LIMIT: Kind = Kind {
    group: "towline.dev",
    version: "v1alpha1",
    kind: "PlacementLimit",
    plural: "placementlimits",
    namespaced: false,
    short_name: Some("plimit"),
    columns: &[
        Column::Number("Namespaces", ".status.matched"),
        Column::Number("Outside", ".status.outside"),
    ],
    schema: || schema::<LimitSpec, LimitStatus>(&[]),
};

pub const RELEASE: Kind = Kind {
    group: "towline.dev",
    version: "v1alpha1",
    kind: "Release",
    plural: "releases",
    namespaced: true,
    short_name: Some("rel"),
    columns: &[
        Column::Text("Policy", ".spec.policy"),
        Column::Number("Number", ".spec.number"),
        Column::Text("State", ".status.state"),
        Column::Text("Stage", ".status.stage"),
    ],
    schema: || schema::<ReleaseSpec, ReleaseStatus>(&[]),
};

pub const CLUSTER_RELEASE: Kind = Kind {
    kind: "ClusterRelease",
    plural: "clusterreleases",
    namespaced: false,
    short_name: Some("crel"),
    ..RELEASE
};

pub const RELEASE_APPROVAL: Kind = Kind {
    kind: "ReleaseApproval",
    plural: "releaseapprovals",
    short_name: None,
    columns: &[
        Column::Text("Release", ".spec.release"),
        Column::Text("Stage", ".spec.stage"),
        Column::Text("Approver", ".spec.approver"),
    ],
    schema: || schema::<ApprovalSpec, ApprovalStatus>(&[]),
    ..RELEASE
};

pub const CLUSTER_RELEASE_APPROVAL: Kind = Kind {
    kind: "ClusterReleaseApproval",
    plural: "clusterreleaseapprovals",
    namespaced: false,
    ..RELEASE_APPROVAL
};

pub const ACCESS_REQUEST: Kind = Kind {
    group: "towline.dev",
    version: "v1alpha1",
    kind: "AccessRequest",
    plural: "accessrequests",
    namespaced: true,
    short_name: Some("areq"),
    columns: &[
        Column::Text("User", ".spec.user"),
        Column::Text("Cluster", ".spec.clusterRef.name"),
        Column::Text("Role", ".spec.role"),
        Column::Text("Expires", ".status.expiresAt"),
    ],
    schema: || schema::<AccessSpec, AccessStatus>(&[]),
};

pub const ALL: [&Kind; 18] = [
    &PROPAGATION_POLICY,
    &CLUSTER_PROPAGATION_POLICY,
    &OVERRIDE_POLICY,
    &CLUSTER_OVERRIDE_POLICY,
    &TAINT_POLICY,
    &REBALANCER,
    &CUSTOMIZATION,
    &RESOURCE_BINDING,
    &CLUSTER_RESOURCE_BINDING,
    &WORK,
    &CLUSTER,
    &CLUSTER_REQUEST,
    &PLACEMENT_LIMIT,
    &RELEASE,
    &CLUSTER_RELEASE,
    &RELEASE_APPROVAL,
    &CLUSTER_RELEASE_APPROVAL,
    &ACCESS_REQUEST,
];

impl Kind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    pub fn resource(&self) -> ApiResource {
        ApiResource {
            group: self.group.into(),
            version: self.version.into(),
            api_version: self.api_version(),
            kind: self.kind.into(),
            plural: self.plural.into(),
        }
    }

    pub fn crd(&self) -> Value {
        let mut names = json!({
            "kind": self.kind,
            "listKind": format!("{}List", self.kind),
            "plural": self.plural,
            "singular": self.kind.to_lowercase(),
            "categories": ["towline"],
        });
        if let Some(short_name) = self.short_name {
            names["shortNames"] = json!([short_name]);
            if self.group.ends_with("karmada.io") {
                names["categories"] = json!(["karmada-io", "towline"]);
            }
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": self.crd_name(),
                "annotations": {crate::keys::FORMAT: FORMAT_VERSION.to_string()},
            },
            "spec": {
                "group": self.group,
                "names": names,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "versions": [{
                    "name": self.version,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": self.printer_columns(),
                    "schema": {"openAPIV3Schema": (self.schema)()},
                }],
            },
        })
    }

    fn printer_columns(&self) -> Vec<Value> {
        let column = |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
        let of_condition =
            |kind: &str, field: &str| format!(".status.conditions[?(@.type==\"{kind}\")].{field}");
        let own = self.columns.iter().map(|own| match *own {
            Column::Text(name, path) => column(name, "string", path),
            Column::Number(name, path) => column(name, "integer", path),
            Column::Condition(kind) => column(kind, "string", &of_condition(kind, "status")),
        });
        let mut message = column("Message", "string", &of_condition("Ready", "message"));
        message["priority"] = 1.into();
        own.chain([
            column("Phase", "string", ".status.phase"),
            column("Reason", "string", &of_condition("Ready", "reason")),
            column("Age", "date", ".metadata.creationTimestamp"),
            message,
        ])
        .collect()
    }
}
