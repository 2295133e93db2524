//! The JSON endpoints behind the pages. They are no stable contract, since the pages come from the same program.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context;
use http::StatusCode;
use kube::Client;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use towline_api::cluster::Cluster;
use towline_api::crd::CLUSTER;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::Policy;
use towline_client::member::has_pods;
use towline_client::watch::FleetWatch;
use towline_client::{self as hub, Reader, View};
use towline_explain::differences::differences;
use towline_explain::explain::{explain, explain_cluster};
use towline_explain::release::ReleaseView;

use crate::fields::{drift, overrides};
use crate::members::{self, LogRequest};

/// How long a request for the fleet waits for a change.
const LONG_POLL: Duration = Duration::from_secs(20);
/// How long it then waits for more changes, to send them together.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// A cluster's page has the details of this many copies that are not Ready.
const MAX_DETAILED: usize = 50;

pub(crate) struct Api {
    client: Client,
    watch: FleetWatch,
}

impl Api {
    pub(crate) fn new(client: Client, namespace: &str) -> Self {
        Self { watch: FleetWatch::start(&client, namespace), client }
    }

    pub(crate) async fn answer(&self, endpoint: &str, query: &str) -> (StatusCode, String) {
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let field = |name: &str| query.get(name).map(|value| value.to_string()).unwrap_or_default();
        let since = field("since").parse().unwrap_or(0);
        let key = || {
            let [group, kind, namespace, name] = ["group", "kind", "namespace", "name"].map(field);
            ObjectKey { group, kind, namespace, name }
        };
        let answer = match endpoint {
            "fleet" => return (StatusCode::OK, self.fleet(since).await),
            "workload" => self.workload(key()).await,
            "pods" => members::pods(&self.client, &field("cluster"), &key()).await,
            "log" => {
                let [cluster, namespace, pod, container] =
                    ["cluster", "namespace", "pod", "container"].map(field);
                let previous = field("previous") == "true";
                let request = LogRequest { cluster, namespace, pod, container, previous };
                members::log(&self.client, request).await.map(Some)
            }
            "cluster" => self.cluster(&field("name")).await,
            "releases" => {
                let [namespace, name] = ["namespace", "name"].map(field);
                self.releases(NamespacedName { namespace, name }).await.map(Some)
            }
            _ => Ok(None),
        };
        match answer {
            Ok(Some(body)) => (StatusCode::OK, body.to_string()),
            Ok(None) => (StatusCode::NOT_FOUND, "The hub has no such object.".into()),
            Err(error) if hub::is_forbidden(&error) => {
                (StatusCode::FORBIDDEN, format!("{error:#}"))
            }
            Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")),
        }
    }

    async fn fleet(&self, since: u64) -> String {
        let mut state = self.watch.state.clone();
        let changed = async { state.wait_for(|state| state.version != since).await.map(drop) };
        let _ = timeout(LONG_POLL, changed).await;
        if since > 0 {
            sleep(DEBOUNCE).await;
        }
        let changes = state.borrow().since(since);
        serde_json::to_string(&changes).unwrap_or_default()
    }

    async fn reader(&self) -> anyhow::Result<Reader> {
        let fleet = self.watch.state.borrow().fleet();
        Ok(Reader { fleet, ..Reader::new(self.client.clone()).await? })
    }

    async fn workload(&self, key: ObjectKey) -> anyhow::Result<Option<Value>> {
        let snapshot = self.reader().await?.for_template(&key).await?;
        let Some(explanation) = explain(&snapshot, &key) else { return Ok(None) };
        let binding = snapshot.binding(&key);
        let events = match binding {
            Some(binding) => hub::events(&self.client, binding).await,
            None => Ok(Vec::new()),
        };
        Ok(Some(json!({
            "overrides": overrides(&explanation.overrides),
            "explanation": explanation,
            "hasPods": has_pods(&key),
            "differences": drift(&differences(&snapshot, binding, None)),
            "events": events.as_ref().ok(),
            "eventsError": events.as_ref().err().map(ToString::to_string),
        })))
    }

    async fn releases(&self, name: NamespacedName) -> anyhow::Result<Value> {
        let history = hub::history(&self.client, &name).await?;
        let kind = hub::policy_kind(&name.namespace);
        let policy = hub::get(&self.client, kind, &name.namespace, &name.name).await;
        let policy: Option<Option<Policy>> = hub::unless_forbidden(policy)?;
        let rollout = policy.iter().flatten().find_map(Policy::staged_rollout);
        Ok(
            json!({"releases": ReleaseView::all(&history, rollout), "gatesUnknown": policy.is_none()}),
        )
    }

    /// Details only the copies that are not Ready. The page has the others from the fleet's rows.
    async fn cluster(&self, name: &str) -> anyhow::Result<Option<Value>> {
        let view = View::new(&self.client, &self.watch.state.borrow().sources.namespace);
        let cluster: Option<Cluster> = view.get(&CLUSTER, name).await?;
        let Some(cluster) = cluster else { return Ok(None) };
        let not_ready = self.watch.state.borrow().not_ready_on(name);
        let mut bindings = Vec::new();
        for key in not_ready.iter().take(MAX_DETAILED) {
            bindings.extend(hub::binding(&self.client, key).await.context("reading a binding")?);
        }
        let snapshot = self.reader().await?.for_differences(bindings).await?;
        Ok(Some(json!({
            "explanation": explain_cluster(&snapshot, &cluster),
            "differences": drift(&differences(&snapshot, snapshot.bindings(), Some(name))),
            "omitted": not_ready.len().saturating_sub(MAX_DETAILED),
        })))
    }
}
