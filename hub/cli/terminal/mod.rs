//! Prints results and errors. Text from users or members is escaped, so that a terminal cannot act on it.

mod escape;
pub(crate) mod failure;
mod output;
pub(crate) mod page;
pub(crate) mod phrases;
mod progress;
pub(crate) mod release;
mod suggestion;

pub(crate) use self::escape::{escape_json, escape_log, shell_quote};
pub(crate) use self::output::{Format, Output};
pub(crate) use self::page::{say, say_escaped, warn};
pub(crate) use self::progress::{POLL, Progress};
pub(crate) use self::suggestion::{command_line, remember_flags};
