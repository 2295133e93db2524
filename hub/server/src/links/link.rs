//! One cluster's link: its open session if it has one, and when it was last heard and healthy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tonic::Status;
use towline_api::cluster::LinkHolder;
use towline_api::object::ObjectKey;
use towline_plan::join::Caller;
use towline_plan::status::cluster::{Agent, Contact};

use super::reports::PendingReports;
use super::tunnel::Tunnel;

pub(crate) struct Link {
    pub(crate) session: Option<OpenSession>,
    heard_at: Instant,
    pub(super) healthy_at: Instant,
    pub(super) has_been_healthy: bool,
    /// When its agent was last turned away because the hub or its API server was busy.
    pub(super) turned_away_at: Option<Instant>,
    /// `None` until an agent has connected to this replica.
    pub(crate) agent: Option<Agent>,
    pub(crate) reports: PendingReports,
}

pub(crate) struct OpenSession {
    pub(super) caller: Caller,
    pub(super) holder: LinkHolder,
    /// The agent's inventory has been compared with the cluster's Works.
    pub(super) is_synced: bool,
    /// Each object is listed once, however often it changed.
    pub(super) offers: BTreeMap<(Priority, ObjectKey), Offer>,
    /// Notified when there are offers.
    pub(super) offered: Arc<Notify>,
    /// `None` for a moment, while the session starts.
    pub(super) tunnel: Option<Arc<Tunnel>>,
    /// Tells the session why it must end.
    pub(super) end: oneshot::Sender<Status>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resend {
    /// The order is sent only if it differs from the one that the agent holds.
    IfChanged,
    /// It is sent in any case, which makes the agent report again.
    Always,
}

/// An object whose order the session has yet to look at.
pub(crate) struct Offer {
    pub(crate) resend: Resend,
    pub(crate) since: Instant,
}

/// Namespaces and CRDs go first, so that a large sync does not begin with failures.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// An agent must know its orphans before it deletes what may support them.
    WithoutWork,
    Prerequisite,
    Other,
}

pub(crate) fn superseded() -> Status {
    Status::aborted("another agent connected for this cluster; run only one")
}

impl Link {
    pub(super) fn new(grace_used: Duration) -> Self {
        let now = Instant::now();
        Self {
            session: None,
            heard_at: now,
            healthy_at: now.checked_sub(grace_used).unwrap_or(now),
            has_been_healthy: false,
            turned_away_at: None,
            agent: None,
            reports: PendingReports::default(),
        }
    }

    /// Whether nothing keeps the cluster from being Ready.
    fn is_healthy(&self) -> bool {
        let Some(agent) = &self.agent else { return false };
        let is_member_ready = matches!(agent.api_server, Some(Ok(_))) && !agent.awaits_survey;
        is_member_ready && self.is_synced() && !self.reports.has_stale()
    }

    fn note_health(&mut self) {
        if self.is_healthy() {
            self.healthy_at = self.heard_at;
            self.has_been_healthy = true;
        }
    }

    pub(crate) fn note_heard(&mut self) {
        self.heard_at = Instant::now();
        self.note_health();
    }

    pub(super) fn contact(&mut self) -> Contact {
        self.note_health();
        Contact {
            silent_for: self.heard_at.elapsed(),
            unhealthy_for: self.healthy_at.elapsed(),
            is_healthy: self.is_healthy(),
            agent: self.agent.clone(),
        }
    }

    /// Says whether this differs from the last heartbeat.
    pub(crate) fn set_api_server(&mut self, state: Result<String, String>) -> bool {
        let Some(agent) = &mut self.agent else { return false };
        let is_changed = agent.api_server.as_ref() != Some(&state);
        agent.api_server = Some(state);
        is_changed
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.is_synced)
    }

    pub(crate) fn set_synced(&mut self) {
        if let Some(session) = &mut self.session {
            session.is_synced = true;
        }
    }

    pub(crate) fn set_tunnel(&mut self, tunnel: Arc<Tunnel>) {
        if let Some(session) = &mut self.session {
            session.tunnel = Some(tunnel);
        }
    }

    pub(crate) fn offer(&mut self, key: &ObjectKey, resend: Resend) {
        let is_prerequisite = key.is_namespace() || key.is_crd();
        let priority = if is_prerequisite { Priority::Prerequisite } else { Priority::Other };
        self.offer_in_turn(priority, key, resend);
    }

    pub(crate) fn offer_without_work(&mut self, key: &ObjectKey) {
        self.offer_in_turn(Priority::WithoutWork, key, Resend::IfChanged);
    }

    fn offer_in_turn(&mut self, priority: Priority, key: &ObjectKey, resend: Resend) {
        let Some(session) = &mut self.session else { return };
        let entry = session.offers.entry((priority, key.clone()));
        let offer = entry.or_insert_with(|| Offer { resend, since: Instant::now() });
        offer.resend = offer.resend.max(resend);
        session.offered.notify_one();
    }

    pub(crate) fn next_offer(&mut self) -> Option<(ObjectKey, Offer)> {
        self.session.as_mut()?.offers.pop_first().map(|((_, key), offer)| (key, offer))
    }

    pub(super) fn end_session(&mut self, why: Status) {
        if let Some(session) = self.session.take() {
            let _ = session.end.send(why);
        }
    }
}
