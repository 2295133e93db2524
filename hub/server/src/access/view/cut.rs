//! What a namespace's view shows of each object. Nothing of another namespace stays, and neither does the content of
//! a kind that the user may not read.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::crd::OVERRIDE_POLICY;
use towline_api::customization::Customization;
use towline_api::keys::{HEALTH, ORDER, SUPPORTING};
use towline_api::limit::{LimitSpec, PlacementLimit};
use towline_api::manifest::Manifest;
use towline_api::object::{ObjectMeta, ResourceIdentifier};
use towline_api::overrides::{OverridePolicy, OverrideSpec};
use towline_api::policy::{Policy, PolicyStatus};
use towline_api::release::Release;
use towline_api::selectors::{LabelSelector, ResourceSelector};
use towline_api::view::{DIGESTS_WITHHELD, WHOLE_ID, WITHHELD};
use towline_api::work::{ConfigMark, Work};
use towline_kube::secret;
use towline_plan::model::{Original, StoredManifest, names_another_namespace, override_id};
use towline_plan::select::labels::labels_match;
use towline_plan::select::limits::selects_namespace;

use super::audience::Audience;
use super::query::Kind;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const ELSEWHERE: &str = "the cause is in another namespace";

/// An object as the hub has it.
pub(super) enum Item {
    Cluster(Box<Cluster>),
    Work(Box<Work>),
    Policy(Box<Policy>),
    Override(Box<OverridePolicy>),
    Limit(Box<PlacementLimit>),
    /// A cluster-wide policy, override policy or limit that cannot be parsed. It holds up every namespace.
    Unreadable(Box<ObjectMeta>),
    Release(Box<Release>),
    Binding(Box<Binding>),
    Rule(Box<Customization>),
    Namespace(Value),
    Definition(Value),
    Manifest(Box<StoredManifest>),
}

impl Item {
    /// The kinds that the audience must know of before this is cut.
    pub(super) fn kinds(&self, namespace: &str) -> BTreeSet<Kind> {
        let selected = |selectors: &[ResourceSelector]| -> BTreeSet<_> {
            let near = selectors.iter().filter(|selector| reaches(selector, namespace));
            near.filter(|selector| !selector.is_wildcard()).map(kind_selected_by).collect()
        };
        let of_override = |policy: &OverridePolicy| {
            let mut kinds = selected(&policy.spec.resource_selectors);
            kinds.insert(Kind::secret());
            kinds.extend((!policy.namespace().is_empty()).then(override_kind));
            kinds
        };
        match self {
            Self::Work(work) if work.key().namespace == namespace => {
                let mut kinds = BTreeSet::from([kind_of(&work.spec.workload.manifests[0])]);
                kinds.extend(work.spec.towline.configs.iter().any(is_of_secret).then(Kind::secret));
                kinds
            }
            Self::Policy(policy) => selected(&policy.spec.resource_selectors),
            Self::Override(policy) => of_override(policy),
            Self::Manifest(stored) => match &stored.original {
                Original::Template(template) => [kind_of(&template.manifest)].into(),
                Original::Override(policy) => of_override(policy),
                Original::Copy(manifest) => [kind_of(manifest)].into(),
            },
            _ => BTreeSet::new(),
        }
    }

