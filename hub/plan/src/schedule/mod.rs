//! Which clusters get a template, and how many replicas each.
//!
//! [`scheduler`] filters the clusters, spreads over them and assigns replicas. [`gate`] says whether
//! a copy may change cluster at all, and `support` sends supporting objects after their workloads.
//! `fixed_shares` keeps a Divided Job where it has begun. `spread` chooses by cluster and region,
//! `group_spread` by zone, provider and label too, and [`workload_affinity`] says which clusters
//! other workloads close to it.

pub mod assign;
pub mod candidate;
pub(crate) mod completions;
mod dimension;
pub(crate) mod divide;
pub mod filter;
pub(crate) mod fixed_shares;
pub mod gate;
pub(crate) mod group_spread;
pub mod request;
pub mod scheduler;
mod spread;
pub(crate) mod subject;
pub(crate) mod support;
pub mod workload_affinity;

#[cfg(test)]
mod tests;
