//! Gives AccessRequests their effect on the member.
//!
//! A request's role is bound to a group of its own, and the user is put in that group only while the hub
//! says that the request is in force. So a RoleBinding that is left behind gives nobody anything.
//! RBAC is checked when a request begins, so the binding is made on use, and removed soon after.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep};
use towline_kube::api::{ApiError, call, found};
use towline_kube::cache::Name;
use towline_kube::retry::Retry;
use towline_proto::v1::Grant;

use super::request::group_of;
use crate::options::Options;

/// Its value is the agent's namespace, which tells two agents' bindings apart.
const LABEL: &str = "towline.dev/access-agent";
const FIELD_MANAGER: &str = "towline-tunnel";
/// A binding is taken to exist for this long after it was written, and is removed after twice that.
const FRESH: Duration = Duration::from_secs(10);
/// How long RBAC may take to notice a new binding.
const EFFECT_DEADLINE: Duration = Duration::from_secs(3);
const MAX_BINDINGS: usize = 1024;

pub(crate) struct RoleBindings {
    client: Client,
    own_namespace: String,
    roles: Vec<String>,
    /// When each was last written.
    written: Mutex<BTreeMap<Name, Instant>>,
    added: Notify,
}

impl RoleBindings {
    pub(super) fn new(client: &Client, options: &Options) -> Self {
        let mut roles = options.tunnel_roles.clone();
        roles.retain(|role| role != "none");
        Self {
            client: client.clone(),
            own_namespace: options.namespace.clone(),
            roles,
            written: Mutex::default(),
            added: Notify::new(),
        }
    }

    fn api(&self, namespace: &str) -> Api<RoleBinding> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Returns once the grant's group has its role.
    pub(super) async fn ensure(&self, grant: &Grant) -> anyhow::Result<()> {
        let Grant { uid, namespace, role, .. } = grant;
        ensure!(
            self.roles.contains(role),
            "this cluster lets no AccessRequest give the role {role}"
        );
        ensure!(*namespace != self.own_namespace, "that namespace is the agent's own");
        let name = Name::new(namespace, format!("towline-access-{uid}"));
        let mut written = self.written.lock().await;
        let last = written.get(&name).copied();
        if last.is_some_and(|at| at.elapsed() < FRESH) {
            return Ok(());
        }
        ensure!(
            last.is_some() || written.len() < MAX_BINDINGS,
            "too many AccessRequests are in use"
        );
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {
                "name": name.name,
                "labels": {LABEL: self.own_namespace},
                "annotations": {"towline.dev/access-request": grant.name},
            },
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": group_of(grant)}],
        });
        // It is noted first, and as stale, so that it is removed even if the user gives up meanwhile.
        written
            .insert(name.clone(), Instant::now().checked_sub(FRESH).unwrap_or_else(Instant::now));
        self.added.notify_one();
        let params = PatchParams::apply(FIELD_MANAGER).force();
        call(self.api(namespace).patch(&name.name, &params, &Patch::Apply(binding))).await?;
        self.until_effective(grant).await?;
        written.insert(name, Instant::now());
        Ok(())
    }

    async fn until_effective(&self, grant: &Grant) -> anyhow::Result<()> {
        let mut review = SubjectAccessReview::default();
        review.spec.groups = Some(vec![group_of(grant)]);
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some("list".into()),
            resource: Some("pods".into()),
            namespace: Some(grant.namespace.clone()),
            ..ResourceAttributes::default()
        });
        let began = Instant::now();
        let mut retry = Retry::new(Duration::from_millis(10), Duration::from_millis(500));
        loop {
            let answer =
                call(Api::all(self.client.clone()).create(&PostParams::default(), &review)).await;
            let status = answer.context("checking its RoleBinding")?.status;
            // A member may have taken pods out of the role. The binding then still gives the rest.
            if status.is_some_and(|status| status.allowed) || began.elapsed() > EFFECT_DEADLINE {
                return Ok(());
            }
            retry.wait().await;
        }
    }

    /// Runs for ever. It begins with what an earlier agent left.
    pub(crate) async fn remove_unused(&self) {
        let mut retry = Retry::new(Duration::from_secs(1), Duration::from_secs(300));
        // An agent that may not list them has made none.
        while self.find_leftovers().await.is_err_and(|error| error.code() != Some(403)) {
            retry.wait().await;
        }
        loop {
            if self.written.lock().await.is_empty() {
                self.added.notified().await;
            }
            sleep(FRESH).await;
            if let Err(error) = self.remove_stale().await {
                tracing::warn!(%error, "cannot remove an AccessRequest's RoleBinding; trying again");
            }
        }
    }

    async fn find_leftovers(&self) -> Result<(), ApiError> {
        let own = ListParams::default().labels(&format!("{LABEL}={}", self.own_namespace));
        let listed = call(Api::<RoleBinding>::all(self.client.clone()).list_metadata(&own)).await?;
        let stale = Instant::now().checked_sub(FRESH).unwrap_or_else(Instant::now);
        let mut written = self.written.lock().await;
        for binding in listed {
            let name = Name::new(binding.namespace().unwrap_or_default(), binding.name_any());
            written.entry(name).or_insert(stale);
        }
        Ok(())
    }

    async fn remove_stale(&self) -> Result<(), ApiError> {
        let mut written = self.written.lock().await;
        let stale = written.iter().filter(|(_, at)| at.elapsed() >= 2 * FRESH);
        let mut outcome = Ok(());
        for name in Vec::from_iter(stale.map(|(name, _)| name.clone())) {
            match found(
                call(self.api(&name.namespace).delete(&name.name, &DeleteParams::default())).await,
            ) {
                Ok(_) => drop(written.remove(&name)),
                Err(error @ ApiError::Unreachable(_)) => return Err(error),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}
