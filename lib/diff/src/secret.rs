//! Keeps a Secret's values out of differences, reports and logs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

/// What is shown in place of a hidden value.
pub const REDACTED: &str = "(redacted)";

/// Whether objects of this API group and kind are Secrets.
pub fn is_secret(group: &str, kind: &str) -> bool {
    group.is_empty() && kind == "Secret"
}

/// Whether the value that `object` has at `path` must not be shown.
///
/// Of a Secret, only the type and the labels are shown. Its annotations are hidden too, because
/// tools copy its values there.
pub fn is_hidden(object: &Value, path: &[String]) -> bool {
    let steps: Vec<_> = path.iter().map(String::as_str).collect();
    let is_public = matches!(steps[..], ["type"] | ["metadata", "labels", _, ..]);
    object["apiVersion"] == "v1" && object["kind"] == "Secret" && !is_public
}

/// Replaces every value of these Secrets in `message`. A webhook's refusal can quote anything.
pub fn scrub(message: &str, secrets: &[&Value]) -> String {
    // Mark first and replace afterwards, so that no value is found inside a replacement.
    let mut hidden = vec![false; message.len()];
    for spelling in secrets.iter().flat_map(|secret| spellings(secret)) {
        for (start, found) in message.match_indices(&spelling) {
            hidden[start..start + found.len()].fill(true);
        }
    }
    let mut scrubbed = String::new();
    for (at, character) in message.char_indices() {
        if !hidden[at] {
            scrubbed.push(character);
        } else if at == 0 || !hidden[at - 1] {
            scrubbed.push_str(REDACTED);
        }
    }
    scrubbed
}

/// Each way in which a message may quote a Secret's values: in base64, JSON-escaped, and plain.
fn spellings(secret: &Value) -> Vec<String> {
    let values = |field: &str| {
        let entries = secret[field].as_object().into_iter().flatten();
        entries.filter_map(|(_, value)| value.as_str())
    };
    let mut texts: Vec<String> = values("stringData").map(Into::into).collect();
    for bytes in values("data").filter_map(|encoded| STANDARD.decode(encoded).ok()) {
        texts.push(String::from_utf8_lossy(&bytes).into());
    }
    let mut spellings: Vec<String> = values("data").map(Into::into).collect();
    for text in texts {
        let quoted = Value::from(text.as_str()).to_string();
        spellings.push(STANDARD.encode(&text));
        spellings.push(quoted[1..quoted.len() - 1].into());
        spellings.push(text.trim().into());
    }
    spellings.retain(|spelling| !spelling.is_empty());
    spellings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pointer;

    #[test]
    fn a_value_is_hidden_plain_encoded_and_quoted() {
        let data =
            json!({"a": STANDARD.encode("hunter2\n"), "b": STANDARD.encode("x\"yz"), "c": ""});
        let secret = json!({"data": data, "stringData": {"d": "act"}});
        assert_eq!(
            scrub(r#"no: hunter2, aHVudGVyMgo=, "x\"yz", act"#, &[&secret]),
            r#"no: (redacted), (redacted), "(redacted)", (redacted)"#
        );
    }

    #[test]
    fn only_the_type_and_the_labels_of_a_secret_are_shown() {
        let hidden = |api_version, path| {
            is_hidden(&json!({"apiVersion": api_version, "kind": "Secret"}), &pointer::parse(path))
        };
        for path in
            ["", "/data/a", "/stringData", "/immutable", "/metadata", "/metadata/annotations/a"]
        {
            assert!(hidden("v1", path), "{path}");
            assert!(!hidden("example.com/v1", path), "{path}");
        }
        assert!(!hidden("v1", "/type") && !hidden("v1", "/metadata/labels/app"));
    }
}
