//! Putting a binding together: its policy's rules, its template, and then its clusters.

use std::sync::Arc;

use towline_api::binding::{BindingExtras, BindingSpec, ReplicaRequirements, TemplateRef};
use towline_api::drift::TakeOver;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{ConflictResolution, OwnRules, Policy, Rules};

use super::activation::{
    Activation, activate, activation, deferrable, pending_change, rules_hash, set_switches,
};
use super::clusters::choose_clusters;
use super::handover::{handover, must_wait};
use super::rebalance::answer;
use super::replacements::replacements;
use crate::application::needs::{Need, Needs, required_by};
use crate::failover::tasks::recovered_tasks;
use crate::model::{
    Moves, Reason, Revision, Role, Schedule, Situation, Targets, Template, Verdict, facts,
    override_id, some_of,
};
use crate::schedule::completions::job_shares;
use crate::schedule::subject::Subject;
use crate::schedule::workload_affinity::{barred_under, groups, mobility};
use crate::select::limits::tolerated_taints;
use crate::select::overrides::{
    has_abridged_override, missing_overrides, overrides_for, overrides_within_reach,
};
use crate::select::policies::governing;

pub(crate) struct Bound {
    pub(crate) spec: BindingSpec,
    /// Unless it holds, the spec has an old placement, and no copy is given up for it.
    pub(crate) scheduled: Verdict,
    /// What activating its Lazy policy would change.
    pub(crate) pending_change: Option<String>,
    pub(crate) moves: Moves,
}

pub(crate) enum Outcome {
    Bound(Box<Bound>),
    /// The binding is written, with this Scheduled condition, and its copies stay as they are.
    WaitingForOverrides(Box<BindingSpec>, Verdict),
    /// Nothing can be said until the Lazy policy's status tells when it changed.
    Undecided,
}

/// The binding of a template that this policy governs.
pub(crate) fn with_policy(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    needs: &Needs,
) -> Outcome {
    let mut spec = last_known(situation, template);
    spec.towline.policy = Some(policy.reference());
    spec.towline.handover = handover(situation, template, Some(policy));
    let is_held_back = must_wait(situation, template, &spec, policy);
    let activation = if is_held_back {
        Activation::Deferred
    } else {
        let latest =
            current_revision(situation, template, &policy.spec.rules, &policy.spec.towline.rules);
        activation(situation, policy, template, &latest)
    };

    let mut deferred_change = None;
    match activation {
        Activation::Undecided => return Outcome::Undecided,
        Activation::Now => {
            let missing = some_of(missing_overrides(&situation.overrides, policy), ", ");
            if !missing.is_empty() {
                let message =
                    format!("the policy's dependentOverrides do not exist yet: {missing}");
                let scheduled = Verdict::no(Reason::WaitingForOverrides, message);
                return Outcome::WaitingForOverrides(Box::new(spec), scheduled);
            }
            activate(situation, &mut spec, policy);
        }
        Activation::Deferred => {
            deferred_change = Some(pending_change(situation, policy, template, &spec));
            spec.towline.pending = rules_hash(policy);
            spec.towline.namespaced_rules = policy.namespace().is_empty()
                && situation.live_spec().is_some_and(BindingSpec::has_namespaced_rules);
            if spec.towline.dormant {
                spec.towline.rules.rollout.clone_from(&policy.spec.towline.rules.rollout);
            }
        }
    }
    // A policy that is held back may not make a removal or a move any bolder.
    let preserved = spec.rules.preserves();
    let failover_mode = spec.towline.rules.failover.mode;
    set_switches(&mut spec, policy);
    if is_held_back {
        if preserved {
            spec.rules.preserve_resources_on_deletion = Some(true);
        }
        spec.towline.rules.failover.mode = failover_mode;
    }

    set_template(situation, &mut spec, template);
    // A dormant binding has no rules, but its peers must still know where its copies are.
    let grouping = if spec.towline.dormant { &policy.spec.rules } else { &spec.rules };
    spec.workload_affinity_groups = groups(situation, template, grouping);
    spec.required_by = required_by(situation, needs);
    Outcome::Bound(Box::new(with_clusters(situation, spec, template, needs, deferred_change)))
}

fn set_template(situation: &Situation, spec: &mut BindingSpec, template: &Template) {
    let resource_request = template.requests.quantities();
    let has_requests = template.replicas.is_some() && !resource_request.is_empty();
    spec.resource = template_ref(template, situation.stored_spec());
    spec.replicas = template.replicas;
    spec.replica_requirements = has_requests.then_some(ReplicaRequirements { resource_request });
    spec.towline.content_hash.clone_from(&template.content_hash);
    spec.towline.revision =
        current_revision(situation, template, &spec.rules, &spec.towline.rules).into();
}

