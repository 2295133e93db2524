//! The other workloads that `workloadAffinity` ties a workload to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use towline_api::binding::{Binding, WorkloadAffinityGroups};
use towline_api::object::ObjectKey;
use towline_api::placement::{GroupBy, Placement};

use super::fleet::Labels;

#[derive(Debug, Clone, Default)]
pub struct Peers {
    /// It is in a group, or is about to be. Such workloads of one namespace must be planned and stored
    /// one at a time, or two could choose without seeing each other.
    pub is_grouped: bool,
    /// Of the others in its groups, and of those that these must avoid. In order of template.
    pub(crate) bindings: Vec<Arc<Binding>>,
    /// A workload with the label of one of its groups, which has copies but has lost its binding.
    pub(crate) unbound: Option<ObjectKey>,
}

/// Why a peer closes a cluster to a workload.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum PeerConflict {
    /// The workload must be with this peer, which is not there.
    Absent(Arc<ObjectKey>),
    /// The workload must avoid this peer, which is there.
    Present(Arc<ObjectKey>),
    /// It is not known where this peer is.
    Unknown(Arc<ObjectKey>),
}

impl fmt::Display for PeerConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent(peer) => write!(f, "without {peer} of its affinity group"),
            Self::Present(peer) => write!(f, "with {peer} of its anti-affinity group"),
            Self::Unknown(peer) => write!(f, "closed until {peer} has a binding again"),
        }
    }
}

/// By cluster.
pub type Barred = BTreeMap<String, PeerConflict>;

pub(crate) static NONE_BARRED: Barred = Barred::new();

/// The groups of a workload that has these labels.
pub(crate) fn affinity_groups(placement: &Placement, labels: &Labels) -> WorkloadAffinityGroups {
    let Some(rules) = &placement.workload_affinity else { return Default::default() };
    let group = |by: &Option<GroupBy>| {
        let (key, value) = labels.get_key_value(&by.as_ref()?.group_by_label_key)?;
        Some(format!("{key}={value}"))
    };
    WorkloadAffinityGroups {
        affinity_group: group(&rules.affinity).unwrap_or_default(),
        anti_affinity_group: group(&rules.anti_affinity).unwrap_or_default(),
    }
}
