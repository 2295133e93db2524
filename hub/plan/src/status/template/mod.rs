//! The members' statuses, merged into the template's own, so that `kubectl get` and GitOps tools can
//! be pointed at the hub. The interpreter of each kind does the merging.

use jiff::Timestamp;
use serde_json::{Map, Value};
use towline_api::binding::BindingSpec;
use towline_api::status::{AVAILABLE, DEGRADED, Truth};
use towline_api::work::CopyState;
use towline_kinds::{Answer, ClusterStatus, Statuses};

use super::copy::{CopyStatus, Readiness};
use crate::model::{ClusterCopy, Template, Verdict, interpreter, whole_seconds};

/// A merge patch for the template's status, unless it would change nothing. `ready` is the
/// binding's Ready condition.
pub(super) fn template_status(
    template: &Template,
    binding: &BindingSpec,
    targets: &[CopyStatus],
    ready: &Verdict,
    now: Timestamp,
) -> Option<Value> {
    let stored: Value = serde_json::from_str(template.status.as_ref()?).ok()?;
    let mut clusters: Vec<_> = targets.iter().map(cluster_status).collect();
    clusters.sort_by_key(|status| status.cluster);
    let divided = binding.towline.basis.divided;
    let placed: i64 =
        binding.clusters.iter().filter_map(|target| target.replicas).map(i64::from).sum();
    let has_all_replicas = !divided || template.replicas.map(i64::from) == Some(placed);
    let has_content = template.content_hash == binding.towline.content_hash;
    let status = interpreter(template.key()).aggregate_status(&Statuses {
        clusters,
        template: &|| template.manifest.to_value(),
        generation: template.generation,
        replicas: template.replicas,
        stored: &stored,
        divided,
        all_sent: ready.holds() || has_content && has_all_replicas,
        ready_message: &ready.message,
        now: &whole_seconds(now).0.to_string(),
    });
    let mut fields = status.as_object()?.iter();
    let differs =
        fields.any(|(field, value)| without_zeros(value) != without_zeros(&stored[field]));
    differs.then_some(status)
}

fn cluster_status<'a>(target: &'a CopyStatus) -> ClusterStatus<'a> {
    let reachable = target.readiness != Readiness::Unreachable;
    let state = if reachable { target.current.and_then(ClusterCopy::state) } else { None };
    let kept = target.stored.filter(|copy| !copy.spec.is_removal());
    ClusterStatus {
        cluster: target.cluster,
        status: kept.map_or(&Value::Null, ClusterCopy::observed_status),
        reachable,
        answer: match state {
            None => Answer::Missing,
            Some(state) if state.is_carried_out() => Answer::Applied,
            Some(_) => Answer::NotApplied,
        },
        done: target.readiness == Readiness::Ready && target.live_truth(AVAILABLE) == Truth::True,
        stalled: target.truth(DEGRADED) == Truth::True || state == Some(CopyState::Unhealthy),
        message: &target.message,
    }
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

#[cfg(test)]
mod tests;
