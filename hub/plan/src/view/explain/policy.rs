//! What a policy selects, and which clusters it is for.

use std::collections::BTreeSet;

use serde::Serialize;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;

use super::contest::contest;
use crate::fleet::Traits;
use crate::matching::{override_rank, rank};
use crate::schedule::account::judge_all;
use crate::schedule::filter::{by_affinity, is_tolerated};
use crate::template::Template;
use crate::view::overview::{Outlook, Placement};
use crate::view::snapshot::Snapshot;
use crate::view::{identify, policy_title, title};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PolicyExplanation {
    pub policy: String,
    #[serde(flatten)]
    pub outlook: Outlook,
    pub templates: Vec<Selection>,
    pub clusters: Vec<Fit>,
    pub unseen: BTreeSet<String>,
}

/// A template that the policy selects.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Selection {
    pub template: ResourceIdentifier,
    /// Why the policy does not act on it, if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Fit {
    pub name: String,
    pub fits: bool,
    pub why: String,
}

fn selections(
    snapshot: &Snapshot,
    selects: impl Fn(&Template) -> bool,
    lost: impl Fn(&ObjectKey) -> Option<String>,
) -> Vec<Selection> {
    let selected = snapshot
        .templates
        .values()
        .filter_map(|versions| versions.iter().find(|template| selects(template)));
    let mut all: Vec<_> = selected
        .map(|template| Selection {
            template: identify(template.key(), template.manifest.api_version()),
            lost: lost(template.key()),
            placement: snapshot.bindings.get(template.key()).map(|binding| Placement::of(binding)),
        })
        .collect();
    all.sort_by_cached_key(|selection| {
        (selection.lost.is_some(), selection.placement.as_ref().map(Placement::order))
    });
    all
}

fn fits(snapshot: &Snapshot, judge: impl Fn(&str, &Traits) -> Result<String, String>) -> Vec<Fit> {
    let mut all: Vec<_> = snapshot
        .fleet
        .iter()
        .map(|(name, member)| {
            let judged = judge(name, &member.traits);
            Fit { name: name.clone(), fits: judged.is_ok(), why: judged.unwrap_or_else(|why| why) }
        })
        .collect();
    all.sort_by_key(|fit| !fit.fits);
    all
}

pub fn explain_policy(snapshot: &Snapshot, policy: &Policy) -> PolicyExplanation {
    let (name, placement) = (policy_title(&policy.reference()), &policy.spec.rules.placement);
    let lost = |key: &ObjectKey| {
        let own = contest(&snapshot.situation(key), None)
            .into_iter()
            .find(|contender| contender.policy == name)?;
        (!own.governs).then_some(own.why)
    };
    let judge = |cluster: &str, traits: &Traits| {
        let why = judge_all(placement, cluster, traits)?;
        match traits.taints.iter().find(|taint| !is_tolerated(placement, taint)) {
            Some(taint) => Err(format!("{why}, but the taint {} keeps new copies away", taint.key)),
            None => Ok(why),
        }
    };
    PolicyExplanation {
        outlook: Outlook::of(&policy.status.common, policy.generation()),
        templates: selections(snapshot, |template| rank(policy, template).is_some(), lost),
        clusters: fits(snapshot, judge),
        unseen: snapshot.unseen.clone(),
        policy: name,
    }
}

pub fn explain_override(snapshot: &Snapshot, policy: &OverridePolicy) -> PolicyExplanation {
    let selects = |template: &Template| override_rank(policy, template, &template.labels).is_some();
    let unplaced = |key: &ObjectKey| {
        (!snapshot.bindings.contains_key(key)).then(|| "no propagation policy places it".into())
    };
    let judge = |cluster: &str, traits: &Traits| {
        let rules = policy.spec.rules().enumerate();
        let applying = rules.filter(|(_, (target, _))| {
            target.is_none_or(|target| by_affinity(target, cluster, traits).is_none())
        });
        match applying.map(|(index, _)| index.to_string()).collect::<Vec<_>>().join(", ").as_str() {
            "" => Err("no rule's targetCluster takes it".into()),
            rules => Ok(format!("rules for it: {rules}")),
        }
    };
    PolicyExplanation {
        policy: title("OverridePolicy", &policy.reference()),
        outlook: Outlook::of(&policy.status.common, policy.generation()),
        templates: selections(snapshot, selects, unplaced),
        clusters: fits(snapshot, judge),
        unseen: snapshot.unseen.clone(),
    }
}
