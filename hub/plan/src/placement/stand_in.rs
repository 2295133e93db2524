//! A deleted template that some cluster's release still has. It is planned from its stored manifest, so
//! that it still fails over, reaches a cluster that joins, and comes back with a rollback.

use std::sync::Arc;

use towline_api::content::Deleted;
use towline_api::keys::FINALIZER;

use crate::model::{Plan, Situation, Template, Verdict, deleted_in, kind_rules};
use crate::removal::postponed::Holder;

/// The situation as if the template were there. `None` if its stored manifest cannot be read.
pub(super) fn with_stand_in(
    situation: &Situation,
    holder: &Holder,
    deletion: &Deleted,
) -> Option<Situation> {
    let key = &situation.key;
    let content = &holder.object.content;
    let stored = situation.stored_template(&content.template)?.clone();
    let binding = situation.live_spec();
    let last_count = (binding.and_then(|spec| spec.replicas))
        .or_else(|| deleted_in(holder.releases.latest()?, key)?.replicas);
    let replicas = content.replicas.map(|then| last_count.unwrap_or(then));
    let interpretation = situation.interpretation(stored.manifest.api_version());
    let stored = stored.with_count(&kind_rules(key, &interpretation), replicas).ok()?;
    let resource = binding.map(|spec| spec.resource.clone()).unwrap_or_default();
    let template = Template {
        uid: resource.uid,
        resource_version: resource.resource_version,
        finalizers: vec![FINALIZER.into()],
        claim: (!holder.object.dependency).then(|| holder.policy.clone()),
        ..stored.to_template()
    };
    Some(Situation {
        versions: vec![Arc::new(template)],
        stands_in_for: Some(deletion.clone()),
        ..situation.clone()
    })
}

/// A plan that only records the deletion on the binding.
pub(super) fn recording(situation: &Situation, deletion: Deleted, why: Verdict) -> Plan {
    let mut plan = Plan::unchanged(situation, why);
    if let Some(spec) = &mut plan.binding {
        spec.towline.history.get_or_insert_default().deleted = Some(deletion);
    }
    plan
}
