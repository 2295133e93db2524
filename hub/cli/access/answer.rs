//! `towline approve` and `deny`, for an AccessRequest.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use towline_api::access::{AccessRequest, AccessSpec, Decision};
use towline_api::crd::ACCESS_REQUEST;
use towline_api::status::{APPROVED, READY, RequestPhase};
use towline_client as hub;
use towline_kube::api::call;
use towline_plan::access::is_wanted;

use super::outcome;
use crate::terminal::say_escaped;

const HUB_DEADLINE: Duration = Duration::from_secs(30);

/// The name in `areq/NAME`, with any other name of that kind too.
pub(crate) fn request_named(word: &str) -> Option<&str> {
    let (kind, name) = word.split_once('/')?;
    let kind = kind.to_lowercase();
    let kind = kind.strip_suffix(".towline.dev").unwrap_or(&kind);
    ["areq", "accessrequest", "accessrequests"].contains(&kind).then_some(name)
}

pub(crate) async fn answer(
    client: &Client,
    namespace: &str,
    name: &str,
    approved: bool,
) -> Result<()> {
    let request: Option<AccessRequest> = hub::get(client, &ACCESS_REQUEST, namespace, name).await?;
    let mut request = request.with_context(|| {
        format!("there is no AccessRequest {name:?} in namespace {namespace}; `towline access list -A` lists them")
    })?;
    match &request.status.decision {
        Some(Decision { approved: false, by }) if approved => {
            bail!("{name} was denied by {by}, and that is final; make another request")
        }
        Some(_) if approved && !is_wanted(&request, Timestamp::now()) => {
            bail!("{name} has ended; make another request")
        }
        Some(earlier) if earlier.approved == approved => {}
        _ => request = decide(client, &request, approved).await?,
    }

    let is_noticed = |request: &AccessRequest| {
        let decided = request.status.common.condition(APPROVED);
        decided.is_some_and(|condition| condition.status == "False" || approved)
    };
    let noticed =
        hub::unless_forbidden(outcome::until(client, &request, HUB_DEADLINE, is_noticed).await)?;
    let AccessSpec { user, role, cluster_ref, reason, .. } = &request.spec;
    let what = format!("{role} for {user} in {namespace} on {} ({reason})", cluster_ref.name);
    match noticed {
        Some(Some(noticed)) if approved => {
            let status = &noticed.status;
            ensure!(
                status.common.phase == RequestPhase::Granted,
                "{name} is approved, but not granted: {}",
                status.common.message(READY)
            );
            let until = status.expires_at.as_ref().map(|time| time.0).unwrap_or_default();
            say_escaped(format_args!("{name} is granted until {until}: {what}."));
        }
        Some(None) if approved => {
            bail!(
                "{name} is approved, but the hub has not granted it within {HUB_DEADLINE:?}; is it running?"
            )
        }
        _ => say_escaped(format_args!(
            "{name} is {}: {what}.",
            if approved { "approved" } else { "denied" }
        )),
    }
    Ok(())
}

/// The UID keeps the answer from reaching another request that has taken the name meanwhile.
async fn decide(client: &Client, request: &AccessRequest, approved: bool) -> Result<AccessRequest> {
    let decision = Decision { approved, by: hub::user_name(client).await? };
    let patch =
        Patch::Merge(json!({"metadata": {"uid": request.uid()}, "status": {"decision": decision}}));
    let api = hub::api(client, &ACCESS_REQUEST, request.namespace());
    let patched = call(api.patch_status(request.name(), &PatchParams::default(), &patch)).await;
    hub::decode(patched.with_context(|| format!("answering {}", request.name()))?)
}
