//! The service that syncs Works: it sends the inventory, takes orders, and sends reports and orphans.
//!
//! It touches only the desired state and the queue, so a slow member never stalls the link.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::sleep;
use towline_kube::queue::Queue;
use towline_proto::chunk;
use towline_proto::v1::{Inventory, ObjectId, Orders, Reports};

use super::service::{FromHub, Outbound, Service, ToHub};
use crate::desired::DesiredState;

const ORPHAN_CHECK: Duration = Duration::from_millis(500);

pub(super) struct WorkSync<'a> {
    pub(super) desired: &'a DesiredState,
    pub(super) queue: &'a Queue<ObjectId>,
    /// The hub has sent every difference from the inventory.
    pub(super) synced: AtomicBool,
}

impl WorkSync<'_> {
    async fn send_inventory_and_reports(&self, outbound: &Outbound) {
        let mut inventory = self.desired.inventory().into_iter();
        let mut last = false;
        while !last {
            let holdings = chunk(&mut inventory);
            last = inventory.len() == 0;
            outbound.send(ToHub::Inventory(Inventory { holdings, last })).await;
        }
        loop {
            let reports = self.desired.next_reports().await;
            outbound.send(ToHub::Reports(Reports { reports })).await;
        }
    }

    async fn send_orphans(&self, outbound: &Outbound) {
        let mut previous = None;
        let mut sent = None;
        loop {
            sleep(ORPHAN_CHECK).await;
            // Until the sync has ended, any object may only be waiting for its order.
            if !self.synced.load(Ordering::Relaxed) {
                continue;
            }
            // A Work that is being made again leaves an orphan for a moment, so a list is sent only
            // once two checks in a row agree.
            let orphans = self.desired.orphans();
            if previous.as_ref() == Some(&orphans) && sent != previous {
                outbound.send(ToHub::Orphans(orphans.clone())).await;
                sent = previous;
            }
            previous = Some(orphans);
        }
    }
}

impl Service for WorkSync<'_> {
    fn receive(&self, message: &mut FromHub) -> anyhow::Result<()> {
        let FromHub::Orders(orders) = message else { return Ok(()) };
        let Orders { orders, unknown, synced } = std::mem::take(orders);
        let manifests = orders.iter().filter(|order| !order.manifest.is_empty()).count();
        tracing::debug!(
            orders = orders.len(),
            manifests,
            unknown = unknown.len(),
            "received orders"
        );
        // Accept every order before queueing any, so that each object finds its prerequisites.
        let accepted: Vec<_> = orders.into_iter().map(|order| self.desired.accept(order)).collect();
        for id in &unknown {
            self.desired.make_orphan(id);
        }
        for id in accepted.iter().flatten().chain(&unknown) {
            self.queue.add(id.clone());
        }
        if let Some(error) = accepted.into_iter().find_map(Result::err) {
            return Err(error);
        }
        self.synced.fetch_or(synced, Ordering::Relaxed);
        anyhow::ensure!(
            !self.desired.has_gained_room(),
            "there is room now for an object that was refused, so the agent asks for it again"
        );
        Ok(())
    }

    fn run<'a>(&'a self, outbound: &'a Outbound) -> BoxFuture<'a, ()> {
        Box::pin(async {
            tokio::join!(self.send_inventory_and_reports(outbound), self.send_orphans(outbound));
        })
    }
}
