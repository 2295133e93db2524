//! A user's object on the hub, reduced to what decisions need.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;
use towline_api::keys;
use towline_api::manifest::Manifest;
use towline_api::object::{LocalReference, NamespacedName, ObjectKey};
use towline_kinds::json::items;
use towline_kinds::{KindRules, without_stamps};
use towline_quantity::Resources;

use super::bookkeeping::Bookkeeping;
use super::definition::Declared;
use super::fleet::Labels;
use super::kind::{dependencies_in, interpreter};
use super::names::short_hash;
use super::user_content::{prune, with_address, without_karmadas_keys};

/// JSON parsers stop at 128 levels. A Work wraps its manifest in more, and one Work that cannot be
/// parsed would fail every list of Works.
pub(crate) const MAX_DEPTH: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// The user's content.
    pub manifest: Manifest,
    /// That content as the first release sent it, if this differs: with the stamps of the hub's
    /// admission, and without an address.
    pub earlier_form: Option<Manifest>,
    /// It has an address that may have been allocated by the API server which it was exported from.
    pub has_doubtful_address: bool,
    /// A hash of all of the content, in its earlier form.
    pub full_hash: String,
    /// A hash of it without Karmada's labels and annotations, whose change is no user's edit.
    pub content_hash: String,
    pub created: Timestamp,
    /// When anyone but the hub last wrote anything but its status.
    pub changed: Timestamp,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    /// The policy that governs it, as written on it.
    pub claim: Option<NamespacedName>,
    /// This and the next three are what its interpreter says. Planning puts a rule's answers in their place.
    pub replicas: Option<i32>,
    /// Why its replicas cannot be divided.
    pub indivisible: Option<String>,
    /// What one replica asks for.
    pub requests: Resources,
    pub dependencies: BTreeSet<LocalReference>,
    pub generation: i64,
    /// As JSON, if it has one, or is of a kind whose status the hub writes.
    pub status: Option<Box<str>>,
    pub deleting: bool,
    /// Whether deleting this Namespace or CRD may reach the members.
    pub cascade: bool,
    pub too_deep: bool,
    pub declared: Declared,
    /// Helm makes and deletes it at its own times, so it belongs to no release. What runs for good always does.
    pub is_helm_hook: bool,
    /// No user wrote it, and every member has its own.
    pub made_by_kubernetes: bool,
    pub bookkeeping: Option<Bookkeeping>,
    pub restored: Option<Restored>,
    /// For a Secret: the key that seals the hashes on its binding.
    pub seal_key: Option<String>,
    /// What the annotation of a restored template lists.
    pub allocated: BTreeSet<String>,
}

impl Template {
    /// Reads an object as the API server gives it, with `apiVersion`, `kind` and `managedFields`.
    pub fn new(mut object: Value) -> Self {
        // Pruning strips the metadata, so it is read from a copy, without its largest part.
        let managed_fields = object.pointer_mut("/metadata/managedFields").map(Value::take);
        let managed_fields = managed_fields.unwrap_or_default();
        let metadata = object["metadata"].clone();
        let annotation = |key: &str| metadata["annotations"][key].as_str();
        let key = ObjectKey::new(
            &text(&object["apiVersion"]),
            &text(&object["kind"]),
            &text(&metadata["namespace"]),
            &text(&metadata["name"]),
        );
        let kind = interpreter(&key);
        let has_status = kind.facts().aggregates_status || object["status"].is_object();
        let status = has_status.then(|| object["status"].to_string().into());
        let allocated = annotation(keys::ALLOCATED).unwrap_or_default().split_whitespace();
        let allocated = allocated.map(Into::into).collect();
        let address = kind.written_address(&object, &managed_fields);
        prune(&key, &mut object, &managed_fields);
        kind.remove_allocated(&mut object, &allocated);

        let replicas = kind.replicas(&object);
        let indivisible = KindRules::of(&key.group, &key.kind).why_indivisible(&object);
        let requests = kind.requests(&object);
        let dependencies = dependencies_in(&key, &object);
        let too_deep = depth(&object) > MAX_DEPTH;
        let bookkeeping = Bookkeeping::of(&key, &metadata, &managed_fields, &object);
        let restored = Restored::of(&managed_fields);
        let has_doubtful_address =
            address.as_ref().is_some_and(|address| address.looks_exported || restored.is_some());
        let written = match address {
            Some(address) => Some(with_address(object.clone(), address)),
            None => without_stamps(kind, &object, &managed_fields, &allocated),
        };
        let manifest = Manifest::new(object);
        let (full_hash, content_hash) = hashes(&manifest);
        let (manifest, earlier_form) = match written {
            Some(written) => (Manifest::new(written), Some(manifest)),
            None => (manifest, None),
        };
        let created = time(&metadata["creationTimestamp"]).unwrap_or_default();
        let labels = metadata["labels"].as_object().into_iter().flatten();
        Self {
            manifest,
            earlier_form,
            has_doubtful_address,
            full_hash,
            content_hash,
            created,
            changed: users_writes(&managed_fields).fold(created, Timestamp::max),
            uid: text(&metadata["uid"]),
            resource_version: text(&metadata["resourceVersion"]),
            labels: labels.map(|(name, value)| (name.clone(), text(value))).collect(),
            finalizers: items(&metadata["finalizers"]).map(text).collect(),
            claim: claim(&key, &metadata["annotations"]),
            replicas,
            indivisible,
            requests,
            dependencies,
            generation: metadata["generation"].as_i64().unwrap_or(0),
            status,
            deleting: !metadata["deletionTimestamp"].is_null(),
            cascade: annotation(keys::CASCADE) == Some("true"),
            too_deep,
            declared: Declared::by(annotation),
            is_helm_hook: annotation("helm.sh/hook").is_some() && !kind.facts().rolls_pods,
            made_by_kubernetes: kind.is_made_by_kubernetes(&metadata)
                || key.is_in_kube_namespace() && bookkeeping == Some(Bookkeeping::ControlPlanes),
            bookkeeping,
            restored,
            seal_key: annotation(keys::SEAL_KEY).filter(|key| key.len() >= 32).map(Into::into),
            allocated,
        }
    }

