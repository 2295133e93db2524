//! Spreading by zone, provider and label, alone or together with each other, region and cluster.
//!
//! The chosen clusters must lie in between `minGroups` and `maxGroups` groups of every dimension at
//! once. Of such choices, one that keeps the most present targets wins, and it takes as many more
//! clusters as the constraints allow.

mod cover;
mod goal;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use towline_api::binding::TargetCluster;

use self::cover::Cover;
use self::goal::Goal;
use self::search::{Search, Start};
use super::assign::{assign, no_room};
use super::candidate::Candidate;
use super::dimension::{REGION, counts_groups};
use super::request::{Demand, Division, Request};
use crate::model::{Reason, Verdict, target};

/// The targets and their replicas. `is_routine` if the same placement chose the present ones.
pub(super) fn choose(
    request: &Request,
    candidates: &[Candidate],
    is_routine: bool,
) -> Result<Vec<TargetCluster>, Verdict> {
    let chosen = spread(request, candidates, is_routine)?;
    let shares = match (request.demand(), request.division()) {
        (Demand::Divided(total), Some(division)) => {
            divide(request, division, total, chosen).map_err(|room| no_room(room.into(), total))?
        }
        _ => chosen.iter().map(|candidate| (candidate.name, request.template.replicas)).collect(),
    };
    Ok(shares.into_iter().map(|(name, replicas)| target(name, replicas)).collect())
}

/// `candidates` are best first, and so is the result.
pub(super) fn spread<'a>(
    request: &Request,
    candidates: &[Candidate<'a>],
    is_routine: bool,
) -> Result<Vec<Candidate<'a>>, Verdict> {
    let goal = Goal::of(request);
    let all_still_fit =
        candidates.iter().filter(|one| one.is_target()).count() == request.previous.len();
    let mut candidates = candidates.to_vec();
    if let Demand::Divided(total @ 1..) = request.demand() {
        let room = candidates.iter().map(Candidate::available).sum();
        if room < total.into() {
            return Err(no_room(room, total));
        }
        // A cluster counts for its groups only if it runs a replica.
        candidates.retain(|candidate| candidate.available() > 0);
        for candidate in &mut candidates {
            candidate.share.take_if(|share| *share == 0);
        }
    }
    candidates.sort_by_key(|candidate| !candidate.is_target());

    let mut search = Search::new(&goal, &candidates);
    let found = if request.allowance.is_some() {
        around_targets(&mut search, &goal, &candidates)
    } else {
        let mut found = search.solve(&goal, Start::Anywhere);
        // Failover may have had to give the spread up, and what it chose then must go on working.
        if found.is_none() && is_routine && all_still_fit {
            found = around_targets(&mut search, &goal, &candidates);
        }
        found
    };
    let Some(found) = found else {
        let why = goal.why_out_of_reach(&candidates, search.was_cut_short());
        return Err(Verdict::no(Reason::SchedulerError, why));
    };
    Ok(found.into_iter().map(|index| candidates[index]).collect())
}

/// Keeps every present target, and comes as near to each `minGroups` as it can. Those of clusters and
/// regions must be met, as they must where nothing else is spread by.
fn around_targets(
    search: &mut Search,
    goal: &Goal,
    candidates: &[Candidate],
) -> Option<Vec<usize>> {
    let wanted = goal.allowing_targets(candidates);
    if let Some(found) = search.solve(&wanted, Start::FromTargets) {
        return Some(found);
    }
    let mut lowered = wanted.clone();
    for (_, range) in lowered.dimensions.iter_mut().filter(|(dimension, _)| *dimension != REGION) {
        range.min = 1;
    }
    let mut best = search.solve(&lowered, Start::FromTargets)?;
    for (index, (_, range)) in wanted.dimensions.iter().enumerate() {
        let (mut reached, mut at_most) = (lowered.dimensions[index].1.min, range.min);
        while reached < at_most {
            let tried = reached + (at_most - reached).div_ceil(2);
            lowered.dimensions[index].1.min = tried;
            match search.solve(&lowered, Start::FromTargets) {
                Some(found) => (best, reached) = (found, tried),
                None => at_most = tried - 1,
            }
        }
        lowered.dimensions[index].1.min = reached;
    }
    Some(best)
}

/// Each cluster that the spread rests on gets one replica, and the others are divided as usual. An
/// error is how many there is room for.
fn divide<'a>(
    request: &Request,
    division: Division,
    total: i32,
    mut chosen: Vec<Candidate<'a>>,
) -> Result<BTreeMap<&'a str, Option<i32>>, i32> {
    let goal = Goal::of(request);
    let mut cover = Cover::new(&goal, &chosen);
    let mut reserved = Vec::new();
    for index in 0..chosen.len() {
        if cover.brings_nearer(&goal, index) && reserved.len() < goal.replicas {
            cover.add(index);
            reserved.push(index);
        }
    }
    let missing = goal.clusters.min.min(goal.replicas).saturating_sub(reserved.len());
    let others = (0..chosen.len()).filter(|index| reserved.binary_search(index).is_err());
    reserved.extend(Vec::from_iter(others.take(missing)));

    let mut shares = BTreeMap::new();
    for index in reserved {
        let candidate = &mut chosen[index];
        match &mut candidate.share {
            Some(share) => *share -= 1,
            None => candidate.free -= 1,
        }
        shares.insert(candidate.name, 1);
    }
    let placed: i32 = shares.values().sum();
    if placed < total || total == 0 {
        let rest =
            assign(division, total - placed, &chosen, request).map_err(|room| room + placed)?;
        for (name, more) in rest {
            *shares.entry(name).or_default() += more;
        }
    }
    Ok(shares.into_iter().map(|(name, share)| (name, Some(share))).collect())
}

/// How the request's present targets fail its constraints.
pub(crate) enum Shortfall {
    Unmet(String),
    /// No choice of clusters is to blame, so it is only remarked on.
    Excused(String),
}

pub(crate) fn shortfall(request: &Request) -> Option<Shortfall> {
    if !counts_groups(request.placement) || matches!(request.demand(), Demand::Divided(..=0)) {
        return None;
    }
    let is_divided = matches!(request.demand(), Demand::Divided(_));
    let running = request.previous.iter().filter(|(_, share)| !is_divided || **share > 0);
    let members: Vec<_> = running.filter_map(|(name, _)| request.fleet.get(*name)).collect();
    let as_written = Goal::as_written(request.placement).why_unmet(&members)?;
    if !request.spreads() {
        let remark = format!("{as_written}, but static weights ignore spreadConstraints");
        return Some(Shortfall::Excused(remark));
    }
    Some(match Goal::of(request).why_unmet(&members) {
        Some(_) => Shortfall::Unmet(as_written),
        None => Shortfall::Excused(format!("{as_written}, but it has too few replicas for that")),
    })
}
