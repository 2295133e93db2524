//! `string.find` and `string.match`, within the budget.

use mlua::{Lua, LuaString, MultiValue, Value};

use super::pattern::{Capture, Match, Matcher, Stop};
use crate::budget::Budget;

const STEPS_PER_CALL: usize = 20;

/// `string.find`
pub(super) fn find(
    lua: &Lua,
    budget: &Budget,
    (text, pattern, from, plain): (Value, Value, Value, bool),
) -> mlua::Result<MultiValue> {
    let search = Search::new(lua, budget, "find", text, pattern, from)?;
    let found = if plain || search.is_literal()? { search.literal()? } else { search.pattern()? };
    let Some(Match { range, captures }) = found else {
        return Ok(no_match());
    };
    let mut results = search.values(captures)?;
    results.push_front(Value::Number(range.end as f64));
    results.push_front(Value::Number((range.start + 1) as f64));
    Ok(results)
}

/// `string.match`
pub(super) fn captures(
    lua: &Lua,
    budget: &Budget,
    (text, pattern, from): (Value, Value, Value),
) -> mlua::Result<MultiValue> {
    let search = Search::new(lua, budget, "match", text, pattern, from)?;
    match search.pattern()? {
        None => Ok(no_match()),
        Some(found) if found.captures.is_empty() => search.values(vec![Capture::Text(found.range)]),
        Some(found) => search.values(found.captures),
    }
}

fn no_match() -> MultiValue {
    MultiValue::from_vec(vec![Value::Nil])
}

struct Search<'a> {
    lua: &'a Lua,
    budget: &'a Budget,
    text: LuaString,
    pattern: LuaString,
    /// Counted from 0. It may be past the end of the text.
    from: usize,
}

impl<'a> Search<'a> {
    fn new(
        lua: &'a Lua,
        budget: &'a Budget,
        function: &str,
        text: Value,
        pattern: Value,
        from: Value,
    ) -> mlua::Result<Self> {
        budget.spend(lua, STEPS_PER_CALL)?;
        let bad_argument = |position: u8, expected: &str, got: &str| {
            mlua::Error::runtime(format!(
                "bad argument #{position} to '{function}' ({expected} expected, got {got})"
            ))
        };
        let string = |position, value: Value| {
            let got = value.type_name();
            lua.coerce_string(value)?.ok_or_else(|| bad_argument(position, "string", got))
        };
        let text = string(1, text)?;
        let pattern = string(2, pattern)?;
        let got = from.type_name();
        let from = match from {
            Value::Nil => 1,
            from => {
                lua.coerce_number(from)?.ok_or_else(|| bad_argument(3, "number", got))? as isize
            }
        };
        let from = if from < 0 {
            text.as_bytes().len().saturating_add_signed(from)
        } else {
            from.unsigned_abs().saturating_sub(1)
        };
        Ok(Self { lua, budget, text, pattern, from })
    }

    fn is_literal(&self) -> mlua::Result<bool> {
        let pattern = self.pattern.as_bytes();
        self.budget.spend(self.lua, pattern.len())?;
        Ok(!pattern.iter().any(|byte| b"^$*+?.([%-".contains(byte)))
    }

    fn literal(&self) -> mlua::Result<Option<Match>> {
        let text = self.text.as_bytes();
        let wanted = self.pattern.as_bytes();
        let Some(rest) = text.get(self.from..) else { return Ok(None) };
        let offset = memchr::memmem::find(rest, &wanted);
        self.budget.spend_on_bytes(self.lua, offset.unwrap_or(rest.len()) + wanted.len())?;
        let start = offset.map(|offset| self.from + offset);
        Ok(start.map(|start| Match { range: start..start + wanted.len(), captures: Vec::new() }))
    }

    fn pattern(&self) -> mlua::Result<Option<Match>> {
        let text = self.text.as_bytes();
        if self.from > text.len() {
            return Ok(None);
        }
        let steps = self.budget.steps_left();
        let mut matcher = Matcher::new(&text, steps);
        let found = matcher.find(&self.pattern.as_bytes(), self.from);
        self.budget.spend(self.lua, steps - matcher.steps_left())?;
        found.map_err(|stop| match stop {
            Stop::OutOfSteps => self.budget.out_of_steps(self.lua),
            Stop::Invalid(message) => mlua::Error::runtime(message),
        })
    }

    fn values(&self, captures: Vec<Capture>) -> mlua::Result<MultiValue> {
        let text = self.text.as_bytes();
        let value = |capture| match capture {
            Capture::Text(range) => {
                self.budget.spend_on_bytes(self.lua, range.len())?;
                self.lua.create_string(&text[range]).map(Value::String)
            }
            Capture::Position(at) => Ok(Value::Number((at + 1) as f64)),
            Capture::Open(_) => Err(mlua::Error::runtime("unfinished capture")),
        };
        captures.into_iter().map(value).collect()
    }
}
