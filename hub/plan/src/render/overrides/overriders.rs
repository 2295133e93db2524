//! Karmada's overriders, in the order in which one rule runs them.

use std::convert::identity;

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use towline_api::object::ObjectKey;
use towline_api::overrides::{
    AnyJson, FieldOverrider, ImageOverrider, MapOverrider, Operator, Overriders, WordsOperator,
    WordsOverrider,
};

use super::image::override_image_for;
use super::patch::patch;
use super::site::Site;
use super::spelling::Masked;
use crate::model::{MAX_DEPTH, depth, facts, interpreter, is_pruned};

/// What becomes of the scalars in an embedded document that no step changes.
#[derive(Clone, Copy)]
pub(crate) enum Scalars {
    AsWritten,
    /// Parsed and printed, as the first release did. It only serves to recognise the copies that it made.
    Reprinted,
}

pub(super) struct Failure {
    pub(super) path: Option<String>,
    pub(super) why: String,
}

impl Failure {
    pub(super) fn at(path: &str, why: impl Into<String>) -> Self {
        Self { path: Some(path.into()), why: why.into() }
    }

    /// For an overrider that has no path.
    fn of(overrider: &str, why: &str) -> Self {
        Self { path: None, why: format!("{overrider}: {why}") }
    }
}

pub(super) fn run_overriders(
    key: &ObjectKey,
    overriders: &Overriders,
    site: &mut Site,
    scalars: Scalars,
    object: &mut Value,
) -> Result<(), Failure> {
    // Karmada has put its own keys in both maps by now, so its users' patches count on them.
    for map in ["labels", "annotations"] {
        if object["metadata"][map].is_null() {
            object["metadata"][map] = json!({});
        }
    }
    interpreter(key).prepare_for_overrides(object);

    for overrider in &overriders.image_overrider {
        override_images(key, overrider, site, object)?;
    }
    for overrider in &overriders.command_overrider {
        override_words(key, "command", overrider, site, object)
            .map_err(|why| Failure::of("commandOverrider", &why))?;
    }
    for overrider in &overriders.args_overrider {
        override_words(key, "args", overrider, site, object)
            .map_err(|why| Failure::of("argsOverrider", &why))?;
    }
    for overrider in &overriders.labels_overrider {
        override_keys(overrider, site, &mut object["metadata"]["labels"])
            .map_err(|why| Failure::of("labelsOverrider", &why))?;
    }
    for overrider in &overriders.annotations_overrider {
        override_keys(overrider, site, &mut object["metadata"]["annotations"])
            .map_err(|why| Failure::of("annotationsOverrider", &why))?;
    }
    for overrider in &overriders.field_overrider {
        override_embedded(overrider, site, scalars, object)?;
    }
    for step in &overriders.plaintext {
        let mut value = value_at(&step.path, step.value.as_ref())
            .map_err(|why| Failure::at(&step.path, why))?;
        if step.operator != Operator::Remove {
            site.fill_json(&mut value, &mut identity)
                .map_err(|why| Failure::at(&step.path, why))?;
        }
        let outcome = match patch(object, &step.path, step.operator, value.clone()) {
            // The user sees this field on the hub, and cannot know that it is not sent.
            Err(_) if step.operator == Operator::Remove && is_pruned(key, &step.path) => Ok(()),
            Err(_) if is_pruned(key, &step.path) => patch(object, &step.path, Operator::Add, value),
            outcome => outcome,
        };
        outcome.map_err(|why| Failure::at(&step.path, why))?;
    }
    Ok(())
}

/// A step's value, if it fits at this depth.
fn value_at(pointer: &str, value: Option<&AnyJson>) -> Result<Value, &'static str> {
    let value = value.map_or(Some(Value::Null), AnyJson::to_value);
    let value = value.filter(|value| depth(value) + pointer.matches('/').count() <= MAX_DEPTH);
    value.ok_or("the result is nested too deeply")
}

fn containers<'a>(key: &ObjectKey, object: &'a mut Value) -> Vec<&'a mut Map<String, Value>> {
    let facts = facts(key);
    let (Some(pod_spec), false) = (facts.pod_spec, facts.skips_container_overrides) else {
        return Vec::new();
    };
    let list = object.pointer_mut(&format!("{pod_spec}/containers")).and_then(Value::as_array_mut);
    list.into_iter().flatten().filter_map(Value::as_object_mut).collect()
}

