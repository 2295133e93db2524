//! Recognises the API server's refusals of a write that another kind of write can get past.

use towline_kube::api::ApiError;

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

/// The fields that made the server find an object invalid.
pub(super) fn invalid_fields(error: &ApiError) -> Vec<&str> {
    match error {
        ApiError::Refused(status) if status.code == 422 => {
            let causes = status.details.iter().flat_map(|details| &details.causes);
            causes.map(|cause| cause.field.as_str()).collect()
        }
        _ => Vec::new(),
    }
}
