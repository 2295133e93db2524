//! A replica from start to end: it installs, follows, perhaps leads, and starts again if it loses its
//! Lease.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kube::Client;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use towline_api::crd;
use towline_kube::api::ApiError;
use towline_kube::retry::Retry;
use towline_plan::index::TemplateKind;
use towline_process::monitor::Monitor;
use towline_process::net;

use crate::ha::Replica;
use crate::options::Options;
use crate::pki::{AccessKey, Authorities};
use crate::probe::probe;
use crate::storage::events::EventWriter;
use crate::storage::install::install;
use crate::storage::rights;
use crate::watch::STORED_MANIFESTS;
use crate::wiring::{NewCaches, Wiring};
use crate::{access, gateway};

/// What must be listed before any agent is served.
const SERVED_FROM: [&str; 2] = [crd::WORK.plural, crd::CLUSTER.plural];
/// What every replica watches, besides the Works.
const COMMON: [&str; 4] = [
    STORED_MANIFESTS,
    crd::CLUSTER.plural,
    crd::RESOURCE_BINDING.plural,
    crd::CLUSTER_RESOURCE_BINDING.plural,
];
/// The hub's own kinds that no plan reads.
const NOT_PLANNED_FROM: [&str; 2] = [crd::CLUSTER_REQUEST.plural, crd::ACCESS_REQUEST.plural];

/// What must be listed before anything is planned. A new kind counts unless it is excepted, since a plan
/// would take its objects to be absent.
fn planned_from() -> Vec<&'static str> {
    let own = crd::ALL.iter().map(|kind| kind.plural);
    let own = own.filter(|plural| !NOT_PLANNED_FROM.contains(plural));
    own.chain([STORED_MANIFESTS, "customresourcedefinitions", "namespaces"]).collect()
}

/// What a replica has read or made before it starts.
struct Prepared {
    replica: Replica,
    authorities: Authorities,
    /// `None` if the tunnel is off.
    access_key: Option<Arc<AccessKey>>,
}

/// Runs the hub until it fails or is interrupted. It keeps nothing that needs saving first.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let mut interrupted = std::pin::pin!(towline_process::interrupted()?);
    options.check()?;
    gateway::allow_many_connections();
    let monitor = Monitor::start(&options.monitor).await?;
    // It is open before the Lease names it.
    let access_port = match options.access_listen {
        Some(address) => Some(net::listen(address).await?),
        None => None,
    };
    let mut is_first = true;
    loop {
        let Prepared { replica, authorities, access_key } = tokio::select! {
            prepared = prepare_with_retries(&client, &options, is_first) => prepared?,
            () = &mut interrupted => return Ok(()),
        };
        let (wiring, event_writer, new_caches) =
            Wiring::new(&client, &options, replica, authorities);
        let metrics = wiring.metrics();
        monitor.show(&metrics);
        let outcome = tokio::select! {
            outcome = run_replica(&wiring, event_writer, new_caches, access_port.as_ref(), access_key) => Some(outcome),
            () = &mut interrupted => None,
        };
        wiring.replica.resign().await;
        let Some(outcome) = outcome else { return Ok(()) };
        outcome?;
        // Nothing of the old replica is kept, so nothing that it had decided can still be done.
        tracing::warn!("this replica has lost its Lease, and starts afresh");
        is_first = false;
    }
}

/// A refusal at the first start is for a person to see. An API server that does not answer, throttles
/// or is still starting, and any later failure, is waited out.
async fn prepare_with_retries(
    client: &Client,
    options: &Options,
    is_first: bool,
) -> anyhow::Result<Prepared> {
    let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(10));
    loop {
        let is_starting = is_first && !rights::are_in_effect(client).await;
        let error = match prepare(client, options).await {
            Ok(prepared) => return Ok(prepared),
            Err(error) => error,
        };
        let passes = |cause: &ApiError| {
            matches!(cause, ApiError::Unreachable(_))
                || cause.is_throttled()
                || is_starting && cause.code() == Some(403)
        };
        if is_first && !error.downcast_ref().is_some_and(passes) {
            return Err(error);
        }
        tracing::warn!("cannot start; trying again: {error:#}");
        retry.wait().await;
    }
}

async fn prepare(client: &Client, options: &Options) -> anyhow::Result<Prepared> {
    if options.wait_for_rights {
        rights::until_given(client).await;
    }
    install(client).await?;
    if options.install_roles {
        rights::install_roles(client).await?;
    }
    let authorities = Authorities::load_or_create(client).await?;
    let access_key = match options.access_listen {
        Some(_) => Some(Arc::new(AccessKey::load_or_create(client).await?)),
        None => None,
    };
    let replica = Replica::new(client, options)?;
    replica.register(options).await.context("creating this replica's Lease")?;
    Ok(Prepared { replica, authorities, access_key })
}

