//! Measures Towline from outside, on its sandbox. `docs/performance.md` has the method and the figures.

mod crowd;
pub mod fleet;
pub mod growth;
mod member;
mod objects;
pub mod pair;
pub mod reconnects;
mod relay;
mod report;
mod rig;
mod server;
pub mod soak;
mod timing;
mod watch;

pub use crate::report::Report;
pub use crate::rig::Site;
