//! What each cluster gets of one object, by the release that it is assigned.
//!
//! Nothing here starts a cluster: `release` does, for all objects at once.

use towline_api::binding::BindingSpec;
use towline_api::cluster::Effect;
use towline_api::content::Content;
use towline_api::drift::TakeOver;
use towline_api::release::Release;

use super::earlier::Earlier;
use super::reasons::{not_reached, not_released};
use crate::application::needs::{Need, Needs};
use crate::model::{
    Assignment, ClusterCopy, CopySpec, ReleaseWait, Releases, Role, Situation, Template, Wait,
    content_mark, deleted_in, facts, interpreter, released,
};
use crate::render::copies::{Desired, contents_only, retain_claims};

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
        let place = self.deciding_place(cluster, releases)?;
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

    /// For a shared dependency, a rollback decides. Otherwise it changes only once the policies agree.
    fn deciding_place(&self, cluster: &'a str, releases: &[&'a Releases]) -> Option<Place<'a>> {
        let places: Vec<_> =
            releases.iter().map(|releases| self.place(cluster, releases)).collect();
        let first = *places.first()?;
        let mark = |place: &Place| place.content.map(content_mark);
        if places.iter().skip(1).all(|place| mark(place) == mark(&first)) {
            return Some(first);
        }
        let mut with_content = places.iter().filter(|place| place.content.is_some()).copied();
        let Some(copy) = first.copy else {
            return with_content
                .min_by_key(|place| place.content.is_some_and(|it| self.is_current(it)));
        };
        let returned = with_content.clone().find(|place| place.assignment.returned);
        let as_it_is = with_content.find(|place| mark(place).as_ref() == Some(&copy.spec.content));
        returned.or(as_it_is).or(Some(Place {
            content: None,
            assignment: Assignment::default(),
            ..first
        }))
    }

    /// What a copy that is leaving the cluster must go back to, while it waits for its replacement.
    pub(super) fn returning(
        &mut self,
        cluster: &'a str,
        releases: &[&'a Releases],
    ) -> Option<CopySpec> {
        let place =
            self.deciding_place(cluster, releases).filter(|place| place.assignment.returned)?;
        let (content, copy) = (place.content?, place.copy?);
        let mark = content_mark(content);
        if copy.spec.content == mark || self.stays_as_it_is(place, content) {
            return None;
        }
        let spec = self.earlier.leaving_copy(content, copy)?;
        // One that would have to be made anew might as well wait to be removed.
        (spec.recreated == copy.spec.recreated).then_some(CopySpec { content: mark, ..spec })
    }

    fn place(&self, cluster: &'a str, releases: &'a Releases) -> Place<'a> {
        let assignment = releases.assignment(cluster);
        let release = releases.release_on(cluster);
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
        if replicas != content.replicas {
            self.retain_claims_as_now(&mut spec);
        }
        // A deletion that only released the object has left it there, with none of Towline's marks.
        let deleted =
            place.releases.latest().and_then(|latest| deleted_in(latest, &self.situation.key));
        if place.assignment.returned && deleted.is_some_and(|deleted| deleted.deletion.preserve) {
            spec.apply_strategy.when_to_take_over.get_or_insert(TakeOver::IfNoDiff);
        }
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

    /// A lower count passes the gates at once, so the retention that came with it must too.
    fn retain_claims_as_now(&self, spec: &mut CopySpec) {
        let kind = interpreter(&self.situation.key);
        if kind.facts().has_claims_per_replica
            && !kind.scaling_down_deletes_claims(&self.template.manifest.to_value())
        {
            retain_claims(spec);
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
            // Comparing changes nothing. The copy goes on comparing until a release reaches it.
            (Desired::Spec(spec), _) if spec.apply_strategy.only_compares() => Desired::Spec(spec),
            (Desired::Spec(mut spec), Some(copy))
                if situation.stands_in_for.is_none()
                    && !copy.only_compares()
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
        let key = &self.situation.key;
        let is_deleted = self.situation.stands_in_for.is_some();
        let latest = place.releases.latest().filter(|latest| match released(latest, key) {
            Some(object) => self.is_current(&object.content),
            None => is_deleted && deleted_in(latest, key).is_some(),
        });
        let change = if is_deleted { "the template's deletion" } else { "the change" };
        let (reason, message) = match latest {
            Some(latest) => not_reached(latest, place.assignment, change, &key.namespace),
            None => not_released(place.releases, change, &key.namespace),
        };
        Wait::Release(ReleaseWait { reason, message, has_its_release })
    }
}
