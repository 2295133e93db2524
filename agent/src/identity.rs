//! Who this agent is: a key that it makes, and a certificate that the hub signs, kept in a Secret.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use rcgen::{CertificateParams, KeyPair};
use tonic::Code;
use towline_proto::v1::{JoinRequest, JoinResponse};
use towline_proto::{Token, tidy};
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::retry::Retry;
use towline_runtime::secret;

use crate::Options;
use crate::link::{self, Trust};

const SECRET: &str = "towline-agent-identity";
const SECRET_TYPE: &str = "towline.dev/agent-identity";
const FORMAT: &str = "1";
const JOIN_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct Identity {
    pub(crate) member_uid: String,
    pub(crate) tls: rustls::ClientConfig,
}

fn patience() -> Retry {
    Retry::new(Duration::from_millis(250), Duration::from_secs(15))
}

/// Loads the identity, or joins the hub to get one. It waits out any outage, and fails only on what
/// a person must put right.
pub(crate) async fn establish(client: &Client, options: &Options) -> anyhow::Result<Identity> {
    let mut retry = patience();
    loop {
        match load_or_join(client, options).await {
            Err(error) if error.downcast_ref::<ApiError>().is_some() => {
                tracing::warn!("cannot use the member's API server; trying again: {error:#}");
                retry.wait().await;
            }
            outcome => return outcome,
        }
    }
}

async fn load_or_join(client: &Client, options: &Options) -> anyhow::Result<Identity> {
    let system = call(Api::<Namespace>::all(client.clone()).get_metadata("kube-system")).await;
    let member_uid =
        system.context("reading the kube-system namespace")?.metadata.uid.unwrap_or_default();
    let secrets = Api::<Secret>::namespaced(client.clone(), &options.namespace);
    let place = format!("the identity in Secret {}/{SECRET}", options.namespace);
    let token = || -> anyhow::Result<Token> {
        Ok(options
            .token
            .as_deref()
            .context("this agent has not joined a hub yet, so it needs --token or TOWLINE_TOKEN")?
            .parse()?)
    };

    let mut stored =
        match found(call(secrets.get(SECRET)).await).with_context(|| format!("reading {place}"))? {
            Some(stored) => stored,
            None => {
                token()?;
                // The key is stored before it is shown, so that a crash cannot waste the token.
                create_namespace(client, &options.namespace)
                    .await
                    .context("creating the agent's namespace")?;
                let key = KeyPair::generate()?.serialize_pem();
                let secret =
                    secret::versioned(SECRET, SECRET_TYPE, FORMAT, &[("tls.key", key.as_bytes())]);
                call(secrets.create(&PostParams::default(), &secret))
                    .await
                    .with_context(|| format!("creating {place}"))?
            }
        };
    let field = |stored: &Secret, key| {
        secret::text(stored, FORMAT, key)
            .map(str::to_owned)
            .with_context(|| format!("reading {place}"))
    };
    let key = field(&stored, "tls.key")?;

    if stored.data.as_ref().is_none_or(|data| !data.contains_key("tls.crt")) {
        let granted = join(options, &token()?, &member_uid, &key).await?;
        let fields = [
            ("tls.crt", granted.certificate_pem),
            ("ca.crt", granted.ca_pem),
            ("cluster", options.cluster.clone()),
        ];
        stored
            .data
            .get_or_insert_default()
            .extend(fields.map(|(key, value)| (key.into(), ByteString(value.into()))));
        stored = call(secrets.replace(SECRET, &PostParams::default(), &stored))
            .await
            .with_context(|| format!("storing {place}"))?;
        tracing::info!(cluster = options.cluster, "joined the hub");
    }

    let joined_as = field(&stored, "cluster")?;
    ensure!(
        joined_as == options.cluster,
        "{place} has the certificate of cluster {}, not of {}; correct --cluster, or delete that Secret to join anew",
        tidy(&joined_as),
        options.cluster
    );
    let credentials = (field(&stored, "tls.crt")?, key);
    let tls = Trust::from_pem(&field(&stored, "ca.crt")?)
        .and_then(|trust| link::tls_config(trust, Some(&credentials)));
    Ok(Identity { member_uid, tls: tls.with_context(|| format!("reading {place}"))? })
}

async fn create_namespace(client: &Client, name: &str) -> Result<(), ApiError> {
    let namespaces = Api::<Namespace>::all(client.clone());
    if found(call(namespaces.get_metadata(name)).await)?.is_none() {
        let namespace = Namespace {
            metadata: ObjectMeta { name: Some(name.into()), ..Default::default() },
            ..Default::default()
        };
        call(namespaces.create(&PostParams::default(), &namespace)).await?;
    }
    Ok(())
}

async fn join(
    options: &Options,
    token: &Token,
    member_uid: &str,
    key: &str,
) -> anyhow::Result<JoinResponse> {
    let key = KeyPair::from_pem(key).ok().context("the agent's stored key is damaged")?;
    let request = JoinRequest {
        token: token.reveal(),
        cluster: options.cluster.clone(),
        member_uid: member_uid.into(),
        certificate_request: CertificateParams::default().serialize_request(&key)?.der().to_vec(),
        agent_version: crate::VERSION.into(),
    };
    let tls = link::tls_config(Trust::Fingerprint(token.ca_fingerprint.clone()), None)?;
    let mut retry = patience();
    loop {
        let attempt =
            async { anyhow::Ok(link::dial(&options.hub, &tls).await?.join(request.clone()).await) };
        let why = match tokio::time::timeout(JOIN_DEADLINE, attempt).await {
            Ok(Ok(Ok(granted))) => return Ok(granted.into_inner()),
            Ok(Ok(Err(status))) => match status.code() {
                Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => {
                    bail!("the hub refused to let this cluster join: {}", tidy(status.message()))
                }
                _ => tidy(status.message()),
            },
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => "the hub did not answer".into(),
        };
        tracing::warn!(why, "cannot join the hub; trying again");
        retry.wait().await;
    }
}
