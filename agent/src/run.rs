//! Starts the agent, runs it while it leads, and stops it.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::time::timeout;
use towline_kube::retry::Retry;
use towline_process::monitor::{self, Monitor};

use crate::agent::Agent;
use crate::enrol::{Identity, load_or_join};
use crate::leader::Candidate;
use crate::metrics::{AgentMetrics, Role};
use crate::options::Options;
use crate::watch::OrphanSearch;
use crate::{link, reconcile, survey};

/// How long a stop waits for the local store to be written.
const FLUSH_DEADLINE: Duration = Duration::from_secs(5);
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// Runs the agent until it is interrupted, or finds that it cannot join.
pub async fn run(
    client: Client,
    options: Options,
    monitor: &monitor::Options,
) -> anyhow::Result<()> {
    let mut interrupted = std::pin::pin!(towline_process::interrupted()?);
    let monitor = Monitor::start(monitor).await?;
    let metrics = Arc::new(AgentMetrics::default());
    monitor.show(&metrics);
    let mut candidate = Candidate::new(&client, &options);
    let mut loss = None;
    // Each time that it leads, the agent starts from the store, since another may have acted meanwhile.
    loop {
        let start = async {
            let mut identity = load_or_join(&client, &options).await?;
            let mut stood_by = false;
            let stand_by = || {
                stood_by = true;
                metrics.set(Role::StandingBy);
            };
            let leadership = candidate.acquire(&identity, loss, stand_by).await;
            // The other agent may have renewed the certificate.
            if stood_by {
                identity = load_or_join(&client, &options).await?;
            }
            let queue = reconcile::queue();
            let agent = Agent::new(&client, &options, &identity.member_uid, leadership, queue);
            agent.store.load().await;
            anyhow::Ok((Arc::new(agent), Arc::new(identity)))
        };
        let (agent, identity) = tokio::select! {
            started = start => started?,
            () = &mut interrupted => return Ok(()),
        };
        metrics.set(Role::Leading(agent.clone(), identity.clone()));
        loss = tokio::select! {
            biased;
            lost = agent.leadership.lost() => Some(lost),
            () = &mut interrupted => None,
            () = lead(&agent, &identity) => None,
        };
        if loss.is_none() {
            stop(&agent).await;
            return Ok(());
        }
        metrics.set(Role::StandingBy);
    }
}

async fn lead(agent: &Arc<Agent>, identity: &Identity) {
    for id in agent.desired.matching(|_, _| true) {
        agent.queue.add(id);
    }
    let remove_role_bindings = async {
        if let Some(member) = &agent.tunnel {
            member.role_bindings.remove_unused().await;
        }
    };
    tokio::join!(
        agent.leadership.maintain(),
        link::maintain(agent, identity),
        reconcile::run_workers(agent),
        agent.store.follow(),
        survey::follow(&agent.client, &agent.options, &agent.survey),
        remove_role_bindings,
        recover(agent)
    );
}

/// Finds on the member what the lost buckets of the store knew of.
async fn recover(agent: &Agent) {
    if !agent.store.may_lack_orphans() {
        return;
    }
    let mut search = OrphanSearch::new(&agent.client, agent.options.scopes(), &agent.managed);
    let mut retry = Retry::new(Duration::from_secs(1), Duration::from_secs(60));
    while let Err(error) = search.advance().await {
        tracing::warn!("the search for orphans is unfinished: {error:#}");
        *agent.orphan_search_failure.lock() = Some(format!("{error:#}"));
        retry.wait().await;
    }
    agent.store.note_orphans_found();
}

async fn stop(agent: &Agent) {
    if !matches!(timeout(FLUSH_DEADLINE, agent.store.flush()).await, Ok(Ok(()))) {
        tracing::warn!("stopping with the local store behind");
    }
    if !matches!(timeout(RELEASE_DEADLINE, agent.leadership.release()).await, Ok(Ok(()))) {
        tracing::warn!("stopping without freeing the agent's Lease");
    }
}
