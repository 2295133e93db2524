//! Secrets that hold Towline's own state, each marked with the version of its format.

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, ResourceExt};

use crate::api::{ApiError, call, found};

const FORMAT_ANNOTATION: &str = "towline.dev/format";
/// A Secret holds at most 1 MiB.
pub const PART_BYTES: usize = 900 << 10;
/// On the first of several Secrets that hold one value: how many they are.
const PARTS_ANNOTATION: &str = "towline.dev/parts";
const MAX_PARTS: usize = 16;

pub fn versioned(name: &str, secret_type: &str, format: &str, data: &[(&str, &[u8])]) -> Secret {
    let annotations = Some([(FORMAT_ANNOTATION.into(), format.into())].into());
    let data = data.iter().map(|(key, value)| ((*key).into(), ByteString(value.to_vec())));
    Secret {
        metadata: ObjectMeta { name: Some(name.into()), annotations, ..ObjectMeta::default() },
        type_: Some(secret_type.into()),
        data: Some(data.collect()),
        ..Secret::default()
    }
}

pub fn format_of(secret: &Secret) -> &str {
    secret.annotations().get(FORMAT_ANNOTATION).map_or("", String::as_str)
}

/// One field of a Secret that is in the given format.
pub fn bytes<'a>(secret: &'a Secret, format: &str, key: &str) -> anyhow::Result<&'a [u8]> {
    let stored = format_of(secret);
    ensure!(
        stored == format,
        "its {FORMAT_ANNOTATION} annotation is {stored:?}, and this Towline reads {format:?}"
    );
    let value = secret.data.as_ref().and_then(|data| data.get(key));
    Ok(&value.with_context(|| format!("it has no {key}"))?.0)
}

pub fn text<'a>(secret: &'a Secret, format: &str, key: &str) -> anyhow::Result<&'a str> {
    str::from_utf8(bytes(secret, format, key)?).with_context(|| format!("its {key} is not text"))
}

/// A value as the Secrets `NAME`, `NAME-1` and so on, of which at most `MAX_PARTS` are read back. They
/// come in the order in which to write them, so that `NAME` exists only if all do.
pub fn in_parts(
    name: &str,
    secret_type: &str,
    format: &str,
    key: &str,
    value: &[u8],
) -> Vec<Secret> {
    let parts = value.chunks(PART_BYTES);
    let count = parts.len();
    let part = |(index, bytes)| {
        let name = if index == 0 { name.into() } else { format!("{name}-{index}") };
        let mut part = versioned(&name, secret_type, format, &[(key, bytes)]);
        if index == 0 && count > 1 {
            part.annotations_mut().insert(PARTS_ANNOTATION.into(), count.to_string());
        }
        part
    };
    parts.enumerate().rev().map(part).collect()
}

/// The names of the Secrets in which this one's value goes on.
pub fn further_parts(first: &Secret) -> Vec<String> {
    let count = first.annotations().get(PARTS_ANNOTATION).and_then(|count| count.parse().ok());
    let indexes = 1..count.unwrap_or(1).min(MAX_PARTS);
    indexes.map(|index| format!("{}-{index}", first.name_any())).collect()
}

/// This Secret, and those of its further parts that exist.
pub async fn with_further_parts(api: &Api<Secret>, first: Secret) -> Result<Vec<Secret>, ApiError> {
    let names = further_parts(&first);
    let mut parts = vec![first];
    for name in names {
        parts.extend(found(call(api.get(&name)).await)?);
    }
    Ok(parts)
}

/// The value that these parts hold together.
pub fn joined<'a>(
    parts: impl IntoIterator<Item = &'a Secret>,
    format: &str,
    key: &str,
) -> anyhow::Result<Vec<u8>> {
    let parts: Vec<_> =
        parts.into_iter().map(|part| bytes(part, format, key)).collect::<Result<_, _>>()?;
    Ok(parts.concat())
}
