//! What differs between two manifests.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};
use towline_api::object::ObjectKey;

const MAX_VALUE_CHARS: usize = 200;

/// Strings are bare and other values JSON; an absent side is left out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// Of a Secret, only the labels and the type are shown.
pub(super) fn changes(key: &ObjectKey, from: &Value, to: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(String::new(), Some(from), Some(to), &mut |path, from, to| {
        let is_secret =
            key.is("", "Secret") && path != "/type" && !path.starts_with("/metadata/labels/");
        let show = |value| if is_secret { "(redacted)".into() } else { brief(value) };
        found.push(Change { from: from.map(show), to: to.map(show), path });
    });
    found
}

fn brief(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    match text.char_indices().nth(MAX_VALUE_CHARS) {
        Some((end, _)) => format!("{}… ({} bytes in all)", &text[..end], text.len()),
        None => text,
    }
}

fn compare(
    path: String,
    from: Option<&Value>,
    to: Option<&Value>,
    note: &mut impl FnMut(String, Option<&Value>, Option<&Value>),
) {
    match (from, to) {
        _ if from == to => {}
        (Some(Value::Object(_)) | None, Some(Value::Object(_)) | None) => {
            let names: BTreeSet<_> = [from, to]
                .into_iter()
                .flatten()
                .filter_map(Value::as_object)
                .flat_map(Map::keys)
                .collect();
            // Overrides make these maps in order to write in them, and they are dropped again if empty.
            if names.is_empty()
                && !path.ends_with("/metadata/labels")
                && !path.ends_with("/metadata/annotations")
            {
                return note(path, from, to);
            }
            for name in names {
                let [from, to] = [from, to].map(|side| side?.get(name));
                compare(
                    format!("{path}/{}", name.replace('~', "~0").replace('/', "~1")),
                    from,
                    to,
                    note,
                );
            }
        }
        (Some(Value::Array(from)), Some(Value::Array(to))) => {
            for index in 0..from.len().max(to.len()) {
                match (from.get(index), to.get(index)) {
                    (from @ Some(_), to @ Some(_)) => {
                        compare(format!("{path}/{index}"), from, to, note)
                    }
                    (from, to) => note(format!("{path}/{index}"), from, to),
                }
            }
        }
        _ => note(path, from, to),
    }
}
