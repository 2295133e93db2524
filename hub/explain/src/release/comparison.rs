//! How the templates and overrides of two releases differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};
use towline_api::content::Content;
use towline_api::manifest::Manifest;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::overrides::OverridePolicy;
use towline_api::release::{ChangeKind, Release, ReleasedObject};
use towline_diff::secret::is_secret;
use towline_diff::{Change, changes};
use towline_kinds::{KindRules, Share};
use towline_plan::model::{Original, StoredManifest, title};

/// How many changed values are shown for one object.
const MAX_CHANGES: usize = 200;

/// Both by id.
#[derive(Debug, Clone, Default)]
pub struct Manifests {
    pub read: BTreeMap<String, StoredManifest>,
    /// Those of `read` that have no content, each with the resource that the user may not read.
    pub withheld: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// `None` for a first release, which is compared with nothing.
    pub from: Option<u32>,
    pub to: u32,
    pub templates: Vec<ObjectComparison>,
    pub overrides: Vec<OverrideComparison>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ObjectComparison {
    pub template: ResourceIdentifier,
    pub change: ChangeKind,
    pub changes: Vec<Change>,
    /// How many more values differ.
    pub omitted: usize,
    /// Set if `changes` is not known: the resource that the user may not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OverrideComparison {
    pub policy: String,
    /// Dropped means that it was deleted, or selects nothing of the release any more.
    pub change: ChangeKind,
    pub changes: Vec<Change>,
    pub omitted: usize,
    /// Set if `changes` is not known: the resource that the user may not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<String>,
}

/// One object in the earlier and in the later release.
type Pair<'a> = [Option<&'a ReleasedObject>; 2];

fn differing<'a>(from: Option<&'a Release>, to: &'a Release) -> BTreeMap<ObjectKey, Pair<'a>> {
    let mut pairs = BTreeMap::<_, Pair>::new();
    for (side, release) in [from, Some(to)].into_iter().enumerate() {
        for object in release.iter().flat_map(|release| &release.spec.objects) {
            pairs.entry(object.object.key()).or_default()[side] = Some(object);
        }
    }
    pairs.retain(|_, pair| match pair {
        [Some(old), Some(new)] => !old.content.is_same_but_for_count(&new.content),
        _ => true,
    });
    pairs
}

/// The ids of the manifests that `compare` needs.
pub fn manifests_to_compare(from: Option<&Release>, to: &Release) -> BTreeSet<String> {
    let changed = differing(from, to).into_values().flatten().flatten();
    let mut ids: BTreeSet<_> = changed.map(|object| object.content.template.clone()).collect();
    let all = from.into_iter().chain([to]).flat_map(|release| &release.spec.objects);
    ids.extend(all.flat_map(|object| object.content.overrides.clone()));
    ids
}

pub fn compare(
    from: Option<&Release>,
    to: &Release,
    manifests: &Manifests,
) -> Result<Comparison, String> {
    let mut templates = Vec::new();
    for (key, pair) in differing(from, to) {
        let is_deleted = to.spec.deleted.iter().any(|deleted| deleted.object.key() == key);
        let (object, change, mut changes) = match pair {
            [Some(old), None] if is_deleted => (old, ChangeKind::Deleted, Vec::new()),
            [Some(old), None] => (old, ChangeKind::Dropped, Vec::new()),
            [None, Some(new)] => {
                (new, ChangeKind::Added, object_changes(None, &new.content, manifests)?)
            }
            [Some(old), Some(new)] => {
                let changes = object_changes(Some(&old.content), &new.content, manifests)?;
                if old.content.recreated != new.content.recreated {
                    (new, ChangeKind::Recreated, changes)
                } else if changes.is_empty() && old.content.template == new.content.template {
                    // Only the content of an override differs, which is listed once for all objects.
                    continue;
                } else {
                    (new, ChangeKind::Changed, changes)
                }
            }
            [None, None] => continue,
        };
        let omitted = cut(&mut changes);
        let template = object.object.clone();
        let is_new_content =
            pair[0].is_none_or(|old| old.content.template != object.content.template);
        let unseen =
            manifests.withheld.get(&object.content.template).filter(|_| is_new_content).cloned();
        templates.push(ObjectComparison { template, change, changes, omitted, unseen });
    }
    let overrides = compare_overrides(from, to, manifests)?;
    Ok(Comparison {
        from: from.map(|from| from.spec.number),
        to: to.spec.number,
        templates,
        overrides,
    })
}

/// Returns how many were cut.
fn cut(changes: &mut Vec<Change>) -> usize {
    let omitted = changes.len().saturating_sub(MAX_CHANGES);
    changes.truncate(MAX_CHANGES);
    omitted
}

