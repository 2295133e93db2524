//! Users' rules for a kind, and how they and its CRD add up.

use std::sync::Arc;

use towline_api::customization::{Customization, Scripts};
use towline_api::interpretation::{Interpretation, Script};
use towline_api::object::ObjectKey;
use towline_kinds::{Function, KindRules};

/// The scripts of one rule.
pub fn scripts_of(rule: &Customization) -> impl Iterator<Item = Script> {
    let Scripts {
        health_interpretation,
        replica_resource,
        replica_revision,
        dependency_interpretation,
        retention,
        status_reflection,
        status_aggregation,
    } = &rule.spec.customizations;
    let all = [
        (Function::InterpretHealth, health_interpretation),
        (Function::GetReplicas, replica_resource),
        (Function::ReviseReplica, replica_revision),
        (Function::GetDependencies, dependency_interpretation),
        (Function::Retain, retention),
        (Function::ReflectStatus, status_reflection),
        (Function::AggregateStatus, status_aggregation),
    ];
    all.into_iter().filter_map(|(function, lua)| {
        let lua_script = lua.as_ref()?.lua_script.clone();
        Some(Script { rule: rule.name().into(), function: function.name().into(), lua_script })
    })
}

/// What the rules for one kind say together, in one API version. They are in order of name.
pub fn merged(rules: &[Arc<Customization>], api_version: &str) -> Interpretation {
    let mut merged = Interpretation::default();
    for rule in rules.iter().filter(|rule| rule.spec.target.api_version == api_version) {
        merged.movable |= rule.spec.towline.movable;
        for script in scripts_of(rule) {
            let adds_up = script.function == Function::GetDependencies.name();
            if adds_up || merged.scripts.iter().all(|first| first.function != script.function) {
                merged.scripts.push(script);
            }
        }
    }
    merged
}

pub fn runnable(script: &Script) -> towline_kinds::Script<'_> {
    let Script { rule, function, lua_script } = script;
    towline_kinds::Script { rule, function, source: lua_script }
}

pub fn kind_rules<'a>(key: &ObjectKey, interpretation: &'a Interpretation) -> KindRules<'a> {
    KindRules {
        scripts: interpretation.scripts.iter().map(runnable).collect(),
        scale_path: interpretation.scale_path.as_deref(),
        is_movable: interpretation.movable,
        ..KindRules::of(&key.group, &key.kind)
    }
}

pub(crate) fn has_script(scripts: &[Script], function: Function) -> bool {
    scripts.iter().any(|script| script.function == function.name())
}
