//! What a new fleet needs before any of its processes starts.

pub(crate) mod command_lines;
pub(crate) mod credentials;
mod ports;
pub(crate) mod programs;
