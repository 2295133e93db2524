//! Reads Towline's own kinds, and the Leases and Events that the hub writes.

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Event;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client};
use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_api::binding::Binding;
use towline_api::crd::{
    CLUSTER_PROPAGATION_POLICY, CLUSTER_RESOURCE_BINDING, Kind, PROPAGATION_POLICY,
    RESOURCE_BINDING,
};
use towline_api::keys::{REPLICA, SYSTEM_NAMESPACE};
use towline_api::object::{Object, ObjectKey};
use towline_kube::api::{ApiError, call, found};
use towline_kube::raw::Raw;
use towline_plan::model::binding_name;

const PAGE_SIZE: u32 = 500;
const MAX_EVENTS: usize = 50;
/// Allows for the user's clock being off.
const LEASE_MARGIN: SignedDuration = SignedDuration::from_secs(60);

pub fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(ApiError::code) == Some(403)
}

/// Whether the same request may succeed later.
pub fn is_transient(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<ApiError>();
    cause.is_some_and(|cause| matches!(cause.code(), None | Some(429 | 500..)))
}

/// Turns "forbidden" into `None`.
pub fn unless_forbidden<T>(answer: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match answer {
        Err(error) if is_forbidden(&error) => Ok(None),
        answer => answer.map(Some),
    }
}

pub(crate) async fn list_pages<K>(api: &Api<K>, params: ListParams) -> Result<Vec<K>, ApiError>
where
    K: kube::Resource + Clone + DeserializeOwned + std::fmt::Debug,
{
    let mut all = Vec::new();
    let mut params = params.limit(PAGE_SIZE);
    loop {
        let page = call(api.list(&params)).await?;
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

/// An empty namespace means all of them.
pub fn api(client: &Client, kind: &Kind, namespace: &str) -> Api<Raw> {
    if kind.namespaced && !namespace.is_empty() {
        Api::namespaced_with(client.clone(), namespace, &kind.resource())
    } else {
        Api::all_with(client.clone(), &kind.resource())
    }
}

pub fn decode<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    object: Raw,
) -> anyhow::Result<Object<Spec, Status>> {
    let name = object.metadata.name.as_deref().unwrap_or_default();
    let spec = object.field("spec").with_context(|| format!("reading {name}"))?;
    let status = object.field("status").unwrap_or_default();
    Ok(Object { metadata: object.metadata, spec, status })
}

pub async fn list<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    client: &Client,
    kind: &Kind,
    namespace: &str,
) -> anyhow::Result<Vec<Object<Spec, Status>>> {
    let listed = list_pages(&api(client, kind, namespace), ListParams::default()).await;
    listed.with_context(|| format!("listing {}", kind.plural))?.into_iter().map(decode).collect()
}

pub async fn get<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    client: &Client,
    kind: &Kind,
    namespace: &str,
    name: &str,
) -> anyhow::Result<Option<Object<Spec, Status>>> {
    let object = found(call(api(client, kind, namespace).get(name)).await);
    object.with_context(|| format!("reading {} {name}", kind.kind))?.map(decode).transpose()
}

/// The name by which the hub knows the user.
pub async fn user_name(client: &Client) -> anyhow::Result<String> {
    let api = Api::<SelfSubjectReview>::all(client.clone());
    let review = call(api.create(&PostParams::default(), &SelfSubjectReview::default())).await;
    let status = review.context("asking the hub who you are")?.status;
    let name = status.and_then(|status| status.user_info?.username);
    name.context("the hub knows you by no name")
}

pub fn policy_kind(namespace: &str) -> &'static Kind {
    if namespace.is_empty() { &CLUSTER_PROPAGATION_POLICY } else { &PROPAGATION_POLICY }
}

pub fn binding_kind(namespace: &str) -> &'static Kind {
    if namespace.is_empty() { &CLUSTER_RESOURCE_BINDING } else { &RESOURCE_BINDING }
}

/// The bindings of one namespace, or with an empty one, all there are.
pub async fn bindings(client: &Client, namespace: &str) -> anyhow::Result<Vec<Binding>> {
    let mut bindings = list(client, &RESOURCE_BINDING, namespace).await?;
    if namespace.is_empty() {
        bindings.extend(list(client, &CLUSTER_RESOURCE_BINDING, "").await?);
    }
    Ok(bindings)
}

/// A binding has one of two names, depending on whether another object's binding took the first.
pub async fn binding(client: &Client, key: &ObjectKey) -> anyhow::Result<Option<Binding>> {
    for name in [false, true].map(|is_taken| binding_name(key, |_| is_taken)) {
        let found: Option<Binding> =
            get(client, binding_kind(&key.namespace), &key.namespace, &name).await?;
        if let Some(binding) = found.filter(|binding| binding.key() == *key) {
            return Ok(Some(binding));
        }
    }
    Ok(None)
}

/// Whether some replica of the hub keeps renewing its Lease. If none does, every status is as it was left.
pub async fn is_hub_running(client: &Client) -> Result<bool, ApiError> {
    let leases = Api::<Lease>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let is_fresh = |lease: &Lease| {
        let spec = lease.spec.as_ref()?;
        let duration = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
        let renewed = spec.renew_time.as_ref().or(spec.acquire_time.as_ref())?;
        Some(Timestamp::now().duration_since(renewed.0) < duration + LEASE_MARGIN)
    };
    let replicas = call(leases.list(&ListParams::default().labels(REPLICA))).await?;
    Ok(replicas.iter().any(|lease| is_fresh(lease) != Some(false)))
}

/// An Event as the console shows it.
#[derive(Serialize)]
pub struct BindingEvent {
    time: Option<Timestamp>,
    warning: bool,
    reason: String,
    message: String,
}

/// A binding's latest Events, newest first.
pub async fn events(client: &Client, binding: &Binding) -> Result<Vec<BindingEvent>, ApiError> {
    let namespace = if binding.namespace().is_empty() { "default" } else { binding.namespace() };
    let api = Api::<Event>::namespaced(client.clone(), namespace);
    let about = ListParams::default().fields(&format!("involvedObject.uid={}", binding.uid()));
    let convert = |event: Event| BindingEvent {
        time: event.last_timestamp.or(event.metadata.creation_timestamp).map(|time| time.0),
        warning: event.type_.as_deref() == Some("Warning"),
        reason: event.reason.unwrap_or_default(),
        message: event.message.unwrap_or_default(),
    };
    // The API server lists by name, and the names of these Events sort by time.
    Ok(list_pages(&api, about).await?.into_iter().rev().take(MAX_EVENTS).map(convert).collect())
}
