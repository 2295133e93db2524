//! Random histories of a policy with stages, judged by what the members really have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::release::ReleaseState;

use super::hub::*;
use super::releasing::stage;
use crate::model::ClusterCopy;
use crate::testing::seeded;

#[derive(Debug, Clone, Copy)]
enum Step {
    Edit { is_broken: bool, has_extra: bool },
    Approve,
    Act(usize),
    Run,
    Seconds,
    Deadline,
    Silence(usize, bool),
    LoseBinding(usize),
    LoseWork(usize, usize),
    Restart,
    Retry,
    Undo,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => any::<(bool, bool)>().prop_map(|(is_broken, has_extra)| Step::Edit { is_broken, has_extra }),
        3 => Just(Step::Approve),
        4 => (0..3usize).prop_map(Step::Act),
        3 => Just(Step::Run),
        4 => Just(Step::Seconds),
        2 => Just(Step::Deadline),
        2 => (0..3usize, any::<bool>()).prop_map(|(cluster, silent)| Step::Silence(cluster, silent)),
        1 => (0..3usize).prop_map(Step::LoseBinding),
        1 => (0..3usize, 0..3usize).prop_map(|(object, cluster)| Step::LoseWork(object, cluster)),
        1 => Just(Step::Restart),
        1 => Just(Step::Retry),
        1 => Just(Step::Undo),
    ]
}

/// A workload, its dependency, and an object that comes and goes.
fn objects() -> [Value; 3] {
    [web(), config("conf"), service()]
}

/// `a` is the canary. The others need an approval, and go one at a time.
struct History {
    hub: Hub,
    /// By version, from 1: whether it is broken, and whether it has the extra object.
    edits: Vec<(bool, bool)>,
    /// The versions that were approved, and those of the releases that have succeeded.
    approved: BTreeSet<u64>,
    good: BTreeSet<u64>,
    /// The versions with which each member has been healthy.
    ran: BTreeSet<(&'static str, u64)>,
    /// The version that each cluster was last sent.
    sent: BTreeMap<&'static str, u64>,
    /// By release.
    versions: BTreeMap<u32, u64>,
}

impl History {
    fn new(max_silent: u32) -> Self {
        let stages = json!([stage("canary", &["a"]), {"name": "others", "approval": true}]);
        let rollout = json!({"maxUnavailable": 1, "onFailure": "RollBack", "historyLimit": 2, "stages": stages});
        let mut hub = Hub::new(&[]);
        let policy = json!({"propagateDeps": true, "towline": {"rollout": rollout, "maxSilent": max_silent}});
        hub.govern("own", &[web(), service()], policy);
        let (approved, good, ran, sent, versions) = Default::default();
        Self { hub, edits: Vec::new(), approved, good, ran, sent, versions }
    }

    fn take(&mut self, step: Step) -> Result<(), TestCaseError> {
        let hub = &mut self.hub;
        match step {
            Step::Edit { is_broken, has_extra } => self.edit(is_broken, has_extra),
            Step::Approve => {
                if hub.approve().is_some() {
                    self.approved.insert(self.versions[&hub.latest().spec.number]);
                }
            }
            Step::Act(cluster) => self.act(FLEET[cluster]),
            Step::Run => {
                for cluster in [0, 1, 2].repeat(2) {
                    self.take(Step::Act(cluster))?;
                }
            }
            Step::Seconds => hub.pass(11),
            Step::Deadline => {
                hub.pass(600);
                hub.mark_overdue();
            }
            Step::Silence(cluster, silent) => hub.set_silent(FLEET[cluster], silent),
            // A deletion that no release has yet is recorded nowhere else, and the copies would rightly stay.
            Step::LoseBinding(object) if object == 2 && hub.latest().status.outdated => {}
            Step::LoseBinding(object) => hub.lose_binding(&key(&objects()[object])),
            // So would an object whose order to leave is lost.
            Step::LoseWork(2, _) => {}
            Step::LoseWork(object, cluster) => {
                hub.lose_work(&key(&objects()[object]), FLEET[cluster])
            }
            Step::Restart => hub.restart(),
            Step::Retry => hub.edit_release(|spec| spec.retry = true),
            Step::Undo => hub.edit_release(|spec| spec.undo_to = spec.last_good),
        }
        self.hub.settle();
        self.check()
    }

    fn edit(&mut self, is_broken: bool, has_extra: bool) {
        let had_extra = self.edits.last().is_some_and(|(_, has_extra)| *has_extra);
        self.edits.push((is_broken, has_extra));
        for mut object in objects().into_iter().take(2 + usize::from(has_extra)) {
            object["spec"]["version"] = self.edits.len().into();
            object["spec"]["broken"] = is_broken.into();
            self.hub.apply(&object);
        }
        if had_extra && !has_extra {
            self.hub.edit_template(&key(&service()), |template| template.deleting = true);
        }
    }

