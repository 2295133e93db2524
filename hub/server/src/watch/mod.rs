//! The hub's watches. They keep the index, and each cluster's assignment, current.
//!
//! A *feed* takes one kind's watch events, and the answers to the hub's own writes, through a cache
//! that puts the two in order.
//!
//! Locks are taken in this order: `Trust`, `Feeds`, `ManifestFeed` or a `TemplateCache`, the index, `ClusterFeed`,
//! `WorkFeed`, an assignment, `Links`.

mod catch_up;
mod clusters;
mod feed;
mod manifests;
mod served_kinds;
mod shared_index;
mod template_cache;
mod templates;
mod trust;
mod works;

pub(crate) use self::catch_up::list_versions;
pub(crate) use self::clusters::ClusterFeed;
pub(crate) use self::feed::{Feeds, watch_definitions};
pub(crate) use self::manifests::{ManifestFeed, STORED_MANIFESTS};
pub(crate) use self::served_kinds::follow_served_kinds;
pub(crate) use self::shared_index::SharedIndex;
pub(crate) use self::template_cache::TemplateCache;
pub(crate) use self::templates::TemplateWatches;
pub(crate) use self::trust::Trust;
pub(crate) use self::works::WorkFeed;
