//! A way into the reading of what agents send.

use jiff::Timestamp;
use serde_json::{Value, json};
use towline_api::work::Work;
use towline_plan::work_status::{Context, work_status};
use towline_proto::v1::agent_message::Body;

use super::wire;

/// What the hub would store of a message, as if each report were on this Work.
pub fn stored(work: &Work, body: Body) -> Vec<Value> {
    let judge = |mut report: towline_proto::v1::Report| {
        report.stamp = wire::order(work).stamp;
        let news = wire::news(work, report).ok()?;
        let context = Context { news: news.as_ref(), ..Context::default() };
        Some(json!(work_status(work, context, Timestamp::UNIX_EPOCH)))
    };
    match body {
        Body::Reports(reports) => reports.reports.into_iter().filter_map(judge).collect(),
        Body::Orphans(orphans) => {
            wire::orphans(orphans).iter().map(|orphans| json!(orphans)).collect()
        }
        Body::Survey(survey) => {
            vec![json!(survey.apis.map(wire::apis)), json!(survey.capacity.map(wire::capacity))]
        }
        Body::Inventory(inventory) => {
            let read = |holding: towline_proto::v1::Holding| {
                Some(json!([
                    wire::key(holding.id).ok()?.to_string(),
                    wire::digest(holding.report_digest).ok()?
                ]))
            };
            inventory.holdings.into_iter().filter_map(read).collect()
        }
        Body::Hello(_) | Body::Heartbeat(_) => Vec::new(),
    }
}
