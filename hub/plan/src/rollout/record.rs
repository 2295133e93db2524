//! What a binding remembers of a rollout without stages: the last good revision, and which clusters have
//! another. It is stored before the Works, so a Work that is lost is made again as it was.

use std::collections::BTreeMap;

use towline_api::content::{Content, Given, History};

use crate::model::{RolloutWait, Situation, facts};
use crate::render::copies::{Desired, DesiredCopies};

/// How far the current revision has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Outcome {
    #[default]
    Unproven,
    /// Some cluster is available with it.
    RunsSomewhere,
    /// So is every cluster that can take it.
    Finished,
}

pub(super) struct Record<'a> {
    current: &'a Content,
    last_good: Option<&'a Content>,
    /// The clusters that have something else than the last good revision.
    given: BTreeMap<&'a str, &'a Content>,
}

impl<'a> Record<'a> {
    pub(super) fn new(stored: Option<&'a History>, current: &'a Content) -> Self {
        let mut given = BTreeMap::new();
        for group in stored.into_iter().flat_map(|history| &history.given) {
            given.extend(group.clusters.iter().map(|name| (name.as_str(), &group.content)));
        }
        Self { current, last_good: stored.and_then(|history| history.last_good.as_ref()), given }
    }

    fn content_on(&self, cluster: &str) -> Option<&'a Content> {
        self.given.get(cluster).copied().or(self.last_good)
    }

    /// Whether a cluster that has no copy must wait for its turn. `is_under_way` if some other has an
    /// older revision.
    pub(super) fn needs_a_turn(&self, cluster: &str, is_under_way: bool) -> bool {
        match self.content_on(cluster) {
            Some(content) => content != self.current,
            None => is_under_way || !self.given.is_empty(),
        }
    }

    /// Whether the cluster has the current revision, and that is not known to be good.
    pub(super) fn was_given_the_change(&self, cluster: &str) -> bool {
        self.given.get(cluster) == Some(&self.current)
    }

    pub(super) fn has_an_earlier_revision(&self, cluster: &str) -> bool {
        self.content_on(cluster).is_some_and(|content| content != self.current)
    }

    /// What a waiting cluster gets meanwhile, if it has no copy. An earlier Job is not run for that.
    pub(super) fn content_without_copy(
        &self,
        situation: &Situation,
        cluster: &str,
    ) -> Option<&'a Content> {
        let is_due = situation.copy(cluster).is_none() && !facts(&situation.key).runs_to_completion;
        self.content_on(cluster).filter(|_| is_due)
    }

    /// Notes the clusters that get the current revision now, and whether that is the good one from now on.
    pub(super) fn advance(
        &mut self,
        situation: &'a Situation,
        desired: &DesiredCopies,
        held_back: &BTreeMap<String, RolloutWait>,
        outcome: Outcome,
    ) {
        let mut given = BTreeMap::new();
        for cluster in situation.fleet.keys().map(String::as_str) {
            let content = match desired.get(cluster) {
                Some(Desired::Spec(_)) if !held_back.contains_key(cluster) => Some(self.current),
                None if situation.kept_copy(cluster).is_none() => None,
                _ => self.content_on(cluster),
            };
            given.extend(content.map(|content| (cluster, content)));
        }
        if self.last_good.is_none() && held_back.is_empty() {
            // A first placement has nothing to go back to, and nothing to remember.
            given.clear();
            self.last_good = (outcome != Outcome::Unproven).then_some(self.current);
        } else if outcome == Outcome::Finished {
            self.last_good = Some(self.current);
        }
        given.retain(|_, content| Some(*content) != self.last_good);
        self.given = given;
    }

    pub(super) fn stored(&self) -> (Option<Content>, Vec<Given>) {
        let mut groups = Vec::<Given>::new();
        for (cluster, content) in &self.given {
            match groups.iter_mut().find(|group| group.content == **content) {
                Some(group) => group.clusters.push((*cluster).into()),
                None => {
                    let clusters = vec![(*cluster).into()];
                    groups.push(Given { content: (*content).clone(), clusters });
                }
            }
        }
        (self.last_good.cloned(), groups)
    }
}
