//! Callers: the objects that make an API server call a Service, which are webhook configurations and
//! APIServices. While that Service has no pods, the API server's own requests fail.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::facts::Facts;
use crate::json::items;

pub const GROUPS: [&str; 2] = ["admissionregistration.k8s.io", "apiregistration.k8s.io"];

/// The annotations that ask a controller on the member to write the CA bundle.
const INJECTORS: [&str; 3] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

pub fn is_caller(group: &str, kind: &str) -> bool {
    GROUPS.contains(&group) && (kind == "APIService" || kind.ends_with("WebhookConfiguration"))
}

/// Each place that says whom to call and whom to trust, with its JSON pointer.
fn client_configs(object: &Value) -> Vec<(String, &Value)> {
    let pointers = match object["kind"].as_str() {
        Some("APIService") => vec!["/spec".into()],
        Some("CustomResourceDefinition") => vec!["/spec/conversion/webhook/clientConfig".into()],
        _ => (0..items(&object["webhooks"]).count())
            .map(|index| format!("/webhooks/{index}/clientConfig"))
            .collect(),
    };
    let with_value = |pointer: String| object.pointer(&pointer).map(|config| (pointer, config));
    pointers.into_iter().filter_map(with_value).collect()
}

/// The namespace and name of each Service that it calls.
pub fn services(caller: &Value) -> BTreeSet<(&str, &str)> {
    let services = client_configs(caller).into_iter().map(|(_, config)| &config["service"]);
    services
        .filter_map(|service| Some((service["namespace"].as_str()?, service["name"].as_str()?)))
        .collect()
}

/// Whether this text may hold an annotation that asks for a CA bundle. It saves parsing the rest.
pub fn may_name_injector(json: &str) -> bool {
    INJECTORS.iter().any(|injector| json.contains(injector))
}

/// Whether a controller on the member is asked to write its CA bundles.
pub fn has_injector(object: &Value) -> bool {
    let annotations = object["metadata"]["annotations"].as_object();
    annotations.is_some_and(|annotations| annotations.keys().any(|name| may_name_injector(name)))
}

/// The pointers to the CA bundles of a caller or a CRD that only stand in for the injected ones.
pub fn placeholder_bundles(object: &Value) -> Vec<String> {
    if !has_injector(object) {
        return Vec::new();
    }
    let configs = client_configs(object).into_iter();
    let with_bundle = configs.filter(|(_, config)| config["caBundle"].is_string());
    with_bundle.map(|(pointer, _)| format!("{pointer}/caBundle")).collect()
}

/// Whether a Job with this pod spec may have to patch the caller, which must then exist. It may if
/// its command line or environment names the caller, or if nothing else gives the caller a CA.
pub fn may_be_patched_by(caller: &Value, pod_spec: &Value) -> bool {
    let name = caller["metadata"]["name"].as_str().unwrap_or_default();
    let lacks_ca = |(_, config): &(String, &Value)| {
        config["caBundle"].is_null() && config["insecureSkipTLSVerify"] != true
    };
    let containers = items(&pod_spec["initContainers"]).chain(items(&pod_spec["containers"]));
    let mut told = containers
        .flat_map(|container| ["command", "args", "env"].map(|field| container[field].to_string()));
    let is_separator = |letter: char| !letter.is_ascii_alphanumeric() && !"-.:".contains(letter);
    told.any(|text| text.split(is_separator).any(|word| word == name))
        || !has_injector(caller) && client_configs(caller).iter().any(lacks_ca)
}

pub fn has_selector(service: &Value) -> bool {
    service["spec"]["selector"].as_object().is_some_and(|selector| !selector.is_empty())
}

/// Whether the Service sends its traffic to the pods of this workload, which has these facts.
pub fn is_behind(service: &Value, workload: &Value, facts: Facts) -> bool {
    let pod = facts.pod_spec.and_then(|spec| workload.pointer(spec.strip_suffix("/spec")?));
    let (Some(pod), Some(selector)) = (pod, service["spec"]["selector"].as_object()) else {
        return false;
    };
    let labels = &pod["metadata"]["labels"];
    !selector.is_empty() && selector.iter().all(|(name, value)| labels[name] == *value)
}
