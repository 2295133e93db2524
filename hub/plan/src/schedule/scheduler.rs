//! Making a schedule: filter the clusters, spread over them, and assign the replicas.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::{Basis, TargetCluster};
use towline_api::placement::AffinityTerm;

use super::assign::{assign, no_room};
use super::candidate::Candidate;
use super::dimension::counts_groups;
use super::filter::{Filtered, Rejection, filter};
use super::request::{Allowance, Demand, Request, terms};
use super::{group_spread, spread};

use crate::model::{Reason, Schedule, Verdict, target};

#[derive(Debug)]
pub(crate) struct Scheduled {
    pub(crate) schedule: Schedule,
    /// The Scheduled condition.
    pub(crate) verdict: Verdict,
}

impl Scheduled {
    pub(crate) fn new(schedule: Schedule, message: impl Into<String>) -> Self {
        Self { schedule, verdict: Verdict::yes(Reason::Success, message) }
    }
}

/// Tries the affinity term in use first, and then all in order. An error is the Scheduled condition.
pub(crate) fn schedule(request: &Request) -> Result<Scheduled, Verdict> {
    let mut terms = terms(request.placement);
    terms.sort_by_key(|term| request.afresh || !request.is_in_use(term));
    let why = match schedule_in(request, &terms[0]) {
        Ok(scheduled) => return Ok(scheduled),
        Err(why) => why,
    };
    let fallback = terms[1..].iter().find_map(|term| schedule_in(request, term).ok()).ok_or(why)?;
    // Replicas that all have a place do not move to another term unless the placement changes.
    if is_unchanged(request, &request.basis_of(&terms[0])) && is_satisfied(request) {
        let kept = Schedule { clusters: targets(&request.previous), basis: request.basis.clone() };
        return Ok(Scheduled::new(kept, "the template is scheduled"));
    }
    Ok(fallback)
}

/// A schedule in which other clusters take over what the `evicted` ones have.
pub(crate) fn schedule_without<'a>(
    mut request: Request<'a>,
    evicted: &[&'a str],
    allowance: Allowance<'a>,
) -> Result<Schedule, Verdict> {
    let targets_before = request.previous.len();
    for cluster in evicted {
        request.previous.remove(cluster);
        request.evicting.insert(cluster);
    }
    request.allowance = Some(allowance);
    let next = schedule(&request)?.schedule;
    let is_taken_over = if matches!(request.demand(), Demand::Divided(1..)) {
        true
    } else if next.basis.affinity_name != request.basis.affinity_name {
        next.names().any(|cluster| request.share(cluster).is_none())
    } else {
        next.clusters.len() >= targets_before
    };
    if !is_taken_over {
        let message = "every other cluster that fits has a copy already";
        return Err(Verdict::no(Reason::NoClusterFit, message));
    }
    Ok(next)
}

/// Whether this is a routine pass over targets that the same placement chose.
fn is_unchanged(request: &Request, basis: &Basis) -> bool {
    !request.afresh
        && request.allowance.is_none()
        && !request.previous.is_empty()
        && basis == request.basis
}

/// Whether it is Divided, and the present targets have all its replicas.
fn is_satisfied(request: &Request) -> bool {
    let placed: i64 = request.previous.values().map(|share| i64::from(*share)).sum();
    let stays = |name: &&str| request.fleet.get(*name).is_some_and(|member| !member.traits.purged);
    matches!(request.demand(), Demand::Divided(total) if placed == i64::from(total))
        && request.previous.keys().all(stays)
}

