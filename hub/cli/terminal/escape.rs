//! Escapes text for a terminal, for JSON that goes to one, and for a shell.

use std::fmt::Display;

/// Whether a terminal would act on the character, or it would reorder the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn escape_text(text: impl Display) -> String {
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        match c {
            '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            _ if c.is_ascii_control() => escaped += &format!("\\x{:02x}", u32::from(c)),
            _ if is_unsafe(c) => escaped.extend(c.escape_unicode()),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A log keeps its tabs, and loses the carriage return of a Windows line break.
pub(crate) fn escape_log(line: &str) -> String {
    let line = line.strip_suffix('\r').unwrap_or(line);
    Vec::from_iter(line.split('\t').map(escape_text)).join("\t")
}

/// JSON allows some control characters unescaped, and a terminal would act on them.
pub(crate) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && is_unsafe(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

pub(crate) fn shell_quote(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into)
}
