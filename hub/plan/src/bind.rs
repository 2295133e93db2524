//! What a template's binding should say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use towline_api::binding::{
    BindingExtras, BindingSpec, ReplicaRequirements, TargetCluster, TemplateRef,
};
use towline_api::drift::TakeOver;
use towline_api::policy::{ConflictResolution, OwnRules, Policy, Rules};

use crate::activation::{
    self, Activation, activation, deferrable, is_activated, not_activated, rules_hash, set_switches,
};
use crate::conditions::{Verdict, some_of};
use crate::failover::{Moves, fail_over, tasks};
use crate::handover::{handover, must_wait};
use crate::moving::{Gate, losers};
use crate::names::hash_of;
use crate::needs::{Need, Needs, required_by};
use crate::schedule::{Request, Schedule, chooses};
use crate::situation::Situation;
use crate::template::{MAX_DEPTH, Template};
use crate::works::{awaits_replacement, surplus};
use crate::{overrides, support};

const WAITING_FOR_CLUSTERS: &str = "WaitingForClusters";

pub(crate) struct Bound {
    pub(crate) spec: BindingSpec,
    /// Unless it holds, the spec has an old placement, and no copy is given up for it.
    pub(crate) scheduled: Verdict,
    /// What activating its Lazy policy would change.
    pub(crate) pending_change: Option<String>,
    pub(crate) moves: Moves,
}

fn template_ref(template: &Template, stored: Option<&BindingSpec>) -> TemplateRef {
    let key = template.key();
    let same = stored.filter(|spec| {
        spec.towline.content_hash == template.content_hash && spec.resource.uid == template.uid
    });
    TemplateRef {
        api_version: template.manifest.api_version().into(),
        kind: key.kind.clone(),
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        uid: template.uid.clone(),
        resource_version: same
            .map_or(&template.resource_version, |spec| &spec.resource.resource_version)
            .clone(),
    }
}

/// A hash of the template's content, the rules apart from the switches, and the overrides.
fn revision(situation: &Situation, template: &Template, rules: &Rules, own: &OwnRules) -> String {
    let overrides: Vec<_> = overrides::of(&situation.overrides, template)
        .into_iter()
        .map(|policy| &policy.spec)
        .collect();
    hash_of(&(&template.manifest_hash, deferrable(rules, own), overrides))
}

fn missing_overrides(situation: &Situation, policy: &Policy) -> Option<Verdict> {
    let missing = overrides::missing(&situation.overrides, policy)?;
    Some(Verdict::no(
        "WaitingForOverrides",
        format!("the policy's dependentOverrides do not exist yet: {missing}"),
    ))
}

/// The binding as it was, or as its Works remember it, with no policy.
fn remembered(situation: &Situation, template: &Template) -> BindingSpec {
    let mut spec = situation.standing_spec().cloned().unwrap_or_else(|| {
        let (Schedule { clusters, basis }, copy) =
            (situation.previous(template), situation.copies().next().map(|(_, work)| &work.spec));
        BindingSpec {
            resource: template_ref(template, None),
            clusters,
            graceful_eviction_tasks: tasks::remembered(situation),
            rules: Rules {
                preserve_resources_on_deletion: copy
                    .is_some_and(|copy| copy.preserve_resources_on_deletion),
                propagate_deps: copy.is_some_and(|copy| !copy.towline.dependencies.is_empty()),
                ..Rules::default()
            },
            towline: BindingExtras {
                rules: OwnRules {
                    apply_strategy: copy
                        .map(|copy| copy.towline.apply_strategy.clone())
                        .unwrap_or_default(),
                    ..OwnRules::default()
                },
                revision: copy.map(|copy| copy.towline.revision.clone()).unwrap_or_default(),
                content_hash: copy
                    .map(|copy| copy.towline.content_hash.clone())
                    .unwrap_or_default(),
                basis,
                dormant: true,
                ..BindingExtras::default()
            },
            ..BindingSpec::default()
        }
    });
    (spec.towline.policy, spec.towline.pending) = (None, String::new());
    spec.towline.supporting = situation.is_declared_supporting();
    spec
}

