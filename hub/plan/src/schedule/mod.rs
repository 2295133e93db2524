//! Which clusters get a template, and how many replicas each: filter, spread, assign.

pub(crate) mod account;
mod assign;
pub(crate) mod divide;
pub(crate) mod filter;
mod spread;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::{Basis, TargetCluster};
use towline_api::placement::{
    AffinityTerm, NamedAffinity, Placement, ReplicaScheduling, ReplicaSchedulingType,
};

use self::assign::{Division, assign};
use self::filter::{Rejection, by_affinity, by_state, tally};
use crate::conditions::Verdict;
use crate::fleet::{Fleet, Member};
use crate::names::hash_of;
use crate::template::Template;

/// Where a template is, and how that was decided.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Schedule {
    /// In order of name.
    pub(crate) clusters: Vec<TargetCluster>,
    pub(crate) basis: Basis,
}

pub(crate) struct Request<'a> {
    placement: &'a Placement,
    template: &'a Template,
    fleet: &'a Fleet,
    /// The present targets, and their replicas.
    previous: BTreeMap<&'a str, i32>,
    basis: &'a Basis,
    /// Start from the first affinity term, and share all replicas out anew.
    pub(crate) afresh: bool,
    /// Clusters that a copy is being moved off.
    pub(crate) barred: BTreeSet<&'a str>,
    /// Clusters that still have a copy, targets or not.
    pub(crate) holders: BTreeSet<&'a str>,
    /// Set while looking for an alternative: how many more replicas a cluster may take, given how many
    /// fit if that is known. `None` if it may take nothing at all.
    allowance: Option<Allowance<'a>>,
    /// How many of the present targets were taken away for that.
    evicted: usize,
}

pub(crate) type Allowance<'a> = &'a dyn Fn(&str, Option<i64>) -> Option<i64>;

#[derive(Clone, Copy)]
enum Demand {
    /// Each cluster gets the template as it is.
    Whole(Option<i32>),
    Divided(i32),
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    name: &'a str,
    member: &'a Member,
    /// Zero for the primary affinity, and then one for each overflow.
    tier: usize,
    /// `None` unless it is a target already.
    share: Option<i32>,
    /// How many more replicas fit.
    free: i64,
}

impl Candidate<'_> {
    fn assigned(&self) -> i64 {
        self.share.unwrap_or(0).into()
    }

    fn available(&self) -> i64 {
        self.free + self.assigned()
    }

    fn score(&self) -> i64 {
        if self.share.is_some() { 100 } else { 0 }
    }
}

fn dividing(placement: &Placement) -> Option<&ReplicaScheduling> {
    placement
        .replica_scheduling
        .as_ref()
        .filter(|r| r.replica_scheduling_type == ReplicaSchedulingType::Divided)
}

/// Whether the placement takes only some of the clusters that it allows.
pub(crate) fn chooses(placement: &Placement) -> bool {
    !placement.spread_constraints.is_empty() || !placement.cluster_affinities.is_empty()
}

