//! Changing a template for one cluster.

mod image;
#[cfg(feature = "internals")]
pub mod internals;
mod patch;

use std::sync::Arc;

use serde_json::{Map, Value, json};
use towline_api::keys::TOWLINE_PREFIX;
use towline_api::object::ObjectKey;
use towline_api::overrides::{
    AnyJson, FieldOverrider, ImageOverrider, MapOverrider, Operator, OverridePolicy, Overriders,
    WordsOperator, WordsOverrider,
};

use self::image::override_image;
use self::patch::patch;
use towline_api::policy::Policy;

use crate::conditions::some_of;
use crate::fleet::{Labels, Traits};
use crate::matching::override_rank;
use crate::pod;
use crate::prune::{is_pruned, prune_metadata};
use crate::schedule::filter::by_affinity;
use crate::template::{MAX_DEPTH, Template, depth};

/// The path that an overrider failed at, and why.
type Failure = (String, String);

/// The policies of one scope that select a template, in the order in which they run.
fn selecting<'a>(
    policies: &'a [Arc<OverridePolicy>],
    namespaced: bool,
    template: &Template,
    labels: &Labels,
) -> Vec<&'a OverridePolicy> {
    let of_scope = policies.iter().filter(|policy| policy.namespace().is_empty() != namespaced);
    let mut ranked: Vec<_> = of_scope
        .filter_map(|policy| Some((override_rank(policy, template, labels)?, &**policy)))
        .collect();
    ranked.sort_by_key(|(rank, policy)| (*rank, policy.name()));
    ranked.into_iter().map(|(_, policy)| policy).collect()
}

/// The policies that select a template as it is, in the order in which they run.
pub(crate) fn of<'a>(
    policies: &'a [Arc<OverridePolicy>],
    template: &Template,
) -> Vec<&'a OverridePolicy> {
    [false, true]
        .into_iter()
        .flat_map(|namespaced| selecting(policies, namespaced, template, &template.labels))
        .collect()
}

/// How a policy is named in an error.
pub(crate) fn title(policy: &OverridePolicy) -> String {
    let kind =
        if policy.namespace().is_empty() { "ClusterOverridePolicy" } else { "OverridePolicy" };
    format!("{kind} {}, rule ", policy.reference())
}

/// Runs the rules that are for this cluster: those of cluster-wide policies, and then those of the
/// template's namespace. An error names the policy, the rule and the path.
pub(crate) fn apply(
    policies: &[Arc<OverridePolicy>],
    template: &Template,
    cluster: (&str, &Traits),
    object: &mut Value,
) -> Result<(), String> {
    apply_observed(policies, template, cluster, object, |_, _, _| {})
}

/// The same, showing the object after each rule that has run.
pub(crate) fn apply_observed(
    policies: &[Arc<OverridePolicy>],
    template: &Template,
    cluster: (&str, &Traits),
    object: &mut Value,
    mut observe: impl FnMut(&OverridePolicy, usize, &Value),
) -> Result<(), String> {
    let identity = |object: &Value| {
        ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
            .map(|part| object.pointer(part).cloned())
    };
    let before = identity(object);
    for namespaced in [false, true] {
        let labels =
            serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
        for policy in selecting(policies, namespaced, template, &labels) {
            if policy.spec.unreadable {
                return Err(format!(
                    "{}0: the hub cannot read this policy; apply it again",
                    title(policy)
                ));
            }
            for (index, (target, overriders)) in policy.spec.rules().enumerate() {
                if target.is_some_and(|target| by_affinity(target, cluster.0, cluster.1).is_some())
                {
                    continue;
                }
                let outcome = run(template.key(), overriders, object).and_then(|()| {
                    match identity(object) == before {
                        true => check_marks(object),
                        false => Err((
                            "/".into(),
                            "an override cannot change apiVersion, kind, namespace or name".into(),
                        )),
                    }
                });
                outcome.map_err(|(path, why)| {
                    format!("{}{index}, path {path}: {why}", title(policy))
                })?;
                observe(policy, index, object);
            }
        }
    }
    prune_metadata(object);
    Ok(())
}

