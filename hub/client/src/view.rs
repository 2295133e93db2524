//! Reads through the hub's view of one namespace what the user may not read directly.

use std::sync::OnceLock;

use anyhow::Context;
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use towline_api::access::{GROUP, VERSION};
use towline_api::crd::Kind;
use towline_api::object::Object;
use towline_api::view::{NAMESPACES, TEMPLATES, VIEWS};
use towline_kube::api::{ApiError, call, found};
use towline_kube::discovery::Discovered;
use towline_kube::raw::Raw;

use crate::objects::{api, decode, is_hub_running, list_pages};

/// For one question. Once the view has given no answer, it is not asked again.
pub struct View {
    pub(crate) client: Client,
    /// Empty if the question is about no one namespace. Then there is no view.
    pub(crate) namespace: String,
    /// The user has no right to it, or the hub does not serve it.
    absent: OnceLock<()>,
    failure: OnceLock<String>,
}

pub(crate) fn is_refusal<T>(answer: &Result<T, ApiError>) -> bool {
    answer.as_ref().is_err_and(|error| error.code() == Some(403))
}

/// Whether this error from a view means that there is none for this user.
pub(crate) fn means_no_view(error: &ApiError) -> bool {
    matches!(error.code(), Some(403 | 404))
}

pub(crate) fn why_unavailable(namespace: &str, error: &ApiError) -> String {
    format!(
        "the hub's view of the namespace {namespace} is unavailable, and the hub may be stopped: {}",
        error.to_string().trim_end()
    )
}

/// The value of one of the annotations by which a view says what it has left out.
pub(crate) fn noted(object: &Raw, annotation: &str) -> Option<String> {
    object.annotations().get(annotation).cloned()
}

impl View {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            client: client.clone(),
            namespace: namespace.into(),
            absent: OnceLock::new(),
            failure: OnceLock::new(),
        }
    }

    /// Why the view gave no answer, though the user has the right to it.
    pub fn failure(&self) -> Option<&String> {
        self.failure.get()
    }

    pub(crate) fn api(&self) -> Api<Raw> {
        let kind = GroupVersionKind::gvk(GROUP, VERSION, "View");
        Api::namespaced_with(
            self.client.clone(),
            &self.namespace,
            &ApiResource::from_gvk_with_plural(&kind, VIEWS),
        )
    }

    async fn ask(&self, fields: &str) -> Option<Vec<Raw>> {
        if self.namespace.is_empty() || self.absent.get().is_some() || self.failure().is_some() {
            return None;
        }
        match call(self.api().list(&ListParams::default().fields(fields))).await {
            Ok(list) => return Some(list.items),
            Err(error) if means_no_view(&error) => _ = self.absent.set(()),
            // No object has such a name.
            Err(error) if error.code() == Some(400) => {}
            Err(error) => _ = self.failure.set(why_unavailable(&self.namespace, &error)),
        }
        None
    }

    /// Replaces a refusal by the view's answer. If it has none, the refusal stands.
    pub(crate) async fn instead_of(
        &self,
        direct: Result<Vec<Raw>, ApiError>,
        resource: &str,
        name: Option<&str>,
    ) -> Result<Vec<Raw>, ApiError> {
        let mut refusal = match direct {
            Err(ApiError::Refused(status)) if status.code == 403 => status,
            answer => return answer,
        };
        let name = name.map(|name| format!(",metadata.name={name}")).unwrap_or_default();
        if let Some(items) = self.ask(&format!("resource={resource}{name}")).await {
            return Ok(items);
        }
        if let Some(failure) = self.failure() {
            refusal.message += &format!("; and {failure}");
        }
        Err(ApiError::Refused(refusal))
    }

    /// Lists a cluster-scoped kind, or a namespaced one in all namespaces.
    pub(crate) async fn list_raw(&self, kind: &Kind) -> Result<Vec<Raw>, ApiError> {
        let direct = list_pages(&api(&self.client, kind, ""), ListParams::default()).await;
        self.instead_of(direct, kind.plural, None).await
    }

    pub(crate) async fn get_raw(
        &self,
        api: &Api<Raw>,
        resource: &str,
        name: &str,
    ) -> Result<Option<Raw>, ApiError> {
        let direct = found(call(api.get(name)).await).map(Vec::from_iter);
        Ok(self.instead_of(direct, resource, Some(name)).await?.pop())
    }

    /// Lists a cluster-scoped kind.
    pub async fn list<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
        &self,
        kind: &Kind,
    ) -> anyhow::Result<Vec<Object<Spec, Status>>> {
        let listed =
            self.list_raw(kind).await.with_context(|| format!("listing {}", kind.plural))?;
        listed.into_iter().map(decode).collect()
    }

    /// Reads an object of a cluster-scoped kind.
    pub async fn get<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
        &self,
        kind: &Kind,
        name: &str,
    ) -> anyhow::Result<Option<Object<Spec, Status>>> {
        let object = self.get_raw(&api(&self.client, kind, ""), kind.plural, name).await;
        object.with_context(|| format!("reading {} {name}", kind.kind))?.map(decode).transpose()
    }

    /// Whether the namespace is known to have no template of this kind. Then its user misses nothing.
    pub(crate) async fn has_none_of(&self, served: &Discovered) -> bool {
        let Discovered { group_version, kind, .. } = served;
        let fields = format!("resource={TEMPLATES},apiVersion={group_version},kind={kind}");
        self.ask(&fields).await.is_some_and(|items| items.is_empty())
    }

    /// Only a hub replica that runs can answer for a view.
    pub async fn is_hub_running(&self) -> Result<bool, ApiError> {
        let direct = is_hub_running(&self.client).await;
        if is_refusal(&direct) && self.ask(&format!("resource={NAMESPACES}")).await.is_some() {
            return Ok(true);
        }
        direct
    }
}
