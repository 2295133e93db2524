//! From a live object and its target to what is reported.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use towline_diff::{MAX_REPORTED_BYTES, excerpts, pointer, secret};
use towline_proto::v1::{Difference, Finding};

use super::align::align;
use super::managers::Managers;
use super::target::take_live_values;
use crate::ownership::{FIELD_MANAGER, REPAIR_MANAGER};

const WHOLE_OBJECT: &str = "/";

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
            for (index, item) in theirs.iter().enumerate() {
                if !paired.contains(&index) {
                    let path = pointer::child(&path, index);
                    changes.push(Change { path, hub: Some(item), member: None });
                }
            }
        }
        _ => changes.push(Change { path, hub, member }),
    }
}

/// What to make of a value that only the agent is on record for.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnFields {
    Compare,
    /// Take it to be as the agent's last write left it. This stands in for a missing baseline.
    Trust,
}

/// How `live`, the content of `object`, differs from `target`. It has no times yet.
pub fn finding(
    object: &Value,
    live: &Value,
    target: &Value,
    own_fields: OwnFields,
) -> Option<Finding> {
    let managers = Managers::of(object);
    let mut target = target.clone();
    // These maps also hold the agent's marks, which the patch must leave.
    for map in ["annotations", "labels"].into_iter().filter(|map| live["metadata"][map].is_object())
    {
        if let Some(metadata) = target.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.entry(map).or_insert(Map::new().into());
        }
    }
    let mut changes = Vec::new();
    compare(Vec::new(), Some(live), Some(&target), &mut changes);
    // The marks alone can make those maps exist, so an empty one is no difference.
    changes.retain(|change| {
        change.path.len() > 2 || change.path.first().is_none_or(|step| step != "metadata")
    });
    let setters = |change: &Change| {
        if change.member.is_some() { managers.at(live, &change.path) } else { Vec::new() }
    };
    let trusted = changes.extract_if(.., |change| {
        own_fields == OwnFields::Trust && setters(change) == [FIELD_MANAGER]
    });
    let trusted: Vec<_> = trusted.map(|change| pointer::format(&change.path)).collect();
    if changes.is_empty() {
        return None;
    }

    let mut others: BTreeSet<_> = changes.iter().flat_map(setters).collect();
    others.retain(|name| ![FIELD_MANAGER, REPAIR_MANAGER].contains(name));
    let difference = |change: &Change| {
        let is_hidden = secret::is_hidden(object, &change.path);
        let [value_in_hub, value_in_member] =
            excerpts([change.hub, change.member], MAX_REPORTED_BYTES, is_hidden);
        Difference { path: pointer::format(&change.path), value_in_hub, value_in_member }
    };
    let mut patched = target.clone();
    take_live_values(&mut patched, live, &trusted);
    let patch = json_patch::diff(live, &patched);
    let mut patched_paths = patch.iter().map(|step| pointer::parse(step.path().as_str()));
    let leaks = patched_paths.any(|path| secret::is_hidden(object, &path));
    let patch =
        if leaks { String::new() } else { serde_json::to_string(&patch).unwrap_or_default() };
    let finding = Finding {
        differences: changes.iter().map(difference).collect(),
        managers: others.into_iter().map(Into::into).collect(),
        patch,
        generation: object["metadata"]["generation"].as_i64(),
        ..Finding::default()
    };
    Some(finding.bounded())
}

/// The finding for an object that is not there.
pub fn missing() -> Finding {
    let whole = Difference {
        path: WHOLE_OBJECT.into(),
        value_in_hub: Some("(the whole object)".into()),
        value_in_member: None,
    };
    Finding { differences: vec![whole], ..Finding::default() }
}
