//! Why each cluster is or is not in a schedule, and how its share came about.

use std::collections::BTreeMap;

use towline_api::placement::{AffinityTerm, Placement};
use towline_api::selectors::{Affinity, FieldOperator};

use super::assign::{Division, by_weights, static_weights};
use super::filter::{Rejection, by_affinity, meets};
use super::{Candidate, Demand, Request, dividing, only_term, spread};
use crate::fleet::Traits;
use crate::matching::label_mismatch;

#[derive(Default)]
pub(crate) struct Account {
    /// How the replicas are shared, if there are any.
    pub(crate) rule: Option<String>,
    /// By cluster: the rule that chose or rejected it.
    pub(crate) reasons: BTreeMap<String, String>,
    /// By cluster: the sum behind its share.
    pub(crate) sums: BTreeMap<String, String>,
}

/// Whether the affinity takes the cluster, and by which of its parts.
pub(crate) fn judge(affinity: &Affinity, name: &str, traits: &Traits) -> Result<String, String> {
    let by_fields = || {
        let requirements = &affinity.field_selector.as_ref()?.match_expressions;
        let failed = requirements.iter().find(|requirement| !meets(requirement, traits))?;
        let field = format!("{:?}", failed.key).to_lowercase();
        let not = if failed.operator == FieldOperator::In { "" } else { "not " };
        let has = match traits.field(failed.key) {
            [] => "none".into(),
            values => values.join(", "),
        };
        Some(format!(
            "fieldSelector wants {field} {not}in ({}), and it has {has}",
            failed.values.join(", ")
        ))
    };
    if let Some(rejection) = by_affinity(affinity, name, traits) {
        let detailed = match rejection {
            Rejection::Labels => affinity
                .label_selector
                .as_ref()
                .and_then(|selector| label_mismatch(selector, &traits.labels)),
            Rejection::Fields => by_fields(),
            _ => None,
        };
        return Err(detailed.unwrap_or_else(|| format!("it is {rejection}")));
    }
    let parts = [
        (!affinity.cluster_names.is_empty(), "is in clusterNames"),
        (affinity.label_selector.is_some(), "matches labelSelector"),
        (affinity.field_selector.is_some(), "matches fieldSelector"),
        (!affinity.exclude.is_empty(), "is not in exclude"),
    ];
    let stated: Vec<_> =
        parts.iter().filter(|(stated, _)| *stated).map(|(_, part)| *part).collect();
    Ok(match stated.join(" and ").as_str() {
        "" => "every cluster is allowed".into(),
        parts => format!("it {parts}"),
    })
}

/// The same for a whole placement, whichever of its affinities is in use.
pub(crate) fn judge_all(
    placement: &Placement,
    name: &str,
    traits: &Traits,
) -> Result<String, String> {
    if placement.cluster_affinities.is_empty() {
        return judge(&only_term(placement).primary.affinity, name, traits);
    }
    let sets = placement
        .cluster_affinities
        .iter()
        .flat_map(|term| [&term.primary].into_iter().chain(&term.overflow_affinities));
    let taking: Vec<_> = sets
        .filter(|set| by_affinity(&set.affinity, name, traits).is_none())
        .map(|set| set.affinity_name.as_str())
        .collect();
    match taking.join(", ").as_str() {
        "" => Err("it is in none of clusterAffinities".into()),
        names => Ok(format!("it is in the affinity {names}")),
    }
}

