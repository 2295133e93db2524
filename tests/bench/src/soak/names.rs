//! The names of the soak's namespace, members and hub replicas.

pub(super) const NAMESPACE: &str = "soak";
pub(super) const MEMBERS: [&str; 3] = ["member1", "member2", "member3"];
pub(super) const HUBS: [&str; 2] = ["hub", "hub2"];
