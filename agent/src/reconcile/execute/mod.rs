//! Performs the steps that `decide` returns. It chooses none of them.

mod dependents;
mod pass;
mod removal;
#[cfg(test)]
mod tests;
mod unmanaged_workloads;
mod writer;

pub(super) use self::pass::Pass;
