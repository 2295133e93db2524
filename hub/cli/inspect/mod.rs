//! The commands that only read the hub. `towline_explain` works out what they show.

pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod interpret;
pub(crate) mod preview;
pub(crate) mod status;
pub(crate) mod ui;
pub(crate) mod wait;
