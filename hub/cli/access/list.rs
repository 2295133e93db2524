//! `towline access list`.

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;
use towline_api::access::{AccessRequest, Role};
use towline_api::crd::ACCESS_REQUEST;
use towline_api::status::{READY, RequestPhase};
use towline_client as hub;

use crate::arguments::Namespace;
use crate::terminal::Output;

#[derive(clap::Args)]
#[group(id = "access-list")]
pub(crate) struct Options {
    #[command(flatten)]
    within: Namespace,
    /// All namespaces
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    namespace: String,
    name: String,
    user: String,
    cluster: String,
    role: Role,
    duration: String,
    reason: String,
    phase: RequestPhase,
    expired: bool,
    expires_at: Option<Timestamp>,
    decided_by: Option<String>,
    message: String,
}

impl Listed {
    fn new(request: AccessRequest, now: Timestamp) -> Self {
        let (namespace, name) = (request.namespace().into(), request.name().into());
        let AccessRequest { spec, status, .. } = request;
        let is_approved = status.decision.as_ref().is_some_and(|decision| decision.approved);
        let expires_at = status.expires_at.map(|time| time.0).filter(|_| is_approved);
        // The status may lag behind the clock, and the role does not.
        let expired = expires_at.is_some_and(|expiry| expiry <= now);
        let is_denied = expired || status.decision.is_some() && !is_approved;
        Self {
            namespace,
            name,
            user: spec.user,
            cluster: spec.cluster_ref.name,
            role: spec.role,
            duration: spec.duration,
            reason: spec.reason,
            phase: if is_denied { RequestPhase::Denied } else { status.common.phase },
            expired,
            expires_at,
            decided_by: status.decision.map(|decision| decision.by),
            message: status.common.message(READY).into(),
        }
    }

    fn row(&self) -> [String; 9] {
        [
            self.namespace.clone(),
            self.name.clone(),
            self.user.clone(),
            self.cluster.clone(),
            self.role.to_string(),
            if self.expired { "Expired".into() } else { format!("{:?}", self.phase) },
            self.expires_at
                .map_or_else(|| format!("after {}", self.duration), |time| time.to_string()),
            self.decided_by.clone().unwrap_or_else(|| "<nobody>".into()),
            self.reason.clone(),
        ]
    }
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let namespace = if options.all_namespaces { "" } else { options.within.get(client) };
    let requests: Vec<AccessRequest> = hub::list(client, &ACCESS_REQUEST, namespace).await?;
    let now = Timestamp::now();
    let mut listed: Vec<_> =
        requests.into_iter().map(|request| Listed::new(request, now)).collect();
    listed.sort_by_key(|request| request.phase as u8);
    let headings =
        ["NAMESPACE", "NAME", "USER", "CLUSTER", "ROLE", "STATE", "ENDS", "DECIDED BY", "REASON"];
    options.output.list(&listed, headings, Listed::row)
}
