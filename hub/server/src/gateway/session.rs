//! One agent's session: who it is, that it is alive, and the services that it carries.
//!
//! To add a service, give it a field in `Session`, and an arm in `receive` and in `send`.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::MissedTickBehavior;
use tonic::{Code, Status, Streaming};
use towline_api::cluster::LinkHolder;
use towline_plan::join::{Caller, admit};
use towline_plan::status::cluster::Agent;
use towline_plan::status::liveness::is_in_touch;
use towline_process::meter::Meter;
use towline_proto::v1::agent_message::Body as FromAgent;
use towline_proto::v1::hub_message::Body as ToAgent;
use towline_proto::v1::{AgentMessage, HubHeartbeat, HubMessage};
use towline_proto::{
    CAPABILITY_CAREFUL_REMOVAL, CAPABILITY_POLICY_ANNOTATIONS, CAPABILITY_RENEWAL,
    CAPABILITY_SCRIPTS, CAPABILITY_SURVEY, CAPABILITY_TUNNEL, CAPABILITY_WORKS, fingerprint, tidy,
};
use tracing::Instrument;

use super::claim::Claims;
use super::limits::{Limit, Limits};
use super::meters::Meters;
use super::services::heartbeat::Heartbeat;
use super::services::renewal::Renewal;
use super::services::survey::Survey;
use super::services::work_sync::WorkSync;
use super::wire::{self, api_server_unavailable};
use crate::ha::Replica;
use crate::links::{
    ApiLists, Assignment, Assignments, Link, LinkHandle, Links, Tunnel, superseded,
};
use crate::options::Options;
use crate::pki::{Credential, CurrentAuthorities};
use crate::queues::Queues;

const REQUIRED_CAPABILITIES: [&str; 3] = [CAPABILITY_WORKS, CAPABILITY_SURVEY, CAPABILITY_RENEWAL];

/// Boxed, because a channel has room for 32 from the start.
pub(super) type Outgoing = Box<Result<HubMessage, Status>>;

/// The messages from an agent, and the count of its connection's bytes.
pub(super) struct Inbound {
    pub(super) messages: Streaming<AgentMessage>,
    pub(super) meter: Arc<Meter>,
}

/// What a connection keeps of its session.
pub(super) struct Opened {
    pub(super) outgoing: mpsc::Receiver<Outgoing>,
    pub(super) tunnel: Arc<Tunnel>,
}

/// Opens sessions.
pub(crate) struct Sessions {
    pub(crate) options: Options,
    pub(crate) replica: Arc<Replica>,
    pub(crate) authorities: CurrentAuthorities,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) links: Arc<Links>,
    pub(crate) api_lists: Arc<ApiLists>,
    pub(crate) queues: Arc<Queues>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) meters: Arc<Meters>,
    pub(crate) claims: Claims,
}

struct Session {
    sessions: Arc<Sessions>,
    link: LinkHandle,
    heartbeat: Heartbeat,
    work_sync: WorkSync,
    survey: Survey,
    renewal: Renewal,
}

/// The cluster's name comes from the certificate. The rest is the agent's own word, to be checked.
pub(super) fn caller(credential: &Credential, claimed_cluster: &str, member_uid: String) -> Caller {
    Caller {
        cluster: credential.facts.name.clone(),
        key_fingerprint: fingerprint(&credential.facts.key),
        claimed_cluster: tidy(claimed_cluster),
        member_uid,
    }
}

impl Sessions {
    /// Whether the certificate's key is the one on its Cluster. A removed cluster's still verifies.
    pub(super) fn is_in_fleet(&self, Credential { facts, .. }: &Credential) -> bool {
        let cluster = self.assignments.cluster(&facts.name);
        cluster.is_some_and(|cluster| {
            cluster.whole_spec().towline.key_fingerprint == fingerprint(&facts.key)
        })
    }

    /// Whether the caller's cluster has a session. Fails if the caller could not open one.
    pub(super) fn is_linked(&self, caller: &Caller) -> Result<bool, Status> {
        let cluster = self.assignments.cluster(&caller.cluster);
        admit(caller, cluster.as_deref()).map_err(Status::permission_denied)?;
        Ok(cluster.is_some_and(|cluster| self.links.is_linked(&cluster, &self.replica.id)))
    }

