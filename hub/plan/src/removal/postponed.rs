//! A deletion under a rollout. It waits a moment for the template to be created again, and under
//! stages for the release that has it.
//!
//! The binding records the order, so that the template's finalizer can go at once.

use std::time::Duration;

use towline_api::content::{Deleted, Deletion};
use towline_api::object::NamespacedName;
use towline_api::release::ReleasedObject;
use towline_api::work::RemoveReason;

use super::deletion::removal;
use super::order::{deletes_claims, outlives_scheduling};
use crate::model::{Releases, Situation, Template, deleted_in, facts, released, whole_seconds};

/// `kubectl replace --force` creates the template again within this time.
pub(crate) const DELETION_WAIT: Duration = Duration::from_secs(10);

/// The user's order, if the copies go by a rollout. `template` is there while the order is new.
pub(crate) fn postponed(situation: &Situation, template: Option<&Template>) -> Option<Deleted> {
    if situation.namespace_deleting {
        return None;
    }
    let history = situation.live_spec().and_then(|spec| spec.towline.history.as_ref());
    if let Some(deleted) = history.and_then(|history| history.deleted.as_ref()) {
        return Some(deleted.clone());
    }
    let holder = holder(situation);
    let how = match template {
        Some(_) if history.is_none() && holder.is_none() => return None,
        Some(template) => {
            let removal = removal(situation, Some(template));
            let orphan = removal.reason == RemoveReason::TemplateOrphaned;
            let retains_claims =
                facts(template.key()).has_claims_per_replica && !deletes_claims(&template.manifest);
            Deletion { orphan, preserve: removal.preserve, retains_claims }
        }
        None => by_releases(situation, &holder?)?,
    };
    Some(Deleted { how, since: whole_seconds(situation.clock.now) })
}

/// What the releases say of a template that is gone, and whose binding is lost or closed.
fn by_releases(situation: &Situation, holder: &Holder) -> Option<Deletion> {
    let (key, latest) = (&situation.key, holder.releases.latest()?);
    if let Some(deleted) = deleted_in(latest, key) {
        return Some(deleted.deletion.clone());
    }
    // It had left the members before it was deleted, so there was no order. An undo still needs it.
    let is_restored = latest.status.rolled_back_to.is_some() && !facts(key).runs_to_completion;
    let had_left = (holder.object.dependency || is_restored)
        && released(latest, key).is_none()
        && situation.live_spec().is_none()
        && situation.own_copies().next().is_none();
    had_left.then(|| Deletion { preserve: outlives_scheduling(key), ..Deletion::default() })
}

/// How much longer the copies stay in any case. `None` once that time is over.
pub(crate) fn wait_left(situation: &Situation, deleted: &Deleted) -> Option<Duration> {
    // The stored time is cut to a whole second.
    let wait = DELETION_WAIT + Duration::from_secs(1);
    wait.checked_sub(situation.clock.elapsed(deleted.since.0)).filter(|left| !left.is_zero())
}

/// A release that has the object, and that some cluster has or may return to.
pub(crate) struct Holder<'a> {
    pub(crate) policy: &'a NamespacedName,
    pub(crate) releases: &'a Releases,
    pub(crate) object: &'a ReleasedObject,
}

pub(crate) fn holder(situation: &Situation) -> Option<Holder<'_>> {
    let own = situation.stored_spec().and_then(|spec| spec.last_policy());
    let mut policies = situation.releases.iter();
    policies.find_map(|(policy, releases)| {
        let object = releases.in_use().find_map(|release| released(release, &situation.key))?;
        own.is_none_or(|own| own == policy).then_some(Holder { policy, releases, object })
    })
}
