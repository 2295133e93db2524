//! What each override rule does to a template, on which clusters.

use serde::Serialize;
use towline_api::binding::BindingSpec;

use super::Choice;
use crate::situation::Situation;
use crate::template::Template;
use crate::view::changes::{Change, changes};
use crate::view::title;
use crate::{overrides, replicas};

/// One rule, and the clusters on which it has the same effect. They are in the order in which they run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Overriding {
    pub policy: String,
    pub rule: usize,
    /// Empty if the rule is for none of the chosen clusters.
    pub clusters: Vec<String>,
    pub changes: Vec<Change>,
}

pub(super) fn trace(
    situation: &Situation,
    template: &Template,
    spec: Option<&BindingSpec>,
    clusters: &[Choice],
) -> Vec<Overriding> {
    let (key, selecting) = (template.key(), overrides::of(&situation.overrides, template));
    let rules = selecting.iter().flat_map(|policy| {
        let policy_title = title("OverridePolicy", &policy.reference());
        (0..policy.spec.rules().count()).map(move |rule| Overriding {
            policy: policy_title.clone(),
            rule,
            clusters: Vec::new(),
            changes: Vec::new(),
        })
    });
    let mut traced: Vec<_> = rules.collect();
    let mut chosen: Vec<_> =
        clusters.iter().filter(|choice| choice.chosen && !selecting.is_empty()).collect();
    chosen.sort_by_key(|choice| &choice.name);
    for choice in chosen {
        let Some(member) = situation.fleet.get(&choice.name) else { continue };
        let mut object = template.manifest.to_value();
        let share = choice.replicas.filter(|_| spec.is_some_and(|spec| spec.towline.basis.divided));
        replicas::set_share(key, &mut object, share, None);
        let mut before = object.clone();
        // A rule that fails is the copy's message.
        let _ = overrides::apply_observed(
            &situation.overrides,
            template,
            (&choice.name, &member.traits),
            &mut object,
            |policy, rule, after| {
                let (policy, changes) =
                    (title("OverridePolicy", &policy.reference()), changes(key, &before, after));
                before = after.clone();
                let is_rule = |other: &Overriding| other.policy == policy && other.rule == rule;
                match traced.iter_mut().find(|other| {
                    is_rule(other) && (other.clusters.is_empty() || other.changes == changes)
                }) {
                    Some(same) => {
                        same.clusters.push(choice.name.clone());
                        same.changes = changes;
                    }
                    None => {
                        let place =
                            traced.iter().rposition(is_rule).map_or(traced.len(), |last| last + 1);
                        traced.insert(
                            place,
                            Overriding {
                                policy,
                                rule,
                                clusters: vec![choice.name.clone()],
                                changes,
                            },
                        );
                    }
                }
            },
        );
    }
    traced
}
