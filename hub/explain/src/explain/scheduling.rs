//! Why each cluster is or is not in a schedule, and how its share came about.

use std::collections::BTreeMap;

use towline_api::placement::AffinityTerm;
use towline_plan::model::{PeerConflict, Reason};
use towline_plan::schedule::assign::{by_weights, static_weights};
use towline_plan::schedule::candidate::Candidate;
use towline_plan::schedule::filter::{Filtered, Rejection, filter};
use towline_plan::schedule::request::{Demand, Division, Request, terms};
use towline_plan::schedule::scheduler::spread_over;

use super::selectors::{judge_affinity, judge_placement};

#[derive(Default)]
pub(super) struct Account {
    /// How the replicas are shared, if there are any.
    pub(super) rule: Option<String>,
    /// By cluster: the rule that chose or rejected it.
    pub(super) reasons: BTreeMap<String, String>,
    /// By cluster: the sum behind its share.
    pub(super) sums: BTreeMap<String, String>,
    /// The shares are not those that the weights would give now.
    is_earlier: bool,
}

/// Accounts for the schedule that this request starts from. `failure` is why it could not be made
/// anew, if it could not.
pub(super) fn account(request: &Request, failure: Option<Reason>) -> Account {
    let terms = terms(request.placement);
    let term = terms.iter().find(|term| request.is_in_use(term)).unwrap_or(&terms[0]);
    let Filtered { candidates, rejected } = filter(request, term);
    let mut account = arithmetic(request, &candidates);
    for (name, rejection) in rejected {
        let mut why = why_rejected(request, term, name, &rejection);
        if request.share(name).is_some() {
            why = format!("it is kept from the last placement, although {why}");
        }
        account.reasons.insert(name.into(), why);
    }
    let spread_to = spread_over(request, &candidates);
    for candidate in &candidates {
        let why = match (candidate.share, failure) {
            (Some(_), _) => why_chosen(term, candidate),
            (None, Some(reason)) => format!("it fits, but nothing is scheduled ({reason})"),
            (None, None) => format!(
                "it fits, but {}",
                why_passed_over(request, candidate, &spread_to, &account)
            ),
        };
        account.reasons.insert(candidate.name.into(), why);
    }
    account
}

fn why_chosen(term: &AffinityTerm, candidate: &Candidate) -> String {
    let set = match candidate.tier {
        0 => &term.primary,
        tier => &term.overflow_affinities[tier - 1],
    };
    let why = judge_affinity(&set.affinity, candidate.name, &candidate.member.traits).why;
    match set.affinity_name.as_str() {
        "" => why,
        name => format!("in affinity {name}, {why}"),
    }
}

fn why_rejected(
    request: &Request,
    term: &AffinityTerm,
    name: &str,
    rejection: &Rejection,
) -> String {
    let manifest = &request.template.manifest;
    match rejection {
        Rejection::Taint(key) => {
            format!("it has the taint {key}, which the policy does not tolerate")
        }
        Rejection::Limit(breach) => breach.to_string(),
        Rejection::Api => {
            format!("it does not serve {} in {}", manifest.key().kind, manifest.api_version())
        }
        Rejection::Spread(field) => format!("it has no {field} for spreadConstraints to go by"),
        Rejection::Peer(PeerConflict::Absent(peer)) => {
            format!("it does not have {peer}, which workloadAffinity keeps this one with")
        }
        Rejection::Peer(PeerConflict::Present(peer)) => {
            format!("it has {peer}, which workloadAffinity keeps this one away from")
        }
        Rejection::Peer(PeerConflict::Unknown(_)) => format!("it is {rejection}"),
        Rejection::Evicting => "failover is moving the copy off it".into(),
        Rejection::Purged | Rejection::Unsteady => format!("it is {rejection}"),
        Rejection::Affinity(_) => {
            let traits = &request.fleet[name].traits;
            let why = judge_affinity(&term.primary.affinity, name, traits).why;
            let by_any_term = judge_placement(request.placement, name, traits);
            match term.primary.affinity_name.as_str() {
                "" => why,
                used if by_any_term.takes => format!("{}, and {used} is in use", by_any_term.why),
                used => format!("in affinity {used}, {why}"),
            }
        }
    }
}

fn why_passed_over(
    request: &Request,
    candidate: &Candidate,
    spread_to: &[Candidate],
    account: &Account,
) -> &'static str {
    const SPREAD: &str =
        "spreadConstraints allows no more; present targets come first, and then room";
    let is_static = matches!(request.division(), Some(Division::Static(_)));
    match request.demand() {
        Demand::Whole(_) => SPREAD,
        Demand::Divided(0) => "a workload with no replicas stays where it was",
        _ if is_static && !account.sums.contains_key(candidate.name) => {
            "staticWeightList gives it no weight"
        }
        _ if account.is_earlier => "the earlier division gave it no share",
        _ if is_static => "its share of the replicas is none",
        _ if !spread_to.iter().any(|other| other.name == candidate.name) => SPREAD,
        _ if candidate.free == 0 => "it has no room, or has not said how much",
        _ if candidate.tier > 0 => "it is an overflow, and the clusters before it have room",
        _ => "the others took all the replicas",
    }
}

fn arithmetic(request: &Request, candidates: &[Candidate]) -> Account {
    let (Demand::Divided(total), Some(division)) = (request.demand(), request.division()) else {
        let rule =
            request.template.replicas.map(|each| format!("{each} on each cluster (Duplicated)."));
        return Account { rule, ..Account::default() };
    };
    let mut sums = BTreeMap::new();
    let mut is_earlier = false;
    let rule = if let Division::Static(list) = division {
        let weights = static_weights(list, candidates);
        let by = if list.is_empty() { "equally" } else { "by static weight" };
        let mut rule = format!("{total} in all, divided {by} and rounded by Webster's method.");
        let afresh = by_weights(total, weights.clone(), request);
        let differs = |(name, share): (&&str, &i32)| request.share(name).unwrap_or(0) != *share;
        // After a failover, for example, today's weights are not those that the shares came from.
        is_earlier = afresh.iter().any(differs) && !request.previous.is_empty();
        if is_earlier {
            rule += " The shares are from an earlier division, and stay until the replicas or the placement change.";
        }
        if afresh.iter().any(differs) {
            for (name, share) in afresh {
                sums.insert(name.into(), format!("a new division would give it {share}"));
            }
        } else {
            let all: f64 = weights.iter().map(|(_, weight)| *weight as f64).sum();
            for (name, weight) in weights {
                let exact = f64::from(total) * weight as f64 / all;
                let rounded = (exact * 100.0).round() / 100.0;
                sums.insert(name.into(), format!("{total} × {weight}/{all} = {rounded}"));
            }
        }
        rule
    } else {
        for candidate in candidates {
            sums.insert(candidate.name.into(), format!("room for {} more", candidate.free));
        }
        let how = match division {
            Division::Aggregated => "packed onto as few clusters as have room",
            _ => "divided by the room that each cluster had",
        };
        format!("{total} in all, {how}. Replicas that run do not move when room changes.")
    };
    Account { rule: Some(rule), sums, is_earlier, ..Account::default() }
}
