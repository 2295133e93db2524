//! This replica's Lease, the other replicas', and the choice of a leader.
//!
//! A replica is alive for as long as its Lease exists. Any other deletes a Lease that it has seen
//! unchanged for its whole duration, guarded by that version. The owner stops writing after two
//! thirds of the duration without a renewal, so by then it has stopped. No two clocks are compared.
//!
//! The Lease `towline-leader` is never renewed. It names a replica, and is free once that is dead.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, Preconditions};
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use towline_api::cluster::Cluster;
use towline_api::crd::FORMAT_VERSION;
use towline_api::keys::{ACCESS_ADDRESS, ADVERTISE, FORMAT, REPLICA, SYSTEM_NAMESPACE};
use towline_kube::api::{ApiError, CALL_DEADLINE, call, call_within, found};
use towline_kube::cache::{Cache, Name, Update};
use towline_kube::watch::Watcher;

use crate::field_manager::post_params;
use crate::options::Options;
use crate::random::random;

const LEADER: &str = "towline-leader";
const RENEWALS_PER_DURATION: u32 = 6;
const RESIGN_DEADLINE: Duration = Duration::from_secs(3);

/// One replica, for as long as it has its Lease. A process that loses that starts again as another.
pub(crate) struct Replica {
    pub(crate) id: String,
    leases: Api<Lease>,
    duration: Duration,
    /// How long it keeps its agents when it has lost its API server, once the others take it for dead.
    /// The rest of the grace period is for the agents to find another replica.
    keeps_agents_for: Duration,
    /// It was elected, and has filled its caches.
    leads: AtomicBool,
    validity: Mutex<Validity>,
    seen: watch::Sender<Cache<SeenLease>>,
}

struct Validity {
    /// Until when it may write. `None` once it has resigned.
    until: Option<Instant>,
    /// Since when the API server has been at hand. Nobody could renew while it was not.
    steady_since: Instant,
}

/// A Lease as this replica last saw it, and when that was.
#[derive(PartialEq)]
struct SeenLease {
    holder: String,
    version: Option<String>,
    /// Only a replica's Lease runs out.
    duration: Option<Duration>,
    access_address: Option<SocketAddr>,
    at: Instant,
}

impl SeenLease {
    fn of(lease: Lease) -> Option<Self> {
        let is_replica = lease.labels().contains_key(REPLICA);
        let access_address =
            lease.annotations().get(ACCESS_ADDRESS).and_then(|text| text.parse().ok());
        let spec = lease.spec.unwrap_or_default();
        let seconds = if is_replica { spec.lease_duration_seconds } else { None };
        Some(Self {
            holder: spec.holder_identity.unwrap_or_default(),
            version: lease.metadata.resource_version,
            duration: seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())),
            access_address,
            at: Instant::now(),
        })
    }
}

fn leases(client: &Client) -> Api<Lease> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

fn lease<'a>(seen: &'a Cache<SeenLease>, name: &str) -> Option<&'a Arc<SeenLease>> {
    seen.get(&Name::new(SYSTEM_NAMESPACE, name))
}

pub(crate) type AccessAddresses = BTreeMap<String, SocketAddr>;

fn access_addresses(seen: &Cache<SeenLease>) -> AccessAddresses {
    seen.iter().filter_map(|(name, seen)| Some((name.name.clone(), seen.access_address?))).collect()
}

/// The address that a running hub says agents should dial.
pub(crate) async fn advertised(client: &Client) -> Result<Option<String>, ApiError> {
    let replicas = call(leases(client).list(&ListParams::default().labels(REPLICA))).await?;
    Ok(replicas.iter().find_map(|lease| lease.annotations().get(ADVERTISE).cloned()))
}

impl Replica {
    pub(crate) fn new(client: &Client, options: &Options) -> anyhow::Result<Self> {
        let name = options.replica_name.as_deref().unwrap_or("hub");
        let now = Instant::now();
        Ok(Self {
            id: format!("{name}-{}", hex::encode(random::<4>()?)),
            leases: leases(client),
            duration: options.lease_duration,
            keeps_agents_for: options.heartbeat_grace / 4,
            leads: AtomicBool::new(false),
            validity: Mutex::new(Validity { until: Some(now), steady_since: now }),
            seen: watch::Sender::default(),
        })
    }

