//! Work sync: orders go to the agent, and reports come back.
//!
//! The agent first lists what it holds. From then on it is sent the latest order for whatever differs
//! from its cluster's assignment. Every lookup is within that assignment.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tonic::Status;
use towline_api::object::ObjectKey;
use towline_plan::model::ClusterCopy;
use towline_plan::removal::order::needs_careful_agent;
use towline_plan::status::liveness::{Resync, is_in_touch, is_up_to_agent, resync};
use towline_plan::status::work::ReportUpdate;
use towline_proto::v1::{Inventory, Order, Orders, Reports};
use towline_proto::{CHUNK_BYTES, MAX_HOLDINGS};

use crate::gateway::claim::Claims;
use crate::gateway::limits::{Limit, Limits};
use crate::gateway::meters::Meters;
use crate::gateway::wire::{self, Holding};
use crate::links::{Assignment, Link, LinkHandle, Offer, Resend};
use crate::queues::Queues;

type Holdings = HashMap<ObjectKey, Holding>;

/// What the hub keeps of one inventory. Real names take a tenth of it.
const MAX_INVENTORY_BYTES: usize = 128 << 20;

pub(crate) struct WorkSync {
    pub(crate) link: LinkHandle,
    pub(crate) assignment: watch::Receiver<Assignment>,
    pub(crate) queues: Arc<Queues>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) meters: Arc<Meters>,
    /// The agent looks before it deletes, and knows every kind of cascade.
    pub(crate) removes_carefully: bool,
    pub(crate) runs_scripts: bool,
    pub(crate) annotates_policy: bool,
    pub(crate) state: Mutex<SyncState>,
    pub(crate) inventory_ended: Notify,
}

#[derive(Default)]
pub(crate) struct SyncState {
    stage: Stage,
    /// The inventory, while it arrives, and its size on the wire.
    inventory: Holdings,
    inventory_bytes: usize,
    /// What the agent holds, from the end of the inventory on.
    held: HashMap<ObjectKey, Held>,
}

#[derive(Default, PartialEq, PartialOrd)]
enum Stage {
    /// No order is sent before the inventory is whole.
    #[default]
    ReceivingInventory,
    /// Nor before the cache is known to be as new as the inventory.
    CatchingUp,
    SendingDifferences,
    /// The agent has been told that it has had every order.
    Synced,
}

#[derive(Default)]
struct Held {
    order_digest: String,
    manifest_hash: String,
    /// When the Work changed, until the agent has answered.
    unanswered_since: Option<Instant>,
}

impl WorkSync {
    pub(crate) fn receive_inventory(&self, chunk: Inventory) -> Result<(), Status> {
        let state = &mut *self.state.lock();
        state.inventory_bytes += chunk.encoded_len();
        if state.inventory_bytes > MAX_INVENTORY_BYTES {
            return Err(self.limits.refuse(Limit::Size, "an inventory may take at most 128 MiB"));
        }
        if state.stage != Stage::ReceivingInventory {
            return Err(Status::invalid_argument("the inventory has already ended"));
        }
        if state.inventory.len() + chunk.holdings.len() > MAX_HOLDINGS {
            let why = format!("an agent may hold at most {MAX_HOLDINGS} objects");
            return Err(self.limits.refuse(Limit::Size, why));
        }
        for holding in chunk.holdings {
            let (key, holding) = wire::holding(holding)?;
            state.inventory.insert(key, holding);
        }
        if chunk.last {
            state.stage = Stage::CatchingUp;
            self.inventory_ended.notify_one();
        }
        Ok(())
    }

    /// Waits for the inventory and, if need be, for the cache. Then orders begin to flow.
    pub(crate) async fn start(&self, claims: &Claims) -> Result<(), Status> {
        self.inventory_ended.notified().await;
        if !self.is_up_to_agent() {
            // Boxed, so that the session does not keep its room for good.
            Box::pin(claims.catch_up(&self.link.cluster, self.assignment.clone())).await?;
        }
        let state = &mut *self.state.lock();
        let inventory = std::mem::take(&mut state.inventory);
        let assignment = self.assignment.borrow();
        self.link.with(|link| self.compare(link, &assignment, &inventory));
        drop(assignment);
        for (key, Holding { order_digest, manifest_hash, .. }) in inventory {
            state.held.insert(key, Held { order_digest, manifest_hash, unanswered_since: None });
        }
        state.stage = Stage::SendingDifferences;
        self.link.offered.notify_one();
        self.queues.clusters.add(self.link.cluster.clone());
        Ok(())
    }

    fn is_up_to_agent(&self) -> bool {
        let (state, assignment) = (self.state.lock(), self.assignment.borrow());
        let held = |key: &ObjectKey| {
            let stamp = state.inventory.get(key)?.stamp.as_ref()?;
            Some((stamp.work_uid.as_str(), stamp.generation))
        };
        is_up_to_agent(assignment.works().map(Arc::as_ref), state.inventory.len(), held)
    }

