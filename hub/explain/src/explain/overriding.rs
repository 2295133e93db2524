//! What each override rule does to a template, on which clusters.

use std::collections::BTreeMap;

use serde::Serialize;
use towline_api::overrides::OverridePolicy;
use towline_diff::{Change, changes};
use towline_kinds::Share;
use towline_plan::model::{Situation, Template, kind_rules, title};
use towline_plan::render::overrides::apply_overrides;
use towline_plan::select::overrides::{allowed_overrides, overrides_for};

/// One rule, and the clusters on which it has the same effect. They are in the order in which they run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Overriding {
    pub policy: String,
    pub rule: usize,
    /// Empty if the rule is for none of the chosen clusters.
    pub clusters: Vec<String>,
    pub changes: Vec<Change>,
}

impl Overriding {
    fn new(policy: &OverridePolicy, rule: usize) -> Self {
        let policy = title("OverridePolicy", &policy.reference());
        Self { policy, rule, clusters: Vec::new(), changes: Vec::new() }
    }
}

/// `chosen` has the clusters that get a copy, each with its share if the replicas are divided.
pub(super) fn trace(
    situation: &Situation,
    template: &Template,
    chosen: &BTreeMap<&str, Option<i32>>,
) -> Vec<Overriding> {
    let Situation { overrides, fleet, .. } = situation;
    let overrides = &allowed_overrides(situation, overrides);
    let selecting = overrides_for(overrides, template);
    if selecting.is_empty() || fleet.is_empty() {
        return Vec::new();
    }
    let mut traced = Vec::new();
    for policy in selecting {
        traced.extend((0..policy.spec.rules().count()).map(|rule| Overriding::new(policy, rule)));
    }
    let interpretation = situation.interpretation(template.manifest.api_version());
    let rules = kind_rules(template.key(), &interpretation);
    for (&cluster, &replicas) in chosen {
        let Some(member) = fleet.get(cluster) else { continue };
        let mut object = template.manifest.to_value();
        let share = Share { replicas, completions: None };
        // A script that fails shows in the binding's message.
        if rules.set_share(&mut object, template.replicas, share).is_err() {
            continue;
        }
        let mut before = object.clone();
        let observe = |policy: &OverridePolicy, rule, after: &serde_json::Value| {
            let changes = changes(&before, after);
            before = after.clone();
            let clusters = vec![cluster.into()];
            add(&mut traced, Overriding { clusters, changes, ..Overriding::new(policy, rule) });
        };
        // A rule that fails shows in the copy's message.
        let _ = apply_overrides(overrides, template, cluster, &member.traits, &mut object, observe);
    }
    traced
}

/// Joins it to the entry of the same rule and effect, or else lists it after that rule's last.
fn add(traced: &mut Vec<Overriding>, new: Overriding) {
    let is_rule = |other: &Overriding| other.policy == new.policy && other.rule == new.rule;
    let is_alike = |other: &Overriding| other.clusters.is_empty() || other.changes == new.changes;
    if let Some(same) = traced.iter_mut().find(|other| is_rule(other) && is_alike(other)) {
        same.clusters.extend(new.clusters);
        same.changes = new.changes;
    } else {
        let place = traced.iter().rposition(is_rule).map_or(traced.len(), |last| last + 1);
        traced.insert(place, new);
    }
}
