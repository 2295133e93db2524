//! The planner's decisions, put into words. It is pure, like the planner, and its types are the JSON
//! of the command line and of the console.
//!
//! Each module imports only those below it: [`preview`], [`rebalance`], [`progress`], [`evidence`], [`application`],
//! [`unselected`], [`interpretation`], [`explain`], [`release`], [`differences`], [`overview`],
//! [`lines`], [`snapshot`], `titles`.

pub mod application;
pub mod differences;
pub mod evidence;
pub mod explain;
pub mod interpretation;
pub mod lines;
pub mod overview;
pub mod preview;
pub mod progress;
pub mod rebalance;
pub mod release;
pub mod snapshot;
mod titles;
pub mod unselected;

pub use towline_diff::Change;

#[cfg(test)]
mod tests;
