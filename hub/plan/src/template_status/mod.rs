//! The members' statuses, merged into the template's own, so that `kubectl get` and GitOps tools can
//! be pointed at the hub.

mod workloads;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use towline_api::object::ObjectKey;
use towline_api::status::{AVAILABLE, Truth};
use towline_api::work::{CopyState, Work};

use crate::conditions::{Verdict, clip, whole_seconds};
use crate::copies::{Copy, Standing};
use crate::template::Template;

/// The most entries in a list that is merged from all clusters.
const MAX_MERGED: usize = 200;

pub(crate) struct Progress<'a> {
    pub(crate) targets: &'a [Copy<'a>],
    pub(crate) divided: bool,
    /// The targets were sent the template's present content, and all its replicas.
    pub(crate) whole: bool,
    /// The binding's Ready condition.
    pub(crate) ready: &'a Verdict,
    pub(crate) now: Timestamp,
}

/// One target, and the status that it last reported.
struct Seen<'a> {
    copy: &'a Copy<'a>,
    status: &'a Value,
}

struct View<'a> {
    template: &'a Template,
    stored: &'a Value,
    progress: &'a Progress<'a>,
    /// By cluster name.
    seen: Vec<Seen<'a>>,
}

fn rule(key: &ObjectKey) -> Option<fn(&View) -> Value> {
    Some(match (key.group.as_str(), key.kind.as_str()) {
        ("apps", "Deployment") => |view| view.deployment(),
        ("apps", "StatefulSet") => |view| view.set(&["updatedReplicas", "currentReplicas"]),
        ("apps", "ReplicaSet") => |view| view.set(&["fullyLabeledReplicas"]),
        ("apps", "DaemonSet") => |view| view.daemon_set(),
        ("batch", "Job") => |view| view.job(),
        ("batch", "CronJob") => |view| view.cron_job(),
        ("", "Service") | ("networking.k8s.io", "Ingress") => |view| view.load_balancer(),
        ("", "Pod") => |view| view.pod(),
        ("", "PersistentVolumeClaim") => {
            |view| json!({"phase": view.phase(&["Lost", "Pending", "Bound"])})
        }
        ("", "PersistentVolume") => {
            |view| json!({"phase": view.phase(&["Failed", "Pending", "Available", "Bound", "Released"])})
        }
        ("policy", "PodDisruptionBudget") => |view| view.disruption_budget(),
        ("autoscaling", "HorizontalPodAutoscaler") => |view| view.autoscaler(),
        _ => return None,
    })
}

pub(crate) fn is_written_for(key: &ObjectKey) -> bool {
    rule(key).is_some()
}

/// A merge patch for the template's status, unless it would change nothing.
pub(crate) fn template_status(template: &Template, progress: &Progress) -> Option<Value> {
    let (rule, stored) =
        (rule(template.key())?, serde_json::from_str::<Value>(template.status.as_ref()?).ok()?);
    let mut seen: Vec<_> = progress
        .targets
        .iter()
        .map(|copy| {
            let status = copy
                .work
                .filter(|work| !work.spec.towline.remove)
                .and_then(|work| work.status.manifest_statuses.first()?.status.as_ref());
            Seen { copy, status: status.unwrap_or(&Value::Null) }
        })
        .collect();
    seen.sort_by_key(|seen| seen.copy.cluster);
    let status = rule(&View { template, stored: &stored, progress, seen });
    let differs = status
        .as_object()?
        .iter()
        .any(|(field, value)| without_zeros(value) != without_zeros(&stored[field]));
    differs.then_some(status)
}

/// The API server leaves some zero values out, and fills others in.
fn without_zeros(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept: Map<_, _> = fields
                .iter()
                .map(|(name, value)| (name.clone(), without_zeros(value)))
                .filter(|(_, value)| !value.is_null())
                .collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(items) if !items.is_empty() => items.iter().map(without_zeros).collect(),
        _ if value.is_array() || *value == 0 || *value == "" || *value == false => Value::Null,
        _ => value.clone(),
    }
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0).clamp(0, i32::MAX.into())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn condition_in<'a>(status: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&status["conditions"]).find(|condition| condition["type"] == kind)
}

impl Seen<'_> {
    fn in_touch(&self) -> bool {
        self.copy.standing != Standing::Unreachable
    }

    /// `None` unless it has answered for the current revision, and is in touch.
    fn state(&self) -> Option<CopyState> {
        self.copy
            .current
            .and_then(Work::current_report)
            .filter(|_| self.in_touch())
            .map(|report| report.state)
    }

    fn is_done(&self) -> bool {
        self.copy.standing == Standing::Ready && self.copy.shows(AVAILABLE) == Truth::True
    }

    /// Nothing counts as updated under an older revision, nor as ready on a cluster out of touch.
    fn count(&self, field: &str) -> i64 {
        let counts = match field {
            "updatedReplicas" | "updatedNumberScheduled" => {
                self.state().is_some_and(CopyState::is_carried_out)
            }
            "readyReplicas" | "availableReplicas" | "numberReady" | "numberAvailable"
            | "currentHealthy" | "disruptionsAllowed" => self.in_touch(),
            _ => true,
        };
        if counts { number(&self.status[field]) } else { 0 }
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        condition_in(self.status, kind)
    }
}

