//! Each case gives an order, what is remembered and what the member has, and expects the steps.

mod annotating;
mod applying;
mod autoscaling;
mod recreating;
mod removing;
mod scaling;
mod taking_over;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tokio::time::Instant;
use towline_kube::api::{ApiError, Served};
use towline_kube::queue::Next;
use towline_proto::ManifestId;
use towline_proto::v1::{Ending, Order, Report, Strategy, TakeOver};

use super::orphan::Orphan;
use super::*;
use crate::desired::Task;
use crate::drift::content;
use crate::object::LiveObject;
use crate::options::Options;
use crate::reconcile::testing::*;
use crate::watch::Autoscaler;

struct Case {
    task: Task,
    options: Options,
    observed: Observed,
    /// What a read of the member gives.
    member: Option<Value>,
    /// The one that targets the object on the member.
    autoscaler: Option<Autoscaler>,
    /// The steps so far.
    steps: Vec<&'static str>,
    /// The step at which it stopped.
    last: Option<Step>,
}

impl Case {
    /// A confirmed order, for an object that is not on the member and never was.
    fn new(intent: Intent, manifest: &Value) -> Self {
        let order = Arc::new(order(intent, manifest));
        Self {
            task: Task { id: id_of(manifest), order, confirmed: true, ..Task::default() },
            options: options(&[]),
            observed: Observed::default(),
            member: None,
            autoscaler: None,
            steps: Vec::new(),
            last: None,
        }
    }

    /// The agent has applied this manifest, and the member has the result.
    fn after(mut self, manifest: &Value) -> Self {
        let object = applied(manifest);
        let stored = &mut self.task.state.stored;
        stored.uid = "ours".into();
        stored.set_applied(&ManifestId::of(manifest.to_string().as_bytes()));
        stored.set_baseline(content(&object));
        self.task.tried = true;
        self.member_has(Some(object))
    }

    fn member_has(mut self, object: Option<Value>) -> Self {
        self.member = object;
        self
    }

    fn edited(mut self, patch: Value) -> Self {
        self.member = self.member.map(|object| with(object, patch));
        self
    }

    fn ordered(self, edit: impl FnOnce(&mut Order)) -> Self {
        self.and(|case| edit(Arc::make_mut(&mut case.task.order)))
    }

    fn and(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    /// Answers reads and dry runs, and stops at the first step that is neither. Returns the steps
    /// after the look-up, with the outcome of a report or the text of a failure last.
    fn run(&mut self) -> String {
        let id = self.task.id.clone();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&id.group, "v1", &id.kind));
        let served = Served { resource, namespaced: !id.namespace.is_empty(), listable: true };
        let live = self.member.as_ref().map(|object| LiveObject::new(&id, object));
        let now = Now { instant: Instant::now(), seconds: 1 };
        self.steps.clear();
        let mut state = self.task.state.clone();
        let end = loop {
            let input = Input::new(&self.task, &self.options, &self.observed, now);
            let step = match decide(&input, &mut state) {
                Ok(step) => step,
                Err(failure) => break format!("{failure:?}"),
            };
            let observed = &mut self.observed;
            let name = match &step {
                Step::LookUp => {
                    observed.kind = Seen::Present(served.clone());
                    observed.live = live.clone().filter(|live| live.labelled);
                    continue;
                }
                Step::FindAutoscaler => {
                    observed.autoscaler = self.autoscaler.into();
                    continue;
                }
                Step::Read => {
                    observed.record_read(&id, self.member.clone()).unwrap();
                    "read"
                }
                Step::DryRun(Overwrite { body, onto, .. }) => {
                    observed.dry_run = Some(Ok(with(onto.clone(), body.clone())));
                    "dry run"
                }
                Step::DryRunPatch(patch) => {
                    let patched = with(self.member.clone().unwrap(), patch.clone());
                    observed.dry_run_patch = Some(Ok(patched));
                    "dry patch"
                }
                Step::SupersedeStored => {
                    observed.store_write = Some(Ok(()));
                    "unstore"
                }
                Step::FindTarget => {
                    let found = self.member.clone().zip(live.clone());
                    let served = served.clone();
                    observed.target = found
                        .map(|(object, live)| RemovalTarget {
                            served,
                            object,
                            is_whole: true,
                            live,
                        })
                        .into();
                    "find"
                }
                _ => {
                    let end = describe(&step);
                    self.last = Some(step);
                    break end;
                }
            };
            self.steps.push(name);
        };
        self.task.state = state;
        [&self.steps[..], &[&end]].concat().join(", ")
    }

    fn verdict(&self) -> &Verdict {
        let Some(Step::Finish(verdict)) = &self.last else { panic!("the pass has not finished") };
        verdict
    }

    fn report(&self) -> &Report {
        &self.verdict().report
    }
}

