//! From a live object and its target to what is reported.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use towline_proto::v1::{Difference, Finding};

use super::align::align;
use super::fields::Managers;
use super::pointer;
use crate::marks::{FIELD_MANAGER, REPAIR_MANAGER};
use crate::redact::REDACTED;

const WHOLE_OBJECT: &str = "/";
const MAX_VALUE_BYTES: usize = 512;

struct Change<'a> {
    path: Vec<String>,
    hub: Option<&'a Value>,
    member: Option<&'a Value>,
}

fn compare<'a>(
    path: Vec<String>,
    member: Option<&'a Value>,
    hub: Option<&'a Value>,
    changes: &mut Vec<Change<'a>>,
) {
    let fields =
        |side: Option<&'a Value>| side.and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let names: BTreeSet<_> = fields(member).chain(fields(hub)).collect();
    match (member, hub) {
        _ if member == hub => {}
        (Some(Value::Object(_)) | None, Some(Value::Object(_)) | None) if !names.is_empty() => {
            for name in names {
                let [member, hub] = [member, hub].map(|side| side?.get(name));
                compare(pointer::child(&path, name), member, hub, changes);
            }
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) => {
            let pairs = align(ours, theirs);
            if !pairs.iter().flatten().is_sorted() {
                return changes.push(Change { path, hub, member });
            }
            for (index, (item, pair)) in ours.iter().zip(&pairs).enumerate() {
                let path = pointer::child(&path, index);
                match pair {
                    Some(pair) => compare(path, Some(item), Some(&theirs[*pair]), changes),
                    None => changes.push(Change { path, hub: None, member: Some(item) }),
                }
            }
            let paired: BTreeSet<_> = pairs.iter().flatten().collect();
            for (index, item) in
                theirs.iter().enumerate().filter(|(index, _)| !paired.contains(index))
            {
                changes.push(Change {
                    path: pointer::child(&path, index),
                    hub: Some(item),
                    member: None,
                });
            }
        }
        _ => changes.push(Change { path, hub, member }),
    }
}

/// Tools copy a Secret's values into its annotations, so only its labels and type are shown.
fn is_secret(object: &Value, path: &[String]) -> bool {
    let public = matches!(
        &path.iter().map(String::as_str).collect::<Vec<_>>()[..],
        ["type" | "immutable"] | ["metadata", "labels", ..]
    );
    object["apiVersion"] == "v1" && object["kind"] == "Secret" && !public
}

fn render(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    match text.len() {
        ..=MAX_VALUE_BYTES => text,
        length => format!(
            "{}… (cut; {length} bytes in all)",
            &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]
        ),
    }
}

/// How `live`, the content of `object`, differs from `target`. It has no times yet.
///
/// Without a baseline, `trust_own_fields` has the record of managers stand in for one: a value that
/// we alone set is as our last write left it.
pub(crate) fn finding(
    object: &Value,
    live: &Value,
    target: &Value,
    trust_own_fields: bool,
) -> Option<Finding> {
    let (managers, mut target) = (Managers::of(object), target.clone());
    // These maps also hold the agent's marks, which the patch must leave.
    for map in ["annotations", "labels"].into_iter().filter(|map| live["metadata"][map].is_object())
    {
        if let Some(metadata) = target.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.entry(map).or_insert(Map::new().into());
        }
    }
    let mut changes = Vec::new();
    compare(Vec::new(), Some(live), Some(&target), &mut changes);
    // Those maps are in the content for the marks' sake, so that one of them is empty means nothing.
    changes.retain(|change| {
        change.path.len() > 2 || change.path.first().is_none_or(|step| step != "metadata")
    });
    let setters = |change: &Change| {
        if change.member.is_some() { managers.at(live, &change.path) } else { Vec::new() }
    };
    let trusted =
        changes.extract_if(.., |change| trust_own_fields && setters(change) == [FIELD_MANAGER]);
    let trusted: Vec<_> = trusted.map(|change| pointer::format(&change.path)).collect();
    if changes.is_empty() {
        return None;
    }

    let others: BTreeSet<_> = changes
        .iter()
        .flat_map(setters)
        .filter(|name| ![FIELD_MANAGER, REPAIR_MANAGER].contains(name))
        .collect();
    let difference = |change: &Change| {
        let show =
            |value| if is_secret(object, &change.path) { REDACTED.into() } else { render(value) };
        Difference {
            path: pointer::format(&change.path),
            value_in_hub: change.hub.map(show),
            value_in_member: change.member.map(show),
        }
    };
    let mut patched = target.clone();
    super::take_live_values(&mut patched, live, &trusted);
    let patch = json_patch::diff(live, &patched);
    let leaks = patch.iter().any(|step| is_secret(object, &pointer::parse(step.path().as_str())));
    let finding = Finding {
        differences: changes.iter().map(difference).collect(),
        managers: others.into_iter().map(Into::into).collect(),
        patch: if leaks {
            String::new()
        } else {
            serde_json::to_string(&patch).unwrap_or_default()
        },
        generation: object["metadata"]["generation"].as_i64(),
        ..Finding::default()
    };
    Some(finding.bounded())
}

pub(crate) fn missing() -> Finding {
    let whole = Difference {
        path: WHOLE_OBJECT.into(),
        value_in_hub: Some("(the whole object)".into()),
        value_in_member: None,
    };
    Finding { differences: vec![whole], ..Finding::default() }
}
