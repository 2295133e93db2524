//! The order of `pairs` and `next`. Lua's own differs from one state to the next.

use std::cmp::Ordering;

use mlua::{Lua, Table, Value};

use crate::budget::Budget;

const STEPS_PER_KEY: usize = 8;

#[derive(PartialEq, PartialOrd)]
enum Rank {
    /// Before every key.
    Nil,
    Number(f64),
    String(Vec<u8>),
    Boolean(bool),
    /// A table or a function has nothing to be ordered by but its address.
    Address(usize),
}

impl Rank {
    fn of(key: &Value) -> Self {
        match key {
            Value::Nil => Self::Nil,
            Value::Integer(number) => Self::Number(*number as f64),
            Value::Number(number) => Self::Number(*number),
            Value::String(text) => Self::String(text.as_bytes().to_vec()),
            Value::Boolean(value) => Self::Boolean(*value),
            other => Self::Address(other.to_pointer().addr()),
        }
    }
}

/// The keys of the table that come after the given one, in order.
pub(super) fn sorted(
    lua: &Lua,
    budget: &Budget,
    (table, after): (Table, Value),
) -> mlua::Result<Table> {
    let after = Rank::of(&after);
    let mut keys = Vec::new();
    table.for_each(|key: Value, _: Value| {
        let rank = Rank::of(&key);
        budget.spend(lua, STEPS_PER_KEY)?;
        if let Rank::String(bytes) = &rank {
            budget.spend_on_bytes(lua, bytes.len())?;
        }
        if rank > after {
            keys.push((rank, key));
        }
        Ok(())
    })?;
    // The order is total, because a key cannot be NaN.
    keys.sort_unstable_by(|left, right| left.0.partial_cmp(&right.0).unwrap_or(Ordering::Equal));
    lua.create_sequence_from(keys.into_iter().map(|(_, key)| key))
}