    /// Checks the agent's greeting, and starts serving it. `running` counts the session while it lasts.
    pub(super) async fn open(
        self: &Arc<Self>,
        credential: Credential,
        mut inbound: Inbound,
        running: &watch::Sender<usize>,
    ) -> Result<Opened, Status> {
        let Some(FromAgent::Hello(hello)) = self.next_message(&mut inbound, || {}).await? else {
            return Err(Status::invalid_argument("a link must begin with Hello"));
        };
        let has = |wanted: &str| hello.capabilities.iter().any(|capability| capability == wanted);
        if let Some(missing) = REQUIRED_CAPABILITIES.into_iter().find(|wanted| !has(wanted)) {
            let why = format!("the agent lacks the capability {missing:?}");
            return Err(Status::failed_precondition(why));
        }
        let caller = caller(&credential, &hello.cluster, hello.member_uid.clone());
        let agent = Agent {
            version: tidy(&hello.agent_version),
            certificate_expiry: credential.facts.expiry,
            certificate_authority: credential.authority.clone(),
            awaits_survey: true,
            ..Agent::default()
        };
        self.replica.fence().map_err(|_| api_server_unavailable())?;
        let assignment = self.assignments.subscribe(&caller.cluster);
        let holder = self.claims.claim(&caller, &assignment).await?;
        let span = tracing::info_span!("link", cluster = caller.cluster, epoch = holder.epoch);
        let (link, ended) = self.take_link(&assignment, caller, holder, agent)?;
        let (tunnel, requests) = Tunnel::new(has(CAPABILITY_TUNNEL));
        link.with(|link| link.set_tunnel(tunnel.clone()));

        let session = Session {
            heartbeat: Heartbeat {
                link: link.clone(),
                limits: self.limits.clone(),
                queues: self.queues.clone(),
            },
            work_sync: WorkSync {
                link: link.clone(),
                assignment,
                queues: self.queues.clone(),
                limits: self.limits.clone(),
                meters: self.meters.clone(),
                removes_carefully: has(CAPABILITY_CAREFUL_REMOVAL),
                runs_scripts: has(CAPABILITY_SCRIPTS),
                annotates_policy: has(CAPABILITY_POLICY_ANNOTATIONS),
                state: Default::default(),
                inventory_ended: Default::default(),
            },
            survey: Survey {
                link: link.clone(),
                api_lists: self.api_lists.clone(),
                queues: self.queues.clone(),
            },
            renewal: Renewal {
                credential,
                authorities: self.authorities.clone(),
                lifetime: self.options.certificate_lifetime,
            },
            sessions: self.clone(),
            link,
        };
        let (outbound, outgoing) = mpsc::channel(2);
        running.send_modify(|sessions| *sessions += 1);
        tokio::spawn(
            session.run(inbound, outbound, requests, ended, running.clone()).instrument(span),
        );
        Ok(Opened { outgoing, tunnel })
    }

    /// The assignment stays locked from the check until the link is open, so that a Cluster which is
    /// removed or claimed at this moment still ends the session.
    fn take_link(
        &self,
        assignment: &watch::Receiver<Assignment>,
        caller: Caller,
        holder: LinkHolder,
        agent: Agent,
    ) -> Result<(LinkHandle, oneshot::Receiver<Status>), Status> {
        let assignment = assignment.borrow();
        let cluster = assignment.cluster.as_deref();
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
        let (link, ended) = self.links.open(caller, holder, agent);
        // A cluster that is still Ready may have little of its grace period left.
        if is_in_touch(cluster) {
            self.queues.clusters.add(link.cluster.clone());
        }
        Ok((link, ended))
    }

