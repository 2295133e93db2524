//! Waiting until the hub and the agents have acted on every earlier change.
//!
//! A test needs this before it asserts that something did not happen. Waiting for one new object is not enough:
//! namespaces take turns in every queue, and bulk work gives way, so the new object can overtake older ones.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::fixtures::{binding, config_map, deployment, namespace, policy};
use super::fleet::{ALL, Fleet};
use super::paths::at;
use super::waiting::eventually;

/// Returns once the earlier changes to the namespace `ns`, and the restarts before this call, have had their effects.
///
/// 1. Markers go to the members and become Ready. A watch delivers in order, so the hub has then seen each earlier
///    change to a Namespace, Deployment, ConfigMap, PropagationPolicy, binding or Work.
/// 2. Every queue is seen empty, so whatever those changes queued has started.
/// 3. Every agent has finished each order that it holds, and every Work of `ns` has its agent's report.
/// 4. One step can cause another, and the hub's metrics do not count a key that is being handled. So all this is
///    repeated, until no Work or binding of `ns` changes during a whole round.
///
/// Other tests on the same fleet can delay it, but need not be idle: each queue has to be empty only for a moment.
/// It does not wait for the hub's timers, such as a toleration. It needs one hub, and all three agents running.
#[track_caller]
pub(crate) fn until_settled(fleet: &Fleet, ns: &str) {
    let round = || {
        pass_markers(fleet);
        until_hub_queues_are_empty(fleet);
        for member in ALL {
            until_agent_is_idle(fleet, member);
        }
        eventually(|| versions_once_reported(fleet, ns))
    };
    let mut previous = round();
    eventually(|| {
        let current = round();
        let is_unchanged = current == previous;
        previous = current;
        if is_unchanged { Ok(()) } else { Err(format!("{ns} keeps changing: {previous:?}")) }
    });
}

/// Sends a new ConfigMap and a new Deployment to every member that is not tainted, and deletes them once Ready.
fn pass_markers(fleet: &Fleet) {
    static SENT: AtomicUsize = AtomicUsize::new(0);
    let ns = &format!("marker-{}", SENT.fetch_add(1, Ordering::Relaxed));
    fleet.hub.apply(&[
        namespace(ns),
        config_map(ns, "marker"),
        deployment(ns, "marker", 0),
        policy(ns, json!({})),
    ]);
    fleet.until_ready(ns, "marker-configmap");
    fleet.until_ready(ns, "marker-deployment");
    fleet.hub.delete(&at("configmaps", ns, "marker"));
    fleet.hub.delete(&at("deployments", ns, "marker"));
    fleet.hub.until_gone(&binding(ns, "marker-configmap"));
    fleet.hub.until_gone(&binding(ns, "marker-deployment"));
}

/// In the order in which one queue fills the next.
fn until_hub_queues_are_empty(fleet: &Fleet) {
    for queue in ["placement", "clusters", "works", "bindings", "policies"] {
        let series = format!(r#"towline_hub_queue_depth{{queue="{queue}"}}"#);
        eventually(|| at_most(fleet, "hub", &series, 0));
    }
}

fn until_agent_is_idle(fleet: &Fleet, member: &str) {
    let agent = format!("{member}-agent");
    eventually(|| at_most(fleet, &agent, "towline_agent_queue_depth", 0));
    // An order is pending until its first pass ends, also while that pass is running or delayed. One that is suspended,
    // or whose removal is blocked, stays pending for good, and another test may have left some of those.
    let pending = r#"towline_agent_objects{state="pending"}"#;
    eventually(|| {
        if at_most(fleet, &agent, pending, 0).is_ok() {
            return Ok(());
        }
        let works = fleet.hub.list("works", &format!("karmada-es-{member}"));
        let stays_pending = |work: &&Value| {
            let state = &work["status"]["report"]["state"];
            is_reported(work) && (state == "Suspended" || state == "Removing")
        };
        let expected = works.iter().filter(stays_pending).count();
        at_most(fleet, &agent, pending, expected)
    });
}

/// A series that is missing does not count as zero.
fn at_most(fleet: &Fleet, process: &str, series: &str, limit: usize) -> Result<(), String> {
    match fleet.metric(process, series) {
        Some(value) if value <= limit as f64 => Ok(()),
        value => Err(format!("{series} of {process} is {value:?}, not {limit}")),
    }
}

/// Whether the Work's status holds its agent's report on the present generation.
fn is_reported(work: &Value) -> bool {
    let report = &work["status"]["report"];
    report["workUID"] == work["metadata"]["uid"]
        && report["generation"] == work["metadata"]["generation"]
}

/// The resource version of each Work and binding of the namespace, by UID. It fails while a Work awaits its report.
fn versions_once_reported(fleet: &Fleet, ns: &str) -> Result<BTreeMap<String, String>, String> {
    let works = fleet.works_for(ns);
    if let Some(work) = works.iter().find(|work| !is_reported(work)) {
        return Err(format!("no report yet on {work:#}"));
    }
    let bindings = fleet.hub.list("resourcebindings", ns);
    let version = |object: &Value| {
        let metadata = &object["metadata"];
        (metadata["uid"].to_string(), metadata["resourceVersion"].to_string())
    };
    Ok(works.iter().chain(&bindings).map(version).collect())
}
