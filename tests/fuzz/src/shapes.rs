//! Inputs made from a fuzzer's bytes. They use few words, so that paths and documents meet.

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Map, Value, json};

const WORDS: [&str; 22] = [
    "a",
    "b",
    "0",
    "1",
    "-",
    "-1",
    "",
    "~",
    "a/b",
    "é",
    "name",
    "spec",
    "data",
    "metadata",
    "labels",
    "annotations",
    "template",
    "containers",
    "image",
    "stringData",
    "webhooks",
    "status",
];
const KINDS: [(&str, &str); 5] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("apps/v1", "Deployment"),
    ("batch/v1", "Job"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
];

pub(crate) fn word(bytes: &mut Unstructured) -> Result<String> {
    if bytes.ratio(1, 16)? {
        bytes.arbitrary()
    } else {
        bytes.choose(&WORDS).map(|word| (*word).into())
    }
}

pub(crate) fn several<T>(
    bytes: &mut Unstructured,
    mut one: impl FnMut(&mut Unstructured) -> Result<T>,
) -> Result<Vec<T>> {
    (0..bytes.int_in_range(0..=4)?).map(|_| one(bytes)).collect()
}

pub(crate) fn pointer(bytes: &mut Unstructured) -> Result<String> {
    if bytes.ratio(1, 16)? {
        bytes.arbitrary()
    } else {
        Ok(towline_diff::pointer::format(&several(bytes, word)?))
    }
}

pub(crate) fn value(bytes: &mut Unstructured, depth: u8) -> Result<Value> {
    Ok(match bytes.int_in_range(0..=if depth == 0 { 2 } else { 5 })? {
        0 => Value::Null,
        1 => bytes.arbitrary::<i8>()?.into(),
        2 => word(bytes)?.into(),
        3 => several(bytes, |bytes| value(bytes, depth - 1))?.into(),
        _ => fields(bytes, depth - 1)?.into(),
    })
}

fn fields(bytes: &mut Unstructured, depth: u8) -> Result<Map<String, Value>> {
    Ok(several(bytes, |bytes| Ok((word(bytes)?, value(bytes, depth)?)))?.into_iter().collect())
}

/// With an identity, and otherwise anything.
pub(crate) fn object(bytes: &mut Unstructured) -> Result<Value> {
    let (api_version, kind) = *bytes.choose(&KINDS)?;
    let mut object = Value::from(fields(bytes, 5)?);
    object["metadata"] = fields(bytes, 2)?.into();
    object["metadata"]["namespace"] = "shop".into();
    object["metadata"]["name"] = "cart".into();
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    Ok(object)
}

/// The same document with a few parts changed.
pub(crate) fn varied(bytes: &mut Unstructured, original: &Value) -> Result<Value> {
    Ok(match original {
        Value::Object(fields) => {
            let mut varied = Map::new();
            for (name, field) in fields {
                if !bytes.ratio(1, 8)? {
                    varied.insert(name.clone(), self::varied(bytes, field)?);
                }
            }
            varied.into()
        }
        _ if bytes.ratio(1, 6)? => value(bytes, 2)?,
        Value::Array(items) => {
            items.iter().map(|item| varied(bytes, item)).collect::<Result<_>>()?
        }
        plain => plain.clone(),
    })
}

/// A `managedFields` tree that owns some of the document.
pub(crate) fn owned(bytes: &mut Unstructured, document: &Value) -> Result<Value> {
    let mut tree = Map::new();
    for (name, field) in document.as_object().into_iter().flatten() {
        if bytes.arbitrary()? {
            tree.insert(format!("f:{name}"), owned(bytes, field)?);
        }
    }
    for item in document.as_array().into_iter().flatten() {
        let step = match bytes.int_in_range(0..=2)? {
            0 => format!("k:{}", json!({"name": item["name"]})),
            1 => format!("v:{item}"),
            _ => word(bytes)?,
        };
        tree.insert(step, owned(bytes, item)?);
    }
    Ok(tree.into())
}

/// All the bytes that are left.
pub(crate) fn rest<'a>(bytes: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    bytes.bytes(bytes.len())
}
