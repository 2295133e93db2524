//! A way to one hub replica that can be cut, stalled or slowed.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use towline_sandbox::Sandbox;

const SLOW_BYTES: usize = 256;
const SLOW_PAUSE: Duration = Duration::from_millis(125);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    Open,
    /// Connections end, new ones too.
    Cut,
    /// Connections stay, and carry nothing.
    Stalled,
    /// 2 KiB a second each way.
    Slow,
}

pub(crate) struct Relay {
    pub(crate) address: String,
    /// With the number of cuts so far, so that no connection misses a brief one.
    flow: watch::Sender<(Flow, usize)>,
    _task: JoinSet<()>,
}

impl Relay {
    /// The sandbox in `dir` need not exist yet.
    pub(crate) async fn to_replica(dir: PathBuf, replica: usize) -> anyhow::Result<Self> {
        let (listener, flow) =
            (TcpListener::bind("127.0.0.1:0").await?, watch::Sender::new((Flow::Open, 0)));
        let (address, seen, mut task) =
            (listener.local_addr()?.to_string(), flow.subscribe(), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (near, _) = towline_process::net::accept(&listener).await;
                while connections.try_join_next().is_some() {}
                connections.spawn(carry(near, dir.clone(), replica, seen.clone()));
            }
        });
        Ok(Self { address, flow, _task: task })
    }

    pub(crate) fn set(&self, flow: Flow) {
        self.flow.send_modify(|(now, cuts)| {
            (*now, *cuts) = (flow, *cuts + usize::from(flow == Flow::Cut))
        });
    }
}

/// One for each replica, and their addresses as `--hub` takes them.
pub(crate) async fn relays(
    dir: &std::path::Path,
    replicas: usize,
) -> anyhow::Result<(Vec<Relay>, String)> {
    let relays = (0..replicas).map(|replica| Relay::to_replica(dir.into(), replica));
    let relays = futures::future::try_join_all(relays).await?;
    let addresses: Vec<_> = relays.iter().map(|relay| relay.address.clone()).collect();
    Ok((relays, addresses.join(",")))
}

async fn carry(
    mut near: TcpStream,
    dir: PathBuf,
    replica: usize,
    flow: watch::Receiver<(Flow, usize)>,
) -> anyhow::Result<()> {
    let (sandbox, mut cut, (_, cuts_before)) = (Sandbox::open(&dir)?, flow.clone(), *flow.borrow());
    let mut far =
        TcpStream::connect(sandbox.gateway().split(',').nth(replica).context("no such replica")?)
            .await?;
    far.set_nodelay(true)?;
    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
    tokio::select! {
        biased;
        _ = cut.wait_for(|(now, cuts)| *now == Flow::Cut || *cuts != cuts_before) => Ok(()),
        ended = pump(from_near, to_far, flow.clone()) => ended,
        ended = pump(from_far, to_near, flow.clone()) => ended,
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut flow: watch::Receiver<(Flow, usize)>,
) -> anyhow::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = from.read(&mut buffer).await?;
        let mut rest = &buffer[..read];
        // A stall holds back the end of a connection as well.
        loop {
            let is_slow = flow.wait_for(|(now, _)| *now != Flow::Stalled).await?.0 == Flow::Slow;
            let (part, later) =
                rest.split_at(if is_slow { rest.len().min(SLOW_BYTES) } else { rest.len() });
            if is_slow {
                tokio::time::sleep(SLOW_PAUSE).await;
            }
            to.write_all(part).await?;
            rest = later;
            if rest.is_empty() {
                break;
            }
        }
        if read == 0 {
            return Ok(());
        }
    }
}
