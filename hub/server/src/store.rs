//! Reading and writing the hub's own kinds. Every write is guarded by the resource version that it
//! was decided on, and its answer goes straight into the state.

use std::sync::Arc;

use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use kube::core::Request;
use kube::runtime::watcher::Event;
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_api::cluster::Cluster;
use towline_api::crd::{CLUSTER, Kind};
use towline_api::object::Object;
use towline_api::status::HasCommon;
use towline_plan::conditions::announce;
use towline_runtime::api::{ApiError, call};
use towline_runtime::mirror::{Name, Update, Version};
use towline_runtime::raw::Raw;

use crate::queues::Sweep;
use crate::state::State;
use crate::{Hub, trust};

pub(crate) const FIELD_MANAGER: &str = towline_api::keys::HUB_MANAGER;

pub(crate) fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

/// One of the hub's own kinds, or a kind and its cluster-scoped twin.
pub(crate) trait Kept: Decode + Send + 'static {
    fn kind(namespaced: bool) -> &'static Kind;

    /// Takes an update into the state, and triggers what follows from it.
    fn record(hub: &Arc<Hub>, namespaced: bool, update: Update<Self>);

    /// For the kinds that the hub writes most, whose every write would else be decoded twice.
    fn take_echo(_: &mut State, _namespaced: bool, _: &Version) -> bool {
        false
    }

    /// What stands in for an object that cannot be read, where its absence would mislead.
    fn unreadable(_: ObjectMeta) -> Option<Self> {
        None
    }
}

pub(crate) trait Decode: Sized {
    fn decode(object: &Raw) -> Result<Self, ApiError>;
}

impl<Spec: DeserializeOwned, Status: DeserializeOwned + Default> Decode for Object<Spec, Status> {
    /// A status that cannot be read is written anew.
    fn decode(object: &Raw) -> Result<Self, ApiError> {
        Ok(Self {
            metadata: object.metadata.clone(),
            spec: object.field("spec")?,
            status: object.field("status").unwrap_or_default(),
        })
    }
}

/// One object that cannot be read must not stop the rest.
fn decode_or_skip<T: Kept>(object: Raw) -> Option<T> {
    T::decode(&object).map(Some).unwrap_or_else(|error| {
        tracing::error!(namespace = object.metadata.namespace, name = object.metadata.name, %error, "cannot read an object");
        T::unreadable(object.metadata)
    })
}

pub(crate) async fn watch<T: Kept>(hub: Arc<Hub>, namespaced: bool) {
    let kind = T::kind(namespaced);
    let record = |event| {
        if let Event::Apply(object) = &event
            && T::take_echo(&mut hub.state.lock(), namespaced, &Version::of(object))
        {
            return;
        }
        T::record(&hub, namespaced, Update::from_event(event, decode_or_skip));
    };
    let api = Api::all_with(hub.client.clone(), &kind.resource());
    trust::keep(hub.clone(), kind.plural, api, record, || {}).await;
}

