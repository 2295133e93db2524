//! What differs between two documents, as a user reads it.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::excerpt::Excerpt;
use crate::{pointer, secret};

const MAX_VALUE_BYTES: usize = 200;

/// One changed value. A side that has no value is left out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// The values that differ, with list items paired by index. Long values are cut. If either side is
/// a Secret by its `apiVersion` and `kind`, its values are redacted.
pub fn changes(before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(&[], Some(before), Some(after), &mut |path, from, to| {
        let is_hidden = secret::is_hidden(before, path) || secret::is_hidden(after, path);
        let [from, to] = excerpts([from, to], MAX_VALUE_BYTES, is_hidden);
        found.push(Change { path: pointer::format(path), from, to });
    });
    found
}

/// Two values as users see them: redacted, or else cut to `limit` bytes around their first difference.
pub fn excerpts(values: [Option<&Value>; 2], limit: usize, is_hidden: bool) -> [Option<String>; 2] {
    if is_hidden {
        return values.map(|value| value.map(|_| secret::REDACTED.into()));
    }
    let texts = values.map(|value| value.map(display));
    let excerpts = Excerpt::pair(texts.each_ref().map(Option::as_deref), limit);
    excerpts.map(|excerpt| excerpt.as_ref().map(ToString::to_string))
}

/// A string as it is, and any other value as JSON.
fn display(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn compare(
    path: &[String],
    from: Option<&Value>,
    to: Option<&Value>,
    note: &mut impl FnMut(&[String], Option<&Value>, Option<&Value>),
) {
    match (from, to) {
        _ if from == to => {}
        (Some(Value::Object(_)) | None, Some(Value::Object(_)) | None) => {
            let maps = [from, to].into_iter().flatten().filter_map(Value::as_object);
            let names: BTreeSet<_> = maps.flat_map(Map::keys).collect();
            if names.is_empty() && !is_metadata_map(path) {
                note(path, from, to);
            }
            for name in names {
                let [from, to] = [from, to].map(|side| side?.get(name));
                compare(&pointer::child(path, name), from, to, note);
            }
        }
        (Some(Value::Array(from)), Some(Value::Array(to))) => {
            for index in 0..from.len().max(to.len()) {
                let path = pointer::child(path, index);
                match (from.get(index), to.get(index)) {
                    (Some(from), Some(to)) => compare(&path, Some(from), Some(to), note),
                    (from, to) => note(&path, from, to),
                }
            }
        }
        _ => note(path, from, to),
    }
}

/// Whether `path` ends at labels or annotations. Overrides create these maps in order to write in
/// them, and an empty one is dropped again, so it is no change.
fn is_metadata_map(path: &[String]) -> bool {
    matches!(path, [.., parent, map] if parent == "metadata" && (map == "labels" || map == "annotations"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listed(before: Value, after: Value) -> Vec<String> {
        let side = |value: Option<String>| value.unwrap_or("-".into());
        let line =
            |change: Change| format!("{} {} {}", change.path, side(change.from), side(change.to));
        changes(&before, &after).into_iter().map(line).collect()
    }

    #[test]
    fn each_changed_value_is_listed_but_an_empty_map_of_labels() {
        let before = json!({"metadata": {}, "a/b": "x", "list": [1]});
        let after = json!({"metadata": {"labels": {}}, "a/b": 2, "list": [1, {"c": 3}], "map": {}});
        assert_eq!(listed(before, after), ["/a~1b x 2", r#"/list/1 - {"c":3}"#, "/map - {}"]);
    }

    #[test]
    fn a_long_value_is_cut_around_its_change_unless_it_is_a_secrets() {
        let long =
            |kind, end| json!({"apiVersion": "v1", "kind": kind, "data": "x".repeat(900) + end});
        let cut = format!("(cut; from line 1) …{}", "x".repeat(66));
        let both = |kind| listed(long(kind, "a"), long(kind, "b"));
        assert_eq!(both("ConfigMap"), [format!("/data {cut}a {cut}b")]);
        assert_eq!(both("Secret"), ["/data (redacted) (redacted)"]);
    }

    #[test]
    fn a_secrets_values_are_redacted() {
        let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "type": value, "data": {"key": value}});
        assert_eq!(
            listed(secret("a"), secret("b")),
            ["/data/key (redacted) (redacted)", "/type a b"]
        );
    }
}
