//! Trading a token for a certificate.

use std::time::Duration;

use anyhow::Context;
use kube::Client;
use rcgen::CertificateParams;
use tonic::{Code, Status};
use towline_proto::v1::JoinRequest;
use towline_proto::{Token, tidy};
use towline_runtime::api::ApiError;
use towline_runtime::retry::Retry;

use crate::Options;
use crate::identity::Identity;
use crate::link::{Dialler, Trust, tls_config};

const JOIN_DEADLINE: Duration = Duration::from_secs(40);

/// Asking again with the same token would not help.
#[derive(Debug, thiserror::Error)]
#[error("the hub refused to let this cluster join: {0}")]
pub(crate) struct Refused(String);

fn patience() -> Retry {
    Retry::new(Duration::from_millis(250), Duration::from_secs(5))
}

/// Loads the identity, or joins the hub to get one. It waits out any outage, and fails only on what
/// a person must put right.
pub(crate) async fn establish(client: &Client, options: &Options) -> anyhow::Result<Identity> {
    let mut retry = patience();
    let identity = loop {
        let loaded = async {
            let identity = Identity::load(client, options).await?;
            if identity.is_none() {
                options.token()?;
                Identity::make_key(client, options).await?;
            }
            anyhow::Ok(identity)
        };
        match loaded.await {
            Ok(Some(identity)) => break identity,
            Ok(None) => {}
            Err(error) if error.downcast_ref::<ApiError>().is_some() => {
                tracing::warn!("cannot use the member's API server; trying again: {error:#}");
                retry.wait().await;
            }
            Err(error) => return Err(error),
        }
    };
    let (mut dialler, mut retry) = (Dialler::new(options, Default::default()), patience());
    while identity.certificate().is_none() {
        match join(&dialler, &identity, &options.token()?).await {
            Ok(()) => {}
            Err(error) if error.is::<Refused>() => return Err(error),
            Err(error) => {
                tracing::warn!("cannot join the hub yet; trying again: {error:#}");
                dialler.try_another();
                retry.wait().await;
            }
        }
    }
    Ok(identity)
}

/// One attempt.
pub(crate) async fn join(
    dialler: &Dialler,
    identity: &Identity,
    token: &Token,
) -> anyhow::Result<()> {
    let request = JoinRequest {
        token: token.reveal(),
        cluster: identity.cluster.clone(),
        member_uid: identity.member_uid.clone(),
        certificate_request: CertificateParams::default()
            .serialize_request(&identity.key)?
            .der()
            .to_vec(),
        agent_version: crate::VERSION.into(),
    };
    let mut hub =
        dialler.dial(&tls_config(Trust::Fingerprint(token.ca_fingerprint.clone()), None)?).await?;
    let refusal = |status: Status| match status.code() {
        Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => {
            Refused(tidy(status.message())).into()
        }
        _ => anyhow::Error::msg(tidy(status.message())),
    };
    let answer = tokio::time::timeout(JOIN_DEADLINE, hub.join(request))
        .await
        .ok()
        .context("the hub did not answer")?;
    identity.adopt(answer.map_err(refusal)?.get_ref(), &token.id).await?;
    tracing::info!(cluster = identity.cluster, "joined the hub");
    Ok(())
}
