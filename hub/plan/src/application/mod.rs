//! Keeping an application together: what its workloads need on each cluster, and whether they have it.

pub mod groups;
pub mod needs;
pub mod proof;

#[cfg(test)]
mod tests;
