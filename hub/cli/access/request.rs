//! `towline access request`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::Api;
use kube::Client;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;
use towline_api::access::{AccessRequest, AccessSpec, ClusterReference, Role};
use towline_api::cluster::Cluster;
use towline_api::crd::{ACCESS_REQUEST, CLUSTER};
use towline_api::status::{READY, RequestPhase};
use towline_client as hub;
use towline_kube::api::call;
use towline_plan::join::check_cluster_name;

use super::outcome;
use crate::arguments::Namespace;
use crate::terminal::Output;
use crate::terminal::page::Page;

#[derive(clap::Args)]
#[group(id = "access-request")]
pub(crate) struct Options {
    /// The cluster
    #[arg(value_name = "CLUSTER", required_unless_present = "cluster", conflicts_with = "cluster")]
    named: Option<String>,
    /// The same, as a flag
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The member's role of this name: view, edit or admin
    #[arg(long, default_value = "view", value_parser = role)]
    role: Role,
    /// How long the role lasts once it is granted. At most 7d
    #[arg(long, visible_alias = "for", default_value = "1h", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Why you need it, for whoever approves
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// The request's name (default: one made from the cluster and the role)
    #[arg(long)]
    name: Option<String>,
    /// Wait this long for the answer, and fail unless the role is granted
    #[arg(long, value_name = "DURATION", num_args = 0..=1, require_equals = true, default_missing_value = "1h", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

fn role(text: &str) -> Result<Role, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "expected view, edit or admin")
}

/// As an AccessRequest has it, such as 1h30m.
fn in_hours(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

pub(super) async fn run(client: &Client, options: Options) -> Result<()> {
    let cluster = options.named.or(options.cluster).unwrap_or_default();
    check_cluster_name(&cluster).map_err(anyhow::Error::msg)?;
    ensure!(
        (1..=7 * 24 * 3600).contains(&options.duration.as_secs()),
        "--duration must be from 1s to 7d"
    );
    ensure!(!options.reason.trim().is_empty(), "--reason is empty");
    let known: Option<Option<Cluster>> =
        hub::unless_forbidden(hub::get(client, &CLUSTER, "", &cluster).await)?;
    ensure!(!matches!(known, Some(None)), "the hub has no cluster {cluster}");

    let spec = AccessSpec {
        user: hub::user_name(client).await?,
        cluster_ref: ClusterReference { name: cluster },
        role: options.role,
        duration: in_hours(options.duration),
        reason: options.reason,
    };
    let mut request = create(client, options.within.get(client), options.name, spec).await?;
    if let Some(limit) = options.wait {
        let mut note = Page::default();
        write(&mut note, &request);
        note.print_to_stderr();
        let is_answered =
            |request: &AccessRequest| request.status.common.phase != RequestPhase::Pending;
        let Some(answered) = outcome::until(client, &request, limit, is_answered).await? else {
            bail!("{} still waits for an answer", request.name());
        };
        let status = &answered.status.common;
        ensure!(
            status.phase == RequestPhase::Granted,
            "{}: {}",
            request.name(),
            status.message(READY)
        );
        request = answered;
    }
    options.output.show(&request, write).map(drop)
}

async fn create(
    client: &Client,
    namespace: &str,
    name: Option<String>,
    spec: AccessSpec,
) -> Result<AccessRequest> {
    let resource = ACCESS_REQUEST.resource();
    let mut object = DynamicObject::new("", &resource).data(json!({"spec": spec}));
    object.metadata.generate_name =
        name.is_none().then(|| format!("{}-{}-", spec.cluster_ref.name, spec.role));
    object.metadata.name = name;
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let created = call(api.create(&PostParams::default(), &object)).await;
    let mut metadata = created.context("creating the AccessRequest")?.metadata;
    metadata.managed_fields = None;
    Ok(AccessRequest { metadata, spec, status: Default::default() })
}

fn write(page: &mut Page, request: &AccessRequest) {
    let (namespace, name) = (request.namespace(), request.name());
    let AccessSpec { role, duration, cluster_ref: ClusterReference { name: cluster }, .. } =
        &request.spec;
    if request.status.common.phase == RequestPhase::Granted {
        page.text(format_args!("{name} is granted: {}.", request.status.common.message(READY)));
    } else {
        page.text(format_args!(
            "{name} asks for {role} in {namespace} on {cluster}, for {duration}. An approver runs:"
        ));
        page.text(format_args!("  towline approve areq/{name} -n {namespace}"));
    }
    page.text(format_args!(
        "`towline kubeconfig {cluster} -n {namespace}` prints a kubeconfig for it."
    ));
}
