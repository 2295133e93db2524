//! Keeps a Secret's values out of reports and logs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use towline_proto::v1::Order;

pub(crate) const REDACTED: &str = "(redacted)";

/// Removes a Secret's values, the hub's and the member's, from a message. A webhook's refusal can
/// quote anything.
pub(crate) fn scrub(order: &Order, live: Option<&Value>, message: String) -> String {
    if !order.id.as_ref().is_some_and(|id| id.group.is_empty() && id.kind == "Secret")
        || message.is_empty()
    {
        return message;
    }
    let sent: Value = serde_json::from_slice(&order.manifest).unwrap_or_default();
    let values = |field: &'static str| {
        let maps =
            [&sent].into_iter().chain(live).filter_map(move |secret| secret[field].as_object());
        maps.flatten().filter_map(|(_, value)| value.as_str())
    };
    let decoded = values("data").filter_map(|encoded| STANDARD.decode(encoded).ok());
    let plain = decoded
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .chain(values("stringData").map(Into::into));

    let mut forms = Vec::new();
    for text in plain {
        let quoted = Value::from(text.as_str()).to_string();
        forms.extend([
            STANDARD.encode(&text),
            quoted[1..quoted.len() - 1].into(),
            text.trim().into(),
        ]);
    }
    forms.extend(values("data").map(Into::into));

    // Marking first keeps one value from being found inside another's replacement.
    let mut hidden = vec![false; message.len()];
    for (start, form) in forms
        .iter()
        .filter(|form| !form.is_empty())
        .flat_map(|form| message.match_indices(form.as_str()))
    {
        hidden[start..start + form.len()].fill(true);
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

#[cfg(test)]
mod tests {
    use serde_json::json;
    use towline_proto::v1::ObjectId;

    use super::*;

    #[test]
    fn a_value_is_hidden_plain_encoded_and_quoted() {
        let manifest = json!({"data": {"a": STANDARD.encode("hunter2\n"), "b": STANDARD.encode("x\"yz"), "c": ""}, "stringData": {"d": "act"}});
        let order = |kind: &str| Order {
            id: Some(ObjectId { kind: kind.into(), ..ObjectId::default() }),
            manifest: manifest.to_string().into(),
            ..Order::default()
        };
        let message = r#"no: hunter2, aHVudGVyMgo=, "x\"yz", act"#;
        assert_eq!(
            scrub(&order("Secret"), None, message.into()),
            r#"no: (redacted), (redacted), "(redacted)", (redacted)"#
        );
        assert_eq!(scrub(&order("ConfigMap"), None, message.into()), message);
    }
}