/// The binding of a template that no policy selects. `None` if it needs none.
pub(crate) fn without_policy(
    situation: &Situation,
    template: &Template,
    needs: &Needs,
) -> Option<Bound> {
    let mut spec = BindingSpec {
        required_by: required_by(situation, needs),
        ..remembered(situation, template)
    };
    spec.towline.handover = handover(situation, template, None);
    let is_dependency = needs.values().any(Need::is_dependency);
    if is_dependency && spec.clusters.is_empty() {
        let overwrites =
            needs.values().any(|need| need.strategy().when_to_take_over == Some(TakeOver::Always));
        spec.resource = template_ref(template, situation.stored_spec());
        spec.rules = Rules {
            conflict_resolution: if overwrites {
                ConflictResolution::Overwrite
            } else {
                ConflictResolution::Abort
            },
            preserve_resources_on_deletion: needs.values().any(|need| need.preserves()),
            ..Rules::default()
        };
        spec.towline.content_hash.clone_from(&template.content_hash);
    }
    if is_dependency {
        spec.towline.revision =
            revision(situation, template, &Rules::default(), &OwnRules::default());
    }
    let scheduled = match spec
        .clusters
        .iter()
        .all(|target| needs.get(target.name.as_str()).is_some_and(Need::is_dependency))
    {
        true if needs.is_empty() => Verdict::no(
            "NoLongerRequired",
            "no policy selects the template, and no workload needs it any more",
        ),
        true => Verdict::yes("Success", "the template goes wherever the workloads that need it do"),
        false => Verdict::no(
            "NoMatchingPolicy",
            "no policy selects the template any more; its copies stay, and edits do not reach them",
        ),
    };
    let has_works = situation.own_works().any(|(_, work)| !work.spec.towline.follows_contents);
    (has_works || !spec.clusters.is_empty() || !needs.is_empty()).then_some(Bound {
        spec,
        scheduled,
        pending_change: None,
        moves: Moves::default(),
    })
}

