//! The Lua module `kube`, with the functions that Karmada gives its scripts.

use serde::Deserialize;
use serde_json::{Value, json};
use towline_lua::Module;
use towline_quantity::{format_thousandths, parse_thousandths};

use crate::json::{remove_if_empty, retain};
use crate::pod_spec::{PodSpec, dependencies};

pub(super) const KUBE: Module = Module {
    name: "kube",
    functions: &[
        ("resourceAdd", resource_add),
        ("getResourceQuantity", get_resource_quantity),
        ("accuratePodRequirements", accurate_pod_requirements),
        ("getPodDependencies", get_pod_dependencies),
    ],
};

/// In thousandths. Nil is zero.
pub(super) fn quantity(value: &Value) -> Result<i128, String> {
    let text = match value {
        Value::Null => return Ok(0),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    parse_thousandths(&text).ok_or_else(|| "a value that is no quantity of zero or more".into())
}

/// An argument or a result. One that is missing is nil, as in Lua.
pub(super) fn nth(values: &[Value], index: usize) -> &Value {
    values.get(index).unwrap_or(&Value::Null)
}

fn resource_add(quantities: &[Value]) -> Result<Value, String> {
    let mut sum = 0i128;
    for value in quantities {
        sum = sum.saturating_add(quantity(value)?);
    }
    Ok(format_thousandths(sum).into())
}

fn get_resource_quantity(arguments: &[Value]) -> Result<Value, String> {
    Ok((quantity(nth(arguments, 0))? as f64 / 1000.0).into())
}

fn pod_spec(arguments: &[Value]) -> Result<&Value, String> {
    let template = nth(arguments, 0);
    if template.is_object() { Ok(&template["spec"]) } else { Err("it needs a pod template".into()) }
}

fn accurate_pod_requirements(arguments: &[Value]) -> Result<Value, String> {
    let pod = pod_spec(arguments)?;
    let requests = match pod {
        Value::Null => PodSpec::default(),
        pod => {
            PodSpec::deserialize(pod).map_err(|_| "the pod template's resources are malformed")?
        }
    };
    let node_affinity = &pod["affinity"]["nodeAffinity"];
    let mut found = json!({
        "resourceRequest": requests.requests().quantities(),
        "nodeClaim": {
            "nodeSelector": pod["nodeSelector"],
            "tolerations": pod["tolerations"],
            "hardNodeAffinity": node_affinity["requiredDuringSchedulingIgnoredDuringExecution"],
        },
    });
    let claim = found["nodeClaim"].clone();
    retain(&mut found, "/nodeClaim", |field| !claim[field].is_null());
    remove_if_empty(&mut found, "", "nodeClaim");
    remove_if_empty(&mut found, "", "resourceRequest");
    Ok(if found == json!({}) { Value::Null } else { found })
}

fn get_pod_dependencies(arguments: &[Value]) -> Result<Value, String> {
    let namespace = nth(arguments, 1).as_str().unwrap_or("default");
    let found = dependencies(&Value::Null, pod_spec(arguments)?).into_iter().map(|found| {
        json!({"apiVersion": "v1", "kind": found.kind, "namespace": namespace, "name": found.name})
    });
    Ok(found.collect())
}
