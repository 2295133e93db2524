//! When a template passes from one policy to another, and whether that may cost a copy.

use towline_api::binding::{Basis, BindingSpec, Handover};
use towline_api::policy::Policy;

use crate::activation::{is_activated, rules_hash};
use crate::moving::{Gate, losers};
use crate::schedule::{Request, Schedule};
use crate::situation::Situation;
use crate::support;
use crate::template::Template;

/// What the binding must remember, now that `governing` has the template, or no policy has.
pub(crate) fn handover(
    situation: &Situation,
    template: &Template,
    governing: Option<&Policy>,
) -> Option<Handover> {
    let previous = situation.previous(template);
    if previous.clusters.is_empty() {
        return None;
    }
    let Some(stored) = situation.standing_spec() else {
        // The binding was lost. Unless a Work shows this very placement, it may have held that back.
        // A Lazy policy finds that out by itself.
        let is_in_effect = |policy: &Policy| {
            let chose = |basis: &Basis| {
                let placed = Schedule { basis: basis.clone(), clusters: Vec::new() };
                !Request::new(&policy.spec.rules.placement, template, &situation.fleet, &placed)
                    .is_edited()
            };
            policy.spec.activation_preference.is_some()
                || chose(&previous.basis)
                || situation.copies().any(|(_, work)| chose(&work.spec.towline.basis))
        };
        return (!governing.is_some_and(is_in_effect))
            .then_some(Handover { from: None, deleted: true });
    };
    let mut handover = (stored.towline.handover.clone())
        .unwrap_or_else(|| Handover { from: stored.towline.policy.clone(), deleted: false });
    if handover.from.is_some() && handover.from == governing.map(Policy::reference) {
        return None;
    }
    handover.deleted |= handover.from.as_ref().and_then(|from| situation.policy(from)).is_none();
    Some(handover)
}

/// Whether the new policy's rules must wait for `towline activate`, because they would take a copy
/// or a dependency away, or start a second of what is meant to be one. Neither deleting a policy nor
/// adding another is an order to do that.
pub(crate) fn must_wait(
    situation: &Situation,
    template: &Template,
    spec: &BindingSpec,
    policy: &Policy,
) -> bool {
    let Some(handover) = &spec.towline.handover else { return false };
    let (rules, previous) = (&policy.spec.rules, situation.previous(template));
    let gate = Gate::new(situation, template, spec);
    if spec.towline.activate == rules_hash(policy)
        || is_activated(spec, policy)
        || !rules.scheduler_name.is_towline()
        || !handover.deleted && !gate.pins(&previous)
    {
        return false;
    }
    let has_dependencies =
        situation.copies().any(|(_, work)| !work.spec.towline.dependencies.is_empty());
    if has_dependencies && !rules.propagate_deps {
        return true;
    }
    let mut request = Request::new(&rules.placement, template, &situation.fleet, &previous);
    request.holders = situation.holders();
    let next = match support::clusters_to_follow(situation, rules) {
        Some(clusters) => Ok(Schedule { clusters, ..Schedule::default() }),
        None => request.schedule().map(|(next, _)| next),
    };
    // A placement that fits no cluster now would take the copies away as soon as it does.
    next.map_or(true, |next| {
        let starts_another = !losers(&next, &previous).is_empty() && !gate.may_run_twice();
        starts_another || !losers(&previous, &next).is_empty()
    })
}
