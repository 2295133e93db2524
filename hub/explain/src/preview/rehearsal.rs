//! The hub's own planning, run on a snapshot, with agents that do all that they are told.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use towline_api::binding::Binding;
use towline_api::cluster::{ApiEnablement, ApiResource};
use towline_api::keys::FINALIZER;
use towline_api::object::{NamespacedName, ObjectKey, ObjectMeta};
use towline_api::work::{CopyState, ManifestStatus, Report};
use towline_plan::index::Index;
use towline_plan::model::{ClusterCopy, Plan, Situation, WorkChange, why_not_ready};
use towline_plan::placement::plan;
use towline_plan::status::work::{AgentReport, ReportUpdate, WorkFacts, work_status};

use crate::snapshot::Snapshot;

/// How often a change may pass between a workload, its dependencies and its Namespace.
const MAX_PASSES: usize = 16;

#[derive(Clone)]
pub(super) struct Rehearsal {
    pub(super) snapshot: Snapshot,
    /// Every object that was planned.
    pub(super) touched: BTreeSet<ObjectKey>,
    /// The copies that were left running, unmanaged, by object and cluster.
    pub(super) released: BTreeSet<(ObjectKey, String)>,
}

impl Rehearsal {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, touched: BTreeSet::new(), released: BTreeSet::new() }
    }

    /// Plans these objects, and whatever that bears on, until there is nothing more to write.
    pub(super) fn place(&mut self, mut due: BTreeSet<ObjectKey>) {
        for _ in 0..MAX_PASSES {
            for key in std::mem::take(&mut due) {
                let situation = self.snapshot.situation(&key);
                let plan = plan(&situation);
                self.snapshot.index.note_plan(&situation, &plan);
                if !plan.is_settled(&situation) {
                    // A dependency that this plan drops is related only until it is stored.
                    due.extend(self.related(&key));
                    store_plan(&mut self.snapshot.index, &situation, plan);
                    due.extend(self.related(&key));
                }
                self.touched.insert(key);
            }
        }
    }

    /// Lets the agents answer, and the hub go on, until both are done. A rollout takes a turn for each cluster.
    pub(super) fn play_out(&mut self) {
        for _ in 0..2 * self.snapshot.index.fleet().len() + MAX_PASSES {
            let mut due = BTreeSet::new();
            for key in self.touched.clone() {
                let related = self.related(&key);
                if self.answer(&key) {
                    due.extend(related);
                    due.extend(self.serve_kind(&key));
                }
            }
            if due.is_empty() {
                return;
            }
            self.place(due);
        }
    }

    /// The object, and those whose plan depends on its copies.
    fn related(&self, key: &ObjectKey) -> BTreeSet<ObjectKey> {
        let index = &self.snapshot.index;
        let mut related = index.works().dependencies_of(key);
        related.insert(key.clone());
        related.extend(index.waiting_for(key));
        if !key.namespace.is_empty() {
            related.insert(ObjectKey::of_namespace(&key.namespace));
        }
        // One whose template was not read would seem to be missing.
        let is_read = |other: &ObjectKey| index.templates().versions(other).next().is_some();
        let others =
            index.works().users_of(key).into_iter().chain(index.applications().counterparts(key));
        related.extend(others.chain(index.peers_of(key)).filter(is_read));
        related
    }

    /// If this is a CRD, has the clusters that hold it serve its kind. Returns the objects of that kind.
    fn serve_kind(&mut self, key: &ObjectKey) -> BTreeSet<ObjectKey> {
        let mut due = BTreeSet::new();
        if !key.is_crd() {
            return due;
        }
        let index = &mut self.snapshot.index;
        let mut fleet = index.fleet().clone();
        for copy in index.works().of(key) {
            if copy.only_compares() || !copy.state().is_some_and(CopyState::is_carried_out) {
                continue;
            }
            let crd = copy.spec.manifest.to_value();
            let group = crd["spec"]["group"].as_str().unwrap_or_default();
            let kind = crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
            let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
            let enablement = |version: &Value| ApiEnablement {
                group_version: format!("{group}/{}", version["name"].as_str().unwrap_or_default()),
                resources: vec![ApiResource { name: String::new(), kind: kind.into() }],
            };
            if let Some(member) = Arc::make_mut(&mut fleet).get_mut(copy.cluster())
                && let Some(apis) = &mut Arc::make_mut(&mut member.traits).apis
            {
                Arc::make_mut(apis)
                    .extend(versions.filter(|version| version["served"] == true).map(enablement));
            }
            if due.is_empty() {
                let keys = index.templates().iter().map(|template| template.key());
                due.extend(keys.filter(|other| other.is(group, kind)).cloned());
            }
        }
        index.set_fleet(fleet);
        due
    }

    /// A copy that was reported on stays as it is, healthy or not. Says whether any agent had news.
    fn answer(&mut self, key: &ObjectKey) -> bool {
        let index = &mut self.snapshot.index;
        let is_due = |copy: &Arc<ClusterCopy>| {
            (copy.current_report().is_none() || copy.is_removed())
                && why_not_ready(index.fleet(), copy.cluster()).is_none()
        };
        let due: Vec<_> = index.works().by_cluster(key).into_values().filter(is_due).collect();
        for copy in &due {
            // A removal is stored first, so that its dependencies learn of it before the Work goes.
            if !copy.is_removed() {
                index.set_work(answered(copy).into());
                continue;
            }
            if !copy.spec.deletes() {
                self.released.insert((key.clone(), copy.cluster().into()));
            }
            index.remove_work(copy);
        }
        !due.is_empty()
    }
}

