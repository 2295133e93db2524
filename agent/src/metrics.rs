//! The agent's metrics.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use towline_proto::v1::{Health, Outcome, Report};
use towline_runtime::monitor::{Metrics, Monitored};

use crate::Agent;

const STATES: [&str; 4] = ["pending", "healthy", "unhealthy", "failed"];

fn state(report: Option<&Report>) -> &'static str {
    match report.map(|report| (report.outcome(), report.health())) {
        Some((Outcome::Failed, _)) => "failed",
        Some((Outcome::Applied | Outcome::Compared, Health::Healthy)) => "healthy",
        Some((Outcome::Applied | Outcome::Compared, _)) => "unhealthy",
        _ => "pending",
    }
}

/// `None` while the agent starts, and then the acting agent, or nothing while it stands by.
#[derive(Default)]
pub(crate) struct Role(Mutex<Option<Weak<Agent>>>);

impl Role {
    pub(crate) fn act(&self, agent: &Arc<Agent>) {
        *self.0.lock() = Some(Arc::downgrade(agent));
    }

    pub(crate) fn stand_by(&self) {
        *self.0.lock() = Some(Weak::new());
    }
}

impl Monitored for Role {
    /// The agent works without the hub, so the link is no part of this. One that stands by is ready,
    /// or a rolling update would never stop the other.
    fn is_ready(&self) -> bool {
        self.0.lock().is_some()
    }

    fn measure(&self, metrics: &mut Metrics) {
        let Some(agent) = self.0.lock().as_ref().map(Weak::upgrade) else { return };
        let connected = agent.as_ref().is_some_and(|agent| agent.turn.is_linked());
        metrics.gauge("agent_connected", "1 while the link is up", connected);
        metrics.gauge("agent_standing_by", "1 while another agent acts", agent.is_none());
        if let Some(agent) = agent {
            agent.measure(metrics);
        }
    }
}

impl Agent {
    fn measure(&self, metrics: &mut Metrics) {
        let count = |wanted| self.holdings.count(|report| state(report) == wanted);
        metrics.gauges(
            "agent_objects",
            "Objects that the agent has an order for",
            "state",
            STATES.map(|state| (state, count(state))),
        );
        let drifted =
            self.holdings.count(|report| report.is_some_and(|report| report.drift.is_some()));
        metrics.gauge("agent_drifted_objects", "Objects with drift that is not put right", drifted);
        metrics.gauge(
            "agent_orphans",
            "Objects that the hub has no Work for",
            self.holdings.orphans().count,
        );
        metrics.gauge("agent_queue_depth", "Objects that wait for their turn", self.queue.depth());
        metrics.counter("agent_received_bytes", "Bytes from the hub", self.meter.received());
        metrics.counter("agent_sent_bytes", "Bytes to the hub", self.meter.sent());
        if let Some(certificate) = self.identity.certificate() {
            let expiry = certificate.expiry.as_second();
            metrics.gauge(
                "agent_certificate_expiry_timestamp_seconds",
                "When the certificate expires",
                expiry,
            );
        }
    }
}
