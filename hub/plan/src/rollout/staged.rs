//! What each cluster gets of one object, by the release that it is assigned.
//!
//! Nothing here starts a cluster: `release` does, for all objects at once.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::cluster::Effect;
use towline_api::content::Content;
use towline_api::drift::TakeOver;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::release::{Release, ReleaseState, StageState};

use super::earlier::Earlier;
use crate::application::needs::{Need, Needs};
use crate::model::{
    Assignment, ClusterCopy, Reason, ReleaseWait, Releases, Role, Situation, Template, Wait,
    content_mark, deleted_in, facts, released,
};
use crate::render::copies::{Desired, contents_only};

pub(super) enum Gate<'a> {
    /// Several policies' workloads may share a dependency.
    Releases(Vec<&'a Releases>),
    /// Its policy had stages and is gone, so nothing says what the cluster may have.
    Closed,
}

/// `None` if no stages stand between the object and the cluster.
pub(super) fn gate<'a>(
    situation: &'a Situation,
    binding: &BindingSpec,
    cluster: &str,
    need: Option<&Need>,
) -> Option<Gate<'a>> {
    let dependents = need.map_or(&[][..], |need| &need.dependents);
    let is_target = || binding.clusters.iter().any(|target| target.name == cluster);
    // A policy that is held back from taking over has not lifted the former one's stages.
    let is_closed = |spec: &BindingSpec| {
        spec.is_staged() && (spec.towline.policy.is_none() || spec.towline.handover.is_some())
    };
    if let Some(policy) = &binding.towline.policy
        && (binding.has_own_rules() || dependents.is_empty() || is_target())
    {
        let own = situation.releases.get(policy).map(|releases| Gate::Releases(vec![releases]));
        return own.or(is_closed(binding).then_some(Gate::Closed));
    }

    let mut policies = BTreeSet::new();
    for dependent in dependents {
        match dependent.binding.as_ref().map(|binding| &binding.spec) {
            _ if dependent.is_helm_hook => {}
            Some(spec) if is_closed(spec) => return Some(Gate::Closed),
            Some(spec) => policies.extend(&spec.towline.policy),
            // Its binding was lost.
            None => policies.extend(listing(situation, dependent.copy.key())),
        }
    }
    if dependents.is_empty() && binding.towline.policy.is_none() {
        if is_target() && is_closed(binding) {
            return Some(Gate::Closed);
        }
        policies.extend(listing(situation, &situation.key));
    }
    let all = policies.into_iter().filter_map(|policy| situation.releases.get(policy));
    let all: Vec<&Releases> = all.map(|releases| &**releases).collect();
    (!all.is_empty()).then_some(Gate::Releases(all))
}

/// The policies that have the object in a release which is in use.
fn listing<'a>(situation: &'a Situation, key: &ObjectKey) -> Vec<&'a NamespacedName> {
    let lists = |releases: &Releases| releases.in_use().any(|one| released(one, key).is_some());
    situation
        .releases
        .iter()
        .filter(|(_, releases)| lists(releases))
        .map(|(name, _)| name)
        .collect()
}

pub(super) struct Staged<'a> {
    pub(super) situation: &'a Situation,
    pub(super) template: &'a Template,
    pub(super) binding: &'a BindingSpec,
    pub(super) needs: &'a Needs<'a>,
    pub(super) current: &'a Content,
    pub(super) earlier: Earlier<'a>,
}

/// One cluster, and the release that it is assigned.
#[derive(Clone, Copy)]
struct Place<'a> {
    cluster: &'a str,
    releases: &'a Releases,
    assignment: Assignment,
    release: Option<&'a Release>,
    /// The object in that release.
    content: Option<&'a Content>,
    copy: Option<&'a ClusterCopy>,
}

