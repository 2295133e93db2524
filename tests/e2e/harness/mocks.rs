//! A scripted HTTPS server and a proxy, for tests of how a client connects.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::waiting::block_on;

/// Serves each connection to a new port, until the tests end.
fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                tokio::spawn(serve(tcp));
            }
        });
        address
    })
}

/// One request.
pub(crate) struct Asked {
    pub(crate) host: String,
    pub(crate) path: String,
    pub(crate) authorization: String,
    /// The subject of the client's certificate.
    pub(crate) subject: String,
    pub(crate) body: String,
}

/// It has a certificate for `127.0.0.1` and `api.invalid`. Each answer has `Retry-After: 1`.
pub(crate) struct MockServer {
    pub(crate) address: SocketAddr,
    ca: CertifiedIssuer<'static, KeyPair>,
}

impl MockServer {
    pub(crate) fn start(answer: impl Fn(Asked) -> (u16, String) + Send + Sync + 'static) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "mock CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (acceptor, answer) = (acceptor(&ca), Arc::new(answer));
        let address = listen(move |tcp| {
            let (handshake, answer) = (acceptor.accept(tcp), answer.clone());
            async move {
                let tls = handshake.await?;
                let subject = tls.get_ref().1.peer_certificates().map_or(String::new(), |chain| {
                    x509_parser::parse_x509_certificate(&chain[0]).unwrap().1.subject().to_string()
                });
                let service = service_fn(|request| async {
                    let (code, body) = answer(asked(request, &subject).await);
                    Response::builder().status(code).header("Retry-After", "1").body(body)
                });
                Ok(http1::Builder::new().serve_connection(TokioIo::new(tls), service).await?)
            }
        });
        Self { address, ca }
    }

    pub(crate) fn ca_pem(&self) -> String {
        self.ca.pem()
    }

    /// As a kubeconfig holds it.
    pub(crate) fn ca_data(&self) -> String {
        STANDARD.encode(self.ca.pem())
    }

    /// A certificate and its key, in PEM.
    pub(crate) fn client_certificate(&self, name: &str) -> (String, String) {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
        params.distinguished_name.push(DnType::CommonName, name);
        (params.signed_by(&key, &self.ca).unwrap().pem(), key.serialize_pem())
    }
}

fn acceptor(ca: &CertifiedIssuer<'static, KeyPair>) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["127.0.0.1".into(), "api.invalid".into()]).unwrap();
    let chain = vec![params.signed_by(&key, ca).unwrap().der().clone()];
    let mut roots = rustls::RootCertStore::empty();
    roots.add(ca.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Arc::new(config.unwrap()).into()
}

async fn asked(request: Request<Incoming>, subject: &str) -> Asked {
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).map_or("", |value| value.to_str().unwrap()).into();
    Asked {
        host: header("host"),
        path: head.uri.path().into(),
        authorization: header("authorization"),
        subject: subject.into(),
        body: String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into(),
    }
}

/// It speaks CONNECT and SOCKS5, and leads to one server, whichever is asked for.
pub(crate) struct MockProxy {
    pub(crate) address: SocketAddr,
    last: Arc<Mutex<Option<String>>>,
}

impl MockProxy {
    pub(crate) fn to(server: &MockServer) -> Self {
        let (server, last) = (server.address, Arc::new(Mutex::new(None)));
        let noted = last.clone();
        let address = listen(move |mut tcp| {
            let noted = noted.clone();
            async move {
                let (tunnel, reply) = match tcp.read_u8().await? {
                    5 => (socks(&mut tcp).await?, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0][..]),
                    _ => (connect(&mut tcp).await?, &b"HTTP/1.1 200 OK\r\n\r\n"[..]),
                };
                *noted.lock().unwrap() = Some(tunnel);
                tcp.write_all(reply).await?;
                let mut server = TcpStream::connect(server).await?;
                Ok(tokio::io::copy_bidirectional(&mut tcp, &mut server).await.map(drop)?)
            }
        });
        Self { address, last }
    }

    /// The last tunnel since this was last called, such as `socks ann:secret@api.invalid`.
    pub(crate) fn take_tunnel(&self) -> Option<String> {
        self.last.lock().unwrap().take()
    }
}

async fn connect(tcp: &mut TcpStream) -> anyhow::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(tcp.read_u8().await?.into());
    }
    let login = match head.lines().find_map(|line| line.split_once("Basic ")) {
        Some((_, login)) => String::from_utf8(STANDARD.decode(login)?)? + "@",
        None => String::new(),
    };
    Ok(format!("connect {login}{}", head.split([' ', ':']).nth(1).unwrap()))
}

async fn socks(tcp: &mut TcpStream) -> anyhow::Result<String> {
    const WITH_PASSWORD: u8 = 2;
    const BY_NAME: u8 = 3;
    let method = counted(tcp).await?.as_bytes()[0];
    tcp.write_all(&[5, method]).await?;
    let mut login = String::new();
    if method == WITH_PASSWORD {
        tcp.read_u8().await?;
        login = format!("{}:{}@", counted(tcp).await?, counted(tcp).await?);
        tcp.write_all(&[1, 0]).await?;
    }
    let host = match tcp.read_u32().await?.to_be_bytes() {
        [.., BY_NAME] => counted(tcp).await?,
        _ => std::net::Ipv4Addr::from(tcp.read_u32().await?).to_string(),
    };
    tcp.read_u16().await?;
    Ok(format!("socks {login}{host}"))
}

/// A length, and that many bytes.
async fn counted(tcp: &mut TcpStream) -> anyhow::Result<String> {
    let mut bytes = vec![0; tcp.read_u8().await?.into()];
    tcp.read_exact(&mut bytes).await?;
    Ok(String::from_utf8(bytes)?)
}