    /// Creates this replica's Lease.
    pub(crate) async fn register(&self, options: &Options) -> Result<(), ApiError> {
        let name = options.replica_name.clone().unwrap_or_default();
        if !name.is_empty() {
            // No two running replicas share a name, so these have ended, and need not be waited for.
            let same_name = ListParams::default().labels(&format!("{REPLICA}={name}"));
            for lease in call(self.leases.list(&same_name)).await? {
                found(call(self.leases.delete(&lease.name_any(), &DeleteParams::default())).await)?;
            }
        }
        let notes = [
            (FORMAT, Some(FORMAT_VERSION.to_string())),
            (ADVERTISE, options.advertised()),
            (ACCESS_ADDRESS, options.access_address().map(|address| address.to_string())),
        ];
        let known = notes.into_iter().filter_map(|(key, note)| Some((key.into(), note?)));
        let metadata = ObjectMeta {
            name: Some(self.id.clone()),
            labels: Some([(REPLICA.into(), name)].into()),
            annotations: Some(known.collect()),
            ..ObjectMeta::default()
        };
        let spec = LeaseSpec {
            holder_identity: Some(self.id.clone()),
            lease_duration_seconds: self.duration.as_millis().div_ceil(1000).try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let began = Instant::now();
        call(self.leases.create(&post_params(), &Lease { metadata, spec: Some(spec) })).await?;
        self.renewed(began);
        Ok(())
    }

    fn renewed(&self, began: Instant) {
        let validity = &mut *self.validity.lock();
        if let Some(until) = &mut validity.until {
            if *until <= Instant::now() {
                validity.steady_since = Instant::now();
            }
            *until = began + self.duration * 2 / 3;
        }
    }

    /// Fails once another replica might have taken over. No write may be sent then.
    pub(crate) fn fence(&self) -> Result<(), ApiError> {
        match self.validity.lock().until {
            Some(until) if Instant::now() < until => Ok(()),
            _ => Err(ApiError::Unreachable("this hub replica could not renew its Lease".into())),
        }
    }

    /// Runs a write, and abandons it at the fence. One that was waiting for a connection when the
    /// process was paused is then never sent.
    pub(crate) async fn fenced<T>(
        &self,
        write: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let mut write = std::pin::pin!(write);
        std::future::poll_fn(|context| {
            self.fence()?;
            write.as_mut().poll(context)
        })
        .await
    }

    /// How long until this replica must let its agents go, unless it renews first.
    fn time_left(&self) -> Duration {
        let Some(until) = self.validity.lock().until else { return Duration::ZERO };
        let taken_for_dead = until + self.duration / 3;
        (taken_for_dead + self.keeps_agents_for).duration_since(Instant::now())
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        self.time_left().is_zero()
    }

    pub(crate) async fn until_cut_off(&self) {
        while !self.is_cut_off() {
            sleep(self.time_left()).await;
        }
    }

    /// Stops writing and deletes the Lease, so that another replica takes over at once.
    pub(crate) async fn resign(&self) {
        self.leads.store(false, Ordering::SeqCst);
        self.validity.lock().until = None;
        let params = DeleteParams::default();
        let _ = timeout(RESIGN_DEADLINE, self.leases.delete(&self.id, &params)).await;
    }

    pub(crate) fn begin_leading(&self) {
        self.leads.store(true, Ordering::SeqCst);
    }

    pub(crate) fn leads(&self) -> bool {
        self.leads.load(Ordering::SeqCst)
    }

    /// Whether this replica writes the status of a Cluster and its Works. The one that holds its link
    /// does, and the leader where none alive does.
    pub(crate) fn is_responsible_for(&self, cluster: Option<&Cluster>) -> bool {
        match cluster.and_then(|cluster| cluster.status.link.as_ref()) {
            Some(link) if link.replica == self.id => true,
            Some(link) if lease(&self.seen.borrow(), &link.replica).is_some() => false,
            _ => self.leads(),
        }
    }

    /// Where each living replica takes users' requests for members, by its id.
    pub(crate) fn access_addresses(&self) -> AccessAddresses {
        access_addresses(&self.seen.borrow())
    }

    pub(crate) async fn until_access_addresses(&self, holds: impl Fn(&AccessAddresses) -> bool) {
        drop(self.seen.subscribe().wait_for(|seen| holds(&access_addresses(seen))).await);
    }

    pub(crate) async fn until_others_are_known(&self) {
        drop(self.seen.subscribe().wait_for(Cache::is_listed).await);
    }

    /// Keeps the Lease, and returns when it is lost. `on_change` names each replica that comes or goes.
    /// `on_return` is called just before a replica that could not write may do so again.
    pub(crate) async fn keep(&self, on_change: impl Fn(&str), on_return: impl Fn()) {
        tokio::select! {
            () = self.renew(on_return) => {}
            () = self.delete_expired() => {}
            () = self.watch(on_change) => {}
        }
    }

    /// This replica's own renewals show on the watch. So one that goes quiet has stalled, as when its
    /// API server's machine dies, and must not hold up an election.
    async fn watch(&self, on_change: impl Fn(&str)) {
        loop {
            let (heard, mut events) = watch::channel(());
            let mut is_listed = false;
            let note = |event: Event<Lease>| {
                if matches!(event, Event::InitDone) {
                    self.validity.lock().steady_since = Instant::now();
                    is_listed = true;
                }
                if is_listed {
                    heard.send_replace(());
                }
                let mut changes = Vec::new();
                self.seen.send_modify(|seen| {
                    changes = seen.update(Update::from_event(event, SeenLease::of))
                });
                for change in changes {
                    if change.old.is_none() || change.new.is_none() {
                        on_change(&change.name.name);
                    }
                }
            };
            let stalled = async {
                drop(events.changed().await);
                while timeout(self.duration / 2, events.changed()).await.is_ok() {}
            };
            tokio::select! {
                () = Watcher::default().forever(self.leases.clone(), note) => {}
                () = stalled => tracing::warn!("the watch on Leases has gone quiet; listing again"),
            }
        }
    }

    async fn renew(&self, on_return: impl Fn()) {
        loop {
            sleep(self.duration / RENEWALS_PER_DURATION).await;
            let patch = Patch::Merge(json!({"spec": {"renewTime": MicroTime(Timestamp::now())}}));
            let began = Instant::now();
            let params = PatchParams::default();
            let renewal = self.leases.patch(&self.id, &params, &patch);
            match call_within(CALL_DEADLINE.min(self.duration / 2), renewal).await {
                Ok(_) => {
                    if self.fence().is_err() {
                        on_return();
                    }
                    self.renewed(began);
                }
                Err(error) if error.is_not_found() => return,
                Err(error) => tracing::warn!(%error, "cannot renew this replica's Lease"),
            }
        }
    }

    /// Deletes the Leases of replicas that have stopped renewing them.
    async fn delete_expired(&self) {
        loop {
            sleep(self.duration / 30).await;
            let steady_since = self.validity.lock().steady_since;
            let has_run_out = |seen: &SeenLease| {
                seen.duration.is_some_and(|duration| seen.at.max(steady_since).elapsed() > duration)
            };
            let dead: Vec<_> = (self.seen.borrow().iter())
                .filter(|(name, seen)| name.name != self.id && has_run_out(seen))
                .map(|(name, seen)| (name.name.clone(), seen.version.clone()))
                .collect();
            for (name, resource_version) in dead {
                if self.fence().is_err() {
                    break;
                }
                let guard = DeleteParams::default()
                    .preconditions(Preconditions { resource_version, uid: None });
                if call(self.leases.delete(&name, &guard)).await.is_ok() {
                    tracing::warn!(replica = name, "a hub replica has stopped renewing its Lease");
                }
            }
        }
    }

    /// Takes the lead if nobody alive has it. It reads past the cache.
    ///
    /// It leaves the lead to a replica of an earlier format, which would misread what this one writes, and
    /// pass that on to its agents.
    pub(crate) async fn try_to_lead(&self) -> Result<bool, ApiError> {
        let stored = found(call(self.leases.get(LEADER)).await)?.unwrap_or_default();
        let before = stored.spec.unwrap_or_default();
        let other =
            before.holder_identity.filter(|holder| !holder.is_empty() && *holder != self.id);
        let replicas =
            call(self.leases.list_metadata(&ListParams::default().labels(REPLICA))).await?;
        let goes_first = |replica: &ObjectMeta| {
            let format = replica.annotations.as_ref().and_then(|all| all.get(FORMAT)?.parse().ok());
            replica.name == other || format.unwrap_or(1) < FORMAT_VERSION
        };
        if replicas.iter().any(|replica| goes_first(&replica.metadata)) {
            return Ok(false);
        }
        let transitions = before.lease_transitions.map_or(0, |count| count.saturating_add(1));
        let spec = LeaseSpec {
            holder_identity: Some(self.id.clone()),
            acquire_time: Some(MicroTime(Timestamp::now())),
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        };
        let metadata = ObjectMeta { name: Some(LEADER.into()), ..stored.metadata };
        let lease = Lease { metadata, spec: Some(spec) };
        self.fence()?;
        let answer = match lease.metadata.resource_version {
            Some(_) => call(self.leases.replace(LEADER, &post_params(), &lease)).await,
            None => call(self.leases.create(&post_params(), &lease)).await,
        };
        if answer.as_ref().is_err_and(ApiError::is_conflict) {
            return Ok(false);
        }
        let update = Update::written(answer?, SeenLease::of);
        self.seen.send_modify(|seen| drop(seen.update(update)));
        Ok(true)
    }

    pub(crate) async fn until_elected(&self) {
        let is_free = |seen: &Cache<SeenLease>| {
            // It names this replica if the answer to an earlier try was lost.
            lease(seen, LEADER)
                .is_none_or(|lead| lead.holder == self.id || lease(seen, &lead.holder).is_none())
        };
        loop {
            drop(self.seen.subscribe().wait_for(|seen| seen.is_listed() && is_free(seen)).await);
            match self.try_to_lead().await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "cannot take the lead; trying again"),
            }
            sleep(self.duration / 30).await;
        }
    }

    /// Only a restore, or an edit of the Lease, takes the lead from a living replica.
    pub(crate) async fn until_deposed(&self) {
        let is_deposed =
            |seen: &Cache<SeenLease>| lease(seen, LEADER).is_none_or(|lead| lead.holder != self.id);
        drop(self.seen.subscribe().wait_for(is_deposed).await);
    }
}
