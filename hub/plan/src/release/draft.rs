//! The next release: all that the policy governs now, if that differs from the latest release.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use towline_api::binding::BindingSpec;
use towline_api::content::{Content, History};
use towline_api::object::{NamespacedName, ObjectKey, ResourceIdentifier, split_api_version};
use towline_api::release::{
    Change, ChangeKind, DeletedObject, Release, ReleaseSpec, ReleaseState, ReleasedObject,
};
use towline_api::status::SCHEDULED;

use super::situation::{Part, PolicySituation};
use crate::model::{
    StoredManifest, Template, content_mark, deleted_in, hash_of, override_id, release_name,
    released,
};
use crate::removal::postponed::DELETION_WAIT;
use crate::rollout::content::{content_of, restarts_on_change};
use crate::select::overrides::overrides_within_reach;

/// Edits less than this far apart make one release.
const QUIET_PERIOD: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq)]
pub struct Draft {
    pub name: NamespacedName,
    pub spec: ReleaseSpec,
    /// It changes with every edit that the release would have.
    pub digest: String,
    /// How long the digest must stay the same before the release is made.
    pub quiet_period: Duration,
}

#[derive(Default)]
pub(super) struct Gathered {
    pub(super) objects: BTreeMap<ObjectKey, ReleasedObject>,
    pub(super) deleted: BTreeMap<ObjectKey, DeletedObject>,
    /// Those of the dependencies. Placement stores the others.
    pub(super) manifests: Vec<Arc<StoredManifest>>,
}

impl Gathered {
    pub(super) fn differs_from(&self, release: &Release) -> bool {
        !changes(Some(release), &self.objects, &self.deleted).is_empty()
    }
}

/// Why the object cannot be put in a release, unless placement is only a moment behind.
pub(super) fn obstacle(situation: &PolicySituation, key: &ObjectKey) -> Option<String> {
    let part = situation.parts.get(key)?;
    let status = part.binding.as_ref().map(|binding| &binding.status.common);
    let unscheduled =
        status.and_then(|status| status.condition(SCHEDULED)).filter(|it| it.status != "True");
    let why = if part.template.as_ref().is_some_and(|template| template.too_deep) {
        "it is nested too deeply"
    } else if situation.overrides.iter().any(|policy| policy.spec.unreadable) {
        "an override policy cannot be read"
    } else {
        part.write_error.as_ref().or(unscheduled.map(|it| &it.message))?
    };
    Some(format!("{key}: {why}"))
}

/// The error is an object whose binding is behind its template, so that a release would miss an edit.
pub(super) fn gather(situation: &PolicySituation) -> Result<Gathered, &ObjectKey> {
    let mut gathered = Gathered::default();
    let mut dependencies = BTreeSet::new();
    let override_ids: BTreeMap<_, _> = situation
        .overrides
        .iter()
        .map(|policy| (policy.reference(), override_id(policy)))
        .collect();
    for (key, part) in &situation.parts {
        if part.awaits_placement {
            return Err(key);
        }
        let Some(template) = part.live_template().filter(|_| is_governed(situation, part)) else {
            continue;
        };
        let history = current_history(situation, part, template, &override_ids).ok_or(key)?;
        dependencies.extend(history.dependencies.iter().map(|named| named.key(&key.namespace)));
        gathered.objects.insert(key.clone(), entry(template, history.current.clone(), false));
    }

    for key in &dependencies {
        let Some((key, part)) = situation.parts.get_key_value(key) else { continue };
        let has_own_rules =
            part.spec().is_some_and(|spec| spec.has_own_rules() && !spec.is_deleted());
        let Some(template) = part.live_template().filter(|one| !has_own_rules && !one.is_helm_hook)
        else {
            continue;
        };
        let history = part
            .spec()
            .filter(|spec| !spec.towline.remove)
            .and_then(|spec| spec.towline.history.as_ref());
        let (content, manifests) =
            content_of(template, &situation.overrides, None, &part.manifests, None).ok_or(key)?;
        let recreated = history.and_then(|history| history.current.recreated.clone());
        gathered.manifests.extend(manifests);
        let dependency = entry(template, Content { recreated, ..content }, true);
        gathered.objects.entry(key.clone()).or_insert(dependency);
    }
    add_absent(situation, &mut gathered);
    Ok(gathered)
}

/// A template that a Lazy policy has never placed joins a release once it is activated.
fn is_governed(situation: &PolicySituation, part: &Part) -> bool {
    let is_unplaced = part.spec().is_some_and(|spec| {
        spec.towline.dormant && spec.clusters.is_empty() && !spec.towline.pending.is_empty()
    });
    let is_claimed = |template: &Arc<Template>| {
        template.claim.as_ref() == Some(&situation.name) && !template.is_helm_hook
    };
    part.is_selected && part.template.as_ref().is_some_and(is_claimed) && !is_unplaced
}

/// What placement has recorded, if that is of the template and its overrides as they are now.
fn current_history<'a>(
    situation: &PolicySituation,
    part: &'a Part,
    template: &Template,
    override_ids: &BTreeMap<NamespacedName, String>,
) -> Option<&'a History> {
    let spec = part.spec().filter(|spec| !spec.is_deleted() && template.is_content_of(spec))?;
    let history = spec.towline.history.as_deref().filter(|history| history.staged)?;
    let overrides = overrides_within_reach(&situation.overrides, template);
    let ids = overrides.iter().filter_map(|policy| override_ids.get(&policy.reference()));
    let ids: BTreeSet<_> = ids.collect();
    (ids == history.current.overrides.iter().collect()
        && history.current.restart_on_change == restarts_on_change(spec, template))
    .then_some(history)
}

