//! Everything that should happen to one template: its claim, its binding and its Works.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;
use towline_api::binding::{Binding, BindingExtras, BindingSpec, TargetCluster, TemplateRef};
use towline_api::object::{Manifest, NamespacedName, ObjectKey, ResourceIdentifier};
use towline_api::policy::{Policy, Rules};
use towline_api::work::{RemoveReason, Work, WorkExtras, WorkSpec, Workload};

use crate::conditions::Verdict;
use crate::divide::ties_go_to_last;
use crate::fleet::Fleet;
use crate::matching::{governing, is_reserved};
use crate::names::short_hash;
use crate::schedule::{is_divided, schedule};
use crate::template::{MAX_DEPTH, Template};
use crate::works;

/// What the hub knows about one object.
#[derive(Debug, Clone, Default)]
pub struct Situation {
    pub key: ObjectKey,
    /// The template, once for each API version that is watched. Empty if it is missing.
    pub versions: Vec<Arc<Template>>,
    /// Why the hub cannot tell whether the template exists.
    pub unreadable: Option<String>,
    /// The policies of its namespace, and the cluster-wide ones.
    pub policies: Vec<Arc<Policy>>,
    pub binding: Option<Arc<Binding>>,
    /// By cluster.
    pub works: BTreeMap<String, Arc<Work>>,
    pub fleet: Arc<Fleet>,
    /// For a Namespace: the clusters that have Works for objects in it.
    pub contents_on: BTreeSet<String>,
    /// Its namespace is being deleted, and so it soon will be.
    pub namespace_closed: bool,
    /// The template is being deleted only because its CRD is, which is no order.
    pub swept_away: bool,
}

/// The writes that are due. Planning again after they are stored gives none.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// What the template should carry, if that differs from what it does.
    pub marks: Option<Marks>,
    /// What the binding should say. `None` if there should be no binding.
    pub binding: Option<BindingSpec>,
    /// By cluster.
    pub works: BTreeMap<String, WorkChange>,
    pub scheduled: Verdict,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Marks {
    pub template: Arc<Template>,
    pub claim: Option<NamespacedName>,
    /// Must be stored before any Work is, and be dropped only after every order is stored.
    pub finalizer: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum WorkChange {
    Write(WorkSpec),
    /// Deletes the Work alone, and nothing on the member.
    Delete,
}

impl Plan {
    pub fn changes_binding(&self, situation: &Situation) -> bool {
        self.binding.as_ref() != situation.stored_spec()
    }

    pub fn is_settled(&self, situation: &Situation) -> bool {
        self.marks.is_none() && self.works.is_empty() && !self.changes_binding(situation)
    }
}

impl Situation {
    fn stored_spec(&self) -> Option<&BindingSpec> {
        self.binding.as_ref().map(|binding| &binding.spec)
    }

    /// The stored binding, unless it is what is left of a template that was deleted.
    fn standing_spec(&self) -> Option<&BindingSpec> {
        self.stored_spec().filter(|spec| !spec.towline.remove)
    }

    /// Works that a binding sent, and that are not ordered removed.
    fn copies(&self) -> impl Iterator<Item = (&String, &Arc<Work>)> {
        self.works
            .iter()
            .filter(|(_, work)| !work.spec.towline.remove && !work.spec.towline.revision.is_empty())
    }

    /// Where the template was last placed. A lost binding's clusters come from its Works.
    fn previous_targets(&self) -> Vec<TargetCluster> {
        match self.standing_spec() {
            Some(spec) => spec.clusters.clone(),
            None => self
                .copies()
                .map(|(name, work)| TargetCluster {
                    name: name.clone(),
                    replicas: work.spec.towline.replicas,
                })
                .collect(),
        }
    }

    fn ties_go_to_last(&self, template: &Template) -> bool {
        let stored = self.standing_spec().filter(|spec| !spec.clusters.is_empty());
        let of_copy = || self.copies().next().map(|(_, work)| work.spec.towline.ties_go_to_last);
        (stored.map(|spec| spec.towline.ties_go_to_last).or_else(of_copy))
            .unwrap_or_else(|| ties_go_to_last(&template.uid))
    }

    /// The Works that the hub made, by cluster.
    pub(crate) fn own_works(&self) -> impl Iterator<Item = (&String, &Arc<Work>)> {
        self.works.iter().filter(|(_, work)| work.is_from_template())
    }

    /// The template in the API version that was last sent.
    fn template(&self) -> Option<&Arc<Template>> {
        let from_works =
            || self.works.values().next().map(|work| work.spec.manifest().api_version());
        let sent =
            self.stored_spec().map(|spec| spec.resource.api_version.as_str()).or_else(from_works);
        self.versions
            .iter()
            .find(|template| Some(template.manifest.api_version()) == sent)
            .or(self.versions.first())
    }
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
        towline: WorkExtras {
            remove: true,
            remove_reason: Some(RemoveReason::Pruned),
            ..WorkExtras::default()
        },
    }
}

