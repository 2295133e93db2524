//! Keeping messages and counts within their bounds.

use std::fmt::Display;

const MAX_MESSAGE_BYTES: usize = 2048;
pub(crate) const MAX_NAMED: usize = 3;

/// Cuts a message to the length that a condition may have.
pub(crate) fn clip(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push('…');
    }
    message
}

/// Names the first few items and counts the rest, as in "a, b, c, and 7 more".
pub fn some_of(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(MAX_NAMED).map(|item| item.to_string()).collect();
    let named = named.join(separator);
    match items.count() {
        0 => named,
        rest => format!("{named}{separator}and {rest} more"),
    }
}

/// A number as a status stores it.
pub(crate) fn count(number: usize) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
