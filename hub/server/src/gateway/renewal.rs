//! Keeping a connected agent's certificate current.

use std::convert::Infallible;

use jiff::Timestamp;
use rcgen::SubjectPublicKeyInfo;
use tokio::time::timeout;
use tonic::Status;
use towline_proto::v1::JoinResponse;

use crate::Hub;
use crate::pki::{Authorities, Credential, time_until};

/// Waits until the CAs, or the time, make `holds` true.
async fn until(hub: &Hub, moment: Timestamp, holds: impl Fn(&Authorities) -> bool) {
    let mut authorities = hub.authorities.subscribe();
    while Timestamp::now() < moment && !holds(&authorities.borrow_and_update()) {
        let _ = timeout(time_until(moment), authorities.changed()).await;
    }
}

/// A new certificate, once one is due. The key stays, so the Cluster need not change.
pub(super) async fn when_due(hub: &Hub, credential: &Credential) -> Result<JoinResponse, Status> {
    let facts = &credential.facts;
    until(hub, facts.renewal, |authorities| {
        authorities.current.fingerprint != credential.authority
    })
    .await;
    tracing::info!(cluster = facts.name, "renewing a certificate");
    SubjectPublicKeyInfo::from_der(&facts.key)
        .and_then(|key| {
            hub.authorities.borrow().issue(&facts.name, &key, hub.options.certificate_lifetime)
        })
        .map_err(|error| Status::internal(format!("cannot renew the certificate: {error}")))
}

/// A link must not outlast its certificate, nor the CA that signed it.
pub(super) async fn while_accepted(
    hub: &Hub,
    credential: &Credential,
) -> Result<Infallible, Status> {
    loop {
        hub.authorities.borrow().still_accepts(credential).map_err(Status::unauthenticated)?;
        until(hub, credential.facts.expiry, |authorities| {
            authorities.still_accepts(credential).is_err()
        })
        .await;
    }
}
