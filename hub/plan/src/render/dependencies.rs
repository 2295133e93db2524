//! The dependencies that a copy keeps although no rule names them any more.
//!
//! Absence is never an order. A rule that is changed has the last word, but one that is deleted or lost
//! takes nothing from a workload that may still use it.

use std::collections::BTreeSet;

use serde_json::Value;
use towline_api::binding::BindingSpec;
use towline_api::object::LocalReference;
use towline_kinds::Function;

use crate::model::CopySpec;

pub(super) fn with_earlier_dependencies(
    mut spec: CopySpec,
    old: Option<&CopySpec>,
    binding: &BindingSpec,
) -> CopySpec {
    if !binding.rules.propagate_deps {
        return spec;
    }
    let scripts = binding.towline.interpretation.scripts.iter();
    let naming = scripts.filter(|script| script.function == Function::GetDependencies.name());
    let mut rules: BTreeSet<_> = naming.map(|script| script.rule.clone()).collect();
    let has_lost_a_rule =
        |old: &&CopySpec| old.dependency_rules.iter().any(|rule| !rules.contains(rule));
    if let Some(old) = old.filter(has_lost_a_rule) {
        let may_be_used = |earlier: &&LocalReference| {
            let quoted = Value::from(earlier.name.as_str()).to_string();
            old.revision == spec.revision || spec.manifest.json().contains(&quoted)
        };
        let unnamed =
            old.dependencies.iter().filter(|earlier| !spec.dependencies.contains(earlier));
        let kept: Vec<_> = unnamed.filter(may_be_used).cloned().collect();
        if !kept.is_empty() {
            rules.extend(old.dependency_rules.iter().cloned());
            spec.dependencies.extend(kept);
            spec.dependencies.sort();
        }
    }
    CopySpec { dependency_rules: rules.into_iter().collect(), ..spec }
}