impl View<'_> {
    fn is_done(&self) -> bool {
        self.progress.whole && !self.seen.is_empty() && self.seen.iter().all(Seen::is_done)
    }

    fn sums(&self, fields: &[&str]) -> Value {
        let sum = |field| {
            self.seen.iter().map(|seen| seen.count(field)).sum::<i64>().min(i32::MAX.into())
        };
        fields.iter().map(|field| (*field, sum(field))).collect()
    }

    /// Times in RFC 3339 sort as text.
    fn texts(&self, field: &str) -> impl Iterator<Item = &str> {
        self.seen.iter().filter_map(move |seen| seen.status[field].as_str())
    }

    fn merged<'s>(&'s self, pointer: &'s str) -> impl Iterator<Item = &'s Value> {
        let lists = self
            .seen
            .iter()
            .filter(|seen| seen.in_touch())
            .filter_map(move |seen| seen.status.pointer(pointer));
        lists.flat_map(items).take(MAX_MERGED)
    }

    fn condition(&self, kind: &str, holds: bool, reason: &str, message: &str) -> Value {
        let status = if holds { "True" } else { "False" };
        let since = condition_in(self.stored, kind)
            .filter(|stored| stored["status"] == status)
            .map(|stored| stored["lastTransitionTime"].clone());
        let since = since.unwrap_or_else(|| json!(whole_seconds(self.progress.now)));
        json!({"type": kind, "status": status, "reason": reason, "message": clip(message.into()), "lastTransitionTime": since})
    }

    /// The first of these that some cluster has. One that has not answered is Pending.
    fn phase(&self, order: &[&'static str]) -> &'static str {
        let has = |phase: &&str| {
            self.seen.iter().any(|seen| {
                seen.state().and(seen.status["phase"].as_str()).unwrap_or("Pending") == *phase
            })
        };
        order.iter().copied().find(has).unwrap_or("Pending")
    }

    fn cron_job(&self) -> Value {
        json!({
            "active": self.merged("/active").collect::<Vec<_>>(),
            "lastScheduleTime": self.texts("lastScheduleTime").max(),
            "lastSuccessfulTime": self.texts("lastSuccessfulTime").max(),
        })
    }

    /// Tools take any address to mean done, so the first are shown only when every cluster has one.
    fn load_balancer(&self) -> Value {
        let is_shown =
            self.is_done() || items(&self.stored["loadBalancer"]["ingress"]).next().is_some();
        let is_internal = self.template.key().kind == "Service"
            && self.template.manifest.to_value()["spec"]["type"] != "LoadBalancer";
        let mut ingress: Vec<_> =
            self.merged("/loadBalancer/ingress").filter(|_| is_shown && !is_internal).collect();
        ingress.sort_by_cached_key(|entry| entry.to_string());
        ingress.dedup();
        json!({"loadBalancer": {"ingress": ingress}})
    }

    fn pod(&self) -> Value {
        let brief = |container: &Value| {
            ["name", "image", "ready", "restartCount", "state"]
                .iter()
                .map(|field| (*field, container[field].clone()))
                .collect()
        };
        let phase = self.phase(&["Failed", "Pending", "Running", "Succeeded"]);
        json!({
            "phase": phase,
            "containerStatuses": self.merged("/containerStatuses").map(brief).collect::<Vec<Value>>(),
            "conditions": [self.condition("Ready", self.is_done() && phase == "Running", "", "")],
        })
    }

    fn disruption_budget(&self) -> Value {
        let mut status =
            self.sums(&["currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed"]);
        let named =
            |status: &'_ Value| status["disruptedPods"].as_object().cloned().unwrap_or_default();
        let gone = named(self.stored).into_iter().map(|(pod, _)| (pod, Value::Null));
        let disrupted = self.seen.iter().flat_map(|seen| {
            named(seen.status)
                .into_iter()
                .map(|(pod, time)| (format!("{}/{pod}", seen.copy.cluster), time))
        });
        status["disruptedPods"] = gone.chain(disrupted.take(MAX_MERGED)).collect();
        self.observe(status, true)
    }

    /// Argo CD reads the conditions, so they are those of a cluster that cannot scale, if one cannot.
    fn autoscaler(&self) -> Value {
        let mut status = self.sums(&["currentReplicas", "desiredReplicas"]);
        let failing = |seen: &&Seen| {
            ["AbleToScale", "ScalingActive"]
                .iter()
                .any(|kind| seen.condition(kind).is_some_and(|c| c["status"] == "False"))
        };
        if self.template.manifest.api_version() == "autoscaling/v2" {
            let speaker =
                self.seen.iter().find(failing).or(self.seen.first().filter(|_| self.is_done()));
            status["conditions"] = speaker.map(|seen| seen.status["conditions"].clone()).into();
        }
        status
    }
}

#[cfg(test)]
mod tests;
