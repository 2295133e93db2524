//! What a WorkloadRebalancer does next. It puts a request on each workload's binding, and copies the
//! answers that placement gives there into its own status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use towline_api::binding::Binding;
use towline_api::keys::REBALANCED;
use towline_api::object::{ObjectKey, ObjectMeta};
use towline_api::rebalancer::{
    MAX_WORKLOADS, ObservedWorkload, Outcome, Rebalance, RebalanceResult, Rebalancer,
    RebalancerStatus, Workload,
};
use towline_api::status::SCHEDULED;

use crate::binding::rebalance::outcome;
use crate::index::Index;
use crate::model::{Clock, Reason, Verdict, hash_of, seconds, some_of, whole_seconds};
use crate::status::conditions::Conditions;

/// The next write. Each rests on those before it being stored, so a crash repeats no rebalance.
#[derive(Debug, PartialEq)]
pub enum Step {
    SaveStatus(RebalancerStatus),
    /// The rebalancer's metadata, with its results so far.
    SaveRecord(Box<ObjectMeta>),
    /// Bindings to store, each with a new request.
    Request(Vec<Binding>),
    Delete,
    /// There is a time if its TTL is running.
    Wait(Option<Duration>),
}

pub fn next_step(rebalancer: &Rebalancer, index: &Index, clock: &Clock) -> Step {
    if rebalancer.is_deleting() {
        return Step::Wait(None);
    }
    let status = status(rebalancer, index, clock);
    if status != rebalancer.status {
        return Step::SaveStatus(status);
    }
    if let Some(metadata) = with_record(rebalancer) {
        return Step::SaveRecord(metadata.into());
    }
    let Some(finished) = &status.finish_time else {
        let due = requests(rebalancer, index);
        return if due.is_empty() { Step::Wait(None) } else { Step::Request(due) };
    };
    let ttl = rebalancer.spec.ttl_seconds_after_finished.map(seconds);
    match ttl.map(|ttl| ttl.saturating_sub(clock.elapsed(finished.0))) {
        Some(Duration::ZERO) => Step::Delete,
        left => Step::Wait(left),
    }
}

fn request_id(rebalancer: &Rebalancer, listed_in: i64) -> String {
    format!("{}/{listed_in}", rebalancer.uid())
}

/// The workloads that have no result in the stored status, each with the id of its request.
fn pending(rebalancer: &Rebalancer) -> impl Iterator<Item = (ObjectKey, String)> {
    let entries = rebalancer.status.observed_workloads.iter();
    entries
        .filter(|entry| entry.outcome.result.is_none())
        .filter_map(|entry| Some((entry.workload.key(), request_id(rebalancer, entry.listed_in?))))
}

/// A binding holds one request. It gets the next once the rebalancer that asked has stored the answer.
fn requests(rebalancer: &Rebalancer, index: &Index) -> Vec<Binding> {
    let active = index.rebalancers().iter().filter(|other| !other.is_deleting());
    let awaited: BTreeSet<_> = active.flat_map(|other| pending(other)).collect();
    let due: BTreeMap<_, _> = pending(rebalancer).collect();
    let with_request = |(key, request): (ObjectKey, String)| {
        let stored = index.bindings().of(&key)?;
        let last = stored.spec.towline.rebalance.as_ref();
        if last.is_some_and(|last| awaited.contains(&(key, last.request.clone()))) {
            return None;
        }
        let mut binding = Binding::clone(stored);
        binding.spec.towline.rebalance = Some(Rebalance { request, ..Rebalance::default() }.into());
        Some(binding)
    };
    due.into_iter().filter_map(with_request).collect()
}

fn status(rebalancer: &Rebalancer, index: &Index, clock: &Clock) -> RebalancerStatus {
    let stored = &rebalancer.status;
    let mut known: BTreeMap<_, _> =
        stored.observed_workloads.iter().map(|entry| (&entry.workload, entry)).collect();
    let restored = restored_results(rebalancer);
    let mut entries = Vec::new();
    let mut has_news = false;
    for workload in BTreeSet::from_iter(&rebalancer.spec.workloads) {
        let old = known.remove(workload).filter(|old| old.listed_in.is_some());
        if let Some(done) = old.filter(|old| old.outcome.result.is_some()) {
            entries.push(done.clone());
            continue;
        }
        has_news = true;
        let listed_in = old.and_then(|old| old.listed_in).unwrap_or(rebalancer.generation());
        let outcome = match restored.get(&record_key(rebalancer, workload)) {
            Some(reason) => restored_outcome(reason),
            None => {
                let binding = index.bindings().of(&workload.key());
                answer_on(binding, &request_id(rebalancer, listed_in))
            }
        };
        let (workload, listed_in) = (workload.clone(), Some(listed_in));
        entries.push(ObservedWorkload { workload, listed_in, outcome });
    }

    let ready = ready(&entries);
    let finish_time = (ready.reason != Reason::Rebalancing).then(|| match &stored.finish_time {
        Some(finished) if !has_news => finished.clone(),
        _ => whole_seconds(clock.now),
    });
    let room = MAX_WORKLOADS.saturating_sub(entries.len());
    let unlisted = known.into_values();
    let unlisted = unlisted.filter(|old| old.outcome.result == Some(RebalanceResult::Successful));
    entries
        .extend(unlisted.take(room).map(|old| ObservedWorkload { listed_in: None, ..old.clone() }));
    entries.sort_by(|a, b| a.workload.cmp(&b.workload));
    let conditions = Conditions::new(&stored.common, rebalancer.generation(), clock.now);
    RebalancerStatus {
        common: conditions.finish(ready, false),
        observed_workloads: entries,
        finish_time,
    }
}