impl<'a> Staged<'a> {
    /// `current` is the current revision for the cluster, or `None` if its copy is leaving, which is also
    /// what `None` returns.
    pub(super) fn desired(
        &mut self,
        cluster: &'a str,
        releases: &[&'a Releases],
        current: Option<Desired>,
    ) -> Option<Desired> {
        // A shared dependency is current only once it is so in each policy's release.
        let places = releases.iter().map(|releases| self.place(cluster, releases));
        let place = places.min_by_key(|place| match place.content {
            Some(content) => 2 * usize::from(self.is_current(content)),
            None => 1 + 2 * usize::from(place.copy.is_none()),
        })?;
        let key = &self.situation.key;
        // A template of that name may have been created since, and have data on this cluster.
        let deleted = place.release.and_then(|release| deleted_in(release, key));
        if let Some(deleted) = deleted.filter(|_| self.situation.stands_in_for.is_some()) {
            return Some(Desired::Deleted(deleted.deletion.clone(), self.wait(place, true)));
        }
        let Some(current) = current else {
            return self.keeps_claim(place).then_some(Desired::AsItIs);
        };
        Some(match (place.content, current) {
            (_, Desired::AsItIs) => Desired::AsItIs,
            (Some(content), Desired::Spec(mut spec)) if self.is_current(content) => {
                spec.content = content_mark(content);
                Desired::Spec(spec)
            }
            (Some(content), current) if self.is_current(content) => current,
            (Some(content), current) => self.of_earlier_release(place, content, current),
            (None, current) => self.outside_release(place, current),
        })
    }

    /// Whether the cluster's release goes without the object, so that nothing there may wait for it.
    pub(super) fn is_left_out(&self, cluster: &str, desired: &Desired) -> bool {
        match desired {
            Desired::Deleted(..) | Desired::RolledBack(_) => true,
            Desired::Waiting(_) => self.situation.kept_copy(cluster).is_none(),
            Desired::Spec(_) | Desired::Earlier(..) | Desired::AsItIs => false,
        }
    }

    fn place(&self, cluster: &'a str, releases: &'a Releases) -> Place<'a> {
        let assignment = releases.assignment(cluster);
        let release = assignment.release.and_then(|number| releases.get(number)).map(|one| &**one);
        let object = release.and_then(|release| released(release, &self.situation.key));
        let copy = self.situation.kept_copy(cluster);
        let copy = copy.filter(|copy| copy.spec.role != Role::HandWritten);
        Place {
            cluster,
            releases,
            assignment,
            release,
            content: object.map(|one| &one.content),
            copy,
        }
    }

    fn is_current(&self, content: &Content) -> bool {
        self.situation.stands_in_for.is_none() && content.is_same_but_for_count(self.current)
    }

    fn of_earlier_release(&mut self, place: Place, content: &Content, current: Desired) -> Desired {
        if self.stays_as_it_is(place, content) {
            return Desired::Waiting(self.wait(place, place.copy.is_some()));
        }
        // Replica counts pass the gates at once.
        let replicas = content.replicas.map(|then| self.template.replicas.unwrap_or(then));
        let mut spec = match self.earlier.copy(content, replicas, place.cluster) {
            Ok(spec) => spec,
            Err(wait) => return wait.map_or(Desired::AsItIs, Desired::Waiting),
        };
        spec.content = content_mark(content);
        match current {
            // The change is for other clusters.
            Desired::Spec(mut current)
                if self.situation.stands_in_for.is_none()
                    && (&current.manifest, &current.recreated)
                        == (&spec.manifest, &spec.recreated) =>
            {
                current.content = spec.content;
                Desired::Spec(current)
            }
            Desired::Waiting(wait @ Wait::OverrideFailed(_)) => Desired::Earlier(spec, wait),
            _ => Desired::Earlier(spec, self.wait(place, true)),
        }
    }

    /// Whether making the copy from this earlier content could do harm.
    fn stays_as_it_is(&self, place: Place, content: &Content) -> bool {
        let key = &self.situation.key;
        let kind = facts(key);
        let Assignment { returned, started, .. } = place.assignment;
        let Some(copy) = place.copy else {
            let latest = place.releases.latest().and_then(|latest| released(latest, key));
            let was_changed = latest.is_none_or(|latest| latest.content != *content);
            return returned && kind.runs_to_completion && was_changed;
        };
        let has_it = copy.spec.content == content_mark(content);
        if kind.runs_to_completion && has_it {
            return true;
        }
        // A copy with no mark was last sent by another policy, and may be newer than any release.
        copy.spec.content.is_empty() && !returned && started.is_none()
            || returned && !has_it && (kind.runs_to_completion || kind.is_storage)
    }

    /// For a cluster whose release lacks the object, or that has no release.
    fn outside_release(&self, place: Place, current: Desired) -> Desired {
        let situation = self.situation;
        if place.copy.is_none_or(|copy| copy.spec.role == Role::NamespaceOfContents)
            && let Some(namespace) = contents_only(situation, self.template, place.cluster)
        {
            return match namespace {
                Desired::Spec(spec) => Desired::Earlier(spec, self.wait(place, false)),
                other => other,
            };
        }
        if self.is_rolled_back(place) {
            return Desired::RolledBack(self.wait(place, false));
        }
        match (current, place.copy) {
            (Desired::Spec(mut spec), Some(copy))
                if situation.stands_in_for.is_none()
                    && (&spec.manifest, &spec.recreated)
                        == (&copy.spec.manifest, &copy.spec.recreated) =>
            {
                spec.content = content_mark(self.current);
                Desired::Spec(spec)
            }
            (failed @ Desired::Waiting(Wait::OverrideFailed(_)), _) => failed,
            _ => Desired::Waiting(self.wait(place, false)),
        }
    }

