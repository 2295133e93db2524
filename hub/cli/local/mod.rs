//! The commands that run a whole fleet on this machine.

pub(crate) mod demo;
pub(crate) mod sandbox;