fn answer_on(binding: Option<&Arc<Binding>>, request: &str) -> Outcome {
    let Some(binding) = binding else {
        let message = "it has no binding: it does not exist, or no policy selects it";
        return outcome(&Verdict::no(Reason::ReferencedBindingNotFound, message));
    };
    let asked = binding.spec.towline.rebalance.as_ref().filter(|asked| asked.request == request);
    if let Some(answered) = asked.filter(|asked| asked.outcome.result.is_some()) {
        return answered.outcome.clone();
    }
    let mut message = String::from("waiting for the hub to schedule it");
    if let Some(scheduled) = binding.status.common.condition(SCHEDULED)
        && scheduled.status != "True"
    {
        message += &format!(": {}", scheduled.message);
    }
    outcome(&Verdict::unknown(Reason::Rebalancing, message))
}

fn ready(listed: &[ObservedWorkload]) -> Verdict {
    let with_result = |result| -> Vec<_> {
        let entries = listed.iter().filter(|entry| entry.outcome.result == result);
        entries
            .map(|entry| format!("{}: {}", entry.workload.key(), entry.outcome.message))
            .collect()
    };
    let (waiting, failed) = (with_result(None), with_result(Some(RebalanceResult::Failed)));
    let total = listed.len();
    let count = format!("rescheduled {} of {total}", total - waiting.len() - failed.len());
    if !waiting.is_empty() {
        Verdict::no(Reason::Rebalancing, format!("{count}; {}", some_of(waiting, "; ")))
    } else if !failed.is_empty() {
        Verdict::no(Reason::RebalanceFailed, format!("{count}; {}", some_of(failed, "; ")))
    } else {
        Verdict::yes(Reason::Rebalanced, count)
    }
}

/// By `record_key`: the reason of a failure, or an empty text for a success.
type Record = BTreeMap<String, String>;

/// It includes the rebalancer's name, so that a copy under another name is a new request.
fn record_key(rebalancer: &Rebalancer, workload: &Workload) -> String {
    hash_of(&(rebalancer.name(), workload))
}

fn stored_record(rebalancer: &Rebalancer) -> Record {
    let record = rebalancer.metadata.annotations.as_ref().and_then(|all| all.get(REBALANCED));
    record.and_then(|record| serde_json::from_str(record).ok()).unwrap_or_default()
}

/// The record counts only while there is no status, as when the rebalancer was created from a backup.
fn restored_results(rebalancer: &Rebalancer) -> Record {
    if rebalancer.status.observed_workloads.is_empty() {
        stored_record(rebalancer)
    } else {
        Record::new()
    }
}

fn restored_outcome(reason: &str) -> Outcome {
    let message = "this result is from before the rebalancer was restored";
    outcome(&match reason {
        "" => Verdict::yes(Reason::Rebalanced, message),
        _ => Verdict::no(Reason::parse(reason).unwrap_or(Reason::RebalanceFailed), message),
    })
}

/// The metadata with a record of the stored status, unless it has that.
fn with_record(rebalancer: &Rebalancer) -> Option<ObjectMeta> {
    let entries = rebalancer.status.observed_workloads.iter();
    let record: Record = entries
        .filter(|entry| entry.listed_in.is_some() && entry.outcome.result.is_some())
        .map(|entry| (record_key(rebalancer, &entry.workload), entry.outcome.reason.clone()))
        .collect();
    if record == stored_record(rebalancer) {
        return None;
    }
    let mut metadata = rebalancer.metadata.clone();
    let record = serde_json::to_string(&record).unwrap_or_default();
    metadata.annotations.get_or_insert_default().insert(REBALANCED.into(), record);
    Some(metadata)
}

#[cfg(test)]
mod tests;
