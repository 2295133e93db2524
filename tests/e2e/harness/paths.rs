//! The URL path of an object on an API server.

/// Where an object is.
#[derive(Debug, Clone)]
pub(crate) struct Ref {
    pub(super) collection: String,
    pub(super) name: String,
}

/// `resource` is a plural; for a custom resource, `plural.group`. The namespace may be empty.
pub(crate) fn at(resource: &str, namespace: &str, name: &str) -> Ref {
    let (plural, api) = match resource {
        "deployments" | "statefulsets" | "daemonsets" | "replicasets" => {
            (resource, "apis/apps/v1".into())
        }
        "jobs" | "cronjobs" => (resource, "apis/batch/v1".into()),
        "roles" | "clusterroles" => (resource, "apis/rbac.authorization.k8s.io/v1".into()),
        "leases" => (resource, "apis/coordination.k8s.io/v1".into()),
        "customresourcedefinitions" => (resource, "apis/apiextensions.k8s.io/v1".into()),
        _ => match (
            towline_api::crd::ALL.iter().find(|kind| kind.plural == resource),
            resource.split_once('.'),
        ) {
            (Some(kind), _) => (resource, format!("apis/{}", kind.api_version())),
            (None, Some((plural, group))) => (plural, format!("apis/{group}/v1")),
            (None, None) => (resource, "api/v1".into()),
        },
    };
    let scope =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    Ref { collection: format!("/{api}{scope}/{plural}"), name: name.into() }
}

impl Ref {
    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }
}
