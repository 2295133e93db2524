//! From Lua to JSON.

use std::ffi::c_void;

use mlua::{Lua, MultiValue, Table, Value};
use serde_json::{Map, Number, Value as Json};

use super::origins::{Key, Origin, Origins};
use super::shape::Shape;
use super::size::{MAX_BYTES, MAX_DEPTH, TABLE_BYTES, VALUE_BYTES};
use crate::budget::{Budget, script_line};
use crate::error::{Cause, shortened};

const MAX_PATH_BYTES: usize = 160;

pub(crate) struct Reader<'a> {
    lua: &'a Lua,
    budget: &'a Budget,
    origins: &'a Origins,
    /// What a message calls the values: "result" or "argument".
    noun: &'a str,
    /// Which of them is being read, from 1, and where in it.
    position: usize,
    path: Vec<Key>,
    open_tables: Vec<*const c_void>,
    size: usize,
}

/// Sorted, so that of several faults the same one is always found first.
type Entries = Vec<(Key, Value)>;

impl<'a> Reader<'a> {
    pub(crate) fn new(
        lua: &'a Lua,
        budget: &'a Budget,
        origins: &'a Origins,
        noun: &'a str,
    ) -> Self {
        let (path, open_tables) = Default::default();
        Self { lua, budget, origins, noun, position: 0, path, open_tables, size: 0 }
    }

