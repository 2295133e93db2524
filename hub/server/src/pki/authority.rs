//! One certificate authority, and the certificates that it signs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PublicKey, PublicKeyData,
};
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use time::OffsetDateTime;
use towline_proto::{HUB_NAME, fingerprint};

use super::issuer::Issuer;

const OWN_NAME: &str = "Towline hub CA";
/// Members' clocks may be behind the hub's.
const BACKDATE: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Authority {
    issuer: Issuer,
    clients: Arc<dyn ClientCertVerifier>,
    pub(super) certificate: CertificateDer<'static>,
    pub(crate) certificate_pem: String,
    pub(super) key_pem: String,
    pub(crate) fingerprint: String,
    pub(crate) facts: Facts,
}

/// What a certificate says.
#[derive(Debug, Clone)]
pub(crate) struct Facts {
    pub(crate) name: String,
    /// The subject's public key, in DER.
    pub(crate) key: Vec<u8>,
    pub(crate) expiry: Timestamp,
    /// A third of the way through its life, so that an agent may be away for the other two.
    pub(crate) renewal: Timestamp,
    may_sign: bool,
}

impl Facts {
    pub(crate) fn read(certificate: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let validity = certificate.validity();
        let name = certificate.subject().iter_common_name().next();
        let issued = validity.not_before.timestamp().saturating_add_unsigned(BACKDATE.as_secs());
        let expiry = validity.not_after.timestamp();
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        Some(Self {
            name: name.and_then(|name| name.as_str().ok()).unwrap_or_default().into(),
            key: certificate.public_key().raw.into(),
            expiry: time(expiry),
            renewal: time(issued + (expiry - issued) / 3),
            may_sign: certificate.is_ca(),
        })
    }
}

pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    let line = |bytes| base64::engine::general_purpose::STANDARD.encode(bytes) + "\n";
    let lines: String = der.chunks(48).map(line).collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

/// How long to sleep before looking at the wall clock again, which may be set meanwhile.
pub(crate) fn time_until(moment: Timestamp) -> Duration {
    let left = moment.duration_since(Timestamp::now());
    left.clamp(SignedDuration::ZERO, SignedDuration::from_mins(10)).unsigned_abs()
}

fn params(name: &str, life: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::now_utc() - BACKDATE;
    params.not_after = OffsetDateTime::now_utc() + life;
    params
}

/// rcgen's own serial number follows from the key, which a renewal keeps.
fn numbered(mut params: CertificateParams) -> CertificateParams {
    let nanoseconds = Timestamp::now().as_nanosecond().to_be_bytes();
    params.serial_number = Some(rcgen::SerialNumber::from_slice(&nanoseconds));
    params.use_authority_key_identifier_extension = true;
    params
}

