//! What a decision returns.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;
use towline_kinds::RuleError;
use towline_kube::api::{ApiError, Served};
use towline_kube::queue::Next;
use towline_proto::v1::{Cascade, Finding, Outcome, Report};

use crate::object::group_and_kind;

/// One thing for the executor to do. Each but `Finish` leaves its answer in `Observed`.
pub(crate) enum Step {
    /// Look the kind up, and the object in that kind's cache.
    LookUp,
    /// Read the whole object.
    Read,
    /// See whether this ServiceAccount exists in the object's namespace.
    FindAccount(String),
    /// See whether an autoscaler targets the object.
    FindAutoscaler,
    /// Ask what this write would give.
    DryRun(Overwrite),
    /// Ask what this merge patch would give.
    DryRunPatch(Value),
    /// Ask whether this could be created.
    DryRunCreate(Value),
    /// Write the manifest. `repairs` is the drift that this is meant to repair.
    Write {
        write: Write,
        repairs: Option<Finding>,
    },
    /// Send a merge patch that puts back what a write of the manifest cannot.
    Restore(Value),
    /// Send a merge patch that puts an installer's fields on record as the agent's.
    HandOver(Value),
    /// Send a merge patch that takes other managers off the agent's fields.
    Unshare(Value),
    /// Send a merge patch that names the policy.
    Annotate {
        patch: Value,
        through_status: bool,
    },

    /// Make sure that no later start finds an earlier order for the object in the local store.
    SupersedeStored,
    /// Write what is remembered of the object to the local store, if that can be done.
    SaveState,

    /// Read the object past the cache, in whichever version the member serves.
    FindTarget,
    /// Find a volume claim among these that is not being deleted.
    FindClaim(Selector),
    /// Find a volume among these that is not being deleted.
    FindVolume(Selector),
    /// Find the workloads with no Work in the object's namespace, or in all if it has none.
    FindUnmanagedWorkloads,
    /// Find a pod that uses the object, although its workload does not name that.
    FindOldPod,
    /// Find every pod among these.
    FindPods(Selector),
    /// Find the pods among these that have not ended.
    FindRunningPods(Selector),
    /// Take the agent's label off, if the object still has this resource version.
    Release {
        served: Served,
        resource_version: String,
        /// Also note on the object that it was released.
        annotate: bool,
    },
    /// Delete the object, if it still has this UID.
    Delete {
        served: Served,
        uid: String,
        cascade: Cascade,
    },

    Finish(Box<Verdict>),
}

pub(crate) enum Write {
    /// It conflicts if the object exists.
    Create(Value),
    /// Applies onto the object with this UID, whatever state it is in.
    Apply {
        body: Value,
        uid: String,
    },
    Overwrite(Overwrite),
}

/// A write that conflicts unless the object is still exactly `onto`.
pub(crate) struct Overwrite {
    pub(crate) body: Value,
    pub(crate) onto: Value,
    /// The object was written by merge patch before. It must be again, since an apply would not
    /// remove what a merge patch wrote.
    pub(crate) merged: bool,
}

/// How a pass ends, unless it fails.
pub(crate) struct Verdict {
    pub(crate) report: Report,
    pub(crate) next: Next,
    /// The kind's watch will not show the object, so it needs a watch by name.
    pub(crate) watch_by_name: bool,
}

impl Step {
    pub(super) fn finish(report: Report, next: Next) -> Self {
        Self::Finish(Box::new(Verdict { report, next, watch_by_name: false }))
    }

    pub(super) fn done(report: Report) -> Self {
        Self::finish(report, Next::Done)
    }
}

pub(crate) fn saying(outcome: Outcome, message: &str) -> Report {
    Report { outcome: outcome.into(), message: message.into(), ..Report::default() }
}

/// Selects the objects that go when another is deleted.
#[derive(Default)]
pub(crate) struct Selector {
    /// Whatever descends from the owner with this UID.
    pub(super) owner_uid: Option<String>,
    /// Whatever descends from any owner of this group and kind.
    pub(super) owner_kind: Option<(String, String)>,
    /// Everything in this namespace.
    pub(super) namespace: Option<String>,
    /// The objects with these UIDs.
    pub(super) uids: Vec<String>,
}

impl Selector {
    /// Whether an object is selected, whoever owns it.
    pub(crate) fn includes(&self, namespace: &str, uid: &String) -> bool {
        self.namespace.as_deref() == Some(namespace) || self.uids.contains(uid)
    }

    /// Whether all that descends from this owner is selected.
    pub(crate) fn includes_owner(&self, owner: &OwnerReference) -> bool {
        self.owner_uid.as_ref() == Some(&owner.uid)
            || self.owner_kind == Some(group_and_kind(owner))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Api(ApiError),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Rule(RuleError),
    /// Its Namespace, CRD or account is not there, and may be on its way.
    #[error("{0}")]
    Missing(String),
    /// The object or the order has changed since the decision was made.
    #[error("the object keeps changing, or the member keeps answering with a conflict")]
    Conflict,
    #[error("the object does not agree with the local store, so it waits for the hub")]
    AwaitingHub,
    #[error("an autoscaler for the object may be on its way")]
    AwaitingAutoscaler(Duration),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() { Self::Conflict } else { Self::Api(error) }
    }
}
