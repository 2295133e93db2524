//! Reading and writing one of the hub's own types. Every write is guarded by the resource version
//! that it was decided on, and its answer goes straight into the cache.

use std::sync::Arc;

use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use kube::core::Request;
use kube::{Client, Resource};
use serde::Serialize;
use towline_api::crd;
use towline_api::object::NamespacedName;
use towline_api::status::HasCommon;
use towline_kube::api::{ApiError, call, found};
use towline_kube::cache::{Name, Update, Version};
use towline_kube::raw::Raw;
use towline_plan::status::conditions::change_event;

use super::events::Events;
use super::kinds::Stored;
use crate::field_manager::post_params;
use crate::ha::Replica;

pub(crate) struct Store<T> {
    pub(crate) client: Client,
    pub(crate) replica: Arc<Replica>,
    pub(crate) events: Arc<Events>,
    /// Takes an answer into the cache.
    pub(crate) record: Box<dyn Fn(Update<T>) + Send + Sync>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a, Spec, Status> {
    api_version: String,
    kind: &'static str,
    metadata: &'a ObjectMeta,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<&'a Spec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a Status>,
}

fn collection(kind: &crd::Kind, namespace: &str) -> Request {
    let namespace = (!namespace.is_empty()).then_some(namespace);
    Request::new(Raw::url_path(&kind.resource(), namespace))
}

fn vanished<T>(metadata: &ObjectMeta) -> Update<T> {
    Update::Vanished(Version::new(Name::of(metadata), metadata.resource_version.as_deref()))
}

impl<T: Stored> Store<T> {
    /// Creates the object if `metadata` has no resource version, and otherwise replaces it.
    pub(crate) async fn save(&self, metadata: &ObjectMeta, spec: &T::Spec) -> Result<T, ApiError> {
        self.write(metadata, Some(spec), None).await
    }

    /// Writes a status if it differs, and queues an Event if its phase or a condition's status does.
    pub(crate) async fn save_status(&self, object: &T, status: &T::Status) -> Result<(), ApiError> {
        if status == object.status() {
            return Ok(());
        }
        self.write(&object.metadata(), None, Some(status)).await?;
        if let Some(event) = change_event(object.status().common(), status.common()) {
            self.events.publish(object, event);
        }
        Ok(())
    }

    async fn write(
        &self,
        metadata: &ObjectMeta,
        spec: Option<&T::Spec>,
        status: Option<&T::Status>,
    ) -> Result<T, ApiError> {
        let Name { namespace, name } = Name::of(metadata);
        let kind = T::kind_in(&namespace);
        let body =
            Body { api_version: kind.api_version(), kind: kind.kind, metadata, spec, status };
        let body = serde_json::to_vec(&body).map_err(kube::Error::SerdeError)?;
        let collection = collection(kind, &namespace);
        let request = match (status, &metadata.resource_version) {
            (Some(_), _) => collection.replace_subresource("status", &name, &post_params(), body),
            (None, Some(_)) => collection.replace(&name, &post_params(), body),
            (None, None) => collection.create(&post_params(), body),
        };
        let request = request.map_err(kube::Error::BuildRequest)?;
        let answer = self.replica.fenced(call(self.client.request::<Raw>(request))).await;
        if answer.as_ref().is_err_and(ApiError::is_not_found) && metadata.resource_version.is_some()
        {
            (self.record)(vanished(metadata));
        }
        self.take_answer(&answer?)
    }

    pub(crate) async fn delete(&self, object: &T) -> Result<(), ApiError> {
        let metadata = &object.metadata();
        let Name { namespace, name } = Name::of(metadata);
        if metadata.deletion_timestamp.is_none() {
            let guard = DeleteParams::default().preconditions(Preconditions {
                uid: metadata.uid.clone(),
                resource_version: metadata.resource_version.clone(),
            });
            let request = collection(T::kind_in(&namespace), &namespace).delete(&name, &guard);
            let request = request.map_err(kube::Error::BuildRequest)?;
            found(self.replica.fenced(call(self.client.request_text(request))).await)?;
        }
        // Someone else's finalizer keeps the object, and then the watch tells when it goes.
        if metadata.finalizers.as_ref().is_none_or(Vec::is_empty) {
            (self.record)(vanished(metadata));
        }
        Ok(())
    }

    /// Reads a cluster-scoped object past the cache, and brings the cache up to date.
    pub(crate) async fn fetch(&self, name: &str) -> Result<Option<T>, ApiError> {
        let name = NamespacedName { namespace: String::new(), name: name.into() };
        let answer = read::<T>(&self.client, &name).await?;
        answer.map(|answer| self.take_answer(&answer)).transpose()
    }

    fn take_answer(&self, answer: &Raw) -> Result<T, ApiError> {
        let object = T::decode(answer)?;
        (self.record)(Update::Written(Version::of(answer), Some(object.clone())));
        Ok(object)
    }
}

/// Reads an object past the cache, without decoding it.
pub(crate) async fn read<T: Stored>(
    client: &Client,
    name: &NamespacedName,
) -> Result<Option<Raw>, ApiError> {
    let collection = collection(T::kind_in(&name.namespace), &name.namespace);
    let request = collection.get(&name.name, &Default::default());
    found(call(client.request(request.map_err(kube::Error::BuildRequest)?)).await)
}

pub(crate) fn new_metadata(NamespacedName { namespace, name }: NamespacedName) -> ObjectMeta {
    let namespace = (!namespace.is_empty()).then_some(namespace);
    ObjectMeta { namespace, name: Some(name), ..ObjectMeta::default() }
}
