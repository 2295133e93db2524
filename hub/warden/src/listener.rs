//! The port on which the API server asks. Only a caller with a certificate of its CA gets an answer.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use towline_process::net;

use crate::authorizer::Authorizer;

const MAX_CONNECTIONS: usize = 256;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// A review may hold a whole role, and the API server takes no object above 3 MiB.
const MAX_REVIEW: usize = 8 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) fn acceptor(certificate: &Path, key: &Path, ca: &Path) -> anyhow::Result<TlsAcceptor> {
    let reading = |path: &Path| format!("reading {}", path.display());
    let certificates = |path: &Path| {
        let all =
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        all.with_context(|| reading(path))
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca)?);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let private = PrivateKeyDer::from_pem_file(key).with_context(|| reading(key))?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier.build().with_context(|| reading(ca))?)
        .with_single_cert(certificates(certificate)?, private)
        .with_context(|| reading(certificate))?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

pub(crate) async fn serve(listener: TcpListener, tls: TlsAcceptor, authorizer: Arc<Authorizer>) {
    let mut connections = JoinSet::new();
    loop {
        let (tcp, peer) = net::accept(&listener).await;
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            continue;
        }
        let (handshake, authorizer) = (tls.accept(tcp), authorizer.clone());
        let connection = async move {
            let stream = TokioIo::new(timeout(HANDSHAKE_DEADLINE, handshake).await??);
            let service = service_fn(move |request| answer(authorizer.clone(), request));
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            Ok::<_, Failure>(server.serve_connection(stream, service).await?)
        };
        connections.spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%peer, %error, "a connection failed");
            }
        });
    }
}

async fn answer(
    authorizer: Arc<Authorizer>,
    request: Request<Incoming>,
) -> Result<Response<String>, Failure> {
    let body = Limited::new(request.into_body(), MAX_REVIEW).collect().await?.to_bytes();
    let asked: SubjectAccessReview = serde_json::from_slice(&body)?;
    let status = Some(authorizer.review(&asked.spec).await);
    let answered = serde_json::to_string(&SubjectAccessReview { status, ..Default::default() })?;
    Ok(Response::builder().header("Content-Type", "application/json").body(answered)?)
}
