//! What the pages ask for. It is no contract: the pages come from the same program.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context;
use http::StatusCode;
use kube::Client;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use towline_api::cluster::Cluster;
use towline_api::crd::CLUSTER;
use towline_api::object::ObjectKey;
use towline_plan::view::differences::differences;
use towline_plan::view::explain::{explain, explain_cluster};
use towline_reader::Reader;
use towline_reader::live::Live;

/// How long a question about the fleet waits for a change, and then for those that come with it.
const PATIENCE: Duration = Duration::from_secs(20);
const GATHERING: Duration = Duration::from_millis(200);
/// A cluster's page has the details of this many copies that are not Ready.
const MAX_DETAILED: usize = 50;

pub(crate) struct Api {
    client: Client,
    live: Live,
}

impl Api {
    pub(crate) fn new(client: Client, namespace: &str) -> Self {
        Self { live: Live::start(&client, namespace), client }
    }

    pub(crate) async fn answer(&self, question: &str, query: &str) -> (StatusCode, String) {
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let field = |name: &str| query.get(name).map(|value| value.to_string()).unwrap_or_default();
        let answer = match question {
            "fleet" => {
                return (StatusCode::OK, self.fleet(field("since").parse().unwrap_or(0)).await);
            }
            "workload" => {
                self.workload(ObjectKey {
                    group: field("group"),
                    kind: field("kind"),
                    namespace: field("namespace"),
                    name: field("name"),
                })
                .await
            }
            "cluster" => self.cluster(&field("name")).await,
            _ => Ok(None),
        };
        match answer {
            Ok(Some(body)) => (StatusCode::OK, body.to_string()),
            Ok(None) => (StatusCode::NOT_FOUND, "The hub has no such object.".into()),
            Err(error) if towline_reader::is_forbidden(&error) => {
                (StatusCode::FORBIDDEN, format!("{error:#}"))
            }
            Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")),
        }
    }

    async fn fleet(&self, since: u64) -> String {
        let mut board = self.live.board.clone();
        let _ = timeout(PATIENCE, async {
            board.wait_for(|board| board.version != since).await.map(drop)
        })
        .await;
        if since > 0 {
            sleep(GATHERING).await;
        }
        let delta = board.borrow().since(since);
        serde_json::to_string(&delta).unwrap_or_default()
    }

    async fn reader(&self) -> anyhow::Result<Reader> {
        let fleet = self.live.board.borrow().fleet();
        Ok(Reader { fleet, ..Reader::new(self.client.clone()).await? })
    }

    async fn workload(&self, key: ObjectKey) -> anyhow::Result<Option<Value>> {
        let mut snapshot = self.reader().await?.template(&key).await?;
        let Some(explanation) = explain(&snapshot, &key) else { return Ok(None) };
        snapshot.narrow_to(&key);
        let events = match snapshot.bindings().get(&key) {
            Some(binding) => towline_reader::events(&self.client, binding).await,
            None => Ok(Vec::new()),
        };
        let (events, events_error) =
            (events.as_ref().ok(), events.as_ref().err().map(ToString::to_string));
        Ok(Some(
            json!({"explanation": explanation, "differences": differences(&snapshot, None), "events": events, "eventsError": events_error}),
        ))
    }

    /// The page has the Ready copies from the fleet's rows.
    async fn cluster(&self, name: &str) -> anyhow::Result<Option<Value>> {
        let cluster: Option<Cluster> =
            towline_reader::get(&self.client, &CLUSTER, "", name).await?;
        let Some(cluster) = cluster else { return Ok(None) };
        let (troubled, mut bindings) = (self.live.board.borrow().troubled_on(name), Vec::new());
        for key in troubled.iter().take(MAX_DETAILED) {
            bindings.extend(
                towline_reader::binding(&self.client, key).await.context("reading a binding")?,
            );
        }
        let snapshot = self.reader().await?.differing(bindings).await?;
        let (explanation, omitted) =
            (explain_cluster(&snapshot, &cluster), troubled.len().saturating_sub(MAX_DETAILED));
        Ok(Some(
            json!({"explanation": explanation, "differences": differences(&snapshot, Some(name)), "omitted": omitted}),
        ))
    }
}
