//! Sharing replicas out among the chosen clusters.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use towline_api::placement::{DivisionPreference, ReplicaScheduling, StaticWeight};

use super::divide::divide;
use super::filter::by_affinity;
use super::{Candidate, Request};

pub(super) type Shares<'a> = BTreeMap<&'a str, i32>;

#[derive(Clone, Copy)]
pub(super) enum Division<'a> {
    Static(&'a [StaticWeight]),
    Dynamic,
    Aggregated,
}

impl<'a> Division<'a> {
    pub(super) fn of(scheduling: &'a ReplicaScheduling) -> Self {
        match &scheduling.weight_preference {
            _ if scheduling.replica_division_preference == Some(DivisionPreference::Aggregated) => {
                Self::Aggregated
            }
            Some(preference) if preference.dynamic_weight.is_some() => Self::Dynamic,
            Some(preference) => Self::Static(&preference.static_weight_list),
            None => Self::Static(&[]),
        }
    }
}

type Weights<'a> = Vec<(&'a str, i64)>;

pub(super) fn by_weights<'a>(
    amount: i32,
    mut weights: Weights<'a>,
    request: &Request,
) -> Shares<'a> {
    weights.sort();
    let (names, weights): (Vec<_>, Vec<_>) = weights.into_iter().unzip();
    names.into_iter().zip(divide(amount, &weights, request.basis.ties_go_to_last)).collect()
}

pub(super) fn static_weights<'a>(
    list: &[StaticWeight],
    candidates: &[Candidate<'a>],
) -> Weights<'a> {
    let weight = |candidate: &Candidate<'a>| {
        let matches = |entry: &&StaticWeight| {
            by_affinity(&entry.target_cluster, candidate.name, &candidate.member.traits).is_none()
        };
        Some((candidate.name, list.iter().filter(matches).map(|entry| entry.weight).max()?))
    };
    match candidates.iter().filter_map(weight).collect::<Vec<_>>() {
        none if none.is_empty() => candidates.iter().map(|candidate| (candidate.name, 1)).collect(),
        weights => weights,
    }
}

/// A workload scaled to zero stays on its clusters.
fn at_zero<'a>(division: Division, candidates: &[Candidate<'a>], request: &Request) -> Shares<'a> {
    let mut names: Vec<_> = match division {
        Division::Static(list) => {
            static_weights(list, candidates).into_iter().map(|(name, _)| name).collect()
        }
        _ => candidates
            .iter()
            .filter(|candidate| candidate.tier == 0 || candidate.share.is_some())
            .map(|candidate| candidate.name)
            .collect(),
    };
    if names.iter().any(|name| request.share(name).is_some()) {
        names.retain(|name| request.share(name).is_some());
    }
    names.into_iter().map(|name| (name, 0)).collect()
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
            let (mut shares, mut left) = (Shares::new(), total);
            for tier in 0..=candidates.iter().map(|candidate| candidate.tier).max().unwrap_or(0) {
                let members: Vec<_> =
                    candidates.iter().copied().filter(|candidate| candidate.tier == tier).collect();
                let amount =
                    members.iter().map(Candidate::available).sum::<i64>().min(left.into()) as i32;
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
    let limits: BTreeMap<_, _> = candidates
        .iter()
        .map(|candidate| (candidate.name, candidate.assigned()..=candidate.available()))
        .collect();
    let even = by_weights(total, weights.clone(), request);
    if limits
        .iter()
        .all(|(name, range)| range.contains(&even.get(name).copied().unwrap_or(0).into()))
    {
        return Ok(even);
    }
    let mut shares: Shares =
        candidates.iter().map(|candidate| (candidate.name, candidate.share.unwrap_or(0))).collect();
    loop {
        let placed = shares.values().fold(0i32, |sum, share| sum.saturating_add(*share));
        weights.retain(|(name, _)| i64::from(shares[name]) < *limits[name].end());
        match total - placed {
            0 => return Ok(shares),
            left if left < 0 || weights.is_empty() => return Err(placed),
            left => {
                for (name, more) in by_weights(left, weights.clone(), request) {
                    shares.insert(
                        name,
                        (i64::from(shares[name]) + i64::from(more)).min(*limits[name].end()) as i32,
                    );
                }
            }
        }
    }
}

/// Changes as little as it can. The candidates have room for `total`.
fn by_room<'a>(
    division: Division,
    total: i32,
    mut candidates: Vec<Candidate<'a>>,
    request: &Request,
) -> Shares<'a> {
    let assigned: i64 = candidates.iter().map(Candidate::assigned).sum();
    let growing = !request.afresh && assigned <= total.into();
    let (amount, weight): (i32, fn(&Candidate<'a>) -> i64) = match growing {
        true => (total - assigned as i32, |candidate| candidate.free),
        false if request.afresh => (total, Candidate::available),
        false => (total, Candidate::assigned),
    };
    let holders: Vec<_> = candidates
        .iter()
        .filter(|_| growing)
        .map(|holder| (holder.name, holder.assigned() as i32))
        .collect();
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
    let mut shares = by_weights(
        amount,
        candidates.iter().map(|candidate| (candidate.name, weight(candidate))).collect(),
        request,
    );
    holders.into_iter().for_each(|(name, held)| *shares.entry(name).or_default() += held);
    shares
}
