//! The questions that Towline asks about an object, and the answers that suit most kinds.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use towline_quantity::Resources;

use crate::aggregate::Statuses;
use crate::facts::{Facts, Hazard};
use crate::health::{Health, by_convention};
use crate::json;
use crate::managed::Written;
use crate::pod_spec::{self, Dependency, EPHEMERAL_VOLUMES, PodSpec};

/// One cluster's part of a workload. `None` leaves the object's value as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Share {
    pub replicas: Option<i32>,
    pub completions: Option<i32>,
}

/// What a deletion does to the objects that the deleted one owns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dependents {
    Deleted,
    Orphaned,
}

/// An address that a template was given, and that the hub's API server therefore did not allocate.
#[derive(Debug, Clone, PartialEq)]
pub struct WrittenAddress {
    /// The fields of the spec that hold it.
    pub fields: Map<String, Value>,
    /// It came in the form in which an API server gives it out, so another one may have allocated it.
    pub looks_exported: bool,
}

/// The knowledge of one kind. Every method is pure, and accepts any JSON.
#[expect(unused_variables, reason = "the names document the arguments that a default ignores")]
pub trait Interpreter: Sync {
    fn facts(&self) -> Facts;

    /// Whether Kubernetes makes this object in every cluster. No user wrote it, so Towline neither
    /// places it, takes it over nor deletes it.
    fn is_made_by_kubernetes(&self, metadata: &Value) -> bool {
        false
    }

    // Health

    /// The health of a live object on a member. A kind overrides `status_health`, not this.
    fn health(&self, object: &Value) -> Health {
        // An expired Job is deleted in the foreground, which says nothing about how it went.
        if !object["metadata"]["deletionTimestamp"].is_null() && !self.has_ended(object) {
            return Health::Progressing("the object is being deleted on the member".into());
        }
        self.status_health(object)
    }

    /// The health of a live object that is not being deleted.
    fn status_health(&self, object: &Value) -> Health {
        by_convention(object)
    }

