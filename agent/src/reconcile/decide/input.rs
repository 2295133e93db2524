//! What a decision is made from.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;
use tokio::time::Instant;
use towline_kinds::{Function, KindRules};
use towline_kube::api::{ApiError, Served};
use towline_proto::v1::{ObjectId, Order, PolicyName};

use super::step::Failure;
use crate::desired::Task;
use crate::drift::{content, differing_fields, take_live_values};
use crate::object::{
    LiveObject, interpreter, is_judged_by_script, kind_rules, pull_secrets, read_manifest,
};
use crate::options::Options;
use crate::ownership::{add_marks, policy_annotations};
use crate::watch::Autoscaler;

pub(crate) struct Input<'a> {
    pub(super) id: &'a ObjectId,
    pub(super) order: &'a Order,
    pub(super) task: &'a Task,
    pub(super) options: &'a Options,
    pub(super) observed: &'a Observed,
    pub(super) now: Now,
    /// The object's count is an autoscaler's, and so is among the ignored paths.
    pub(super) is_autoscaled: bool,
    ignored: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub(crate) instant: Instant,
    /// Since 1970, for reports.
    pub(crate) seconds: i64,
}

/// What one pass has learned so far.
#[derive(Default)]
pub(crate) struct Observed {
    /// The hub has sent another order since the pass began.
    pub(crate) is_superseded: bool,

    pub(crate) kind: Seen<Served>,
    /// Why the kind's watch would miss changes to the object.
    pub(crate) watch_failure: Option<String>,
    /// The object as last seen: in the cache, by a read, or in the answer to a write.
    pub(crate) live: Option<LiveObject>,
    /// The whole of `live`.
    pub(crate) object: Seen<Value>,
    pub(crate) account: Seen<()>,
    pub(crate) autoscaler: Seen<Autoscaler>,
    pub(crate) dry_run: Option<Result<Value, ApiError>>,
    pub(crate) dry_run_patch: Option<Result<Value, ApiError>>,
    pub(crate) dry_run_create: Option<Result<(), ApiError>>,
    /// The latest write that failed.
    pub(crate) refusal: Option<Refusal>,
    /// The answer to `Step::Restore`.
    pub(crate) restored: Option<Value>,
    /// `live` is the answer to a write that needs no other after it.
    pub(crate) is_written: bool,
    /// `Step::Annotate` was sent, with whatever result.
    pub(crate) has_annotated: bool,

    /// The answer to `Step::SupersedeStored`.
    pub(crate) store_write: Option<Result<(), ApiError>>,
    /// Whether `Step::SaveState` succeeded.
    pub(crate) saved: Option<bool>,

    pub(crate) target: Seen<RemovalTarget>,
    pub(crate) claim: Seen<Dependent>,
    pub(crate) volume: Seen<Dependent>,
    pub(crate) pods: Option<Vec<Dependent>>,
    pub(crate) running_pods: Option<Vec<Dependent>>,
    pub(crate) unmanaged_workloads: Option<Vec<UnmanagedWorkload>>,
    pub(crate) old_pod: Seen<OldPod>,
    pub(crate) is_released: bool,
    /// The finalizers of the object, if it is still there after `Step::Delete`.
    pub(crate) after_delete: Seen<Vec<String>>,
}

#[derive(Default)]
pub(crate) enum Seen<T> {
    /// The pass has not looked yet.
    #[default]
    Unknown,
    Absent,
    Present(T),
}

impl<T> From<Option<T>> for Seen<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Absent, Self::Present)
    }
}

/// The error that a kind of write met.
pub(crate) enum Refusal {
    Create(ApiError),
    Apply(ApiError),
    Overwrite(ApiError),
}

/// An object that is to be deleted or released.
pub(crate) struct RemovalTarget {
    pub(crate) served: Served,
    pub(crate) object: Value,
    /// False if it is nested too deeply, so that `object` has little more than its metadata.
    pub(crate) is_whole: bool,
    pub(crate) live: LiveObject,
}

/// A workload of the agent's that is on the member, and for which the hub has no Work.
pub(crate) struct UnmanagedWorkload {
    pub(crate) id: ObjectId,
    /// The one that its annotations name.
    pub(crate) policy: Option<PolicyName>,
    /// It names the object that is to be deleted, or cannot be read.
    pub(crate) refers_to_target: bool,
}

/// A pod that uses the object which is to be deleted, although its workload does not name that.
pub(crate) struct OldPod {
    pub(crate) name: String,
    pub(crate) workload: ObjectId,
    /// The agent has released that workload.
    pub(crate) is_released: bool,
}

#[derive(Default)]
pub(crate) struct Dependent {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) is_being_deleted: bool,
    pub(crate) owners: Vec<OwnerReference>,
}

