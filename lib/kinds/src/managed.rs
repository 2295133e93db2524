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
        self.step(&format!("f:{name}"))
    }

    /// The item of a list that has this one key.
    pub(crate) fn item(&self, key: &str, item: &Value) -> Self {
        self.step(&format!(r#"k:{{"{key}":{}}}"#, item[key]))
    }

    fn step(&self, step: &str) -> Self {
        Self(self.0.iter().filter_map(|tree| tree.get(step)).collect())
    }

    pub(crate) fn by_anyone(&self) -> bool {
        !self.0.is_empty()
    }
}
