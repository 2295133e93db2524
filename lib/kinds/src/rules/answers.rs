//! Reads what each script returns. An error is worded to follow "it returned".

use serde_json::{Map, Value};
use towline_quantity::{Quantities, Resources, format_thousandths};

use super::kube_module::{nth, quantity};
use crate::health::Health;
use crate::json::int32;

const MAX_DEPENDENCIES: usize = 1000;
const MAX_NAME_BYTES: usize = 317;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Replicas {
    /// `None` for an object that has none.
    pub count: Option<i32>,
    /// What one of them asks for.
    pub requests: Resources,
}

/// Objects in a workload's namespace that it needs.
#[derive(Debug, Clone, PartialEq)]
pub struct Needed {
    pub api_version: String,
    pub kind: String,
    pub which: Which,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Which {
    Name(String),
    /// A label selector.
    Labels(Value),
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "nil",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a table",
    }
}

pub(super) fn health(results: &[Value], rule: &str) -> Result<Health, String> {
    match (nth(results, 0), nth(results, 1).as_str()) {
        (Value::Bool(true), _) => Ok(Health::Healthy),
        (Value::Bool(false), Some(why)) if !why.is_empty() => Ok(Health::Progressing(why.into())),
        (Value::Bool(false), _) => {
            Ok(Health::Progressing(format!("the rule {rule} does not find it healthy")))
        }
        (other, _) => Err(format!("{}, and not true or false", type_name(other))),
    }
}

pub(super) fn replicas(results: &[Value]) -> Result<Replicas, String> {
    let first = nth(results, 0);
    let Some(count) = int32(first).filter(|count| *count >= 0) else {
        return Err(format!("{} that is no count of replicas", type_name(first)));
    };
    let mut requests = Quantities::new();
    match nth(results, 1) {
        Value::Null => {}
        Value::Object(fields) => {
            let amounts = fields.get("resourceRequest").and_then(Value::as_object);
            for (name, amount) in amounts.into_iter().flatten() {
                requests.insert(name.clone(), format_thousandths(quantity(amount)?));
            }
        }
        other => return Err(format!("{} as the requirements, and not a table", type_name(other))),
    }
    Ok(Replicas { count: Some(count), requests: Resources::parse(&requests) })
}

/// A changed form of `given`. Anything less would strip the member's object of its fields.
pub(super) fn object(results: Vec<Value>, given: &Value) -> Result<Value, String> {
    let returned = results.into_iter().next().unwrap_or_default();
    let identity = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];
    match identity.iter().find(|field| returned.pointer(field) != given.pointer(field)) {
        _ if !returned.is_object() => Err(format!("{}, and not the object", type_name(&returned))),
        Some(field) => Err(format!("an object with another {field}")),
        None => Ok(returned),
    }
}

pub(super) fn status(results: Vec<Value>) -> Result<Map<String, Value>, String> {
    match results.into_iter().next().unwrap_or_default() {
        Value::Object(fields) => Ok(fields),
        other => Err(format!("{}, and not a table of fields", type_name(&other))),
    }
}

pub(super) fn dependencies(results: &[Value], namespace: &str) -> Result<Vec<Needed>, String> {
    match nth(results, 0) {
        Value::Array(items) if items.len() > MAX_DEPENDENCIES => {
            Err(format!("more than {MAX_DEPENDENCIES} dependencies"))
        }
        Value::Array(items) => items.iter().map(|item| dependency(item, namespace)).collect(),
        Value::Object(fields) if fields.is_empty() => Ok(Vec::new()),
        other => Err(format!("{}, and not a list", type_name(other))),
    }
}

fn dependency(item: &Value, own_namespace: &str) -> Result<Needed, String> {
    let text = |field: &str| {
        item[field].as_str().filter(|text| !text.is_empty() && text.len() <= MAX_NAME_BYTES)
    };
    let (Some(api_version), Some(kind)) = (text("apiVersion"), text("kind")) else {
        return Err("a dependency without apiVersion or kind".into());
    };
    // Otherwise, whoever may write the workload could have another team's Secret sent along.
    if let Some(namespace) = text("namespace").filter(|namespace| *namespace != own_namespace) {
        return Err(format!(
            "a {kind} in {namespace}; a dependency must be in its workload's namespace"
        ));
    }
    let which = match (text("name"), &item["labelSelector"]) {
        (Some(name), _) => Which::Name(name.into()),
        (None, selector @ Value::Object(_)) => Which::Labels(selector.clone()),
        (None, _) => return Err(format!("a {kind} without name or labelSelector")),
    };
    Ok(Needed { api_version: api_version.into(), kind: kind.into(), which })
}
