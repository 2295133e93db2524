//! The desired state: the hub's orders, what is known of each object, and their copy in the member.

mod baseline;
mod buckets;
mod local_store;
mod object_state;
mod orders;
mod repairs;
mod room;
pub mod store_format;

pub(crate) use self::local_store::LocalStore;
pub(crate) use self::object_state::StoredCause;
pub(crate) use self::object_state::{Comparison, ObjectState, StoredState};
pub use self::orders::{DesiredState, Task};