    /// The part of a live object's status that may leave the member.
    fn reportable<'a>(&self, status: &'a Value) -> Cow<'a, Value> {
        Cow::Borrowed(status)
    }

    /// If its health rests on pods that could yet crash: how long they have been ready, once it is healthy.
    fn proven_uptime(&self, object: &Value) -> Option<Duration> {
        let has_pods = self.facts().pod_spec.is_some() && object["spec"]["replicas"] != 0;
        let uptime = Duration::from_secs(object["spec"]["minReadySeconds"].as_u64().unwrap_or(0));
        (has_pods && !self.has_succeeded(&object["status"])).then_some(uptime)
    }

    /// Whether a live Job has succeeded or failed for good.
    fn has_ended(&self, object: &Value) -> bool {
        false
    }

    /// Whether the member deletes it by itself, some time after it has ended.
    fn expires(&self, object: &Value) -> bool {
        false
    }

    /// Whether it is told to run nothing, so that its health proves nothing about its cluster.
    fn is_paused(&self, object: &Value) -> bool {
        false
    }

    /// What a user should know of a live object, although it is healthy.
    fn remark(&self, object: &Value) -> Option<String> {
        None
    }

    /// How many pods, by its status, may be at an earlier revision. A healthy workload may keep some.
    fn old_pods(&self, status: &Value) -> i64 {
        0
    }

    /// Whether a status is that of a claim with no volume, which proves nothing about its cluster.
    fn lacks_volume(&self, status: &Value) -> bool {
        false
    }

    /// The storage class of a claim that is healthy if that class waits for a first pod.
    fn awaited_class<'a>(&self, object: &'a Value) -> Option<&'a str> {
        None
    }

    /// Whether a bare Pod has run to its end.
    fn has_succeeded(&self, status: &Value) -> bool {
        false
    }

    /// Why an object that `health` finds no fault in has not started yet.
    fn why_not_started(&self, status: &Value) -> Option<&'static str> {
        None
    }

    /// How a status says that the object has failed, in a way that `health` does not look for.
    fn reported_failure(&self, status: &Value) -> Option<String> {
        None
    }

    /// A merge patch for the template's status. Only for kinds with `Facts::aggregates_status`.
    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        Value::Null
    }

    // Scheduling

    fn replicas(&self, object: &Value) -> Option<i32> {
        None
    }

    /// A Job's completions, which are divided along with its replicas.
    fn completions(&self, object: &Value) -> Option<i32> {
        None
    }

    /// Why its replicas must not be divided among clusters, as words that follow "it cannot be divided:".
    fn why_indivisible(&self, object: &Value) -> Option<&'static str> {
        None
    }

    fn set_share(&self, object: &mut Value, share: Share) {
        json::replace(object, "/spec/replicas", share.replicas);
    }

    /// Null if it has none.
    fn pod_spec<'a>(&self, object: &'a Value) -> &'a Value {
        self.facts().pod_spec.and_then(|pointer| object.pointer(pointer)).unwrap_or(&Value::Null)
    }

    /// What one replica requests.
    fn requests(&self, object: &Value) -> Resources {
        PodSpec::deserialize(self.pod_spec(object)).unwrap_or_default().requests()
    }

    fn dependencies(&self, object: &Value) -> BTreeSet<Dependency> {
        pod_spec::dependencies(object, self.pod_spec(object))
    }

    /// The ConfigMaps and Secrets that its pods read.
    fn configs(&self, object: &Value) -> BTreeSet<Dependency> {
        pod_spec::configs(self.pod_spec(object))
    }

    // Moving and deleting

    /// What moving it would risk. A custom resource is taken to be a workload.
    fn hazard(&self, object: &Value) -> Option<Hazard> {
        let volumes = pod_spec::volume_hazard(object, self.pod_spec(object), &EPHEMERAL_VOLUMES);
        volumes.max(self.facts().hazard)
    }

    /// Whether stopping it would cut a Job short. `status` is null if none was reported.
    fn runs_a_job(&self, status: &Value) -> bool {
        false
    }

    /// The UIDs of the Jobs that its status shows to run. `None` for a kind that starts no Jobs.
    fn listed_jobs<'a>(&self, status: &'a Value) -> Option<Vec<&'a str>> {
        None
    }

    /// The data that deleting it would cost, as far as the object alone shows.
    fn deletion_cost(&self, object: &Value, dependents: Dependents) -> Option<&'static str> {
        None
    }

    fn scaling_down_deletes_claims(&self, object: &Value) -> bool {
        false
    }

    /// Whether it would take a pod of this name for one of its own that it has to scale away.
    fn is_surplus_pod(&self, object: &Value, pod_name: &str) -> bool {
        false
    }

    /// Changes an object for which `scaling_down_deletes_claims` holds, so that it keeps them.
    fn retain_claims(&self, object: &mut Value) {}

    // From a template to a manifest

    /// Removes what the hub's API server or controllers set on a template of this kind.
    /// Stored hashes cover the result, so a change here rolls out to every member.
    fn prune(&self, object: &mut Value, managed_fields: &Value) {}

    /// Whether the field at this JSON pointer may have been removed, by `prune` or as a stamp.
    fn is_pruned(&self, pointer: &str) -> bool {
        pointer.strip_prefix("/spec/").is_some_and(|field| self.stamped_fields().contains(&field))
    }

    /// The fields of its spec that admission fills in if the user leaves them out.
    fn stamped_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// Removes what admission added further in. `bare` is `template` without those of its `stamped_fields`
    /// that were filled in.
    fn remove_nested_stamps(&self, bare: &mut Value, template: &Value, written: &Written) {}

    /// For a template that is not pruned yet. `prune` removes any address, whoever wrote it.
    fn written_address(&self, template: &Value, managed_fields: &Value) -> Option<WrittenAddress> {
        None
    }

    /// The JSON pointers at which this manifest has values that count only when a copy is created.
    fn set_only_at_creation(&self, manifest: &str) -> &'static [&'static str] {
        &[]
    }

    /// Puts back the maps that `prune` emptied and removed, since users' overrides count on them.
    fn prepare_for_overrides(&self, object: &mut Value) {}

    /// Its values that an API server allocates unless the user gives them, each as `field=value`.
    fn allocatable_values(&self, object: &Value) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Removes those of the `allocatable_values` that are listed.
    fn remove_allocated(&self, object: &mut Value, allocated: &BTreeSet<String>) {}

    // From a manifest to a member's object

    /// Adds to a manifest what the member's object must not lose because the manifest leaves it out.
    fn keep_member_values(&self, manifest: &mut Value, live: &Value) {}

    /// Whether a takeover leaves what the object has at this path, whichever tool wrote it.
    fn outlasts_takeover(&self, live: &Value, path: &[&str]) -> bool {
        false
    }
}
