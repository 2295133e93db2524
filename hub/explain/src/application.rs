//! Whether all that a policy places is Ready everywhere, as its objects are on the hub now.
//!
//! The policy's own status cannot tell: just after an edit, it still speaks of the earlier state.

use std::collections::BTreeSet;

use serde::Serialize;
use towline_api::binding::Binding;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::policy::Policy;
use towline_plan::index::left_out::left_out;
use towline_plan::model::{Reason, policy_title, some_of};
use towline_plan::select::policies::governing;

use crate::explain::{Awaited, awaited};
use crate::overview::{Notice, Outlook, State, copies};
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Application {
    pub policy: String,
    #[serde(flatten)]
    pub outlook: Outlook,
    /// The clusters on which some of it is scheduled, but for those that are out of touch and excused.
    pub clusters: BTreeSet<String>,
    /// Trouble first.
    pub templates: Vec<Part>,
    /// The resources that the user may not read. What depends on them is left out.
    pub unseen: BTreeSet<String>,
}

/// A template that the policy governs, a dependency of one, or one whose copies are being deleted.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Part {
    pub template: ResourceIdentifier,
    #[serde(flatten)]
    pub outlook: Outlook,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// It is a Job that has failed for good.
    #[serde(skip)]
    pub has_failed: bool,
    /// Its binding is for the template and the policies as they are now.
    #[serde(skip)]
    pub is_observed: bool,
}

impl Application {
    pub fn failed_job(&self) -> Option<&Part> {
        self.templates.iter().find(|part| part.has_failed)
    }
}

/// A Job counts as Ready once it has finished.
pub fn application(snapshot: &Snapshot, policy: &Policy) -> Application {
    let mut clusters = BTreeSet::new();
    let mut excused = BTreeSet::new();
    let mut templates = Vec::new();
    for key in parts(snapshot, policy) {
        let Some(Awaited { explanation, has_failed }) = awaited(snapshot, &key) else { continue };
        let targets = snapshot.binding(&key).into_iter().flat_map(|binding| &binding.spec.clusters);
        clusters.extend(targets.map(|target| target.name.clone()));
        excused
            .extend(snapshot.binding(&key).into_iter().flat_map(|binding| &binding.status.excused));
        let mut outlook = explanation.outlook;
        if outlook.is_ready() && is_going(snapshot, &key) {
            outlook = Outlook::not_observed();
        }
        let notices = explanation.notices;
        let is_observed = explanation.is_observed;
        let template = explanation.template;
        templates.push(Part { template, outlook, notices, has_failed, is_observed });
    }
    clusters.retain(|cluster| !excused.contains(cluster));
    templates.sort_by_key(|part| (!part.has_failed, part.outlook.state));
    Application {
        policy: policy_title(&policy.reference()),
        outlook: outlook(snapshot, policy, &templates),
        clusters,
        templates,
        unseen: snapshot.unseen.clone(),
    }
}

/// The same, with only the deleted templates whose copies have yet to go. It is Ready once there is none.
pub fn removals(snapshot: &Snapshot, policy: &Policy) -> Application {
    let mut application = application(snapshot, policy);
    application.templates.retain(|part| is_going(snapshot, &part.template.key()));
    application.clusters.clear();
    application.outlook = match &application.templates[..] {
        [] => Outlook::new(State::Ready, Reason::Ready, "no deleted template has a copy left"),
        going => {
            let message = format!("{} deleted templates still have copies", going.len());
            Outlook::new(going[0].outlook.state, Reason::Removing, message)
        }
    };
    application
}

fn outlook(snapshot: &Snapshot, policy: &Policy, parts: &[Part]) -> Outlook {
    let stored = Outlook::of(&policy.status.common, policy.generation());
    let left_out = left_out(&snapshot.index, policy);
    let ready = parts.iter().filter(|part| part.outlook.is_ready()).count();
    let counted = format!("{ready} of {} templates are Ready", parts.len());
    if let Some(refusal) = left_out.verdict() {
        Outlook::new(State::Unscheduled, refusal.reason, refusal.message)
    } else if !snapshot.failed.is_empty() {
        let message = format!("the hub fails to list {}", some_of(&snapshot.failed, ", "));
        Outlook::new(State::Progressing, Reason::TemplateUnreadable, message)
    } else if let Some(worst) = parts.first().filter(|part| !part.outlook.is_ready()) {
        Outlook::new(worst.outlook.state, Reason::TemplatesNotReady, counted)
    } else if !stored.is_ready() || parts.is_empty() && left_out.finds_bookkeeping {
        stored
    } else if parts.is_empty() {
        Outlook::not_observed()
    } else if left_out.remarks.is_empty() {
        Outlook::new(State::Ready, Reason::Ready, counted)
    } else {
        let message = format!("{counted}; {}", some_of(&left_out.remarks, "; "));
        Outlook::new(State::Ready, Reason::Ready, message)
    }
}

/// All that must be Ready, or gone.
pub fn parts(snapshot: &Snapshot, policy: &Policy) -> BTreeSet<ObjectKey> {
    let index = &snapshot.index;
    let name = policy.reference();
    let mut parts = BTreeSet::new();
    for (key, template) in index.templates().selected_by(policy) {
        if template.deleting || !is_governed_by(snapshot, key, policy) {
            continue;
        }
        parts.insert(key.clone());
        if policy.spec.rules.propagate_deps {
            let named = template.dependencies.iter().map(|other| other.key(&key.namespace));
            parts.extend(named.filter(|other| {
                index.templates().versions(other).any(|dependency| dependency.can_be_sent())
            }));
        }
    }

    // The bindings know of what is deleted, no longer selected, or of a kind that was not read.
    let is_own = |binding: &&Binding| binding.spec.last_policy() == Some(&name);
    let own: BTreeSet<_> = snapshot.bindings().filter(is_own).map(Binding::reference).collect();
    for binding in snapshot.bindings() {
        let key = binding.key();
        let is_dependency = binding.spec.required_by.iter().any(|user| own.contains(&user.binding));
        let is_part = if is_going(snapshot, &key) {
            (is_dependency || is_own(&binding)) && !is_only_a_record(binding)
        } else {
            // A template that went past its finalizer is no longer the policy's concern.
            let may_exist =
                index.templates().versions(&key).next().is_some() || !snapshot.unseen.is_empty();
            may_exist && (is_dependency || binding.spec.towline.policy.as_ref() == Some(&name))
        };
        if is_part {
            parts.insert(key);
        }
    }
    parts
}

fn is_governed_by(snapshot: &Snapshot, key: &ObjectKey, policy: &Policy) -> bool {
    let situation = snapshot.situation(key);
    // A policy that the user may not read cannot take part in the contest, so its claim stands.
    let bound = situation.stored_spec().and_then(|spec| spec.towline.policy.as_ref());
    let is_held_by_unseen = !snapshot.unseen.is_empty()
        && bound.is_some_and(|holder| snapshot.index.policies().get(holder).is_none());
    !is_held_by_unseen
        && governing(&situation).is_some_and(|(winner, _)| winner.reference() == policy.reference())
}

/// Whether its template is being deleted, or was and its copies are still going.
pub(crate) fn is_going(snapshot: &Snapshot, key: &ObjectKey) -> bool {
    snapshot.index.templates().versions(key).any(|template| template.deleting)
        || snapshot.binding(key).is_some_and(|binding| binding.spec.is_deleted())
}

/// After `--cascade=orphan`, a binding may stay only to remember where the pods were left.
fn is_only_a_record(binding: &Binding) -> bool {
    binding.spec.towline.orphaned && binding.is_observed() && copies(binding).is_empty()
}
