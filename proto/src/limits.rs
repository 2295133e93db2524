//! The limits on what may be sent, and the functions that keep to them.

use serde_json::Value;

/// The most entries in all the lists of one message from an agent.
pub const MAX_MESSAGE_ITEMS: usize = 1 << 16;
/// The largest message that either side accepts, also after decompression.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A sender closes a chunk once it is this large, so that heartbeats get their turn.
pub const CHUNK_BYTES: usize = 256 << 10;
/// The most objects that one agent may list in its inventory.
pub const MAX_HOLDINGS: usize = 200_000;
pub const MAX_STATUS_BYTES: usize = 32 << 10;
pub const MAX_STATUS_DEPTH: usize = 32;
pub const MAX_TEXT_BYTES: usize = 1024;
pub const MAX_DIFFERENCES: usize = 100;
/// For a finding's differences, and again for its patch.
pub const MAX_FINDING_BYTES: usize = 32 << 10;
pub const MAX_MANAGERS: usize = 8;
pub const MAX_KINDS: usize = 5000;
pub const MAX_RESOURCES: usize = 256;
pub const MAX_ORPHANS_LISTED: usize = 100;

/// Whether a status, encoded in `bytes` bytes, may be part of a report.
pub fn status_fits(status: &Value, bytes: usize) -> bool {
    status.is_object() && bytes <= MAX_STATUS_BYTES && fits_depth(status, MAX_STATUS_DEPTH)
}

fn fits_depth(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| fits_depth(item, depth - 1)),
        Value::Object(map) => depth > 0 && map.values().all(|item| fits_depth(item, depth - 1)),
        _ => true,
    }
}

/// Bounds text that comes from the other side or from an API server, and keeps it on one line.
pub fn tidy(text: &str) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text.replace(char::is_control, " ");
    }
    let end = text.floor_char_boundary(MAX_TEXT_BYTES - '…'.len_utf8());
    text[..end].replace(char::is_control, " ") + "…"
}

/// Takes items until they fill one chunk.
pub fn chunk<T: prost::Message>(items: &mut impl Iterator<Item = T>) -> Vec<T> {
    let mut chunk = Vec::new();
    let mut bytes = 0;
    while bytes < CHUNK_BYTES
        && let Some(item) = items.next()
    {
        bytes += item.encoded_len();
        chunk.push(item);
    }
    chunk
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_loses_control_characters() {
        assert_eq!(tidy("a\x1b[2J\nb"), "a [2J b");
        let long = tidy(&"é".repeat(MAX_TEXT_BYTES));
        assert!(long.len() <= MAX_TEXT_BYTES && long.ends_with("é…"));
        assert_eq!(tidy(&long), long);
    }

    #[test]
    fn a_status_must_be_a_small_shallow_object() {
        let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
        assert!(status_fits(&nested(MAX_STATUS_DEPTH), MAX_STATUS_BYTES));
        assert!(!status_fits(&nested(MAX_STATUS_DEPTH + 1), 10));
        assert!(!status_fits(&nested(1), MAX_STATUS_BYTES + 1));
        assert!(!status_fits(&json!([]), 2));
    }
}
