//! What a template's current revision is made from, as manifests that can be stored.

use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::content::{Content, Recreated};
use towline_api::manifest::Manifest;
use towline_api::overrides::OverridePolicy;
use towline_kinds::{KindRules, Share};

use crate::model::{
    Original, Situation, StoredManifest, StoredTemplate, Template, deleted_in, facts, kind_rules,
    long_hash, needs_seal, override_id, released, short_hash,
};
use crate::select::overrides::overrides_within_reach;

type Stored = Vec<Arc<StoredManifest>>;

/// The content, and the manifests that it refers to. `None` if it cannot be stored.
pub(super) fn current_content(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
) -> Option<(Content, Stored)> {
    let stored = situation.live_spec();
    let recorded = stored.and_then(|spec| Some(&spec.towline.history.as_ref()?.current));
    if let (Some(recorded), Some(_)) = (recorded, &situation.stands_in_for) {
        return Some((recorded.clone(), Vec::new()));
    }
    let rules = kind_rules(template.key(), &binding.towline.interpretation);
    let rules = binding.has_own_rules().then_some(&rules);
    // Someone who may not read the stored manifests must arrive at the same id as the hub.
    let is_unchanged = stored.is_some_and(|spec| {
        spec.towline.revision == binding.towline.revision && needs_seal(template.key())
    });
    let likely_id = recorded.filter(|_| is_unchanged).map(|content| content.template.as_str());
    let Situation { overrides, manifests, .. } = situation;
    let (content, manifests) = content_of(template, overrides, rules, manifests, likely_id)?;
    let content = Content {
        restart_on_change: restarts_on_change(binding, template),
        recreated: recreated(situation, template, &content),
        ..content
    };
    Some((content, manifests))
}

pub(crate) fn restarts_on_change(binding: &BindingSpec, template: &Template) -> bool {
    binding.towline.rules.restart_on_change && facts(template.key()).rolls_pods
}

/// With `rules`, the count of replicas is no part of the id. `stored` has the template's stored manifests.
pub(crate) fn content_of(
    template: &Template,
    overrides: &[Arc<OverridePolicy>],
    rules: Option<&KindRules>,
    stored: &[Arc<StoredManifest>],
    likely_id: Option<&str>,
) -> Option<(Content, Stored)> {
    let overrides = overrides_within_reach(overrides, template);
    if template.too_deep || overrides.iter().any(|policy| policy.spec.unreadable) {
        return None;
    }
    let without_count = rules.and_then(|rules| without_count(template, rules));
    let replicas = without_count.as_ref().and(template.replicas);
    let own = stored_template(template, without_count, stored, likely_id);
    let overrides: Stored = overrides.into_iter().map(stored_override).collect();
    let content = Content {
        template: own.id.clone(),
        overrides: overrides.iter().map(|manifest| manifest.id.clone()).collect(),
        replicas,
        ..Content::default()
    };
    Some((content, [own].into_iter().chain(overrides).collect()))
}

/// The manifest with one replica. A Job's parallelism is part of what it does, and stays.
fn without_count(template: &Template, rules: &KindRules) -> Option<Manifest> {
    if template.replicas.is_none() || facts(template.key()).runs_to_completion {
        return None;
    }
    let mut object = template.manifest.to_value();
    let one = Share { replicas: Some(1), completions: None };
    rules.set_share(&mut object, template.replicas, one).ok()?;
    Some(Manifest::new(object))
}

fn stored_override(policy: &Arc<OverridePolicy>) -> Arc<StoredManifest> {
    let id = override_id(policy);
    let original = Original::Override(policy.clone());
    Arc::new(StoredManifest { digest: id.clone(), id, original })
}

fn stored_template(
    template: &Template,
    without_count: Option<Manifest>,
    stored: &[Arc<StoredManifest>],
    likely_id: Option<&str>,
) -> Arc<StoredManifest> {
    let key = template.key();
    let hash = match (without_count, &template.earlier_form) {
        (Some(manifest), _) => short_hash(&[manifest.json()]),
        (None, Some(_)) => short_hash(&[template.manifest.json()]),
        (None, None) => template.full_hash.clone(),
    };
    let digest = long_hash(&[&key.group, &key.kind, &key.namespace, &key.name, &hash]);
    let same = stored.iter().filter(|manifest| manifest.digest == digest);
    if let Some(found) = same.min_by_key(|manifest| &manifest.id) {
        return found.clone();
    }

    let mut id = match (likely_id, &template.seal_key) {
        _ if !needs_seal(key) => digest.clone(),
        (Some(id), _) => id.into(),
        (None, Some(seal_key)) => long_hash(&[seal_key, &digest]),
        (None, None) => long_hash(&[&template.uid, &template.resource_version]),
    };
    // A restore of etcd can give one resource version to two contents.
    while stored.iter().any(|manifest| manifest.id == id) {
        id = long_hash(&[&id]);
    }
    let original = Original::Template(StoredTemplate::of(template));
    Arc::new(StoredManifest { id, digest, original })
}

/// The last time that the template was created again while its copies waited to be removed.
fn recreated(situation: &Situation, template: &Template, content: &Content) -> Option<Recreated> {
    if let Some(history) = situation.live_spec().and_then(|spec| spec.towline.history.as_ref()) {
        let is_job = facts(template.key()).runs_to_completion;
        // Once a release has the deletion, this takes it back, and the copies that it has not reached stay.
        let mut latest = situation.releases.values().filter_map(|releases| releases.latest());
        let is_in_time = latest.all(|release| deleted_in(release, template.key()).is_none());
        // A Job cannot be changed in place, holds no data, and is meant to run again even if it is the same.
        let differs = history.current.template != content.template;
        let is_another = if is_job { is_in_time || differs } else { is_in_time && differs };
        return match history.deleted.as_ref().filter(|_| is_another) {
            // What a deletion would only have released is not deleted to be replaced either.
            Some(deleted) if !deleted.how.preserve || is_job => {
                Some(Recreated { uid: template.uid.clone(), orphan: deleted.how.orphan })
            }
            _ => history.current.recreated.clone(),
        };
    }
    // The binding was lost.
    let has_had_a_release = situation.own_copies().any(|copy| !copy.spec.content.is_empty());
    let mut latest = situation.releases.values().filter_map(|releases| releases.latest());
    match latest.find_map(|release| released(release, template.key())) {
        Some(object) if has_had_a_release || situation.stands_in_for.is_some() => {
            object.content.recreated.clone()
        }
        _ => {
            let mut of_copies =
                situation.own_copies().filter_map(|copy| copy.spec.recreated.clone());
            of_copies.find(|recreated| recreated.uid == template.uid)
        }
    }
}
