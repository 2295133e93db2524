//! The gRPC server that agents dial.

mod join;
mod stream;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codec::CompressionEncoding;
use tonic::{Request, Response, Status, Streaming};
use towline_proto::MAX_MESSAGE_BYTES;
use towline_proto::v1::{AgentMessage, HubMessage, JoinRequest, JoinResponse, hub_server};

use crate::Hub;
use crate::pki::{Authority, Credential};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 256;
const MAX_JOINS: usize = 32;
const MAX_STREAMS_PER_CONNECTION: u32 = 4;
/// Drops connections that are dead and carry no link, which has its own heartbeats.
const PING_INTERVAL: Duration = Duration::from_secs(120);

struct Gateway {
    hub: Arc<Hub>,
    authority: Authority,
    joins: Semaphore,
    /// Makes the check that a name or member is free, and its taking, one step.
    granting: Mutex<()>,
}

/// Listens at once, and serves when the result is awaited.
pub(crate) async fn bind(
    hub: Arc<Hub>,
    authority: Authority,
) -> anyhow::Result<impl Future<Output = anyhow::Result<()>>> {
    let address = hub.options.listen();
    let acceptor = TlsAcceptor::from(Arc::new(
        authority.server_config().context("making the hub's certificate")?,
    ));
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, version = crate::VERSION, "the hub is serving");

    let gateway =
        Gateway { hub, authority, joins: Semaphore::new(MAX_JOINS), granting: Mutex::new(()) };
    let service = hub_server::HubServer::new(gateway)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .accept_compressed(CompressionEncoding::Zstd)
        .send_compressed(CompressionEncoding::Zstd);
    let (accepted, connections) = mpsc::channel(MAX_HANDSHAKES);
    let server = tonic::transport::Server::builder()
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_INTERVAL))
        .add_service(service)
        .serve_with_incoming(ReceiverStream::new(connections).map(Ok::<_, std::io::Error>));
    Ok(async move {
        tokio::select! {
            outcome = server => outcome.context("serving agents"),
            outcome = accept(listener, acceptor, accepted) => outcome,
        }
    })
}

/// Shakes hands concurrently, so that one slow peer delays no other.
async fn accept(
    listener: TcpListener,
    acceptor: TlsAcceptor,
    accepted: mpsc::Sender<TlsStream<TcpStream>>,
) -> anyhow::Result<()> {
    loop {
        let slot = accepted.clone().reserve_owned().await.context("the gateway stopped")?;
        let (tcp, peer) = match listener.accept().await {
            Ok(connection) => connection,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = tcp.set_nodelay(true);
        let handshake = tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor.accept(tcp));
        tokio::spawn(async move {
            match handshake.await {
                Ok(Ok(connection)) => drop(slot.send(connection)),
                // A port probe ends like this, and is not worth a line.
                Ok(Err(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => {}
                Ok(Err(error)) => tracing::warn!(%peer, %error, "a TLS handshake failed"),
                Err(_) => tracing::debug!(%peer, "a TLS handshake timed out"),
            }
        });
    }
}

#[tonic::async_trait]
impl hub_server::Hub for Gateway {
    type LinkStream = ReceiverStream<Result<HubMessage, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        let _turn = self
            .joins
            .try_acquire()
            .map_err(|_| Status::resource_exhausted("too many clusters are joining at once"))?;
        let peer = request.remote_addr();
        let answer = join::join(self, request.into_inner()).await;
        answer
            .map(Response::new)
            .inspect_err(|refusal| tracing::warn!(?peer, why = refusal.message(), "refused a join"))
    }

    async fn link(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        let peer = request.remote_addr();
        let credential = request.peer_certs().and_then(|chain| Credential::read(chain.first()?));
        let credential = credential.ok_or_else(|| {
            Status::unauthenticated("a link needs a client certificate; join first")
        })?;
        let outbound = stream::open(self.hub.clone(), credential, request.into_inner()).await;
        let outbound = outbound.inspect_err(|refusal| {
            tracing::warn!(?peer, why = refusal.message(), "refused a link")
        })?;
        Ok(Response::new(ReceiverStream::new(outbound)))
    }
}
