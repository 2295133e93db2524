//! Asks each member, a few at a time.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, stream};
use http::HeaderValue;
use http::header::ACCEPT;
use kube::Client;
use kube::api::{GetParams, ListParams};
use kube::core::{ListMeta, Request};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use towline_api::object::split_api_version;
use towline_kube::api::{ApiError, call, found};
use towline_kube::discovery::{Discovered, discover_all};
use towline_kube::raw::Raw;

use super::answer::{Answer, Column, Form, Found, Query, Row, Wanted};
use super::merge::{Listing, merge};
use crate::kinds::{Kinds, api_of};
use crate::member::tunnel::Member;

const CLUSTERS_AT_ONCE: usize = 16;
const PAGE_SIZE: u32 = 500;
const MAX_ROWS: usize = 50_000;
const AS_TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";

pub async fn list(
    hub: &Client,
    clusters: &BTreeSet<String>,
    query: &Query,
) -> anyhow::Result<Listing> {
    let members = clusters.iter().map(|name| Member::new(hub, name));
    let members = members.collect::<anyhow::Result<Vec<_>>>()?;
    let answers = stream::iter(members).map(async |member| {
        let answers = ask_member(&member, query).await;
        (member.name, answers)
    });
    Ok(merge(&query.wanted, answers.buffer_unordered(CLUSTERS_AT_ONCE).collect().await))
}

/// One answer for each thing that is wanted.
async fn ask_member(member: &Member, query: &Query) -> Vec<Answer> {
    let deadline = Instant::now().checked_add(query.deadline).unwrap_or_else(Instant::now);
    let late = format!("no full answer within {:?}", query.deadline);
    let failed = |why: String| query.wanted.iter().map(|_| Answer::Failed(why.clone())).collect();
    let discovery = match timeout_at(deadline, discover_all(&member.client)).await {
        Ok(Ok(discovery)) => discovery,
        Ok(Err(error)) => return failed(error.to_string()),
        Err(_) => return failed(late),
    };
    let down = discovery.stale.iter().map(|version| split_api_version(version).0.to_owned());
    let down: Vec<_> = down.collect();
    let kinds = Kinds::from(discovery.kinds);
    let mut answers = Vec::new();
    for wanted in &query.wanted {
        let Ok(kind) = kinds.find(&wanted.kind) else {
            answers.push(Answer::NoSuchKind(down.clone()));
            continue;
        };
        answers.push(match timeout_at(deadline, read(member, kind, wanted, query)).await {
            Ok(Ok(found)) => Answer::Found(found),
            Ok(Err(error)) => Answer::Failed(format!("{error:#}")),
            Err(_) => Answer::Failed(late.clone()),
        });
    }
    answers
}

/// A page of a Table or of a list.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Page {
    metadata: ListMeta,
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Row>>,
    items: Option<Vec<Value>>,
}

async fn read(
    member: &Member,
    kind: &Discovered,
    wanted: &Wanted,
    query: &Query,
) -> anyhow::Result<Found> {
    let mut result = Found {
        group: split_api_version(&kind.group_version).0.into(),
        kind: kind.kind.clone(),
        namespaced: kind.namespaced,
        ..Found::default()
    };
    let collection =
        Request::new(api_of::<Raw>(&member.client, kind, &query.namespace).resource_url());
    if let Some(name) = &wanted.name {
        let is_named_in_full = !kind.namespaced || !query.namespace.is_empty();
        ensure!(is_named_in_full, "a {} is not named across all namespaces; give -n", kind.kind);
        let request = collection.get(name, &GetParams::default())?;
        match found(send(member, request, query.form).await)? {
            Some(table) if table["kind"] == "Table" => add(&mut result, kind, page(table)?),
            Some(object) => result.rows.push(Row { cells: Vec::new(), object }),
            None => {}
        }
        return Ok(result);
    }

    let mut params = ListParams {
        label_selector: query.labels.clone(),
        field_selector: query.fields.clone(),
        limit: Some(PAGE_SIZE),
        ..ListParams::default()
    };
    while result.rows.len() < MAX_ROWS {
        let mut page = page(send(member, collection.list(&params)?, query.form).await?)?;
        params.continue_token = page.metadata.continue_.take().filter(|token| !token.is_empty());
        add(&mut result, kind, page);
        if params.continue_token.is_none() {
            return Ok(result);
        }
    }
    bail!("it has more than {MAX_ROWS} {}; narrow the list with -n or -l", kind.resource)
}

async fn send(
    member: &Member,
    mut request: http::Request<Vec<u8>>,
    form: Form,
) -> Result<Value, ApiError> {
    if form == Form::Table {
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(AS_TABLE));
    }
    call(member.client.request(request)).await
}

/// serde's own error could quote a Secret.
fn page(answer: Value) -> anyhow::Result<Page> {
    serde_json::from_value(answer).ok().context("its answer is no list")
}

fn add(result: &mut Found, kind: &Discovered, page: Page) {
    if result.columns.is_empty() {
        result.columns = page.column_definitions.unwrap_or_default();
    }
    result.rows.extend(page.rows.into_iter().flatten());
    // The items of a built-in kind's list do not say what they are.
    for mut object in page.items.into_iter().flatten().filter(Value::is_object) {
        object["apiVersion"] = kind.group_version.as_str().into();
        object["kind"] = kind.kind.as_str().into();
        result.rows.push(Row { cells: Vec::new(), object });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kube::client::Body;
    use serde_json::json;

    use super::*;

    /// Each cluster has a pod on each of two pages. `stuck` never sends the second.
    async fn answer(request: http::Request<Body>) -> http::Result<http::Response<Body>> {
        let uri = request.uri().to_string();
        let pod = |name| json!([{"metadata": {"name": name}}]);
        let body = if uri.ends_with("/api") {
            let pods = json!({"resource": "pods", "responseKind": {"kind": "Pod"}});
            json!({"items": [{"versions": [{"version": "v1", "resources": [pods]}]}]})
        } else if uri.ends_with("/apis") {
            json!({"items": []})
        } else if !uri.contains("continue=more") {
            json!({"metadata": {"continue": "more"}, "items": pod("a")})
        } else if uri.contains("/stuck/") {
            std::future::pending().await
        } else {
            json!({"items": pod("b")})
        };
        http::Response::builder().body(body.to_string().into_bytes().into())
    }

    #[tokio::test(start_paused = true)]
    async fn every_page_is_read_and_a_cluster_that_stalls_costs_only_its_deadline() {
        let query = Query {
            wanted: vec![Wanted { kind: "pods".into(), name: None }],
            namespace: String::new(),
            labels: None,
            fields: None,
            form: Form::Objects,
            deadline: Duration::from_secs(5),
        };
        let hub = Client::new(tower::service_fn(answer), "shop");
        let began = Instant::now();
        let listing = list(&hub, &["stuck".into(), "well".into()].into(), &query).await.unwrap();
        assert_eq!(began.elapsed().as_secs(), 5);
        assert_eq!(Vec::from_iter(listing.sections[0].names()), [("well", "a"), ("well", "b")]);
        let [failure] = &listing.unanswered[..] else { panic!("{listing:?}") };
        assert_eq!((&*failure.cluster, &*failure.message), ("stuck", "no full answer within 5s"));
    }
}
