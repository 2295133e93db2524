//! The hub's own planning, run on a snapshot, with agents that do all that they are told.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use towline_api::binding::Binding;
use towline_api::cluster::{ApiEnablement, ApiResource};
use towline_api::keys::FINALIZER;
use towline_api::object::{Object, ObjectKey};
use towline_api::work::{CopyState, ManifestStatus, Report, Work};

use crate::fleet::trouble;
use crate::names::{binding_name, execution_namespace, work_name};
use crate::placement::{WorkChange, plan};
use crate::view::snapshot::Snapshot;
use crate::work_status::{Context, News, Told, work_status};

/// How often a change may pass between a workload, its dependencies and its Namespace.
const MAX_PASSES: usize = 16;

pub(super) struct Rehearsal {
    pub(super) snapshot: Snapshot,
    /// Every object that was planned.
    pub(super) touched: BTreeSet<ObjectKey>,
    /// The copies that were left running, unmanaged, by object and cluster.
    pub(super) released: BTreeSet<(ObjectKey, String)>,
}

fn written<Spec: Clone, Status: Clone + Default>(
    stored: Option<&Arc<Object<Spec, Status>>>,
    namespace: &str,
    name: String,
    spec: Spec,
) -> Object<Spec, Status> {
    let (mut metadata, status) =
        stored.map(|stored| (stored.metadata.clone(), stored.status.clone())).unwrap_or_default();
    metadata.namespace = Some(namespace.into());
    metadata.name.get_or_insert(name);
    *metadata.generation.get_or_insert_default() += 1;
    Object { metadata, spec, status }
}

