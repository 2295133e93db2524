//! The members' statuses, merged into the template's own, so that `kubectl get` and GitOps tools can
//! be pointed at the hub. The interpreter of each kind does the merging.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use towline_api::binding::BindingSpec;
use towline_api::object::split_api_version;
use towline_api::status::{AVAILABLE, Truth};
use towline_api::work::CopyState;
use towline_diff::merge_patch;
use towline_kinds::{Answer, ClusterStatus, Function, RuleError, Statuses};

use super::cluster_lists::entry;
use super::copy::{CopyStatus, Readiness};
use crate::model::{
    ClusterCopy, Reason, Situation, Template, Verdict, facts, interpreter, kind_rules,
    whole_seconds,
};

/// A merge patch for the template's status, unless it would change nothing. `ready` is the
/// binding's Ready condition. `targets` are those that are not `excused`.
pub(super) fn template_status(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
    targets: &[CopyStatus],
    excused: &[CopyStatus],
    ready: &Verdict,
    now: Timestamp,
) -> Option<Value> {
    let stored = stored_status(situation, template)?;
    let mut clusters: Vec<_> = targets.iter().map(cluster_status).collect();
    let divided = binding.towline.basis.divided;
    // No other cluster does a Divided Job's share, so there is no excuse for it.
    let needs_every_share = divided && facts(template.key()).runs_to_completion;
    let mut ready_message = ready.message.clone();
    if needs_every_share {
        clusters.extend(excused.iter().map(excused_share));
    } else if divided && ready.holds() && !facts(template.key()).is_custom {
        ready_message.extend(unseen_replicas(binding, excused));
    }
    clusters.sort_by_key(|status| status.cluster);
    let placed: i64 =
        binding.clusters.iter().filter_map(|target| target.replicas).map(i64::from).sum();
    let replicas = template.replicas.or(binding.replicas);
    let has_all_replicas = !divided || replicas.map(i64::from) == Some(placed);
    let has_content = template.content_hash == binding.towline.content_hash;
    let done = binding.towline.job_shares.iter().filter(|share| share.done);
    let is_held = ready.reason == Reason::RuleFailed;
    let status = interpreter(template.key()).aggregate_status(&Statuses {
        clusters,
        template: &|| template.manifest.to_value(),
        generation: template.generation,
        replicas,
        stored: &stored,
        divided,
        all_sent: ready.holds() || has_content && has_all_replicas && !is_held,
        done_elsewhere: done.map(|share| i64::from(share.completions)).sum(),
        omits_excused: !excused.is_empty() && !needs_every_share,
        ready_message: &ready_message,
        now: &whole_seconds(now).0.to_string(),
    });
    // A custom resource's status is stored as it is written.
    let as_stored = if facts(template.key()).is_custom { without_nulls } else { without_zeros };
    let mut fields = status.as_object()?.iter();
    let differs = fields.any(|(field, value)| as_stored(value) != as_stored(&stored[field]));
    differs.then_some(status)
}

/// An excused cluster's share of a Job, which is done only if it had ended before the silence.
fn excused_share<'a>(target: &'a CopyStatus) -> ClusterStatus<'a> {
    let observed = target.stored.and_then(ClusterCopy::observed);
    ClusterStatus { done: observed.is_some_and(|job| job.ended), ..cluster_status(target) }
}

/// Tools wait until the counts reach the template's, so a finished Divided workload counts the excused
/// clusters' shares. This is the end of a message that says so.
fn unseen_replicas(binding: &BindingSpec, excused: &[CopyStatus]) -> Option<String> {
    let is_excused = |name: &str| excused.iter().any(|target| target.cluster == name);
    let shares = binding.clusters.iter().filter(|target| is_excused(&target.name));
    let unseen: i64 = shares.filter_map(|target| target.replicas).map(i64::from).sum();
    (unseen > 0).then(|| {
        format!("; the counts include {unseen} replicas there, which are not known to run")
    })
}

/// The same as `template_status`, if a user's script sums the status up.
pub(super) fn scripted_status(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
    targets: &[CopyStatus],
) -> Option<Result<Option<Value>, RuleError>> {
    let rules = kind_rules(template.key(), &binding.towline.interpretation);
    let script = rules.script(Function::AggregateStatus)?;
    if let Some(why) = &situation.status_refusal {
        return Some(Err(script.returned(format_args!("a status that the hub refuses: {why}"))));
    }
    let stored = stored_status(situation, template)?;
    let mut object = template.manifest.to_value();
    object["metadata"]["generation"] = template.generation.into();
    if !stored.is_null() {
        object["status"] = stored.clone();
    }
    let mut items: Vec<_> = targets.iter().map(entry).collect();
    for (item, target) in items.iter_mut().zip(targets) {
        // A cluster that waits for its turn still runs what it has. But no news is not health.
        let ClusterStatus { status, reachable, .. } = cluster_status(target);
        item.status = (reachable && !status.is_null()).then(|| status.clone());
    }
    items.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));
    let summed = rules.aggregate_status(&object, &json!(items))?;
    let stored = if stored.is_null() { json!({}) } else { stored };
    Some(summed.map(|status| (status != stored).then(|| merge_patch(&stored, &status))))
}

/// `None` if the hub cannot write the template's status, as for a CRD without that subresource.
fn stored_status(situation: &Situation, template: &Template) -> Option<Value> {
    let (_, version) = split_api_version(template.manifest.api_version());
    let has_subresource = situation.definition.as_ref().is_some_and(|crd| crd.has_status(version));
    if facts(template.key()).is_custom && !has_subresource {
        return None;
    }
    serde_json::from_str(template.status.as_ref()?).ok()
}

fn cluster_status<'a>(target: &'a CopyStatus) -> ClusterStatus<'a> {
    let reachable = target.readiness != Readiness::Unreachable;
    let state = if reachable { target.current.and_then(ClusterCopy::state) } else { None };
    let kept = target.stored.filter(|copy| !copy.spec.is_removal());
    ClusterStatus {
        cluster: target.cluster,
        status: kept.map(ClusterCopy::observed_status).unwrap_or_default(),
        reachable,
        answer: match state {
            None => Answer::Missing,
            Some(state) if state.is_carried_out() => Answer::Applied,
            Some(_) => Answer::NotApplied,
        },
        done: target.readiness == Readiness::Ready && target.live_truth(AVAILABLE) == Truth::True,
        stalled: target.readiness == Readiness::RolledBack
            || target.is_degraded()
            || state == Some(CopyState::Unhealthy),
        message: &target.message,
    }
}

/// In a merge patch, null stands for a field that is not there.
fn without_nulls(value: &Value) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    let kept = fields.iter().filter(|(_, value)| !value.is_null());
    kept.map(|(name, value)| (name.clone(), without_nulls(value))).collect()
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
