//! What a replica runs as a follower, and as the leader.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::task::JoinSet;
use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::Work;
use towline_plan::names::execution_namespace;
use towline_runtime::retry::Retry;

use crate::queues::{self, Queues};
use crate::state::State;
use crate::{Hub, definitions, events, gateway, kinds, pki, store};

/// In the order that one life goes through them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Following,
    /// It has the lead, and is filling its caches.
    Elected,
    Leading,
    Ended,
}

impl Hub {
    pub(crate) fn leads(&self) -> bool {
        *self.role.borrow() == Role::Leading
    }

    pub(crate) async fn until_role(&self, role: Role) {
        drop(self.role.subscribe().wait_for(|now| *now >= role).await);
    }

    /// Whether this replica writes the status of a Cluster and its Works: the one that holds its link
    /// does, and the leader where none alive does.
    pub(crate) fn answers_for(&self, cluster: Option<&Cluster>) -> bool {
        match cluster.and_then(|cluster| cluster.status.link.as_ref()) {
            Some(link) if link.replica == self.replica.id => true,
            Some(link) if self.replica.is_alive(&link.replica) => false,
            _ => self.leads(),
        }
    }

    /// How long a replica that has lost its API server keeps its agents, once the others take it for
    /// dead. The rest of the grace period is for the agents to find another.
    pub(crate) fn patience(&self) -> Duration {
        self.options.heartbeat_grace / 4
    }

    /// For when another replica may now answer for it.
    pub(crate) fn review_cluster(&self, state: &State, cluster: &str) {
        self.queues.clusters.add(cluster.into());
        let namespace = execution_namespace(cluster);
        state
            .works
            .in_namespace(&namespace)
            .for_each(|(_, work)| self.queues.add_work_in_bulk(work));
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state.lock()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// Returns without an error when the replica has lost its Lease or its lead.
pub(crate) async fn live(hub: &Arc<Hub>, outbox: events::Outbox) -> anyhow::Result<()> {
    let review_clusters_of = |replica: &str| {
        let state = hub.state.lock();
        for (name, cluster) in state.clusters.iter() {
            if cluster.status.link.as_ref().is_some_and(|link| link.replica == replica) {
                hub.review_cluster(&state, &name.name);
            }
        }
    };
    let mut tasks = JoinSet::new();
    tasks.spawn(pki::follow(hub.clone()));
    tasks.spawn(tick(hub.clone()));
    tasks.spawn(queues::run(hub.clone(), outbox));
    let serve = async {
        // No agent is told anything on a cold cache.
        hub.until(|state| state.works.is_listed() && state.clusters.is_listed()).await;
        gateway::serve(hub).await
    };
    tokio::select! {
        () = hub.replica.keep(review_clusters_of, || hub.clock.disturb()) => Ok(()),
        outcome = follow_then_lead(hub) => outcome,
        outcome = serve => outcome,
        stopped = first_to_stop(&mut tasks) => stopped,
    }
}

async fn tick(hub: Arc<Hub>) {
    hub.clock.tick().await;
}

async fn first_to_stop(tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
    let ended = tasks.join_next().await;
    Err(anyhow!("a task of the hub stopped: {ended:?}"))
}

fn watch_works_and_clusters(hub: &Arc<Hub>) -> JoinSet<()> {
    let mut watches = JoinSet::new();
    watches.spawn(store::watch::<Work>(hub.clone(), true));
    watches.spawn(store::watch_clusters(hub.clone()));
    watches
}

async fn follow_then_lead(hub: &Arc<Hub>) -> anyhow::Result<()> {
    if !hub.replica.try_to_lead().await.unwrap_or(false) {
        let mut watches = watch_works_and_clusters(hub);
        tokio::select! {
            () = hub.replica.until_elected() => watches.shutdown().await,
            stopped = first_to_stop(&mut watches) => return stopped,
        }
        // A watch may not have brought the old leader's last writes yet. A new list has them.
        let state = &mut *hub.state.lock();
        state.works.distrust();
        state.clusters.distrust();
    }
    hub.role.send_replace(Role::Elected);
    tokio::select! {
        () = hub.replica.until_deposed() => Ok(()),
        stopped = lead(hub) => stopped,
    }
}

async fn lead(hub: &Arc<Hub>) -> anyhow::Result<()> {
    let mut tasks = watch_works_and_clusters(hub);
    for namespaced in [true, false] {
        tasks.spawn(store::watch::<Policy>(hub.clone(), namespaced));
        tasks.spawn(store::watch::<OverridePolicy>(hub.clone(), namespaced));
        tasks.spawn(store::watch::<Binding>(hub.clone(), namespaced));
    }
    tasks.spawn(definitions::watch(hub.clone()));
    tasks.spawn(pki::keep_up(hub.clone()));
    kinds::retain(hub, &mut hub.state.lock(), kinds::namespace_kind());
    let mut retry = Retry::new(Duration::from_millis(200), Duration::from_secs(5));
    let recorded = loop {
        match hub.ledger.load().await {
            Ok(kinds) => break kinds,
            Err(error) => tracing::warn!(%error, "cannot read the record of kinds; trying again"),
        }
        retry.wait().await;
    };
    for kind in recorded {
        // Each is watched for as long as one of its templates has the finalizer.
        let state = &mut *hub.state.lock();
        kinds::retain(hub, state, kind.clone());
        kinds::release(hub, state, &kind);
    }

    // Nothing is decided on a cold cache.
    hub.until(|state| state.is_warm() && hub.replica.knows_the_others()).await;
    hub.role.send_replace(Role::Leading);
    tracing::info!(replica = hub.replica.id, "this replica leads");
    review_everything(hub, &hub.state.lock());
    first_to_stop(&mut tasks).await
}

pub(crate) fn review_everything(hub: &Hub, state: &State) {
    let Queues { clusters, policies, overrides, .. } = &hub.queues;
    let templates = state.kinds.templates().map(|template| template.key());
    state.placed("").chain(templates).for_each(|key| hub.reconsider_in_bulk(key));
    state.clusters.iter().for_each(|(name, _)| clusters.add(name.name.clone()));
    state.works.iter().for_each(|(_, work)| hub.queues.add_work_in_bulk(work));
    state.policies.iter().for_each(|(name, _)| policies.add_in_bulk(name.clone()));
    state.overrides.iter().for_each(|(name, _)| overrides.add_in_bulk(name.clone()));
}
