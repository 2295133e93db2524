//! What a policy selects, and which clusters it is for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_plan::model::{Template, Traits, policy_title, title};
use towline_plan::select::clusters::{takes, untolerated};
use towline_plan::select::limits::{of_cluster, of_tolerating};
use towline_plan::select::policies::{override_rank, rank};

use super::contest::contest;
use super::selectors::{Judgement, judge_placement};
use crate::overview::{Outlook, Placement};
use crate::release::{ClusterStage, Staging};
use crate::snapshot::Snapshot;
use crate::titles::identify;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PolicyExplanation {
    pub policy: String,
    #[serde(flatten)]
    pub outlook: Outlook,
    /// Set if it has stages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Staging>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<ClusterStage>,
}

fn selections(
    snapshot: &Snapshot,
    selects: impl Fn(&Template) -> bool,
    lost: impl Fn(&ObjectKey) -> Option<String>,
) -> Vec<Selection> {
    let mut selected = BTreeMap::new();
    for template in snapshot.index.templates().iter().filter(|template| selects(template)) {
        selected.entry(template.key()).or_insert(template);
    }
    let mut all = Vec::new();
    for (key, template) in selected {
        let template = identify(key, template.manifest.api_version());
        let placement = snapshot.binding(key).map(Placement::of);
        all.push(Selection { template, lost: lost(key), placement });
    }
    all.sort_by_cached_key(|selection| {
        (selection.lost.is_some(), selection.placement.as_ref().map(Placement::order))
    });
    all
}

fn fits(snapshot: &Snapshot, judge: impl Fn(&str, &Traits) -> Judgement) -> Vec<Fit> {
    let mut all = Vec::new();
    for (name, member) in snapshot.index.fleet().iter() {
        let Judgement { takes, why } = judge(name, &member.traits);
        all.push(Fit { name: name.clone(), fits: takes, why, stage: None });
    }
    all.sort_by_key(|fit| !fit.fits);
    all
}

pub fn explain_policy(snapshot: &Snapshot, policy: &Policy) -> PolicyExplanation {
    let name = policy_title(&policy.reference());
    let placement = &policy.spec.rules.placement;
    let lost = |key: &ObjectKey| {
        let holder = snapshot.binding(key).and_then(|binding| binding.spec.towline.policy.as_ref());
        if let Some(holder) = holder
            && !snapshot.unseen.is_empty()
            && *holder != policy.reference()
            && snapshot.index.policies().get(holder).is_none()
        {
            return Some(format!("its binding names {}", policy_title(holder)));
        }
        let contenders = contest(&snapshot.index, &snapshot.situation(key), None);
        let own = contenders.into_iter().find(|contender| contender.policy == name)?;
        (!own.governs).then_some(own.why)
    };
    let limits = snapshot.index.limits_on(policy.namespace());
    let judge = |cluster: &str, traits: &Traits| {
        let judged = judge_placement(placement, cluster, traits);
        if judged.takes
            && let Some(taint) = untolerated(placement, traits).next()
        {
            let why = format!("{}, but the taint {} keeps new copies away", judged.why, taint.key);
            return Judgement { takes: false, why };
        }
        let by_taint = || traits.taints.iter().find_map(|taint| of_tolerating(&limits, taint));
        match of_cluster(&limits, cluster, traits).or_else(by_taint).filter(|_| judged.takes) {
            Some(breach) => {
                Judgement { takes: false, why: format!("{}, but {breach}", judged.why) }
            }
            None => judged,
        }
    };
    let release = Staging::of_policy(snapshot, &policy.reference());
    let mut clusters = fits(snapshot, judge);
    for fit in clusters.iter_mut().filter(|fit| fit.fits) {
        fit.stage = release.as_ref().and_then(|staging| staging.stage(snapshot, &fit.name));
    }
    PolicyExplanation {
        release,
        outlook: Outlook::of(&policy.status.common, policy.generation()),
        templates: selections(snapshot, |template| rank(policy, template).is_some(), lost),
        clusters,
        unseen: snapshot.unseen.clone(),
        policy: name,
    }
}

pub fn explain_override(snapshot: &Snapshot, policy: &OverridePolicy) -> PolicyExplanation {
    let selects = |template: &Template| override_rank(policy, template, &template.labels).is_some();
    let unplaced = |key: &ObjectKey| {
        let is_unbound = snapshot.binding(key).is_none() && snapshot.may_list_binding(key);
        is_unbound.then(|| "no propagation policy places it".into())
    };
    let judge = |cluster: &str, traits: &Traits| {
        let rules = policy.spec.rules().enumerate();
        let applying = rules
            .filter(|(_, (target, _))| target.is_none_or(|target| takes(target, cluster, traits)));
        match applying.map(|(index, _)| index.to_string()).collect::<Vec<_>>().join(", ").as_str() {
            "" => Judgement { takes: false, why: "no rule's targetCluster takes it".into() },
            rules => Judgement { takes: true, why: format!("rules for it: {rules}") },
        }
    };
    PolicyExplanation {
        policy: title("OverridePolicy", &policy.reference()),
        outlook: Outlook::of(&policy.status.common, policy.generation()),
        release: None,
        templates: selections(snapshot, selects, unplaced),
        clusters: fits(snapshot, judge),
        unseen: snapshot.unseen.clone(),
    }
}
