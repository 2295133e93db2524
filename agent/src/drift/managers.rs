//! Who set which field, from an object's `managedFields`.
//!
//! Each entry holds a tree whose keys are `f:name` for a field, `k:{...}` for a list item with those
//! keys, `v:...` for an item of a set, and `.` for the node itself.

use serde_json::{Map, Value};
use towline_diff::pointer;

use super::align::counterparts;
use crate::ownership::{FIELD_MANAGER, REPAIR_MANAGER};

/// What these add is Kubernetes at work, such as binding a claim or aggregating a role.
const KUBERNETES: [&str; 6] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "clusterrole-aggregation-controller",
    "k3s",
];

pub struct Managers<'a>(&'a [Value]);

pub(super) fn name(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

/// A list item's subtree, and the keys that identify the item.
fn item_of<'a>(tree: &'a Value, item: &Value) -> Option<(&'a Value, Map<String, Value>)> {
    tree.as_object()?.iter().find_map(|(step, subtree)| {
        let identity: Value = serde_json::from_str(step.get(2..)?).ok()?;
        match (step.get(..2)?, identity) {
            ("k:", Value::Object(keys))
                if keys.iter().all(|(key, value)| item.get(key) == Some(value)) =>
            {
                Some((subtree, keys))
            }
            ("v:", value) if value == *item => Some((subtree, Map::new())),
            _ => None,
        }
    })
}

fn fields_of<'a>(trees: &[&'a Value], field: &str) -> Vec<&'a Value> {
    trees.iter().filter_map(|tree| tree.get(format!("f:{field}"))).collect()
}

fn items_of<'a>(trees: &[&'a Value], item: &Value) -> Vec<&'a Value> {
    trees.iter().filter_map(|tree| Some(item_of(tree, item)?.0)).collect()
}

/// The part of `tree` that covers what `value` has at this path.
fn subtree_at<'a>(mut tree: &'a Value, mut value: &Value, path: &[String]) -> Option<&'a Value> {
    for step in path {
        // An atomic value is owned as a whole.
        if is_leaf(tree) {
            break;
        }
        if let Value::Array(items) = value {
            value = items.get(step.parse::<usize>().ok()?)?;
            tree = item_of(tree, value)?.0;
        } else {
            value = value.get(step)?;
            tree = tree.get(format!("f:{step}"))?;
        }
    }
    Some(tree)
}

pub(super) fn is_leaf(tree: &Value) -> bool {
    tree.as_object().is_some_and(Map::is_empty)
}

/// Takes out of `value` what the trees cover and the manifest lacks.
pub(super) fn strip(value: &mut Value, manifest: Option<&Value>, trees: &[&Value]) {
    match value {
        _ if trees.is_empty() => {}
        Value::Object(fields) => fields.retain(|field, value| {
            let wanted = manifest.and_then(|manifest| manifest.get(field));
            let trees = fields_of(trees, field);
            // A CA bundle is there to be injected.
            if trees.is_empty() || field == "caBundle" {
                return true;
            }
            let was_whole = trees.iter().any(|tree| is_leaf(tree));
            strip(value, wanted, &trees);
            let emptied = value.as_object().is_some_and(Map::is_empty)
                || value.as_array().is_some_and(Vec::is_empty);
            wanted.is_some() || !(was_whole || emptied)
        }),
        Value::Array(items) => {
            let mut wanted = counterparts(items, manifest).into_iter();
            items.retain_mut(|item| {
                let wanted = wanted.next().flatten();
                let trees = items_of(trees, item);
                let added = wanted.is_none()
                    && trees.iter().any(|tree| is_leaf(tree) || tree.get(".").is_some());
                strip(item, wanted, &trees);
                !added
            });
        }
        _ => {}
    }
}

/// Adds to `tree` all that `other` covers.
pub(super) fn unite(tree: &mut Value, other: &Value) {
    let (Some(steps), Some(others)) = (tree.as_object_mut(), other.as_object()) else {
        return;
    };
    for (step, subtree) in others {
        unite(steps.entry(step).or_insert_with(|| Map::new().into()), subtree);
    }
}

