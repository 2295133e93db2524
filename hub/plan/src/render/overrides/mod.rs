//! Changing a template for one cluster, by the rules of its override policies.

pub mod image;
mod overriders;
pub mod patch;
mod site;
mod spelling;

use std::sync::Arc;

use serde_json::Value;
use towline_api::keys::TOWLINE_PREFIX;
use towline_api::object::ObjectKey;
use towline_api::overrides::{OverridePolicy, Overriders};
use towline_kinds::grants;

pub(super) use self::overriders::Scalars;
use self::overriders::{Failure, run_overriders};
pub(super) use self::site::{Site, Variable};
use crate::model::{OverrideFailure, Template, Traits, is_label_value, prune_metadata};
use crate::select::clusters::takes;
use crate::select::overrides::{Scope, overrides_in_scope};

/// Runs the rules that are for this cluster: those of cluster-wide policies, and then those of the
/// template's namespace. `observe` is shown the policy, the rule's index and the object after each.
pub fn apply_overrides(
    policies: &[Arc<OverridePolicy>],
    template: &Template,
    cluster: &str,
    traits: &Traits,
    object: &mut Value,
    observe: impl FnMut(&OverridePolicy, usize, &Value),
) -> Result<(), OverrideFailure> {
    let mut site = Site::new(cluster, traits);
    run_policies(policies, template, &mut site, Scalars::AsWritten, object, observe)
}

pub(super) fn run_policies(
    policies: &[Arc<OverridePolicy>],
    template: &Template,
    site: &mut Site,
    scalars: Scalars,
    object: &mut Value,
    mut observe: impl FnMut(&OverridePolicy, usize, &Value),
) -> Result<(), OverrideFailure> {
    for scope in Scope::IN_ORDER {
        let labels =
            serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
        for policy in overrides_in_scope(policies, scope, template, &labels) {
            let failure =
                |rule, path, why| OverrideFailure { policy: policy.reference(), rule, path, why };
            if policy.spec.unreadable {
                let why = "the hub cannot read this policy; apply it again";
                return Err(failure(0, None, why.into()));
            }
            site.substitutes = policy.spec.towline.substitute;
            for (index, (target, overriders)) in policy.spec.rules().enumerate() {
                if target.is_none_or(|target| takes(target, site.name, site.traits)) {
                    run_rule(template.key(), scope, overriders, site, scalars, object)
                        .map_err(|Failure { path, why }| failure(index, path, why))?;
                    observe(policy, index, object);
                }
            }
        }
    }
    prune_metadata(object);
    Ok(())
}

/// Runs one rule, and refuses a result that is another object, poses as Towline's, or gives rights
/// that the rule's writer may not have.
fn run_rule(
    key: &ObjectKey,
    scope: Scope,
    overriders: &Overriders,
    site: &mut Site,
    scalars: Scalars,
    object: &mut Value,
) -> Result<(), Failure> {
    let identity = |object: &Value| {
        ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
            .map(|part| object.pointer(part).cloned())
    };
    let before = identity(object);
    let granted = grants(&key.group, &key.kind, object);
    let labels = site.substitutes.then(|| object["metadata"]["labels"].clone());
    run_overriders(key, overriders, site, scalars, object)?;
    if let Some(before) = labels {
        check_labels(&before, &object["metadata"]["labels"])?;
    }
    if identity(object) != before {
        let why = "an override cannot change apiVersion, kind, namespace or name";
        return Err(Failure::at("/", why));
    }
    // The hub's API server checked that the template's writer may grant what it does. It never sees
    // the result of an override.
    if scope == Scope::Namespaced && grants(&key.group, &key.kind, object) != granted {
        let why = format!(
            "a namespaced override cannot change what a {} grants; edit the template, or use a ClusterOverridePolicy",
            key.kind
        );
        return Err(Failure::at("/", why));
    }
    for map in ["labels", "annotations"] {
        let refuse = |why| Err(Failure::at(&format!("/metadata/{map}"), why));
        match &object["metadata"][map] {
            Value::Object(keys) if keys.keys().any(|key| key.starts_with(TOWLINE_PREFIX)) => {
                return refuse("an override cannot set keys under towline.dev/");
            }
            Value::Object(keys) if keys.values().all(Value::is_string) => {}
            Value::Null => {}
            _ => return refuse("it must be a map of strings"),
        }
    }
    Ok(())
}

/// Admission cannot check a label's value before its placeholders are filled.
fn check_labels(before: &Value, after: &Value) -> Result<(), Failure> {
    for (key, value) in after.as_object().into_iter().flatten() {
        if before[key] != *value && value.as_str().is_some_and(|value| !is_label_value(value)) {
            let why = format!("on this cluster, the value of {key} is not valid in a label");
            return Err(Failure::at("/metadata/labels", why));
        }
    }
    Ok(())
}

#[cfg(test)]
mod site_tests;
#[cfg(test)]
mod tests;
