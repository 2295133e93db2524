//! Compiles a user's source.
//!
//! Scripts are written for gopher-lua, which is Lua 5.1 with `goto`. The interpreter is Lua 5.2,
//! for its `goto`. That refuses an unknown escape such as `"\."`, where 5.1 drops the backslash.

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua};

use crate::error::SCRIPT_CHUNK;

/// Compiling cannot be interrupted, and for some sources its time grows with the square of this.
const MAX_SOURCE_BYTES: usize = 64 << 10;

pub(crate) fn compile(lua: &Lua, source: &str) -> mlua::Result<Function> {
    if source.len() > MAX_SOURCE_BYTES {
        let kibibytes = MAX_SOURCE_BYTES >> 10;
        return Err(mlua::Error::runtime(format!("the script is longer than {kibibytes} KiB")));
    }
    lua.load(without_unknown_escapes(source.as_bytes()))
        .set_name(format!("={SCRIPT_CHUNK}"))
        .set_mode(ChunkMode::Text)
        .into_function()
}

fn without_unknown_escapes(mut rest: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(rest.len());
    let mut open_quote = None;
    while let Some(&first) = rest.first() {
        let length = match (open_quote, rest) {
            (Some(_), [b'\\', escaped, ..]) if is_escape(*escaped) => 2,
            (Some(_), [b'\\', _, ..]) => {
                rest = &rest[1..];
                1
            }
            (Some(quote), _) if first == quote => {
                open_quote = None;
                1
            }
            (None, [b'"' | b'\'', ..]) => {
                open_quote = Some(first);
                1
            }
            (None, [b'-', b'-', comment @ ..]) => {
                let line = || memchr::memchr2(b'\n', b'\r', comment).unwrap_or(comment.len());
                2 + long_bracket_length(comment).unwrap_or_else(line)
            }
            (None, [b'[', ..]) => long_bracket_length(rest).unwrap_or(1),
            _ => 1,
        };
        output.extend_from_slice(&rest[..length]);
        rest = &rest[length..];
    }
    output
}

fn is_escape(byte: u8) -> bool {
    byte.is_ascii_digit() || b"abfnrtv\\\"'\n\r".contains(&byte)
}

/// The length of the `[==[ ... ]==]` that the text starts with, if it does.
fn long_bracket_length(text: &[u8]) -> Option<usize> {
    let inside = text.strip_prefix(b"[")?;
    let level = inside.iter().take_while(|byte| **byte == b'=').count();
    if inside.get(level) != Some(&b'[') {
        return None;
    }
    let closing = [b"]", &inside[..level], b"]"].concat();
    Some(memchr::memmem::find(text, &closing).map_or(text.len(), |at| at + closing.len()))
}
