//! The agent's metrics.

use std::sync::Arc;

use parking_lot::Mutex;
use towline_process::monitor::{Metrics, Monitored};
use towline_proto::v1::{Health, Outcome, Report};

use crate::agent::Agent;
use crate::enrol::Identity;

const STATES: [&str; 4] = ["pending", "healthy", "unhealthy", "failed"];

fn state(report: Option<&Report>) -> &'static str {
    match report.map(|report| (report.outcome(), report.health())) {
        Some((Outcome::Failed, _)) => "failed",
        Some((Outcome::Applied | Outcome::Compared, Health::Healthy)) => "healthy",
        Some((Outcome::Applied | Outcome::Compared, _)) => "unhealthy",
        _ => "pending",
    }
}

#[derive(Clone, Default)]
pub(crate) enum Role {
    #[default]
    Starting,
    StandingBy,
    Leading(Arc<Agent>, Arc<Identity>),
}

#[derive(Default)]
pub(crate) struct AgentMetrics(Mutex<Role>);

impl AgentMetrics {
    pub(crate) fn set(&self, role: Role) {
        *self.0.lock() = role;
    }
}

impl Monitored for AgentMetrics {
    /// The agent works without the hub, so the link is no part of this. One that stands by is ready,
    /// or a rolling update would never stop the other.
    fn is_ready(&self) -> bool {
        !matches!(*self.0.lock(), Role::Starting)
    }

    fn measure(&self, metrics: &mut Metrics) {
        let leader = match self.0.lock().clone() {
            Role::Starting => return,
            Role::StandingBy => None,
            Role::Leading(agent, identity) => Some((agent, identity)),
        };
        let connected = leader.as_ref().is_some_and(|(agent, _)| agent.leadership.is_linked());
        metrics.gauge("agent_connected", "1 while the link is up", connected);
        metrics.gauge("agent_standing_by", "1 while another agent acts", leader.is_none());
        let Some((agent, identity)) = leader else { return };

        let desired = &agent.desired;
        let objects = STATES.map(|name| (name, desired.count(|report| state(report) == name)));
        let help = "Objects that the agent has an order for";
        metrics.gauges("agent_objects", help, "state", objects);
        let drifted = desired.count(|report| report.is_some_and(|report| report.drift.is_some()));
        metrics.gauge("agent_drifted_objects", "Objects with drift that is not put right", drifted);
        let orphans = desired.orphans().count;
        metrics.gauge("agent_orphans", "Objects that the hub has no Work for", orphans);
        metrics.gauge("agent_queue_depth", "Objects that wait for their turn", agent.queue.depth());
        metrics.counter("agent_received_bytes", "Bytes from the hub", agent.meter.received());
        metrics.counter("agent_sent_bytes", "Bytes to the hub", agent.meter.sent());
        if let Some(certificate) = identity.certificate() {
            let name = "agent_certificate_expiry_timestamp_seconds";
            metrics.gauge(name, "When the certificate expires", certificate.expiry.as_second());
        }
    }
}