    /// `None` if it does not bear on the namespace.
    pub(super) fn cut(self, audience: &Audience) -> Option<Value> {
        let namespace = &audience.namespace;
        match self {
            Self::Cluster(whole) => Some(json!(cluster(*whole, namespace))),
            Self::Work(whole) => work(*whole, audience).map(|cut| json!(cut)),
            Self::Policy(whole) => policy(*whole, audience).map(|cut| json!(cut)),
            Self::Override(whole) => {
                // Where the user may read none of what it selects, no answer of theirs depends on it.
                let cut = override_policy(&whole, audience).filter(|cut| cut.is_relevant)?;
                let mut policy = cut.policy;
                annotate(&mut policy.metadata, WITHHELD, cut.lacking);
                annotate(&mut policy.metadata, WHOLE_ID, policy.spec.whole_id.clone());
                Some(json!(policy))
            }
            Self::Limit(whole) => limit(*whole, audience).map(|cut| json!(cut)),
            Self::Unreadable(metadata) => Some(json!({"metadata": bare(&metadata), "spec": null})),
            Self::Release(whole) => release(*whole, audience).map(|cut| json!(cut)),
            Self::Binding(binding) => (binding.key().home() == namespace).then(|| json!(binding)),
            // Its status names the objects on which its scripts fail.
            Self::Rule(rule) => Some(json!({"metadata": bare(&rule.metadata), "spec": rule.spec})),
            Self::Namespace(object) => {
                (object["metadata"]["name"] == **namespace).then_some(object)
            }
            Self::Definition(crd) => Some(definition(&crd)),
            Self::Manifest(stored) => manifest(*stored, audience),
        }
    }
}

fn kind_of(manifest: &Manifest) -> Kind {
    Kind::new(manifest.api_version(), &manifest.key().kind)
}

fn kind_selected_by(selector: &ResourceSelector) -> Kind {
    Kind::new(&selector.api_version, &selector.kind)
}

fn override_kind() -> Kind {
    Kind::new(&OVERRIDE_POLICY.api_version(), OVERRIDE_POLICY.kind)
}

fn is_of_secret(mark: &ConfigMark) -> bool {
    mark.config.kind == "Secret"
}

fn reaches(selector: &ResourceSelector, namespace: &str) -> bool {
    ["", namespace].contains(&selector.namespace.as_str())
}

/// Without labels and annotations, where tools keep copies of the whole object.
fn bare(metadata: &ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        labels: None,
        annotations: None,
        managed_fields: None,
        owner_references: None,
        ..metadata.clone()
    }
}

fn drop_last_applied(metadata: &mut ObjectMeta) {
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove(LAST_APPLIED);
    }
}

fn annotate(metadata: &mut ObjectMeta, key: &str, value: Option<String>) {
    if let Some(value) = value {
        metadata.annotations.get_or_insert_default().insert(key.into(), value);
    }
}

/// Its labels and annotations stay, because the namespace's own policies and overrides may use them.
fn cluster(mut cluster: Cluster, namespace: &str) -> Cluster {
    drop_last_applied(&mut cluster.metadata);
    if let Some(orphans) = &mut cluster.status.orphans {
        orphans.objects.retain(|orphan| orphan.object.key().home() == namespace);
        orphans.count = orphans.objects.len() as i64;
    }
    cluster
}

/// What the Namespace itself holds is always shown.
fn lacking_for(manifest: &Manifest, audience: &Audience) -> Option<String> {
    if manifest.key().is_namespace() { None } else { audience.lacks(&kind_of(manifest)) }
}

fn work(mut work: Work, audience: &Audience) -> Option<Work> {
    if work.key().home() != audience.namespace {
        return None;
    }
    drop_last_applied(&mut work.metadata);
    let [manifest] = &mut work.spec.workload.manifests;
    let extras = &mut work.spec.towline;
    if let Some(resource) = lacking_for(manifest, audience) {
        // The hashes go too, because a short Secret could be guessed from them.
        *manifest = manifest.without_content();
        for hash in [&mut extras.revision, &mut extras.content_hash, &mut extras.content] {
            if !hash.is_empty() {
                *hash = "withheld".into();
            }
        }
        extras.configs.clear();
        work.status = Default::default();
        work.metadata = bare(&work.metadata);
        annotate(&mut work.metadata, WITHHELD, Some(resource));
    } else if extras.configs.iter().any(is_of_secret)
        && let Some(resource) = audience.lacks(&Kind::secret())
    {
        for mark in extras.configs.iter_mut().filter(|mark| is_of_secret(mark)) {
            mark.digest.clear();
        }
        annotate(&mut work.metadata, DIGESTS_WITHHELD, Some(resource));
    }
    Some(work)
}

