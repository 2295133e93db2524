//! What each kind of object should say about itself.

mod acting;
pub mod binding;
pub mod binding_write;
pub mod cluster;
mod cluster_lists;
pub mod conditions;
pub mod copy;
mod dependents;
mod doubt;
pub mod drain;
pub mod drift;
pub mod excused;
pub mod grouping;
pub mod limit;
pub mod liveness;
pub mod policy;
pub mod rule;
mod template;
pub mod template_events;
pub mod work;
