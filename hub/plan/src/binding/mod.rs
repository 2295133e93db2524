//! What a template's binding should say: which rules are in effect, and which clusters it has.

pub mod activation;
mod clusters;
mod first_choice;
mod handover;
pub(crate) mod rebalance;
pub(crate) mod replacements;
pub(crate) mod sealing;
pub(crate) mod spec;
mod unmet;

#[cfg(test)]
mod tests;
