//! Knative. In every kind, Ready is Unknown while the controller works and False once it has failed.

use serde_json::Value;

use super::rule::{Rule, STATEFUL, STATELESS, SUPPORTING};
use crate::health::{Health, wait_for};

const SERVING: &str = "serving.knative.dev";

pub(super) const RULES: &[Rule] = &[
    // Knative's autoscaler sets the replicas, so there is nothing to divide.
    Rule {
        group: SERVING,
        kinds: &["Service", "Configuration"],
        against_spec: latest_revision_is_ready,
        ..STATELESS
    },
    Rule { group: SERVING, kinds: &["Route", "DomainMapping"], ..SUPPORTING },
    // These may hold events that are not delivered yet.
    Rule { group: "eventing.knative.dev", kinds: &["Broker", "Trigger"], ..STATEFUL },
    Rule { group: "messaging.knative.dev", kinds: &["Channel", "Subscription"], ..STATEFUL },
    Rule {
        group: "sources.knative.dev",
        kinds: &["ApiServerSource", "ContainerSource", "PingSource", "SinkBinding"],
        ..STATEFUL
    },
];

fn latest_revision_is_ready(object: &Value) -> Health {
    let status = &object["status"];
    let is_ready = status["latestReadyRevisionName"] == status["latestCreatedRevisionName"];
    wait_for(is_ready, "its latest revision is not ready yet")
}
