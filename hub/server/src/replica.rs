//! This replica's Lease, the other replicas', and the choice of a leader.
//!
//! A replica is alive for as long as its Lease exists. Any other deletes a Lease that it has seen
//! unchanged for its whole duration, guarded by that version. The owner stops writing after two
//! thirds of the duration without a renewal, so by then it has stopped. No two clocks are compared.
//!
//! The Lease `towline-leader` is never renewed. It names a replica, and is free once that is dead.

use std::sync::Arc;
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
use towline_api::keys::{ADVERTISE, REPLICA, SYSTEM_NAMESPACE};
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::mirror::{Mirror, Name, Update};
use towline_runtime::watch::Watcher;

use crate::Options;
use crate::store::post_params;

const LEADER: &str = "towline-leader";
const RENEWALS_PER_DURATION: u32 = 6;
const RESIGN_DEADLINE: Duration = Duration::from_secs(3);

/// One life of one replica. A process that loses its Lease begins another.
pub(crate) struct Replica {
    pub(crate) id: String,
    leases: Api<Lease>,
    duration: Duration,
    tenure: Mutex<Tenure>,
    seen: watch::Sender<Mirror<Seen>>,
}

struct Tenure {
    /// `None` once this life is over.
    until: Option<Instant>,
    /// Since when the API server has been at hand. Nobody could renew while it was not.
    steady_since: Instant,
}

#[derive(PartialEq)]
struct Seen {
    holder: String,
    version: Option<String>,
    /// Only a replica's Lease runs out.
    duration: Option<Duration>,
    at: Instant,
}

impl Seen {
    fn of(lease: Lease) -> Option<Self> {
        let is_replica = lease.labels().contains_key(REPLICA);
        let spec = lease.spec.unwrap_or_default();
        let seconds = spec.lease_duration_seconds.filter(|_| is_replica);
        Some(Self {
            holder: spec.holder_identity.unwrap_or_default(),
            version: lease.metadata.resource_version,
            duration: seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())),
            at: Instant::now(),
        })
    }
}

fn leases(client: &Client) -> Api<Lease> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