fn entry(template: &Template, content: Content, dependency: bool) -> ReleasedObject {
    let (_, version) = split_api_version(template.manifest.api_version());
    let object = ResourceIdentifier::new(template.key().clone(), version);
    ReleasedObject { object, content, dependency, added_in: None }
}

/// The objects of earlier releases whose templates are gone. Absence is never an order, so one that no
/// user deleted stays in the release for as long as it has copies.
fn add_absent(situation: &PolicySituation, gathered: &mut Gathered) {
    let Some(latest) = situation.releases.latest() else { return };
    for object in situation.releases.in_use().flat_map(|release| &release.spec.objects) {
        let key = object.object.key();
        let Some(part) = situation.parts.get(&key) else { continue };
        if part.live_template().is_some() || gathered.deleted.contains_key(&key) {
            continue;
        }
        let is_ours =
            |spec: &&BindingSpec| spec.last_policy().is_none_or(|policy| *policy == situation.name);
        let spec = part.spec().filter(is_ours);
        if let Some((spec, deleted)) =
            spec.and_then(|spec| Some((spec, spec.postponed_deletion()?)))
        {
            let (object, deletion) = (object.object.clone(), deleted.how.clone());
            gathered
                .deleted
                .insert(key, DeletedObject { object, deletion, replicas: spec.replicas });
        } else if let Some(object) = released(latest, &key).filter(|_| part.has_copies) {
            gathered.objects.insert(key, object.clone());
        }
    }
    // An undo needs these for as long as any release has the object.
    for deleted in &latest.spec.deleted {
        let key = deleted.object.key();
        let is_remembered =
            situation.releases.iter().any(|release| released(release, &key).is_some());
        if is_remembered && !gathered.objects.contains_key(&key) {
            gathered.deleted.entry(key).or_insert_with(|| deleted.clone());
        }
    }
}

/// `latest` has the status that is about to be stored.
pub(super) fn draft(
    situation: &PolicySituation,
    latest: Option<&Release>,
    mut objects: BTreeMap<ObjectKey, ReleasedObject>,
    deleted: BTreeMap<ObjectKey, DeletedObject>,
) -> Option<Draft> {
    let number = latest.map_or(1, |latest| latest.spec.number.saturating_add(1));
    for (key, object) in &mut objects {
        let is_new = !situation.parts.get(key).is_some_and(|part| part.has_copies);
        object.added_in = match latest.and_then(|latest| released(latest, key)) {
            Some(earlier) => earlier.added_in,
            None => is_new.then_some(number),
        };
    }
    let changes = changes(latest, &objects, &deleted);
    let retried = latest.filter(|latest| {
        latest.spec.retry
            && matches!(latest.status.state, ReleaseState::Halted | ReleaseState::RolledBack)
    });
    let is_lost = latest.is_some_and(|latest| situation.is_retired(latest));
    if changes.is_empty() && retried.is_none() && !is_lost {
        return None;
    }

    let quiet_period = if changes.iter().any(|one| one.change == ChangeKind::Deleted) {
        DELETION_WAIT
    } else if changes.is_empty() && !is_lost {
        Duration::ZERO
    } else {
        QUIET_PERIOD
    };
    let marks: Vec<_> = objects.values().map(|object| content_mark(&object.content)).collect();
    let digest = hash_of(&(number, marks, &changes));
    let spec = ReleaseSpec {
        policy: situation.name.name.clone(),
        number,
        id: hash_of(&(&digest, situation.clock.now)),
        last_good: latest.and_then(last_good_after),
        retry_of: retried.map(|release| release.spec.number),
        changes,
        objects: objects.into_values().collect(),
        deleted: deleted.into_values().collect(),
        paused: latest.is_some_and(|latest| latest.spec.paused),
        ..ReleaseSpec::default()
    };
    let name = release_name(&spec.policy, number);
    let name = NamespacedName { namespace: situation.name.namespace.clone(), name };
    Some(Draft { name, spec, digest, quiet_period })
}

fn last_good_after(release: &Release) -> Option<u32> {
    let succeeded = release.status.succeeded_at.as_ref().map(|_| release.spec.number);
    release.status.rolled_back_to.or(succeeded).or(release.spec.last_good)
}

fn changes(
    latest: Option<&Release>,
    objects: &BTreeMap<ObjectKey, ReleasedObject>,
    deleted: &BTreeMap<ObjectKey, DeletedObject>,
) -> Vec<Change> {
    let mut changes = BTreeMap::new();
    for (key, new) in objects {
        let change = match latest.and_then(|latest| released(latest, key)) {
            None => ChangeKind::Added,
            Some(old)
                if new.content.recreated.is_some()
                    && old.content.recreated != new.content.recreated =>
            {
                ChangeKind::Recreated
            }
            Some(old)
                if old.content.is_same_but_for_count(&new.content)
                    && old.dependency == new.dependency =>
            {
                continue;
            }
            Some(_) => ChangeKind::Changed,
        };
        changes.insert(key.clone(), Change { object: new.object.clone(), change });
    }
    for old in latest.iter().flat_map(|latest| &latest.spec.objects) {
        let key = old.object.key();
        if !objects.contains_key(&key) {
            changes.insert(key, Change { object: old.object.clone(), change: ChangeKind::Dropped });
        }
    }
    for (key, new) in deleted {
        if latest.and_then(|latest| deleted_in(latest, key)).is_none() {
            let change = Change { object: new.object.clone(), change: ChangeKind::Deleted };
            changes.insert(key.clone(), change);
        }
    }
    changes.into_values().collect()
}
