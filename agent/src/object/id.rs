//! What an object's id alone says about it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use towline_kinds::Interpreter;
use towline_proto::v1::ObjectId;

pub(crate) fn interpreter(id: &ObjectId) -> &'static dyn Interpreter {
    towline_kinds::interpreter(&id.group, &id.kind)
}

pub(crate) fn is_namespace(id: &ObjectId) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}

pub(crate) fn is_crd(id: &ObjectId) -> bool {
    id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition"
}

/// The namespace that an object is in, or is.
pub(crate) fn namespace_of(id: &ObjectId) -> &String {
    if is_namespace(id) { &id.name } else { &id.namespace }
}

pub(crate) fn group_and_kind(owner: &OwnerReference) -> (String, String) {
    let group = owner.api_version.rsplit_once('/').map_or("", |(group, _)| group);
    (group.into(), owner.kind.clone())
}