fn with_clusters(
    situation: &Situation,
    mut spec: BindingSpec,
    template: &Template,
    needs: &Needs,
    pending_change: Option<String>,
) -> Bound {
    let previous = situation.previous_schedule(template);
    let barred = &barred_under(situation, template, &spec, &spec.rules);
    let subject = Subject { barred, ..Subject::new(situation, template, &spec) };
    let choice = choose_clusters(subject, &previous, needs, pending_change.as_deref());
    let Targets { schedule, evictions } = choice.targets;
    spec.towline.mobility = mobility(subject, &schedule);
    let extras = &mut spec.towline;
    if choice.was_scheduled {
        extras.rescheduled_for.clone_from(&spec.reschedule_triggered_at);
    }
    // Once replicas have moved between clusters, scaling down must not delete their volume claims.
    let has_shifted =
        schedule.basis.divided && previous.loses_in(&schedule) && previous.gains_in(&schedule);
    extras.keeps_claims |= facts(&situation.key).has_claims_per_replica
        && (has_shifted || situation.copies.values().any(|copy| copy.spec.keeps_claims));
    extras.replacements = replacements(situation, &previous, &schedule, needs);
    extras.placed = choice.placed;
    extras.strays = choice.strays;
    extras.home = evictions.home;
    extras.basis = schedule.basis;
    spec.graceful_eviction_tasks = evictions.tasks;
    spec.clusters = schedule.clusters;
    spec.towline.tolerated = match spec.has_namespaced_rules() {
        true => tolerated_taints(situation, &spec.rules.placement, &spec.clusters),
        false => Vec::new(),
    };
    spec.towline.job_shares = job_shares(situation, template, &spec);
    if let Some(verdict) = &choice.moves.rebalanced {
        answer(&mut spec, verdict);
    }
    Bound { spec, scheduled: choice.scheduled, pending_change, moves: choice.moves }
}

/// The binding of a template that no policy selects. `None` if it needs none.
pub(crate) fn without_policy(
    situation: &Situation,
    template: &Template,
    needs: &Needs,
) -> Option<Bound> {
    let mut spec = last_known(situation, template);
    let has_copies = situation.own_copies().any(|copy| copy.spec.role != Role::NamespaceOfContents);
    if !has_copies && spec.clusters.is_empty() && needs.is_empty() {
        // Its Works were lost with those of its workloads, and only this says what each cluster has.
        let is_mid_rollout = spec.towline.history.as_ref().is_some_and(|one| !one.given.is_empty());
        let message = "its Works are lost, and those of the workloads that need it";
        return (is_mid_rollout && !spec.required_by.is_empty()).then(|| Bound {
            spec,
            scheduled: Verdict::no(Reason::NoTargets, message),
            pending_change: None,
            moves: Moves::default(),
        });
    }
    spec.required_by = required_by(situation, needs);
    spec.towline.handover = handover(situation, template, None);
    if needs.values().any(Need::is_dependency) {
        let no_rules =
            current_revision(situation, template, &Rules::default(), &OwnRules::default());
        spec.towline.revision = no_rules.into();
        if spec.clusters.is_empty() {
            spec.resource = template_ref(template, situation.stored_spec());
            spec.rules = inherited_rules(needs);
            spec.towline.content_hash.clone_from(&template.content_hash);
        }
    }
    let is_needed = |cluster: &str| needs.get(cluster).is_some_and(Need::is_dependency);
    let scheduled = if !spec.clusters.iter().all(|target| is_needed(&target.name)) {
        let message =
            "no policy selects the template any more; its copies stay, and edits do not reach them";
        Verdict::no(Reason::NoMatchingPolicy, message)
    } else if needs.is_empty() {
        let message = "no policy selects the template, and no workload needs it any more";
        Verdict::no(Reason::NoLongerRequired, message)
    } else {
        Verdict::yes(Reason::Success, "the template goes wherever the workloads that need it do")
    };
    Some(Bound { spec, scheduled, pending_change: None, moves: Moves::default() })
}

/// The rules of an object that is only a dependency.
fn inherited_rules(needs: &Needs) -> Rules {
    let overwrites = |need: &Need| need.strategy().when_to_take_over == Some(TakeOver::Always);
    let conflict_resolution = if needs.values().any(overwrites) {
        ConflictResolution::Overwrite
    } else {
        ConflictResolution::Abort
    };
    let preserve_resources_on_deletion = needs.values().any(Need::preserves).then_some(true);
    Rules { conflict_resolution, preserve_resources_on_deletion, ..Rules::default() }
}

