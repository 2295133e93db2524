//! Measures Towline from outside, on its sandbox. `docs/performance.md` has the method and the figures.

mod bare_agents;
mod commands;
mod crowd;
mod etcd;
pub mod fleet;
pub mod growth;
pub mod heavy;
pub mod idle;
mod member;
mod objects;
mod operator;
pub mod pair;
pub mod reconnects;
mod relay;
mod report;
mod rig;
mod server;
mod shop;
pub mod shops;
pub mod soak;
mod timing;
pub mod tunnel;
pub mod upgrade;
mod watch;

pub use crate::report::Report;
pub use crate::rig::Site;
