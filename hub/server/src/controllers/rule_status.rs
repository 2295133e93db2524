//! Writes the status of ResourceInterpreterCustomizations.

use std::sync::Arc;

use jiff::Timestamp;
use towline_api::customization::Customization;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_kube::queue::Next;
use towline_plan::index::Freshness;
use towline_plan::status::rule::rule_status;

use super::timers::retry;
use crate::storage::store::Store;
use crate::watch::SharedIndex;

pub(crate) struct RuleStatus {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) rules: Store<Customization>,
}

impl RuleStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, name: NamespacedName) -> Next {
        let (rule, rivals, definition) = {
            let index = self.index.read();
            // The end of a list queues every rule again.
            let is_current = index.freshness() == Freshness::Current;
            let Some(rule) = index.rule(&name).filter(|_| is_current) else { return Next::Done };
            let kind =
                ObjectKey::new(&rule.spec.target.api_version, &rule.spec.target.kind, "", "");
            let definition = index.definition(&kind).unwrap_or_default();
            (rule.clone(), index.rules_for(&kind.group, &kind.kind), definition)
        };
        let status = rule_status(&rule, &rivals, &definition, Timestamp::now());
        let saved = self.rules.save_status(&rule, &status).await;
        saved.map_or_else(|error| retry(name, &error), |()| Next::Done)
    }
}
