//! The hub's certificate authority.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKey, PublicKeyData,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use time::{Duration, OffsetDateTime};
use towline_api::keys;
use towline_proto::{HUB_NAME, fingerprint};
use towline_runtime::api::{call, found};
use towline_runtime::secret;

use crate::store::post_params;

const SECRET: &str = "towline-ca";
const FORMAT: &str = "1";
const CA_LIFE: Duration = Duration::days(3650);
const AGENT_LIFE: Duration = Duration::days(365);
/// Members' clocks may be behind the hub's.
const BACKDATE: Duration = Duration::days(1);

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    pub(crate) certificate_pem: String,
}

/// What an agent's certificate says.
pub(crate) struct Credential {
    pub(crate) cluster: String,
    pub(crate) key_fingerprint: String,
    pub(crate) expiry: Timestamp,
}

pub(crate) fn system_secrets(client: &Client) -> Api<Secret> {
    Api::namespaced(client.clone(), keys::SYSTEM_NAMESPACE)
}

fn params(name: &str, life: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::now_utc() - BACKDATE;
    params.not_after = OffsetDateTime::now_utc() + life;
    params
}

impl Authority {
    pub(crate) async fn load(client: &Client) -> anyhow::Result<Option<Self>> {
        let reading = || format!("reading the CA in Secret {}/{SECRET}", keys::SYSTEM_NAMESPACE);
        let secret = found(call(system_secrets(client).get(SECRET)).await).with_context(reading)?;
        secret.as_ref().map(Self::from_secret).transpose().with_context(reading)
    }

    pub(crate) async fn load_or_create(client: &Client) -> anyhow::Result<Self> {
        if let Some(authority) = Self::load(client).await? {
            return Ok(authority);
        }
        let secret = Self::generate()?;
        call(system_secrets(client).create(&post_params(), &secret))
            .await
            .context("storing a new CA")?;
        tracing::info!("created the hub's CA");
        Self::from_secret(&secret)
    }

    fn generate() -> anyhow::Result<Secret> {
        let (key, mut params) = (KeyPair::generate()?, params("Towline hub CA", CA_LIFE));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let (certificate, key) = (params.self_signed(&key)?.pem(), key.serialize_pem());
        Ok(secret::versioned(
            SECRET,
            "kubernetes.io/tls",
            FORMAT,
            &[("tls.crt", certificate.as_bytes()), ("tls.key", key.as_bytes())],
        ))
    }

    fn from_secret(secret: &Secret) -> anyhow::Result<Self> {
        let certificate_pem = secret::text(secret, FORMAT, "tls.crt")?.to_owned();
        let certificate = CertificateDer::from_pem_slice(certificate_pem.as_bytes())
            .context("its tls.crt is not a certificate")?;
        let key = KeyPair::from_pem(secret::text(secret, FORMAT, "tls.key")?)
            .ok()
            .context("its tls.key is not a key")?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&certificate, key)?,
            certificate,
            certificate_pem,
        })
    }

    pub(crate) fn fingerprint(&self) -> String {
        fingerprint(&self.certificate)
    }

    /// Serves with a key that exists only in this process. A client certificate is optional,
    /// because joining shares the port.
    pub(crate) fn server_config(&self) -> anyhow::Result<ServerConfig> {
        let (key, mut params) = (KeyPair::generate()?, params("Towline hub", CA_LIFE));
        params.subject_alt_names = vec![rcgen::SanType::DnsName(HUB_NAME.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain =
            vec![params.signed_by(&key, &self.issuer)?.der().clone(), self.certificate.clone()];

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone())?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .allow_unauthenticated()
            .build()?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }

    /// The certificate is good only as a client's, so no agent can pose as the hub.
    pub(crate) fn sign(&self, cluster: &str, key: &PublicKey) -> Result<String, rcgen::Error> {
        let mut params = params(cluster, AGENT_LIFE);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(key, &self.issuer)?.pem())
    }
}

/// The key of a correctly signed request, and its fingerprint. All else in the request is ignored.
pub(crate) fn requested_key(request: &[u8]) -> Option<(PublicKey, String)> {
    let key = CertificateSigningRequestParams::from_der(&request.into()).ok()?.public_key;
    let fingerprint = fingerprint(&key.subject_public_key_info());
    Some((key, fingerprint))
}

impl Credential {
    /// Reads a certificate that the handshake has already verified.
    pub(crate) fn read(certificate: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
        Some(Self {
            cluster: certificate.subject().iter_common_name().next()?.as_str().ok()?.into(),
            key_fingerprint: fingerprint(certificate.public_key().raw),
            expiry: Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;

    use super::*;

    #[test]
    fn a_certificate_takes_only_the_key_from_its_request() {
        let authority = Authority::from_secret(&Authority::generate().unwrap()).unwrap();
        let mut greedy = CertificateParams::new([HUB_NAME.to_owned()]).unwrap();
        greedy.distinguished_name.push(DnType::CommonName, "west");
        let request = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap();

        let (key, key_fingerprint) = requested_key(request.der()).unwrap();
        let signed =
            CertificateDer::from_pem_slice(authority.sign("east", &key).unwrap().as_bytes())
                .unwrap();
        let credential = Credential::read(&signed).unwrap();
        assert_eq!(
            (credential.cluster.as_str(), credential.key_fingerprint),
            ("east", key_fingerprint)
        );
        let (_, parsed) = x509_parser::parse_x509_certificate(&signed).unwrap();
        assert!(parsed.subject_alternative_name().unwrap().is_none());
        assert!(!parsed.extended_key_usage().unwrap().unwrap().value.server_auth);
    }

    #[test]
    fn a_ca_in_an_unknown_format_is_refused() {
        let mut secret = Authority::generate().unwrap();
        secret.annotations_mut().insert(keys::FORMAT.into(), "2".into());
        assert!(Authority::from_secret(&secret).err().unwrap().to_string().contains(r#"is "2""#));
    }
}
