//! A shipped rule: a row of facts and checks, and how it answers Towline's questions.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use towline_quantity::Resources;

use super::references::{Reference, referred_to};
use crate::aggregate::Statuses;
use crate::conventions::{POSITIVE_CONDITIONS, failure, must_be_true};
use crate::custom_status::{Phases, custom_status};
use crate::facts::{ApplyOrder, Facts, Hazard};
use crate::generation::{all_conditions, if_current, leftover_test};
use crate::health::{Health, describe};
use crate::interpreter::{Dependents, Interpreter, Share};
use crate::json::{self, int32};
use crate::kinds::stateful_set::StatefulSet;
use crate::pod_spec::{self, Dependency, EPHEMERAL_VOLUMES, PodSpec};

pub(super) const POD_TEMPLATE: Pods = Pods::Template("/spec/template/spec");

pub(super) struct Rule {
    pub(super) group: &'static str,
    pub(super) kinds: &'static [&'static str],
    pub(super) is_supporting: bool,
    pub(super) exists_is_enough: bool,
    pub(super) hazard: Option<Hazard>,
    pub(super) apply_order: ApplyOrder,

    /// The health of an object for which the checks below do not apply, as when it is suspended.
    pub(super) exception: fn(&Value) -> Option<Health>,
    /// What the status alone says. The hub asks this too, of a status that an older agent calls
    /// healthy, so an `exception` must not call healthy what fails here.
    pub(super) status: fn(&Value) -> Health,
    /// What is left to check on the whole object, once its status is good.
    pub(super) against_spec: fn(&Value) -> Health,
    pub(super) phases: Option<Phases>,

    pub(super) pods: Pods,
    pub(super) replicas: fn(&Value) -> Option<i32>,
    /// A kind that can be divided has its count in `spec.replicas`.
    pub(super) why_indivisible: fn(&Value) -> Option<&'static str>,
    /// For a kind whose replicas may have claims of their own: whether scaling down deletes them.
    pub(super) scaling_down_deletes_claims: Option<fn(&Value) -> bool>,
    pub(super) references: &'static [Reference],
}

/// Where an object describes its pods.
#[derive(Clone, Copy)]
pub(super) enum Pods {
    None,
    /// In a pod spec at this JSON pointer.
    Template(&'static str),
    /// Its operator builds them. The spec has some of a pod's fields, and of its main container's.
    InSpec,
}

/// A workload that stays where it is, and is healthy when its Ready condition is True.
pub(super) const STATEFUL: Rule = Rule {
    group: "",
    kinds: &[],
    is_supporting: false,
    exists_is_enough: false,
    hazard: Some(Hazard::MayHoldData),
    apply_order: ApplyOrder::Workloads,
    exception: |_| None,
    status: |status| must_be_true(status, "Ready", &[]),
    against_spec: |_| Health::Healthy,
    phases: None,
    pods: Pods::None,
    replicas: |_| None,
    why_indivisible: |_| None,
    scaling_down_deletes_claims: None,
    references: &[],
};

/// A workload that can move, unless its pods have volumes that last.
pub(super) const STATELESS: Rule = Rule { hazard: None, pods: POD_TEMPLATE, ..STATEFUL };

pub(super) const SUPPORTING: Rule = Rule { is_supporting: true, hazard: None, ..STATEFUL };

/// Supporting kinds that controllers only read. One is healthy unless a controller has rejected it.
pub(super) const fn passive(group: &'static str, kinds: &'static [&'static str]) -> Rule {
    Rule {
        group,
        kinds,
        exists_is_enough: true,
        exception: |object| Some(not_rejected(&object["status"])),
        status: not_rejected,
        ..SUPPORTING
    }
}

fn not_rejected(status: &Value) -> Health {
    let is_leftover = leftover_test(status);
    let rejection = all_conditions(status).find(|found| {
        let name = found["type"].as_str().unwrap_or_default();
        ["Accepted", "Ready", "ResolvedRefs", "Valid"].contains(&name)
            && found["status"] == "False"
            && !is_leftover(found)
    });
    rejection.map_or(Health::Healthy, |found| Health::Failed(describe(found)))
}

pub(super) fn spec_replicas(object: &Value) -> Option<i32> {
    int32(&object["spec"]["replicas"])
}

/// The hub does not fill the count in, and writing one would take it from an autoscaler.
pub(super) fn needs_a_count(object: &Value) -> Option<&'static str> {
    spec_replicas(object).is_none().then_some("it does not set spec.replicas")
}

impl Rule {
    fn pod(&self, object: &Value) -> Value {
        let spec = &object["spec"];
        match self.pods {
            Pods::InSpec if spec.is_object() => {
                let main = json!({"resources": spec["resources"], "env": spec["env"], "envFrom": spec["envFrom"]});
                let mut pod = spec.clone();
                json::remove(&mut pod, "", &["resources"]);
                pod["containers"] =
                    json::items(&spec["containers"]).cloned().chain([main]).collect();
                pod
            }
            _ => self.pod_spec(object).clone(),
        }
    }
}

impl Interpreter for Rule {
    fn facts(&self) -> Facts {
        Facts {
            is_custom: true,
            has_shipped_rule: true,
            is_supporting: self.is_supporting,
            exists_is_enough: self.exists_is_enough,
            hazard: self.hazard,
            apply_order: self.apply_order,
            pod_spec: if let Pods::Template(pointer) = self.pods { Some(pointer) } else { None },
            rolls_pods: matches!(self.pods, Pods::Template("/spec/template/spec")),
            has_claims_per_replica: self.scaling_down_deletes_claims.is_some(),
            skips_container_overrides: true,
            ..Facts::with_status()
        }
    }