    /// Offers every object that either side has.
    fn compare(&self, link: &mut Link, assignment: &Assignment, inventory: &Holdings) {
        let was_in_touch = is_in_touch(assignment.cluster.as_deref());
        for work in assignment.works() {
            let held = inventory.get(work.key()).map(|holding| holding.report_digest.as_str());
            let verdict = resync(link.reports.digest(work), held, was_in_touch);
            if verdict == Resync::Retract {
                link.reports.add(work, ReportUpdate::Withdrawn);
                self.queues.add_work_in_bulk(work);
            }
            let resend = if verdict == Resync::Keep { Resend::IfChanged } else { Resend::Always };
            link.offer(work.key(), resend);
        }
        for key in inventory.keys().filter(|key| assignment.work(key).is_none()) {
            link.offer_without_work(key);
        }
        link.set_synced();
    }

    pub(crate) fn receive_reports(&self, reports: Reports) -> Result<(), Status> {
        for mut report in reports.reports {
            let key = wire::key(report.id.take())?;
            let Some(work) = self.work(&key) else { continue };
            let Some(news) = wire::report_update(&work, report)? else { continue };
            if let Some(held) = self.state.lock().held.get_mut(&key)
                && let Some(changed) = held.unanswered_since.take()
            {
                self.meters.delivery_seconds.observe(changed.elapsed().as_secs_f64());
            }
            self.report(&work, news);
        }
        Ok(())
    }

    fn work(&self, key: &ObjectKey) -> Option<Arc<ClusterCopy>> {
        self.assignment.borrow().work(key).cloned()
    }

    fn report(&self, work: &ClusterCopy, news: ReportUpdate) {
        self.link.with(|link| link.reports.add(work, news));
        self.queues.add_work(work);
    }

    /// Waits until there is something to send. Nothing is lost if this is cancelled.
    pub(crate) async fn next_orders(&self) -> Orders {
        let mut assignment = self.assignment.clone();
        loop {
            if assignment.wait_for(|assignment| assignment.is_trusted).await.is_err() {
                // The Cluster has gone, and that ends the session.
                return std::future::pending().await;
            }
            let chunk = self.take_chunk();
            if chunk.synced || !chunk.orders.is_empty() || !chunk.unknown.is_empty() {
                return chunk;
            }
            self.link.offered.notified().await;
        }
    }

    /// One chunk of orders, each made from its Work as it is now.
    fn take_chunk(&self) -> Orders {
        let state = &mut *self.state.lock();
        let mut chunk = Orders::default();
        let mut bytes = 0;
        while state.stage >= Stage::SendingDifferences && bytes < CHUNK_BYTES {
            let Some((key, offer)) = self.link.with(Link::next_offer).flatten() else {
                chunk.synced = state.stage == Stage::SendingDifferences;
                state.stage = Stage::Synced;
                break;
            };
            let Some(work) = self.work(&key) else {
                // Absence is never an order. The agent is only told that the hub knows no such Work.
                if state.held.remove(&key).is_some() {
                    let id = wire::id(key);
                    bytes += id.encoded_len();
                    chunk.unknown.push(id);
                }
                continue;
            };
            // The agent keeps what it has. The Work is offered again when its manifest arrives.
            if work.lacks_manifest() && !work.spec.is_removal() {
                continue;
            }
            if self.would_misread(&work) {
                self.report(&work, ReportUpdate::awaiting_upgrade(&work));
            } else if let Some(order) =
                self.order(&work, &offer, state.held.entry(key).or_default())
            {
                bytes += order.encoded_len();
                chunk.orders.push(order);
            }
        }
        chunk
    }

    fn would_misread(&self, work: &ClusterCopy) -> bool {
        let has_scripts = !work.spec.scripts.is_empty() && !work.spec.is_removal();
        !self.removes_carefully && needs_careful_agent(&work.spec)
            || !self.runs_scripts && has_scripts
    }

    /// The Work's order unless the agent has it, with the manifest unless the agent has that.
    fn order(&self, work: &ClusterCopy, offer: &Offer, held: &mut Held) -> Option<Order> {
        let mut order = wire::order(work);
        if self.annotates_policy {
            order = wire::with_policy(order, work);
        }
        if order.digest == held.order_digest && offer.resend == Resend::IfChanged {
            return None;
        }
        if !order.manifest_hash.is_empty() && order.manifest_hash != held.manifest_hash {
            wire::add_manifest(&mut order, work);
            self.meters.sent_manifests.inc();
            held.unanswered_since.get_or_insert(offer.since);
        }
        held.order_digest.clone_from(&order.digest);
        held.manifest_hash.clone_from(&order.manifest_hash);
        Some(order)
    }
}
