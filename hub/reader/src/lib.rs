//! Reads the hub for the command line and the console, with the user's own kubeconfig. Nothing here writes.

pub mod board;
mod dry_run;
pub mod files;
mod kinds;
pub mod live;
mod merge;
mod objects;
mod preview;
mod snapshot;

pub use self::kinds::{Kinds, key_of, with_labels};
pub use self::objects::{
    Happening, api, binding, binding_kind, bindings, decode, events, get, is_forbidden,
    is_hub_running, list,
};
pub use self::preview::preview;
pub use self::snapshot::Reader;
