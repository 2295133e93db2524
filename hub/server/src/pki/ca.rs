//! What an operator does with the hub's CA. Running hubs take up each change at once.

use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use super::authorities::Authorities;
use super::authority::Authority;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub fingerprint: String,
    pub name: String,
    /// It signs. The others are only accepted.
    pub current: bool,
    pub expires: Timestamp,
}

/// Where the next CA comes from.
pub enum Source {
    Generated { life: Duration },
    Supplied { certificate_pem: String, key_pem: String },
}

/// The current one first.
pub async fn list(client: &Client) -> anyhow::Result<Vec<Summary>> {
    let authorities = Authorities::require(client).await?;
    let summary = |(age, authority): (usize, &std::sync::Arc<Authority>)| Summary {
        fingerprint: authority.fingerprint.clone(),
        name: towline_proto::tidy(&authority.facts.name),
        current: age == 0,
        expires: authority.facts.expiry,
    };
    Ok(authorities.all().enumerate().map(summary).collect())
}

/// Returns the new CA's fingerprint.
pub async fn rotate(client: &Client, source: Source) -> anyhow::Result<String> {
    let new = match source {
        Source::Generated { life } => Authority::generate(life)?,
        Source::Supplied { certificate_pem, key_pem } => {
            Authority::from_pem(&certificate_pem, &key_pem)?
        }
    };
    ensure!(new.facts.expiry > Timestamp::now(), "that CA expired at {}", new.facts.expiry);
    let rotated = Authorities::require(client).await?.rotated(new)?;
    rotated.save(client).await.context("storing the new CA")?;
    Ok(rotated.current.fingerprint.clone())
}

/// Drops every CA but the current one, which must still be this one.
pub async fn retire(client: &Client, current: &str) -> anyhow::Result<()> {
    let mut authorities = Authorities::require(client).await?;
    ensure!(authorities.current.fingerprint == current, "the CA was rotated meanwhile; try again");
    authorities.earlier.clear();
    authorities.save(client).await.context("storing the CA")
}
