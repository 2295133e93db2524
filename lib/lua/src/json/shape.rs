//! Where the arguments have lists and objects, which says what an empty table means there.

use std::collections::BTreeMap;

use serde_json::Value;

/// All the items of a list share one shape. Where two values disagree, the first decides.
#[derive(Default)]
pub(crate) struct Shape<'a> {
    pub(super) is_list: bool,
    pub(super) fields: BTreeMap<&'a str, Shape<'a>>,
    pub(super) items: Option<Box<Shape<'a>>>,
}

impl<'a> Shape<'a> {
    pub(crate) fn of(arguments: &[&'a Value]) -> Self {
        let mut shape = Self::default();
        for argument in arguments {
            shape.add(argument);
        }
        shape
    }

    fn add(&mut self, value: &'a Value) {
        let is_table = |value: &Value| value.is_array() || value.is_object();
        let like = |value: &Value| Self { is_list: value.is_array(), ..Self::default() };
        match value {
            Value::Array(items) => {
                for item in items.iter().filter(|item| is_table(item)) {
                    self.items.get_or_insert_with(|| Box::new(like(item))).add(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields.iter().filter(|(_, field)| is_table(field)) {
                    self.fields.entry(name).or_insert_with(|| like(field)).add(field);
                }
            }
            _ => {}
        }
    }
}
