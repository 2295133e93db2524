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
/// The outcome of writing a binding counts for this long. The binding is removed after twice that.
const FRESH: Duration = Duration::from_secs(10);
/// How long RBAC may take to notice a new binding.
const EFFECT_DEADLINE: Duration = Duration::from_secs(3);
const MAX_BINDINGS: usize = 1024;

pub(crate) struct RoleBindings {
    client: Client,
    own_namespace: String,
    roles: Vec<String>,
    written: Mutex<BTreeMap<Name, Attempt>>,
    added: Notify,
}

/// The last time that a binding was written.
struct Attempt {
    at: Instant,
    /// `None` if it is not known.
    outcome: Option<Result<(), String>>,
}

impl Attempt {
    fn unfinished() -> Self {
        Self { at: Instant::now(), outcome: None }
    }
}

/// Whoever can run a pod in the agent's namespace or in `kube-system` can as a rule take over the cluster.
fn check_allowed(grant: &Grant, roles: &[String], own_namespace: &str) -> anyhow::Result<()> {
    let Grant { namespace, role, .. } = grant;
    ensure!(roles.contains(role), "this cluster lets no AccessRequest give the role {role}");
    ensure!(namespace != own_namespace, "that namespace is the agent's own");
    ensure!(namespace != "kube-system" || role == "view", "in kube-system, it can give only view");
    Ok(())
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
        check_allowed(grant, &self.roles, &self.own_namespace)?;
        let name = Name::new(&grant.namespace, format!("towline-access-{}", grant.uid));
        let mut written = self.written.lock().await;
        let last = written.get(&name);
        if let Some(Attempt { at, outcome: Some(outcome) }) = last
            && at.elapsed() < FRESH
        {
            return outcome.clone().map_err(anyhow::Error::msg);
        }
        ensure!(
            last.is_some() || written.len() < MAX_BINDINGS,
            "too many AccessRequests are in use"
        );
        // It is noted first, so that it is removed even if the user gives up meanwhile.
        written.insert(name.clone(), Attempt::unfinished());
        self.added.notify_one();
        let outcome = self.write(&name, grant).await;
        let remembered = outcome.as_ref().copied().map_err(|error| format!("{error:#}"));
        written.insert(name, Attempt { at: Instant::now(), outcome: Some(remembered) });
        outcome
    }

    async fn write(&self, name: &Name, grant: &Grant) -> anyhow::Result<()> {
        let Grant { namespace, role, .. } = grant;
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
        let params = PatchParams::apply(FIELD_MANAGER).force();
        call(self.api(namespace).patch(&name.name, &params, &Patch::Apply(binding))).await?;
        self.until_effective(grant).await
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
        let mut written = self.written.lock().await;
        for binding in listed {
            let name = Name::new(binding.namespace().unwrap_or_default(), binding.name_any());
            written.entry(name).or_insert_with(Attempt::unfinished);
        }
        Ok(())
    }

    async fn remove_stale(&self) -> Result<(), ApiError> {
        let mut written = self.written.lock().await;
        let stale = written.iter().filter(|(_, last)| last.at.elapsed() >= 2 * FRESH);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_gives_only_the_members_roles_and_not_the_whole_cluster() {
        let allows = |namespace: &str, role: &str| {
            let grant =
                Grant { namespace: namespace.into(), role: role.into(), ..Grant::default() };
            check_allowed(&grant, &["view".into(), "edit".into()], "agents").is_ok()
        };
        assert!(allows("shop", "edit") && allows("kube-system", "view"));
        for (namespace, role) in [
            ("shop", "admin"),
            ("shop", "cluster-admin"),
            ("agents", "view"),
            ("kube-system", "edit"),
        ] {
            assert!(!allows(namespace, role), "{role} in {namespace}");
        }
    }
}