impl Request<'_> {
    /// Accounts for the schedule that this request starts from. `failure` is why it could not be
    /// made anew, if it could not.
    pub(crate) fn account(&self, failure: Option<&str>) -> Account {
        let (only, terms) = (only_term(self.placement), &self.placement.cluster_affinities);
        let in_use =
            terms.iter().find(|term| term.primary.affinity_name == self.basis.affinity_name);
        let term = in_use.or(terms.first()).unwrap_or(&only);
        let (candidates, rejections) = self.candidates(term);
        let mut account = self.arithmetic(&candidates);
        for (name, rejection) in rejections {
            let why = self.rejected(term, name, &rejection);
            let why = match self.share(name) {
                Some(_) => format!("it is kept from the last placement, although {why}"),
                None => why,
            };
            account.reasons.insert(name.into(), why);
        }
        let spread =
            spread::spread(self.placement, self.demand(), candidates.clone()).unwrap_or_default();
        for candidate in &candidates {
            let set = candidate
                .tier
                .checked_sub(1)
                .map_or(&term.primary, |tier| &term.overflow_affinities[tier]);
            let why = match (candidate.share, failure) {
                (Some(_), _) => {
                    let why = judge(&set.affinity, candidate.name, &candidate.member.traits)
                        .unwrap_or_default();
                    if set.affinity_name.is_empty() {
                        why
                    } else {
                        format!("in affinity {}, {why}", set.affinity_name)
                    }
                }
                (None, Some(reason)) => format!("it fits, but nothing is scheduled ({reason})"),
                (None, None) => {
                    let is_spread_to = spread.iter().any(|other| other.name == candidate.name);
                    format!("it fits, but {}", self.passed_over(candidate, is_spread_to, &account))
                }
            };
            account.reasons.insert(candidate.name.into(), why);
        }
        account
    }

    fn rejected(&self, term: &AffinityTerm, name: &str, rejection: &Rejection) -> String {
        let (traits, manifest) = (&self.fleet[name].traits, &self.template.manifest);
        match rejection {
            Rejection::Taint(key) => {
                format!("it has the taint {key}, which the policy does not tolerate")
            }
            Rejection::Api => {
                format!("it does not serve {} in {}", manifest.key().kind, manifest.api_version())
            }
            Rejection::Spread(field) => format!("it has no {field} for spreadConstraints to go by"),
            Rejection::Evicting => "failover is moving the copy off it".into(),
            Rejection::Purged | Rejection::Unsteady => format!("it is {rejection}"),
            Rejection::Excluded | Rejection::NotNamed | Rejection::Labels | Rejection::Fields => {
                let why = judge(&term.primary.affinity, name, traits).err().unwrap_or_default();
                match (term.primary.affinity_name.as_str(), judge_all(self.placement, name, traits))
                {
                    ("", _) => why,
                    (used, Ok(other)) => format!("{other}, and {used} is in use"),
                    (used, Err(_)) => format!("in affinity {used}, {why}"),
                }
            }
        }
    }

    fn passed_over(
        &self,
        candidate: &Candidate,
        is_spread_to: bool,
        account: &Account,
    ) -> &'static str {
        match (self.demand(), dividing(self.placement).map(Division::of)) {
            (Demand::Divided(0), _) => "a workload with no replicas stays where it was",
            (Demand::Divided(_), Some(Division::Static(_)))
                if !account.sums.contains_key(candidate.name) =>
            {
                "staticWeightList gives it no weight"
            }
            (Demand::Divided(_), Some(Division::Static(_))) => "its share of the replicas is none",
            (Demand::Whole(_), _) => {
                "spreadConstraints allows no more; present targets come first, and then room"
            }
            _ if !is_spread_to => {
                "spreadConstraints allows no more; present targets come first, and then room"
            }
            _ if candidate.free == 0 => "it has no room, or has not said how much",
            _ if candidate.tier > 0 => "it is an overflow, and the clusters before it have room",
            _ => "the others took all the replicas",
        }
    }

    fn arithmetic(&self, candidates: &[Candidate]) -> Account {
        let mut sums = BTreeMap::new();
        let rule = match (self.demand(), dividing(self.placement).map(Division::of)) {
            (Demand::Divided(total), Some(Division::Static(list))) => {
                let weights = static_weights(list, candidates);
                let all: f64 = weights.iter().map(|(_, weight)| *weight as f64).sum();
                for (name, weight) in &weights {
                    let exact = f64::from(total) * *weight as f64 / all;
                    sums.insert(
                        (*name).into(),
                        format!("{total} × {weight}/{all} = {}", (exact * 100.0).round() / 100.0),
                    );
                }
                let is_fresh = by_weights(total, weights, self)
                    .iter()
                    .all(|(name, share)| self.share(name).unwrap_or(0) == *share);
                let kept = if is_fresh || self.previous.is_empty() {
                    ""
                } else {
                    " The shares are from an earlier division, and stay until the replicas or the placement change."
                };
                let by = if list.is_empty() { "equally" } else { "by static weight" };
                Some(format!("{total} in all, divided {by} and rounded by Webster's method.{kept}"))
            }
            (Demand::Divided(total), Some(division)) => {
                sums.extend(candidates.iter().map(|candidate| {
                    (candidate.name.into(), format!("room for {} more", candidate.free))
                }));
                let how = match division {
                    Division::Aggregated => "packed onto as few clusters as have room",
                    _ => "divided by the room that each cluster had",
                };
                Some(format!(
                    "{total} in all, {how}. Replicas that run do not move when room changes."
                ))
            }
            (Demand::Whole(replicas), _) => {
                replicas.map(|each| format!("{each} on each cluster (Duplicated)."))
            }
            (Demand::Divided(_), None) => None,
        };
        Account { rule, sums, ..Account::default() }
    }
}
