//! The leader keeps the APIService, its Service, and an EndpointSlice for each living replica.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Notify;
use towline_api::access::{GROUP, VERSION};
use towline_api::keys::{HUB_ONLY, SYSTEM_NAMESPACE};
use towline_kube::api::{ApiError, call, found};
use towline_kube::retry::Retry;
use towline_kube::watch::Watcher;

use crate::field_manager::{apply_params, patch_params};
use crate::ha::{AccessAddresses, Replica};
use crate::pki::AccessKey;

const SERVICE: &str = "towline-access";
const SERVICE_LABEL: &str = "kubernetes.io/service-name";
/// The value of the label `app.kubernetes.io/managed-by` on what the hub has registered itself.
const MANAGER: &str = "towline-hub";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub(crate) struct Registration {
    pub(crate) client: Client,
    pub(crate) replica: Arc<Replica>,
    /// `None` if the tunnel is off.
    pub(crate) key: Option<Arc<AccessKey>>,
    /// Someone else installs the APIService and its Service.
    pub(crate) is_given: bool,
}

fn api_service_name() -> String {
    format!("{VERSION}.{GROUP}")
}

impl Registration {
    pub(crate) async fn run(self) {
        let mut retry = Retry::new(Duration::from_millis(500), Duration::from_secs(60));
        let Some(key) = &self.key else {
            // A hub that may not read it has not made it.
            while self.withdraw().await.is_err_and(|error| error.code() != Some(403)) {
                retry.wait().await;
            }
            return std::future::pending().await;
        };
        let changed = Notify::new();
        let config = Config::default().fields(&format!("metadata.name={}", api_service_name()));
        let watch = Watcher::new(config).forever(self.api_services(), |event| {
            if !matches!(event, Event::Init | Event::InitApply(_)) {
                changed.notify_one();
            }
        });
        let keep = async {
            self.replica.until_others_are_known().await;
            loop {
                let replicas = self.replica.access_addresses();
                if let Err(error) = self.replica.fenced(self.register(key, &replicas)).await {
                    tracing::warn!(%error, "cannot register the API {GROUP}; trying again");
                    retry.wait().await;
                    continue;
                }
                retry.reset();
                tokio::select! {
                    () = changed.notified() => {}
                    () = self.replica.until_access_addresses(|now| *now != replicas) => {}
                }
            }
        };
        tokio::join!(watch, keep);
    }

    fn api_services(&self) -> Api<DynamicObject> {
        let kind = GroupVersionKind::gvk("apiregistration.k8s.io", "v1", "APIService");
        Api::all_with(self.client.clone(), &ApiResource::from_gvk(&kind))
    }

    fn own(&self, group: &str, kind: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        Api::namespaced_with(self.client.clone(), SYSTEM_NAMESPACE, &resource)
    }

    async fn register(&self, key: &AccessKey, replicas: &AccessAddresses) -> Result<(), ApiError> {
        let bundle = base64::engine::general_purpose::STANDARD.encode(&key.certificate_pem);
        if self.is_given {
            let patch = Patch::Merge(json!({"spec": {"caBundle": bundle}}));
            let patched =
                call(self.api_services().patch(&api_service_name(), &patch_params(), &patch)).await;
            return found(patched).map(drop);
        }
        let slices = self.own("discovery.k8s.io", "EndpointSlice");
        apply(&self.own("", "Service"), &service()).await?;
        for (replica, address) in replicas {
            apply(&slices, &endpoint_slice(replica, *address)).await?;
        }
        let own = ListParams::default()
            .labels(&format!("{SERVICE_LABEL}={SERVICE},{MANAGED_BY}={MANAGER}"));
        for slice in call(slices.list_metadata(&own)).await? {
            if !replicas.contains_key(&slice.name_any()) {
                found(call(slices.delete(&slice.name_any(), &DeleteParams::default())).await)?;
            }
        }
        apply(&self.api_services(), &api_service(&bundle)).await
    }

    /// An APIService that nothing serves makes discovery fail in part, for every client.
    async fn withdraw(&self) -> Result<(), ApiError> {
        let (api, name) = (self.api_services(), api_service_name());
        let stored = found(call(api.get_metadata(&name)).await)?;
        if stored
            .is_some_and(|stored| stored.labels().get(MANAGED_BY).is_some_and(|by| by == MANAGER))
        {
            found(self.replica.fenced(call(api.delete(&name, &DeleteParams::default()))).await)?;
        }
        Ok(())
    }
}

async fn apply(api: &Api<DynamicObject>, object: &Value) -> Result<(), ApiError> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    call(api.patch(name, &apply_params(), &Patch::Apply(object))).await.map(drop)
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "labels": {HUB_ONLY: "true", MANAGED_BY: MANAGER}})
}

/// It has no cluster IP, since a template may ask for any.
fn service() -> Value {
    let spec = json!({"clusterIP": "None", "ports": [{"name": "https", "port": 443}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(SERVICE), "spec": spec})
}

fn endpoint_slice(replica: &str, address: SocketAddr) -> Value {
    let address_type = match address {
        // Kubernetes takes no loopback address as an IP, but it takes this one as a name.
        SocketAddr::V4(address) if address.ip().is_loopback() => "FQDN",
        SocketAddr::V4(_) => "IPv4",
        SocketAddr::V6(_) => "IPv6",
    };
    let mut metadata = metadata(replica);
    metadata["labels"][SERVICE_LABEL] = SERVICE.into();
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": metadata,
        "addressType": address_type,
        "endpoints": [{"addresses": [address.ip()], "conditions": {"ready": true}}],
        "ports": [{"name": "https", "port": address.port(), "protocol": "TCP"}],
    })
}

fn api_service(bundle: &str) -> Value {
    json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": metadata(&api_service_name()),
        "spec": {
            "group": GROUP,
            "version": VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": SYSTEM_NAMESPACE, "name": SERVICE, "port": 443},
            "caBundle": bundle,
        },
    })
}
