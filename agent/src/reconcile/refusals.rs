//! Reads the API server's refusals of a write: which another kind of write can get past, and what to say of them.

use kube::core::response::StatusCause;
use towline_kube::api::ApiError;

/// How Kubernetes, and CRDs' rules and webhooks, say that a field keeps the value it was created with.
const IMMUTABLE: [&str; 11] = [
    "immutable",
    "cannot change",
    "cannot be changed",
    "may not change",
    "may not be changed",
    "can not be modified",
    "cannot be modified",
    "pod updates may not",
    "updates to ",
    "self == oldself",
    "oldself == self",
];
/// A refusal that is longer than this is told without the values that it quotes.
const MAX_QUOTING_BYTES: usize = 512;

/// Apply refuses a list in which two items have one key, such as a repeated variable. Other writes
/// accept it.
pub(super) fn has_repeated_keys(error: &ApiError) -> bool {
    error.code().is_some() && error.to_string().contains("duplicate entries for key")
}

/// Apply reads the object in each version that a manager is on record with, and fails if one of those
/// lacks a field that the object has.
pub(super) fn has_version_clash(error: &ApiError) -> bool {
    let text = error.to_string();
    error.code().is_some()
        && text.contains("failed to convert")
        && text.contains("field not declared in schema")
}

fn causes(error: &ApiError) -> &[StatusCause] {
    match error {
        ApiError::Refused(status) if status.code == 422 => {
            status.details.as_ref().map_or(&[], |details| &details.causes)
        }
        _ => &[],
    }
}

/// The fields that made the server find an object invalid.
pub(super) fn invalid_fields(error: &ApiError) -> Vec<&str> {
    causes(error).iter().map(|cause| cause.field.as_str()).collect()
}

/// What is wrong with a field, without its value.
fn complaint(cause: &StatusCause) -> &str {
    let message = cause.message.as_str();
    let text = match message.strip_prefix("Invalid value: ") {
        Some(rest) => after_value(rest),
        None => message.strip_prefix("Forbidden: ").unwrap_or(message),
    };
    // A diff follows on further lines. A Secret's refusal must stay whole until its values are hidden.
    if cause.field.starts_with("spec") { text.lines().next().unwrap_or(text) } else { text }
}

/// What follows the value in `VALUE: complaint`. The value is in JSON or in Go's syntax, and may hold any text.
fn after_value(text: &str) -> &str {
    let (mut depth, mut is_quoted, mut is_escaped) = (0usize, false, false);
    for (at, character) in text.char_indices() {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            ':' if depth == 0 => return text[at + 1..].trim_start(),
            _ => {}
        }
    }
    if text.contains(['"', '{']) { "the value is invalid" } else { text }
}

/// An admission policy's denial names no field, and is not to be got round.
fn is_immutable(cause: &StatusCause) -> bool {
    let complaint = complaint(cause).to_lowercase();
    let is_about_a_change = ["FieldValueInvalid", "FieldValueForbidden"].contains(&&*cause.reason);
    is_about_a_change
        && !cause.field.is_empty()
        && IMMUTABLE.iter().any(|phrase| complaint.contains(phrase))
}

pub(super) fn changes_immutable_field(error: &ApiError) -> bool {
    causes(error).iter().any(is_immutable)
}

pub(super) fn changes_only_immutable_fields(error: &ApiError) -> bool {
    changes_immutable_field(error) && causes(error).iter().all(is_immutable)
}

/// The refusal in words. Where the server's own would bury the cause, each field leads, immutable ones first.
pub(super) fn describe(error: &ApiError) -> String {
    let whole = error.to_string();
    let names_fields = causes(error).iter().any(|cause| !cause.field.is_empty());
    let is_buried =
        changes_immutable_field(error) || names_fields && whole.len() > MAX_QUOTING_BYTES;
    if !is_buried {
        return whole;
    }
    let mut causes = Vec::from_iter(causes(error));
    causes.sort_by_key(|cause| !is_immutable(cause));
    let describe_one = |cause: &StatusCause| {
        let is_whole_object = ["", "<nil>"].contains(&cause.field.as_str());
        let field = if is_whole_object { "the object" } else { &cause.field };
        match complaint(cause) {
            "field is immutable" => format!("{field} is immutable"),
            complaint if is_immutable(cause) => format!("{field} is immutable ({complaint})"),
            complaint => format!("{field}: {complaint}"),
        }
    };
    let mut parts: Vec<_> = causes.into_iter().map(describe_one).collect();
    parts.dedup();
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reconcile::testing::invalid;

    #[test]
    fn an_immutable_field_leads_and_its_value_is_left_out() {
        let template = r#"Invalid value: core.PodTemplateSpec{Name:"a: \"}", Time:time.Date(1)}: field is immutable"#;
        for (field, message, expected) in [
            ("spec.template", template, ""),
            ("type", r#"Invalid value: "Opaque": field is immutable"#, ""),
            (
                "roleRef",
                r#"Invalid value: {"Name":"x"}: cannot change roleRef"#,
                "cannot change roleRef",
            ),
            (
                "spec",
                "Forbidden: pod updates may not change fields\n- a\n+ b",
                "pod updates may not change fields",
            ),
            (
                "parameters",
                "Forbidden: updates to parameters are forbidden.",
                "updates to parameters are forbidden.",
            ),
            (
                "spec.zone",
                r#"Invalid value: "string": failed rule: self == oldSelf"#,
                "failed rule: self == oldSelf",
            ),
            ("spec.zone", "Invalid value: Value is immutable", "Value is immutable"),
        ] {
            let error = invalid(&[(field, message)]);
            let cause = if expected.is_empty() { String::new() } else { format!(" ({expected})") };
            assert_eq!(describe(&error), format!("{field} is immutable{cause}"));
            assert!(changes_only_immutable_fields(&error), "{message}");
        }
    }

    #[test]
    fn no_other_refusal_passes_for_one_of_an_immutable_field() {
        let fixed = ("spec.selector", "Invalid value: {}: field is immutable");
        let negative = ("spec.replicas", "Invalid value: -1: must be at least 0");
        let mixed = invalid(&[negative, fixed]);
        assert_eq!(
            describe(&mixed),
            "spec.selector is immutable; spec.replicas: must be at least 0"
        );
        for error in [
            mixed,
            invalid(&[]),
            invalid(&[(
                "metadata.labels",
                r#"Invalid value: "x: field is immutable": not a label"#,
            )]),
            invalid(&[("", "ValidatingAdmissionPolicy 'p' denied request: the team is immutable")]),
        ] {
            assert!(!changes_only_immutable_fields(&error), "{error}");
        }
    }

    #[test]
    fn a_long_value_does_not_push_any_cause_out_of_the_message() {
        let long = format!(r#"Invalid value: "{}": is no URL"#, "x".repeat(2000));
        assert_eq!(describe(&invalid(&[("spec.url", &long)])), "spec.url: is no URL");
        let short = invalid(&[("spec.url", r#"Invalid value: "x": is no URL"#)]);
        assert_eq!(describe(&short), short.to_string());
    }
}
