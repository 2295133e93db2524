//! Makes one client, with one set of credentials.

use anyhow::{Context, anyhow, ensure};
use http::HeaderValue;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{AuthError, Body, ConfigExt, RustlsTlsError};
use kube::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tower::{BoxError, ServiceBuilder};

use crate::proxy::{Protocol, Proxy};

/// A server, and the way to it.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) config: Config,
    pub(super) proxy: Option<Proxy>,
}

impl Route {
    /// Runs any credential plugin. The client's `valid_until` is when the plugin's certificate expires.
    pub(super) async fn client(self) -> anyhow::Result<Client> {
        tokio::task::spawn_blocking(|| self.build()).await.ok().context("it was interrupted")?
    }

    fn build(self) -> anyhow::Result<Client> {
        let Self { mut config, proxy } = self;
        // kube would panic on such a token.
        let user = serde_json::to_value(&config.auth_info)?;
        let is_sendable = HeaderValue::from_str(user["token"].as_str().unwrap_or_default()).is_ok();
        ensure!(is_sendable, "the token holds a line break or another control character");

        // The built-in retries can hold one call for minutes.
        config.default_retry = false;
        config.proxy_url = proxy.as_ref().map(|proxy| proxy.url.clone());
        let uses_tls = config.cluster_url.scheme_str() == Some("https")
            || proxy.as_ref().is_some_and(|proxy| proxy.protocol == Protocol::Https);
        if config.accept_invalid_certs || !uses_tls {
            // Or kube would insist on the system's CAs, though it verifies nothing.
            config.root_cert.get_or_insert_default();
        }

        let has_own_ca = config.root_cert.is_some();
        let failed = |error| described(error, has_own_ca);
        let client = Client::try_from(config.clone()).map_err(failed)?;
        let Some((login, proxy)) = proxy.and_then(|proxy| Some((proxy.socks_login()?, proxy)))
        else {
            return Ok(client);
        };
        let logged_in = with_socks_login(&config, &proxy, login).map_err(failed)?;
        Ok(logged_in.with_valid_until(*client.valid_until()))
    }
}

/// kube's own client drops the user and the password of a SOCKS proxy.
fn with_socks_login(
    config: &Config,
    proxy: &Proxy,
    (user, password): (String, String),
) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let socks = SocksV5::new(proxy.uri().clone(), tcp).with_auth(user, password);
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(config.rustls_https_connector_with_connector(socks)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

fn described(error: kube::Error, has_own_ca: bool) -> anyhow::Error {
    match error {
        kube::Error::Auth(error) => anyhow!(without_secrets(&error)),
        kube::Error::RustlsTls(RustlsTlsError::AddRootCertificate(_)) if !has_own_ca => anyhow!(
            "the kubeconfig names no CA for this server, and this system has no CA certificates; \
             add the CA to the kubeconfig, or set SSL_CERT_FILE"
        ),
        kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_)) => {
            anyhow!("the client's certificate or key is not in PEM")
        }
        other => anyhow!(other.to_string()),
    }
}

/// kube's own text quotes what a plugin printed, which may be a token or a key.
pub(super) fn without_secrets(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            format!("the credential plugin {cmd} failed ({})", out.status)
        }
        AuthError::AuthExecParse(_) => "the credential plugin printed no ExecCredential".into(),
        other => other.to_string(),
    }
}

/// Each certificate in this PEM, in DER.
pub(super) fn certificates(pem: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
    let all: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(pem).map(|der| Some(der.ok()?.to_vec())).collect();
    all.filter(|all| !all.is_empty()).context("it is not a certificate in PEM")
}
