//! How the agent knows its hub: by the hub's own CA, whatever address was dialled.

use std::sync::Arc;

use anyhow::Context;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use towline_proto::{HUB_NAME, fingerprint, tidy};

const MAX_CHAIN: usize = 32;

#[derive(Debug)]
pub(crate) enum Trust {
    /// Before joining: the CA that the hub presents, if the token names it.
    Fingerprint(String),
    Authorities(Vec<CertificateDer<'static>>),
}

impl Trust {
    pub(crate) fn from_pem(pem: &str) -> anyhow::Result<Self> {
        let authorities: Vec<_> =
            CertificateDer::pem_slice_iter(pem.as_bytes()).filter_map(Result::ok).collect();
        anyhow::ensure!(!authorities.is_empty(), "it holds no CA certificate");
        Ok(Self::Authorities(authorities))
    }
}

/// `credentials` are a certificate and its key, in PEM.
pub(crate) fn tls_config(
    trust: Trust,
    credentials: Option<(&str, &str)>,
) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = HubVerifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match credentials {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            let certificate = CertificateDer::from_pem_slice(certificate.as_bytes())
                .context("the certificate is damaged")?;
            let key =
                PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("the key is damaged")?;
            builder
                .with_client_auth_cert(vec![certificate], key)
                .context("the key does not fit the certificate")?
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

/// Whoever answered is not the hub that was expected.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct UnexpectedServer {
    /// Its certificate has a hub's name, which a proxy may have copied.
    pub(super) is_hub: bool,
    message: String,
}

#[derive(Debug)]
struct HubVerifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for HubVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _dialled: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let mut roots = RootCertStore::empty();
        let expected = match &self.trust {
            Trust::Fingerprint(wanted) => {
                let named = intermediates.iter().filter(|ca| fingerprint(ca) == *wanted);
                roots.add_parsable_certificates(named.cloned());
                "the one in the join token"
            }
            Trust::Authorities(authorities) => {
                roots.add_parsable_certificates(authorities.iter().cloned());
                "the one that this agent joined"
            }
        };
        let name = HUB_NAME.try_into().map_err(|_| Error::UnsupportedNameType)?;
        let presented = ParsedCertificate::try_from(end_entity).ok();
        let presented = presented.filter(|presented| verify_server_name(presented, &name).is_ok());
        // The handshake proves the key of the first certificate. After a rotation of the CA, the one
        // that vouches for that key may be a later one.
        let key = presented.as_ref().map(ParsedCertificate::subject_public_key_info);
        let candidates = ([end_entity].into_iter().chain(intermediates).take(MAX_CHAIN))
            .filter_map(|certificate| ParsedCertificate::try_from(certificate).ok())
            .filter(|candidate| Some(candidate.subject_public_key_info()) == key);
        let all = self.algorithms.all;
        for candidate in candidates {
            match verify_server_cert_signed_by_trust_anchor(&candidate, &roots, &[], now, all) {
                Ok(()) => {
                    verify_server_name(&candidate, &name)?;
                    return Ok(ServerCertVerified::assertion());
                }
                Err(Error::InvalidCertificate(
                    untimely @ (CertificateError::ExpiredContext { .. }
                    | CertificateError::NotValidYetContext { .. }),
                )) => return Err(untimely.into()),
                Err(_) => {}
            }
        }
        let issuer = x509_parser::parse_x509_certificate(end_entity)
            .map(|(_, parsed)| parsed.issuer().to_string());
        let issuer = tidy(&issuer.unwrap_or_default());
        let is_hub = key.is_some();
        let message = if is_hub {
            format!(
                "the hub's CA is not {expected}, but {issuer:?}: this is another hub, or a proxy that terminates TLS"
            )
        } else {
            format!(
                "a proxy that terminates TLS, or another service, answered with a certificate from {issuer:?}"
            )
        };
        let server = UnexpectedServer { is_hub, message };
        Err(CertificateError::Other(OtherError(Arc::new(server))).into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, cert, dss, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, cert, dss, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose as Usage,
        IsCa, KeyPair,
    };

    use super::*;

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn only_a_server_certificate_for_the_hub_from_the_trusted_ca_passes() {
        let (ours, theirs) = (authority(), authority());
        let algorithms =
            rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
        for trust in
            [Trust::Fingerprint(fingerprint(ours.der())), Trust::from_pem(&ours.pem()).unwrap()]
        {
            let verifier = HubVerifier { trust, algorithms };
            let passes = |issuer: &CertifiedIssuer<KeyPair>, name: &str, usage| {
                let mut params = CertificateParams::new([name.to_owned()]).unwrap();
                params.extended_key_usages = vec![usage];
                let leaf = params.signed_by(&KeyPair::generate().unwrap(), issuer).unwrap();
                // Anyone can present the right CA's certificate, which is public.
                let chain = [issuer.der().clone(), ours.der().clone()];
                verifier
                    .verify_server_cert(
                        leaf.der(),
                        &chain,
                        &"any.example".try_into().unwrap(),
                        &[],
                        UnixTime::now(),
                    )
                    .is_ok()
            };
            assert!(passes(&ours, HUB_NAME, Usage::ServerAuth));
            assert!(!passes(&theirs, HUB_NAME, Usage::ServerAuth));
            assert!(!passes(&ours, "east", Usage::ServerAuth));
            assert!(!passes(&ours, HUB_NAME, Usage::ClientAuth));
        }
    }

    #[test]
    fn an_earlier_ca_counts_only_if_it_vouches_for_the_very_key_in_use() {
        let (earlier, current, key) = (authority(), authority(), KeyPair::generate().unwrap());
        let algorithms =
            rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
        let verifier = HubVerifier { trust: Trust::from_pem(&earlier.pem()).unwrap(), algorithms };
        let signed = |key: &KeyPair, issuer: &CertifiedIssuer<KeyPair>, name: &str| {
            CertificateParams::new([name.to_owned()])
                .unwrap()
                .signed_by(key, issuer)
                .unwrap()
                .der()
                .clone()
        };
        let passes = |vouched: &KeyPair, name| {
            let (first, rest) =
                (signed(&key, &current, HUB_NAME), [signed(vouched, &earlier, name)]);
            verifier
                .verify_server_cert(
                    &first,
                    &rest,
                    &"any.example".try_into().unwrap(),
                    &[],
                    UnixTime::now(),
                )
                .is_ok()
        };
        assert!(passes(&key, HUB_NAME));
        assert!(!passes(&KeyPair::generate().unwrap(), HUB_NAME));
        assert!(!passes(&key, "east"));
    }
}
