//! What must reach a cluster before an object does, and what must leave before it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_kinds::callers;

use super::copy::ClusterCopy;

/// Whether it is a webhook configuration or an APIService.
pub(crate) fn is_caller(key: &ObjectKey) -> bool {
    callers::is_caller(&key.group, &key.kind)
}

pub(crate) fn services_called_by(caller: &Value) -> Vec<ObjectKey> {
    let services = callers::services(caller).into_iter();
    services.map(|(namespace, name)| ObjectKey::new("v1", "Service", namespace, name)).collect()
}

#[derive(Debug, Clone, Default)]
pub struct Sequence {
    /// For a caller: what is behind each Service that it must wait for.
    pub(crate) backends: Vec<Backend>,
    /// Its policy, if that places a caller or a CRD, and so removes its objects in order.
    pub(crate) policy: Option<NamespacedName>,
    /// For each cluster that it may be leaving, what has to leave first.
    pub(crate) predecessors: BTreeMap<String, Option<Predecessor>>,
}

impl Sequence {
    /// The objects whose change may end a wait.
    pub(crate) fn awaited(&self) -> BTreeSet<ObjectKey> {
        let predecessors = self.predecessors.values().flatten().map(|first| &first.key);
        let mut awaited: BTreeSet<_> = predecessors.cloned().collect();
        for backend in &self.backends {
            if let Backend::Found { service, workloads } = backend {
                awaited.extend(workloads.iter().chain([service]).map(|part| part.key.clone()));
            }
        }
        awaited
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Backend {
    /// The kinds that it may be of are being listed. This is its Service.
    Unlisted(ObjectKey),
    /// The hub lacks this Service, or a workload behind it.
    Absent(ObjectKey),
    Found {
        service: BackendPart,
        workloads: Vec<BackendPart>,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct BackendPart {
    pub(crate) key: ObjectKey,
    /// By cluster.
    pub(crate) copies: BTreeMap<String, Arc<ClusterCopy>>,
}

/// A caller that the object serves, or a custom resource whose finalizers it may have to serve.
#[derive(Debug, Clone)]
pub(crate) struct Predecessor {
    pub(crate) key: ObjectKey,
    pub(crate) prospect: Prospect,
}

/// Whether a copy will leave its cluster. Later is surer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Prospect {
    Stays,
    /// It has no place on the cluster without the object, but is not ordered removed yet.
    ShouldLeave,
    /// It is ordered removed, or its template is being deleted.
    Leaves,
}

/// What a copy's first apply waits for. It is shown after the word "until".
#[derive(Debug, Clone, PartialEq)]
pub enum ArrivalWait {
    /// The Service, or the workload behind it, may be about to reach the hub.
    OnHub(ObjectKey),
    Placed(ObjectKey),
    Applied(ObjectKey),
    Ready(ObjectKey),
}

impl fmt::Display for ArrivalWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnHub(service) => {
                write!(f, "{service} and its workload have had a few seconds to reach the hub")
            }
            Self::Placed(key) => write!(f, "{key}, which serves it, is placed there"),
            Self::Applied(key) => write!(f, "{key}, which it calls, is applied there"),
            Self::Ready(key) => write!(f, "{key}, which serves it, is Ready there"),
        }
    }
}

/// What a copy's removal waits for. It is shown after the word "until".
#[derive(Debug, Clone, PartialEq)]
pub enum RemovalWait {
    Gone(ObjectKey),
    /// This object is not being deleted, but may be about to be.
    MayFollow(ObjectKey),
}

impl fmt::Display for RemovalWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gone(key) => write!(f, "{key}, which may need it, has been removed there"),
            Self::MayFollow(key) => {
                write!(f, "{key}, which may need it, has had a few seconds to be deleted too")
            }
        }
    }
}