    fn act(&mut self, cluster: &'static str) {
        self.hub.act(cluster);
        let version = self.sent.get(cluster).filter(|version| self.runs(cluster, **version));
        self.ran.extend(
            version
                .filter(|version| !self.edits[**version as usize - 1].0)
                .map(|version| (cluster, *version)),
        );
    }

    /// Whether the member has exactly the objects of this version.
    fn runs(&self, cluster: &str, version: u64) -> bool {
        let has = &self.hub.members[cluster].objects;
        has.len() == 2 + usize::from(self.edits[version as usize - 1].1)
            && has.values().all(|object| object["spec"]["version"] == version)
    }

    fn check(&mut self) -> Result<(), TestCaseError> {
        let Some(latest) = self.hub.releases().pop() else { return Ok(()) };
        let version = *self.versions.entry(latest.spec.number).or_insert(self.edits.len() as u64);
        for cluster in FLEET {
            let works = self.hub.works_on(cluster);
            let kept =
                works.iter().filter(|work| !work.spec.is_removal() && !work.key().is_namespace());
            let version_of =
                |work: &Arc<ClusterCopy>| work.spec.manifest.to_value()["spec"]["version"].as_u64();
            let (extra, others): (Vec<_>, Vec<_>) =
                kept.partition(|work| work.key().kind == "Service");
            let mut sent: BTreeSet<_> = others.into_iter().filter_map(version_of).collect();
            // A deletion is not carried out once its template is back.
            let is_back =
                |sent: &u64| self.edits[*sent as usize..].iter().any(|(_, has_extra)| *has_extra);
            if !sent.iter().any(|sent| !self.edits[*sent as usize - 1].1 && is_back(sent)) {
                sent.extend(extra.into_iter().filter_map(version_of));
            }
            prop_assert!(sent.len() <= 1, "{cluster} has parts of {sent:?}");
            let Some(sent) = sent.first().copied() else { continue };
            if self.sent.insert(cluster, sent) == Some(sent) || self.good.contains(&sent) {
                continue;
            }
            prop_assert!(!self.hub.is_silent(cluster), "{cluster} was started in silence");
            if cluster != "a" {
                prop_assert!(
                    self.approved.contains(&sent),
                    "{cluster} got {sent} without an approval"
                );
                prop_assert!(
                    self.ran.contains(&("a", sent)),
                    "{cluster} got {sent} before the canary ran it"
                );
                let other = if cluster == "b" { "c" } else { "b" };
                let is_busy =
                    self.sent.get(other) == Some(&sent) && !self.ran.contains(&(other, sent));
                prop_assert!(!is_busy, "{cluster} got {sent} past the budget");
            }
        }
        if latest.status.succeeded_at.is_some() && self.good.insert(version) {
            let without = FLEET.iter().filter(|cluster| !self.ran.contains(&(**cluster, version)));
            let without: Vec<_> = without.collect();
            prop_assert!(
                without.len() <= 1 && without.iter().all(|cluster| self.hub.is_silent(cluster)),
                "{version} succeeded without {without:?}"
            );
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), TestCaseError> {
        let rounds = [Step::Seconds, Step::Run, Step::Approve, Step::Run];
        rounds.into_iter().try_for_each(|step| self.take(step))
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: seeded().cases / 8, ..seeded() })]

    #[test]
    fn no_gate_is_skipped_a_rollback_is_exact_and_a_good_release_finishes(
        max_silent in 0..2u32,
        steps in prop::collection::vec(step(), 0..40),
    ) {
        let mut history = History::new(max_silent);
        history.take(Step::Edit { is_broken: false, has_extra: true })?;
        history.finish()?;
        for step in steps.into_iter().chain([0, 1, 2].map(|cluster| Step::Silence(cluster, false))) {
            history.take(step)?;
        }
        history.take(Step::Run)?;
        let latest = history.hub.latest();
        if let Some(earlier) = latest.status.rolled_back_to {
            let version = history.versions[&earlier];
            prop_assert!(history.good.contains(&version));
            prop_assert!(FLEET.iter().all(|cluster| history.runs(cluster, version)), "not all are back at {version}");
        }

        history.take(Step::Edit { is_broken: false, has_extra: false })?;
        history.finish()?;
        let last = history.edits.len() as u64;
        prop_assert_eq!(history.hub.latest().status.state, ReleaseState::Succeeded, "{:?}", history.hub.latest().status);
        prop_assert!(FLEET.iter().all(|cluster| history.runs(cluster, last)));
    }
}
