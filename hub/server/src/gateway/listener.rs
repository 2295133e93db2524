//! Accepts connections on the agents' port.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinSet;
use tonic_health::ServingStatus;
use towline_process::net;
use towline_proto::v1::hub_server::SERVICE_NAME;

use super::connection::{self, Gateway};
use super::limits::Source;
use super::wire::HUB_VERSION;
use crate::pki::ServerTls;

/// Each agent takes a file descriptor, and the usual soft limit is 1,024.
pub(crate) fn allow_many_connections() {
    let most = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// Every connection closes when this is dropped.
pub(crate) async fn serve(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let sessions = &gateway.sessions;
    let certify = |authorities| {
        ServerTls::new(authorities, sessions.options.certificate_lifetime)
            .context("making the hub's certificate")
    };
    let mut tls = certify(sessions.authorities.borrow().clone())?;
    gateway.health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;

    let listener = net::listen(sessions.options.listen).await?;
    tracing::info!(address = %listener.local_addr()?, version = HUB_VERSION, replica = sessions.replica.id, "the hub is serving");
    sessions.meters.is_serving.store(true, Ordering::Relaxed);
    let mut connections = JoinSet::new();
    loop {
        let (tcp, peer) = net::accept(&listener).await;
        while connections.try_join_next().is_some() {}
        let Some(slot) = sessions.limits.pending_slot(Source::of(peer.ip())) else { continue };
        let authorities = sessions.authorities.borrow().clone();
        if !tls.is_current(&authorities) {
            tls = certify(authorities)?;
        }
        let acceptor = tls.acceptor.clone();
        connections.spawn(connection::serve(gateway.clone(), acceptor, tcp, peer, slot));
    }
}
