//! The names of the soak's namespace, members and hub replicas.

pub(super) use crate::rig::HUBS;

pub(super) const NAMESPACE: &str = "soak";
pub(super) const MEMBERS: [&str; 3] = ["member1", "member2", "member3"];
