//! Which clusters get a template, and how many replicas each.
//!
//! [`scheduler`] filters the clusters, spreads over them and assigns replicas. [`gate`] says whether
//! a copy may change cluster at all, and `support` sends supporting objects after their workloads.
//! `fixed_shares` keeps a Divided Job where it has begun.

pub mod assign;
pub mod candidate;
pub(crate) mod completions;
pub(crate) mod divide;
pub mod filter;
pub(crate) mod fixed_shares;
pub mod gate;
pub mod request;
pub(crate) mod scheduler;
pub mod spread;
pub(crate) mod subject;
pub(crate) mod support;

#[cfg(test)]
mod tests;
