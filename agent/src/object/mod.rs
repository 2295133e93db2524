//! One Kubernetes object as the agent sees it: its id, its manifest, and its live state.

mod count;
mod id;
mod live;
mod manifest;
pub(crate) mod pull_secrets;
mod references;
mod rules;

pub(crate) use self::id::{group_and_kind, interpreter, is_crd, is_namespace, namespace_of};
pub use self::live::LiveObject;
pub(crate) use self::live::{Age, readable};
pub use self::manifest::read_manifest;
pub(crate) use self::references::{depends_on, may_refer_to};
pub(crate) use self::rules::{is_judged_by_script, kind_rules, retention_digest};

/// A field selector.
pub(crate) const UNFINISHED_PODS: &str = "status.phase!=Succeeded,status.phase!=Failed";
