//! Running as one of several replicas: Leases, the choice of a leader, and the hub's own time.

mod clock;
mod replica;

pub(crate) use self::clock::HubClock;
pub(crate) use self::replica::{AccessAddresses, Replica, advertised};
