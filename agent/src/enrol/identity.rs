//! Who this agent is: a key that it makes, and a certificate that the hub signs, kept in a Secret.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use rcgen::KeyPair;
use rustls::ClientConfig;
use towline_kube::api::{ApiError, call, found};
use towline_kube::secret;
use towline_proto::tidy;
use towline_proto::v1::JoinResponse;

use crate::dial::{Trust, tls_config};
use crate::options::Options;

const SECRET: &str = "towline-agent-identity";
const SECRET_TYPE: &str = "towline.dev/agent-identity";
const FORMAT: &str = "1";

pub(crate) struct Identity {
    pub(crate) member_uid: String,
    pub(crate) cluster: String,
    pub(crate) key: KeyPair,
    secrets: Api<Secret>,
    /// Names the Secret in messages.
    place: String,
    certificate: Mutex<Option<Certificate>>,
}

#[derive(Clone)]
pub(crate) struct Certificate {
    pub(crate) tls: ClientConfig,
    pub(crate) expiry: Timestamp,
    /// The ID of the token that the agent joined with.
    pub(crate) token_id: String,
}

impl Certificate {
    fn new(granted: &JoinResponse, key: &KeyPair, token_id: &str) -> anyhow::Result<Self> {
        let pem = x509_parser::pem::parse_x509_pem(granted.certificate_pem.as_bytes()).ok();
        let expiry =
            pem.and_then(|(_, pem)| Some(pem.parse_x509().ok()?.validity().not_after.timestamp()));
        let credentials = (granted.certificate_pem.as_str(), &*key.serialize_pem());
        Ok(Self {
            tls: tls_config(Trust::from_pem(&granted.ca_pem)?, Some(credentials))?,
            expiry: Timestamp::from_second(expiry.context("the certificate is damaged")?)?,
            token_id: token_id.into(),
        })
    }
}

pub(crate) async fn member_uid(client: &Client) -> anyhow::Result<String> {
    let system = call(Api::<Namespace>::all(client.clone()).get_metadata("kube-system")).await;
    Ok(system.context("reading the kube-system namespace")?.metadata.uid.unwrap_or_default())
}

fn secret_with(key: &KeyPair) -> Secret {
    secret::versioned(SECRET, SECRET_TYPE, FORMAT, &[("tls.key", key.serialize_pem().as_bytes())])
}

fn key_in(stored: &Secret) -> anyhow::Result<KeyPair> {
    KeyPair::from_pem(secret::text(stored, FORMAT, "tls.key")?).ok().context("the key is damaged")
}

impl Identity {
    /// `None` if no key has been made yet.
    pub(crate) async fn load(client: &Client, options: &Options) -> anyhow::Result<Option<Self>> {
        let member_uid = member_uid(client).await?;
        let secrets = Api::<Secret>::namespaced(client.clone(), &options.namespace);
        let place = format!("the identity in Secret {}/{SECRET}", options.namespace);
        let reading = || format!("reading {place}");
        let Some(stored) = found(call(secrets.get(SECRET)).await).with_context(reading)? else {
            return Ok(None);
        };
        let key = key_in(&stored).with_context(reading)?;
        let field =
            |name| secret::text(&stored, FORMAT, name).map(str::to_owned).with_context(reading);

        let mut certificate = None;
        if stored.data.iter().any(|data| data.contains_key("tls.crt")) {
            let joined_as = field("cluster")?;
            ensure!(
                joined_as == options.cluster,
                "{place} has the certificate of cluster {}, not of {}; correct --cluster, or delete that Secret to join anew",
                tidy(&joined_as),
                options.cluster
            );
            let granted =
                JoinResponse { certificate_pem: field("tls.crt")?, ca_pem: field("ca.crt")? };
            let token_id = field("token-id").unwrap_or_default();
            certificate = Some(Certificate::new(&granted, &key, &token_id).with_context(reading)?);
        }
        let cluster = options.cluster.clone();
        let certificate = Mutex::new(certificate);
        Ok(Some(Self { member_uid, cluster, key, secrets, place, certificate }))
    }

    /// Makes and stores a key. That comes before joining, because a token is spent on one key, and a
    /// crash must not lose it.
    pub(crate) async fn make_key(client: &Client, options: &Options) -> anyhow::Result<()> {
        let namespace = &options.namespace;
        create_namespace(client, namespace).await.context("creating the agent's namespace")?;
        let secrets = Api::namespaced(client.clone(), namespace);
        let secret = secret_with(&KeyPair::generate()?);
        let created = call(secrets.create(&PostParams::default(), &secret)).await;
        created.map(drop).with_context(|| format!("creating Secret {namespace}/{SECRET}"))
    }

    /// `None` until the agent has joined.
    pub(crate) fn certificate(&self) -> Option<Certificate> {
        self.certificate.lock().clone()
    }

    /// Stores a new certificate, and uses it from the next connection on.
    pub(crate) async fn store_certificate(
        &self,
        granted: &JoinResponse,
        token_id: &str,
    ) -> anyhow::Result<()> {
        let certificate =
            Certificate::new(granted, &self.key, token_id).context("reading the hub's answer")?;
        let storing = || format!("storing {}", self.place);
        let stored = found(call(self.secrets.get(SECRET)).await).with_context(storing)?;
        let mut secret = stored.unwrap_or_else(|| secret_with(&self.key));
        let is_ours = |stored: KeyPair| stored.public_key_raw() == self.key.public_key_raw();
        let has_our_key = key_in(&secret).is_ok_and(is_ours);
        ensure!(has_our_key, "{} now holds another key; restart the agent", self.place);
        let fields = [
            ("tls.crt", granted.certificate_pem.as_str()),
            ("ca.crt", &granted.ca_pem),
            ("cluster", &self.cluster),
            ("token-id", token_id),
        ];
        let data = secret.data.get_or_insert_default();
        data.extend(fields.map(|(key, value)| (key.into(), ByteString(value.into()))));
        let written = match secret.metadata.resource_version {
            Some(_) => call(self.secrets.replace(SECRET, &PostParams::default(), &secret)).await,
            None => call(self.secrets.create(&PostParams::default(), &secret)).await,
        };
        written.with_context(storing)?;
        *self.certificate.lock() = Some(certificate);
        Ok(())
    }
}

async fn create_namespace(client: &Client, name: &str) -> Result<(), ApiError> {
    let namespaces = Api::<Namespace>::all(client.clone());
    if found(call(namespaces.get_metadata(name)).await)?.is_none() {
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(name.into());
        call(namespaces.create(&PostParams::default(), &namespace)).await?;
    }
    Ok(())
}
