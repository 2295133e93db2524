//! The leader replaces the hub's own CA in time, and drops earlier ones that have expired.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use towline_kube::retry::Retry;

use crate::ha::Replica;
use crate::pki::{Authorities, CurrentAuthorities, time_until};
use crate::watch::ClusterFeed;

pub(crate) struct CaRotation {
    pub(crate) client: Client,
    pub(crate) replica: Arc<Replica>,
    pub(crate) clusters: Arc<ClusterFeed>,
    pub(crate) authorities: CurrentAuthorities,
}

impl CaRotation {
    pub(crate) async fn run(mut self) {
        let mut retry = Retry::new(Duration::from_secs(1), Duration::from_secs(600));
        loop {
            let authorities = self.authorities.borrow_and_update().clone();
            let now = Timestamp::now();
            if let Err(error) = self.maintain(&authorities, now).await {
                tracing::warn!("cannot update the hub's CAs; trying again: {error:#}");
                retry.wait().await;
                continue;
            }
            retry.reset();
            let expiries = authorities.earlier.iter().map(|earlier| earlier.facts.expiry);
            let next = expiries.chain(authorities.rotation_due()).filter(|due| *due > now).min();
            let wait = time_until(next.unwrap_or(Timestamp::MAX));
            let _ = tokio::time::timeout(wait, self.authorities.changed()).await;
        }
    }

    async fn maintain(&self, authorities: &Authorities, now: Timestamp) -> anyhow::Result<()> {
        let clusters = self.clusters.all();
        let in_use = clusters.iter().map(|cluster| cluster.status.certificate_authority.clone());
        if let Some(next) = authorities.maintained(now, &in_use.collect())? {
            self.replica.fenced(next.save(&self.client)).await?;
            let earlier = next.earlier.len();
            tracing::info!(ca = next.current.fingerprint, earlier, "updated the hub's CAs");
        }
        Ok(())
    }
}
