//! Performs the steps that `decide` returns. It chooses none of them.

mod dependents;
mod orphans;
mod pass;
mod removal;
#[cfg(test)]
mod tests;
mod writer;

pub(super) use self::pass::Pass;
