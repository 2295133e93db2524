//! Carries connections between the machine's loopback and the nodes' network, over Unix sockets.
//!
//! Paths are relative, because a socket's path may be only about a hundred bytes long.

use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::Semaphore;

use crate::layout::{MACHINE, TUNNEL, shared, socket_for};

pub(crate) const RELAYING: &str = "the nodes' network is up";
/// For each listener. Further callers wait.
const MAX_CONNECTIONS: usize = 1024;
const MAX_REQUEST_BYTES: u64 = 8192;

/// On the machine, in the sandbox's folder: passes each port's socket on to loopback.
pub(super) fn listen_outside(ports: &[u16]) -> Result<impl Future<Output = Result<()>> + use<>> {
    let mut relays = Vec::new();
    for &port in ports {
        let listener = listen(&shared(Path::new("")).join(socket_for(port)))?;
        relays.push(serve(
            async move || Ok(listener.accept().await?.0),
            move |mut caller: UnixStream| async move {
                let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                server.set_nodelay(true)?;
                Ok(copy_bidirectional(&mut caller, &mut server).await.map(drop)?)
            },
        ));
    }
    Ok(async { try_join_all(relays).await.map(drop) })
}

/// On the network, in the shared folder: serves these ports at the machine's address, and the tunnel.
pub async fn run_inside(ports: &[u16]) -> Result<()> {
    let mut relays = Vec::new();
    for &port in ports {
        let listener = TcpListener::bind((MACHINE, port)).await?;
        relays.push(serve(
            async move || Ok(listener.accept().await?.0),
            move |mut caller: TcpStream| async move {
                caller.set_nodelay(true)?;
                let mut server = UnixStream::connect(socket_for(port)).await?;
                Ok(copy_bidirectional(&mut caller, &mut server).await.map(drop)?)
            },
        ));
    }
    let listener = listen(TUNNEL.as_ref())?;
    let tunnels = serve(async move || Ok(listener.accept().await?.0), tunnel);
    println!("{RELAYING}");
    tokio::try_join!(try_join_all(relays), tunnels).map(drop)
}

/// The two ends belong to different users, so anyone who can reach the socket may use it.
fn listen(path: &Path) -> Result<UnixListener> {
    let _ = fs::remove_file(path);
    let listening = || format!("listening on {}", path.display());
    let listener = UnixListener::bind(path).with_context(listening)?;
    fs::set_permissions(path, Permissions::from_mode(0o666)).with_context(listening)?;
    Ok(listener)
}

/// A connection that fails is just closed, as a router would close it.
async fn serve<Caller, Carrying>(
    accept: impl AsyncFn() -> Result<Caller>,
    carry: impl Fn(Caller) -> Carrying,
) -> Result<()>
where
    Carrying: Future<Output = Result<()>> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await?;
        let carrying = carry(accept().await.context("accepting a connection")?);
        tokio::spawn(async move {
            let _ = carrying.await;
            drop(place);
        });
    }
}

/// Answers an API server's `CONNECT ADDRESS HTTP/1.1`.
async fn tunnel(caller: UnixStream) -> Result<()> {
    let mut caller = BufReader::new(caller);
    let mut request = String::new();
    let mut head = (&mut caller).take(MAX_REQUEST_BYTES);
    while !request.ends_with("\r\n\r\n") {
        ensure!(head.read_line(&mut request).await? > 0, "the request is cut short");
    }
    let address = request.split(' ').nth(1).context("the request names no address")?;
    match TcpStream::connect(address).await {
        Ok(mut server) => {
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            copy_bidirectional(&mut caller, &mut server).await?;
        }
        Err(error) => caller.write_all(format!("HTTP/1.1 502 {error}\r\n\r\n").as_bytes()).await?,
    }
    Ok(())
}
