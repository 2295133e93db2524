//! The certificates on the access port: the replicas' own, and the API server's as a front proxy.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use kube::Client;
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_kube::api::{call, found};
use towline_kube::secret;

use super::authorities::system_secrets;
use super::authority::{Facts, provider};
use super::tls::HoldsItsKey;
use crate::field_manager::post_params;

const SECRET: &str = "towline-access";
const FORMAT: &str = "1";

/// One self-signed certificate, which every replica shows to the API server and to the other replicas.
/// The hub's CA does not sign it, because a supplied CA may not be allowed to sign for its name.
pub(crate) struct AccessKey {
    pub(crate) certificate: CertificateDer<'static>,
    pub(crate) certificate_pem: String,
    pub(crate) acceptor: TlsAcceptor,
    pub(crate) client: ClientConfig,
}

impl AccessKey {
    /// The API server expects the name of the APIService's Service.
    pub(crate) const NAME: &str = "towline-access.towline-system.svc";

    pub(crate) async fn load_or_create(client: &Client) -> anyhow::Result<Self> {
        let secrets = system_secrets(client);
        let load = async {
            let stored = match found(call(secrets.get(SECRET)).await)? {
                Some(stored) => stored,
                None => {
                    let (certificate, key) = generate()?;
                    let data = [("tls.crt", certificate.as_bytes()), ("tls.key", key.as_bytes())];
                    let new = secret::versioned(SECRET, "kubernetes.io/tls", FORMAT, &data);
                    match call(secrets.create(&post_params(), &new)).await {
                        // Another replica was first.
                        Err(error) if error.is_conflict() => call(secrets.get(SECRET)).await?,
                        created => created?,
                    }
                }
            };
            let field = |name| secret::text(&stored, FORMAT, name);
            Self::from_pem(field("tls.crt")?, field("tls.key")?)
        };
        load.await.with_context(|| format!("reading the Secret {SYSTEM_NAMESPACE}/{SECRET}"))
    }

    fn from_pem(certificate_pem: &str, key_pem: &str) -> anyhow::Result<Self> {
        let certificate = CertificateDer::from_pem_slice(certificate_pem.as_bytes())?;
        let key =
            PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).ok().context("it has no key")?;
        let chain = vec![certificate.clone()];
        let verifier = HoldsItsKey(provider().signature_verification_algorithms);
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_single_cert(chain.clone(), key.clone_key())?;
        server.send_tls13_tickets = 0;
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        let acceptor = Arc::new(server).into();
        Ok(Self { certificate, certificate_pem: certificate_pem.into(), acceptor, client })
    }
}

fn generate() -> anyhow::Result<(String, String)> {
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::new([AccessKey::NAME.into()])?;
    params.distinguished_name.push(DnType::CommonName, "Towline hub replica");
    Ok((params.self_signed(&key)?.pem(), key.serialize_pem()))
}

/// How to know the API server, which alone may say who a user is.
pub(crate) struct FrontProxy {
    verifier: Arc<dyn ClientCertVerifier>,
    /// If empty, any name will do, as in Kubernetes.
    names: Vec<String>,
}

impl FrontProxy {
    /// From the data of the ConfigMap in which the API server publishes its settings.
    pub(crate) fn read(settings: &BTreeMap<String, String>) -> Option<Self> {
        let bundle = settings.get("requestheader-client-ca-file")?;
        let mut roots = RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let names: Option<Vec<String>> =
            serde_json::from_str(settings.get("requestheader-allowed-names")?).ok()?;
        Some(Self { verifier: verifier.build().ok()?, names: names.unwrap_or_default() })
    }

    pub(crate) fn accepts(&self, chain: &[CertificateDer<'_>]) -> bool {
        let Some((own, others)) = chain.split_first() else { return false };
        let is_named = |facts: Facts| self.names.is_empty() || self.names.contains(&facts.name);
        self.verifier.verify_client_cert(own, others, UnixTime::now()).is_ok()
            && Facts::read(own).is_some_and(is_named)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::pki::Authority;

    #[test]
    fn the_front_proxy_needs_both_the_ca_and_an_allowed_name() {
        let life = Duration::from_secs(3600);
        let [ours, other] = [(); 2].map(|()| Authority::generate(life).unwrap());
        let key = KeyPair::generate().unwrap();
        let callers = [(&ours, "proxy"), (&ours, "mallory"), (&other, "proxy")]
            .map(|(authority, name)| [authority.sign(name, &key, life).unwrap()]);
        let accepted = |names: &str| {
            let settings = BTreeMap::from([
                ("requestheader-client-ca-file".into(), ours.certificate_pem.clone()),
                ("requestheader-allowed-names".into(), names.into()),
            ]);
            let proxy = FrontProxy::read(&settings)?;
            assert!(!proxy.accepts(&[]));
            Some(callers.each_ref().map(|chain| proxy.accepts(chain)))
        };
        assert_eq!(accepted(r#"["proxy"]"#), Some([true, false, false]));
        assert_eq!(accepted("[]"), Some([true, true, false]));
        assert_eq!(accepted("proxy"), None);
    }
}
