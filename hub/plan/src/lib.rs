//! The hub's decisions, as pure functions of stored state. There is no I/O, clock or async here:
//! callers pass in what they have seen and what time it is, and carry out what comes back.
//!
//! [`placement::plan`] decides everything about one template: it binds it (`matching`, `activation`,
//! `bind`, `schedule`, `failover`), renders each cluster's Work (`render`, `overrides`, `rollout`), and orders
//! removals (`works`, `deletion`). `moving` and `handover` say whether a copy may change cluster, and
//! `proof` whether its replacement runs. `needs`, `support` and `applications` keep an application together.
//! The `*_status` modules decide what each kind of object should say about itself.
//!
//! [`view`] puts those same functions' results into words, for the command line and the console.

pub mod activation;
pub mod applications;
mod bind;
pub mod binding_status;
pub mod cluster_status;
pub mod conditions;
mod copies;
pub mod deletion;
pub mod drift;
mod failover;
pub mod fleet;
mod handover;
pub mod join;
pub mod kinds;
pub mod matching;
pub mod moving;
pub mod names;
mod needs;
mod overrides;
pub mod placement;
mod pod;
pub mod policy_status;
pub mod proof;
mod prune;
mod render;
mod replicas;
mod restored;
mod rollout;
mod schedule;
pub mod situation;
mod support;
pub mod template;
mod template_status;
pub mod view;
pub mod work_status;
mod works;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod testing;

#[cfg(feature = "internals")]
#[doc(hidden)]
pub use overrides::internals;