    /// Reads an item of a list, which does not state its kind. An error holds the metadata of one that
    /// is nested too deeply to be parsed.
    pub fn listed(api_version: &str, kind: &str, object: Result<Value, Value>) -> Self {
        let is_unparsed = object.is_err();
        let (Ok(mut object) | Err(mut object)) = object;
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        let template = Self::new(object);
        Self { too_deep: is_unparsed || template.too_deep, ..template }
    }

    pub fn key(&self) -> &ObjectKey {
        self.manifest.key()
    }

    /// Whether a workload that names it can expect it on its member.
    pub fn can_be_sent(&self) -> bool {
        !self.deleting && !self.made_by_kubernetes && !self.is_hub_only()
    }

    pub fn is_hub_only(&self) -> bool {
        self.labels.get(keys::HUB_ONLY).is_some_and(|value| value == "true")
    }

    /// Whether it is being deleted with `--cascade=orphan`.
    pub(crate) fn is_orphaning(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == "orphan")
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == keys::FINALIZER)
    }
}

/// The template was created from a YAML backup, so what the hub had filled in looks like a user's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Restored {
    /// It came with the UID of an owner or of a service account, which has a new one now.
    pub(crate) stale_uid: bool,
}

impl Restored {
    /// A template is restored if only someone other than the hub wrote the hub's finalizer.
    fn of(managed_fields: &Value) -> Option<Self> {
        let finalizer = format!("v:\"{}\"", keys::FINALIZER);
        let writers: Vec<_> = items(managed_fields)
            .filter(|entry| !entry["fieldsV1"]["f:metadata"]["f:finalizers"][&finalizer].is_null())
            .collect();
        if writers.iter().any(|entry| entry["manager"] == keys::HUB_MANAGER) {
            return None;
        }
        let written = &writers.first()?["fieldsV1"]["f:metadata"];
        let stale_uid = !written["f:ownerReferences"].is_null()
            || !written["f:annotations"]["f:kubernetes.io/service-account.uid"].is_null();
        Some(Self { stale_uid })
    }
}

/// The full hash and the content hash.
pub(super) fn hashes(manifest: &Manifest) -> (String, String) {
    let full_hash = short_hash(&[manifest.json()]);
    if !manifest.json().contains(".karmada.io") {
        return (full_hash.clone(), full_hash);
    }
    (full_hash, short_hash(&[Manifest::new(without_karmadas_keys(manifest.to_value())).json()]))
}

fn claim(key: &ObjectKey, annotations: &Value) -> Option<NamespacedName> {
    if let Some(name) = annotations[keys::POLICY_NAME].as_str() {
        return Some(NamespacedName { namespace: key.namespace.clone(), name: name.into() });
    }
    let name = annotations[keys::CLUSTER_POLICY_NAME].as_str()?;
    Some(NamespacedName { namespace: String::new(), name: name.into() })
}

/// When each manager other than the hub last wrote something other than the status.
fn users_writes(managed_fields: &Value) -> impl Iterator<Item = Timestamp> {
    items(managed_fields)
        .filter(|entry| entry["manager"] != keys::HUB_MANAGER && entry["subresource"] != "status")
        .filter_map(|entry| time(&entry["time"]))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
