//! The logs of a workload's pods, on all its clusters at once.
//!
//! Each file imports only those below it:
//!
//! - `fleet`: follows each cluster that the workload is on, or comes to
//! - `cluster`: follows one cluster's pods as they come and go
//! - `container`: follows one container, across restarts and broken streams
//! - `once`: reads the logs as they are now
//! - `job`: the request, and where its output goes
//! - `gaps`: decides whether restarts have cost lines
//! - `cursor`: decides which lines of a reopened log are new
//! - `runs`: chooses a pod's containers, and says what each is doing

mod cluster;
mod container;
mod cursor;
mod fleet;
mod gaps;
mod job;
mod once;
mod runs;
#[cfg(test)]
mod tests;

pub use self::fleet::follow;
pub use self::job::{Job, Output, Request, Since, Source};
pub use self::once::read;
pub use self::runs::Containers;
