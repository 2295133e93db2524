//! Custom resources, of which Towline knows only the common conventions, and their CRDs.

use serde_json::Value;

use crate::aggregate::Statuses;
use crate::conventions::{POSITIVE_CONDITIONS, conventional, failure};
use crate::custom_status::custom_status;
use crate::facts::{ApplyOrder, Facts, Hazard};
use crate::generation::if_current;
use crate::health::{Health, condition_is, fail_if, wait_for};
use crate::interpreter::Interpreter;

pub(super) struct CustomResource(pub(super) ApplyOrder);
pub(super) struct CustomResourceDefinition;

impl Interpreter for CustomResource {
    fn facts(&self) -> Facts {
        let hazard = Some(Hazard::MayHoldData);
        Facts { is_custom: true, hazard, apply_order: self.0, ..Facts::with_status() }
    }

    fn status_health(&self, object: &Value) -> Health {
        if_current(object, &POSITIVE_CONDITIONS, conventional(&object["status"]))
    }

    /// An agent of the first release knows fewer conventions.
    fn reported_failure(&self, status: &Value) -> Option<String> {
        failure(conventional(status))
    }

    fn aggregate_status(&self, statuses: &Statuses) -> Value {
        custom_status(statuses, None)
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