    fn status_health(&self, object: &Value) -> Health {
        (self.exception)(object).unwrap_or_else(|| {
            let verdict = (self.status)(&object["status"]).and((self.against_spec)(object));
            if_current(object, &POSITIVE_CONDITIONS, verdict)
        })
    }

    fn reported_failure(&self, status: &Value) -> Option<String> {
        failure((self.status)(status))
    }

    /// An agent of the first release has no shipped rules, and calls a paused Rollout healthy.
    fn why_not_started(&self, status: &Value) -> Option<&'static str> {
        let is_written = status.as_object().is_some_and(|fields| !fields.is_empty());
        let is_waiting = matches!((self.status)(status), Health::Progressing(_));
        (is_written && is_waiting && !self.exists_is_enough)
            .then_some("its status says that it is not ready; upgrade the agent to be told why")
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        custom_status(statuses, self.phases)
    }

    fn replicas(&self, object: &Value) -> Option<i32> {
        (self.replicas)(object)
    }

    fn why_indivisible(&self, object: &Value) -> Option<&'static str> {
        (self.why_indivisible)(object)
    }

    fn set_share(&self, object: &mut Value, share: Share) {
        if self.why_indivisible(object).is_none() {
            json::replace(object, "/spec/replicas", share.replicas);
        }
    }

    fn requests(&self, object: &Value) -> Resources {
        PodSpec::deserialize(with_numbers_as_text(self.pod(object))).unwrap_or_default().requests()
    }

    fn dependencies(&self, object: &Value) -> BTreeSet<Dependency> {
        let mut found = pod_spec::dependencies(object, &self.pod(object));
        found.extend(referred_to(object, self.references));
        found
    }

    fn hazard(&self, object: &Value) -> Option<Hazard> {
        let pod = self.pod(object);
        // A Rollout may take its pods from another object, whose volumes cannot be seen from here.
        let is_hidden =
            matches!(self.pods, Pods::Template(_)) && pod["containers"].get(0).is_none();
        let volumes = pod_spec::volume_hazard(object, &pod, &EPHEMERAL_VOLUMES);
        volumes.max(self.hazard).max(is_hidden.then_some(Hazard::MayHoldData))
    }

    fn scaling_down_deletes_claims(&self, object: &Value) -> bool {
        self.scaling_down_deletes_claims.is_some_and(|deletes| deletes(object))
    }

    // OpenKruise's StatefulSet has the same retention policy as Kubernetes' own.

    fn retain_claims(&self, object: &mut Value) {
        StatefulSet.retain_claims(object);
    }

    fn deletion_cost(&self, object: &Value, dependents: Dependents) -> Option<&'static str> {
        self.scaling_down_deletes_claims.and(StatefulSet.deletion_cost(object, dependents))
    }
}

/// The API server leaves a custom resource's `cpu: 2` as a number. Null fields are dropped.
fn with_numbers_as_text(value: Value) -> Value {
    match value {
        Value::Number(number) => number.to_string().into(),
        Value::Array(entries) => entries.into_iter().map(with_numbers_as_text).collect(),
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, field)| !field.is_null());
            present.map(|(name, field)| (name, with_numbers_as_text(field))).collect()
        }
        other => other,
    }
}