fn text_at<'a>(object: &'a mut Value, pointer: &str) -> Result<&'a mut String, Failure> {
    match object.pointer_mut(pointer) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(Failure::at(pointer, "there is no string at this path")),
    }
}

fn override_images(
    key: &ObjectKey,
    overrider: &ImageOverrider,
    site: &mut Site,
    object: &mut Value,
) -> Result<(), Failure> {
    if let Some(predicate) = &overrider.predicate {
        let image = text_at(object, &predicate.path)?;
        *image = override_image_for(site, image, overrider)
            .map_err(|why| Failure::at(&predicate.path, why))?;
        return Ok(());
    }
    for container in containers(key, object) {
        if let Some(Value::String(image)) = container.get_mut("image") {
            *image = override_image_for(site, image, overrider)
                .map_err(|why| Failure::of("imageOverrider", &why))?;
        }
    }
    Ok(())
}

/// Adds words to a container's `command` or `args`, or removes them.
fn override_words(
    key: &ObjectKey,
    field: &str,
    overrider: &WordsOverrider,
    site: &mut Site,
    object: &mut Value,
) -> Result<(), String> {
    for container in containers(key, object) {
        if container.get("name").is_none_or(|name| *name != *overrider.container_name) {
            continue;
        }
        let mut words = match container.remove(field) {
            Some(Value::Array(words)) => words,
            _ => Vec::new(),
        };
        let given: Vec<_> =
            overrider.value.iter().map(|word| site.fill(word)).collect::<Result<_, _>>()?;
        match overrider.operator {
            WordsOperator::Add => words.extend(given.iter().map(|word| word.as_str().into())),
            WordsOperator::Remove => words.retain(|word| !given.iter().any(|other| word == other)),
        }
        if !words.is_empty() {
            container.insert(field.into(), words.into());
        }
    }
    Ok(())
}

fn override_keys(overrider: &MapOverrider, site: &mut Site, map: &mut Value) -> Result<(), String> {
    let Some(map) = map.as_object_mut() else { return Ok(()) };
    for (key, value) in &overrider.value {
        if overrider.operator == Operator::Remove {
            map.remove(key);
        } else if overrider.operator == Operator::Add || map.contains_key(key) {
            map.insert(key.clone(), site.fill(value)?.into());
        }
    }
    Ok(())
}

/// Patches a JSON or YAML document that is held in a string.
fn override_embedded(
    overrider: &FieldOverrider,
    site: &mut Site,
    scalars: Scalars,
    object: &mut Value,
) -> Result<(), Failure> {
    let failure = |why: &str| Failure::at(&overrider.field_path, why);
    let text = text_at(object, &overrider.field_path)?;
    let is_json = !overrider.json.is_empty();
    // A parser's own message would quote the text, which may be a Secret's.
    let not_json = |_| failure("the string is not one JSON document");
    let mut masked = match scalars {
        Scalars::Reprinted => Masked::nothing(text),
        Scalars::AsWritten if is_json => {
            serde_json::from_str::<IgnoredAny>(text).map_err(not_json)?;
            Masked::json(text)
        }
        Scalars::AsWritten => Masked::yaml(text),
    };
    let mut document: Value = if is_json {
        serde_json::from_str(&masked.text).map_err(not_json)?
    } else {
        let options = serde_saphyr::options! { legacy_octal_numbers: true };
        serde_saphyr::from_str_with_options(&masked.text, options)
            .map_err(|_| failure("the string is not one YAML document"))?
    };
    for step in overrider.json.iter().chain(&overrider.yaml) {
        let path = masked.path(&document, &step.sub_path);
        let failure = |why: &str| failure(&format!("subPath {}: {why}", step.sub_path));
        let mut value = value_at(&path, step.value.as_ref()).map_err(failure)?;
        if step.operator != Operator::Remove {
            site.fill_json(&mut value, &mut |filled| masked.add_string(filled))
                .map_err(|why| failure(&why))?;
        }
        patch(&mut document, &path, step.operator, value).map_err(failure)?;
    }
    let result = if is_json {
        masked.unmask(&document.to_string(), "\"")
    } else {
        serde_saphyr::to_string(&document).ok().and_then(|printed| masked.unmask(&printed, ""))
    };
    *text = result.ok_or_else(|| failure("the result cannot be written"))?;
    Ok(())
}