/// The stored binding, or else a new one, with no policy.
fn last_known(situation: &Situation, template: &Template) -> BindingSpec {
    let mut spec = situation.live_spec().cloned().unwrap_or_else(|| recovered(situation, template));
    spec.towline.policy = None;
    spec.towline.pending.clear();
    spec.towline.supporting = situation.is_declared_supporting();
    spec.towline.interpretation = situation.interpretation(template.manifest.api_version());
    spec
}

/// The binding of a template that a rule holds up: the stored one, or else the `planned` one. A hold must
/// not put a binding on record that says less than its planning has found, such as a change of policy.
pub(crate) fn on_hold(
    situation: &Situation,
    template: &Template,
    planned: Option<BindingSpec>,
) -> BindingSpec {
    let mut spec = last_known(situation, template);
    match (situation.live_spec(), planned) {
        (Some(stored), _) => {
            spec.towline.policy.clone_from(&stored.towline.policy);
            spec.towline.pending.clone_from(&stored.towline.pending);
        }
        (None, Some(planned)) => return planned,
        (None, None) => {
            let policy = governing(situation).map(|(policy, _)| policy);
            spec.towline.policy = policy.map(Policy::reference);
            spec.towline.handover = handover(situation, template, policy);
        }
    }
    spec
}

/// A new binding. If it replaces one that was lost, it has all that the copies remember of that.
fn recovered(situation: &Situation, template: &Template) -> BindingSpec {
    let Schedule { clusters, basis } = situation.previous_schedule(template);
    let mut spec = BindingSpec {
        resource: template_ref(template, None),
        clusters,
        graceful_eviction_tasks: recovered_tasks(situation),
        towline: BindingExtras { basis, dormant: true, ..BindingExtras::default() },
        ..BindingSpec::default()
    };
    if let Some(copy) = situation.placed_copies().next() {
        spec.rules.preserve_resources_on_deletion = copy.spec.preserve.then_some(true);
        spec.rules.propagate_deps = !copy.spec.dependencies.is_empty();
        spec.towline.rules.restart_on_change = !copy.spec.configs.is_empty();
        spec.towline.rules.apply_strategy = copy.spec.apply_strategy.clone();
        spec.towline.revision = copy.spec.revision.clone().into();
        spec.towline.content_hash.clone_from(&copy.spec.content_hash);
    }
    spec
}

/// It keeps the stored resource version until the content changes, so that a status write on the
/// template does not rewrite the binding.
fn template_ref(template: &Template, stored: Option<&BindingSpec>) -> TemplateRef {
    let key = template.key();
    let unchanged = stored.filter(|spec| {
        spec.towline.content_hash == template.content_hash && spec.resource.uid == template.uid
    });
    let version =
        unchanged.map_or(&template.resource_version, |spec| &spec.resource.resource_version);
    TemplateRef {
        api_version: template.manifest.api_version().into(),
        kind: key.kind.clone(),
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        uid: template.uid.clone(),
        resource_version: version.clone(),
    }
}

/// The revision of the template as it is now, under these rules.
///
/// A revision hashes each override policy whole, and a namespace's view may give only a part of one. Its reader
/// then takes the stored revision, unless something that it can see has changed.
fn current_revision(
    situation: &Situation,
    template: &Template,
    rules: &Rules,
    own: &OwnRules,
) -> Revision {
    let overrides = &situation.overrides;
    let computed = revision(overrides, template, rules, own);
    if !has_abridged_override(overrides, template) {
        return computed;
    }
    let ids = overrides_within_reach(overrides, template).into_iter().map(|one| override_id(one));
    let ids: Vec<_> = ids.collect();
    let unchanged = situation.live_spec().filter(|stored| {
        let history = stored.towline.history.as_ref();
        stored.towline.content_hash == template.content_hash
            && revision_with(template, overrides, stored) == computed
            && history.is_none_or(|history| history.current.overrides == ids)
    });
    unchanged.map_or(computed, Revision::of)
}

/// The revision that the binding would have with this template and these overrides.
pub(crate) fn revision_with(
    template: &Template,
    overrides: &[Arc<OverridePolicy>],
    binding: &BindingSpec,
) -> Revision {
    match binding.towline.policy {
        Some(_) => revision(overrides, template, &binding.rules, &binding.towline.rules),
        None => revision(overrides, template, &Rules::default(), &OwnRules::default()),
    }
}

pub(super) fn revision(
    overrides: &[Arc<OverridePolicy>],
    template: &Template,
    rules: &Rules,
    own: &OwnRules,
) -> Revision {
    let overrides = overrides_for(overrides, template);
    let overrides: Vec<_> = overrides.iter().map(|policy| &policy.spec).collect();
    Revision::compute(template, &deferrable(rules, own), &overrides)
}
