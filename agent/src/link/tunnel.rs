//! The service that starts a call for each request that the hub sends. The calls end with the session.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use towline_proto::tunnel::MAX_STREAMS;

use super::service::{FromHub, Outbound, Service};
use crate::dial::Hub;
use crate::tunnel::{Member, carry};

/// The hub keeps to half of this. The rest is for calls that are ending.
const MAX_TASKS: usize = 2 * MAX_STREAMS;

pub(super) struct Tunnel {
    /// `None` if the tunnel is off.
    member: Option<Arc<Member>>,
    hub: Hub,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    tasks: JoinSet<u64>,
    /// By id. Dropping one cancels its request.
    wanted: HashMap<u64, oneshot::Sender<()>>,
}

impl Tunnel {
    pub(super) fn new(member: Option<Arc<Member>>, hub: Hub) -> Self {
        Self { member, hub, calls: Mutex::default() }
    }
}

impl Service for Tunnel {
    fn receive(&self, message: &mut FromHub) -> anyhow::Result<()> {
        let Some(member) = &self.member else { return Ok(()) };
        let Calls { tasks, wanted } = &mut *self.calls.lock();
        while let Some(ended) = tasks.try_join_next() {
            wanted.remove(&ended?);
        }
        match message {
            FromHub::TunnelRequest(request) if tasks.len() < MAX_TASKS => {
                let id = request.id;
                let (keep, cancelled) = oneshot::channel();
                wanted.insert(id, keep);
                let call =
                    carry(member.clone(), self.hub.clone(), std::mem::take(request), cancelled);
                tasks.spawn(async move {
                    call.await;
                    id
                });
            }
            FromHub::TunnelCancel(id) => drop(wanted.remove(id)),
            _ => {}
        }
        Ok(())
    }

    fn run<'a>(&'a self, _: &'a Outbound) -> BoxFuture<'a, ()> {
        Box::pin(std::future::pending())
    }
}
