//! Opening a connection to the hub, in steps that `doctor` can name.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_ok;
use http::{Request, Uri};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;
use tonic::transport::{Channel, Endpoint};
use tower::util::MapRequest;
use tower::{Service, ServiceExt};
use towline_kube::proxy::Protocol;
use towline_process::meter::Meter;
use towline_process::net;
use towline_proto::tunnel::MAX_CALLS;
use towline_proto::v1::hub_client::HubClient;
use towline_proto::{HUB_NAME, MAX_MESSAGE_BYTES, compression};

use super::address::Address;
use super::fault::{Fault, Step};
use super::proxy::Proxy;
use super::tls::UnexpectedServer;

const STEP_DEADLINE: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: usize = 16;
/// How long each of a name's addresses has before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(300);

/// How much of one call the hub may send ahead. The connection has room for all calls at once, so a
/// stalled one holds up no other.
const CALL_WINDOW: u32 = 512 << 10;

pub(crate) type Hub = HubClient<MapRequest<Channel, fn(Request<Body>) -> Request<Body>>>;

async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::other(format!("no answer within {STEP_DEADLINE:?}"));
    timeout(STEP_DEADLINE, step).await.map_err(late).flatten()
}

/// A connector that hands over this one connection.
fn once<T: Send + 'static>(
    connection: T,
) -> impl Service<Uri, Response = TokioIo<T>, Error = io::Error, Future: Send + 'static> {
    let mut connection = Some(connection);
    tower::service_fn(move |_| {
        let closed = || io::Error::other("the connection closed");
        std::future::ready(connection.take().map(TokioIo::new).ok_or_else(closed))
    })
}

/// Opens a byte stream to the hub, and tells `passed` of each step that succeeds.
///
/// The hub's name is looked up each time, so its address may change. Each `round` begins with another
/// of the name's addresses, because a replica that hangs still accepts connections.
pub(crate) async fn connect_tcp(
    hub: &Address,
    round: usize,
    passed: &mut (impl FnMut(Step, String) + Send),
) -> Result<TcpStream, Fault> {
    let proxy = Proxy::from_env(hub).map_err(|cause| {
        Step::Proxy.failed(cause.to_string(), "correct it, and percent-encode any password")
    })?;
    let first = proxy.as_ref().map_or(hub, |proxy| &proxy.address);
    let setting = if proxy.is_some() { "HTTPS_PROXY" } else { "--hub" };
    let or_proxy =
        if proxy.is_some() { "" } else { ", or set HTTPS_PROXY if the only way out is a proxy" };

    let host = first.host.to_str();
    let mut found = resolve(first).await.map_err(|error| {
        let fix = format!("check {setting} and this cluster's DNS{or_proxy}");
        Step::Dns.failed(format!("{host} does not resolve: {error}"), fix)
    })?;
    let listed: Vec<_> = found.iter().map(|address| address.ip().to_string()).collect();
    passed(Step::Dns, format!("{host} is {}", listed.join(", ")));

    let first_tried = round % found.len();
    found.rotate_left(first_tried);
    let attempt = async |(turn, address): (u32, SocketAddr)| {
        sleep(HEAD_START * turn).await;
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true).map(|()| (tcp, address))
    };
    let attempts = select_ok((0..).zip(found).map(|next| Box::pin(attempt(next))));
    let ((tcp, address), _) = in_time(attempts).await.map_err(|error| {
        let fix = format!("check {setting}, and allow outbound TCP to that port{or_proxy}");
        Step::Tcp.failed(format!("cannot connect to {first}: {error}"), fix)
    })?;
    passed(Step::Tcp, format!("connected to {address}"));

    let Some(proxy) = proxy else {
        passed(Step::Proxy, "none is used".into());
        return Ok(tcp);
    };
    let tcp = match proxy.settings.protocol {
        Protocol::Socks5 => socks_tunnel(tcp, &proxy, hub).await?,
        Protocol::Http | Protocol::Https => tunnel(tcp, &proxy, hub).await?,
    };
    passed(Step::Proxy, format!("{} opened a tunnel to {hub}", proxy.address));
    Ok(tcp)
}

async fn resolve(address: &Address) -> io::Result<Vec<SocketAddr>> {
    let host = address.host.to_str();
    let found = in_time(tokio::net::lookup_host((host.as_ref(), address.port))).await?;
    let found: Vec<_> = found.take(MAX_ADDRESSES).collect();
    if found.is_empty() { Err(io::Error::other("it has no address")) } else { Ok(found) }
}

