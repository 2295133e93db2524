//! The service that takes a new certificate from the hub, stores it, and asks to reconnect with it.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::SetOnce;
use towline_kube::retry::Retry;
use towline_proto::v1::JoinResponse;

use super::service::{FromHub, Outbound, Service};
use crate::enrol::Identity;

pub(super) struct Renewal<'a> {
    pub(super) identity: &'a Identity,
    pub(super) granted: SetOnce<JoinResponse>,
}

impl Service for Renewal<'_> {
    fn receive(&self, message: &mut FromHub) -> anyhow::Result<()> {
        if let FromHub::Renewal(granted) = message {
            // If there is a later one, the hub offers it again in the next session.
            let _ = self.granted.set(std::mem::take(granted));
        }
        Ok(())
    }

    fn run<'a>(&'a self, _: &'a Outbound) -> BoxFuture<'a, ()> {
        Box::pin(async {
            let granted = self.granted.wait().await;
            let token_id = self.identity.certificate().map(|old| old.token_id).unwrap_or_default();
            let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(60));
            while let Err(error) = self.identity.store_certificate(granted, &token_id).await {
                tracing::warn!("cannot keep the renewed certificate; trying again: {error:#}");
                retry.wait().await;
            }
            tracing::info!("renewed the certificate; connecting with it");
        })
    }
}
