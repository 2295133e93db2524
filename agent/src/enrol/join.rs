//! Trading a token for a certificate.

use std::time::Duration;

use anyhow::Context;
use kube::Client;
use rcgen::CertificateParams;
use tonic::{Code, Status};
use towline_kube::api::ApiError;
use towline_kube::retry::Retry;
use towline_proto::v1::JoinRequest;
use towline_proto::{Token, tidy};

use super::identity::Identity;
use super::version::check_version;
use crate::dial::{Dialler, Trust, tls_config};
use crate::options::Options;

const JOIN_DEADLINE: Duration = Duration::from_secs(40);

/// Asking again with the same token would not help.
#[derive(Debug, thiserror::Error)]
#[error("the hub refused to let this cluster join: {0}")]
pub(crate) struct JoinRefused(String);

fn backoff() -> Retry {
    Retry::new(Duration::from_millis(250), Duration::from_secs(5))
}

/// Loads the identity, or joins the hub to get one. It waits out any outage, and fails only on what
/// a person must put right.
pub(crate) async fn load_or_join(client: &Client, options: &Options) -> anyhow::Result<Identity> {
    let identity = load_or_make_key(client, options).await?;
    let mut dialler = options.dialler(Default::default());
    let mut retry = backoff();
    while identity.certificate().is_none() {
        match join(&dialler, &identity, &options.token()?).await {
            Ok(()) => {}
            Err(error) if error.is::<JoinRefused>() => return Err(error),
            Err(error) => {
                tracing::warn!("cannot join the hub yet; trying again: {error:#}");
                dialler.try_another();
                retry.wait().await;
            }
        }
    }
    Ok(identity)
}

async fn load_or_make_key(client: &Client, options: &Options) -> anyhow::Result<Identity> {
    let mut retry = backoff();
    loop {
        let load = async {
            check_version(client).await?;
            Identity::load(client, options).await
        };
        let outcome = match load.await {
            Ok(Some(identity)) => return Ok(identity),
            Ok(None) => {
                // Without a token, a key would be of no use.
                options.token()?;
                Identity::make_key(client, options).await
            }
            Err(error) => Err(error),
        };
        match outcome {
            Err(error) if error.is::<ApiError>() => {
                tracing::warn!("cannot use the member's API server; trying again: {error:#}");
                retry.wait().await;
            }
            outcome => outcome?,
        }
    }
}

/// Asks the hub once for a certificate, and stores it.
pub(crate) async fn join(
    dialler: &Dialler,
    identity: &Identity,
    token: &Token,
) -> anyhow::Result<()> {
    let signing_request = CertificateParams::default().serialize_request(&identity.key)?;
    let request = JoinRequest {
        token: token.reveal(),
        cluster: identity.cluster.clone(),
        member_uid: identity.member_uid.clone(),
        certificate_request: signing_request.der().to_vec(),
        agent_version: env!("CARGO_PKG_VERSION").into(),
    };
    let tls = tls_config(Trust::Fingerprint(token.ca_fingerprint.clone()), None)?;
    let mut hub = dialler.dial(&tls).await?;
    let refusal = |status: Status| match status.code() {
        Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => {
            JoinRefused(tidy(status.message())).into()
        }
        _ => anyhow::Error::msg(tidy(status.message())),
    };
    let answer = tokio::time::timeout(JOIN_DEADLINE, hub.join(request)).await;
    let answer = answer.ok().context("the hub did not answer")?;
    identity.store_certificate(answer.map_err(refusal)?.get_ref(), &token.id).await?;
    tracing::info!(cluster = identity.cluster, "joined the hub");
    Ok(())
}
