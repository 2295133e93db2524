//! Which clusters get a template, and how many replicas each: filter, spread, assign.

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
}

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
        }
    }

    fn share(&self, cluster: &str) -> Option<i32> {
        self.previous.get(cluster).copied()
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
        let affinity = self.placement.cluster_affinity.clone().unwrap_or_default();
        let only = AffinityTerm {
            primary: NamedAffinity { affinity, ..NamedAffinity::default() },
            ..AffinityTerm::default()
        };
        let mut terms: Vec<_> = self.placement.cluster_affinities.iter().collect();
        terms.sort_by_key(|term| {
            self.afresh || term.primary.affinity_name != self.basis.affinity_name
        });
        let (first, rest) =
            terms.split_first().map_or((&only, &[][..]), |(first, rest)| (*first, rest));
        self.within(first)
            .or_else(|why| rest.iter().find_map(|term| self.within(term).ok()).ok_or(why))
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
                    all => format!("0 of {all} clusters fit: {}", tally(rejections.iter())),
                },
            ));
        }
        let Placement { cluster_tolerations, spread_constraints, replica_scheduling, .. } =
            self.placement;
        let basis = Basis {
            placement_hash: hash_of(&(
                term,
                cluster_tolerations,
                spread_constraints,
                replica_scheduling,
            )),
            affinity_name: name.clone(),
            divided: matches!(self.demand(), Demand::Divided(_)),
            ties_go_to_last: self.basis.ties_go_to_last,
        };
        let unchanged = !self.afresh && !self.previous.is_empty() && basis == *self.basis;
        let clusters =
            self.choose(candidates, unchanged).map_err(|(reason, why)| failure(reason, why))?;

        // The user may have expected these.
        let message = match tally(rejections.iter().filter(|why| **why > Rejection::Fields))
            .as_str()
        {
            "" => "the template is scheduled".into(),
            passed_over => format!("the template is scheduled; clusters left out: {passed_over}"),
        };
        Ok((Schedule { clusters, basis }, Verdict::yes("Success", message)))
    }

    /// Best first, and why each other cluster is not one.
    fn candidates(&self, term: &AffinityTerm) -> (Vec<Candidate<'a>>, Vec<Rejection>) {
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
            let free = match &member.free {
                _ if !has_replicas => i32::MAX.into(),
                // What a cluster out of touch last had free is no reason to send it more.
                Some(free) if member.trouble.is_none() => free.holds(&self.template.requests),
                _ => 0,
            };
            match tier.and_then(|tier| by_state(self, name, member).map_or(Ok(tier), Err)) {
                Ok(tier) => {
                    candidates.push(Candidate { name, member, tier, share: self.share(name), free })
                }
                Err(why) => rejections.push(why),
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

        let satisfied = self.previous.values().map(|share| i64::from(*share)).sum::<i64>()
            == i64::from(total)
            && self.previous.keys().all(|name| self.fleet.contains_key(*name));
        let shares = match unchanged && satisfied {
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
