//! What the scheduler is asked: a placement, a template, the fleet and the present targets.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::Basis;
use towline_api::failover::EvictionTask;
use towline_api::placement::{
    AffinityTerm, DivisionPreference, NamedAffinity, Placement, ReplicaSchedulingType, StaticWeight,
};

use super::dimension::counts_groups;
use crate::model::{Barred, Fleet, NONE_BARRED, Schedule, Template, hash_of};
use crate::select::clusters::takes;
use crate::select::limits::Limits;

pub struct Request<'a> {
    pub placement: &'a Placement,
    pub template: &'a Template,
    pub fleet: &'a Fleet,
    /// The present targets, and their replicas.
    pub previous: BTreeMap<&'a str, i32>,
    /// How those were chosen.
    pub basis: &'a Basis,
    /// The clusters that workload affinity closes to it.
    pub barred: &'a Barred,
    /// Start from the first affinity term, and share all replicas out anew.
    pub(crate) afresh: bool,
    /// Clusters that a copy is being moved off.
    pub(crate) evicting: BTreeSet<&'a str>,
    /// Clusters that still have a copy, targets or not.
    pub(crate) holders: BTreeSet<&'a str>,
    pub(crate) limits: Limits<'a>,
    /// Set while failover looks for an alternative.
    pub(super) allowance: Option<Allowance<'a>>,
}

/// How many more replicas a cluster may take, given how many fit if that is known. `None` if it
/// may take nothing at all.
pub(crate) type Allowance<'a> = &'a dyn Fn(&str, Option<i64>) -> Option<i64>;

/// What each cluster is to get.
#[derive(Clone, Copy)]
pub enum Demand {
    /// The template as it is, with its replicas if it has any.
    Whole(Option<i32>),
    /// A share of this many replicas.
    Divided(i32),
}

/// How a Divided placement shares replicas out.
#[derive(Clone, Copy)]
pub enum Division<'a> {
    Static(&'a [StaticWeight]),
    Dynamic,
    Aggregated,
}

/// Whether the placement takes only some of the clusters that it allows.
pub(crate) fn chooses(placement: &Placement) -> bool {
    !placement.spread_constraints.is_empty()
        || !placement.cluster_affinities.is_empty()
        || placement.workload_affinity.is_some()
}

/// Whether the placement divides replicas among the clusters.
pub(crate) fn divides(placement: &Placement) -> bool {
    let scheduling = placement.replica_scheduling.as_ref();
    scheduling.is_some_and(|how| how.replica_scheduling_type == ReplicaSchedulingType::Divided)
}

/// The placement's `clusterAffinities`, or else its one `clusterAffinity` as a term. Never empty.
pub fn terms(placement: &Placement) -> Vec<AffinityTerm> {
    if !placement.cluster_affinities.is_empty() {
        return placement.cluster_affinities.clone();
    }
    let affinity = placement.cluster_affinity.clone().unwrap_or_default();
    let primary = NamedAffinity { affinity, ..NamedAffinity::default() };
    vec![AffinityTerm { primary, ..AffinityTerm::default() }]
}

impl<'a> Request<'a> {
    pub fn new(
        placement: &'a Placement,
        template: &'a Template,
        fleet: &'a Fleet,
        previous: &'a Schedule,
    ) -> Self {
        let targets = previous.clusters.iter();
        let shares =
            targets.map(|target| (target.name.as_str(), target.replicas.unwrap_or(0).max(0)));
        Self {
            placement,
            template,
            fleet,
            previous: shares.collect(),
            basis: &previous.basis,
            barred: &NONE_BARRED,
            afresh: false,
            evicting: BTreeSet::new(),
            holders: BTreeSet::new(),
            limits: Limits::default(),
            allowance: None,
        }
    }

    pub fn within(self, limits: Limits<'a>) -> Self {
        Self { limits, ..self }
    }

    /// Keeps away from the clusters that these tasks are moving a copy off.
    pub fn avoiding(mut self, tasks: impl IntoIterator<Item = &'a EvictionTask>) -> Self {
        self.evicting.extend(tasks.into_iter().map(|task| task.from_cluster.as_str()));
        self
    }

    /// The cluster's present replicas. `None` unless it is a target.
    pub fn share(&self, cluster: &str) -> Option<i32> {
        self.previous.get(cluster).copied()
    }

    /// `None` for a Duplicated placement.
    pub fn division(&self) -> Option<Division<'a>> {
        let scheduling =
            self.placement.replica_scheduling.as_ref().filter(|_| divides(self.placement))?;
        if scheduling.replica_division_preference == Some(DivisionPreference::Aggregated) {
            return Some(Division::Aggregated);
        }
        Some(match &scheduling.weight_preference {
            Some(preference) if preference.dynamic_weight.is_some() => Division::Dynamic,
            Some(preference) => Division::Static(&preference.static_weight_list),
            None => Division::Static(&[]),
        })
    }

    pub fn demand(&self) -> Demand {
        match (self.template.replicas, self.division()) {
            (Some(total), Some(_)) => Demand::Divided(total),
            (replicas, _) => Demand::Whole(replicas),
        }
    }

    /// The basis of a schedule that this term makes.
    pub(super) fn basis_of(&self, term: &AffinityTerm) -> Basis {
        let is_new_choice = || self.afresh || self.previous.is_empty() || self.is_edited();
        Basis {
            placement_hash: self.placement_hash(term),
            affinity_name: term.primary.affinity_name.clone(),
            divided: matches!(self.demand(), Demand::Divided(_)),
            ties_go_to_last: self.basis.ties_go_to_last,
            counts_groups: counts_groups(self.placement)
                && (self.basis.counts_groups || is_new_choice()),
        }
    }

    /// It is stored, so it can never change for a placement that an earlier release accepted.
    fn placement_hash(&self, term: &AffinityTerm) -> String {
        let Placement { cluster_tolerations, spread_constraints, replica_scheduling, .. } =
            self.placement;
        let in_effect = (term, cluster_tolerations, spread_constraints, replica_scheduling);
        match &self.placement.workload_affinity {
            Some(workload_affinity) => hash_of(&(in_effect, workload_affinity)),
            None => hash_of(&in_effect),
        }
    }

    /// Static weights name their clusters themselves, so spread constraints do not apply to them.
    pub(super) fn spreads(&self) -> bool {
        !matches!(self.division(), Some(Division::Static(_)))
    }

    pub fn is_in_use(&self, term: &AffinityTerm) -> bool {
        term.primary.affinity_name == self.basis.affinity_name
    }

    /// The basis that a schedule would have if the term that allows this cluster had chosen it.
    pub(crate) fn basis_on(&self, cluster: &str) -> Basis {
        let member = self.fleet.get(cluster);
        let allows = |term: &AffinityTerm| {
            member.is_some_and(|member| takes(&term.primary.affinity, cluster, &member.traits))
        };
        let mut terms = terms(self.placement);
        terms.sort_by_key(|term| (!allows(term), !self.is_in_use(term)));
        self.basis_of(&terms[0])
    }

    /// Whether the placement differs from the one that chose the present targets.
    pub(crate) fn is_edited(&self) -> bool {
        let chose = |term| self.placement_hash(term) == self.basis.placement_hash;
        !terms(self.placement).iter().any(chose)
    }
}
