//! One agent's stream. Its cluster comes from the certificate, and every lookup is within it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};
use tonic::{Code, Status, Streaming};
use towline_api::crd::WORK;
use towline_api::object::ObjectKey;
use towline_plan::cluster_status::Agent;
use towline_plan::fleet::trouble;
use towline_plan::join::admit;
use towline_plan::names::execution_namespace;
use towline_plan::placement::needs_careful_agent;
use towline_plan::work_status::News;
use towline_proto::v1::agent_message::Body as FromAgent;
use towline_proto::v1::hub_message::Body as ToAgent;
use towline_proto::v1::{
    AgentHeartbeat, AgentMessage, HubHeartbeat, HubMessage, Inventory, Orders, Reports, Welcome,
};
use towline_proto::{
    CAPABILITY_CAREFUL_REMOVAL, CAPABILITY_RENEWAL, CAPABILITY_SURVEY, CAPABILITY_WORKS,
    CHUNK_BYTES, MAX_HOLDINGS, capabilities, tidy,
};
use towline_runtime::meter::Meter;

use super::claim::claim;
use super::connection::{Connection, caller};
use super::{Gateway, Limit, out_of_order, renewal, wire};
use crate::Hub;
use crate::links::{Link, Seat, superseded};
use crate::pki::Credential;

type Outbound = mpsc::Sender<Result<HubMessage, Status>>;

/// What the hub keeps of one inventory. Real names take a tenth of it.
const MAX_INVENTORY_BYTES: usize = 128 << 20;
const UNTRUSTED_PAUSE: Duration = Duration::from_millis(200);

/// What the agent holds for one object, as far as this stream knows.
#[derive(Default)]
struct Held {
    order_digest: String,
    manifest_hash: String,
    /// When the Work changed, until the agent has answered.
    unanswered: Option<Instant>,
}

struct Stream {
    gateway: Arc<Gateway>,
    hub: Arc<Hub>,
    seat: Seat,
    meter: Arc<Meter>,
    credential: Credential,
    /// The agent looks before it deletes, and knows every kind of cascade.
    is_careful: bool,
    /// `None` until the inventory is whole. No order is sent before that.
    held: Mutex<Option<HashMap<ObjectKey, Held>>>,
}

/// Checks the agent's greeting, and starts serving it.
pub(super) async fn open(
    connection: &Connection,
    credential: Credential,
    mut inbound: Streaming<AgentMessage>,
) -> Result<mpsc::Receiver<Result<HubMessage, Status>>, Status> {
    let (gateway, meter) = (connection.gateway.clone(), connection.meter.clone());
    let hub = gateway.hub.clone();
    let Some(FromAgent::Hello(hello)) = next(&hub, &meter, &mut inbound, || {}).await? else {
        return Err(Status::invalid_argument("a link must begin with Hello"));
    };
    let can = |wanted| hello.capabilities.iter().any(|capability| capability == wanted);
    if !can(CAPABILITY_WORKS) {
        return Err(Status::failed_precondition(format!(
            "the agent lacks the capability {CAPABILITY_WORKS:?}"
        )));
    }
    let (caller, renews) =
        (caller(&credential, &hello.cluster, hello.member_uid.clone()), can(CAPABILITY_RENEWAL));
    let is_careful = can(CAPABILITY_CAREFUL_REMOVAL);
    let agent = Agent {
        version: tidy(&hello.agent_version),
        certificate_expiry: credential.facts.expiry,
        certificate_authority: credential.authority.clone(),
        awaits_survey: can(CAPABILITY_SURVEY),
        ..Agent::default()
    };
    hub.replica.fence().map_err(|_| out_of_order())?;
    let holder = claim(&gateway, &caller).await?;
    let (seat, ended) = {
        // Under the lock, so that a Cluster removed or claimed at this moment still ends the stream.
        let state = hub.state.lock();
        let cluster = state.cluster(&caller.cluster).map(|cluster| &**cluster);
        admit(&caller, cluster).map_err(Status::permission_denied)?;
        if cluster.and_then(|cluster| cluster.status.link.as_ref()) != Some(&holder) {
            return Err(superseded());
        }
        tracing::info!(
            cluster = caller.cluster,
            version = agent.version,
            epoch = holder.epoch,
            "an agent connected"
        );
        // It may have little of its grace period left.
        if trouble(&state.fleet, &caller.cluster).is_none() {
            hub.queues.clusters.add(caller.cluster.clone());
        }
        hub.links.open(caller, holder, agent)
    };

    let ((outbound, receiver), links) = (mpsc::channel(2), connection.links.clone());
    let stream =
        Stream { gateway, hub, seat, meter, credential, is_careful, held: Mutex::default() };
    links.send_modify(|links| *links += 1);
    tokio::spawn(async move {
        let why = tokio::select! {
            Err(why) = stream.receive(inbound) => why,
            Err(why) = stream.send(&outbound, renews) => why,
            Err(why) = renewal::while_accepted(&stream.hub, &stream.credential) => why,
            () = stream.hub.replica.until_cut_off(stream.hub.patience()) => out_of_order(),
            Ok(why) = ended => why,
        };
        stream.hub.links.leave(&stream.seat);
        links.send_modify(|links| *links -= 1);
        tracing::info!(cluster = stream.seat.cluster, why = why.message(), "an agent's link ended");
        let _ = outbound.send_timeout(Err(why), stream.hub.options.heartbeat_grace).await;
    });
    Ok(receiver)
}

