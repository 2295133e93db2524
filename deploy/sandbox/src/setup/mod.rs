//! What a new fleet needs before any of its processes starts.

pub(crate) mod command_lines;
pub(crate) mod credentials;
mod hub_settings;
mod install;
mod ports;
mod programs;
pub(crate) mod readers;
pub(crate) mod shape;
