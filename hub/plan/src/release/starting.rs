//! Which clusters of a stage are given the release now: by their window, and within the budget.

use std::time::Duration;

use jiff::Timestamp;
use towline_api::policy::Stage;

use super::standing::Standing;
use super::walk::{Group, Walk};
use crate::model::{Assignment, Original, allowed_unavailable, whole_seconds};
use crate::render::overrides::apply_overrides;
use crate::schedule_window::{WindowState, window_state};

/// Why the clusters that are in touch and were not started must wait.
#[derive(Default)]
pub(super) struct Unstarted {
    /// For the budget, for a pause to end, or for a newer release.
    pub(super) queued: usize,
    /// For a window, with when the first opens.
    pub(super) closed: Option<(Timestamp, String)>,
    /// For something that a user must mend.
    pub(super) blocked: Vec<String>,
}

impl Walk<'_> {
    /// Whether the stage's window is open for the cluster. If not, `waiting` is told why.
    fn is_window_open(&mut self, stage: &Stage, cluster: &str, waiting: &mut Unstarted) -> bool {
        let (Some(window), Some(member)) = (&stage.window, self.situation.fleet.get(cluster))
        else {
            return true;
        };
        match window_state(window, &member.traits.labels, self.situation.clock.now) {
            Ok(WindowState::Open { .. }) => return true,
            Ok(WindowState::Closed { opens }) => {
                self.wake_at(opens);
                if waiting.closed.as_ref().is_none_or(|(first, _)| opens < *first) {
                    waiting.closed = Some((opens, cluster.into()));
                }
            }
            Err(why) => waiting.blocked.push(format!("{cluster}: {why}")),
        }
        false
    }

    /// Why the cluster would get only part of the release.
    fn why_incomplete(&self, cluster: &str, standing: &Standing) -> Option<String> {
        let traits = &self.situation.fleet.get(cluster)?.traits;
        let stored = |id| self.situation.manifests.get(id).map(|manifest| &manifest.original);
        standing.unsent.iter().find_map(|object| {
            let (key, content) = (object.object.key(), &object.content);
            let overrides = content.overrides.iter().map(|id| match stored(id) {
                Some(Original::Override(policy)) => Some(policy.clone()),
                _ => None,
            });
            let (Some(Original::Template(template)), Some(overrides)) =
                (stored(&content.template), overrides.collect::<Option<Vec<_>>>())
            else {
                return Some(format!("{key}: its stored manifest is missing"));
            };
            if overrides.is_empty() {
                return None;
            }
            let (template, mut object) = (template.to_template(), template.manifest.to_value());
            let outcome =
                apply_overrides(&overrides, &template, cluster, traits, &mut object, |_, _, _| {});
            outcome.err().map(|failure| format!("{key}: {failure}"))
        })
    }

    /// Starts as many clusters as the budget has room for, beside `unavailable` others.
    pub(super) fn start(&mut self, group: &Group, unavailable: usize) -> Unstarted {
        let Group { stage, clusters } = group;
        let most = stage.max_unavailable.as_ref().unwrap_or(&self.rollout.max_unavailable);
        let mut turns = allowed_unavailable(most, clusters.len()).saturating_sub(unavailable);
        let mut waiting = Unstarted::default();
        for (cluster, standing) in clusters {
            if self.has_release(cluster)
                || !self.can_be_started(cluster)
                || !self.is_window_open(stage, cluster, &mut waiting)
            {
                continue;
            }
            if turns == 0 || self.release.spec.paused || self.release.status.outdated {
                waiting.queued += 1;
            } else if let Some(why) = self.why_incomplete(cluster, standing) {
                waiting.blocked.push(format!("{cluster}: {why}"));
            } else {
                turns -= 1;
                let started = Some(whole_seconds(self.situation.clock.now).0);
                let release = Some(self.release.spec.number);
                self.assigned
                    .listed
                    .insert((*cluster).into(), Assignment { started, ..Assignment::to(release) });
                // It may have nothing to change, so that no Work will tell of it.
                self.wake_after = Some(Duration::ZERO);
            }
        }
        waiting
    }

    /// A suspended cluster is passed over, like one that is excused, and catches up later.
    fn can_be_started(&self, cluster: &str) -> bool {
        self.situation.is_in_touch(cluster)
            && !self.policy.spec.rules.suspension.covers(cluster)
            && !self.only_compares()
    }

    /// Comparing proves nothing, and a cluster that had passed so would apply the release with no gate.
    pub(super) fn only_compares(&self) -> bool {
        self.policy.spec.towline.rules.apply_strategy.only_compares()
    }

    /// Gives the last good release to the clusters that were away for it, while the latest cannot reach them.
    pub(super) fn catch_up_with_last_good(&mut self, groups: &[Group]) {
        let others = self.assigned.others;
        for Group { stage, clusters } in groups.iter().filter(|_| !self.release.spec.paused) {
            for (cluster, _) in clusters {
                // What a cluster with no release has may be newer.
                let has = self.assigned.of(cluster);
                if (has.release.is_some() || has.is_empty)
                    && has.release < others
                    && others != Some(self.release.spec.number)
                    && self.can_be_started(cluster)
                    && self.is_window_open(stage, cluster, &mut Unstarted::default())
                {
                    self.assigned.listed.remove(*cluster);
                }
            }
        }
    }

    /// Starts the clusters that a release which has succeeded went without.
    pub(super) fn catch_up(&mut self, groups: &[Group]) {
        for group in groups {
            let unavailable = self.troubles(group).under_way.len();
            self.start(group, unavailable);
        }
    }
}