/// What stands in for `clusterAffinities` where a placement has none.
fn only_term(placement: &Placement) -> AffinityTerm {
    let affinity = placement.cluster_affinity.clone().unwrap_or_default();
    AffinityTerm {
        primary: NamedAffinity { affinity, ..NamedAffinity::default() },
        ..AffinityTerm::default()
    }
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        placement: &'a Placement,
        template: &'a Template,
        fleet: &'a Fleet,
        previous: &'a Schedule,
    ) -> Self {
        let shares = previous
            .clusters
            .iter()
            .map(|target| (target.name.as_str(), target.replicas.unwrap_or(0).max(0)));
        Self {
            placement,
            template,
            fleet,
            previous: shares.collect(),
            basis: &previous.basis,
            afresh: false,
            barred: BTreeSet::new(),
            holders: BTreeSet::new(),
            allowance: None,
            evicted: 0,
        }
    }

    /// A schedule in which other clusters take over what these have, if there is one.
    pub(crate) fn without(
        mut self,
        evicted: &[&'a str],
        allowance: Allowance<'a>,
    ) -> Result<Schedule, Verdict> {
        self.evicted = evicted.iter().filter_map(|cluster| self.previous.remove(cluster)).count();
        self.barred.extend(evicted);
        self.allowance = Some(allowance);
        let (next, _) = self.schedule()?;
        let added =
            next.clusters.iter().filter(|target| self.share(&target.name).is_none()).count();
        let is_taken_over = match self.demand() {
            Demand::Divided(1..) => true,
            _ if next.basis.affinity_name != self.basis.affinity_name => added > 0,
            _ => next.clusters.len() >= self.previous.len() + self.evicted,
        };
        is_taken_over.then_some(next).ok_or_else(|| {
            Verdict::no("NoClusterFit", "every other cluster that fits has a copy already")
        })
    }

    fn share(&self, cluster: &str) -> Option<i32> {
        self.previous.get(cluster).copied()
    }

    /// A copy that is leaving and is wanted whole again stays, even on a cluster that takes nothing new.
    fn has_already(&self, cluster: &str) -> bool {
        self.share(cluster).is_some()
            || self.holders.contains(cluster) && matches!(self.demand(), Demand::Whole(_))
    }

    fn demand(&self) -> Demand {
        match (self.template.replicas, dividing(self.placement)) {
            (Some(total), Some(_)) => Demand::Divided(total),
            (replicas, _) => Demand::Whole(replicas),
        }
    }

    /// The affinity term in use is tried first, and then all from the first. With the schedule comes
    /// the Scheduled condition.
    pub(crate) fn schedule(&self) -> Result<(Schedule, Verdict), Verdict> {
        let only = only_term(self.placement);
        let mut terms: Vec<_> = self.placement.cluster_affinities.iter().collect();
        terms.sort_by_key(|term| {
            self.afresh || term.primary.affinity_name != self.basis.affinity_name
        });
        let (first, rest) =
            terms.split_first().map_or((&only, &[][..]), |(first, rest)| (*first, rest));
        self.within(first).or_else(|why| {
            let next = rest.iter().find_map(|term| self.within(term).ok()).ok_or(why)?;
            if !self.is_unchanged(&self.basis_of(first)) || !self.is_satisfied() {
                return Ok(next);
            }
            let target = |(name, share): (&&str, &i32)| TargetCluster {
                name: (*name).into(),
                replicas: Some(*share),
            };
            let kept = Schedule {
                clusters: self.previous.iter().map(target).collect(),
                basis: self.basis.clone(),
            };
            Ok((kept, Verdict::yes("Success", "the template is scheduled")))
        })
    }

    fn basis_of(&self, term: &AffinityTerm) -> Basis {
        let Placement { cluster_tolerations, spread_constraints, replica_scheduling, .. } =
            self.placement;
        Basis {
            placement_hash: hash_of(&(
                term,
                cluster_tolerations,
                spread_constraints,
                replica_scheduling,
            )),
            affinity_name: term.primary.affinity_name.clone(),
            divided: matches!(self.demand(), Demand::Divided(_)),
            ties_go_to_last: self.basis.ties_go_to_last,
        }
    }

    fn terms(&self) -> Vec<AffinityTerm> {
        match &self.placement.cluster_affinities[..] {
            [] => vec![only_term(self.placement)],
            terms => terms.to_vec(),
        }
    }

    /// Whether the placement differs from the one that chose the present targets.
    pub(crate) fn is_edited(&self) -> bool {
        let chose = |term| self.basis_of(term).placement_hash == self.basis.placement_hash;
        !self.terms().iter().any(chose)
    }

    /// As if the term that allows this cluster had chosen it.
    pub(crate) fn basis_on(&self, cluster: &str) -> Basis {
        let mut terms = self.terms();
        let traits = self.fleet.get(cluster).map(|member| &member.traits);
        terms.sort_by_key(|term| {
            let affinity = &term.primary.affinity;
            let allows =
                traits.is_some_and(|traits| by_affinity(affinity, cluster, traits).is_none());
            (!allows, term.primary.affinity_name != self.basis.affinity_name)
        });
        self.basis_of(&terms[0])
    }

    fn is_unchanged(&self, basis: &Basis) -> bool {
        !self.afresh && self.allowance.is_none() && !self.previous.is_empty() && basis == self.basis
    }

    /// Whether it is Divided, and the present targets have all its replicas.
    fn is_satisfied(&self) -> bool {
        let placed: i64 = self.previous.values().map(|share| i64::from(*share)).sum();
        matches!(self.demand(), Demand::Divided(total) if placed == i64::from(total))
            && self
                .previous
                .keys()
                .all(|name| self.fleet.get(*name).is_some_and(|member| !member.traits.purged))
    }

    fn within(&self, term: &AffinityTerm) -> Result<(Schedule, Verdict), Verdict> {
        let name = &term.primary.affinity_name;
        let failure = |reason, why: String| {
            Verdict::no(
                reason,
                if name.is_empty() { why } else { format!("in affinity {name}, {why}") },
            )
        };
        let (candidates, rejections) = self.candidates(term);
        if candidates.is_empty() {
            return Err(failure(
                "NoClusterFit",
                match self.fleet.len() {
                    0 => "no cluster has joined the fleet".into(),
                    all => format!(
                        "0 of {all} clusters fit: {}",
                        tally(rejections.iter().map(|(_, why)| why))
                    ),
                },
            ));
        }
        let basis = self.basis_of(term);
        let unchanged = self.is_unchanged(&basis);
        let clusters =
            self.choose(candidates, unchanged).map_err(|(reason, why)| failure(reason, why))?;

        // The user may have expected these.
        let message = match tally(
            rejections.iter().map(|(_, why)| why).filter(|why| **why > Rejection::Evicting),
        )
        .as_str()
        {
            "" => "the template is scheduled".into(),
            passed_over => format!("the template is scheduled; clusters left out: {passed_over}"),
        };
        Ok((Schedule { clusters, basis }, Verdict::yes("Success", message)))
    }

    /// Best first, and why each other cluster is not one.
    fn candidates(&self, term: &AffinityTerm) -> (Vec<Candidate<'a>>, Vec<(&'a str, Rejection)>) {
        let has_replicas = self.template.replicas.is_some_and(|replicas| replicas > 0);
        let overflow = term.overflow_affinities.iter().filter(|_| self.template.replicas.is_some());
        let (mut candidates, mut rejections) = (Vec::new(), Vec::new());
        for (name, member) in self.fleet {
            let tier = match by_affinity(&term.primary.affinity, name, &member.traits) {
                None => Ok(0),
                Some(why) => {
                    let position = overflow.clone().position(|tier| {
                        by_affinity(&tier.affinity, name, &member.traits).is_none()
                    });
                    position.map(|index| index + 1).ok_or(why)
                }
            };
            let fits = match &member.free {
                _ if !has_replicas => Some(i32::MAX.into()),
                // What a cluster out of touch last had free is no reason to send it more.
                _ if member.trouble.is_some() => Some(0),
                free => free.as_ref().map(|free| free.holds(&self.template.requests)),
            };
            let (share, free) = (
                self.share(name),
                self.allowance.map_or(Some(fits.unwrap_or(0)), |allowance| allowance(name, fits)),
            );
            match tier.and_then(|tier| by_state(self, name, member).map_or(Ok(tier), Err)) {
                Ok(_) if free.is_none() && share.is_none() => {
                    rejections.push((name.as_str(), Rejection::Unsteady))
                }
                Ok(tier) => candidates.push(Candidate {
                    name,
                    member,
                    tier,
                    share,
                    free: free.unwrap_or(0),
                }),
                Err(why) => rejections.push((name.as_str(), why)),
            }
        }
        candidates.sort_by_key(|candidate| {
            (candidate.tier, Reverse(candidate.score()), Reverse(candidate.available()))
        });
        (candidates, rejections)
    }

    /// Under an `unchanged` placement, what still serves is kept, so that a change in capacity moves
    /// nothing.
    fn choose(
        &self,
        candidates: Vec<Candidate>,
        unchanged: bool,
    ) -> Result<Vec<TargetCluster>, (&'static str, String)> {
        let (demand, division) = (self.demand(), dividing(self.placement).map(Division::of));
        let still_fit = candidates.iter().filter(|candidate| candidate.share.is_some()).count()
            == self.previous.len();
        let chosen = || match division {
            Some(Division::Static(_)) => Ok(candidates.clone()),
            _ => spread::spread(self.placement, demand, candidates.clone())
                .map_err(|why| ("SchedulerError", why)),
        };
        let target = |name: &str, replicas| TargetCluster { name: name.into(), replicas };
        let (Demand::Divided(total), Some(division)) = (demand, division) else {
            // Only the regions in use may give more clusters, or the choice would follow capacity.
            let region = |candidate: &Candidate| candidate.member.traits.region.clone();
            let in_use: BTreeSet<_> = candidates
                .iter()
                .filter(|candidate| candidate.share.is_some())
                .map(region)
                .collect();
            let mut picked = chosen()?;
            if unchanged
                && still_fit
                && spread::is_by_region(self.placement)
                && !matches!(division, Some(Division::Static(_)))
            {
                let nearby =
                    candidates.iter().filter(|candidate| in_use.contains(&region(candidate)));
                picked = nearby
                    .copied()
                    .take(spread::most_clusters(self.placement).max(self.previous.len()))
                    .collect();
            }
            let mut names: Vec<_> = picked.iter().map(|candidate| candidate.name).collect();
            names.sort_unstable();
            return Ok(names
                .into_iter()
                .map(|name| target(name, self.template.replicas))
                .collect());
        };

        let shares = match unchanged && self.is_satisfied() {
            true => self.previous.clone(),
            false => assign(division, total, &chosen()?, self).map_err(|room| {
                (
                    "Unschedulable",
                    format!("the clusters that fit have room for {room} of {total} replicas"),
                )
            })?,
        };
        Ok(shares.into_iter().map(|(name, share)| target(name, Some(share))).collect())
    }
}

#[cfg(test)]
mod tests;