/// `None` is a message from a newer agent that this hub does not know.
async fn next(
    hub: &Hub,
    meter: &Meter,
    inbound: &mut Streaming<AgentMessage>,
    on_bytes: impl FnMut(),
) -> Result<Option<FromAgent>, Status> {
    match meter.unless_silent(hub.options.heartbeat_grace, inbound.message(), on_bytes).await {
        Some(Ok(Some(message))) => Ok(message.body),
        Some(Ok(None)) => Err(Status::cancelled("the agent closed the stream")),
        Some(Err(why)) if matches!(why.code(), Code::OutOfRange | Code::ResourceExhausted) => {
            Err(Limit::Size.refuse(hub, why.message()))
        }
        Some(Err(why)) => Err(why),
        None => Err(Status::deadline_exceeded("no heartbeat within the grace period")),
    }
}

impl Stream {
    fn link<T>(&self, act: impl FnOnce(&mut Link) -> T) -> Option<T> {
        self.hub.links.with(&self.seat, act)
    }

    fn review_cluster(&self) {
        self.hub.queues.clusters.add(self.seat.cluster.clone());
    }

    fn note(&self, change: impl FnOnce(&mut Agent)) {
        self.link(|link| link.agent.as_mut().map(change));
        self.review_cluster();
    }

    async fn receive(&self, mut inbound: Streaming<AgentMessage>) -> Result<Infallible, Status> {
        let (mut inventory, mut inventory_bytes) = (Some(HashMap::new()), 0);
        let hear = || self.link(Link::hear).unwrap_or_default();
        loop {
            let body = next(&self.hub, &self.meter, &mut inbound, hear).await?;
            let charged = self.gateway.limits.charge(&self.seat.cluster, body.as_ref());
            charged.map_err(|limit| Limit::Reports.refuse(&self.hub, limit))?;
            match body {
                Some(FromAgent::Heartbeat(heartbeat)) => self.on_heartbeat(&heartbeat)?,
                Some(FromAgent::Inventory(chunk)) => {
                    inventory_bytes += prost::Message::encoded_len(&chunk);
                    if inventory_bytes > MAX_INVENTORY_BYTES {
                        return Err(
                            Limit::Size.refuse(&self.hub, "an inventory may take at most 128 MiB")
                        );
                    }
                    self.on_inventory(&mut inventory, chunk)?;
                }
                Some(FromAgent::Reports(reports)) => self.on_reports(reports)?,
                Some(FromAgent::Orphans(orphans)) => {
                    let orphans = wire::orphans(orphans)?;
                    self.note(|agent| agent.orphans = Some(orphans));
                }
                Some(FromAgent::Survey(survey)) => {
                    let (apis, capacity) =
                        (survey.apis.map(wire::apis), survey.capacity.map(wire::capacity));
                    let apis = apis.map(|list| self.hub.state.lock().api_lists.share(list.into()));
                    self.note(|agent| {
                        agent.apis = apis.or(agent.apis.take());
                        agent.capacity = capacity.map(Arc::new).or(agent.capacity.take());
                        agent.awaits_survey = false;
                    });
                }
                Some(FromAgent::Hello(_)) | None => {}
            }
            hear();
        }
    }

