//! Performs the steps that `decide` returns. It chooses none of them.

mod dependents;
mod old_pods;
mod pass;
mod removal;
#[cfg(test)]
mod tests;
mod unmanaged_workloads;
mod writer;

pub(super) use self::pass::Pass;
