//! Which fields of an object someone wrote, from its `managedFields`.
//!
//! The API server records that before admission runs and before it allocates. So what those add has no manager.

use serde_json::Value;

use crate::json::items;

/// One place in an object, as each of its managers has it on record.
pub struct Written<'a>(Vec<&'a Value>);

impl<'a> Written<'a> {
    pub(crate) fn of(managed_fields: &'a Value) -> Self {
        Self(items(managed_fields).map(|entry| &entry["fieldsV1"]).collect())
    }

    pub(crate) fn field(&self, name: &str) -> Self {
        let step = format!("f:{name}");
        Self(self.0.iter().filter_map(|tree| tree.get(&step)).collect())
    }

    /// The item of a list that has this one key. Steps are parsed, since Go escapes more of their JSON than need be.
    pub(crate) fn item(&self, key: &str, item: &Value) -> Self {
        let names_it = |step: &str| {
            let keys = step.strip_prefix("k:").and_then(|keys| serde_json::from_str(keys).ok());
            keys.is_some_and(|keys: Value| keys[key] == item[key])
        };
        let steps = self.0.iter().filter_map(|tree| tree.as_object()).flatten();
        Self(steps.filter(|(step, _)| names_it(step)).map(|(_, subtree)| subtree).collect())
    }

    pub(crate) fn by_anyone(&self) -> bool {
        !self.0.is_empty()
    }
}
