//! Reads the hub for the command line and the console, with the user's own kubeconfig. Nothing here writes.
//!
//! Each module imports only those below it:
//!
//! - [`member`]: reads a member through the hub's tunnel
//! - `preview/`: dry-runs a user's files, and reads all that they affect
//! - [`watch`]: keeps the state of the clusters and bindings up to date
//! - `reader`: reads what one question needs into a snapshot
//! - `snapshot_builder`: adds each part of the hub to a snapshot
//! - `works`: finds objects' Works
//! - `releases`: a policy's releases, and their stored manifests
//! - [`files`]: parses users' files
//! - `every_kind`: lists all that `"*"` stands for
//! - `view`: reads through a namespace's view what the user may not read directly
//! - `kinds`: discovery, and reading templates of any kind
//! - `objects`: reading Towline's own kinds

mod every_kind;
pub mod files;
mod kinds;
pub mod member;
mod objects;
mod preview;
mod reader;
mod releases;
mod snapshot_builder;
mod view;
pub mod watch;
mod works;

pub use self::kinds::{Kinds, bindings_of_kind, is_any_of, key_of, with_labels};
pub use self::objects::{
    BindingEvent, api, binding, binding_kind, bindings, decode, events, get, is_forbidden,
    is_hub_running, is_transient, list, policy_kind, unless_forbidden, user_name,
};
pub use self::preview::preview;
pub use self::reader::Reader;
pub use self::releases::{history, manifests, release_kind};
pub use self::view::View;
