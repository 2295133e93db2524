//! The CRD behind each of the hub's own types, and how its objects are decoded.

use std::borrow::Cow;

use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_api::access::AccessRequest;
use towline_api::binding::Binding;
use towline_api::cluster::{Cluster, ClusterRequest};
use towline_api::crd;
use towline_api::customization::Customization;
use towline_api::limit::{LimitSpec, PlacementLimit};
use towline_api::object::Object;
use towline_api::overrides::{OverridePolicy, OverrideSpec};
use towline_api::policy::Policy;
use towline_api::rebalancer::Rebalancer;
use towline_api::release::{Approval, Release};
use towline_api::status::HasCommon;
use towline_api::taint_policy::TaintPolicy;
use towline_api::work::{Work, WorkSpec, WorkStatus};
use towline_kube::api::ApiError;
use towline_kube::raw::Raw;
use towline_plan::model::ClusterCopy;

/// A type that is made from a stored object.
pub(crate) trait Decode: Sized {
    type Spec: Serialize + DeserializeOwned;
    type Status: Serialize + DeserializeOwned + Default + PartialEq + HasCommon;

    fn from_stored(stored: Object<Self::Spec, Self::Status>) -> Self;
    fn metadata(&self) -> Cow<'_, ObjectMeta>;
    fn status(&self) -> &Self::Status;

    /// A status that cannot be read is written anew.
    fn decode(object: &Raw) -> Result<Self, ApiError> {
        Ok(Self::from_stored(Object {
            metadata: object.metadata.clone(),
            spec: object.field("spec")?,
            status: object.field("status").unwrap_or_default(),
        }))
    }
}

impl<Spec, Status> Decode for Object<Spec, Status>
where
    Spec: Serialize + DeserializeOwned,
    Status: Serialize + DeserializeOwned + Default + PartialEq + HasCommon,
{
    type Spec = Spec;
    type Status = Status;

    fn from_stored(stored: Self) -> Self {
        stored
    }

    fn metadata(&self) -> Cow<'_, ObjectMeta> {
        Cow::Borrowed(&self.metadata)
    }

    fn status(&self) -> &Status {
        &self.status
    }
}

impl Decode for ClusterCopy {
    type Spec = WorkSpec;
    type Status = WorkStatus;

    fn from_stored(stored: Work) -> Self {
        stored.into()
    }

    fn metadata(&self) -> Cow<'_, ObjectMeta> {
        Cow::Owned(self.metadata.whole())
    }

    fn status(&self) -> &WorkStatus {
        &self.status
    }
}

/// One of the hub's own types. Some serve for both a namespaced and a cluster-scoped kind.
pub(crate) trait Stored: Decode + Clone {
    const KIND: &'static crd::Kind;
    const CLUSTER_SCOPED_KIND: &'static crd::Kind = Self::KIND;

    fn kind_in(namespace: &str) -> &'static crd::Kind {
        if namespace.is_empty() { Self::CLUSTER_SCOPED_KIND } else { Self::KIND }
    }

    /// What stands in for an object that cannot be read, where its absence would mislead.
    fn stand_in(_: ObjectMeta) -> Option<Self> {
        None
    }

    /// Logs a failure, because one object that cannot be read must not stop the rest.
    fn decode_or_skip(object: Raw) -> Option<Self> {
        Self::decode(&object).map(Some).unwrap_or_else(|error| {
            let ObjectMeta { namespace, name, .. } = &object.metadata;
            tracing::error!(namespace, name, %error, "cannot read an object");
            Self::stand_in(object.metadata)
        })
    }
}

impl Stored for Policy {
    const KIND: &'static crd::Kind = &crd::PROPAGATION_POLICY;
    const CLUSTER_SCOPED_KIND: &'static crd::Kind = &crd::CLUSTER_PROPAGATION_POLICY;

    fn stand_in(metadata: ObjectMeta) -> Option<Self> {
        Some(Self { metadata, ..Self::default() })
    }
}

impl Stored for OverridePolicy {
    const KIND: &'static crd::Kind = &crd::OVERRIDE_POLICY;
    const CLUSTER_SCOPED_KIND: &'static crd::Kind = &crd::CLUSTER_OVERRIDE_POLICY;

    fn stand_in(metadata: ObjectMeta) -> Option<Self> {
        let spec = OverrideSpec { unreadable: true, ..OverrideSpec::default() };
        Some(Self { metadata, spec, ..Self::default() })
    }
}

impl Stored for PlacementLimit {
    const KIND: &'static crd::Kind = &crd::PLACEMENT_LIMIT;

    fn stand_in(metadata: ObjectMeta) -> Option<Self> {
        let spec = LimitSpec { unreadable: true, ..LimitSpec::default() };
        Some(Self { metadata, spec, ..Self::default() })
    }
}

impl Stored for Customization {
    const KIND: &'static crd::Kind = &crd::CUSTOMIZATION;
}

impl Stored for TaintPolicy {
    const KIND: &'static crd::Kind = &crd::TAINT_POLICY;
}

impl Stored for Rebalancer {
    const KIND: &'static crd::Kind = &crd::REBALANCER;
}

impl Stored for Binding {
    const KIND: &'static crd::Kind = &crd::RESOURCE_BINDING;
    const CLUSTER_SCOPED_KIND: &'static crd::Kind = &crd::CLUSTER_RESOURCE_BINDING;
}

impl Stored for ClusterCopy {
    const KIND: &'static crd::Kind = &crd::WORK;
}

impl Stored for Cluster {
    const KIND: &'static crd::Kind = &crd::CLUSTER;
}

impl Stored for ClusterRequest {
    const KIND: &'static crd::Kind = &crd::CLUSTER_REQUEST;
}

impl Stored for Release {
    const KIND: &'static crd::Kind = &crd::RELEASE;
    const CLUSTER_SCOPED_KIND: &'static crd::Kind = &crd::CLUSTER_RELEASE;
}

impl Stored for Approval {
    const KIND: &'static crd::Kind = &crd::RELEASE_APPROVAL;
    const CLUSTER_SCOPED_KIND: &'static crd::Kind = &crd::CLUSTER_RELEASE_APPROVAL;
}

impl Stored for AccessRequest {
    const KIND: &'static crd::Kind = &crd::ACCESS_REQUEST;
}
