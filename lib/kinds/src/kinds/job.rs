//! Jobs and CronJobs.

use std::time::Duration;

use serde_json::{Value, json};

use crate::aggregate::{Answer, Statuses, number};
use crate::facts::{Facts, Hazard};
use crate::health::{Health, condition_is, fail_if, wait_for};
use crate::interpreter::{Interpreter, Share};
use crate::json::{int32, items, remove, remove_if_empty, replace};

const GENERATED_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

const NO_POD: &str = "the Job has no pod";

pub(super) struct Job;
pub(super) struct CronJob;

impl Interpreter for Job {
    fn facts(&self) -> Facts {
        Facts {
            hazard: Some(Hazard::MustNotRunTwice),
            runs_to_completion: true,
            // Its completions cannot be changed.
            has_fixed_share: true,
            keeps_member_values: true,
            ..Facts::workload()
        }
    }

    fn status_health(&self, job: &Value) -> Health {
        let status = &job["status"];
        let failure = fail_if(job, "Failed", "True").and(fail_if(job, "FailureTarget", "True"));
        if self.is_paused(job) || has_had_success(status) {
            return failure;
        }
        // A controller that does not count ready pods leaves the field out.
        let has_ready_pod = status["ready"].is_null() || number(&status["ready"]) > 0;
        failure
            .and(wait_for(number(&status["active"]) > 0, NO_POD))
            .and(wait_for(has_ready_pod, "the Job has no ready pod"))
    }

    fn remark(&self, job: &Value) -> Option<String> {
        (self.is_paused(job) && !self.has_ended(job)).then(|| "the Job is suspended".into())
    }

    fn proven_uptime(&self, job: &Value) -> Option<Duration> {
        let needs_no_proof = self.is_paused(job) || has_had_success(&job["status"]);
        (!needs_no_proof).then_some(Duration::ZERO)
    }

    fn has_ended(&self, job: &Value) -> bool {
        is_finished(&job["status"])
    }

    fn expires(&self, job: &Value) -> bool {
        !job["spec"]["ttlSecondsAfterFinished"].is_null()
    }

    fn is_paused(&self, job: &Value) -> bool {
        job["spec"]["suspend"] == true || self.replicas(job) == Some(0)
    }