fn object_changes(
    old: Option<&Content>,
    new: &Content,
    manifests: &Manifests,
) -> Result<Vec<Change>, String> {
    // Counts are no part of a release, and a stored one may be stale. So both sides get the same.
    let value = |content: &Content| {
        template(&content.template, manifests).map(|manifest| with_count(manifest, new.replicas))
    };
    let before = old.map(value).transpose()?.unwrap_or(json!({}));
    let mut found = changes(&before, &value(new)?);
    found.retain(|change| old.is_some() || !is_identity(&change.path));
    let before = handling(old.unwrap_or(&Content::default()), manifests)?;
    found.extend(changes(&before, &handling(new, manifests)?));
    Ok(found)
}

/// The heading says these already.
fn is_identity(path: &str) -> bool {
    matches!(path, "/apiVersion" | "/kind" | "/metadata/name" | "/metadata/namespace")
}

fn with_count(manifest: &Manifest, replicas: Option<i32>) -> Value {
    let mut object = manifest.to_value();
    let rules = KindRules::of(&manifest.key().group, &manifest.key().kind);
    if let Ok(stored) = rules.replicas(&object) {
        // If that fails, the count shows among the other changes.
        let _ = rules.set_share(&mut object, stored.count, Share { replicas, completions: None });
    }
    object
}

/// What policies add to the template.
fn handling(content: &Content, manifests: &Manifests) -> Result<Value, String> {
    let mut names = BTreeSet::new();
    for id in &content.overrides {
        names.insert(override_policy(id, manifests)?.reference().to_string());
    }
    let mut fields = json!({});
    if !names.is_empty() {
        fields["overrides"] = Vec::from_iter(names).join(", ").into();
    }
    if content.restart_on_change {
        fields["restartOnChange"] = true.into();
    }
    Ok(json!({"(policy)": fields}))
}

/// One override policy in the earlier and in the later release.
#[derive(Default)]
struct OverridePair<'a> {
    sides: [Option<&'a OverridePolicy>; 2],
    ids: [Option<&'a String>; 2],
    /// It may then hold that Secret's values.
    selects_secret: bool,
}

fn compare_overrides(
    from: Option<&Release>,
    to: &Release,
    manifests: &Manifests,
) -> Result<Vec<OverrideComparison>, String> {
    let mut pairs = BTreeMap::<_, OverridePair>::new();
    for (side, release) in [from, Some(to)].into_iter().enumerate() {
        for released in release.iter().flat_map(|release| &release.spec.objects) {
            for id in &released.content.overrides {
                let policy = override_policy(id, manifests)?;
                let pair = pairs.entry(policy.reference()).or_default();
                pair.sides[side] = Some(policy);
                pair.ids[side] = Some(id);
                pair.selects_secret |= is_secret(&released.object.group, &released.object.kind);
            }
        }
    }
    let mut compared = Vec::new();
    for (name, OverridePair { sides, ids, selects_secret }) in pairs {
        // As a Secret's field, its spec falls under the one rule for Secrets.
        let kind = if selects_secret { "Secret" } else { "OverridePolicy" };
        let [before, after] = sides.map(|side| {
            let spec = side.map_or(json!({}), |policy| json!(policy.spec));
            json!({"apiVersion": "v1", "kind": kind, "spec": spec})
        });
        let withheld = ids.into_iter().flatten().find_map(|id| manifests.withheld.get(id));
        let unseen = withheld.filter(|_| sides[1].is_some()).cloned();
        let (change, mut changes) = match sides {
            [_, None] => (ChangeKind::Dropped, Vec::new()),
            _ if ids[0] == ids[1] => continue,
            [None, _] if unseen.is_some() => (ChangeKind::Added, Vec::new()),
            _ if unseen.is_some() => (ChangeKind::Changed, Vec::new()),
            _ if before == after => continue,
            [None, _] => (ChangeKind::Added, changes(&before, &after)),
            _ => (ChangeKind::Changed, changes(&before, &after)),
        };
        let omitted = cut(&mut changes);
        let policy = title("OverridePolicy", &name);
        compared.push(OverrideComparison { policy, change, changes, omitted, unseen });
    }
    Ok(compared)
}

fn template<'a>(id: &str, manifests: &'a Manifests) -> Result<&'a Manifest, String> {
    match manifests.read.get(id).map(|stored| &stored.original) {
        Some(Original::Template(template)) => Ok(&template.manifest),
        _ => Err(lost(id)),
    }
}

fn override_policy<'a>(id: &str, manifests: &'a Manifests) -> Result<&'a OverridePolicy, String> {
    match manifests.read.get(id).map(|stored| &stored.original) {
        Some(Original::Override(policy)) => Ok(policy),
        _ => Err(lost(id)),
    }
}

fn lost(id: &str) -> String {
    format!("the hub no longer has the manifest {}{id}", StoredManifest::NAME_PREFIX)
}
