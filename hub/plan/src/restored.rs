//! Templates that were created from a YAML backup, in which what the hub had filled in looks as if a
//! user had written it.

use std::collections::BTreeSet;

use serde_json::Value;
use towline_api::keys::{FINALIZER, HUB_MANAGER};

use crate::situation::Situation;
use crate::template::Template;

const ALLOCATED_FIELDS: [&str; 3] = ["healthCheckNodePort", "ipFamilies", "ipFamilyPolicy"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Restored {
    /// It came with the UID of an owner or of a service account, which has a new one now.
    pub(crate) stale_uid: bool,
}

impl Restored {
    /// A template is restored if someone other than the hub wrote the hub's finalizer.
    pub(crate) fn of(metadata: &Value) -> Option<Self> {
        let finalizer = format!("v:\"{FINALIZER}\"");
        let written = |entry: &Value| entry["fieldsV1"]["f:metadata"].clone();
        let entries = metadata["managedFields"].as_array().into_iter().flatten();
        let (by_hub, by_others): (Vec<_>, Vec<_>) = entries
            .filter(|entry| !entry["fieldsV1"]["f:metadata"]["f:finalizers"][&finalizer].is_null())
            .partition(|entry| entry["manager"] == HUB_MANAGER);
        let written = written(by_others.first().filter(|_| by_hub.is_empty())?);
        let stale_uid = !written["f:ownerReferences"].is_null()
            || !written["f:annotations"]["f:kubernetes.io/service-account.uid"].is_null();
        Some(Self { stale_uid })
    }
}

fn entry(field: &str, value: &Value) -> String {
    format!("{field}={}", value.to_string().replace('"', ""))
}

/// The values of a Service that an API server allocates unless the user gives them.
fn allocatable(service: &Value) -> BTreeSet<String> {
    let spec = &service["spec"];
    let ports = spec["ports"].as_array().into_iter().flatten();
    let values = (ALLOCATED_FIELDS.iter().map(|field| (*field, &spec[field])))
        .chain(ports.map(|port| ("nodePort", &port["nodePort"])));
    values.filter(|(_, value)| !value.is_null()).map(|(field, value)| entry(field, value)).collect()
}

/// Takes from a Service the values that its annotation lists.
pub(crate) fn drop_allocated(service: &mut Value, allocated: &BTreeSet<String>) {
    let drop_from = |parent: &mut Value| {
        if let Value::Object(fields) = parent {
            let may_be = |field: &str| field == "nodePort" || ALLOCATED_FIELDS.contains(&field);
            fields
                .retain(|field, value| !may_be(field) || !allocated.contains(&entry(field, value)));
        }
    };
    service.pointer_mut("/spec").map(drop_from);
    let ports = service.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    ports.into_iter().flatten().for_each(drop_from);
}

/// What a Service's annotation must list, if it does not yet. The restored Works tell: they have what
/// the user wrote, and nothing that was allocated.
pub(crate) fn allocated(situation: &Situation, template: &Template) -> Option<BTreeSet<String>> {
    let stored = situation.stored_spec();
    let is_new = stored.is_none_or(|spec| spec.resource.uid != template.uid);
    if !template.key().is("", "Service") || template.restored.is_none() || !is_new {
        return None;
    }
    let has = allocatable(&template.manifest.to_value());
    let is_current = |hash: &String| stored.is_none_or(|spec| spec.towline.content_hash == *hash);
    let works = situation.own_works().map(|(_, work)| &work.spec);
    let unsent: BTreeSet<_> = works
        .filter(|work| is_current(&work.towline.content_hash))
        .flat_map(|work| &has - &allocatable(&work.manifest().to_value()))
        .collect();
    (!unsent.is_empty()).then(|| &unsent | &template.allocated)
}