impl<'a> Managers<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self(object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice))
    }

    fn entries(&self) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(|entry| entry["subresource"] != "status")
    }

    fn trees(&self, wanted: impl Fn(&str) -> bool) -> Vec<&'a Value> {
        self.entries().filter(|entry| wanted(name(entry))).map(|entry| &entry["fieldsV1"]).collect()
    }

    /// The managers of what `live` has at this path.
    pub(super) fn at(&self, live: &Value, path: &[String]) -> Vec<&'a str> {
        let owns = |entry: &&Value| {
            let tree = &entry["fieldsV1"];
            !is_leaf(tree) && subtree_at(tree, live, path).is_some()
        };
        self.entries().filter(owns).map(name).collect()
    }

    /// Whether the agent is on record for this field at the top of the object.
    pub(crate) fn agent_wrote(&self, field: &str) -> bool {
        !fields_of(&self.trees(|manager| manager == FIELD_MANAGER), field).is_empty()
    }

    /// The JSON pointer to the field that was written through the scale subresource, if one was.
    pub(crate) fn scaled_field(&self) -> Option<String> {
        let mut tree = &self.0.iter().find(|entry| entry["subresource"] == "scale")?["fieldsV1"];
        let mut path = Vec::new();
        while let Some((field, subtree)) = tree
            .as_object()?
            .iter()
            .find_map(|(step, subtree)| Some((step.strip_prefix("f:")?, subtree)))
        {
            path.push(field.to_owned());
            tree = subtree;
        }
        Some(pointer::format(&path))
    }

    /// `content` without what people and other tools have added beyond the manifest.
    pub fn without_additions(&self, content: &Value, manifest: &Value) -> Value {
        let others =
            self.trees(|manager| manager != FIELD_MANAGER && !KUBERNETES.contains(&manager));
        let mut stripped = content.clone();
        strip(&mut stripped, Some(manifest), &others);
        stripped
    }

    /// `content` with each list item of ours whose key was edited put back as `reference` has it.
    /// An apply would add the item again beside the edited one.
    pub fn without_key_edits(&self, content: &Value, reference: &Value, manifest: &Value) -> Value {
        fn restore(value: &mut Value, reference: &Value, manifest: &Value, trees: &[&Value]) {
            match value {
                _ if trees.is_empty() => {}
                Value::Object(fields) => {
                    for (field, value) in fields {
                        let trees = fields_of(trees, field);
                        restore(value, &reference[field], &manifest[field], &trees);
                    }
                }
                Value::Array(items) => {
                    let before = counterparts(items, Some(reference));
                    for (index, before) in before.into_iter().enumerate() {
                        let Some(before) = before else { continue };
                        let owned = trees.iter().find_map(|tree| item_of(tree, &items[index]));
                        let keys = owned.map(|(_, keys)| keys).unwrap_or_default();
                        let same_key = |item: &&Value| {
                            keys.keys().all(|key| {
                                item.get(key).is_none_or(|value| before.get(key) == Some(value))
                            })
                        };
                        let Some(ours) = manifest.as_array().into_iter().flatten().find(same_key)
                        else {
                            continue;
                        };
                        if items.iter().any(|item| same_key(&item)) {
                            let trees = items_of(trees, &items[index]);
                            restore(&mut items[index], before, ours, &trees);
                        } else {
                            items[index] = before.clone();
                        }
                    }
                }
                _ => {}
            }
        }
        let others = self.trees(|manager| manager != FIELD_MANAGER);
        let mut restored = content.clone();
        restore(&mut restored, reference, manifest, &others);
        restored
    }

    /// `content` with each list or map that others set as a whole put back as `reference` has it.
    /// Without a dry run, this is how an addition to one of those is told from a harmless one.
    pub fn without_atomic_edits(
        &self,
        content: &Value,
        reference: &Value,
        manifest: &Value,
    ) -> Value {
        fn restore(value: &mut Value, reference: &Value, manifest: &Value, trees: &[&Value]) {
            match value {
                _ if trees.is_empty() || manifest.is_null() || reference.is_null() => {}
                _ if trees.iter().all(|tree| is_leaf(tree)) => *value = reference.clone(),
                Value::Object(fields) => {
                    for (field, value) in fields {
                        let trees = fields_of(trees, field);
                        restore(value, &reference[field], &manifest[field], &trees);
                    }
                }
                Value::Array(items) => {
                    let sides = counterparts(items, Some(reference))
                        .into_iter()
                        .zip(counterparts(items, Some(manifest)));
                    for (item, sides) in items.iter_mut().zip(sides) {
                        if let (Some(before), Some(ours)) = sides {
                            let trees = items_of(trees, item);
                            restore(item, before, ours, &trees);
                        }
                    }
                }
                _ => {}
            }
        }
        let mut restored = content.clone();
        let mut trees = self.trees(|manager| manager != FIELD_MANAGER);
        trees.retain(|tree| !is_leaf(tree));
        restore(&mut restored, reference, manifest, &trees);
        restored
    }

    /// Adds to the lists in `body` what others have put into them, since a merge patch replaces a
    /// list whole.
    pub fn keep_others_in_lists(&self, body: &mut Value, object: &Value) {
        fn keep(body: &mut Value, live: &Value, ours: &[&Value], in_list: bool) {
            match (body, live) {
                _ if ours.iter().all(|tree| is_leaf(tree)) => {}
                (Value::Object(fields), Value::Object(live)) => {
                    for (field, live) in live {
                        match (fields.get_mut(field), fields_of(ours, field)) {
                            (Some(value), ours) => keep(value, live, &ours, in_list),
                            (None, ours) if ours.is_empty() && in_list => {
                                fields.insert(field.clone(), live.clone());
                            }
                            (None, _) => {}
                        }
                    }
                }
                (Value::Array(items), Value::Array(live)) => {
                    for item in live {
                        let keys =
                            ours.iter().find_map(|tree| item_of(tree, item)).map(|(_, keys)| keys);
                        let same = |wanted: &Value| match &keys {
                            Some(keys) => {
                                !keys.is_empty()
                                    && keys.iter().all(|(key, value)| {
                                        wanted.get(key).is_none_or(|own| own == value)
                                    })
                            }
                            None => {
                                wanted == item
                                    || item.get("name").is_some_and(|name| wanted["name"] == *name)
                            }
                        };
                        match items.iter_mut().find(|wanted| same(wanted)) {
                            Some(wanted) => keep(wanted, item, &items_of(ours, item), true),
                            None if keys.is_none() => items.push(item.clone()),
                            None => {}
                        }
                    }
                }
                _ => {}
            }
        }
        keep(body, object, &self.trees(|manager| manager == FIELD_MANAGER), false);
    }

    /// Sets each field that we wrote before, and that `body` lacks, to null, which a merge patch
    /// takes as its removal.
    pub fn null_stale_fields(&self, body: &mut Value) {
        fn null_stale(body: &mut Value, tree: &Value) {
            let Some(fields) = body.as_object_mut() else { return };
            for (step, subtree) in tree.as_object().into_iter().flatten() {
                if let Some(field) = step.strip_prefix("f:") {
                    null_stale(fields.entry(field).or_insert(Value::Null), subtree);
                }
            }
        }
        for tree in self.trees(|manager| manager == FIELD_MANAGER) {
            null_stale(body, tree);
        }
    }

    /// The entries, all in one API version. Those that differed only in that become one.
    pub fn in_version(&self, api_version: &Value) -> Vec<Value> {
        let mut entries: Vec<Value> = Vec::new();
        for entry in self.0.iter().filter(|entry| entry.is_object()) {
            let is_same = |other: &&mut Value| {
                ["manager", "operation", "subresource"].iter().all(|key| other[key] == entry[key])
            };
            match entries.iter_mut().find(is_same) {
                Some(same) => unite(&mut same["fieldsV1"], &entry["fieldsV1"]),
                None => entries.push(entry.clone()),
            }
        }
        for entry in &mut entries {
            entry["apiVersion"] = api_version.clone();
        }
        entries
    }

    /// The entries with no other manager sharing a field of ours. A shared field would outlive its
    /// removal from the template.
    pub fn unshared(&self) -> Vec<Value> {
        /// Says whether anything is left.
        fn subtract(theirs: &mut Value, ours: &Value) -> bool {
            if let Some(steps) = theirs.as_object_mut() {
                steps.retain(|step, subtree| match ours.get(step) {
                    Some(ours) => subtract(subtree, ours),
                    // The node itself goes with the part of it that is ours.
                    None => step != ".",
                });
            }
            !is_leaf(theirs)
        }
        let ours = self.trees(|manager| manager == FIELD_MANAGER);
        let mut entries = self.0.to_vec();
        entries.retain_mut(|entry| match name(entry) {
            FIELD_MANAGER => true,
            REPAIR_MANAGER => false,
            _ => {
                // The entry of a scaler is all that shows where a custom resource has its count.
                matches!(entry["subresource"].as_str(), Some("status" | "scale"))
                    || ours.iter().all(|ours| subtract(&mut entry["fieldsV1"], ours))
            }
        });
        entries
    }
}