fn schedule_in(request: &Request, term: &AffinityTerm) -> Result<Scheduled, Verdict> {
    let Filtered { candidates, rejected } = filter(request, term);
    let rejections = rejected.iter().map(|(_, rejection)| rejection);
    let basis = request.basis_of(term);
    let chosen = if request.fleet.is_empty() {
        Err(Verdict::no(Reason::NoClusterFit, "no cluster has joined the fleet"))
    } else if candidates.is_empty() {
        let message =
            format!("0 of {} clusters fit: {}", rejected.len(), tally(rejections.clone()));
        Err(Verdict::no(Reason::NoClusterFit, message))
    } else {
        choose(request, &candidates, &basis)
    };
    let clusters = chosen.map_err(|why| match term.primary.affinity_name.as_str() {
        "" => why,
        name => Verdict::no(why.reason, format!("in affinity {name}, {}", why.message)),
    })?;

    // The user may have expected the clusters that the affinity takes, so name those left out.
    let is_expected =
        |why: &&Rejection| matches!(why, Rejection::Affinity(_) | Rejection::Evicting);
    let message = match tally(rejections.filter(|why| !is_expected(why))).as_str() {
        "" => "the template is scheduled".into(),
        left_out => format!("the template is scheduled; clusters left out: {left_out}"),
    };
    Ok(Scheduled::new(Schedule { clusters, basis }, message))
}

/// Such as "2 not in clusterNames, 1 in exclude".
fn tally<'a>(rejections: impl Iterator<Item = &'a Rejection>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for rejection in rejections {
        *counts.entry(rejection).or_default() += 1;
    }
    counts.iter().map(|(why, count)| format!("{count} {why}")).collect::<Vec<_>>().join(", ")
}

/// Under an unchanged placement, what still serves is kept, so that a change in capacity moves nothing.
fn choose(
    request: &Request,
    candidates: &[Candidate],
    basis: &Basis,
) -> Result<Vec<TargetCluster>, Verdict> {
    let unchanged = is_unchanged(request, basis);
    if unchanged && is_satisfied(request) {
        return Ok(targets(&request.previous));
    }
    if request.spreads() && basis.counts_groups {
        return group_spread::choose(request, candidates, unchanged);
    }
    // What was placed before groups were counted gains its spread in a failover, if it can.
    if request.spreads()
        && counts_groups(request.placement)
        && request.allowance.is_some()
        && let Ok(clusters) = group_spread::choose(request, candidates, unchanged)
    {
        return Ok(clusters);
    }
    let spread = || {
        if !request.spreads() {
            return Ok(candidates.to_vec());
        }
        spread::spread(request.placement, request.demand(), candidates.to_vec())
            .map_err(|why| Verdict::no(Reason::SchedulerError, why))
    };
    if let (Demand::Divided(total), Some(division)) = (request.demand(), request.division()) {
        let shares = assign(division, total, &spread()?, request);
        return shares.map(|shares| targets(&shares)).map_err(|room| no_room(room.into(), total));
    }

    let mut chosen = spread()?;
    let present = candidates.iter().filter(|candidate| candidate.is_target());
    let all_still_fit = present.clone().count() == request.previous.len();
    if unchanged && all_still_fit && spread::is_by_region(request.placement) && request.spreads() {
        // Only the regions in use may give more clusters, or the choice would follow capacity.
        let in_use: BTreeSet<_> = present.map(|target| &target.member.traits.region).collect();
        let nearby = candidates.iter().filter(|other| in_use.contains(&other.member.traits.region));
        let most = spread::most_clusters(request.placement).max(request.previous.len());
        chosen = nearby.copied().take(most).collect();
    }
    chosen.sort_by_key(|candidate| candidate.name);
    Ok(chosen.iter().map(|candidate| target(candidate.name, request.template.replicas)).collect())
}

/// The candidates that the spread constraints let a routine pass use.
pub fn spread_over<'a>(request: &Request, candidates: &[Candidate<'a>]) -> Vec<Candidate<'a>> {
    if request.basis.counts_groups {
        return group_spread::spread(request, candidates, true).unwrap_or_default();
    }
    spread::spread(request.placement, request.demand(), candidates.to_vec()).unwrap_or_default()
}

fn targets(shares: &BTreeMap<&str, i32>) -> Vec<TargetCluster> {
    shares.iter().map(|(name, share)| target(name, Some(*share))).collect()
}