/// The selectors that could select an object in the namespace, or the Namespace itself.
fn selectors(all: &[ResourceSelector], audience: &Audience) -> Vec<ResourceSelector> {
    let cut = |selector: &ResourceSelector| {
        if selector.api_version != "v1" || selector.kind != "Namespace" {
            let can_select =
                selector.is_wildcard() || audience.is_namespaced(&kind_selected_by(selector));
            return can_select.then(|| selector.clone());
        }
        // Labels may name other namespaces. An empty selector matches this one just as closely.
        let selects = match &selector.label_selector {
            _ if !selector.name.is_empty() => selector.name == audience.namespace,
            Some(wanted) => labels_match(wanted, &audience.labels),
            None => true,
        };
        let label_selector = selector.label_selector.as_ref().map(|_| LabelSelector::default());
        selects.then(|| ResourceSelector { label_selector, ..selector.clone() })
    };
    all.iter().filter(|selector| reaches(selector, &audience.namespace)).filter_map(cut).collect()
}

/// The counts and the conditions speak of every namespace.
fn policy_status(whole: &PolicyStatus) -> PolicyStatus {
    let mut status =
        PolicyStatus { first_seen: whole.first_seen.clone(), ..PolicyStatus::default() };
    status.common.observed_generation = whole.common.observed_generation;
    status
}

fn policy(mut policy: Policy, audience: &Audience) -> Option<Policy> {
    let spec = &mut policy.spec;
    spec.resource_selectors = selectors(&spec.resource_selectors, audience);
    if spec.resource_selectors.is_empty() {
        return None;
    }
    // One that exists holds nothing up, and may be left out of the view.
    spec.dependent_overrides.retain(|name| !audience.overrides.contains(name));
    Some(Policy {
        metadata: bare(&policy.metadata),
        status: policy_status(&policy.status),
        spec: policy.spec,
    })
}

struct CutOverride {
    /// It has no spec if something is `lacking`.
    policy: OverridePolicy,
    /// The resource that the user would have to read to be shown it.
    lacking: Option<String>,
    /// It may select something that the user may read.
    is_relevant: bool,
}

fn override_policy(whole: &OverridePolicy, audience: &Audience) -> Option<CutOverride> {
    let all = &whole.spec.resource_selectors;
    let near = selectors(all, audience);
    if near.is_empty() && !all.is_empty() || !["", &audience.namespace].contains(&whole.namespace())
    {
        return None;
    }
    let lacking_for = |selector: &ResourceSelector| {
        let is_open = selector.is_wildcard() || selector.kind == "Namespace";
        if is_open { None } else { audience.lacks(&kind_selected_by(selector)) }
    };
    let is_relevant = all.is_empty() || near.iter().any(|selector| lacking_for(selector).is_none());
    let may_select_secret = all.is_empty()
        || near.iter().any(|selector| selector.is_wildcard() || selector.kind == "Secret");
    // Images, commands, arguments and labels are no part of what a Secret hides.
    let may_write_secret = whole.spec.rules().any(|(_, does)| {
        !(does.plaintext.is_empty()
            && does.field_overrider.is_empty()
            && does.annotations_overrider.is_empty())
    });
    let lacking = if !is_relevant {
        near.iter().find_map(lacking_for)
    } else if may_select_secret && may_write_secret {
        audience.lacks(&Kind::secret())
    } else {
        None
    };
    let spec = match lacking {
        Some(_) => OverrideSpec::default(),
        None => OverrideSpec {
            whole_id: (near != *all).then(|| override_id(whole)),
            resource_selectors: near,
            ..whole.spec.clone()
        },
    };
    let policy = OverridePolicy {
        metadata: bare(&whole.metadata),
        spec,
        status: policy_status(&whole.status),
    };
    Some(CutOverride { policy, lacking, is_relevant })
}

