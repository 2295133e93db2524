//! The simulated hub's controller of releases, and what a user does to them.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::object::NamespacedName;
use towline_api::release::{Approval, Release, ReleaseSpec, StageState};
use towline_api::status::Time;

use super::hub::{FLEET, Hub, key};
use crate::model::{ClusterCopy, why_not_ready};
use crate::release::{Draft, ReleasePlan, plan};
use crate::status::work::{WorkFacts, work_status};
use crate::testing::object;

pub(super) fn stage(name: &str, clusters: &[&str]) -> Value {
    json!({"name": name, "clusters": {"clusterNames": clusters}})
}

fn own() -> NamespacedName {
    NamespacedName { namespace: "shop".into(), name: "own".into() }
}

impl Hub {
    /// Plans each policy's releases once, and says whether that wrote anything.
    pub(super) fn plan_releases(&mut self) -> bool {
        let mut wrote = false;
        for (namespace, name) in [("shop", "own"), ("shop", "other"), ("", "add-on")] {
            let name = NamespacedName { namespace: namespace.into(), name: name.into() };
            if let Some(situation) = self.stored.policy_situation(&name, self.clock.clone()) {
                wrote |= self.store_releases(name, plan(&situation));
            }
        }
        wrote
    }

    fn store_releases(&mut self, policy: NamespacedName, plan: ReleasePlan) -> bool {
        let wrote = !plan.statuses.is_empty() || !plan.expired.is_empty();
        for (release, status) in plan.statuses {
            self.stored.set_release(Arc::new(Release { status, ..Release::clone(&release) }));
        }
        for (approval, status) in plan.approval_statuses {
            self.stored.set_approval(Arc::new(Approval { status, ..Approval::clone(&approval) }));
        }
        for release in plan.expired {
            self.stored.remove_release(&release);
        }
        for manifest in plan.manifests {
            self.stored.set_manifest(manifest);
        }
        self.stored.set_release_obstacle(&policy, plan.obstacle);
        let earlier = self.drafts.remove(&policy);
        let Some(Draft { name, spec, digest, quiet_period }) = plan.draft else { return wrote };
        let same = earlier.filter(|(earlier, _)| *earlier == digest);
        let since = same.map_or(self.clock.uptime, |(_, since)| since);
        if self.clock.uptime - since < quiet_period {
            self.drafts.insert(policy, (digest, since));
            return wrote;
        }
        let mut release: Release = object(&name.namespace, &name.name, json!(spec));
        release.metadata.creation_timestamp = Some(Time(self.clock.now));
        self.stored.set_release(release.into());
        true
    }

    /// Runs, lets the edits so far become a release, and runs again.
    pub(super) fn release(&mut self) {
        self.run();
        self.pass(11);
        self.run();
    }

    /// Lets the progress deadline pass for every copy that is not Ready, and runs.
    pub(super) fn miss_deadline(&mut self) {
        self.pass(self.clock.progress_deadline.as_secs());
        self.mark_overdue();
        self.run();
    }

    pub(super) fn mark_overdue(&mut self) {
        for work in FLEET.map(|cluster| self.works_on(cluster)).concat() {
            let cluster_not_ready = why_not_ready(self.stored.fleet(), work.cluster());
            let facts = WorkFacts { overdue: true, cluster_not_ready, ..WorkFacts::default() };
            let status = work_status(&work, facts, self.clock.now);
            self.stored.set_work(ClusterCopy { status, ..ClusterCopy::clone(&work) }.into());
        }
    }

    /// Loses all that is not stored, and deletes the manifests that nothing refers to.
    pub(super) fn restart(&mut self) {
        self.drafts.clear();
        self.clock.awake_for = Default::default();
        for id in self.stored.unused_manifests(self.stored.manifest_ids()) {
            let manifest = self.stored.manifest(&id).unwrap().clone();
            self.stored.remove_manifest(&manifest);
        }
    }

    pub(super) fn releases(&self) -> Vec<Arc<Release>> {
        self.stored.releases_of(&own()).into_iter().flat_map(|all| all.iter()).cloned().collect()
    }

    pub(super) fn latest(&self) -> Arc<Release> {
        self.releases().pop().unwrap()
    }

    /// The latest release's number and the reason of its Ready condition, such as `2 Soaking`.
    pub(super) fn state(&self) -> String {
        let latest = self.latest();
        format!(
            "{} {}",
            latest.spec.number,
            latest.status.common.condition("Ready").unwrap().reason
        )
    }

    pub(super) fn edit_release(&mut self, edit: impl FnOnce(&mut ReleaseSpec)) {
        let mut release = Release::clone(&self.latest());
        edit(&mut release.spec);
        release.metadata.generation = Some(release.generation() + 1);
        self.stored.set_release(release.into());
    }

    /// Approves the stage that waits, if one does.
    pub(super) fn approve(&mut self) -> Option<Arc<Approval>> {
        let latest = self.latest();
        let mut stages = latest.status.stages.iter();
        let stage = &stages.find(|stage| stage.state == StageState::WaitingForApproval)?.name;
        let spec = json!({"release": latest.name(), "releaseID": latest.spec.id, "stage": stage, "approver": "lead"});
        let approval: Arc<Approval> =
            Arc::new(object("shop", &format!("{}-{stage}", latest.name()), spec));
        self.stored.set_approval(approval.clone());
        Some(approval)
    }

    /// Each member's `spec.version` of the object, such as `21-`.
    pub(super) fn versions(&self, object: &Value) -> String {
        let key = key(object);
        let of = |cluster: &str| match self.members[cluster].objects.get(&key) {
            Some(object) => object["spec"]["version"].to_string(),
            None => "-".into(),
        };
        FLEET.map(of).concat()
    }
}
