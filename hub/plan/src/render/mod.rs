//! The copy that each cluster should have: its share, its overrides, and how to apply them.

pub(crate) mod copies;
mod dependencies;
mod form;
mod manifest;
pub mod overrides;
pub(crate) mod restart;
pub(crate) mod scripts;
pub(crate) mod switches;