impl Rehearsal {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, touched: BTreeSet::new(), released: BTreeSet::new() }
    }

    /// Plans these objects, and whatever that bears on, until there is nothing more to write.
    pub(super) fn place(&mut self, mut due: BTreeSet<ObjectKey>) {
        for _ in 0..MAX_PASSES {
            for key in std::mem::take(&mut due) {
                if self.store_plan(&key) {
                    due.extend(self.kin(&key));
                }
                self.touched.insert(key);
            }
        }
    }

    /// Lets the agents answer, and the hub go on, until both are done. A rollout takes a turn for each cluster.
    pub(super) fn play_out(&mut self) {
        for _ in 0..2 * self.snapshot.fleet.len() + MAX_PASSES {
            let mut due = BTreeSet::new();
            for key in self.touched.clone() {
                if self.answer(&key) {
                    due.extend(self.kin(&key));
                    due.extend(self.serve(&key));
                }
            }
            if due.is_empty() {
                return;
            }
            self.place(due);
        }
    }

    /// The object, and those whose plan depends on its Works.
    fn kin(&self, key: &ObjectKey) -> BTreeSet<ObjectKey> {
        let mut kin = BTreeSet::from([key.clone()]);
        kin.extend((!key.namespace.is_empty()).then(|| ObjectKey::of_namespace(&key.namespace)));
        kin.extend(self.snapshot.dependencies_of(key).cloned());
        // One whose template was not read would seem to be missing.
        let is_read = |other: &ObjectKey| self.snapshot.templates.contains_key(other);
        let others = self.snapshot.users_of(key).cloned().chain(self.snapshot.kin_of(key));
        kin.extend(others.filter(is_read));
        kin
    }

    /// Has the clusters that hold this CRD serve its kind. Returns the objects of that kind.
    fn serve(&mut self, key: &ObjectKey) -> Vec<ObjectKey> {
        let is_applied = |work: &&Arc<Work>| {
            !work.only_compares()
                && work.current_report().is_some_and(|report| report.state.is_carried_out())
        };
        let works: Vec<_> = self
            .snapshot
            .works_of(key)
            .filter(|_| key.is_crd())
            .filter(is_applied)
            .cloned()
            .collect();
        let mut due = Vec::new();
        for work in works {
            let (crd, text) = (work.spec.manifest().to_value(), |value: &Value| {
                value.as_str().unwrap_or_default().to_owned()
            });
            let (group, kind) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
            let served = crd["spec"]["versions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|version| version["served"] == true)
                .map(|version| ApiEnablement {
                    group_version: format!("{group}/{}", text(&version["name"])),
                    resources: vec![ApiResource { name: String::new(), kind: kind.clone() }],
                });
            let member = Arc::make_mut(&mut self.snapshot.fleet).get_mut(work.cluster());
            if let Some(apis) =
                member.and_then(|member| Arc::make_mut(&mut member.traits).apis.as_mut())
            {
                Arc::make_mut(apis).extend(served);
            }
            if due.is_empty() {
                due.extend(
                    self.snapshot.templates.keys().filter(|other| other.is(&group, &kind)).cloned(),
                );
            }
        }
        due
    }

    fn store_plan(&mut self, key: &ObjectKey) -> bool {
        let (situation, snapshot) = (self.snapshot.situation(key), &mut self.snapshot);
        let plan = plan(&situation);
        if plan.is_settled(&situation) {
            return false;
        }
        if plan.changes_binding(&situation) {
            snapshot.remove_binding(key);
            if let Some(spec) = plan.binding {
                let binding: Binding = written(
                    situation.binding.as_ref(),
                    &key.namespace,
                    binding_name(key, |_| false),
                    spec,
                );
                snapshot.add_binding(binding);
            }
        }
        for (cluster, change) in plan.works {
            match change {
                WorkChange::Write(spec) => {
                    snapshot.add_work(written(
                        situation.works.get(&cluster),
                        &execution_namespace(&cluster),
                        work_name(key, |_| false),
                        *spec,
                    ));
                }
                WorkChange::Delete => snapshot.remove_work(key, &cluster),
            }
        }
        if let Some(marks) = plan.marks {
            for template in snapshot.templates.get_mut(key).into_iter().flatten().map(Arc::make_mut)
            {
                template.claim.clone_from(&marks.claim);
                template.finalizers = Vec::from_iter(marks.finalizer.then(|| FINALIZER.into()));
            }
        }
        true
    }

    /// A copy that was reported on stays as it is, healthy or not. Says whether any agent had news.
    fn answer(&mut self, key: &ObjectKey) -> bool {
        let snapshot = &mut self.snapshot;
        let is_due = |work: &&Arc<Work>| {
            (work.current_report().is_none() || work.is_removed())
                && trouble(&snapshot.fleet, work.cluster()).is_none()
        };
        let due: Vec<_> = snapshot.works_of(key).filter(is_due).cloned().collect();
        for work in &due {
            let state = match (work.spec.towline.remove, work.spec.suspend_dispatching) {
                // Its dependencies learn of this before the Work goes.
                (true, _) if work.is_removed() => {
                    if work.spec.preserve_resources_on_deletion || work.only_compares() {
                        self.released.insert((key.clone(), work.cluster().into()));
                    }
                    snapshot.remove_work(key, work.cluster());
                    continue;
                }
                (true, _) => CopyState::Removed,
                (false, true) => CopyState::Suspended,
                (false, false) => CopyState::Healthy,
            };
            let report = Report {
                work_uid: work.uid().into(),
                generation: work.generation(),
                digest: String::new(),
                state,
                message: String::new(),
            };
            let running = json!({"active": 1, "readyReplicas": work.spec.towline.replicas});
            let seen = ManifestStatus { status: Some(running), ..ManifestStatus::default() };
            let news = News::Told(Box::new(Told { report, seen, repair: None }));
            // So long ago that any minReadySeconds has passed.
            let status = work_status(
                work,
                Context { news: Some(&news), ..Context::default() },
                Timestamp::UNIX_EPOCH,
            );
            snapshot.add_work(Work { status, ..(**work).clone() });
        }
        !due.is_empty()
    }
}
