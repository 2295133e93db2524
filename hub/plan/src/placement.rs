//! Everything that should happen to one template: its claim, its binding and its Works.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use towline_api::binding::BindingSpec;
use towline_api::object::{Manifest, NamespacedName, ResourceIdentifier};
use towline_api::work::{RemoveReason, Work, WorkExtras, WorkSpec, Workload};

use crate::bind::{self, Bound};
use crate::conditions::Verdict;
use crate::deletion::{self, deleted};
use crate::failover::Moves;
use crate::matching::is_reserved;
use crate::needs::{Need, needs};
use crate::render::Withheld;
use crate::situation::Situation;
use crate::template::Template;
pub use crate::works::needs_careful_agent;
use crate::{render, restored, rollout, works};

/// The writes that are due. Planning again after they are stored gives none.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// What the template should carry, if that differs from what it does.
    pub marks: Option<Marks>,
    /// What the binding should say. `None` if there should be no binding.
    pub binding: Option<BindingSpec>,
    /// By cluster.
    pub works: BTreeMap<String, WorkChange>,
    pub withheld: BTreeMap<String, Withheld>,
    pub scheduled: Verdict,
    /// What activating a Lazy policy would change.
    pub pending_change: Option<String>,
    pub moves: Moves,
    /// When time alone could change the plan.
    pub wake_after: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Marks {
    pub template: Arc<Template>,
    pub claim: Option<NamespacedName>,
    /// Must be stored before any Work is, and be dropped only after every order is stored.
    pub finalizer: bool,
    /// What the annotation of a restored Service must list from now on.
    pub allocated: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum WorkChange {
    Write(Box<WorkSpec>),
    /// Deletes the Work alone, and nothing on the member.
    Delete,
}

impl Plan {
    /// Whether a change in some cluster's free capacity could change it.
    pub fn could_use_room(&self) -> bool {
        !self.scheduled.holds() || self.moves.suppressed.as_ref().is_some_and(Verdict::holds)
    }

    pub fn override_failures(&self) -> Vec<String> {
        let failure = |why: &Withheld| match why {
            Withheld::OverrideFailed(why) => Some(why.clone()),
            _ => None,
        };
        self.withheld.values().filter_map(failure).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether its template is deleted, and some copy is not ordered removed yet.
    pub fn holds_deletion(&self, situation: &Situation) -> bool {
        let stays = |(cluster, work): (&String, &Arc<Work>)| {
            !work.spec.towline.remove && !self.works.contains_key(cluster)
        };
        self.binding.as_ref().is_some_and(|spec| spec.towline.remove)
            && situation.own_works().any(stays)
    }

    pub fn changes_binding(&self, situation: &Situation) -> bool {
        self.binding.as_ref() != situation.stored_spec()
    }

    pub fn is_settled(&self, situation: &Situation) -> bool {
        self.marks.is_none() && self.works.is_empty() && !self.changes_binding(situation)
    }
}

/// Whether a change in the status of its Works, of which it has so many, could change the binding's plan.
pub fn follows_reports(binding: &BindingSpec, works: usize) -> bool {
    works > binding.clusters.len()
        || !binding.towline.replacements.is_empty()
        || binding.towline.rules.rollout.is_some()
        || !binding.required_by.is_empty()
        || !binding.graceful_eviction_tasks.is_empty()
        || binding.rules.failover.application.is_some()
}

/// The Namespace that must follow this Work to its cluster, if any must.
pub fn needed_namespace(work: &Work) -> Option<&str> {
    let writes =
        !work.only_compares() && work.spec.towline.remove_reason != Some(RemoveReason::Pruned);
    Some(work.key().namespace.as_str())
        .filter(|namespace| writes && !namespace.is_empty() && !is_reserved(work.key()))
}

/// The order that removes an orphan. A Namespace or CRD may hold others' objects, so it is only
/// released.
pub fn pruning(orphan: &ResourceIdentifier) -> WorkSpec {
    let key = orphan.key();
    let metadata = json!({"name": key.name, "namespace": key.namespace});
    let stub = Manifest::new(
        json!({"apiVersion": orphan.api_version(), "kind": key.kind, "metadata": metadata}),
    );
    WorkSpec {
        workload: Workload { manifests: [stub] },
        preserve_resources_on_deletion: key.is_namespace() || key.is_crd(),
        suspend_dispatching: false,
        towline: WorkExtras {
            remove: true,
            remove_reason: Some(RemoveReason::Pruned),
            ..WorkExtras::default()
        },
    }
}

pub fn plan(situation: &Situation) -> Plan {
    if let Some(why) = &situation.stale {
        let message = format!("the hub changes nothing until it can read its own objects: {why}");
        return held(situation, Verdict::unknown("ViewStale", message));
    }
    let mut plan = for_template(situation);
    works::purge(situation, &mut plan);
    plan
}

fn for_template(situation: &Situation) -> Plan {
    if let Some(why) = &situation.unreadable {
        let scheduled = Verdict::unknown(
            "TemplateUnreadable",
            format!("the hub cannot read the template: {why}"),
        );
        return held(situation, scheduled);
    }
    match situation.template() {
        None => missing(situation),
        Some(template) if template.made_by_kubernetes => {
            Plan { marks: marks(template, None, false), ..deletion::disowned(situation) }
        }
        // Its policy may go first, and a successor must not decide what its deletion does.
        Some(template) if !template.deleting && situation.namespace_closed => held(
            situation,
            Verdict::no("NamespaceTerminating", "the template's Namespace is being deleted"),
        ),
        Some(template) if !template.deleting => present(situation, template),
        Some(template) => {
            let plan = match deletion::is_order(situation, template) {
                true => deleted(situation, Some(template)),
                false => missing(situation),
            };
            Plan { marks: marks(template, template.claim.clone(), false), ..plan }
        }
    }
}

/// Leaves everything as it is.
pub(crate) fn held(situation: &Situation, scheduled: Verdict) -> Plan {
    Plan {
        marks: None,
        binding: situation.stored_spec().cloned(),
        works: BTreeMap::new(),
        withheld: BTreeMap::new(),
        pending_change: None,
        moves: Moves::default(),
        wake_after: None,
        scheduled,
    }
}

fn marks(
    template: &Arc<Template>,
    claim: Option<NamespacedName>,
    finalizer: bool,
) -> Option<Marks> {
    let differs = template.claim != claim || template.has_finalizer() != finalizer;
    differs.then(|| Marks { template: template.clone(), claim, finalizer, allocated: None })
}

/// Absence is never an order: the binding and the copies are held as they are.
fn missing(situation: &Situation) -> Plan {
    if situation.stored_spec().is_some_and(|spec| spec.towline.remove) {
        return deleted(situation, None);
    }
    let message = "the template is gone, but was not deleted through Towline's finalizer, so its copies stay; \
                   create it again to manage or delete them";
    Plan {
        works: works::hold(situation),
        ..held(situation, Verdict::no("TemplateMissing", message))
    }
}

fn retired(situation: &Situation) -> Plan {
    let message = "the hub no longer serves the API version in which the template was sent, so edits do not \
                   reach its copies; name a served version in the policy";
    held(situation, Verdict::no("VersionNotServed", message))
}

fn present(situation: &Situation, last_sent: &Arc<Template>) -> Plan {
    let claimed = situation
        .policies
        .iter()
        .find(|policy| last_sent.claim.as_ref() == Some(&policy.reference()));
    if let Some(policy) = claimed.filter(|policy| policy.spec.resource_selectors.is_empty()) {
        return held(
            situation,
            Verdict::unknown(
                "PolicyUnreadable",
                format!("the hub cannot read the policy {}", policy.reference()),
            ),
        );
    }
    if let Some(plan) = deletion::overtaken(situation, last_sent) {
        return plan;
    }
    if let Some(allocated) = restored::allocated(situation, last_sent) {
        let (template, claim) = (last_sent.clone(), last_sent.claim.clone());
        let marks = Marks { template, claim, finalizer: true, allocated: Some(allocated) };
        let verdict = Verdict::unknown("Applying", "the hub is taking in the restored template");
        return Plan { marks: Some(marks), ..held(situation, verdict) };
    }
    let (governed, needs) = (situation.governing(), needs(situation));
    let template = governed.map_or(&**last_sent, |(_, template)| template);
    let claim = governed.map(|(policy, _)| policy.reference());
    let bound = match governed {
        Some((policy, _)) => match bind::bind(situation, policy, template, &needs) {
            Ok(bound) => Some(bound),
            Err(Some(waiting)) => {
                return Plan {
                    marks: marks(last_sent, claim, true),
                    binding: Some(waiting.spec),
                    ..held(situation, waiting.scheduled)
                };
            }
            Err(None) => {
                return held(
                    situation,
                    Verdict::unknown(
                        "PendingActivation",
                        "the hub is noting when the Lazy policy changed",
                    ),
                );
            }
        },
        // It has the name of a deleted template, whose copies are still going.
        None if !needs.values().any(Need::is_dependency)
            && situation.stored_spec().is_some_and(|spec| spec.towline.remove) =>
        {
            return Plan { marks: marks(last_sent, None, false), ..deleted(situation, None) };
        }
        None if situation.version_retired => return retired(situation),
        None => bind::without_policy(situation, template, &needs),
    };
    let binding = bound.as_ref().map(|bound| &bound.spec);
    let mut wanted = render::wanted(situation, template, binding, &needs);
    let wake_after =
        binding.and_then(|binding| rollout::gate(situation, binding, &needs, &mut wanted));
    let remedies =
        binding.map(|binding| render::remedies(situation, template, binding)).unwrap_or_default();
    let (works, withheld) = works::converge(situation, bound.as_ref(), &needs, wanted, remedies);
    let follows = situation.key.is_namespace() && !situation.contents_on.is_empty();
    let marks = marks(last_sent, claim, bound.is_some() || follows && template.cascade);
    let unbound =
        held(situation, Verdict::no("NoMatchingPolicy", "no policy selects the template"));
    let plan = Plan { marks, binding: None, works, withheld, wake_after, ..unbound };
    match bound {
        Some(Bound { spec, scheduled, pending_change, moves }) => {
            let wake_after = wake_after.into_iter().chain(moves.wake_after).min();
            Plan { binding: Some(spec), scheduled, pending_change, moves, wake_after, ..plan }
        }
        None => plan,
    }
}

#[cfg(test)]
mod tests;
