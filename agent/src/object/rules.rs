//! The scripts that come with an order, and what they make of a live object.

use serde_json::Value;
use towline_kinds::{Function, Health, KindRules, RuleError, Script};
use towline_proto::digest;
use towline_proto::v1::{ObjectId, Order};

/// Karmada puts this on each copy, and scripts that were written for it read it.
const GENERATION_ANNOTATION: &str = "resourcetemplate.karmada.io/generation";

pub(crate) fn kind_rules<'a>(id: &ObjectId, order: &'a Order) -> KindRules<'a> {
    let scripts = order.rules.iter().flat_map(|rules| &rules.scripts).map(|script| Script {
        rule: &script.rule,
        function: &script.function,
        source: &script.source,
    });
    KindRules { scripts: scripts.collect(), ..KindRules::of(&id.group, &id.kind) }
}

/// Names the order's Retain script. Empty if it has none.
pub(crate) fn retention_digest(order: &Order) -> String {
    let mut scripts = order.rules.iter().flat_map(|rules| &rules.scripts);
    let retain = scripts.find(|script| script.function == Function::Retain.name());
    retain.map(|script| digest(script.source.as_bytes())).unwrap_or_default()
}

/// Whether the object's report rests on a script, which needs the whole object.
pub(crate) fn is_judged_by_script(rules: &KindRules) -> bool {
    rules.has(Function::InterpretHealth) || rules.has(Function::ReflectStatus)
}

/// The object's health, and the status to report. `generation` is its template's, if that is known.
pub(super) fn judge(
    rules: &KindRules,
    object: &Value,
    generation: Option<i64>,
) -> Result<(Health, Value), RuleError> {
    let mut object = object.clone();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
        if let (Some(Value::Object(annotations)), Some(generation)) =
            (metadata.get_mut("annotations"), generation)
        {
            annotations.insert(GENERATION_ANNOTATION.into(), generation.to_string().into());
        }
    }
    Ok((rules.health(&object)?, rules.reflect_status(&object)?))
}