pub fn plan(situation: &Situation) -> Plan {
    if let Some(why) = &situation.unreadable {
        let scheduled = Verdict::unknown(
            "TemplateUnreadable",
            format!("the hub cannot read the template: {why}"),
        );
        return held(situation, scheduled);
    }
    match situation.template() {
        None => missing(situation),
        // Its policy may go first, and a successor must not decide what its deletion does.
        Some(template) if !template.deleting && situation.namespace_closed => held(
            situation,
            Verdict::no("NamespaceTerminating", "the template's Namespace is being deleted"),
        ),
        Some(template) if !template.deleting => present(situation, template),
        Some(template) => {
            // Once the finalizer is gone, the deletion has been dealt with, one way or the other.
            // A Namespace that only follows its contents never has one.
            let is_order =
                (template.has_finalizer() || situation.key.is_namespace()) && !situation.swept_away;
            let plan =
                if is_order { deleted(situation, Some(template)) } else { missing(situation) };
            Plan { marks: marks(template, template.claim.clone(), false), ..plan }
        }
    }
}

/// Leaves everything as it is.
fn held(situation: &Situation, scheduled: Verdict) -> Plan {
    Plan {
        marks: None,
        binding: situation.stored_spec().cloned(),
        works: BTreeMap::new(),
        scheduled,
    }
}