    /// Whether a release that was rolled back brought the object here, and it may be removed for that.
    fn is_rolled_back(&self, place: Place) -> bool {
        let key = &self.situation.key;
        let Some(copy) = self.situation.copy(place.cluster) else { return false };
        let newest = place.releases.iter().rev().find_map(|release| released(release, key));
        let added_in = newest.and_then(|object| object.added_in);
        let kind = facts(key);
        let may_have_been_there =
            copy.spec.apply_strategy.when_to_take_over.is_some_and(|when| when != TakeOver::Never);
        let has_ended = copy.observed().is_some_and(|observed| observed.ended);
        let must_stay = kind.is_storage || key.is_namespace() || key.is_crd() || has_ended;
        place.assignment.returned
            && added_in > place.assignment.release
            && copy.spec.role != Role::HandWritten
            && (copy.spec.is_removal() || !must_stay && !may_have_been_there)
            && !self.needs.get(place.cluster).is_some_and(Need::is_dependency)
    }

    /// A claim that only a rolled-back workload named stays managed, so that a retry finds it.
    fn keeps_claim(&self, place: Place) -> bool {
        let situation = self.situation;
        let Assignment { returned, started, .. } = place.assignment;
        let latest = place.releases.latest().and_then(|latest| released(latest, &situation.key));
        let is_drained = situation.fleet.get(place.cluster).is_none_or(|member| {
            member.traits.taints.iter().any(|taint| taint.effect == Effect::NoExecute)
        });
        facts(&situation.key).is_storage
            && !self.binding.has_own_rules()
            && (returned || started.is_some())
            && place.copy.is_some()
            && latest.is_some()
            && !is_drained
    }

    fn wait(&self, place: Place, has_its_release: bool) -> Wait {
        let (reason, message) = self.why_not_current(place);
        Wait::Release(ReleaseWait { reason, message, has_its_release })
    }

    fn why_not_current(&self, place: Place) -> (Reason, String) {
        let Self { situation, .. } = self;
        let key = &situation.key;
        let is_deleted = situation.stands_in_for.is_some();
        let change = if is_deleted { "the template's deletion" } else { "the change" };
        let has_change = |latest: &&Arc<Release>| match released(latest, key) {
            Some(object) => self.is_current(&object.content),
            None => is_deleted && deleted_in(latest, key).is_some(),
        };
        let Some(latest) = place.releases.latest().filter(has_change) else {
            let message = match &place.releases.write_error {
                Some(error) => format!("the hub cannot store the next release: {error}"),
                None => format!("{change} waits for the policy's next release"),
            };
            return (Reason::WaitingForRelease, message);
        };
        let (number, status) = (latest.spec.number, &latest.status);
        if let Some(earlier) = status.rolled_back_to {
            let why = if status.failure.is_empty() { "it was undone" } else { &status.failure };
            let message = format!("release {number} was rolled back to release {earlier}: {why}");
            return (Reason::RolledBack, message);
        }
        if place.assignment.release == Some(number) {
            return (Reason::WaitingForRelease, format!("release {number} removes it"));
        }
        let stage = status.stages.iter().find(|stage| stage.name == status.stage);
        let (reason, state) = match (status.state, stage.map(|stage| stage.state)) {
            (ReleaseState::Halted, _) => (Reason::ReleaseHalted, "is halted"),
            _ if latest.spec.paused => (Reason::ReleasePaused, "is paused"),
            (ReleaseState::Succeeded, _) | (_, None) => {
                let message = format!("{change} is in release {number}, which has yet to reach it");
                return (Reason::WaitingForRelease, message);
            }
            (_, Some(StageState::WaitingForApproval)) => {
                (Reason::WaitingForApproval, "waits for approval")
            }
            (_, Some(StageState::WaitingForWindow)) => {
                (Reason::WaitingForWindow, "waits for a window")
            }
            _ => (Reason::WaitingForRelease, "is"),
        };
        (
            reason,
            format!("{change} is in release {number}, which {state} at stage {}", status.stage),
        )
    }
}
