//! Secrets that hold Towline's own state, each marked with the version of its format.

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;

const FORMAT_ANNOTATION: &str = "towline.dev/format";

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

/// One field of a Secret that is in the given format.
pub fn bytes<'a>(secret: &'a Secret, format: &str, key: &str) -> anyhow::Result<&'a [u8]> {
    let stored = secret.annotations().get(FORMAT_ANNOTATION).map_or("", String::as_str);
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