/// It names this namespace alone. Its status names the copies of any namespace that are outside it.
fn limit(whole: PlacementLimit, audience: &Audience) -> Option<PlacementLimit> {
    if !selects_namespace(&whole.spec, &audience.namespace, Some(&audience.labels)) {
        return None;
    }
    let namespaces = vec![audience.namespace.clone()];
    let spec = LimitSpec { namespaces, namespace_selector: None, ..whole.spec };
    Some(PlacementLimit { metadata: bare(&whole.metadata), spec, status: Default::default() })
}

fn release(whole: Release, audience: &Audience) -> Option<Release> {
    let namespace = &audience.namespace;
    let is_own = |object: &ResourceIdentifier| object.key().home() == namespace;
    let mut cut = Release { metadata: bare(&whole.metadata), ..whole.clone() };
    cut.spec.objects.retain(|one| is_own(&one.object));
    cut.spec.deleted.retain(|one| is_own(&one.object));
    cut.spec.changes.retain(|one| is_own(&one.object));
    if cut.spec.objects.is_empty()
        && cut.spec.deleted.is_empty()
        && !audience.policies.contains(&cut.spec.policy)
    {
        return None;
    }
    let status = &mut cut.status;
    let of_conditions =
        status.common.conditions.iter_mut().map(|condition| &mut Arc::make_mut(condition).message);
    let of_stages = status.stages.iter_mut().map(|stage| &mut stage.message);
    for message in of_conditions.chain(of_stages).chain([&mut status.failure]) {
        if names_another_namespace(&whole, message, namespace) {
            *message = ELSEWHERE.into();
        }
    }
    Some(cut)
}

/// Only what the planner reads. A conversion webhook, for one, names another namespace's Service.
fn definition(crd: &Value) -> Value {
    let (metadata, spec) = (&crd["metadata"], &crd["spec"]);
    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| [SUPPORTING, HEALTH, ORDER].contains(&key.as_str()));
    let mut versions = spec["versions"].as_array().cloned().unwrap_or_default();
    for version in versions.iter_mut().filter_map(Value::as_object_mut) {
        version
            .retain(|key, _| ["name", "served", "storage", "subresources"].contains(&key.as_str()));
    }
    json!({
        "metadata": {"name": metadata["name"], "annotations": annotations},
        "spec": {"group": spec["group"], "names": spec["names"], "scope": spec["scope"], "versions": versions},
    })
}

/// As the Secret that holds it.
fn manifest(mut stored: StoredManifest, audience: &Audience) -> Option<Value> {
    let mut whole_id = None;
    let lacking = match &mut stored.original {
        Original::Template(template) if template.manifest.key().home() != audience.namespace => {
            return None;
        }
        Original::Template(template) => {
            let lacking = lacking_for(&template.manifest, audience);
            if lacking.is_some() {
                *template = template.without_content();
                stored.digest.clear();
            }
            lacking
        }
        // Its id is a hash of its content, so even that it exists would confirm a guess.
        Original::Copy(copy)
            if copy.key().home() != audience.namespace || lacking_for(copy, audience).is_some() =>
        {
            return None;
        }
        Original::Copy(_) => None,
        Original::Override(policy) => {
            let mut cut = override_policy(policy, audience)?;
            if !policy.namespace().is_empty()
                && let Some(resource) = audience.lacks(&override_kind())
            {
                (cut.policy.spec, cut.lacking) = (OverrideSpec::default(), Some(resource));
            }
            whole_id = cut.policy.spec.whole_id.is_some().then(|| stored.id.clone());
            *policy = Arc::new(cut.policy);
            cut.lacking
        }
    };
    let name = format!("{}{}", StoredManifest::NAME_PREFIX, stored.id);
    let data = [(StoredManifest::KEY, &stored.encode().ok()?[..])];
    let mut secret =
        secret::versioned(&name, StoredManifest::SECRET_TYPE, StoredManifest::FORMAT, &data);
    annotate(&mut secret.metadata, WITHHELD, lacking);
    annotate(&mut secret.metadata, WHOLE_ID, whole_id);
    Some(json!(secret))
}
