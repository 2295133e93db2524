//! HorizontalPodAutoscalers and PodDisruptionBudgets.

use serde_json::{Map, Value, json};

use crate::aggregate::{MAX_MERGED, Statuses, number};
use crate::facts::{ApplyOrder, Facts};
use crate::health::{Health, at_least, condition_is, count, observed};
use crate::interpreter::Interpreter;

pub(super) struct HorizontalPodAutoscaler;
pub(super) struct PodDisruptionBudget;

impl Interpreter for HorizontalPodAutoscaler {
    fn facts(&self) -> Facts {
        Facts::with_status()
    }

    /// Its `observedGeneration` does not follow the kstatus conventions.
    fn status_health(&self, _: &Value) -> Health {
        Health::Healthy
    }

    /// Argo CD reads the conditions, so they are those of a cluster that cannot scale, if one cannot.
    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let mut status = statuses.sums(&["currentReplicas", "desiredReplicas"]);
        if (statuses.template)()["apiVersion"] != "autoscaling/v2" {
            return status;
        }
        let mut shown = statuses.clusters.iter().find(|cluster| {
            condition_is(&cluster.status, "AbleToScale", "False")
                || condition_is(&cluster.status, "ScalingActive", "False")
        });
        if shown.is_none() && statuses.is_done() {
            shown = statuses.clusters.first();
        }
        status["conditions"] = shown.map(|cluster| cluster.status["conditions"].clone()).into();
        status
    }
}

impl Interpreter for PodDisruptionBudget {
    fn facts(&self) -> Facts {
        Facts { apply_order: ApplyOrder::Configuration, ..Facts::with_status() }
    }

    fn status_health(&self, budget: &Value) -> Health {
        let healthy = count(budget, "currentHealthy");
        let required = count(budget, "desiredHealthy");
        observed(budget).and(at_least(healthy, required, "required pods are healthy"))
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        let counts = ["currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed"];
        let mut status = statuses.sums(&counts);
        // A merge patch removes a key only by setting it to null.
        let stored = disrupted_pods(statuses.stored).map(|(pod, _)| (pod.clone(), Value::Null));
        let reported = statuses.clusters.iter().flat_map(|cluster| {
            let pods = disrupted_pods(&cluster.status);
            pods.map(|(pod, time)| (format!("{}/{pod}", cluster.cluster), time.clone()))
        });
        status["disruptedPods"] = stored.chain(reported.take(MAX_MERGED)).collect();
        // No count of a budget shows an unfinished rollout, so the generation must.
        let looks_done = true;
        status["observedGeneration"] = statuses.observed_generation(looks_done).into();
        let is_allowed = number(&status["disruptionsAllowed"]) > 0;
        let (truth, reason) =
            if is_allowed { ("True", "SufficientPods") } else { ("False", "InsufficientPods") };
        let mut allowed = statuses.condition("DisruptionAllowed", truth, reason, "");
        allowed["observedGeneration"] = status["observedGeneration"].clone();
        status["conditions"] = json!([allowed]);
        status
    }
}

fn disrupted_pods(status: &Value) -> impl Iterator<Item = (&String, &Value)> {
    status["disruptedPods"].as_object().into_iter().flat_map(Map::iter)
}
