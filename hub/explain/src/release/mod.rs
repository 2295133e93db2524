//! A policy's releases: how each stands, how two differ, and what a user may ask of the latest.

mod comparison;
mod history;
mod requests;
mod staging;
mod view;

pub use self::comparison::{
    Comparison, Manifests, ObjectComparison, OverrideComparison, compare, manifests_to_compare,
};
pub use self::history::History;
pub use self::requests::{Request, approval_name, edit, stage_to_approve};
pub(crate) use self::staging::stage_name;
pub use self::staging::{ClusterStage, Staging};
pub(crate) use self::view::gates;
pub use self::view::{ReleaseView, StageView};

#[cfg(test)]
pub(crate) mod tests;
