//! Services and Ingresses.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::aggregate::Statuses;
use crate::facts::Facts;
use crate::health::{Health, wait_for};
use crate::interpreter::{Interpreter, WrittenAddress};
use crate::json::{field_and_value, fill_in_spec, items, remove};
use crate::managed::Written;
use crate::pod_spec::Dependency;

const CLUSTER_IP_FIELDS: [&str; 2] = ["clusterIP", "clusterIPs"];
/// The fields of a Service's spec that the API server allocates unless the user gives them.
const ALLOCATED_FIELDS: [&str; 3] = ["healthCheckNodePort", "ipFamilies", "ipFamilyPolicy"];

pub(super) struct Service;
pub(super) struct Ingress;

impl Interpreter for Service {
    fn facts(&self) -> Facts {
        Facts::with_status()
    }

    fn is_made_by_kubernetes(&self, metadata: &Value) -> bool {
        is_api_server(metadata)
    }

    fn status_health(&self, service: &Value) -> Health {
        if is_load_balancer(service) { Ingress.status_health(service) } else { Health::Healthy }
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        if is_load_balancer(&(statuses.template)()) {
            Ingress.aggregate_status(statuses)
        } else {
            json!({"loadBalancer": {"ingress": []}})
        }
    }

    /// The API server records who wrote what before it allocates, so an allocated field has no manager.
    fn prune(&self, service: &mut Value, managed_fields: &Value) {
        let managed_specs = || items(managed_fields).map(|entry| &entry["fieldsV1"]["f:spec"]);
        if service["spec"]["clusterIP"] != "None" {
            remove(service, "/spec", &CLUSTER_IP_FIELDS);
        }
        for field in ALLOCATED_FIELDS {
            if managed_specs().all(|spec| spec[format!("f:{field}")].is_null()) {
                remove(service, "/spec", &[field]);
            }
        }
        for port in ports(service) {
            let key = format!(r#"k:{{"port":{},"protocol":{}}}"#, port["port"], port["protocol"]);
            if managed_specs().all(|spec| spec["f:ports"][&key]["f:nodePort"].is_null()) {
                remove(port, "", &["nodePort"]);
            }
        }
    }

    fn is_pruned(&self, pointer: &str) -> bool {
        match &pointer.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["spec", "ports", _, "nodePort"] => true,
            ["spec", field] => {
                CLUSTER_IP_FIELDS.contains(field) || ALLOCATED_FIELDS.contains(field)
            }
            _ => false,
        }
    }

    fn written_address(&self, service: &Value, managed_fields: &Value) -> Option<WrittenAddress> {
        let written = Written::of(managed_fields).field("spec");
        let is_written = |field: &&str| written.field(field).by_anyone();
        if !has_address(service) || !is_written(&"clusterIP") {
            return None;
        }
        let spec = &service["spec"];
        let fields: Map<_, _> = CLUSTER_IP_FIELDS
            .into_iter()
            .filter(is_written)
            .filter_map(|field| Some((field.into(), spec.get(field)?.clone())))
            .collect();
        let spells_out_defaults = spec["ipFamilyPolicy"] == "SingleStack"
            && ["clusterIPs", "ipFamilies", "ipFamilyPolicy"].iter().all(is_written);
        let looks_exported = spells_out_defaults && !was_applied_with_address(service);
        Some(WrittenAddress { fields, looks_exported })
    }

    fn set_only_at_creation(&self, manifest: &str) -> &'static [&'static str] {
        let is_given = manifest.contains("clusterIP")
            && serde_json::from_str(manifest).is_ok_and(|service| has_address(&service));
        if is_given { &["/spec/clusterIP", "/spec/clusterIPs"] } else { &[] }
    }

    fn allocatable_values(&self, service: &Value) -> BTreeSet<String> {
        let spec = &service["spec"];
        let in_spec = ALLOCATED_FIELDS.iter().filter_map(|field| field_and_value(spec, field));
        let in_ports = items(&spec["ports"]).filter_map(|port| field_and_value(port, "nodePort"));
        in_spec.chain(in_ports).collect()
    }

    fn remove_allocated(&self, service: &mut Value, allocated: &BTreeSet<String>) {
        let is_listed = |parent: &Value, field| {
            field_and_value(parent, field).is_some_and(|entry| allocated.contains(&entry))
        };
        for field in ALLOCATED_FIELDS {
            if is_listed(&service["spec"], field) {
                remove(service, "/spec", &[field]);
            }
        }
        for port in ports(service).filter(|port| is_listed(port, "nodePort")) {
            remove(port, "", &["nodePort"]);
        }
    }
}

/// Whether this is the Service of the API server itself, or its endpoints.
pub(super) fn is_api_server(metadata: &Value) -> bool {
    metadata["namespace"] == "default" && metadata["name"] == "kubernetes"
}

fn is_load_balancer(service: &Value) -> bool {
    service["spec"]["type"] == "LoadBalancer"
}

fn ports(service: &mut Value) -> impl Iterator<Item = &mut Value> {
    service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten()
}

fn has_address(service: &Value) -> bool {
    service["spec"]["clusterIP"].as_str().is_some_and(|address| !["", "None"].contains(&address))
}

/// Whether `kubectl apply` was given the address, in a file that no API server had filled in.
fn was_applied_with_address(service: &Value) -> bool {
    let annotations = &service["metadata"]["annotations"];
    let file = annotations["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    let file: Value = serde_json::from_str(file.unwrap_or_default()).unwrap_or_default();
    has_address(&file) && file["status"].is_null()
}

impl Interpreter for Ingress {
    fn facts(&self) -> Facts {
        Facts { keeps_member_values: true, ..Facts::with_status() }
    }

    fn stamped_fields(&self) -> &'static [&'static str] {
        &["ingressClassName"]
    }

    /// A member gives its default class only to a new Ingress, and no controller serves one without a class.
    fn keep_member_values(&self, ingress: &mut Value, live: &Value) {
        if ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"].is_null() {
            fill_in_spec(ingress, live, "ingressClassName");
        }
    }

    fn status_health(&self, ingress: &Value) -> Health {
        let entries = items(&ingress["status"]["loadBalancer"]["ingress"]);
        let addresses = entries.flat_map(|entry| [&entry["ip"], &entry["hostname"]]);
        let has_address = addresses.filter_map(Value::as_str).any(|address| !address.is_empty());
        wait_for(has_address, "the load balancer has no address yet")
    }

    /// Tools take any address to mean done, so the first are shown only when every cluster has one.
    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let mut entries = Vec::new();
        if statuses.is_done() || statuses.stored["loadBalancer"]["ingress"].get(0).is_some() {
            entries = statuses.merged("/loadBalancer/ingress");
        }
        entries.sort_by_cached_key(|entry| entry.to_string());
        entries.dedup();
        json!({"loadBalancer": {"ingress": entries}})
    }

    fn dependencies(&self, ingress: &Value) -> BTreeSet<Dependency> {
        let names = items(&ingress["spec"]["tls"]).map(|tls| &tls["secretName"]);
        names.filter_map(|name| Dependency::new("Secret", name)).collect()
    }
}