    /// `None` is a message from a newer agent that this hub does not know.
    async fn next_message(
        &self,
        Inbound { messages, meter }: &mut Inbound,
        on_bytes: impl FnMut(),
    ) -> Result<Option<FromAgent>, Status> {
        let grace = self.options.heartbeat_grace;
        match meter.unless_silent(grace, messages.message(), on_bytes).await {
            Some(Ok(Some(message))) => Ok(message.body),
            Some(Ok(None)) => Err(Status::cancelled("the agent closed the stream")),
            Some(Err(why)) if matches!(why.code(), Code::OutOfRange | Code::ResourceExhausted) => {
                Err(self.limits.refuse(Limit::Size, why.message()))
            }
            Some(Err(why)) => Err(why),
            None => Err(Status::deadline_exceeded("no heartbeat within the grace period")),
        }
    }
}

impl Session {
    async fn run(
        self,
        inbound: Inbound,
        outbound: mpsc::Sender<Outgoing>,
        requests: mpsc::Receiver<Box<ToAgent>>,
        ended: oneshot::Receiver<Status>,
        running: watch::Sender<usize>,
    ) {
        let why = tokio::select! {
            Err(why) = self.receive(inbound) => why,
            Err(why) = self.work_sync.start(&self.sessions.claims) => why,
            Err(why) = self.send(&outbound, requests) => why,
            why = self.renewal.until_refused() => why,
            () = self.sessions.replica.until_cut_off() => api_server_unavailable(),
            Ok(why) = ended => why,
        };
        self.link.with(|link| link.session = None);
        running.send_modify(|sessions| *sessions -= 1);
        tracing::info!(cluster = self.link.cluster, why = why.message(), "an agent's link ended");
        let _ =
            outbound.send_timeout(Box::new(Err(why)), self.sessions.options.heartbeat_grace).await;
    }

    /// Passes each message to its service. Any byte counts as a sign of life.
    async fn receive(&self, mut inbound: Inbound) -> Result<Infallible, Status> {
        let note_heard = || self.link.with(Link::note_heard).unwrap_or_default();
        loop {
            let body = self.sessions.next_message(&mut inbound, note_heard).await?;
            self.sessions.limits.charge(&self.link.cluster, body.as_ref())?;
            match body {
                Some(FromAgent::Heartbeat(heartbeat)) => self.heartbeat.receive(&heartbeat)?,
                Some(FromAgent::Inventory(chunk)) => self.work_sync.receive_inventory(chunk)?,
                Some(FromAgent::Reports(reports)) => self.work_sync.receive_reports(reports)?,
                Some(FromAgent::Survey(survey)) => self.survey.receive(survey),
                Some(FromAgent::Orphans(orphans)) => self.survey.receive_orphans(orphans)?,
                Some(FromAgent::Hello(_)) | None => {}
            }
            note_heard();
        }
    }

    /// Sends the welcome, and then what the services have. Heartbeats go first.
    ///
    /// Users' requests go before orders. Each is small, and only so many can be open, so orders still get their turn.
    async fn send(
        &self,
        outbound: &mpsc::Sender<Outgoing>,
        mut requests: mpsc::Receiver<Box<ToAgent>>,
    ) -> Result<Infallible, Status> {
        let Options { heartbeat_interval, heartbeat_grace, .. } = self.sessions.options;
        // The agent gives up first, so that it has time to get away from a replica that hangs.
        let agents_grace = (heartbeat_grace * 3 + heartbeat_interval) / 4;
        let mut body = ToAgent::Welcome(wire::welcome(heartbeat_interval, agents_grace));
        let mut heartbeats = tokio::time::interval(heartbeat_interval);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut renewal = std::pin::pin!(self.renewal.when_due());
        let mut is_renewed = false;
        loop {
            let sent = outbound.send(Box::new(Ok(HubMessage { body: Some(body) }))).await;
            sent.map_err(|_| Status::cancelled("the connection closed"))?;
            body = tokio::select! {
                biased;
                _ = heartbeats.tick() => ToAgent::Heartbeat(HubHeartbeat {}),
                certificate = &mut renewal, if !is_renewed => {
                    is_renewed = true;
                    ToAgent::Renewal(certificate?)
                }
                Some(request) = requests.recv() => *request,
                orders = self.work_sync.next_orders() => ToAgent::Orders(orders),
            };
        }
    }
}
