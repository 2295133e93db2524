//! What selects what: policies select templates, and placements select clusters.

pub mod clusters;
pub mod exclusions;
pub mod labels;
pub mod limits;
pub mod overrides;
pub mod policies;
pub mod reserved;
#[cfg(test)]
mod tests;
