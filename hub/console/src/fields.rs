//! Changed fields as the pages show them: each with the lines around its difference.

use serde_json::{Value, json};
use towline_api::drift::Difference;
use towline_explain::Change;
use towline_explain::differences::{Differences, Group};
use towline_explain::explain::Overriding;
use towline_explain::lines::Lines;

fn field(path: &str, old: Option<&str>, new: Option<&str>) -> Value {
    json!({"path": path, "values": Lines::between(old, new)})
}

pub(crate) fn drift(Differences { groups, unchecked }: &Differences) -> Value {
    let difference = |Difference { path, value_in_hub, value_in_member }: &Difference| {
        field(path, value_in_hub.as_deref(), value_in_member.as_deref())
    };
    let group = |Group { template, clusters, found }: &Group| {
        json!({
            "template": template,
            "clusters": clusters,
            "owned": found.owned,
            "fields": Vec::from_iter(found.differences.iter().map(difference)),
            "omitted": found.omitted,
            "managers": found.managers,
        })
    };
    json!({"groups": Vec::from_iter(groups.iter().map(group)), "unchecked": unchecked.len()})
}

pub(crate) fn overrides(rules: &[Overriding]) -> Value {
    let change = |Change { path, from, to }: &Change| field(path, from.as_deref(), to.as_deref());
    let rule = |Overriding { policy, rule, clusters, changes }: &Overriding| {
        let fields = Vec::from_iter(changes.iter().map(change));
        json!({"policy": policy, "rule": rule, "clusters": clusters, "fields": fields})
    };
    rules.iter().map(rule).collect()
}
