//! Taking a release through its stages, one after another.

use towline_api::release::{StageState, StageStatus};

use super::starting::Unstarted;
use super::walk::{Group, Troubles, Walk};
use crate::model::{Reason, Verdict, some_of, whole_seconds};

impl Walk<'_> {
    /// Takes the release as far as it can go now. Returns the stage that it is at, and what it waits for
    /// there, or `None` once it has passed them all.
    pub(super) fn through_stages(
        &mut self,
        groups: &[Group],
        statuses: &mut [StageStatus],
    ) -> Option<(String, Verdict)> {
        let allowed_silent = self.allowed_silent(groups);
        let mut earlier = Troubles::default();
        for (group, status) in groups.iter().zip(statuses) {
            let waits = match status.finished_at {
                Some(_) => {
                    let own = self.troubles(group);
                    self.start(
                        group,
                        own.under_way.len() + own.ailing.len() + earlier.ailing.len(),
                    );
                    None
                }
                None => self.run_stage(group, status, &earlier, allowed_silent),
            };
            if let Some((state, reason, message)) = waits {
                (status.state, status.message) = (state, message.clone());
                let name = &group.stage.name;
                return Some((
                    name.clone(),
                    Verdict::no(reason, format!("stage {name}: {message}")),
                ));
            }
            status.state = StageState::Passed;
            status.finished_at.get_or_insert(whole_seconds(self.situation.clock.now));
            earlier.add(self.troubles(group));
        }
        // Only the clusters that came late to their stage can be left.
        let late = earlier.under_way.first()?;
        Some((
            groups.last()?.stage.name.clone(),
            Verdict::no(Reason::Releasing, format!("waiting for {late}")),
        ))
    }

    /// What the stage waits for. `None` if it has passed.
    fn run_stage(
        &mut self,
        group: &Group,
        status: &mut StageStatus,
        earlier: &Troubles,
        allowed_silent: usize,
    ) -> Option<(StageState, Reason, String)> {
        let releasing = |message| Some((StageState::Progressing, Reason::Releasing, message));
        if group.stage.approval && status.approved_by.is_empty() {
            let message = "it waits for `towline rollout approve`".into();
            return Some((StageState::WaitingForApproval, Reason::WaitingForApproval, message));
        }
        let was_soaking = status.healthy_since.take();
        if !earlier.ailing.is_empty() {
            return releasing(format!(
                "an earlier stage is not healthy; {}",
                some_of(&earlier.ailing, "; ")
            ));
        }
        if earlier.silent.len() > allowed_silent {
            return releasing(too_silent(&earlier.silent, allowed_silent));
        }
        let before = self.troubles(group);
        let waiting = self.start(group, before.under_way.len() + before.ailing.len());
        let own = self.troubles(group);
        if group.clusters.iter().any(|(cluster, _)| self.has_release(cluster)) {
            status.started_at.get_or_insert(whole_seconds(self.situation.clock.now));
        }

        let unready = [&own.ailing[..], &own.under_way].concat();
        if !unready.is_empty() {
            return releasing(format!("waiting for {}", some_of(&unready, "; ")));
        }
        // A cluster that joins or returns during the soak is late, and does not hold the stage.
        if was_soaking.is_none()
            && let Some(waits) = self.why_unstarted(&waiting)
        {
            return Some(waits);
        }
        if let Some(why) = self.unplaced {
            return releasing(why.into());
        }
        let silent = [&earlier.silent[..], &own.silent].concat();
        if silent.len() > allowed_silent {
            return releasing(too_silent(&silent, allowed_silent));
        }
        let is_proof = |(cluster, _): &&(&str, _)| {
            self.has_passed(cluster) && self.situation.is_in_touch(cluster)
        };
        let Some(latest) =
            group.clusters.iter().filter(is_proof).map(|(_, one)| one.healthy_since).max()
        else {
            let message = match (group.clusters.is_empty(), &status.started_at) {
                (true, None) => return None,
                (true, Some(_)) => {
                    "its clusters left before it had passed; give it another, or remove it"
                }
                (false, _) => {
                    "none of its clusters can take the release: each is out of touch or suspended"
                }
            };
            return releasing(message.into());
        };

        let since = was_soaking.map_or(self.situation.clock.now, |since| since.0.max(latest));
        status.healthy_since = Some(whole_seconds(since));
        let soak = group.stage.soak.as_deref().unwrap_or("0s");
        if !self.has_lasted(whole_seconds(since).0, soak.parse().unwrap_or_default()) {
            let message = format!(
                "it is healthy, and must stay so for {soak} from {}",
                whole_seconds(since).0
            );
            return Some((StageState::Soaking, Reason::Soaking, message));
        }
        let late = earlier.under_way.first()?;
        releasing(format!("waiting for {late}"))
    }

    fn why_unstarted(&self, waiting: &Unstarted) -> Option<(StageState, Reason, String)> {
        if !waiting.blocked.is_empty() {
            let message = format!("it cannot start {}", some_of(&waiting.blocked, "; "));
            Some((StageState::Progressing, Reason::ReleaseBlocked, message))
        } else if waiting.queued > 0 && self.release.spec.paused {
            Some((StageState::Progressing, Reason::ReleasePaused, "the release is paused".into()))
        } else if waiting.queued > 0 {
            let message = "the templates have changed, and a newer release follows".into();
            Some((StageState::Progressing, Reason::Superseded, message))
        } else {
            let (opens, cluster) = waiting.closed.as_ref()?;
            let message = format!("its next window opens at {opens}, for {cluster}");
            Some((StageState::WaitingForWindow, Reason::WaitingForWindow, message))
        }
    }
}

fn too_silent(silent: &[String], allowed: usize) -> String {
    format!("out of touch: {}; maxSilent excuses {allowed}", some_of(silent, ", "))
}