/// Returns without an error when the replica has lost its Lease or its lead.
async fn run_replica(
    wiring: &Wiring,
    events: EventWriter,
    new_caches: NewCaches,
    access_port: Option<&TcpListener>,
    access_key: Option<Arc<AccessKey>>,
) -> anyhow::Result<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(wiring.grants.clone().follow(wiring.client.clone()));
    tasks.spawn(wiring.follow_authorities());
    tasks.spawn(wiring.clock.clone().tick());
    tasks.spawn(wiring.works.clone().keep_moving(wiring.client.clone()));
    tasks.spawn(wiring.run_controllers(events));
    let keep_lease = wiring.replica.keep(
        |other_replica| wiring.clusters.queue_clusters_of(other_replica),
        || wiring.clock.restart_timers(),
    );
    let serve = async {
        wiring.trust.until_listed(&SERVED_FROM).await;
        gateway::serve(wiring.gateway()).await
    };
    let serve_users = async {
        let Some((port, key)) = access_port.zip(access_key.clone()) else {
            return std::future::pending().await;
        };
        let proxy = wiring.proxy(&key)?;
        access::serve(port, wiring.client.clone(), key, proxy).await;
        Ok(())
    };
    tokio::select! {
        () = keep_lease => Ok(()),
        outcome = follow_then_lead(wiring, new_caches, access_key.clone()) => outcome,
        outcome = serve_users => outcome,
        outcome = serve => outcome,
        stopped = first_to_stop(&mut tasks) => stopped,
    }
}

async fn first_to_stop(tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
    let ended = tasks.join_next().await;
    Err(anyhow!("a task of the hub stopped: {ended:?}"))
}

async fn follow_then_lead(
    wiring: &Wiring,
    new_caches: NewCaches,
    access_key: Option<Arc<AccessKey>>,
) -> anyhow::Result<()> {
    let replica = &wiring.replica;
    let was_follower = !replica.try_to_lead().await.unwrap_or(false);
    let mut kept = KeptWatches::spawn(wiring);
    if was_follower {
        tokio::select! {
            () = replica.until_elected() => {}
            stopped = kept.first_to_stop() => return stopped,
        }
    }
    tokio::select! {
        () = replica.until_deposed() => Ok(()),
        stopped = lead(wiring, kept, new_caches, access_key, was_follower) => stopped,
    }
}

/// The watches that run on while a follower becomes the leader.
struct KeptWatches {
    works: JoinSet<()>,
    common: JoinSet<()>,
}

impl KeptWatches {
    fn spawn(wiring: &Wiring) -> Self {
        let mut works = JoinSet::new();
        works.spawn(wiring.watch_works());
        Self { works, common: wiring.spawn_common_watches() }
    }

    async fn first_to_stop(&mut self) -> anyhow::Result<()> {
        tokio::select! {
            stopped = first_to_stop(&mut self.works) => stopped,
            stopped = first_to_stop(&mut self.common) => stopped,
        }
    }

    /// They may not have brought the old leader's last writes yet. Where it cannot be shown that they
    /// have, a new list has those.
    async fn catch_up(&mut self, wiring: &Wiring) {
        let (has_works, has_common) =
            tokio::join!(wiring.works.catch_up(&wiring.client), wiring.catch_up_common_watches());
        if !has_works {
            self.works.shutdown().await;
            wiring.trust.forget_lists(&[crd::WORK.plural]);
            self.works.spawn(wiring.watch_works());
        }
        if !has_common {
            tracing::info!("the watches are not shown to be current; listing again");
            self.common.shutdown().await;
            wiring.trust.forget_lists(&COMMON);
            self.common = wiring.spawn_common_watches();
        }
        wiring.trust.until_listed(&planned_from()).await;
    }
}

async fn lead(
    wiring: &Wiring,
    mut kept: KeptWatches,
    new_caches: NewCaches,
    access_key: Option<Arc<AccessKey>>,
    was_follower: bool,
) -> anyhow::Result<()> {
    // Tolerations start from zero, as after a restart.
    wiring.clock.restart_timers();
    let mut tasks = wiring.spawn_leader_watches(new_caches);
    // These two do not wait for the long lists.
    tasks.spawn(wiring.registration(access_key).run());
    tasks.spawn(wiring.access_requests().run());
    wiring.index.update(|index| index.retain_kind(TemplateKind::namespaces()));
    watch_finalized_kinds(wiring).await;

    wiring.trust.until_listed(&planned_from()).await;
    if was_follower {
        kept.catch_up(wiring).await;
    }
    wiring.replica.until_others_are_known().await;
    wiring.replica.begin_leading();
    tracing::info!(replica = wiring.replica.id, "this replica leads");
    wiring.index.update(|index| index.all_tasks());
    tasks.spawn(wiring.ca_rotation().run());
    tokio::select! {
        () = keep_probing(wiring) => Ok(()),
        stopped = kept.first_to_stop() => stopped,
        stopped = first_to_stop(&mut tasks) => stopped,
    }
}

/// An API server that is restarted may have other settings.
async fn keep_probing(wiring: &Wiring) {
    let mut restarts = wiring.trust.restarts();
    restarts.mark_changed();
    while restarts.changed().await.is_ok() {
        let server = probe(&wiring.client).await;
        wiring.index.update(|index| index.set_hub_server(server));
    }
}

/// Lists each kind that has ever had the finalizer. It stays watched if one of its templates still has.
async fn watch_finalized_kinds(wiring: &Wiring) {
    let mut retry = Retry::new(Duration::from_millis(200), Duration::from_secs(5));
    let kinds = loop {
        match wiring.finalized_kinds.load().await {
            Ok(kinds) => break kinds,
            Err(error) => tracing::warn!(%error, "cannot read the record of kinds; trying again"),
        }
        retry.wait().await;
    };
    for kind in kinds {
        wiring.index.update(|index| index.retain_kind(kind.clone()));
        wiring.index.update(|index| index.release_kind(&kind));
    }
}
