//! A user's object on the hub, reduced to what decisions need.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;
use towline_api::keys;
use towline_api::object::{LocalReference, Manifest, NamespacedName, ObjectKey};
use towline_resources::Resources;
use towline_resources::builtin::is_made_by_kubernetes;

use crate::fleet::Labels;
use crate::kinds::Declared;
use crate::names::short_hash;
use crate::restored::{self, Restored};
use crate::{pod, prune, replicas, template_status};

/// JSON parsers stop at 128 levels. A Work wraps its manifest in more, and one Work that cannot be
/// parsed would fail every list of Works.
pub(crate) const MAX_DEPTH: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// The user's content.
    pub manifest: Manifest,
    /// Of that, without Karmada's labels and annotations, whose change is no user's edit.
    pub content_hash: String,
    pub manifest_hash: String,
    pub created: Timestamp,
    /// When anyone but the hub last wrote anything but its status.
    pub changed: Timestamp,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    /// The policy that governs it, as written on it.
    pub claim: Option<NamespacedName>,
    pub replicas: Option<i32>,
    /// What one replica asks for.
    pub requests: Resources,
    pub dependencies: BTreeSet<LocalReference>,
    pub generation: i64,
    /// As JSON, if it is of a kind whose status the hub writes.
    pub status: Option<Box<str>>,
    pub deleting: bool,
    /// Whether deleting this Namespace or CRD may reach the members.
    pub cascade: bool,
    pub too_deep: bool,
    pub declared: Declared,
    /// No user wrote it, and every member has its own.
    pub made_by_kubernetes: bool,
    pub restored: Option<Restored>,
    /// What the annotation of a restored Service lists.
    pub allocated: BTreeSet<String>,
}

impl Template {
    /// Reads an object as the API server gives it, with `apiVersion`, `kind` and `managedFields`.
    pub fn new(mut object: Value) -> Self {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let annotation = |key: &str| metadata["annotations"][key].as_str();
        let key = ObjectKey::new(
            &text(&object["apiVersion"]),
            &text(&object["kind"]),
            &text(&metadata["namespace"]),
            &text(&metadata["name"]),
        );
        let claim = match (annotation(keys::POLICY_NAME), annotation(keys::CLUSTER_POLICY_NAME)) {
            (Some(name), _) => {
                Some(NamespacedName { namespace: key.namespace.clone(), name: name.into() })
            }
            (None, name) => {
                name.map(|name| NamespacedName { namespace: String::new(), name: name.into() })
            }
        };
        let labels = metadata["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(name, value)| (name.clone(), text(value))).collect();
        let finalizers =
            metadata["finalizers"].as_array().into_iter().flatten().map(text).collect();
        let (uid, resource_version) = (text(&metadata["uid"]), text(&metadata["resourceVersion"]));
        let deleting = !metadata["deletionTimestamp"].is_null();
        let cascade = annotation(keys::CASCADE) == Some("true");
        let (declared, restored) = (Declared::by(annotation), Restored::of(metadata));
        let made_by_kubernetes = is_made_by_kubernetes(&key.group, &key.kind, metadata);
        let allocated = annotation(keys::ALLOCATED).into_iter().flat_map(str::split_whitespace);
        let allocated = allocated.map(Into::into).collect();

        let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
        let by_users = |entry: &&Value| {
            entry["manager"] != keys::HUB_MANAGER && entry["subresource"] != "status"
        };
        let writes = metadata["managedFields"].as_array().into_iter().flatten().filter(by_users);
        let created = time(&metadata["creationTimestamp"]).unwrap_or_default();
        let changed = writes.filter_map(|entry| time(&entry["time"])).fold(created, Timestamp::max);
        let generation = metadata["generation"].as_i64().unwrap_or(0);
        let status =
            template_status::is_written_for(&key).then(|| object["status"].to_string().into());

        prune::prune(&key, &mut object);
        if key.is("", "Service") {
            restored::drop_allocated(&mut object, &allocated);
        }
        let (requests, dependencies) =
            (pod::requests(&key, &object), pod::dependencies(&key, &object));
        let (replicas, too_deep) = (replicas::count(&key, &object), depth(&object) > MAX_DEPTH);
        let manifest = Manifest::new(object);
        let manifest_hash = short_hash(&[manifest.json()]);
        let content_hash = match manifest.json().contains(".karmada.io") {
            true => short_hash(&[
                Manifest::new(prune::without_karmadas_keys(manifest.to_value())).json()
            ]),
            false => manifest_hash.clone(),
        };
        Self {
            manifest,
            content_hash,
            manifest_hash,
            created,
            changed,
            uid,
            resource_version,
            labels,
            finalizers,
            claim,
            replicas,
            requests,
            dependencies,
            generation,
            status,
            deleting,
            cascade,
            too_deep,
            declared,
            made_by_kubernetes,
            restored,
            allocated,
        }
    }

    /// Reads an item of a list, which does not state its kind. An error holds the metadata of one that
    /// is nested too deeply to be parsed.
    pub fn listed(api_version: &str, kind: &str, object: Result<Value, Value>) -> Self {
        let is_unparsed = object.is_err();
        let (Ok(mut object) | Err(mut object)) = object;
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        let template = Self::new(object);
        Self { too_deep: is_unparsed || template.too_deep, ..template }
    }

    pub fn key(&self) -> &ObjectKey {
        self.manifest.key()
    }

    /// Whether a workload that names it can expect it on its member.
    pub fn can_be_sent(&self) -> bool {
        !self.deleting && !self.made_by_kubernetes
    }

    /// Whether it is being deleted with `--cascade=orphan`.
    pub(crate) fn is_orphaning(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == "orphan")
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == keys::FINALIZER)
    }
}

/// The annotations that record a claim.
pub fn claim_annotations(policy: Option<&NamespacedName>) -> BTreeMap<String, String> {
    naming(policy, [keys::POLICY_NAMESPACE, keys::POLICY_NAME, keys::CLUSTER_POLICY_NAME])
}

/// The annotations by which a Work names its binding.
pub fn binding_annotations(binding: Option<&NamespacedName>) -> BTreeMap<String, String> {
    naming(binding, [keys::BINDING_NAMESPACE, keys::BINDING_NAME, keys::CLUSTER_BINDING_NAME])
}

fn naming(
    target: Option<&NamespacedName>,
    [namespace, name, cluster_name]: [&str; 3],
) -> BTreeMap<String, String> {
    match target.cloned() {
        None => BTreeMap::new(),
        Some(target) if target.namespace.is_empty() => [(cluster_name.into(), target.name)].into(),
        Some(target) => [(namespace.into(), target.namespace), (name.into(), target.name)].into(),
    }
}

pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
