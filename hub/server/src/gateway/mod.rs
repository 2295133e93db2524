//! The gRPC server that agents dial.

mod claim;
mod connection;
#[cfg(feature = "internals")]
pub mod internals;
mod join;
mod limits;
mod renewal;
mod stream;
mod wire;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use towline_proto::v1::hub_server::SERVICE_NAME;
use towline_runtime::net;

pub(crate) use self::limits::Limit;
use self::limits::{Limits, Source};
use crate::Hub;
use crate::pki::tls::Serving;

const MAX_JOINS: usize = 32;
const MAX_CLAIMS: usize = 16;

struct Gateway {
    hub: Arc<Hub>,
    limits: Limits,
    health: HealthReporter,
    joins: Semaphore,
    /// When a whole fleet reconnects, its writes must leave the API server room for the rest.
    claims: Semaphore,
    /// Makes the check that a name or member is free, and its taking, one step.
    granting: Mutex<()>,
}

/// Each agent takes a file descriptor, and the usual soft limit is 1,024.
pub(crate) fn allow_many_connections() {
    let most = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// Every connection closes when this is dropped.
pub(crate) async fn serve(hub: &Arc<Hub>) -> anyhow::Result<()> {
    let certify = |authorities| {
        Serving::new(authorities, hub.options.certificate_lifetime)
            .context("making the hub's certificate")
    };
    let mut serving = certify(hub.authorities.borrow().clone())?;
    let health = HealthReporter::new();
    health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let gateway = Arc::new(Gateway {
        hub: hub.clone(),
        limits: Limits::default(),
        health,
        joins: Semaphore::new(MAX_JOINS),
        claims: Semaphore::new(MAX_CLAIMS),
        granting: Mutex::new(()),
    });

    let listener = net::listen(hub.options.listen).await?;
    tracing::info!(address = %listener.local_addr()?, version = crate::VERSION, replica = hub.replica.id, "the hub is serving");
    hub.meters.serving.store(true, Ordering::Relaxed);
    let mut connections = JoinSet::new();
    loop {
        let (tcp, peer) = net::accept(&listener).await;
        while connections.try_join_next().is_some() {}
        let Some(place) = gateway.limits.wait_in_line(Source::of(peer.ip())) else {
            hub.meters.refused(Limit::Connections);
            continue;
        };
        let authorities = hub.authorities.borrow().clone();
        if !serving.is_current(&authorities) {
            serving = certify(authorities)?;
        }
        connections.spawn(connection::serve(
            gateway.clone(),
            serving.acceptor.clone(),
            tcp,
            peer,
            place,
        ));
    }
}

/// The cause goes to the hub's log, and not to a caller who may be a stranger.
fn unavailable(error: towline_runtime::api::ApiError) -> tonic::Status {
    tracing::warn!(%error, "cannot serve an agent");
    out_of_order()
}

fn out_of_order() -> tonic::Status {
    tonic::Status::unavailable("the hub cannot use its API server just now")
}