    fn why_not_started(&self, status: &Value) -> Option<&'static str> {
        (number(&status["active"]) == 0 && !has_had_success(status)).then_some(NO_POD)
    }

    /// The API server lets a Job's status move only forwards, and never again once it has finished.
    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let Statuses { stored, clusters, .. } = statuses;
        if is_finished(stored) {
            return json!({});
        }
        let mut status = statuses.sums(&["active", "succeeded", "failed"]);
        status["succeeded"] = if statuses.divided {
            (number(&status["succeeded"]) + statuses.done_elsewhere).into()
        } else {
            clusters.iter().map(|c| c.count("succeeded")).min().into()
        };
        for field in ["succeeded", "failed"] {
            status[field] = number(&status[field]).max(number(&stored[field])).into();
        }
        let Some(start) = stored["startTime"].as_str().or(statuses.times("startTime").min()) else {
            return status;
        };
        status["startTime"] = start.into();

        let mut answered = clusters.iter().filter(|cluster| cluster.answer != Answer::Missing);
        let failed = answered.find(|cluster| condition_is(&cluster.status, "Failed", "True"));
        let all_complete =
            statuses.all(|cluster| condition_is(&cluster.status, "Complete", "True"));
        if let Some(failed) = failed {
            let message = format!("{}: {}", failed.cluster, failed.message);
            let condition = |name| statuses.condition(name, "True", "JobFailed", &message);
            status["conditions"] = json!([condition("FailureTarget"), condition("Failed")]);
            status["active"] = 0.into();
        } else if statuses.is_done() && all_complete && !lacks_a_share(statuses, &status) {
            let message = if statuses.omits_excused {
                "the Job is complete on every cluster that is in touch"
            } else {
                "the Job is complete on every cluster"
            };
            let condition = |name| statuses.condition(name, "True", "CompletionsReached", message);
            status["conditions"] = json!([condition("SuccessCriteriaMet"), condition("Complete")]);
            status["completionTime"] = statuses.times("completionTime").chain([start]).max().into();
            status["active"] = 0.into();
        }
        status
    }

    fn replicas(&self, job: &Value) -> Option<i32> {
        let parallelism = int32(&job["spec"]["parallelism"])?;
        Some(parallelism.min(self.completions(job).unwrap_or(i32::MAX)))
    }

    fn completions(&self, job: &Value) -> Option<i32> {
        int32(&job["spec"]["completions"])
    }

    fn why_indivisible(&self, job: &Value) -> Option<&'static str> {
        (job["spec"]["completionMode"] == "Indexed").then_some(
            "each cluster would number an Indexed Job's pods from 0, so some indexes would run twice and others never",
        )
    }

    fn set_share(&self, job: &mut Value, share: Share) {
        replace(job, "/spec/parallelism", share.replicas);
        replace(job, "/spec/completions", share.completions);
    }

    fn runs_a_job(&self, _: &Value) -> bool {
        true
    }

    fn prune(&self, job: &mut Value, _: &Value) {
        if job["spec"]["manualSelector"] == true {
            return;
        }
        remove(job, "/spec", &["selector"]);
        remove(job, "/spec/template/metadata/labels", &GENERATED_LABELS);
        remove_if_empty(job, "/spec/template/metadata", "labels");
        // The API server gives a Job without labels those of its pod template.
        remove(job, "/metadata/labels", &GENERATED_LABELS);
    }

    fn is_pruned(&self, pointer: &str) -> bool {
        pointer == "/spec/selector"
    }

    fn prepare_for_overrides(&self, job: &mut Value) {
        if let Some(Value::Object(metadata)) = job.pointer_mut("/spec/template/metadata") {
            metadata.entry("labels").or_insert(json!({}));
        }
    }

    /// An apply that stops naming the pods' labels would take the generated ones along.
    fn keep_member_values(&self, job: &mut Value, _: &Value) {
        self.prepare_for_overrides(job);
    }
}

/// Once a pod has succeeded, the Job is shown to work, and a gap between two pods is no fault.
fn has_had_success(status: &Value) -> bool {
    number(&status["succeeded"]) > 0
        || status["uncountedTerminatedPods"]["succeeded"].get(0).is_some()
        || condition_is(status, "Complete", "True")
}

/// Whether the shares of a Divided Job, all complete, fall short of its completions.
fn lacks_a_share(statuses: &Statuses, merged: &Value) -> bool {
    statuses.divided
        && number(&merged["succeeded"]) < number(&(statuses.template)()["spec"]["completions"])
}

fn is_finished(status: &Value) -> bool {
    condition_is(status, "Complete", "True") || condition_is(status, "Failed", "True")
}

impl Interpreter for CronJob {
    fn facts(&self) -> Facts {
        Facts {
            pod_spec: Some("/spec/jobTemplate/spec/template/spec"),
            hazard: Some(Hazard::MustNotRunTwice),
            skips_container_overrides: true,
            ..Facts::workload()
        }
    }

    fn proven_uptime(&self, _: &Value) -> Option<Duration> {
        None
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        json!({
            "active": statuses.merged("/active"),
            "lastScheduleTime": statuses.times("lastScheduleTime").max(),
            "lastSuccessfulTime": statuses.times("lastSuccessfulTime").max(),
        })
    }

    fn runs_a_job(&self, status: &Value) -> bool {
        status["active"][0].is_object()
    }

    /// Its status does not say from which revision a Job was made.
    fn old_pods(&self, status: &Value) -> i64 {
        self.runs_a_job(status).into()
    }

    fn listed_jobs<'a>(&self, status: &'a Value) -> Option<Vec<&'a str>> {
        Some(items(&status["active"]).filter_map(|job| job["uid"].as_str()).collect())
    }
}
