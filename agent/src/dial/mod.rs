//! Opens a connection to the hub. Joining, the link and `doctor` all dial through here.

mod address;
mod connect;
mod fault;
mod proxy;
mod tls;

pub use self::address::Address;
pub(crate) use self::connect::{Dialler, Hub, connect_tcp, connect_tls};
pub(crate) use self::fault::{Fault, Step};
pub(crate) use self::tls::{Trust, tls_config};
