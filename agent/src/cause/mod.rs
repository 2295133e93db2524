//! Finds out why a workload is not healthy, from its pods and their Events.
//!
//! A cause is built from fields, and from the names in messages of known shapes. No termination message, probe
//! output or runtime error is copied, because those can quote a log or a Secret. Nor is anything that changes while
//! the trouble lasts, or that differs between clusters with the same trouble.
//!
//! Only `causes` and `watch` do I/O. Each module imports only those below it:
//!
//! - `causes`: which workloads are looked into, and since when.
//! - `watch`: the watches on one namespace.
//! - `suspect`: one workload that is not healthy, and what its report says.
//! - `evidence`: what is kept of a namespace, and the worst cause for each owner in it.
//! - `pod`: what is wrong with one pod.
//! - `warning`: what a Warning Event says.
//! - `shapes`: the messages of Kubernetes that are understood.
//! - `finding`: a cause, and which of two is worse.

mod causes;
mod evidence;
mod finding;
mod pod;
mod shapes;
mod suspect;
#[cfg(test)]
mod tests;
mod warning;
mod watch;

pub(crate) use self::causes::Causes;
pub(crate) use self::suspect::Sighting;
