//! Watches the member, and queues each object that changes.

mod autoscalers;
mod managed;
mod orphans;
mod storage_classes;
mod unmanaged;
mod versions;

pub(crate) use self::autoscalers::{Autoscaler, Autoscalers};
pub(crate) use self::managed::ManagedWatches;
pub(crate) use self::orphans::OrphanSearch;
pub(crate) use self::storage_classes::{BindingMode, StorageClasses};
pub(crate) use self::unmanaged::UnmanagedWatches;
pub(crate) use self::versions::served_versions;
