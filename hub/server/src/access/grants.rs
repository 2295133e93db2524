//! Every replica follows the AccessRequests, and judges by its own clock which are in force.
//! So one ends on time even while there is no leader.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use towline_api::access::AccessRequest;
use towline_api::crd::ACCESS_REQUEST;
use towline_kube::cache::{Cache, Change, Update};
use towline_kube::raw::Raw;
use towline_kube::watch::Watcher;
use towline_plan::access::{covers, in_force_until};
use towline_proto::tunnel::MAX_GRANTS;

use crate::pki::time_until;
use crate::storage::kinds::Stored;

pub(crate) struct Grants {
    requests: watch::Sender<Cache<AccessRequest>>,
    /// How long the hub's RBAC for a request may outlast it. There may be no leader to remove that.
    pub(super) lag: Duration,
    /// When a request of a user, for a cluster, last ended before its time.
    ended_early: Mutex<HashMap<(String, String), Timestamp>>,
}

fn is_for(request: &AccessRequest, user: &str, cluster: &str) -> bool {
    request.spec.user == user && request.spec.cluster_ref.name == cluster
}

impl Grants {
    pub(crate) fn new(lease_duration: Duration) -> Self {
        Self {
            requests: Default::default(),
            lag: 2 * lease_duration,
            ended_early: Mutex::default(),
        }
    }

    pub(crate) async fn follow(self: Arc<Self>, client: Client) {
        let api = Api::<Raw>::all_with(client, &ACCESS_REQUEST.resource());
        let record = |event| self.record(Update::from_event(event, AccessRequest::decode_or_skip));
        Watcher::default().forever(api, record).await;
    }

    pub(crate) fn record(&self, update: Update<AccessRequest>) {
        self.requests.send_modify(|requests| {
            let now = Timestamp::now();
            let mut ended = self.ended_early.lock();
            ended.retain(|_, at| self.is_recent(*at, now));
            for Change { old, new, .. } in requests.update(update) {
                let goes_on = new.is_some_and(|new| in_force_until(&new, now).is_some());
                if let Some(old) = old.filter(|old| old.status.expires_at.is_some() && !goes_on) {
                    ended.insert((old.spec.user.clone(), old.spec.cluster_ref.name.clone()), now);
                }
            }
        });
    }

    fn is_recent(&self, end: Timestamp, now: Timestamp) -> bool {
        Duration::try_from(now.duration_since(end)).is_ok_and(|ago| ago < self.lag)
    }

    /// Whether the API server may have let the user in by the right of a request that has ended.
    pub(super) fn has_just_ended(&self, user: &str, cluster: &str) -> bool {
        let now = Timestamp::now();
        let requests = self.requests.borrow();
        let own = requests.iter().filter(|(_, request)| is_for(request, user, cluster));
        let expiries = own.filter_map(|(_, request)| Some(request.status.expires_at.as_ref()?.0));
        let early = self.ended_early.lock().get(&(user.into(), cluster.into())).copied();
        expiries.chain(early).any(|end| self.is_recent(end, now))
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Cache<AccessRequest>> {
        self.requests.subscribe()
    }

    /// Those that are in force, and that last longest. It waits until the requests are known.
    pub(super) async fn of(&self, user: &str, cluster: &str) -> Vec<Arc<AccessRequest>> {
        drop(self.subscribe().wait_for(Cache::is_listed).await);
        let now = Timestamp::now();
        let is_own = |request: &&Arc<AccessRequest>| {
            is_for(request, user, cluster) && in_force_until(request, now).is_some()
        };
        let mut own: Vec<_> = self
            .requests
            .borrow()
            .iter()
            .map(|(_, request)| request)
            .filter(is_own)
            .cloned()
            .collect();
        own.sort_by_key(|request| std::cmp::Reverse(in_force_until(request, now)));
        own.truncate(MAX_GRANTS);
        own
    }

    /// Returns when one of these has ended, and no other gives the same.
    pub(super) fn until_ended(
        &self,
        used: Vec<Arc<AccessRequest>>,
    ) -> impl Future<Output = ()> + use<> {
        let mut requests = self.subscribe();
        async move {
            if used.is_empty() {
                return std::future::pending().await;
            }
            loop {
                let now = Timestamp::now();
                let first_end = first_end(&requests.borrow_and_update(), &used, now);
                let Some(end) = first_end else { return };
                if let Ok(Err(_)) = timeout(time_until(end), requests.changed()).await {
                    return;
                }
            }
        }
    }
}

/// `None` if one has ended already.
fn first_end(
    requests: &Cache<AccessRequest>,
    used: &[Arc<AccessRequest>],
    now: Timestamp,
) -> Option<Timestamp> {
    let end = |used: &Arc<AccessRequest>| {
        let beside = requests.in_namespace(used.namespace()).map(|(_, request)| request);
        beside
            .filter(|other| covers(other, used))
            .filter_map(|other| in_force_until(other, now))
            .max()
    };
    used.iter().map(end).min().flatten()
}
