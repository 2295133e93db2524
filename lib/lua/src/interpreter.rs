//! One Lua state, for one call.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{Function, Lua, LuaOptions, MultiValue, StdLib, Value};
use serde_json::Value as Json;

use crate::budget::{Budget, Limits, script_line};
use crate::error::{Cause, Failure, text_of};
use crate::json::{Origins, Reader, Shape, Writer};
use crate::module::Module;
use crate::{library, source};

pub(crate) struct Interpreter {
    budget: Rc<Budget>,
    origins: Rc<Origins>,
    /// Lua's own, which scripts do not get.
    xpcall: Function,
    lua: Lua,
}

impl Interpreter {
    fn new(limits: Limits) -> Result<Self, Failure> {
        let create = || {
            let libraries = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
            let lua = Lua::new_with(libraries, LuaOptions::default())?;
            let xpcall = lua.globals().raw_get("xpcall")?;
            Ok(Self { budget: Budget::new(limits), origins: Rc::default(), xpcall, lua })
        };
        create().map_err(|error| Failure::new(Cause::Mistake, &text_of(&error), None))
    }

    /// Runs the top level of the source.
    pub(crate) fn load(source: &str, module: &Module, limits: Limits) -> Result<Self, Failure> {
        let interpreter = Self::new(limits)?;
        let Self { budget, origins, .. } = &interpreter;
        let chunk = interpreter.attempt(|lua| {
            library::install(lua, budget, module.name, module.table(lua, budget, origins)?)?;
            budget.enforce(lua)?;
            source::compile(lua, source)
        })?;
        interpreter.run(chunk, MultiValue::new())?;
        Ok(interpreter)
    }

    pub(crate) fn function(&self, name: &str) -> Result<Function, Failure> {
        self.attempt(|lua| match lua.globals().raw_get(name)? {
            Value::Function(function) => Ok(function),
            _ => Err(mlua::Error::runtime(format!("the script defines no function {name}"))),
        })
    }

    pub(crate) fn call(self, name: &str, arguments: &[&Json]) -> Result<Vec<Json>, Failure> {
        let function = self.function(name)?;
        let values = self.attempt(|lua| {
            let mut writer = Writer::new(lua, &self.origins);
            arguments.iter().map(|argument| writer.write(argument)).collect()
        })?;
        let results = self.run(function, values)?;
        self.attempt(|lua| {
            Reader::new(lua, &self.budget, &self.origins, "result")
                .read_all(&results, Some(&Shape::of(arguments)))
        })
    }

    /// Calls a function of the script. An error is looked at before the stack unwinds, for its line.
    fn run(&self, function: Function, mut arguments: MultiValue) -> Result<MultiValue, Failure> {
        let line = Rc::new(Cell::new(None));
        let mut results = self.attempt(|lua| {
            let line = line.clone();
            let handler = lua.create_function(move |lua, raised: Value| {
                line.set(script_line(lua));
                Ok(raised)
            })?;
            arguments.push_front(Value::Function(handler));
            arguments.push_front(Value::Function(function));
            self.xpcall.call::<MultiValue>(arguments)
        })?;
        match results.pop_front() {
            Some(Value::Boolean(true)) => Ok(results),
            _ => Err(self.failure(&results.pop_front().unwrap_or_default(), line.get())),
        }
    }

    fn attempt<T>(&self, work: impl FnOnce(&Lua) -> mlua::Result<T>) -> Result<T, Failure> {
        let outcome = work(&self.lua);
        if let Some(failure) = self.budget.stopped() {
            return Err(failure.clone());
        }
        outcome.map_err(|error| self.failure(&Value::Error(Box::new(error)), None))
    }

    fn failure(&self, raised: &Value, line: Option<u32>) -> Failure {
        self.budget.notice(&self.lua, raised);
        if let Some(failure) = self.budget.stopped() {
            return failure.clone();
        }
        let text = match raised {
            Value::String(text) => text.to_string_lossy(),
            Value::Error(error) => text_of(error),
            Value::Integer(number) => number.to_string(),
            Value::Number(number) => number.to_string(),
            Value::Nil => String::new(),
            other => format!("the script raised a {} as an error", other.type_name()),
        };
        // Endless recursion costs as much as an endless loop.
        let cause = if text.ends_with("stack overflow") { Cause::Limit } else { Cause::Mistake };
        Failure::new(cause, &text, line)
    }
}
