//! The hub's side of a handshake.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use rcgen::KeyPair;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use tokio_rustls::TlsAcceptor;

use super::authorities::Authorities;
use super::authority::{Facts, provider};

/// The hub's certificates, for a key that exists only in this process.
pub(crate) struct ServerTls {
    pub(crate) acceptor: TlsAcceptor,
    authorities: Arc<Authorities>,
    renewal: Timestamp,
}

impl ServerTls {
    /// Every CA vouches for the key, so that an agent which slept through a rotation finds its own.
    pub(crate) fn new(authorities: Arc<Authorities>, life: Duration) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        let mut chain = Vec::new();
        for authority in authorities.all() {
            chain.push(authority.sign_hub(&key, life)?);
            chain.push(authority.certificate.clone());
        }
        let renewal = Facts::read(&chain[0]).context("reading the hub's certificate")?.renewal;
        let verifier = HoldsItsKey(provider().signature_verification_algorithms);
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        // A resumed session would skip the certificates, which may have changed.
        config.send_tls13_tickets = 0;
        Ok(Self { acceptor: Arc::new(config).into(), authorities, renewal })
    }

    pub(crate) fn is_current(&self, authorities: &Arc<Authorities>) -> bool {
        Arc::ptr_eq(&self.authorities, authorities) && Timestamp::now() < self.renewal
    }
}

/// Asks only that a client hold the key of its certificate, if it shows one. Who signed that is for
/// [`Authorities::verify`], whose refusal can say why and what to do, as a TLS alert cannot.
#[derive(Debug)]
pub(super) struct HoldsItsKey(pub(super) WebPkiSupportedAlgorithms);

impl ClientCertVerifier for HoldsItsKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
