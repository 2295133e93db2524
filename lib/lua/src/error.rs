//! Failures, as one line that can be stored in a status.

use std::fmt;
use std::time::Duration;

const MAX_MESSAGE_BYTES: usize = 300;

/// What Lua calls the user's source and `library.lua` in its messages.
pub(crate) const SCRIPT_CHUNK: &str = "script";
pub(crate) const LIBRARY_CHUNK: &str = "library";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub line: Option<u32>,
    /// One bounded line, which is the same for the same failure.
    pub message: String,
    /// Set if the same call may succeed after this long.
    pub retry_after: Option<Duration>,
}

impl Error {
    /// A line number at the start of the text wins over `line`: it is where the error began.
    pub(crate) fn new(text: &str, line: Option<u32>) -> Self {
        let mut text = without_traceback(text);
        let mut line = line;
        while let Some((chunk, number, rest)) = split_position(text) {
            if chunk == SCRIPT_CHUNK {
                line = Some(number);
            }
            text = rest;
        }
        let printable = shortened(text, MAX_MESSAGE_BYTES).replace(char::is_control, " ");
        let message = match printable.trim() {
            "" => "the script raised an error with no message",
            message => message,
        };
        Self { line, message: message.into(), retry_after: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "line {line}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// An ordinary error.
    Mistake,
    /// A limit that the same input would run into again.
    Limit,
    /// The limit on CPU time, which depends on the machine too.
    CpuTime,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) error: Error,
}

impl Failure {
    pub(crate) fn new(cause: Cause, text: &str, line: Option<u32>) -> Self {
        Self { cause, error: Error::new(text, line) }
    }
}

/// The text of an error, without what mlua has put around it.
pub(crate) fn text_of(error: &mlua::Error) -> String {
    match innermost(error) {
        mlua::Error::RuntimeError(text) | mlua::Error::SyntaxError { message: text, .. } => {
            without_traceback(text).into()
        }
        other => other.to_string(),
    }
}

pub(crate) fn innermost(mut error: &mlua::Error) -> &mlua::Error {
    while let mlua::Error::CallbackError { cause, .. } | mlua::Error::BadArgument { cause, .. } =
        error
    {
        error = cause;
    }
    error
}

pub(crate) fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(max_bytes - "...".len())])
}

fn without_traceback(text: &str) -> &str {
    text.split_once("\nstack traceback:").map_or(text, |(message, _)| message)
}

/// Splits `script:12: rest`.
fn split_position(text: &str) -> Option<(&str, u32, &str)> {
    let (chunk, rest) = text.split_once(':')?;
    if chunk != SCRIPT_CHUNK && chunk != LIBRARY_CHUNK {
        return None;
    }
    let (number, rest) = rest.split_once(": ")?;
    Some((chunk, number.parse().ok()?, rest))
}