impl Observed {
    /// To be called whenever the whole object has been seen anew.
    pub(crate) fn judge_by_scripts(&mut self, task: &Task) {
        if let (Some(live), Seen::Present(object)) = (&mut self.live, &self.object)
            && is_judged_by_script(&kind_rules(&task.id, &task.order))
        {
            live.judge_by_scripts(&task.id, &task.order, object);
        }
    }

    /// Takes the answer to a read. If the object was seen before, it must still be what the
    /// decisions so far were made on.
    pub(crate) fn record_read(
        &mut self,
        id: &ObjectId,
        object: Option<Value>,
    ) -> Result<(), Failure> {
        let read = object.as_ref().map(|object| LiveObject::new(id, object));
        self.object = object.into();
        let Some(before) = std::mem::replace(&mut self.live, read) else { return Ok(()) };
        let read = self.live.as_mut().ok_or(Failure::Conflict)?;
        let is_unchanged = read.resource_version == before.resource_version
            || read.content_hash == before.content_hash;
        if read.uid != before.uid || !is_unchanged {
            return Err(Failure::Conflict);
        }
        // A read can show one version otherwise than a watch or a write's answer did, since defaults
        // are put in and taken out on the way. It is still that version.
        read.content_hash = before.content_hash;
        Ok(())
    }

    /// What has been read of the object. A refusal may quote its values.
    pub(crate) fn whole_object(&self) -> Option<&Value> {
        match (&self.object, &self.target) {
            (Seen::Present(object), _) | (_, Seen::Present(RemovalTarget { object, .. })) => {
                Some(object)
            }
            _ => None,
        }
    }
}

impl<'a> Input<'a> {
    pub(crate) fn new(
        task: &'a Task,
        options: &'a Options,
        observed: &'a Observed,
        now: Now,
    ) -> Self {
        let autoscaled = autoscaled_path(task, observed);
        let is_autoscaled = autoscaled.is_some();
        let ordered = task.order.strategy.iter().flat_map(|strategy| &strategy.ignore_paths);
        let ignored = ordered.chain(autoscaled).cloned().collect();
        let Task { id, order, .. } = task;
        Self { id, order, task, options, observed, now, is_autoscaled, ignored }
    }

    /// The paths whose values are left to the member.
    pub(super) fn ignored(&self) -> &[String] {
        &self.ignored
    }

    /// Whether what is sent depends on the member's object, which must then be read first.
    pub(super) fn takes_live_values(&self) -> bool {
        !self.ignored.is_empty()
            || interpreter(self.id).facts().keeps_member_values
            || pull_secrets::is_account(self.id)
            || self.rules().has(Function::Retain)
    }

    pub(super) fn rules(&self) -> KindRules<'a> {
        kind_rules(self.id, self.order)
    }

    /// The paths at which no edit of the member's is undone. `sent` is the content of [`Self::body`].
    pub(super) fn spared(&self, sent: &Value) -> Vec<String> {
        let mut paths = self.ignored.clone();
        if self.rules().has(Function::Retain) {
            paths.extend(differing_fields(&content(&self.manifest().unwrap_or_default()), sent));
        }
        paths
    }

    pub(super) fn manifest(&self) -> Result<Value, Failure> {
        read_manifest(self.id, &self.order.manifest).ok_or_else(malformed)
    }

    /// What to send: the manifest, with those of `object`'s values that are the member's, and the agent's marks.
    pub(super) fn body(&self, object: Option<&Value>) -> Result<Value, Failure> {
        let mut body = self.manifest()?;
        if let Some(object) = object {
            take_live_values(&mut body, object, self.ignored());
            body = self.rules().retain(body, object).map_err(Failure::Rule)?;
        }
        add_marks(&mut body, self.id, &self.order.manifest_id(), self.ignored())
            .ok_or_else(malformed)?;
        for (key, value) in self.order.policy.iter().flat_map(policy_annotations) {
            if let Some(value) = value {
                body["metadata"]["annotations"][key] = value.into();
            }
        }
        if pull_secrets::is_account(self.id) {
            pull_secrets::share(&mut body, object.unwrap_or(&Value::Null));
        }
        Ok(body)
    }
}

/// Where the object has its count, if an autoscaler sets that.
fn autoscaled_path<'a>(task: &Task, observed: &'a Observed) -> Option<&'a String> {
    let Seen::Present(autoscaler) = &observed.autoscaler else { return None };
    let count = observed.live.as_ref()?.count.as_ref()?;
    let wanted = count.wanted_by(&read_manifest(&task.id, &task.order.manifest)?);
    // Zero switches an ordinary autoscaler off, so only the manifest can stop the workload or start it again.
    let is_active = autoscaler.scales_to_zero || count.value != 0 && wanted != Some(0);
    (is_active && wanted != Some(count.value)).then_some(&count.pointer)
}

fn malformed() -> Failure {
    Failure::Refused("the manifest is not a Kubernetes object".into())
}
