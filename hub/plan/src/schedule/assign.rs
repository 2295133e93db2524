//! Sharing replicas out among the chosen clusters.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use towline_api::placement::StaticWeight;

use super::candidate::Candidate;
use super::divide::divide;
use super::request::{Division, Request};
use crate::model::{Reason, Verdict};
use crate::select::clusters::takes;

type Shares<'a> = BTreeMap<&'a str, i32>;
type Weights<'a> = Vec<(&'a str, i64)>;

pub fn by_weights<'a>(amount: i32, mut weights: Weights<'a>, request: &Request) -> Shares<'a> {
    weights.sort();
    let (names, weights): (Vec<_>, Vec<_>) = weights.into_iter().unzip();
    names.into_iter().zip(divide(amount, &weights, request.basis.ties_go_to_last)).collect()
}

/// Each candidate's weight. If the list gives none any, all weigh the same.
pub fn static_weights<'a>(list: &[StaticWeight], candidates: &[Candidate<'a>]) -> Weights<'a> {
    let weight = |candidate: &Candidate<'a>| {
        let matches = |entry: &&StaticWeight| {
            takes(&entry.target_cluster, candidate.name, &candidate.member.traits)
        };
        Some((candidate.name, list.iter().filter(matches).map(|entry| entry.weight).max()?))
    };
    let weights: Weights = candidates.iter().filter_map(weight).collect();
    if weights.is_empty() {
        return candidates.iter().map(|candidate| (candidate.name, 1)).collect();
    }
    weights
}

/// A workload scaled to zero stays on its clusters.
fn at_zero<'a>(division: Division, candidates: &[Candidate<'a>], request: &Request) -> Shares<'a> {
    let may_stay = |candidate: &&Candidate| candidate.tier == 0 || candidate.is_target();
    let mut names: Vec<_> = match division {
        Division::Static(list) => {
            static_weights(list, candidates).into_iter().map(|(name, _)| name).collect()
        }
        _ => candidates.iter().filter(may_stay).map(|candidate| candidate.name).collect(),
    };
    if names.iter().any(|name| request.share(name).is_some()) {
        names.retain(|name| request.share(name).is_some());
    }
    names.into_iter().map(|name| (name, 0)).collect()
}

/// The Scheduled condition of a workload that does not fit.
pub(super) fn no_room(room: i64, total: i32) -> Verdict {
    let message = format!("the clusters that fit have room for {room} of {total} replicas");
    Verdict::no(Reason::Unschedulable, message)
}

/// `candidates` are best first. An error is how many replicas there is room for.
pub(super) fn assign<'a>(
    division: Division,
    total: i32,
    candidates: &[Candidate<'a>],
    request: &Request,
) -> Result<Shares<'a>, i32> {
    let mut shares = match division {
        _ if total == 0 => return Ok(at_zero(division, candidates, request)),
        Division::Static(list) if request.allowance.is_some() => {
            take_over(total, static_weights(list, candidates), candidates, request)?
        }
        Division::Static(list) => by_weights(total, static_weights(list, candidates), request),
        Division::Dynamic | Division::Aggregated => {
            let mut shares = Shares::new();
            let mut left = total;
            for tier in 0..=candidates.iter().map(|candidate| candidate.tier).max().unwrap_or(0) {
                let members: Vec<_> =
                    candidates.iter().copied().filter(|candidate| candidate.tier == tier).collect();
                let room: i64 = members.iter().map(Candidate::available).sum();
                let amount = room.min(left.into()) as i32;
                shares.extend(by_room(division, amount, members, request));
                left -= amount;
            }
            if left > 0 {
                return Err(total - left);
            }
            shares
        }
    };
    shares.retain(|_, share| *share > 0);
    Ok(shares)
}

/// Static weights in a failover: no cluster loses a replica, and none takes more than it has room for.
fn take_over<'a>(
    total: i32,
    mut weights: Weights<'a>,
    candidates: &[Candidate<'a>],
    request: &Request,
) -> Result<Shares<'a>, i32> {
    let limit = |candidate: &Candidate| candidate.assigned()..=candidate.available();
    let limits: BTreeMap<_, _> = candidates.iter().map(|one| (one.name, limit(one))).collect();
    let even = by_weights(total, weights.clone(), request);
    let even_share = |name| even.get(name).copied().unwrap_or(0).into();
    if limits.iter().all(|(name, range)| range.contains(&even_share(name))) {
        return Ok(even);
    }
    let mut shares: Shares =
        candidates.iter().map(|candidate| (candidate.name, candidate.share.unwrap_or(0))).collect();
    loop {
        let placed = shares.values().fold(0i32, |sum, share| sum.saturating_add(*share));
        weights.retain(|(name, _)| i64::from(shares[name]) < *limits[name].end());
        if placed == total {
            return Ok(shares);
        }
        if placed > total || weights.is_empty() {
            return Err(placed);
        }
        for (name, more) in by_weights(total - placed, weights.clone(), request) {
            let wanted = i64::from(shares[name]) + i64::from(more);
            shares.insert(name, wanted.min(*limits[name].end()) as i32);
        }
    }
}

/// Shares replicas out by free capacity, and changes as little as it can. The candidates have room for `total`.
fn by_room<'a>(
    division: Division,
    total: i32,
    mut candidates: Vec<Candidate<'a>>,
    request: &Request,
) -> Shares<'a> {
    let assigned: i64 = candidates.iter().map(Candidate::assigned).sum();
    let growing = !request.afresh && assigned <= total.into();
    let (amount, weight): (i32, fn(&Candidate<'a>) -> i64) = if growing {
        (total - assigned as i32, |candidate| candidate.free)
    } else if request.afresh {
        (total, Candidate::available)
    } else {
        (total, Candidate::assigned)
    };
    // Only the new replicas are shared out, on top of those that run.
    let mut shares = Shares::new();
    if growing {
        shares.extend(candidates.iter().map(|holder| (holder.name, holder.assigned() as i32)));
    }
    if matches!(division, Division::Aggregated) {
        candidates.sort_by_key(|candidate| {
            (Reverse(growing && candidate.assigned() > 0), Reverse(weight(candidate)))
        });
        let mut covered = 0;
        candidates.retain(|candidate| {
            let needed = covered < amount.into();
            covered += weight(candidate);
            needed
        });
    }
    let weights = candidates.iter().map(|candidate| (candidate.name, weight(candidate))).collect();
    for (name, more) in by_weights(amount, weights, request) {
        *shares.entry(name).or_default() += more;
    }
    shares
}