    fn on_heartbeat(&self, heartbeat: &AgentHeartbeat) -> Result<(), Status> {
        let api_server = match heartbeat.api_server_error.as_str() {
            "" => Ok(tidy(&heartbeat.kubernetes_version)),
            error => Err(tidy(error)),
        };
        // The first heartbeat of a healthy agent can wait for the sync, which saves a write.
        let worth_a_look = api_server.is_err() || self.held.lock().is_some();
        if self.link(|link| link.set_api_server(api_server)) == Some(true) && worth_a_look {
            let charged = self.gateway.limits.charge_survey(&self.seat.cluster);
            charged.map_err(|limit| Limit::Reports.refuse(&self.hub, limit))?;
            self.review_cluster();
        }
        Ok(())
    }

    fn on_inventory(
        &self,
        inventory: &mut Option<HashMap<ObjectKey, (Held, String)>>,
        chunk: Inventory,
    ) -> Result<(), Status> {
        let gathered = inventory
            .as_mut()
            .ok_or_else(|| Status::invalid_argument("the inventory has already ended"))?;
        if gathered.len() + chunk.holdings.len() > MAX_HOLDINGS {
            return Err(Limit::Size
                .refuse(&self.hub, format!("an agent may hold at most {MAX_HOLDINGS} objects")));
        }
        for holding in chunk.holdings {
            let held = Held {
                order_digest: wire::digest(holding.order_digest)?,
                manifest_hash: wire::digest(holding.manifest_hash)?,
                unanswered: None,
            };
            gathered.insert(wire::key(holding.id)?, (held, wire::digest(holding.report_digest)?));
        }
        if let Some(whole) = inventory.take_if(|_| chunk.last) {
            self.compare(whole);
            self.review_cluster();
        }
        Ok(())
    }

    /// Offers whatever differs between the agent's inventory and the cluster's Works.
    fn compare(&self, inventory: HashMap<ObjectKey, (Held, String)>) {
        let (state, cluster) = (self.hub.state.lock(), &self.seat.cluster);
        // A cluster that is still Ready keeps its stored reports until new ones come, so that a
        // restart shows nowhere. One that was away must not turn Ready on them.
        let was_away = trouble(&state.fleet, cluster).is_some();
        self.link(|link| {
            for (_, work) in state.works.in_namespace(&execution_namespace(cluster)) {
                let theirs =
                    inventory.get(work.key()).map(|(_, report_digest)| report_digest.as_str());
                let ours = link.report_digest(work);
                let (has_report, agreed) = (ours.is_some(), ours.is_some() && ours == theirs);
                if was_away && has_report && !agreed {
                    link.tell(work, News::Retracted);
                    self.hub.queues.add_work_in_bulk(work);
                }
                link.offer(work.key(), !agreed);
            }
            inventory.keys().for_each(|key| link.offer(key, false));
            link.set_synced();
        });
        drop(state);
        *self.held.lock() =
            Some(inventory.into_iter().map(|(key, (held, _))| (key, held)).collect());
        self.seat.wake.notify_one();
    }