    /// Of all that it has read, even if that then failed.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn read_all(
        &mut self,
        values: &MultiValue,
        shape: Option<&Shape>,
    ) -> mlua::Result<Vec<Json>> {
        let mut read = |value| {
            self.position += 1;
            self.grow(VALUE_BYTES)?;
            Ok(self.value(value, None, shape)?.unwrap_or_else(empty_object))
        };
        values.iter().map(&mut read).collect()
    }

    /// `None` for an empty table that the script made, which could be a list or an object.
    fn value(
        &mut self,
        value: &Value,
        original: Option<&Number>,
        shape: Option<&Shape>,
    ) -> mlua::Result<Option<Json>> {
        let json = match value {
            Value::Nil => Json::Null,
            Value::Boolean(value) => Json::Bool(*value),
            Value::Integer(number) => self.number(*number as f64, original)?,
            Value::Number(number) => self.number(*number, original)?,
            Value::String(text) => {
                let bytes = text.as_bytes();
                self.grow(bytes.len())?;
                str::from_utf8(&bytes).map_err(|_| self.fault("is not valid UTF-8"))?.into()
            }
            Value::Table(table) => return self.table(table, shape),
            other => return Err(self.fault(&format!("is a {}", other.type_name()))),
        };
        Ok(Some(json))
    }

    fn number(&self, value: f64, original: Option<&Number>) -> mlua::Result<Json> {
        let number = self.origins.number(value, original);
        number.map(Json::Number).ok_or_else(|| self.fault("is not a finite number"))
    }

    fn table(&mut self, table: &Table, shape: Option<&Shape>) -> mlua::Result<Option<Json>> {
        if self.open_tables.contains(&table.to_pointer()) {
            return Err(self.fault("is a table that contains itself"));
        }
        if self.open_tables.len() >= MAX_DEPTH {
            return Err(self.fault(&format!("is nested more than {MAX_DEPTH} deep")));
        }
        // A table that was large and is now empty has no size, but is slow to look through.
        self.budget.check_cpu_time(self.lua)?;

        let entries = self.entries(table)?;
        let origin = self.origins.of(table);
        let is_list = match (entries.first(), &origin) {
            (Some((key, _)), _) => matches!(key, Key::Index(_)),
            (None, Some(origin)) => origin.is_list,
            (None, None) => return Ok(None),
        };
        let unknown = Origin::default();
        let origin = origin.as_deref().filter(|origin| origin.is_list == is_list);
        let origin = origin.unwrap_or(&unknown);
        if !entries.is_empty() || !origin.nulls.is_empty() {
            self.grow(TABLE_BYTES + origin.nulls.iter().map(entry_size).sum::<usize>())?;
        }

        self.open_tables.push(table.to_pointer());
        let json = if is_list {
            self.list(entries, origin, shape)?
        } else {
            self.object(entries, origin, shape)?
        };
        self.open_tables.pop();
        Ok(Some(json))
    }

    fn entries(&mut self, table: &Table) -> mlua::Result<Entries> {
        let mut entries = Entries::new();
        let mut has_bad_key = false;
        table.for_each(|key: Value, value: Value| {
            self.grow(VALUE_BYTES)?;
            let key = match key {
                Value::Integer(index @ 1..) => usize::try_from(index).ok().map(Key::Index),
                Value::String(name) => {
                    let bytes = name.as_bytes();
                    self.grow(bytes.len())?;
                    str::from_utf8(&bytes).ok().map(|name| Key::Name(name.into()))
                }
                _ => None,
            };
            match key {
                Some(key) => entries.push((key, value)),
                None => has_bad_key = true,
            }
            Ok(())
        })?;
        if has_bad_key {
            return Err(self.fault("has a key that is neither UTF-8 text nor a list index"));
        }
        entries.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        if let [(Key::Index(_), _), .., (Key::Name(_), _)] = entries[..] {
            return Err(self.fault("has both list items and named fields"));
        }
        Ok(entries)
    }

    fn list(
        &mut self,
        entries: Entries,
        origin: &Origin,
        shape: Option<&Shape>,
    ) -> mlua::Result<Json> {
        let shape = shape.and_then(|shape| shape.items.as_deref());
        // A list may have as many holes as it had nulls.
        let max_length = entries.len() + origin.nulls.len();
        let mut items = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            match key {
                Key::Index(index) if index <= max_length => items.resize(index - 1, Json::Null),
                _ => return Err(self.fault("is a list with a missing item")),
            }
            items.push(self.entry(&key, &value, origin, shape)?.unwrap_or_else(empty_object));
        }
        // Lua does not see the nulls at the end of a list.
        while items.len() < max_length
            && origin.nulls.binary_search(&Key::Index(items.len() + 1)).is_ok()
        {
            items.push(Json::Null);
        }
        Ok(Json::Array(items))
    }

    fn object(
        &mut self,
        entries: Entries,
        origin: &Origin,
        shape: Option<&Shape>,
    ) -> mlua::Result<Json> {
        let mut fields = Map::new();
        for key in &origin.nulls {
            if let Key::Name(name) = key {
                fields.insert(name.clone(), Json::Null);
            }
        }
        for (key, value) in entries {
            let Key::Name(name) = &key else { continue };
            let shape = shape.and_then(|shape| shape.fields.get(name.as_str()));
            match self.entry(&key, &value, origin, shape)?.or_else(|| shape.map(empty_like)) {
                Some(field) => fields.insert(name.clone(), field),
                None => fields.remove(name),
            };
        }
        Ok(Json::Object(fields))
    }

    fn entry(
        &mut self,
        key: &Key,
        value: &Value,
        origin: &Origin,
        shape: Option<&Shape>,
    ) -> mlua::Result<Option<Json>> {
        self.path.push(key.clone());
        let json = self.value(value, origin.numbers.get(key), shape)?;
        self.path.pop();
        Ok(json)
    }

    fn grow(&mut self, bytes: usize) -> mlua::Result<()> {
        self.size += bytes;
        if self.size <= MAX_BYTES {
            return Ok(());
        }
        let message = self.describe(&format!("takes the size over {} MiB", MAX_BYTES >> 20));
        Err(self.budget.stop(Cause::Limit, &message, script_line(self.lua)))
    }

    fn fault(&self, fault: &str) -> mlua::Error {
        mlua::Error::runtime(self.describe(fault))
    }

    fn describe(&self, fault: &str) -> String {
        let Self { noun, position, .. } = self;
        if self.path.is_empty() {
            return format!("{noun} {position} {fault}");
        }
        let step = |key: &Key| match key {
            Key::Index(index) => format!("[{index}]"),
            Key::Name(name) => format!(".{}", shortened(name, MAX_PATH_BYTES)),
        };
        let path = shortened(&self.path.iter().map(step).collect::<String>(), MAX_PATH_BYTES);
        format!("{noun} {position}, at {path}, {fault}")
    }
}

fn entry_size(key: &Key) -> usize {
    match key {
        Key::Index(_) => VALUE_BYTES,
        Key::Name(name) => VALUE_BYTES + name.len(),
    }
}

fn empty_object() -> Json {
    Json::Object(Map::new())
}

fn empty_like(shape: &Shape) -> Json {
    if shape.is_list { Json::Array(Vec::new()) } else { empty_object() }
}
