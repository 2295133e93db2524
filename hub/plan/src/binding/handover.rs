//! When a template passes from one policy to another, and whether that may cost a copy.

use towline_api::binding::{Basis, BindingSpec, Handover, TargetCluster};
use towline_api::policy::Policy;

use super::activation::{is_activated, rules_hash, schedule_under};
use crate::model::{Revision, Schedule, Situation, Template};
use crate::schedule::gate::{Trigger, all_may_move, may_run_twice};
use crate::schedule::request::Request;
use crate::schedule::subject::Subject;
use crate::schedule::support::clusters_to_follow;

/// What the binding must remember, now that `governing` has the template, or no policy has.
pub(super) fn handover(
    situation: &Situation,
    template: &Template,
    governing: Option<&Policy>,
) -> Option<Handover> {
    if situation.previous_schedule(template).clusters.is_empty() {
        return None;
    }
    let Some(stored) = situation.live_spec() else {
        // The binding was lost, and may have been holding this policy back.
        let is_safe = governing.is_some_and(|policy| is_in_effect(situation, template, policy));
        return (!is_safe).then_some(Handover { from: None, deleted: true });
    };
    let first = || Handover { from: stored.towline.policy.clone(), deleted: false };
    let mut handover = stored.towline.handover.clone().unwrap_or_else(first);
    if handover.from.is_some() && handover.from == governing.map(Policy::reference) {
        return None;
    }
    handover.deleted |= handover.from.as_ref().and_then(|from| situation.policy(from)).is_none();
    Some(handover)
}

/// Whether a copy shows this policy's very placement. A Lazy policy finds that out by itself.
fn is_in_effect(situation: &Situation, template: &Template, policy: &Policy) -> bool {
    let chose = |basis: &Basis| {
        let placed = Schedule { basis: basis.clone(), clusters: Vec::new() };
        !Request::new(&policy.spec.rules.placement, template, &situation.fleet, &placed).is_edited()
    };
    policy.spec.activation_preference.is_some()
        || chose(&situation.previous_schedule(template).basis)
        || situation.placed_copies().any(|copy| chose(&copy.spec.basis))
}

/// Whether the former policy's stages have kept the template, as it is now, from some target.
fn is_held_by_stages(situation: &Situation, template: &Template, binding: &BindingSpec) -> bool {
    let lacks_it = |target: &TargetCluster| {
        let copy = situation.kept_copy(&target.name);
        copy.is_none_or(|copy| {
            copy.spec.content_hash != template.content_hash
                || copy.spec.revision != Revision::of(binding)
        })
    };
    binding.is_staged() && binding.clusters.iter().any(lacks_it)
}

/// Whether the new policy's rules must wait for `towline activate`, because they would take a copy
/// or a dependency away, start a second of what is meant to be one, or let out what stages have held back.
/// Neither deleting a policy nor adding another is an order to do that.
pub(super) fn must_wait(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
    policy: &Policy,
) -> bool {
    let Some(handover) = &binding.towline.handover else { return false };
    let rules = &policy.spec.rules;
    let previous = situation.previous_schedule(template);
    let as_it_is = Subject::new(situation, template, binding);
    let is_requested = binding.towline.activate == rules_hash(policy);
    if !is_requested
        && policy.staged_rollout().is_none()
        && is_held_by_stages(situation, template, binding)
    {
        return true;
    }
    if is_requested
        || is_activated(binding, policy)
        || !rules.scheduler_name.is_towline()
        || !handover.deleted && all_may_move(as_it_is, &previous, Trigger::Scheduling)
    {
        return false;
    }
    let has_dependencies = situation.placed_copies().any(|copy| !copy.spec.dependencies.is_empty());
    if has_dependencies && !rules.propagate_deps {
        return true;
    }
    let next = match clusters_to_follow(situation, rules) {
        Some(clusters) => Schedule { clusters, ..Schedule::default() },
        None => {
            let next = schedule_under(situation, policy, template, binding, situation.holders());
            // A placement that fits no cluster now would take the copies away as soon as one fits.
            let Ok(next) = next else { return true };
            next
        }
    };
    previous.loses_in(&next) || previous.gains_in(&next) && !may_run_twice(as_it_is)
}
