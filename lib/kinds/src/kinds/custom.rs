//! Custom resources, of which Towline knows only the common conventions, and their CRDs.

use serde_json::Value;

use crate::facts::{ApplyOrder, Facts, Hazard};
use crate::health::{Health, condition_is, fail_if, wait_for};
use crate::interpreter::Interpreter;
use crate::json::items;

pub(super) struct CustomResource(pub(super) ApplyOrder);
pub(super) struct CustomResourceDefinition;

impl Interpreter for CustomResource {
    fn facts(&self) -> Facts {
        Facts { is_custom: true, hazard: Some(Hazard::MayHoldData), ..Facts::applied_with(self.0) }
    }

    fn reported_failure(&self, status: &Value) -> Option<String> {
        let says = |name: &str, truth: &str| {
            items(&status["conditions"]).any(|c| c["type"] == name && c["status"] == truth)
        };
        if says("Ready", "True") {
            return None;
        }
        if let Some(phase @ ("Failed" | "Error")) = status["phase"].as_str() {
            return Some(format!("its phase is {phase}"));
        }
        let failures = [("Failed", "True"), ("Available", "False")];
        let (name, truth) = failures.into_iter().find(|(name, truth)| says(name, truth))?;
        Some(format!("its condition {name} is {truth}"))
    }
}

impl Interpreter for CustomResourceDefinition {
    fn facts(&self) -> Facts {
        Facts::applied_with(ApplyOrder::NamespacesAndCrds)
    }

    fn status_health(&self, crd: &Value) -> Health {
        let is_established = condition_is(&crd["status"], "Established", "True");
        fail_if(crd, "NamesAccepted", "False")
            .and(wait_for(is_established, "the CRD is not established yet"))
    }
}
