//! Where a user's request meets the call that the agent makes for it.
//!
//! Each session has its own, which only that session's connection can reach. So no agent can take a request
//! that is meant for another cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tonic::{Status, Streaming};
use towline_proto::tunnel::MAX_STREAMS;
use towline_proto::v1::hub_message::Body as ToAgent;
use towline_proto::v1::{TunnelDown, TunnelRequest, TunnelUp};

pub(crate) struct Tunnel {
    /// The agent lists the capability.
    pub(crate) is_on: bool,
    /// Boxed, because a channel has room for 32 from the start.
    to_agent: mpsc::Sender<Box<ToAgent>>,
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Call>>>,
}

/// The two directions of an agent's call.
pub(crate) struct Call {
    pub(crate) up: Streaming<TunnelUp>,
    pub(crate) down: mpsc::Sender<Result<TunnelDown, Status>>,
}

/// One request that was sent to the agent. Dropping it cancels the request, unless that has finished.
pub(crate) struct Ticket {
    tunnel: Arc<Tunnel>,
    id: u64,
    pub(crate) is_finished: bool,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.tunnel.waiting.lock().remove(&self.id);
        if !self.is_finished {
            // The agent also stops when its call ends, so a full queue loses little.
            let _ = self.tunnel.to_agent.try_send(ToAgent::TunnelCancel(self.id).into());
        }
    }
}

impl Tunnel {
    /// The session sends what comes out of the receiver.
    pub(crate) fn new(is_on: bool) -> (Arc<Self>, mpsc::Receiver<Box<ToAgent>>) {
        // Each stream may queue its request, and its cancel.
        let (to_agent, receiver) = mpsc::channel(2 * MAX_STREAMS);
        let tunnel = Self { is_on, to_agent, last_id: 0.into(), waiting: Mutex::default() };
        (Arc::new(tunnel), receiver)
    }

    /// Sends the request to the agent, and waits for its call. `None` if the session ends first.
    pub(crate) async fn open(self: &Arc<Self>, request: TunnelRequest) -> Option<(Ticket, Call)> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let place = self.to_agent.reserve().await.ok()?;
        let (sender, call) = oneshot::channel();
        self.waiting.lock().insert(id, sender);
        let ticket = Ticket { tunnel: self.clone(), id, is_finished: false };
        place.send(ToAgent::TunnelRequest(TunnelRequest { id, ..request }).into());
        tokio::select! {
            call = call => Some((ticket, call.ok()?)),
            () = self.until_closed() => None,
        }
    }

    /// Says whether a request with this id was waiting.
    pub(crate) fn attach(&self, id: u64, call: Call) -> bool {
        let waiting = self.waiting.lock().remove(&id);
        waiting.is_some_and(|waiting| waiting.send(call).is_ok())
    }

    pub(crate) async fn until_closed(&self) {
        self.to_agent.closed().await;
    }
}
