//! Keeping a connected agent's certificate current.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::SubjectPublicKeyInfo;
use tokio::time::timeout;
use tonic::Status;
use towline_proto::v1::JoinResponse;

use crate::gateway::wire;
use crate::pki::{Authorities, Credential, CurrentAuthorities, time_until};

pub(crate) struct Renewal {
    pub(crate) credential: Credential,
    pub(crate) authorities: CurrentAuthorities,
    pub(crate) lifetime: Duration,
}

impl Renewal {
    /// A new certificate, once one is due. The key stays, so the Cluster need not change.
    pub(crate) async fn when_due(&self) -> Result<JoinResponse, Status> {
        let Credential { facts, authority } = &self.credential;
        self.until(facts.renewal, |now| now.current.fingerprint != *authority).await;
        tracing::info!(cluster = facts.name, "renewing a certificate");
        SubjectPublicKeyInfo::from_der(&facts.key)
            .and_then(|key| self.authorities.borrow().issue(&facts.name, &key, self.lifetime))
            .map(wire::certificate)
            .map_err(|error| Status::internal(format!("cannot renew the certificate: {error}")))
    }

    /// A session must not outlast its certificate, nor the CA that signed it.
    pub(crate) async fn until_refused(&self) -> Status {
        let credential = &self.credential;
        loop {
            if let Err(why) = self.authorities.borrow().still_accepts(credential) {
                return Status::unauthenticated(why);
            }
            self.until(credential.facts.expiry, |now| now.still_accepts(credential).is_err()).await;
        }
    }

    /// Waits until this moment, or until the CAs make `holds` true.
    async fn until(&self, moment: Timestamp, holds: impl Fn(&Authorities) -> bool) {
        let mut authorities = self.authorities.clone();
        while Timestamp::now() < moment && !holds(&authorities.borrow_and_update()) {
            if let Ok(Err(_)) = timeout(time_until(moment), authorities.changed()).await {
                // Nothing follows the CAs any more, because the replica is stopping.
                std::future::pending::<()>().await;
            }
        }
    }
}