fn marks(
    template: &Arc<Template>,
    claim: Option<NamespacedName>,
    finalizer: bool,
) -> Option<Marks> {
    let differs = template.claim != claim || template.has_finalizer() != finalizer;
    differs.then(|| Marks { template: template.clone(), claim, finalizer })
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

/// Orders every copy removed, and keeps the binding until they are.
fn deleted(situation: &Situation, template: Option<&Template>) -> Plan {
    let policy = template.and_then(|_| governing(&situation.policies, &situation.versions));
    // A Namespace takes its policies and bindings with it in any order, so any word for keeping counts.
    let mut rules = policy
        .map(|(policy, _)| &policy.spec.rules)
        .into_iter()
        .chain(situation.stored_spec().map(|spec| &spec.rules));
    let preserve = rules.any(|rules| rules.preserve_resources_on_deletion);
    let only_compares =
        policy.is_some_and(|(policy, _)| policy.spec.towline.apply_strategy.only_compares());
    let holds_others = situation.key.is_namespace() || situation.key.is_crd();
    let protected = holds_others && !template.is_some_and(|template| template.cascade);

    let mut changes = BTreeMap::new();
    for (cluster, work) in situation.own_works() {
        let ordered = work.spec.towline.remove && !works::awaits_replacement(work);
        if !situation.fleet.contains_key(cluster) {
            changes.insert(cluster.clone(), WorkChange::Delete);
        } else if !ordered {
            let keep = preserve || protected || work.spec.preserve_resources_on_deletion;
            let order = works::removal(work, RemoveReason::TemplateDeleted, keep, only_compares);
            changes.insert(cluster.clone(), WorkChange::Write(order));
        }
    }
    let binding =
        situation.stored_spec().filter(|_| situation.own_works().next().is_some()).map(|spec| {
            BindingSpec {
                towline: BindingExtras {
                    remove: true,
                    replacements: Vec::new(),
                    ..spec.towline.clone()
                },
                ..spec.clone()
            }
        });
    Plan {
        marks: None,
        binding,
        works: changes,
        scheduled: Verdict::no("TemplateDeleted", "the template was deleted"),
    }
}

fn present(situation: &Situation, last_sent: &Arc<Template>) -> Plan {
    let governed = governing(&situation.policies, &situation.versions);
    let template = governed.map_or(&**last_sent, |(_, template)| template);
    let (binding, scheduled) = match governed {
        Some((policy, _)) => bind(situation, policy, template),
        // It has the name of a deleted template, whose copies are still going.
        None if situation.stored_spec().is_some_and(|spec| spec.towline.remove) => {
            return Plan { marks: marks(last_sent, None, false), ..deleted(situation, None) };
        }
        None => {
            let message = "no policy selects the template any more; its copies stay, and edits do not reach them";
            (unclaimed(situation, template), Verdict::no("NoMatchingPolicy", message))
        }
    };
    let works = works::converge(situation, template, binding.as_ref(), scheduled.holds());
    let follows = situation.key.is_namespace() && !situation.contents_on.is_empty();
    let finalizer = binding.is_some() || follows && template.cascade;
    let claim = governed.map(|(policy, _)| policy.reference());
    Plan { marks: marks(last_sent, claim, finalizer), binding, works, scheduled }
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

/// The revision of a template's content under a policy's rules.
pub(crate) fn revision(template: &Template, policy: &Policy) -> String {
    let rules = serde_json::to_string(&(&policy.spec.rules, &policy.spec.towline));
    short_hash(&[&template.content_hash, &rules.unwrap_or_default()])
}

fn bind(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
) -> (Option<BindingSpec>, Verdict) {
    let rules = &policy.spec.rules;
    let previous = situation.previous_targets();
    let ties_go_to_last = situation.ties_go_to_last(template);
    let outcome = if template.too_deep {
        Err(Verdict::no(
            "InvalidTemplate",
            format!("the template is nested more than {MAX_DEPTH} levels deep"),
        ))
    } else {
        schedule(&rules.placement, template, &situation.fleet, &previous, ties_go_to_last).map_err(
            |why| {
                let kept = if previous.is_empty() { "" } else { "; the last placement is kept" };
                Verdict::no("NoClusterFit", why + kept)
            },
        )
    };
    let (clusters, scheduled) = match outcome {
        Ok(clusters) => (clusters, Verdict::yes("Success", "the template is scheduled")),
        Err(verdict) => (previous.clone(), verdict),
    };
    let spec = BindingSpec {
        resource: template_ref(template, situation.stored_spec()),
        replicas: template.replicas,
        rules: rules.clone(),
        towline: BindingExtras {
            policy: Some(policy.reference()),
            content_hash: template.content_hash.clone(),
            rules: policy.spec.towline.clone(),
            revision: revision(template, policy),
            ties_go_to_last,
            replacements: replacements(
                situation,
                &previous,
                &clusters,
                is_divided(&rules.placement),
            ),
            remove: false,
        },
        clusters,
    };
    (Some(spec), scheduled)
}

/// The targets that must be Ready before a leaving copy may go.
fn replacements(
    situation: &Situation,
    previous: &[TargetCluster],
    targets: &[TargetCluster],
    divided: bool,
) -> Vec<String> {
    let target_names: BTreeSet<_> = targets.iter().map(|target| &target.name).collect();
    let is_leaving = |(cluster, work): (&String, &Arc<Work>)| {
        !target_names.contains(cluster)
            && situation.fleet.contains_key(cluster)
            && works::awaits_replacement(work)
    };
    if !situation.own_works().any(is_leaving) {
        return Vec::new();
    }
    // A lost binding no longer says who was taking over, so all may be.
    let Some(stored) = situation.standing_spec() else {
        return target_names.into_iter().cloned().collect();
    };
    let shares: BTreeMap<_, _> =
        previous.iter().map(|target| (&target.name, target.replicas)).collect();
    let divided = divided || is_divided(&stored.rules.placement);
    let known: BTreeSet<_> = stored.towline.replacements.iter().collect();
    let takes_over = |target: &&TargetCluster| {
        // A cluster that has never applied the object is no place to leave it, however long it has
        // been a target.
        let has_copy = situation
            .works
            .get(&target.name)
            .is_some_and(|work| !work.status.applied_revision.is_empty());
        let grew = shares.get(&target.name).is_none_or(|share| divided && target.replicas > *share);
        grew || !has_copy || known.contains(&target.name)
    };
    targets.iter().filter(takes_over).map(|target| target.name.clone()).collect()
}

/// The binding of a template that no policy selects: as it was, or as its Works remember it.
fn unclaimed(situation: &Situation, template: &Template) -> Option<BindingSpec> {
    let mut spec = situation.stored_spec().cloned().or_else(|| {
        let (_, work) = situation.copies().next()?;
        Some(BindingSpec {
            resource: template_ref(template, None),
            clusters: situation.previous_targets(),
            rules: Rules {
                preserve_resources_on_deletion: work.spec.preserve_resources_on_deletion,
                ..Rules::default()
            },
            towline: BindingExtras {
                revision: work.spec.towline.revision.clone(),
                ..BindingExtras::default()
            },
            replicas: None,
        })
    })?;
    spec.towline.policy = None;
    (!spec.clusters.is_empty() || situation.copies().next().is_some()).then_some(spec)
}

#[cfg(test)]
mod tests;
