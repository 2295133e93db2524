//! What a Cluster says about its link and its member.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use towline_api::cluster::{
    ApiEnablement, Cluster, ClusterStatus, Effect, NodeSummary, Orphans, ResourceSummary, Taint,
};
use towline_api::status::{API_SERVER_HEALTHY, CONNECTED, READY};

use super::conditions::Conditions;
use crate::model::{Reason, Verdict, free, stored_reason, taints, whole_seconds};

/// What this hub process has seen of a cluster. Each duration runs at most from when it began to
/// look, so a restart starts every grace period afresh.
#[derive(Debug, Clone, Default)]
pub struct Contact {
    pub silent_for: Duration,
    /// Since the cluster was last heard from while synced and with a healthy API server.
    pub unhealthy_for: Duration,
    /// Whether it is so now, on an open stream.
    pub is_healthy: bool,
    /// `None` until this process has heard from the agent.
    pub agent: Option<Agent>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Agent {
    pub version: String,
    pub certificate_expiry: Timestamp,
    pub certificate_authority: String,
    /// `None` until the first heartbeat.
    pub api_server: Option<Result<String, String>>,
    /// `None` until the agent has counted them.
    pub orphans: Option<Orphans>,
    /// The cluster is not Ready before the hub knows what it offers.
    pub awaits_survey: bool,
    pub apis: Option<Arc<Vec<ApiEnablement>>>,
    pub capacity: Option<Arc<(NodeSummary, ResourceSummary)>>,
}

/// Within the grace period nothing gets worse, so a brief outage or a restart causes no write.
pub fn cluster_status(
    cluster: &Cluster,
    contact: &Contact,
    grace: Duration,
    now: Timestamp,
) -> ClusterStatus {
    let mut status = ClusterStatus { membership: cluster.membership(), ..cluster.status.clone() };
    let mut conditions = Conditions::new(&status.common, cluster.generation(), now);
    let is_within_grace = contact.silent_for < grace;
    let ready = match &contact.agent {
        None if status.agent_version.is_empty() => {
            Verdict::unknown(Reason::ClusterStatusNeverUpdated, "the agent has not connected yet")
        }
        None if is_within_grace => return restated(status, cluster.generation()),
        Some(agent) if is_within_grace => {
            note_agent(&mut status, agent);
            let was_ready =
                status.common.condition(READY).is_some_and(|ready| ready.status == "True");
            let is_tolerated = was_ready && contact.unhealthy_for < grace;
            connected(&mut conditions, agent, contact, is_tolerated)
        }
        _ => {
            let heard = now.checked_sub(contact.silent_for).unwrap_or(now);
            let since = status.last_heartbeat_time.get_or_insert_with(|| whole_seconds(heard)).0;
            let message = format!("no heartbeat from the agent since {since}");
            conditions.set(CONNECTED, Verdict::no(Reason::AgentSilent, &message));
            let unknown = Verdict::unknown(Reason::ClusterStatusUnknown, message);
            conditions.set_if_present(API_SERVER_HEALTHY, unknown.clone());
            unknown
        }
    };
    ClusterStatus { common: conditions.finish(ready, cluster.is_deleting()), ..status }
}

/// While nothing is known yet, what is stored stands, for this generation too.
fn restated(mut status: ClusterStatus, generation: i64) -> ClusterStatus {
    status.common.observed_generation = generation;
    for condition in &mut status.common.conditions {
        if [READY, CONNECTED, API_SERVER_HEALTHY].contains(&condition.type_.as_str()) {
            Arc::make_mut(condition).observed_generation = Some(generation);
        }
    }
    status
}

/// Sets the conditions of a cluster whose agent sends heartbeats, and returns Ready.
fn connected(
    conditions: &mut Conditions,
    agent: &Agent,
    contact: &Contact,
    is_tolerated: bool,
) -> Verdict {
    conditions
        .set(CONNECTED, Verdict::yes(Reason::AgentConnected, "the agent is sending heartbeats"));
    match &agent.api_server {
        Some(Err(error)) if !is_tolerated => {
            let message = format!("the member's API server is failing: {error}");
            let failing = Verdict::no(Reason::ClusterNotReachable, message);
            conditions.set(API_SERVER_HEALTHY, failing.clone());
            return failing;
        }
        Some(Ok(_)) => {
            let healthy = Verdict::yes(Reason::APIServerReady, "the member's API server is ready");
            conditions.set(API_SERVER_HEALTHY, healthy);
        }
        Some(Err(_)) | None => {}
    }
    if contact.is_healthy || is_tolerated {
        Verdict::yes(Reason::ClusterReady, "the agent is connected and synced")
    } else {
        Verdict::no(Reason::ClusterNotReady, "the agent is connected, but not synced yet")
    }
}

fn note_agent(status: &mut ClusterStatus, agent: &Agent) {
    status.agent_version.clone_from(&agent.version);
    status.certificate_expiry = Some(whole_seconds(agent.certificate_expiry));
    status.certificate_authority.clone_from(&agent.certificate_authority);
    status.last_heartbeat_time = None;
    status.orphans = agent.orphans.clone().or(status.orphans.take());
    // An agent that is throttled may not have learnt the version yet.
    if let Some(Ok(version)) = &agent.api_server
        && !version.is_empty()
    {
        status.kubernetes_version.clone_from(version);
    }
    note_survey(status, agent);
}

/// The taints that a Cluster should have, unless it has them.
pub fn taints_due(cluster: &Cluster, now: Timestamp) -> Option<Vec<Taint>> {
    let mut wanted = taints(cluster);
    // Joining and syncing pass in a moment, and the scheduler goes by the condition anyway.
    let reason = stored_reason(&cluster.status.common, READY);
    if matches!(reason, None | Some(Reason::ClusterNotReady | Reason::ClusterStatusNeverUpdated)) {
        wanted.clone_from(&cluster.spec.taints);
    }
    for taint in wanted.iter_mut().filter(|taint| taint.effect == Effect::NoExecute) {
        taint.time_added.get_or_insert_with(|| whole_seconds(now));
    }
    let is_same = wanted.len() == cluster.spec.taints.len()
        && wanted.iter().all(|taint| cluster.spec.taints.contains(taint));
    (!is_same).then_some(wanted)
}

/// An agent that connects reports afresh, which is no reason for a write by itself.
fn note_survey(status: &mut ClusterStatus, agent: &Agent) {
    status.api_enablements = agent.apis.clone().or(status.api_enablements.take());
    if let Some((nodes, resources)) = agent.capacity.as_deref() {
        // A pod that gets a node leaves what is free as it was, but is no longer `allocating`.
        let unbound = |summary: &ResourceSummary| {
            free(&ResourceSummary { allocating: Default::default(), ..summary.clone() })
        };
        let alike = |stored: &ResourceSummary| {
            stored.allocatable == resources.allocatable
                && !free(stored).differs_notably(&free(resources))
                && !unbound(stored).differs_notably(&unbound(resources))
        };
        status.node_summary = Some(*nodes);
        status.resource_summary =
            status.resource_summary.take().filter(alike).or_else(|| Some(resources.clone()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, object};

    const GRACE: Duration = Duration::from_secs(40);

    fn heard(
        api_server: Result<&str, &str>,
        is_healthy: bool,
        silent_for: u64,
        unhealthy_for: u64,
    ) -> Contact {
        let api_server = Some(api_server.map(Into::into).map_err(Into::into));
        let agent = Some(Agent { version: "1".into(), api_server, ..Agent::default() });
        Contact {
            silent_for: Duration::from_secs(silent_for),
            unhealthy_for: Duration::from_secs(unhealthy_for),
            is_healthy,
            agent,
        }
    }

    fn after(cluster: &Cluster, contact: &Contact) -> Cluster {
        Cluster { status: cluster_status(cluster, contact, GRACE, at(100)), ..cluster.clone() }
    }

    fn truths(cluster: &Cluster) -> String {
        let letter = |kind| {
            cluster.status.common.condition(kind).map_or("-", |condition| &condition.status[..1])
        };
        [CONNECTED, API_SERVER_HEALTHY, READY].map(letter).concat()
    }

    fn ready_cluster() -> Cluster {
        after(&object("", "east", json!({})), &heard(Ok("v1"), true, 0, 0))
    }

    #[test]
    fn a_cluster_is_ready_only_once_it_is_synced() {
        let new: Cluster = object("", "east", json!({}));
        assert_eq!(truths(&after(&new, &Contact::default())), "--U");
        assert_eq!(truths(&after(&new, &heard(Ok("v1"), false, 0, 0))), "TTF");
        assert_eq!(truths(&ready_cluster()), "TTT");
    }

    #[test]
    fn nothing_changes_within_the_grace_period() {
        let restarted = Contact { silent_for: GRACE / 2, ..Contact::default() };
        for contact in [restarted, heard(Ok("v1"), false, 39, 39), heard(Err("down"), false, 0, 39)]
        {
            assert_eq!(after(&ready_cluster(), &contact), ready_cluster());
        }
    }

    #[test]
    fn the_membership_is_copied_with_or_without_an_agent_and_outlasts_the_spec() {
        let mut joined = ready_cluster();
        joined.spec = serde_json::from_value(
            json!({"id": "m", "towline": {"keyFingerprint": "k", "purge": true}}),
        )
        .unwrap();
        let absent = Contact { silent_for: GRACE * 2, ..Contact::default() };
        for contact in [Contact::default(), absent, heard(Ok("v1"), true, 0, 0)] {
            let dropped = Cluster { spec: Default::default(), ..after(&joined, &contact) };
            assert_eq!(*after(&dropped, &contact).whole_spec(), joined.spec);
        }
    }

    #[test]
    fn a_dead_link_is_told_apart_from_a_dead_api_server() {
        assert_eq!(truths(&after(&ready_cluster(), &heard(Err("down"), false, 0, 40))), "TFF");
        let silent = after(&ready_cluster(), &heard(Ok("v1"), false, 40, 40));
        assert_eq!(truths(&silent), "FUU");
        assert_eq!(
            silent.status.common.message(READY),
            "no heartbeat from the agent since 1970-01-01T00:01:00Z"
        );
        for silent_for in [GRACE / 2, GRACE * 2] {
            assert_eq!(
                after(&silent, &Contact { silent_for, ..Contact::default() }),
                silent,
                "after a restart"
            );
        }
    }

    #[test]
    fn a_pod_that_gets_a_node_is_noted_though_no_more_is_free() {
        let mut status = ClusterStatus::default();
        for part in ["allocating", "allocated"] {
            let summary: ResourceSummary =
                serde_json::from_value(json!({"allocatable": {"cpu": "2"}, part: {"cpu": "1"}}))
                    .unwrap();
            let capacity = Some(std::sync::Arc::new((Default::default(), summary.clone())));
            note_survey(&mut status, &Agent { capacity, ..Agent::default() });
            assert_eq!(status.resource_summary, Some(summary));
        }
    }
}