fn lease<'a>(seen: &'a Mirror<Seen>, name: &str) -> Option<&'a Arc<Seen>> {
    seen.get(&Name::new(SYSTEM_NAMESPACE, name))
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
            id: format!("{name}-{}", hex::encode(crate::random::<4>()?)),
            leases: leases(client),
            duration: options.lease_duration,
            tenure: Mutex::new(Tenure { until: Some(now), steady_since: now }),
            seen: watch::Sender::default(),
        })
    }

    pub(crate) async fn enrol(&self, options: &Options) -> Result<(), ApiError> {
        let name = options.replica_name.clone().unwrap_or_default();
        if !name.is_empty() {
            // No two running replicas share a name, so these have ended, and need not be waited for.
            let namesakes = ListParams::default().labels(&format!("{REPLICA}={name}"));
            for lease in call(self.leases.list(&namesakes)).await? {
                found(call(self.leases.delete(&lease.name_any(), &DeleteParams::default())).await)?;
            }
        }
        let metadata = ObjectMeta {
            name: Some(self.id.clone()),
            labels: Some([(REPLICA.into(), name)].into()),
            annotations: options.advertised().map(|address| [(ADVERTISE.into(), address)].into()),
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
        let tenure = &mut *self.tenure.lock();
        if let Some(until) = &mut tenure.until {
            if *until <= Instant::now() {
                tenure.steady_since = Instant::now();
            }
            *until = began + self.duration * 2 / 3;
        }
    }

    /// It fails once another replica might have taken over.
    pub(crate) fn fence(&self) -> Result<(), ApiError> {
        match self.tenure.lock().until {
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

    /// How long until the others will have taken this replica for dead for `patience`, unless it
    /// renews first.
    fn time_left(&self, patience: Duration) -> Duration {
        let left =
            |until: Instant| (until + self.duration / 3 + patience).duration_since(Instant::now());
        self.tenure.lock().until.map_or(Duration::ZERO, left)
    }

    pub(crate) fn is_cut_off(&self, patience: Duration) -> bool {
        self.time_left(patience).is_zero()
    }

    pub(crate) async fn until_cut_off(&self, patience: Duration) {
        while !self.is_cut_off(patience) {
            sleep(self.time_left(patience)).await;
        }
    }

    /// Ends this life, so that another replica takes over at once.
    pub(crate) async fn resign(&self) {
        self.tenure.lock().until = None;
        let _ =
            timeout(RESIGN_DEADLINE, self.leases.delete(&self.id, &DeleteParams::default())).await;
    }

    pub(crate) fn knows_the_others(&self) -> bool {
        self.seen.borrow().is_listed()
    }

    pub(crate) fn is_alive(&self, replica: &str) -> bool {
        lease(&self.seen.borrow(), replica).is_some()
    }

    /// Keeps the Lease, and returns when it is lost. `on_change` names each replica that comes or goes.
    /// `on_return` is called just before a replica that could not write may do so again.
    pub(crate) async fn keep(&self, on_change: impl Fn(&str), on_return: impl Fn()) {
        tokio::select! {
            () = self.renew(on_return) => {}
            () = self.reap() => {}
            () = self.watch(on_change) => {}
        }
    }

    /// This replica's own renewals show on the watch. So one that goes quiet has stalled, as when its
    /// API server's machine dies, and must not hold up an election.
    async fn watch(&self, on_change: impl Fn(&str)) {
        loop {
            let (heard, mut hearing) = watch::channel(());
            let mut is_listed = false;
            let note = |event: Event<Lease>| {
                if matches!(event, Event::InitDone) {
                    self.tenure.lock().steady_since = Instant::now();
                    is_listed = true;
                }
                if is_listed {
                    heard.send_replace(());
                }
                let mut changes = Vec::new();
                self.seen
                    .send_modify(|seen| changes = seen.update(Update::from_event(event, Seen::of)));
                changes
                    .iter()
                    .filter(|change| change.touches(|_| ()))
                    .for_each(|change| on_change(&change.name.name));
            };
            let stalled = async {
                drop(hearing.changed().await);
                while timeout(self.duration / 2, hearing.changed()).await.is_ok() {}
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
            let (began, params) = (Instant::now(), PatchParams::default());
            match timeout(self.duration / 2, call(self.leases.patch(&self.id, &params, &patch)))
                .await
            {
                Ok(Ok(_)) => {
                    if self.fence().is_err() {
                        on_return();
                    }
                    self.renewed(began);
                }
                Ok(Err(error)) if error.is_not_found() => return,
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew this replica's Lease"),
                Err(_) => tracing::warn!("cannot renew this replica's Lease in time"),
            }
        }
    }

    async fn reap(&self) {
        loop {
            sleep(self.duration / 30).await;
            let steady_since = self.tenure.lock().steady_since;
            let has_run_out = |seen: &Seen| {
                seen.duration.is_some_and(|duration| seen.at.max(steady_since).elapsed() > duration)
            };
            let dead: Vec<_> = (self.seen.borrow().iter())
                .filter(|(name, seen)| name.name != self.id && has_run_out(seen))
                .map(|(name, seen)| (name.name.clone(), seen.version.clone()))
                .collect();
            for (name, resource_version) in dead.into_iter().filter(|_| self.fence().is_ok()) {
                let guard = DeleteParams::default()
                    .preconditions(Preconditions { resource_version, uid: None });
                if call(self.leases.delete(&name, &guard)).await.is_ok() {
                    tracing::warn!(replica = name, "a hub replica has stopped renewing its Lease");
                }
            }
        }
    }

    /// Takes the lead if nobody alive has it. It reads past the cache.
    pub(crate) async fn try_to_lead(&self) -> Result<bool, ApiError> {
        let stored = found(call(self.leases.get(LEADER)).await)?.unwrap_or_default();
        let before = stored.spec.unwrap_or_default();
        let other =
            before.holder_identity.filter(|holder| !holder.is_empty() && *holder != self.id);
        if let Some(other) = other
            && found(call(self.leases.get_metadata(&other)).await)?.is_some()
        {
            return Ok(false);
        }
        let spec = LeaseSpec {
            holder_identity: Some(self.id.clone()),
            acquire_time: Some(MicroTime(Timestamp::now())),
            lease_transitions: Some(
                before.lease_transitions.map_or(0, |count| count.saturating_add(1)),
            ),
            ..LeaseSpec::default()
        };
        let lease = Lease {
            metadata: ObjectMeta { name: Some(LEADER.into()), ..stored.metadata },
            spec: Some(spec),
        };
        self.fence()?;
        let answer = match lease.metadata.resource_version {
            Some(_) => call(self.leases.replace(LEADER, &post_params(), &lease)).await,
            None => call(self.leases.create(&post_params(), &lease)).await,
        };
        match answer {
            Ok(lease) => {
                self.seen.send_modify(|seen| drop(seen.update(Update::written(lease, Seen::of))))
            }
            Err(error) if error.is_conflict() => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    pub(crate) async fn until_elected(&self) {
        let is_free = |seen: &Mirror<Seen>| {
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
            |seen: &Mirror<Seen>| lease(seen, LEADER).is_none_or(|lead| lead.holder != self.id);
        drop(self.seen.subscribe().wait_for(is_deposed).await);
    }
}
