//! The leader writes the status of AccessRequests, and gives their users the right to use the tunnel.
//!
//! The role on the member does not depend on this. Each replica adds that to a request while it is in force.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::{DeleteParams, ListParams, Patch};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;
use towline_api::access::{AccessRequest, GROUP};
use towline_api::crd::CLUSTER;
use towline_api::keys::{ACCESS_REQUEST, HUB_ONLY};
use towline_kube::api::{ApiError, call, found};
use towline_kube::cache::Cache;
use towline_kube::retry::Retry;
use towline_kube::watch::Watcher;
use towline_plan::access::{access_status, in_force_until, is_wanted};

use crate::access::Grants;
use crate::field_manager::apply_params;
use crate::links::Assignments;
use crate::pki::time_until;
use crate::storage::store::Store;
use crate::watch::Trust;

const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) struct AccessRequests {
    pub(crate) grants: Arc<Grants>,
    pub(crate) store: Store<AccessRequest>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) has_tunnel: bool,
}

impl AccessRequests {
    pub(crate) async fn run(self) {
        let lost = Notify::new();
        tokio::join!(
            self.watch::<ClusterRole>(&lost),
            self.watch::<ClusterRoleBinding>(&lost),
            self.keep_up(&lost)
        );
    }

    /// Notifies `lost` when an object of a request's may have been deleted.
    async fn watch<K>(&self, lost: &Notify)
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let note = |event| {
            if matches!(event, Event::Delete(_) | Event::InitDone) {
                lost.notify_one();
            }
        };
        if self.has_tunnel {
            let api = Api::<K>::all(self.store.client.clone());
            Watcher::new(Config::default().labels(ACCESS_REQUEST)).forever(api, note).await;
        }
    }

    fn has_cluster_of(&self, request: &AccessRequest) -> bool {
        self.assignments.cluster(&request.spec.cluster_ref.name).is_some()
    }

    /// Requests change seldom, so each change leads to a pass over all of them.
    async fn keep_up(&self, lost: &Notify) {
        self.trust.until_listed(&[CLUSTER.plural]).await;
        let mut latest = self.grants.subscribe();
        drop(latest.wait_for(Cache::is_listed).await);
        let mut retry = Retry::new(Duration::from_millis(200), Duration::from_secs(30));
        loop {
            let requests: Vec<_> =
                latest.borrow_and_update().iter().map(|(_, request)| request.clone()).collect();
            let now = Timestamp::now();
            let next_end = requests.iter().filter_map(|request| in_force_until(request, now)).min();
            let wanted = Vec::from_iter(requests.iter().filter(|request| is_wanted(request, now)));
            let clusters =
                || Vec::from_iter(wanted.iter().map(|request| self.has_cluster_of(request)));
            let before = clusters();
            // This reads only memory.
            let clusters_change = async {
                while clusters() == before {
                    sleep(Duration::from_secs(2)).await;
                }
            };
            let outcome = self.reconcile(&requests, now).await;
            let mut wait = next_end.map_or(Duration::MAX, time_until);
            match outcome {
                Ok(()) => retry.reset(),
                Err(error) => {
                    tracing::warn!(%error, "cannot update an AccessRequest; trying again");
                    wait = wait.min(retry.next_delay());
                }
            }
            tokio::select! {
                _ = latest.changed() => {}
                () = lost.notified() => {}
                () = clusters_change, if !wanted.is_empty() => {}
                () = sleep(wait) => {}
            }
        }
    }

    /// One request's failure holds up no other.
    async fn reconcile(
        &self,
        requests: &[Arc<AccessRequest>],
        now: Timestamp,
    ) -> Result<(), ApiError> {
        let wanted = requests.iter().filter(|request| is_wanted(request, now));
        let wanted: BTreeSet<_> = wanted.map(|request| rbac_name(request)).collect();
        let (bound, mut outcome) = match self.remove_all_but(&wanted).await {
            Ok(bound) => (bound, Ok(())),
            Err(error) => (BTreeSet::new(), Err(error)),
        };
        for request in requests {
            let name = rbac_name(request);
            let mut obstacle = None;
            if !self.has_tunnel {
                obstacle = Some("the hub has its tunnel off".to_owned());
            } else if !self.has_cluster_of(request) {
                obstacle =
                    Some(format!("the hub has no cluster {}", request.spec.cluster_ref.name));
            } else if wanted.contains(&name)
                && !bound.contains(&name)
                && let Err(error) = self.bind(request).await
            {
                obstacle = Some(format!("giving the right to clusters/proxy: {error}"));
                outcome = Err(error);
            }
            let status = access_status(request, obstacle.as_deref(), Timestamp::now());
            outcome = outcome.and(self.store.save_status(request, &status).await);
        }
        outcome
    }

    /// Returns the names that have both a role and a binding.
    async fn remove_all_but(
        &self,
        wanted: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, ApiError> {
        if !self.has_tunnel {
            return Ok(BTreeSet::new());
        }
        let bindings = self.keep_only::<ClusterRoleBinding>(wanted).await?;
        Ok(&bindings & &self.keep_only::<ClusterRole>(wanted).await?)
    }

    async fn keep_only<K>(&self, wanted: &BTreeSet<String>) -> Result<BTreeSet<String>, ApiError>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        let api = Api::<K>::all(self.store.client.clone());
        let labelled = ListParams::default().labels(ACCESS_REQUEST);
        let mut kept = BTreeSet::new();
        for object in call(api.list_metadata(&labelled)).await? {
            let name = object.name_any();
            // A user's object may have copied the label.
            let is_own =
                object.labels().get(ACCESS_REQUEST).is_some_and(|uid| name == name_for(uid));
            if wanted.contains(&name) {
                kept.insert(name);
            } else if is_own {
                found(
                    self.store
                        .replica
                        .fenced(call(api.delete(&name, &DeleteParams::default())))
                        .await,
                )?;
            }
        }
        Ok(kept)
    }

    async fn bind(&self, request: &AccessRequest) -> Result<(), ApiError> {
        let (name, params) = (rbac_name(request), apply_params());
        let [role, binding] = rbac(request).map(Patch::Apply);
        let roles = Api::<ClusterRole>::all(self.store.client.clone());
        self.store.replica.fenced(call(roles.patch(&name, &params, &role))).await?;
        let bindings = Api::<ClusterRoleBinding>::all(self.store.client.clone());
        self.store.replica.fenced(call(bindings.patch(&name, &params, &binding))).await.map(drop)
    }
}

fn name_for(uid: &str) -> String {
    format!("towline:access-request:{uid}")
}

fn rbac_name(request: &AccessRequest) -> String {
    name_for(request.uid())
}

fn rbac(request: &AccessRequest) -> [Value; 2] {
    let (name, api_version) = (rbac_name(request), format!("{RBAC}/v1"));
    let metadata =
        json!({"name": name, "labels": {HUB_ONLY: "true", ACCESS_REQUEST: request.uid()}});
    let rule = json!({
        "apiGroups": [GROUP],
        "resources": ["clusters/proxy"],
        "resourceNames": [request.spec.cluster_ref.name],
        "verbs": ["get", "create", "update", "patch", "delete"],
    });
    [
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]}),
        json!({
            "apiVersion": api_version,
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": request.spec.user}],
        }),
    ]
}