    fn on_reports(&self, reports: Reports) -> Result<(), Status> {
        for mut report in reports.reports {
            let key = wire::key(report.id.take())?;
            let Some(work) = self.hub.state.lock().deliverable(&self.seat.cluster, &key).cloned()
            else {
                continue;
            };
            if let Some(news) = wire::news(&work, report)? {
                let changed = self
                    .held
                    .lock()
                    .as_mut()
                    .and_then(|held| held.get_mut(&key)?.unanswered.take());
                changed.inspect(|changed| {
                    self.hub.meters.delivery.observe(changed.elapsed().as_secs_f64())
                });
                self.link(|link| link.tell(&work, news));
                self.hub.queues.add_work(&work);
            }
        }
        Ok(())
    }

    async fn send(&self, outbound: &Outbound, mut renews: bool) -> Result<Infallible, Status> {
        let options = &self.hub.options;
        let milliseconds =
            |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        let mut body = ToAgent::Welcome(Welcome {
            hub_version: crate::VERSION.into(),
            capabilities: capabilities(),
            heartbeat_interval_ms: milliseconds(options.heartbeat_interval),
            // The agent gives up first, so that it has time to get away from a replica that hangs.
            heartbeat_grace_ms: milliseconds(
                (options.heartbeat_grace * 3 + options.heartbeat_interval) / 4,
            ),
        });
        let mut synced = false;
        let mut heartbeats = tokio::time::interval(options.heartbeat_interval);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut renewal = std::pin::pin!(renewal::when_due(&self.hub, &self.credential));
        loop {
            outbound
                .send(Ok(HubMessage { body: Some(body) }))
                .await
                .map_err(|_| Status::cancelled("the connection closed"))?;
            body = tokio::select! {
                biased;
                _ = heartbeats.tick() => ToAgent::Heartbeat(HubHeartbeat {}),
                renewed = &mut renewal, if renews => {
                    renews = false;
                    ToAgent::Renewal(renewed?)
                }
                orders = self.next_orders(&mut synced) => ToAgent::Orders(orders),
            };
        }
    }

    async fn next_orders(&self, synced: &mut bool) -> Orders {
        loop {
            // A cache that is behind may still hold an order that has been withdrawn.
            while !self.hub.state.lock().trust.trusts(WORK.plural) {
                tokio::time::sleep(UNTRUSTED_PAUSE).await;
            }
            let (mut orders, drained) = self.take_offers();
            orders.synced = drained && !std::mem::replace(synced, true);
            if orders.synced || !orders.orders.is_empty() || !orders.unknown.is_empty() {
                return orders;
            }
            self.seat.wake.notified().await;
        }
    }

    /// One chunk of orders, each made from its Work as it is now, and whether that was all.
    fn take_offers(&self) -> (Orders, bool) {
        let (mut chunk, mut bytes) = (Orders::default(), 0);
        let mut all_held = self.held.lock();
        while let Some(all_held) = all_held.as_mut().filter(|_| bytes < CHUNK_BYTES)
            && let Some((key, offer)) = self.link(Link::next_offer).flatten()
        {
            let work = self.hub.state.lock().deliverable(&self.seat.cluster, &key).cloned();
            let Some(work) = work else {
                if all_held.remove(&key).is_some() {
                    let id = wire::id(key);
                    bytes += prost::Message::encoded_len(&id);
                    chunk.unknown.push(id);
                }
                continue;
            };
            if !self.is_careful && needs_careful_agent(&work.spec) {
                self.link(|link| link.tell(&work, News::awaiting_upgrade(&work)));
                self.hub.queues.add_work(&work);
                continue;
            }
            let (mut order, held) = (wire::order(&work), all_held.entry(key).or_default());
            if order.digest == held.order_digest && !offer.force {
                continue;
            }
            if !order.manifest_hash.is_empty() && order.manifest_hash != held.manifest_hash {
                wire::add_manifest(&mut order, &work);
                self.hub.meters.manifests.inc();
            }
            *held = Held {
                order_digest: order.digest.clone(),
                manifest_hash: order.manifest_hash.clone(),
                unanswered: held
                    .unanswered
                    .or(Some(offer.since).filter(|_| !order.manifest.is_empty())),
            };
            bytes += prost::Message::encoded_len(&order);
            chunk.orders.push(order);
        }
        (chunk, all_held.is_some() && bytes < CHUNK_BYTES)
    }
}
