//! The hub's decisions, as pure functions of stored state. There is no I/O, clock or async here:
//! callers pass in what they have seen and what time it is, and carry out what comes back.
//!
//! The [`index`] builds one template's `Situation`, and [`placement::plan`] turns that into a `Plan`.
//! Each folder imports only those below it:
//!
//! | Folder | Decides |
//! |---|---|
//! | [`access`] | which AccessRequests are in force |
//! | [`join`] | whether an agent may join or connect |
//! | [`pacing`] | how long a write or a plan is put off |
//! | [`rebalancer`] | what a WorkloadRebalancer does next |
//! | [`taints`] | which taints ClusterTaintPolicies add and remove |
//! | [`index`] | what each stored change affects |
//! | [`release`] | when a policy gets its next release, and which clusters are given it |
//! | [`status`] | what each kind of object says about itself |
//! | [`placement`] | one template's whole plan, from the stages below |
//! | [`removal`] | whether a copy is kept, released or deleted |
//! | `rollout` | which revision each cluster gets now |
//! | [`render`] | each cluster's manifest, with its share and overrides |
//! | [`binding`] | which of its policy's rules are in effect, and its clusters |
//! | `failover` | moving off a cluster that failed, and back |
//! | [`schedule`] | which clusters, how many replicas, and what may move at all |
//! | [`application`] | what a workload needs beside it, and whether it is shown to run |
//! | [`select`] | what policies and affinities select |
//! | [`schedule_window`] | whether a stage's window is open |
//! | [`model`] | nothing: it has the types |

pub mod access;
pub mod application;
pub mod binding;
mod failover;
pub mod index;
pub mod join;
pub mod model;
pub mod pacing;
pub mod placement;
pub mod rebalancer;
pub mod release;
pub mod removal;
pub mod render;
mod rollout;
pub mod schedule;
pub mod schedule_window;
pub mod select;
pub mod status;
pub mod taints;

#[cfg(test)]
mod simulation;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
