//! The status of a ResourceInterpreterCustomization.

use std::sync::Arc;

use jiff::Timestamp;
use towline_api::customization::{Customization, CustomizationStatus};
use towline_api::object::{ObjectKey, split_api_version};
use towline_api::status::MATCHED;

use super::conditions::Conditions;
use crate::model::{Definition, Reason, Verdict, facts, merged, runnable, scripts_of, some_of};

/// `rivals` are all the rules for its kind, and `definition` is what the kind's CRD says.
pub fn rule_status(
    rule: &Customization,
    rivals: &[Arc<Customization>],
    definition: &Definition,
    now: Timestamp,
) -> CustomizationStatus {
    let mut conditions = Conditions::new(&rule.status.common, rule.generation(), now);
    if let Some(matched) = matched(rule, definition) {
        conditions.set(MATCHED, matched);
    }
    let ready = why_not_in_effect(rule, rivals)
        .unwrap_or_else(|| Verdict::yes(Reason::RuleInEffect, "it is in effect"));
    CustomizationStatus { common: conditions.finish(ready, rule.is_deleting()) }
}

/// `None` if its scripts load, and no rival's take their place.
pub fn why_not_in_effect(rule: &Customization, rivals: &[Arc<Customization>]) -> Option<Verdict> {
    let faults: Vec<_> = scripts_of(rule).filter_map(|own| runnable(&own).check().err()).collect();
    if !faults.is_empty() {
        return Some(Verdict::no(Reason::InvalidScript, some_of(&faults, "; ")));
    }
    let in_effect = merged(rivals, &rule.spec.target.api_version).scripts;
    let outranked = scripts_of(rule).filter(|own| !in_effect.contains(own)).filter_map(|own| {
        let first = in_effect.iter().find(|first| first.function == own.function)?;
        Some(format!(
            "the rules {} and {} both have {}, and the first by name counts",
            first.rule, own.rule, own.function
        ))
    });
    let outranked = some_of(outranked, "; ");
    (!outranked.is_empty()).then(|| Verdict::no(Reason::RuleOutranked, outranked))
}

/// Whether a CRD serves its target. `None` for one of Kubernetes' own kinds.
fn matched(rule: &Customization, definition: &Definition) -> Option<Verdict> {
    let target = &rule.spec.target;
    let name = format!("{} in {}", target.kind, target.api_version);
    facts(&ObjectKey::new(&target.api_version, &target.kind, "", "")).is_custom.then(|| {
        if definition.serves(split_api_version(&target.api_version).1) {
            Verdict::yes(Reason::KindServed, format!("a CRD on the hub serves {name}"))
        } else {
            Verdict::no(Reason::KindNotDefined, format!("no CRD on the hub serves {name}"))
        }
    })
}