async fn tunnel(tcp: TcpStream, proxy: &Proxy, hub: &Address) -> Result<TcpStream, Fault> {
    let mut tunnel = Tunnel::new(proxy.settings.uri().clone(), once(tcp));
    if let Some(credentials) = proxy.settings.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let opened = in_time(async { tunnel.oneshot(hub.uri()).await.map_err(io::Error::other) });
    opened.await.map(TokioIo::into_inner).map_err(|error| {
        // hyper-util does not export the error's type.
        let fix = if error.to_string().contains("authorization required") { "give HTTPS_PROXY as http://USER:PASSWORD@HOST:PORT, percent-encoded; only Basic authentication is supported".into()
        } else {
            format!("check any credentials in HTTPS_PROXY, and that the proxy allows CONNECT to port {} and can reach the hub", hub.port)
        };
        Step::Proxy.failed(format!("the proxy {} opened no tunnel to {hub} ({error})", proxy.address), fix)
    })
}

async fn socks_tunnel(tcp: TcpStream, proxy: &Proxy, hub: &Address) -> Result<TcpStream, Fault> {
    let mut socks = SocksV5::new(proxy.settings.uri().clone(), once(tcp));
    if let Some((user, password)) = proxy.settings.socks_login() {
        socks = socks.with_auth(user, password);
    }
    let opened = in_time(async { socks.oneshot(hub.uri()).await.map_err(io::Error::other) });
    opened.await.map(TokioIo::into_inner).map_err(|error| {
        let cause = format!("the proxy {} opened no tunnel to {hub} ({error})", proxy.address);
        let fix = "check any credentials in HTTPS_PROXY, and that the proxy can reach the hub";
        Step::Proxy.failed(cause, fix)
    })
}

fn handshake_fault(hub: &Address, error: &io::Error) -> Fault {
    let passthrough = "pass TLS through to the hub untouched, exempt it from TLS inspection, and give --server-name if that is how it is routed";
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    let Some(rustls::Error::InvalidCertificate(invalid)) = cause else {
        let fix = format!(
            "check that this is the hub's port, and that the hub is not at its limit of connections; {passthrough}"
        );
        return Step::Tls.failed(format!("the TLS handshake with {hub} failed: {error}"), fix);
    };
    match invalid {
        CertificateError::Other(other)
            if let Some(server) = other.0.downcast_ref::<UnexpectedServer>() =>
        {
            let fix = if server.is_hub {
                "check --hub; to join this hub, restart the agent with a token from it"
            } else {
                passthrough
            };
            Fault { other_hub: server.is_hub, ..Step::Tls.failed(server.to_string(), fix) }
        }
        CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
            let now = jiff::Timestamp::now();
            let cause = format!(
                "by this member's clock, which says {now:.0}, the hub's certificate is not valid"
            );
            Step::Clock.failed(cause, "set the clocks of the member and the hub, as with NTP")
        }
        _ => Step::Tls
            .failed(format!("the certificate of {hub} is not good: {invalid}"), passthrough),
    }
}

/// Starts TLS and gRPC on a byte stream. It is never reopened: the caller decides when to try again.
pub(crate) async fn connect_tls(
    tcp: TcpStream,
    hub: &Address,
    server_name: Option<&ServerName<'static>>,
    tls: &ClientConfig,
    meter: &Arc<Meter>,
) -> Result<Hub, Fault> {
    let name = server_name.unwrap_or(&hub.host).clone();
    net::keep_send_queue_short(&tcp);
    let handshake = TlsConnector::from(Arc::new(tls.clone())).connect(name, meter.on(tcp));
    let connection = in_time(handshake).await.map_err(|error| handshake_fault(hub, &error))?;
    // The connection is already TLS, so tonic must not add its own.
    let channel = async {
        let endpoint = Endpoint::from_shared(format!("http://{HUB_NAME}"))?
            .initial_stream_window_size(CALL_WINDOW)
            .initial_connection_window_size(CALL_WINDOW * MAX_CALLS);
        endpoint.connect_with_connector(once(connection)).await
    };
    let channel = channel.await.map_err(|error| handshake_fault(hub, &io::Error::other(error)))?;
    let compress: fn(_) -> _ = |request: Request<Body>| {
        let (mut head, body) = request.into_parts();
        let body = compression::compress(&mut head.headers, body);
        Request::from_parts(head, body)
    };
    Ok(HubClient::new(channel.map_request(compress))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .accept_compressed(CompressionEncoding::Zstd))
}

/// Takes the hub's addresses in turn.
pub(crate) struct Dialler {
    pub(crate) addresses: Vec<Address>,
    pub(crate) failures: usize,
    pub(crate) server_name: Option<ServerName<'static>>,
    pub(crate) meter: Arc<Meter>,
}

impl Dialler {
    pub(crate) fn address(&self) -> &Address {
        &self.addresses[self.failures % self.addresses.len()]
    }

    pub(crate) fn try_another(&mut self) {
        self.failures = self.failures.wrapping_add(1);
    }

    pub(crate) async fn dial(&self, tls: &ClientConfig) -> Result<Hub, Fault> {
        let round = self.failures / self.addresses.len();
        let tcp = connect_tcp(self.address(), round, &mut |_, _| {}).await?;
        connect_tls(tcp, self.address(), self.server_name.as_ref(), tls, &self.meter).await
    }
}
