//! Carries out orders, one pass over one object at a time. Only `worker`, `execute/` and
//! `unbound_claim` do I/O.

mod conclude;
mod decide;
mod execute;
mod ordering;
mod reaction;
mod refusals;
mod settle;
#[cfg(test)]
mod testing;
mod unbound_claim;
mod worker;

pub(crate) use self::ordering::queue;
pub(crate) use self::worker::run_workers;
