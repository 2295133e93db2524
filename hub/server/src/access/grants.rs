//! Every replica follows the AccessRequests, and judges by its own clock which are in force.
//! So one ends on time even while there is no leader.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::timeout;
use towline_api::access::AccessRequest;
use towline_api::crd::ACCESS_REQUEST;
use towline_kube::cache::{Cache, Update};
use towline_kube::raw::Raw;
use towline_kube::watch::Watcher;
use towline_plan::access::{covers, in_force_until};
use towline_proto::tunnel::MAX_GRANTS;

use crate::pki::time_until;
use crate::storage::kinds::Stored;

#[derive(Default)]
pub(crate) struct Grants(watch::Sender<Cache<AccessRequest>>);

impl Grants {
    pub(crate) async fn follow(self: Arc<Self>, client: Client) {
        let api = Api::<Raw>::all_with(client, &ACCESS_REQUEST.resource());
        let record = |event| self.record(Update::from_event(event, AccessRequest::decode_or_skip));
        Watcher::default().forever(api, record).await;
    }

    pub(crate) fn record(&self, update: Update<AccessRequest>) {
        self.0.send_modify(|requests| drop(requests.update(update)));
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Cache<AccessRequest>> {
        self.0.subscribe()
    }

    /// Those that are in force, and that last longest. It waits until the requests are known.
    pub(super) async fn of(&self, user: &str, cluster: &str) -> Vec<Arc<AccessRequest>> {
        drop(self.subscribe().wait_for(Cache::is_listed).await);
        let now = Timestamp::now();
        let is_own = |request: &&Arc<AccessRequest>| {
            request.spec.user == user
                && request.spec.cluster_ref.name == cluster
                && in_force_until(request, now).is_some()
        };
        let mut own: Vec<_> =
            self.0.borrow().iter().map(|(_, request)| request).filter(is_own).cloned().collect();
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
