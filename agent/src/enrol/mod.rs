//! Gets the agent its identity from the hub, and diagnoses a member that cannot connect.

mod doctor;
mod identity;
mod join;
mod version;

pub use self::doctor::doctor;
pub(crate) use self::identity::Identity;
pub(crate) use self::join::{JoinRefused, join, load_or_join};
pub use self::version::check_version;