fn describe(step: &Step) -> String {
    match step {
        Step::Write { write, repairs } => {
            let write = match write {
                Write::Create(_) => "create".into(),
                Write::Apply { uid, .. } => format!("apply onto {uid}"),
                Write::Overwrite(_) => "overwrite".into(),
            };
            write + if repairs.is_some() { " as a repair" } else { "" }
        }
        Step::FindAccount(name) => format!("find account {name}"),
        Step::SaveState => "save".into(),
        Step::Restore(_) => "restore".into(),
        Step::HandOver(_) => "hand over".into(),
        Step::DryRunCreate(_) => "dry create".into(),
        Step::Unshare(_) => "unshare".into(),
        Step::Annotate { through_status: false, .. } => "annotate".into(),
        Step::Annotate { through_status: true, .. } => "annotate through status".into(),
        Step::FindClaim(_) => "find claim".into(),
        Step::FindVolume(_) => "find volume".into(),
        Step::FindRunningPods(_) => "find running pods".into(),
        Step::FindOldPod => "find old pod".into(),
        Step::FindUnmanagedWorkloads => "find workloads".into(),
        Step::FindPods(_) => "find pods".into(),
        Step::Release { resource_version, annotate, .. } => {
            format!(
                "release version {resource_version}{}",
                if *annotate { " with a note" } else { "" }
            )
        }
        Step::Delete { uid, cascade, .. } => format!("delete {uid} {cascade:?}"),
        Step::Finish(verdict) => {
            let report = &verdict.report;
            let flags = [
                (report.drift.is_some(), " drift"),
                (report.diff.is_some(), " diff"),
                (report.ended, " ended"),
                (report.left, " left"),
            ];
            let flags: String = flags.iter().filter(|(is, _)| *is).map(|(_, name)| *name).collect();
            format!("{:?}{flags}", report.outcome())
        }
        _ => unreachable!("`run` answers the other steps"),
    }
}

#[track_caller]
fn check(cases: impl IntoIterator<Item = (Case, &'static str)>) {
    for (row, (mut case, expected)) in cases.into_iter().enumerate() {
        let steps = case.run();
        let is_failure = steps.contains('(') && steps.starts_with(expected);
        assert!(steps == expected || is_failure, "row {row}: {steps}\nexpected: {expected}");
    }
}

fn refused(code: u16, message: &str) -> ApiError {
    ApiError::Refused(kube::core::Status::failure(message, "").with_code(code).boxed())
}

fn apply(manifest: &Value) -> Case {
    Case::new(Intent::Apply, manifest)
}

/// An order to apply what has been applied.
fn settled(manifest: &Value) -> Case {
    apply(manifest).after(manifest)
}

fn drifted(intent: Intent) -> Case {
    Case::new(intent, &config("a")).after(&config("a")).edited(json!({"data": {"key": "edited"}}))
}

fn cluster_wide(api_version: &str, kind: &str, fields: Value) -> Value {
    with(manifest(api_version, kind, fields), json!({"metadata": {"namespace": null}}))
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["a.io/f"]}})
}

fn root_ca() -> Value {
    with(config("a"), json!({"metadata": {"name": "kube-root-ca.crt"}}))
}

fn unconfirmed(case: &mut Case) {
    case.task.confirmed = false;
}
