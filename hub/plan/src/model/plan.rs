//! What the planner returns for one template.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use towline_api::binding::{BindingSpec, BlockedMove};
use towline_api::object::NamespacedName;

use super::copy::{ClusterCopy, CopySpec};
use super::reason::Reason;
use super::situation::Situation;
use super::stored_manifest::StoredManifest;
use super::template::Template;
use super::verdict::{PlannedEvent, Verdict};
use super::wait::{OverrideFailure, Wait};

/// The writes that are due. Planning again after they are stored gives none.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// What the template's metadata should say, if that differs from what it does.
    pub metadata: Option<MetadataUpdate>,
    /// The manifests that the binding refers to, or that a Work lacks. Those that are not stored must
    /// be, before the binding.
    pub manifests: Vec<Arc<StoredManifest>>,
    /// What the binding should say. `None` if there should be no binding.
    pub binding: Option<BindingSpec>,
    pub works: WorkChanges,
    /// By cluster: why it is not sent the current revision, or its order to remove.
    pub waits: BTreeMap<String, Wait>,
    /// The Scheduled condition.
    pub scheduled: Verdict,
    /// What activating a Lazy policy would change.
    pub pending_change: Option<String>,
    pub moves: Moves,
    /// When time alone could change the plan.
    pub wake_after: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct MetadataUpdate {
    pub template: Arc<Template>,
    /// The policy that governs the template.
    pub claim: Option<NamespacedName>,
    /// It must be stored before any Work is, and be dropped only after every order is stored.
    pub finalizer: bool,
    /// What the annotation of a restored Service must list from now on.
    pub allocated: Option<BTreeSet<String>>,
}

impl MetadataUpdate {
    /// Whether the template must also be given a random key, to seal the hashes on its binding.
    pub fn adds_seal_key(&self) -> bool {
        self.finalizer && self.template.lacks_seal_key()
    }
}

/// By cluster.
pub type WorkChanges = BTreeMap<String, WorkChange>;

#[derive(Debug, Clone, PartialEq)]
pub enum WorkChange {
    Write(Box<CopySpec>),
    /// Deletes the Work alone, and nothing on the member.
    Delete,
}

/// What failover adds to a plan.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Moves {
    /// The EvictionSuppressed condition.
    pub suppressed: Option<Verdict>,
    /// The clusters that failover would move a copy off, but cannot.
    pub blocked: Vec<BlockedMove>,
    /// A move is possible, and waits only for the rate limit.
    pub queued: bool,
    pub events: Vec<PlannedEvent>,
    /// The scheduler's answer to a rebalancer.
    pub(crate) rebalanced: Option<Verdict>,
    pub(crate) wake_after: Option<Duration>,
}

impl Moves {
    pub(crate) fn is_suppressed(&self) -> bool {
        self.suppressed.as_ref().is_some_and(Verdict::holds)
    }
}

impl Plan {
    /// A plan that leaves everything as it is.
    pub(crate) fn unchanged(situation: &Situation, scheduled: Verdict) -> Self {
        Self {
            metadata: None,
            manifests: Vec::new(),
            binding: situation.stored_spec().cloned(),
            works: BTreeMap::new(),
            waits: BTreeMap::new(),
            pending_change: None,
            moves: Moves::default(),
            wake_after: None,
            scheduled,
        }
    }

    /// Whether a change in some cluster's free capacity could change it.
    pub fn could_use_room(&self) -> bool {
        !self.scheduled.holds() || self.moves.is_suppressed()
    }

    /// Whether it is placed, but not as its spread constraints or workload affinity ask.
    pub fn is_misplaced(&self) -> bool {
        matches!(self.scheduled.reason, Reason::SpreadUnmet | Reason::WorkloadAffinityUnmet)
    }

    pub fn override_failures(&self) -> BTreeSet<OverrideFailure> {
        let failures = self.waits.values().filter_map(|wait| match wait {
            Wait::OverrideFailed(failure) => Some(failure.clone()),
            _ => None,
        });
        failures.collect()
    }

    /// Whether its template is deleted, and some copy is not ordered removed yet.
    pub fn holds_deletion(&self, situation: &Situation) -> bool {
        let is_deleted = self.binding.as_ref().is_some_and(BindingSpec::is_deleted);
        let stays = |copy: &ClusterCopy| {
            !copy.spec.is_removal() && !self.works.contains_key(copy.cluster())
        };
        is_deleted && situation.own_copies().any(stays)
    }

    /// Whether it waits for other objects to arrive or to leave.
    pub(crate) fn waits_for_others(&self) -> bool {
        self.waits.values().any(|wait| matches!(wait, Wait::Arrival(_) | Wait::Removal(_)))
    }

    pub fn changes_binding(&self, situation: &Situation) -> bool {
        self.binding.as_ref() != situation.stored_spec()
    }

    pub fn is_settled(&self, situation: &Situation) -> bool {
        self.metadata.is_none() && self.works.is_empty() && !self.changes_binding(situation)
    }
}
