//! From JSON to Lua.

use mlua::{Lua, Value};
use serde_json::Value as Json;

use super::origins::{Key, Origin, Origins, double, plain_number};
use super::size::{MAX_DEPTH, TABLE_BYTES, VALUE_BYTES};

pub(crate) struct Writer<'a> {
    lua: &'a Lua,
    origins: &'a Origins,
    size: usize,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(lua: &'a Lua, origins: &'a Origins) -> Self {
        Self { lua, origins, size: 0 }
    }

    /// Of all that it has written.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn write(&mut self, json: &Json) -> mlua::Result<Value> {
        self.value(json, 0)
    }

    fn value(&mut self, json: &Json, depth: usize) -> mlua::Result<Value> {
        self.size += VALUE_BYTES;
        let mut origin = Origin { is_list: json.is_array(), ..Origin::default() };
        let table = match json {
            Json::Null => return Ok(Value::Nil),
            Json::Bool(value) => return Ok(Value::Boolean(*value)),
            Json::Number(number) => {
                self.origins.add_number(number);
                return Ok(Value::Number(double(number)));
            }
            Json::String(text) => return self.string(text),
            _ if depth >= MAX_DEPTH => {
                let message = format!("the script's input is nested more than {MAX_DEPTH} deep");
                return Err(mlua::Error::runtime(message));
            }
            Json::Array(items) => {
                let table = self.lua.create_table_with_capacity(items.len(), 0)?;
                for (index, item) in (1..).zip(items) {
                    note(&mut origin, item, || Key::Index(index));
                    table.raw_set(index, self.value(item, depth + 1)?)?;
                }
                table
            }
            Json::Object(fields) => {
                let table = self.lua.create_table_with_capacity(0, fields.len())?;
                for (name, field) in fields {
                    note(&mut origin, field, || Key::Name(name.clone()));
                    table.raw_set(self.string(name)?, self.value(field, depth + 1)?)?;
                }
                table
            }
        };
        self.size += TABLE_BYTES;
        self.origins.add_table(&table, origin);
        Ok(Value::Table(table))
    }

    fn string(&mut self, text: &str) -> mlua::Result<Value> {
        self.size += text.len();
        self.lua.create_string(text).map(Value::String)
    }
}

/// Notes an entry that Lua cannot hold exactly.
fn note(origin: &mut Origin, entry: &Json, key: impl FnOnce() -> Key) {
    match entry {
        Json::Null => origin.nulls.push(key()),
        Json::Number(number) if plain_number(double(number)).as_ref() != Some(number) => {
            origin.numbers.insert(key(), number.clone());
        }
        _ => {}
    }
}
