//! The limits on open streams. Each stream has buffers of a fixed size, so these also bound memory.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use towline_proto::tunnel::MAX_STREAMS;

/// If all have stalled, they take about a third of the chart's limit on memory.
const MAX_PER_REPLICA: usize = 512;
const MAX_PER_USER: usize = 384;
/// So that no user can shut the others out of a cluster.
const MAX_PER_USER_AND_CLUSTER: usize = MAX_STREAMS / 2;
/// Views are counted apart, so that neither they nor the tunnel can shut the other out.
const MAX_VIEWS: usize = 256;
const MAX_VIEWS_PER_NAMESPACE: usize = 96;
const MAX_VIEWS_PER_USER: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Share {
    Replica,
    User(String),
    Cluster(String),
    UserOnCluster(String, String),
    Views,
    ViewsOfNamespace(String),
    ViewsOfUser(String),
}

impl Share {
    fn limit(&self) -> usize {
        match self {
            Self::Replica => MAX_PER_REPLICA,
            Self::User(_) => MAX_PER_USER,
            Self::Cluster(_) => MAX_STREAMS,
            Self::UserOnCluster(..) => MAX_PER_USER_AND_CLUSTER,
            Self::Views => MAX_VIEWS,
            Self::ViewsOfNamespace(_) => MAX_VIEWS_PER_NAMESPACE,
            Self::ViewsOfUser(_) => MAX_VIEWS_PER_USER,
        }
    }

    fn why_full(&self) -> String {
        let who = match self {
            Self::Replica | Self::Views => "this hub replica has".into(),
            Self::User(_) | Self::ViewsOfUser(_) => "on this hub replica, you have".into(),
            Self::Cluster(cluster) => format!("cluster {cluster} has"),
            Self::UserOnCluster(_, cluster) => format!("on cluster {cluster}, you have"),
            Self::ViewsOfNamespace(namespace) => format!("the namespace {namespace} has"),
        };
        let most = self.limit();
        if matches!(self, Self::Views | Self::ViewsOfNamespace(_) | Self::ViewsOfUser(_)) {
            return format!(
                "{who} {most} open views, which is the limit; end a console or a watch"
            );
        }
        format!("{who} {most} open streams, which is the limit; end a watch, a log or a shell")
    }
}

#[derive(Default)]
pub(crate) struct Slots(Mutex<HashMap<Share, usize>>);

/// Counts one stream, until this is dropped.
pub(super) struct Slot {
    slots: Arc<Slots>,
    shares: Vec<Share>,
}

impl Slots {
    pub(crate) fn open(&self) -> usize {
        self.0.lock().get(&Share::Replica).copied().unwrap_or(0)
    }

    pub(super) fn take(self: &Arc<Self>, cluster: &str, user: &str) -> Result<Slot, String> {
        self.take_shares(vec![
            Share::UserOnCluster(user.into(), cluster.into()),
            Share::Cluster(cluster.into()),
            Share::User(user.into()),
            Share::Replica,
        ])
    }

    pub(super) fn take_view(self: &Arc<Self>, namespace: &str, user: &str) -> Result<Slot, String> {
        self.take_shares(vec![
            Share::ViewsOfUser(user.into()),
            Share::ViewsOfNamespace(namespace.into()),
            Share::Views,
        ])
    }

    fn take_shares(self: &Arc<Self>, shares: Vec<Share>) -> Result<Slot, String> {
        let mut counts = self.0.lock();
        for share in &shares {
            if counts.get(share).is_some_and(|count| *count >= share.limit()) {
                return Err(share.why_full());
            }
        }
        for share in &shares {
            *counts.entry(share.clone()).or_default() += 1;
        }
        Ok(Slot { slots: self.clone(), shares })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.slots.0.lock();
        for share in &self.shares {
            if let Some(count) = counts.remove(share).filter(|count| *count > 1) {
                counts.insert(share.clone(), count - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_user_or_namespace_takes_every_view() {
        let slots = Arc::<Slots>::default();
        let mut held = Vec::new();
        let mut fill = |namespace: &str, user: &str| loop {
            match slots.take_view(namespace, user) {
                Ok(slot) => held.push(slot),
                Err(why) => return why,
            }
        };
        assert!(fill("shop", "ada").starts_with("on this hub replica, you have 64 open views"));
        assert!(fill("shop", "bob").starts_with("the namespace shop has 96 open views"));
        fill("bank", "eve");
        fill("farm", "ian");
        assert!(fill("mill", "joe").starts_with("this hub replica has 256 open views"));
        assert!(slots.take("east", "ada").is_ok());
    }

    #[test]
    fn no_user_or_cluster_takes_every_stream() {
        let slots = Arc::<Slots>::default();
        let mut held = Vec::new();
        let mut fill = |cluster: &str, user: &str| loop {
            match slots.take(cluster, user) {
                Ok(slot) => held.push(slot),
                Err(why) => return why,
            }
        };
        assert!(fill("east", "ada").starts_with("on cluster east, you have 64 open"));
        fill("east", "bob");
        assert!(fill("east", "eve").starts_with("cluster east has 128 open"));
        let last =
            (0..9).map(|number| fill(&number.to_string(), "ada")).fold(String::new(), |_, why| why);
        assert!(last.starts_with("on this hub replica, you have 384 open"));
        fill("north", "bob");
        assert!(fill("west", "eve").starts_with("this hub replica has 512 open"));
        assert_eq!(slots.open(), held.len());
        held.clear();
        assert!(slots.0.lock().is_empty());
    }
}
