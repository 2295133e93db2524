//! The functions that the host offers to a script.

use std::rc::Rc;

use mlua::{Lua, MultiValue, Table};
use serde_json::Value;

use crate::budget::Budget;
use crate::json::{Origins, Reader, Writer};

/// A call costs this, and a step for each byte of its arguments and of its result.
const STEPS_PER_CALL: usize = 200;

/// A host function on JSON. A Lua nil argument is `Null`.
pub type Function = fn(&[Value]) -> Result<Value, String>;

pub struct Module {
    pub name: &'static str,
    pub functions: &'static [(&'static str, Function)],
}

impl Module {
    pub(crate) fn table(
        &self,
        lua: &Lua,
        budget: &Rc<Budget>,
        origins: &Rc<Origins>,
    ) -> mlua::Result<Table> {
        let table = lua.create_table()?;
        for &(name, function) in self.functions {
            let module = self.name;
            let budget = budget.clone();
            let origins = origins.clone();
            let call = move |lua: &Lua, arguments: MultiValue| {
                let noun = format!("{module}.{name}: argument");
                let mut reader = Reader::new(lua, &budget, &origins, &noun);
                let arguments = reader.read_all(&arguments, None);
                budget.spend(lua, STEPS_PER_CALL + reader.size())?;

                let result = function(&arguments?)
                    .map_err(|error| mlua::Error::runtime(format!("{module}.{name}: {error}")))?;

                let mut writer = Writer::new(lua, &origins);
                let result = writer.write(&result)?;
                budget.spend(lua, writer.size())?;
                Ok(result)
            };
            table.raw_set(name, lua.create_function(call)?)?;
        }
        Ok(table)
    }
}
