//! Waits for the hub to act on an AccessRequest.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use kube::runtime::watcher::{Config, Event};
use tokio::sync::watch;
use tokio::time::timeout;
use towline_api::access::AccessRequest;
use towline_api::crd::ACCESS_REQUEST;
use towline_client as hub;
use towline_kube::raw::Raw;
use towline_kube::watch::Watcher;

/// `None` if `is_done` does not hold in time.
pub(super) async fn until(
    client: &Client,
    request: &AccessRequest,
    limit: Duration,
    is_done: impl Fn(&AccessRequest) -> bool,
) -> Result<Option<AccessRequest>> {
    let name = request.name();
    let api = hub::api(client, &ACCESS_REQUEST, request.namespace());
    let mut watcher = Watcher::new(Config::default().fields(&format!("metadata.name={name}")));
    let (latest, mut seen) = watch::channel(Some(request.clone()));
    let mut listed = None;
    let mut note = |event: Event<Raw>| match event {
        Event::Init => listed = None,
        Event::InitApply(object) => listed = hub::decode(object).ok(),
        Event::InitDone => drop(latest.send_replace(listed.take())),
        Event::Apply(object) => drop(latest.send_replace(hub::decode(object).ok())),
        Event::Delete(_) => drop(latest.send_replace(None)),
    };
    let follow = async {
        loop {
            let error = watcher.until_error(api.clone(), &mut note).await;
            if error.code() == Some(403) {
                return error;
            }
            watcher.pause().await;
        }
    };
    let is_same = |other: &&AccessRequest| other.uid() == request.uid();
    let ended = seen.wait_for(|latest| latest.as_ref().filter(is_same).is_none_or(&is_done));
    tokio::select! {
        error = follow => Err(error).with_context(|| format!("watching the AccessRequest {name}")),
        ended = timeout(limit, ended) => {
            let Ok(latest) = ended else { return Ok(None) };
            let latest = latest?.as_ref().filter(is_same).cloned();
            latest.map(Some).with_context(|| format!("the AccessRequest {name} was deleted"))
        }
    }
}
