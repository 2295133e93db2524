//! Whether a release holds a policy's templates as they are now.
//!
//! Its own status cannot tell: just after an edit, it still speaks of the earlier templates. So each
//! template is compared with its binding, and the content that the binding records with the release.

use std::collections::BTreeSet;

use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::Policy;
use towline_api::release::Release;
use towline_plan::model::released;

use crate::application::{Part, application, is_going};
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Evidence {
    /// An edit that the release does not hold, or may not.
    pub(crate) unreleased: Option<String>,
    /// Why not all that the policy places is Ready.
    pub(crate) not_ready: Option<String>,
    pub(crate) has_failed_job: bool,
    /// Some edits would not show here, but only once the hub marks the release as outdated.
    pub is_partial: bool,
    pub(crate) unseen: BTreeSet<String>,
}

impl Evidence {
    pub fn of(snapshot: &Snapshot, policy: &Policy, release: &Release) -> Self {
        let application = application(snapshot, policy);
        let parts = &application.templates;
        let unobserved = parts.iter().find(|part| !part.is_observed);
        let changed = (unobserved.map(|part| part.template.key()))
            .or_else(|| first_difference(snapshot, &policy.reference(), release));
        // The release itself has waited for its deletions, on the clusters that it does not excuse.
        let is_awaited =
            |part: &&Part| !part.outlook.is_ready() && !is_going(snapshot, &part.template.key());
        let worst = parts.iter().find(is_awaited);
        let mut objects = release.spec.objects.iter();
        let has_unbound = objects.any(|one| snapshot.binding(&one.object.key()).is_none());
        Self {
            unreleased: changed.map(|key| format!("{key} has changed")),
            not_ready: worst
                .map(|part| format!("{}: {}", part.template.key(), part.outlook.message)),
            has_failed_job: worst.is_some_and(|part| part.has_failed),
            is_partial: has_unbound || !snapshot.unseen.is_empty() || !snapshot.failed.is_empty(),
            unseen: application.unseen,
        }
    }
}

/// An object that the release has otherwise than its binding records it.
fn first_difference(
    snapshot: &Snapshot,
    policy: &NamespacedName,
    release: &Release,
) -> Option<ObjectKey> {
    let mut named = BTreeSet::new();
    for binding in snapshot.bindings() {
        let own = &binding.spec.towline;
        if own.policy.as_ref() == Some(policy) && !binding.spec.is_deleted() {
            let dependencies = own.history.iter().flat_map(|history| &history.dependencies);
            named.extend(dependencies.map(|dependency| dependency.key(binding.namespace())));
        }
    }
    let differing = snapshot.bindings().find(|binding| {
        let (key, spec) = (binding.key(), &binding.spec);
        let held = released(release, &key);
        if spec.is_deleted() {
            return held.is_some() && spec.postponed_deletion().is_some();
        }
        let is_governed = spec.towline.policy.as_ref() == Some(policy) && spec.is_staged();
        let is_dependency = named.contains(&key) && !spec.has_own_rules() && spec.is_staged();
        let has_template = snapshot.index.templates().versions(&key).next().is_some();
        match (held, &spec.towline.history) {
            (Some(held), Some(history)) if is_governed || is_dependency => {
                !held.content.is_same_but_for_count(&history.current)
            }
            // The policy no longer selects it. A missing template stays in the release.
            (Some(held), _) => !held.dependency && has_template,
            // What a Lazy policy has never placed joins a release once it is activated.
            (None, _) if spec.towline.dormant && spec.clusters.is_empty() => false,
            (None, _) => has_template && (is_governed || is_dependency),
        }
    });
    differing.map(|binding| binding.key())
}
