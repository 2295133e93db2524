//! What `towline wait` waits for. For a Job, that is more than Ready: it must finish.

use serde_json::{Value, json};
use towline_api::binding::Binding;
use towline_api::object::ObjectKey;
use towline_kinds::Health;
use towline_plan::model::{Reason, Situation, interpreter, some_of};
use towline_plan::placement::plan;

use super::freshness::is_current;
use super::template::{Explanation, explain};
use crate::overview::{Notice, Outlook, State};
use crate::snapshot::Snapshot;

pub struct Awaited {
    /// A Job's is Ready only once the Job has finished, or if it is suspended.
    pub explanation: Explanation,
    /// It is a Job that has failed for good, so waiting is of no use.
    pub has_failed: bool,
}

/// How a Job stands on one cluster.
#[derive(PartialEq)]
enum Run {
    Failed(String),
    Unfinished,
    Suspended,
    Complete,
}

/// `None` if the hub has neither the template nor its binding.
pub fn awaited(snapshot: &Snapshot, key: &ObjectKey) -> Option<Awaited> {
    let mut explanation = explain(snapshot, key)?;
    // What the view would have shown may end Ready, and it may answer again in a moment.
    if let Some(why) = &snapshot.view_failure
        && explanation.outlook.is_ready()
    {
        explanation.outlook = Outlook::new(State::Unknown, Reason::NotVisible, why);
    }
    if !key.is("batch", "Job") {
        return Some(Awaited { explanation, has_failed: false });
    }
    let situation = snapshot.situation(key);
    let plan = snapshot.can_plan(key).then(|| plan(&situation));
    let binding = situation.binding.as_deref().filter(|binding| {
        is_current(binding, &situation, plan.as_ref())
            && !binding.spec.towline.remove
            && !binding.spec.towline.rules.apply_strategy.only_compares()
    });
    let runs = binding.map(|binding| runs(&situation, binding)).unwrap_or_default();
    let failures = runs.iter().filter_map(|(cluster, run)| match run {
        Run::Failed(why) => Some(format!("{cluster}: {why}")),
        _ => None,
    });
    let failures = some_of(failures, "; ");
    let on = |wanted: Run| {
        some_of(runs.iter().filter(|(_, run)| *run == wanted).map(|(cluster, _)| cluster), ", ")
    };
    let (unfinished, suspended) = (on(Run::Unfinished), on(Run::Suspended));

    let outlook = &mut explanation.outlook;
    if !failures.is_empty() {
        let message = format!("the Job has failed on {failures}");
        *outlook = Outlook::new(State::Failed, Reason::Unhealthy, message);
    } else if outlook.is_ready() && !unfinished.is_empty() {
        let message = format!("waiting for the Job to finish on {unfinished}");
        *outlook = Outlook::new(State::Progressing, Reason::JobRunning, message);
    } else if outlook.is_ready() && !suspended.is_empty() {
        let message = format!("the Job is suspended on {suspended}, so its end is not waited for");
        explanation.notices.push(Notice::new("", Reason::JobSuspended, message));
    } else if outlook.is_ready() && !runs.is_empty() {
        outlook.message += "; the Job is complete";
    }
    Some(Awaited { explanation, has_failed: !failures.is_empty() })
}

/// By target. The template stands in for an entry that the binding omits, or a Work that was not read.
fn runs<'a>(situation: &Situation, binding: &'a Binding) -> Vec<(&'a str, Run)> {
    let kind = interpreter(&situation.key);
    let template = situation.template();
    let summed = template.and_then(|template| template.status.as_deref());
    let summed: Option<Value> = summed.and_then(|json| serde_json::from_str(json).ok());
    let run_on = |cluster: &str| {
        let mut entries = binding.status.aggregated_status.iter();
        let entry = entries.find(|entry| entry.cluster_name == cluster);
        let job = json!({"status": entry.map_or(&summed, |entry| &entry.status)});
        if kind.has_ended(&job) {
            return match kind.health(&job) {
                Health::Failed(why) => Run::Failed(why),
                _ => Run::Complete,
            };
        }
        let sent = situation.kept_copy(cluster).map(|copy| &copy.spec.manifest);
        let manifest = sent.or(template.map(|template| &template.manifest));
        let is_paused = manifest.is_some_and(|manifest| kind.is_paused(&manifest.to_value()));
        if is_paused { Run::Suspended } else { Run::Unfinished }
    };
    // Under Divided, no other cluster does an excused one's share.
    let is_awaited = |cluster: &String| {
        binding.spec.towline.basis.divided || !binding.status.excused.contains(cluster)
    };
    let targets = binding.spec.clusters.iter().filter(|target| is_awaited(&target.name));
    targets.map(|target| (target.name.as_str(), run_on(&target.name))).collect()
}