/// Stores the plan as the hub and its API server would.
fn store_plan(index: &mut Index, situation: &Situation, plan: Plan) {
    let key = &situation.key;
    let stored = situation.binding.as_deref();
    for manifest in &plan.manifests {
        index.set_manifest(manifest.clone());
    }
    if plan.changes_binding(situation) {
        if let Some(spec) = plan.binding {
            let name = index.bindings().free_name(key);
            let metadata = next_generation(stored.map(|binding| &binding.metadata), name);
            let status = stored.map(|binding| binding.status.clone()).unwrap_or_default();
            index.set_binding(Binding { metadata, spec, status }.into());
        } else if let Some(binding) = stored {
            index.remove_binding(binding);
        }
    }
    for (cluster, change) in plan.works {
        let stored = situation.copy(&cluster);
        if let WorkChange::Write(spec) = change {
            let name = index.works().free_name(&cluster, key);
            let metadata =
                next_generation(stored.map(|copy| copy.metadata.whole()).as_ref(), name).into();
            let status = stored.map(|copy| copy.status.clone()).unwrap_or_default();
            index.set_work(
                ClusterCopy { metadata, spec: spec.into(), status, stored_as: None }.into(),
            );
        } else if let Some(copy) = stored {
            index.remove_work(copy);
        }
    }
    let Some(update) = plan.metadata else { return };
    for version in &situation.versions {
        let mut template = (**version).clone();
        template.claim.clone_from(&update.claim);
        if update.adds_seal_key() {
            template.seal_key = Some("rehearsal".into());
        }
        template.finalizers = Vec::from_iter(update.finalizer.then(|| FINALIZER.into()));
        index.set_template(template.into());
    }
}

fn next_generation(stored: Option<&ObjectMeta>, name: NamespacedName) -> ObjectMeta {
    let mut metadata = stored.cloned().unwrap_or_default();
    metadata.namespace.get_or_insert(name.namespace);
    metadata.name.get_or_insert(name.name);
    *metadata.generation.get_or_insert_default() += 1;
    metadata
}

/// The copy once its agent has done as it says.
fn answered(copy: &ClusterCopy) -> ClusterCopy {
    let state = if copy.spec.is_removal() {
        CopyState::Removed
    } else if copy.spec.suspended {
        CopyState::Suspended
    } else {
        CopyState::Healthy
    };
    let report = Report {
        work_uid: copy.uid().into(),
        generation: copy.generation(),
        digest: String::new(),
        state,
        message: String::new(),
    };
    let running = json!({"active": 1, "readyReplicas": copy.spec.replicas});
    let observed = ManifestStatus { status: Some(running.into()), ..ManifestStatus::default() };
    let update = ReportUpdate::Reported(Box::new(AgentReport { report, observed, repair: None }));
    let facts = WorkFacts { update: Some(&update), ..WorkFacts::default() };
    // The report is so old that any minReadySeconds has passed.
    ClusterCopy { status: work_status(copy, facts, Timestamp::UNIX_EPOCH), ..copy.clone() }
}