impl Authority {
    pub(crate) fn generate(life: Duration) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        let mut params =
            params(&format!("{OWN_NAME} {}", &fingerprint(key.der_bytes())[..8]), life);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self::from_pem(&params.self_signed(&key)?.pem(), &key.serialize_pem())
    }

    /// Takes the first certificate, which may be an intermediate: agents trust it, not its root.
    pub(crate) fn from_pem(certificate_pem: &str, key_pem: &str) -> anyhow::Result<Self> {
        let not_one = "the CA's certificate is not an X.509 certificate in PEM";
        let certificate =
            CertificateDer::from_pem_slice(certificate_pem.as_bytes()).ok().context(not_one)?;
        let facts = Facts::read(&certificate).context(not_one)?;
        ensure!(facts.may_sign, "the certificate is not a CA's: it lacks basicConstraints CA:TRUE");
        let no_key = "the CA's key is not an unencrypted RSA, ECDSA or Ed25519 key in PEM";
        let encoded = PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).ok().context(no_key)?;
        let key = KeyPair::try_from(&encoded).ok().context(no_key)?;
        // rcgen would write any of these under the label of the last.
        let label = match encoded {
            PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
            PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
            _ => "PRIVATE KEY",
        };
        let fits = key.subject_public_key_info() == facts.key;
        ensure!(fits, "the CA's key does not fit its certificate");

        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let authority = Self {
            key_pem: to_pem(label, encoded.secret_der()),
            issuer: Issuer::new(&certificate, key)?,
            clients: WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider())
                .build()?,
            fingerprint: fingerprint(&certificate),
            certificate_pem: to_pem("CERTIFICATE", &certificate),
            certificate,
            facts,
        };
        let key = KeyPair::generate()?;
        let trial = authority.sign("trial", &key, BACKDATE)?;
        authority.verify(&trial).context("what this CA signs does not verify")?;
        // Agents that came to trust such a CA could not be reached to be given another.
        verify_server_cert_signed_by_trust_anchor(
            &(&authority.sign_hub(&key, BACKDATE)?).try_into()?,
            &roots,
            &[],
            UnixTime::now(),
            provider().signature_verification_algorithms.all,
        )
        .with_context(|| format!("this CA may not sign for the name {HUB_NAME}"))?;
        Ok(authority)
    }

    /// Whether the hub made it, and so may replace it.
    pub(crate) fn is_own(&self) -> bool {
        self.facts.name.starts_with(OWN_NAME)
    }

    /// The certificate is good only as a client's, so no agent can pose as the hub.
    pub(crate) fn sign(
        &self,
        cluster: &str,
        key: &impl PublicKeyData,
        life: Duration,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        let mut params = numbered(params(cluster, life));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issuer.sign(&params, key)
    }

    pub(super) fn sign_hub(
        &self,
        key: &KeyPair,
        life: Duration,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        let mut params = numbered(params("Towline hub", life));
        params.subject_alt_names = vec![rcgen::SanType::DnsName(HUB_NAME.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.issuer.sign(&params, key)
    }

    pub(super) fn verify(&self, client: &CertificateDer<'_>) -> Result<(), rustls::Error> {
        self.clients.verify_client_cert(client, &[], UnixTime::now()).map(drop)
    }
}

/// The key of a correctly signed request, and its fingerprint. All else in the request is ignored.
pub(crate) fn requested_key(request: &[u8]) -> Option<(PublicKey, String)> {
    let key = CertificateSigningRequestParams::from_der(&request.into()).ok()?.public_key;
    let fingerprint = fingerprint(&key.subject_public_key_info());
    Some((key, fingerprint))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_certificate_takes_only_the_key_from_its_request() {
        let mut greedy = CertificateParams::new([HUB_NAME.to_owned()]).unwrap();
        greedy.distinguished_name.push(DnType::CommonName, "west");
        let request = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap();

        let (key, key_fingerprint) = requested_key(request.der()).unwrap();
        let signed = Authority::generate(HOUR).unwrap().sign("east", &key, 3 * HOUR).unwrap();
        let facts = Facts::read(&signed).unwrap();
        assert_eq!((facts.name.as_str(), fingerprint(&facts.key)), ("east", key_fingerprint));
        assert_eq!(facts.expiry.duration_since(facts.renewal).as_mins(), 120);
        let (_, parsed) = x509_parser::parse_x509_certificate(&signed).unwrap();
        assert!(parsed.subject_alternative_name().unwrap().is_none());
        assert!(!parsed.extended_key_usage().unwrap().unwrap().value.server_auth);
    }

    #[test]
    fn a_supplied_ca_must_be_one_and_have_its_key() {
        let [one, other] = [(); 2].map(|()| Authority::generate(HOUR).unwrap());
        let key = KeyPair::generate().unwrap();
        let leaf = to_pem("CERTIFICATE", &one.sign("east", &key, HOUR).unwrap());
        for (certificate, key, cause) in [
            (one.key_pem.as_str(), one.key_pem.as_str(), "not an X.509 certificate"),
            (&one.certificate_pem, &one.certificate_pem, "not an unencrypted"),
            (&one.certificate_pem, &other.key_pem, "does not fit"),
            (&leaf, &key.serialize_pem(), "is not a CA's"),
        ] {
            let error = Authority::from_pem(certificate, key).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
        // Agents are sent the certificate, so a key in the same file must not go with it.
        let both = format!("{}{}", one.key_pem, one.certificate_pem);
        assert_eq!(Authority::from_pem(&both, &both).unwrap().certificate_pem, one.certificate_pem);
    }

    #[test]
    fn a_supplied_ca_must_allow_the_hubs_name() {
        let limited_to = |domain: &str| {
            let (key, mut params) = (KeyPair::generate().unwrap(), params("Example", HOUR));
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.name_constraints = Some(rcgen::NameConstraints {
                permitted_subtrees: vec![rcgen::GeneralSubtree::DnsName(domain.into())],
                excluded_subtrees: Vec::new(),
            });
            let certificate = params.self_signed(&key).unwrap().pem();
            Authority::from_pem(&certificate, &key.serialize_pem()).err().map(|why| why.to_string())
        };
        assert_eq!(limited_to("towline.internal"), None);
        assert!(limited_to("example.com").unwrap().contains("may not sign for the name"));
    }

    #[test]
    fn a_key_in_any_of_openssls_forms_is_stored_so_that_it_opens() {
        for (algorithm, own_label) in [
            (&rcgen::PKCS_RSA_SHA256, Some("RSA PRIVATE KEY")),
            (&rcgen::PKCS_ECDSA_P256_SHA256, Some("EC PRIVATE KEY")),
            (&rcgen::PKCS_ED25519, None),
        ] {
            let (key, mut params) =
                (KeyPair::generate_for(algorithm).unwrap(), params("Example", HOUR));
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            let certificate = params.self_signed(&key).unwrap().pem();
            let (_, wrapped) = x509_parser::der_parser::parse_der(key.serialized_der()).unwrap();
            let bare = own_label.map(|label| to_pem(label, wrapped[2].as_slice().unwrap()));
            for pem in bare.into_iter().chain([key.serialize_pem()]) {
                let stored = Authority::from_pem(&certificate, &pem).unwrap();
                assert_eq!(stored.key_pem, pem);
                Authority::from_pem(&stored.certificate_pem, &stored.key_pem).unwrap();
            }
        }
    }
}