fn check_marks(object: &Value) -> Result<(), Failure> {
    for map in ["labels", "annotations"] {
        let refuse = |why: &str| Err((format!("/metadata/{map}"), why.into()));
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

fn run(key: &ObjectKey, overriders: &Overriders, object: &mut Value) -> Result<(), Failure> {
    // Karmada's own keys are in both maps by now, so its users' patches count on them.
    for map in ["labels", "annotations"] {
        if object["metadata"][map].is_null() {
            object["metadata"][map] = json!({});
        }
    }
    // So are a Job's generated labels.
    if let Some(Value::Object(pod)) =
        object.pointer_mut("/spec/template/metadata").filter(|_| key.is("batch", "Job"))
    {
        pod.entry("labels").or_insert(json!({}));
    }
    overriders.image_overrider.iter().try_for_each(|overrider| images(key, overrider, object))?;
    overriders
        .command_overrider
        .iter()
        .for_each(|overrider| words(key, "command", overrider, object));
    overriders.args_overrider.iter().for_each(|overrider| words(key, "args", overrider, object));
    overriders
        .labels_overrider
        .iter()
        .for_each(|overrider| keys(overrider, &mut object["metadata"]["labels"]));
    overriders
        .annotations_overrider
        .iter()
        .for_each(|overrider| keys(overrider, &mut object["metadata"]["annotations"]));
    overriders.field_overrider.iter().try_for_each(|overrider| embedded(overrider, object))?;
    for step in &overriders.plaintext {
        let outcome = match patch_with(object, &step.path, step.operator, step.value.as_ref()) {
            // The user sees this field on the hub, and cannot know that it is not sent.
            Err(_) if step.operator == Operator::Remove && is_pruned(key, &step.path) => Ok(()),
            Err(_) if is_pruned(key, &step.path) => {
                patch_with(object, &step.path, Operator::Add, step.value.as_ref())
            }
            outcome => outcome,
        };
        outcome.map_err(|why| (step.path.clone(), why.into()))?;
    }
    Ok(())
}

fn patch_with(
    document: &mut Value,
    pointer: &str,
    operator: Operator,
    value: Option<&AnyJson>,
) -> Result<(), &'static str> {
    const TOO_DEEP: &str = "the result is nested too deeply";
    let value = value.map_or(Some(Value::Null), AnyJson::to_value);
    let value = value
        .filter(|value| depth(value) + pointer.matches('/').count() <= MAX_DEPTH)
        .ok_or(TOO_DEEP)?;
    patch(document, pointer, operator, value)
}

fn containers<'a>(
    key: &ObjectKey,
    object: &'a mut Value,
) -> impl Iterator<Item = &'a mut Map<String, Value>> {
    let pod = pod::spec_pointer(key)
        .filter(|_| key.kind != "CronJob")
        .and_then(|pointer| object.pointer_mut(pointer));
    pod.and_then(|pod| pod.get_mut("containers")?.as_array_mut())
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
}

fn text_at<'a>(object: &'a mut Value, pointer: &str) -> Result<&'a mut String, Failure> {
    match object.pointer_mut(pointer) {
        Some(Value::String(text)) => Ok(text),
        _ => Err((pointer.into(), "there is no string at this path".into())),
    }
}

fn images(key: &ObjectKey, overrider: &ImageOverrider, object: &mut Value) -> Result<(), Failure> {
    let change = |image: &mut String| *image = override_image(image, overrider);
    match &overrider.predicate {
        Some(predicate) => change(text_at(object, &predicate.path)?),
        None => containers(key, object).for_each(|container| {
            if let Some(Value::String(image)) = container.get_mut("image") {
                change(image);
            }
        }),
    }
    Ok(())
}

fn words(key: &ObjectKey, field: &str, overrider: &WordsOverrider, object: &mut Value) {
    let named = containers(key, object).filter(|container| {
        container.get("name").is_some_and(|name| *name == *overrider.container_name)
    });
    for container in named {
        let mut words =
            container.remove(field).and_then(|words| words.as_array().cloned()).unwrap_or_default();
        match overrider.operator {
            WordsOperator::Add => {
                words.extend(overrider.value.iter().map(|word| word.as_str().into()))
            }
            WordsOperator::Remove => {
                words.retain(|word| !overrider.value.iter().any(|removed| word == removed))
            }
        }
        if !words.is_empty() {
            container.insert(field.into(), words.into());
        }
    }
}

fn keys(overrider: &MapOverrider, map: &mut Value) {
    let Some(map) = map.as_object_mut() else { return };
    for (key, value) in &overrider.value {
        match overrider.operator {
            Operator::Remove => drop(map.remove(key)),
            Operator::Replace if !map.contains_key(key) => {}
            Operator::Add | Operator::Replace => {
                drop(map.insert(key.clone(), value.as_str().into()))
            }
        }
    }
}

fn embedded(overrider: &FieldOverrider, object: &mut Value) -> Result<(), Failure> {
    let (text, is_json) = (text_at(object, &overrider.field_path)?, !overrider.json.is_empty());
    let failure = |why: String| (overrider.field_path.clone(), why);
    // A parser's own message would quote the text.
    let parsed = if is_json {
        serde_json::from_str(text).ok()
    } else {
        serde_saphyr::from_str_with_options(
            text,
            serde_saphyr::options! { legacy_octal_numbers: true },
        )
        .ok()
    };
    let mut document: Value = parsed.ok_or_else(|| {
        failure(format!("the string is not one {} document", if is_json { "JSON" } else { "YAML" }))
    })?;
    for step in overrider.json.iter().chain(&overrider.yaml) {
        patch_with(&mut document, &step.sub_path, step.operator, step.value.as_ref())
            .map_err(|why| failure(format!("subPath {}: {why}", step.sub_path)))?;
    }
    *text = match is_json {
        true => document.to_string(),
        false => serde_saphyr::to_string(&document)
            .map_err(|_| failure("the result cannot be written as YAML".into()))?,
    };
    Ok(())
}

/// The override policies that must exist before this policy acts, and do not.
pub(crate) fn missing(overrides: &[Arc<OverridePolicy>], policy: &Policy) -> Option<String> {
    let exists = |name: &String| {
        overrides
            .iter()
            .any(|other| other.namespace() == policy.namespace() && other.name() == name)
    };
    let missing = policy.spec.dependent_overrides.iter().filter(|name| !exists(name));
    Some(some_of(missing.cloned(), ", ")).filter(|missing| !missing.is_empty())
}

#[cfg(test)]
mod tests;