/// This watch also stands for the hub having its API server. While it fails, no timer runs.
pub(crate) async fn watch_clusters(hub: Arc<Hub>) {
    let record = |event| {
        if matches!(event, Event::InitDone) {
            hub.clock.set_awake(true);
            hub.queues.sweeps.add(Sweep::Clusters);
        }
        Cluster::record(&hub, false, Update::from_event(event, decode_or_skip));
    };
    let api = Api::all_with(hub.client.clone(), &CLUSTER.resource());
    trust::keep(hub.clone(), CLUSTER.plural, api, record, || hub.clock.set_awake(false)).await;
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

/// Where one object lives.
struct Address {
    kind: &'static Kind,
    name: Name,
    request: Request,
}

impl Address {
    fn of<T: Kept>(metadata: &ObjectMeta) -> Self {
        let namespace = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        let kind = T::kind(namespace.is_some());
        let name =
            Name::new(namespace.unwrap_or_default(), metadata.name.as_deref().unwrap_or_default());
        Self { kind, name, request: Request::new(Raw::url_path(&kind.resource(), namespace)) }
    }

    fn version(&self, metadata: &ObjectMeta) -> Version {
        Version::new(self.name.clone(), metadata.resource_version.as_deref())
    }
}

impl Hub {
    /// Creates the object if `metadata` has no resource version, and else replaces it.
    pub(crate) async fn save<Spec: Serialize, Status: Serialize>(
        self: &Arc<Self>,
        metadata: &ObjectMeta,
        spec: &Spec,
    ) -> Result<Object<Spec, Status>, ApiError>
    where
        Object<Spec, Status>: Kept + Clone,
    {
        self.write(metadata, Some(spec), None).await
    }

    /// Writes a status, and queues an Event if its phase or a condition's status changed.
    pub(crate) async fn save_status<Spec: Serialize, Status: Serialize + HasCommon>(
        self: &Arc<Self>,
        object: &Object<Spec, Status>,
        status: &Status,
    ) -> Result<(), ApiError>
    where
        Object<Spec, Status>: Kept + Clone,
    {
        self.write::<Spec, Status>(&object.metadata, None, Some(status)).await?;
        if let Some(announcement) = announce(object.status.common(), status.common()) {
            let kind = <Object<Spec, Status>>::kind(!object.namespace().is_empty());
            self.events.publish(kind, &object.metadata, announcement);
        }
        Ok(())
    }

    async fn write<Spec: Serialize, Status: Serialize>(
        self: &Arc<Self>,
        metadata: &ObjectMeta,
        spec: Option<&Spec>,
        status: Option<&Status>,
    ) -> Result<Object<Spec, Status>, ApiError>
    where
        Object<Spec, Status>: Kept + Clone,
    {
        let address = Address::of::<Object<Spec, Status>>(metadata);
        let Address { kind, name, request } = &address;
        let body =
            Body { api_version: kind.api_version(), kind: kind.kind, metadata, spec, status };
        let body = serde_json::to_vec(&body).map_err(kube::Error::SerdeError)?;
        let request = match (status, &metadata.resource_version) {
            (Some(_), _) => request.replace_subresource("status", &name.name, &post_params(), body),
            (None, Some(_)) => request.replace(&name.name, &post_params(), body),
            (None, None) => request.create(&post_params(), body),
        };
        let record = |update| <Object<Spec, Status>>::record(self, kind.namespaced, update);
        let request = request.map_err(kube::Error::BuildRequest)?;
        match self.replica.fenced(call(self.client.request::<Raw>(request))).await {
            Ok(answer) => {
                let version = Version::of(&answer);
                let stored = <Object<Spec, Status>>::decode(&answer)?;
                record(Update::Written(version, Some(stored.clone())));
                Ok(stored)
            }
            Err(error) => {
                if error.is_not_found() && metadata.resource_version.is_some() {
                    record(Update::Vanished(address.version(metadata)));
                }
                Err(error)
            }
        }
    }

    pub(crate) async fn delete<Spec, Status>(
        self: &Arc<Self>,
        object: &Object<Spec, Status>,
    ) -> Result<(), ApiError>
    where
        Object<Spec, Status>: Kept,
    {
        let metadata = &object.metadata;
        let address = Address::of::<Object<Spec, Status>>(metadata);
        let guard = Preconditions {
            uid: metadata.uid.clone(),
            resource_version: metadata.resource_version.clone(),
        };
        let request = address
            .request
            .delete(&address.name.name, &DeleteParams::default().preconditions(guard));
        if !object.is_deleting() {
            let request = request.map_err(kube::Error::BuildRequest)?;
            let answer = self.replica.fenced(call(self.client.request_text(request))).await;
            towline_runtime::api::found(answer)?;
        }
        // Someone else's finalizer keeps the object, and then the watch tells when it goes.
        if metadata.finalizers.as_ref().is_none_or(Vec::is_empty) {
            <Object<Spec, Status>>::record(
                self,
                address.kind.namespaced,
                Update::Vanished(address.version(metadata)),
            );
        }
        Ok(())
    }

    /// Reads past the cache, and brings that up to date.
    pub(crate) async fn fetch<T: Kept + Clone>(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let api = Api::<Raw>::all_with(self.client.clone(), &T::kind(false).resource());
        let Some(answer) = towline_runtime::api::found(call(api.get(name)).await)? else {
            return Ok(None);
        };
        let object = T::decode(&answer)?;
        T::record(self, false, Update::Written(Version::of(&answer), Some(object.clone())));
        Ok(Some(object))
    }
}
