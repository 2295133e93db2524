//! Opens the hashes of a Secret's binding before it is planned, and seals them afterwards. So no
//! other decision needs to know that they are sealed.

use std::sync::Arc;

use towline_api::binding::BindingSpec;

use super::spec::revision;
use crate::model::{ClusterCopy, Plan, Seal, Situation, is_sealed};

/// The situation, with plain hashes on its binding.
///
/// A seal cannot be undone, so each hash is looked for among those of the template and its copies. One
/// that is not found stays sealed, and rightly differs from all of them.
pub(crate) fn opened(situation: &Situation) -> Situation {
    let mut opened = situation.clone();
    let Some(binding) = &mut opened.binding else { return opened };
    let spec = &mut Arc::make_mut(binding).spec;
    let template = situation.template().map(Arc::as_ref);
    let seal = Seal::of(template);

    let mut plain: Vec<String> = Vec::new();
    if let Some(template) = template {
        plain.push(template.content_hash.clone());
        plain.push(
            revision(&situation.overrides, template, &spec.rules, &spec.towline.rules).into(),
        );
    }
    plain.extend(situation.own_copies().flat_map(hashes_of));

    // `kubectl replace` drops the key. The copies then tell, as they do when a binding is lost.
    let has_content = |copy: &&ClusterCopy| {
        template.is_some_and(|template| template.content_hash == copy.spec.content_hash)
    };
    let witness = situation.own_copies().find(has_content).or(situation.own_copies().next());
    let [content_hash, revision] = witness.map(hashes_of).unwrap_or_default();

    let open = |hash: &mut String, if_key_is_lost: String| {
        if seal.made(hash) {
            let found = plain.iter().find(|plain| seal.apply(plain) == *hash);
            *hash = found.unwrap_or(hash).clone();
        } else if is_sealed(hash) {
            *hash = if_key_is_lost;
        }
    };
    for task in &mut spec.graceful_eviction_tasks {
        let is_current = task.failed_revision == spec.towline.revision;
        open(&mut task.failed_revision, if is_current { revision.clone() } else { String::new() });
    }
    open(&mut spec.towline.content_hash, content_hash);
    open(&mut spec.towline.revision, revision);
    opened
}

fn hashes_of(copy: &ClusterCopy) -> [String; 2] {
    [copy.spec.content_hash.clone(), copy.spec.revision.clone().into()]
}

/// The plan, with sealed hashes on its binding. `situation` is as it is stored.
pub(crate) fn sealed(situation: &Situation, mut plan: Plan) -> Plan {
    let Some(spec) = &mut plan.binding else { return plan };
    let seal = Seal::of(situation.template().map(Arc::as_ref));
    let gets_key = plan.metadata.as_ref().is_some_and(|update| update.adds_seal_key());
    let stored = situation.stored_spec().filter(|_| !seal.has_key());
    // Without a key there is nothing better to write than what is sealed already. And a plain hash
    // that an earlier release stored waits one pass for its key.
    let close = |hash: &mut String, field: fn(&BindingSpec) -> &String| {
        let kept = stored.map(field).filter(|old| is_sealed(old) || gets_key && *old == hash);
        *hash = kept.cloned().unwrap_or_else(|| seal.apply(hash));
    };
    close(&mut spec.towline.content_hash, |stored| &stored.towline.content_hash);
    close(&mut spec.towline.revision, |stored| &stored.towline.revision);
    for task in &mut spec.graceful_eviction_tasks {
        task.failed_revision = seal.apply(&task.failed_revision);
    }
    plan
}
