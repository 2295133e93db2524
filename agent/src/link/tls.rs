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
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use towline_proto::{HUB_NAME, fingerprint};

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
    credentials: Option<&(String, String)>,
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
        let stranger = match &self.trust {
            Trust::Fingerprint(wanted) => {
                roots.add_parsable_certificates(
                    intermediates.iter().filter(|ca| fingerprint(ca) == *wanted).cloned(),
                );
                "the hub's CA is not the one in the join token"
            }
            Trust::Authorities(authorities) => {
                roots.add_parsable_certificates(authorities.iter().cloned());
                "the hub's CA is not the one that this agent joined"
            }
        };
        let certificate = ParsedCertificate::try_from(end_entity)?;
        match verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &roots,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            Err(Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            )) => Err(Error::General(format!(
                "{stranger}: this is another hub, or a proxy that terminates TLS"
            ))),
            other => other,
        }?;
        verify_server_name(
            &certificate,
            &HUB_NAME.try_into().map_err(|_| Error::UnsupportedNameType)?,
        )?;
        Ok(ServerCertVerified::assertion())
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
}
