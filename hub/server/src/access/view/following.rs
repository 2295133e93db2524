//! Answers a watch on the Clusters by passing on the API server's own, event by event. So its resource versions, its
//! end and its errors mean what they always do.

use std::time::Duration;

use anyhow::Context;
use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::HeaderValue;
use http::header::ACCEPT_ENCODING;
use hyper::body::Bytes;
use kube::api::{WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Api, Client};
use towline_api::crd::CLUSTER;
use towline_kube::api::{ApiError, call};
use towline_kube::raw::Raw;

use super::audience::Audience;
use super::listing::item;
use super::query::Resource;

pub(super) async fn clusters(
    client: &Client,
    audience: Audience,
    version: &str,
    length: Duration,
) -> Result<impl Stream<Item = anyhow::Result<Bytes>> + use<>, ApiError> {
    let api = Api::<Raw>::all_with(client.clone(), &CLUSTER.resource());
    let params = WatchParams::default().timeout(length.as_secs() as u32);
    let request = Request::new(api.resource_url()).watch(&params, version);
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let body = call(client.request_stream(request)).await?;
    Ok(body.lines().map(move |line| Ok(format!("{}\n", cut_event(line?, &audience)?).into())))
}

fn cut_event(line: String, audience: &Audience) -> anyhow::Result<String> {
    let (change, object) = match serde_json::from_str(&line)? {
        WatchEvent::Added(object) => ("ADDED", object),
        WatchEvent::Modified(object) => ("MODIFIED", object),
        WatchEvent::Deleted(object) => ("DELETED", object),
        WatchEvent::Bookmark(_) | WatchEvent::Error(_) => return Ok(line),
    };
    let shown = item(Resource::Clusters, object).and_then(|cluster| cluster.cut(audience));
    let shown = shown.context("a Cluster cannot be read")?;
    // As from an API server, the type comes first. A reader that puts off parsing the object needs that.
    Ok(format!(r#"{{"type":"{change}","object":{shown}}}"#))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_cut_and_can_be_read_as_it_came() {
        let orphan = r#"{"version":"v1","kind":"Secret","namespace":"bank","name":"vault"}"#;
        let cluster = format!(
            r#"{{"metadata":{{"name":"east"}},"status":{{"orphans":{{"count":1,"objects":[{orphan}]}}}}}}"#
        );
        let audience = Audience { namespace: "shop".into(), ..Audience::default() };
        let line =
            cut_event(format!(r#"{{"type":"MODIFIED","object":{cluster}}}"#), &audience).unwrap();
        assert!(!line.contains("vault"), "{line}");
        let event: WatchEvent<Raw> = serde_json::from_str(&line).unwrap();
        assert!(
            matches!(event, WatchEvent::Modified(east) if east.metadata.name.as_deref() == Some("east"))
        );
    }
}