/// An error is a binding that must leave its Works as they are, and why. It is `None` while there is
/// nothing to say yet.
pub(crate) fn bind(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    needs: &Needs,
) -> Result<Bound, Option<Box<Bound>>> {
    let (mut spec, previous) = (remembered(situation, template), situation.previous(template));
    let (rules, own) = (&policy.spec.rules, &policy.spec.towline.rules);
    spec.towline.policy = Some(policy.reference());
    spec.towline.handover = handover(situation, template, Some(policy));
    let (mut pending_change, is_held_back) = (None, must_wait(situation, template, &spec, policy));
    let activation = match is_held_back {
        true => Activation::Deferred,
        false => {
            activation(situation, policy, template, &revision(situation, template, rules, own))
        }
    };
    match activation {
        Activation::Undecided => return Err(None),
        Activation::Now if let Some(scheduled) = missing_overrides(situation, policy) => {
            return Err(Some(Box::new(Bound {
                spec,
                scheduled,
                pending_change,
                moves: Moves::default(),
            })));
        }
        Activation::Now => {
            if situation.standing_spec().is_none_or(|stored| !is_activated(stored, policy)) {
                spec.towline.activated_by_request = spec.towline.activate == rules_hash(policy);
            }
            let suspension = std::mem::take(&mut spec.rules.suspension);
            (spec.rules, spec.towline.rules) = (Rules { suspension, ..rules.clone() }, own.clone());
            (spec.towline.dormant, spec.towline.activate) = (false, String::new());
            spec.towline.handover = None;
        }
        Activation::Deferred => {
            spec.towline.pending = rules_hash(policy);
            pending_change = Some(activation::pending_change(situation, policy, template, &spec));
            if spec.towline.dormant {
                spec.towline.rules.rollout.clone_from(&own.rollout);
            }
        }
    }
    let former = (spec.rules.preserve_resources_on_deletion, spec.towline.rules.failover.mode);
    set_switches((&mut spec.rules, &mut spec.towline.rules), (rules, own));
    if is_held_back {
        spec.rules.preserve_resources_on_deletion |= former.0;
        spec.towline.rules.failover.mode = former.1;
    }

    let requests = Some(template.requests.quantities())
        .filter(|requests| !requests.is_empty() && template.replicas.is_some());
    spec.resource = template_ref(template, situation.stored_spec());
    spec.replicas = template.replicas;
    spec.replica_requirements =
        requests.map(|resource_request| ReplicaRequirements { resource_request });
    spec.required_by = required_by(situation, needs);
    spec.towline.content_hash.clone_from(&template.content_hash);
    spec.towline.revision = revision(situation, template, &spec.rules, &spec.towline.rules);

    tasks::finish(situation, &mut spec);
    let is_free = !spec.towline.dormant
        && spec.rules.scheduler_name.is_towline()
        && !spec.rules.suspension.scheduling
        && !template.too_deep;
    let is_ordered = spec.reschedule_triggered_at > spec.towline.rescheduled_for;
    let followed = is_free.then(|| support::follow(situation, template, &mut spec, &previous));
    let follows = followed.as_ref().is_some_and(Option::is_some);
    let mut outcome = match &pending_change {
        Some(change)
            if spec.towline.dormant && previous.clusters.is_empty() && needs.is_empty() =>
        {
            Err(not_activated(&situation.key, &spec, change))
        }
        _ if spec.towline.dormant => Ok((
            previous.clone(),
            Verdict::yes("Success", "the template stays where it is until its policy is activated"),
        )),
        _ => (followed.flatten().map(Ok))
            .unwrap_or_else(|| schedule(situation, template, &spec, &previous))
            .inspect(|_| spec.towline.rescheduled_for.clone_from(&spec.reschedule_triggered_at)),
    };
    let is_free = is_free && !follows;
    if let (Ok((next, _)), true) = (&mut outcome, is_free) {
        support::leave_drained(situation, &spec, next);
    }
    let is_asked_for = is_ordered
        || Request::new(&spec.rules.placement, template, &situation.fleet, &previous).is_edited();
    let restrained = match &mut outcome {
        Ok((next, _)) if is_free && !is_asked_for => {
            Gate::new(situation, template, &spec).restrain(&mut spec, &previous, next)
        }
        _ => None,
    };
    let called_off = is_free
        .then(|| tasks::call_off(situation, template, &mut spec, &previous, &mut outcome))
        .flatten();
    let (mut schedule, scheduled) = outcome.unwrap_or_else(|why| kept(&previous, template, why));
    let is_ours = is_free && scheduled.holds();
    let mut moves = if follows {
        let verdict = Verdict::no("NothingToEvict", "it moves when its workloads do");
        Moves { suppressed: Some(verdict), ..Moves::default() }
    } else {
        let unmovable = (!is_ours).then_some(scheduled.message.as_str());
        fail_over(situation, template, &mut spec, &mut schedule, unmovable, is_ordered)
    };
    if restrained.is_some() && !moves.suppressed.as_ref().is_some_and(Verdict::holds) {
        moves.suppressed = restrained;
    }
    moves.announcements.splice(..0, called_off);
    if scheduled.reason == WAITING_FOR_CLUSTERS {
        moves.wake_after = awaited(situation).map(|(_, left)| left).max();
    }
    let is_shifted =
        !losers(&previous, &schedule).is_empty() && !losers(&schedule, &previous).is_empty();
    spec.towline.keeps_claims |= situation.key.is("apps", "StatefulSet")
        && (is_shifted && schedule.basis.divided
            || situation.works.values().any(|work| work.spec.towline.keeps_claims));
    spec.towline.replacements = replacements(situation, &previous, &schedule, needs);
    (spec.clusters, spec.towline.basis) = (schedule.clusters, schedule.basis);
    Ok(Bound { spec, scheduled, pending_change, moves })
}

