//! One Lua script of a ResourceInterpreterCustomization, and how it fails.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::kube_module::KUBE;

/// The function that a script defines. The names are Karmada's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    InterpretHealth,
    GetReplicas,
    ReviseReplica,
    GetDependencies,
    Retain,
    ReflectStatus,
    AggregateStatus,
}

impl Function {
    pub const ON_MEMBERS: [Self; 3] = [Self::InterpretHealth, Self::Retain, Self::ReflectStatus];

    pub fn name(self) -> &'static str {
        match self {
            Self::InterpretHealth => "InterpretHealth",
            Self::GetReplicas => "GetReplicas",
            Self::ReviseReplica => "ReviseReplica",
            Self::GetDependencies => "GetDependencies",
            Self::Retain => "Retain",
            Self::ReflectStatus => "ReflectStatus",
            Self::AggregateStatus => "AggregateStatus",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Script<'a> {
    /// The name of its ResourceInterpreterCustomization.
    pub rule: &'a str,
    /// The name of its [`Function`].
    pub function: &'a str,
    pub source: &'a str,
}

/// Why a question about an object has no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuleError {
    message: String,
    /// When the same question may get an answer. `None` if it would fail again.
    pub retry_after: Option<Duration>,
}

impl RuleError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), retry_after: None }
    }
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Script<'_> {
    /// Fails if it does not compile, or does not define its function.
    pub fn check(&self) -> Result<(), RuleError> {
        self.lua().defines(self.function).map_err(|error| self.failure(error))
    }

    /// The first argument is the object that is asked about.
    pub(super) fn call(&self, arguments: &[&Value]) -> Result<Vec<Value>, RuleError> {
        let is_secret =
            |object: &&Value| object["apiVersion"] == "v1" && object["kind"] == "Secret";
        self.lua().call(self.function, arguments).map_err(|mut error| {
            if arguments.first().is_some_and(is_secret) {
                error.message = "the error is not shown, as it could quote the Secret".into();
            }
            self.failure(error)
        })
    }

    /// The error of a script that ran, and returned something that cannot be used.
    pub fn returned(&self, what: impl fmt::Display) -> RuleError {
        RuleError::new(format!("rule {}, {}: it returned {what}", self.rule, self.function))
    }

    fn lua(&self) -> towline_lua::Script<'_> {
        towline_lua::Script { source: self.source, module: &KUBE }
    }

    fn failure(&self, error: towline_lua::Error) -> RuleError {
        let line = error.line.map(|line| format!(", line {line}")).unwrap_or_default();
        RuleError {
            message: format!("rule {}, {}{line}: {}", self.rule, self.function, error.message),
            retry_after: error.retry_after,
        }
    }
}
