//! What a script may use. `library.lua` puts it together, from Lua's own library and these parts.

mod keys;
mod pattern;
mod search;

use std::rc::Rc;

use mlua::{FromLuaMulti, Function, IntoLuaMulti, Lua, MultiValue, Table, Value};

use crate::budget::Budget;
use crate::error::{LIBRARY_CHUNK, text_of};

pub(crate) fn install(
    lua: &Lua,
    budget: &Rc<Budget>,
    module_name: &str,
    module: Table,
) -> mlua::Result<()> {
    let host = lua.create_table_from([
        ("find", budgeted(lua, budget, search::find)?),
        ("match", budgeted(lua, budget, search::captures)?),
        ("sorted_keys", budgeted(lua, budget, keys::sorted)?),
        ("spend", budgeted(lua, budget, spend)?),
        ("caught", budgeted(lua, budget, caught)?),
        ("keeping_caller", lua.create_function(keeping_caller)?),
    ])?;
    let library = lua.load(include_str!("library.lua")).set_name(format!("={LIBRARY_CHUNK}"));
    library.call((host, module_name, module))
}

fn budgeted<A: FromLuaMulti + 'static, R: IntoLuaMulti + 'static>(
    lua: &Lua,
    budget: &Rc<Budget>,
    function: fn(&Lua, &Budget, A) -> mlua::Result<R>,
) -> mlua::Result<Function> {
    let budget = budget.clone();
    lua.create_function(move |lua, arguments| function(lua, &budget, arguments))
}

fn spend(lua: &Lua, budget: &Budget, steps: f64) -> mlua::Result<()> {
    budget.spend(lua, steps as usize)
}

/// Whether a script may go on after it has caught this, and what it sees of it.
fn caught(lua: &Lua, budget: &Budget, raised: Value) -> mlua::Result<(bool, Value)> {
    budget.notice(lua, &raised);
    if budget.stopped().is_some() {
        return Ok((false, Value::Nil));
    }
    match raised {
        Value::Error(error) => Ok((true, Value::String(lua.create_string(text_of(&error))?))),
        other => Ok((true, other)),
    }
}

/// `return f(x)` discards the caller's frame if `f` is written in Lua, and with it the line that
/// an error in `f` should name. It does not if `f` is wrapped in this.
fn keeping_caller(lua: &Lua, function: Function) -> mlua::Result<Function> {
    lua.create_function(move |_, arguments: MultiValue| function.call::<MultiValue>(arguments))
}
