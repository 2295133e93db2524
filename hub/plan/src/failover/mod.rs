//! Moving a copy off a cluster that has failed, but only where another can take over.
//!
//! Failover changes the binding's clusters and nothing else. The old copy then leaves as it would
//! after any other move: when the clusters that take its share are Ready.

mod cause;
pub(crate) mod evict;
pub(crate) mod failback;
pub(crate) mod tasks;
mod together;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