fn schedule(
    situation: &Situation,
    template: &Template,
    spec: &BindingSpec,
    previous: &Schedule,
) -> Result<(Schedule, Verdict), Verdict> {
    let (rules, scheduler) = (&spec.rules, &spec.rules.scheduler_name.0);
    if template.too_deep {
        return Err(Verdict::no(
            "InvalidTemplate",
            format!("the template is nested more than {MAX_DEPTH} levels deep"),
        ));
    }
    if rules.suspension.scheduling {
        return Err(Verdict::no(
            "SchedulingSuspended",
            "spec.suspension.scheduling is set on the binding",
        ));
    }
    if !rules.scheduler_name.is_towline() {
        let mut theirs = previous.clone();
        theirs.basis.divided = template.replicas.is_some();
        return match previous.clusters.is_empty() {
            true => Err(Verdict::no(
                "OtherScheduler",
                format!("waiting for the scheduler {scheduler} to set spec.clusters"),
            )),
            false => Ok((
                theirs,
                Verdict::yes(
                    "Success",
                    format!("spec.clusters is left to the scheduler {scheduler}"),
                ),
            )),
        };
    }
    let mut request = Request::new(&rules.placement, template, &situation.fleet, previous);
    request.afresh = spec.reschedule_triggered_at > spec.towline.rescheduled_for;
    request
        .barred
        .extend(spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str()));
    request.holders = situation.holders();
    // A choice among clusters sticks, so the first to connect to a restored hub must not get everything.
    let placement = &rules.placement;
    let chooses = placement.replica_scheduling.is_some() || chooses(placement);
    match some_of(
        awaited(situation)
            .filter(|_| chooses && previous.clusters.is_empty())
            .map(|(name, _)| name.clone()),
        ", ",
    )
    .as_str()
    {
        "" => request.schedule(),
        names => Err(Verdict::no(
            WAITING_FOR_CLUSTERS,
            format!("waiting up to the grace period for {names} to connect"),
        )),
    }
}

/// The clusters that have yet to say what they offer, and how much longer they are waited for.
fn awaited(situation: &Situation) -> impl Iterator<Item = (&String, Duration)> {
    let clock = &situation.clock;
    let awaited = situation.fleet.iter().filter(|(_, member)| member.awaited);
    awaited
        .map(|(name, member)| (name, clock.grace.saturating_sub(clock.lasted(member))))
        .filter(|(_, left)| !left.is_zero())
}

/// A failure to schedule keeps the last placement.
fn kept(previous: &Schedule, template: &Template, mut why: Verdict) -> (Schedule, Verdict) {
    let mut kept = previous.clone();
    if !kept.basis.divided {
        kept.clusters.iter_mut().for_each(|target| target.replicas = template.replicas);
    }
    if !kept.clusters.is_empty() {
        why.message += "; the last placement is kept";
    }
    (kept, why)
}

/// The targets that must be Ready before a leaving copy may go, or a share may shrink.
fn replacements(
    situation: &Situation,
    previous: &Schedule,
    next: &Schedule,
    needs: &Needs,
) -> Vec<String> {
    let targets: BTreeSet<_> = next.clusters.iter().map(|target| &target.name).collect();
    let is_leaving = |cluster: &String| {
        !targets.contains(cluster)
            && !needs.contains_key(cluster.as_str())
            && situation.fleet.contains_key(cluster)
    };
    let shrinks = |target| next.basis.divided && surplus(situation, target).is_some();
    if !situation.own_works().any(|(cluster, work)| is_leaving(cluster) && awaits_replacement(work))
        && !next.clusters.iter().any(shrinks)
    {
        return Vec::new();
    }
    // A lost binding no longer says who was taking over, so all may be.
    let Some(stored) = situation.standing_spec() else {
        return targets.into_iter().cloned().collect();
    };
    let shares: BTreeMap<_, _> =
        previous.clusters.iter().map(|target| (&target.name, target.replicas)).collect();
    let (known, divided): (BTreeSet<_>, _) = (
        stored.towline.replacements.iter().collect(),
        previous.basis.divided || next.basis.divided,
    );
    let takes_over = |target: &&TargetCluster| {
        // A cluster that has never applied the object is no place to leave it, however long it has
        // been a target.
        let copy = situation
            .works
            .get(&target.name)
            .filter(|work| !work.status.applied_revision.is_empty());
        let before =
            [shares.get(&target.name).copied(), copy.map(|work| work.spec.towline.replicas)];
        before.iter().any(|share| share.is_none_or(|share| divided && target.replicas > share))
            || known.contains(&target.name)
    };
    next.clusters.iter().filter(takes_over).map(|target| target.name.clone()).collect()
}
