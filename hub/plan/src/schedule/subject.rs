//! What every stage of scheduling and failover reads, and none changes.

use towline_api::binding::BindingSpec;
use towline_api::policy::{OwnRules, Rules};

use super::request::Request;
use crate::model::{Barred, NONE_BARRED, Schedule, Situation, Template, Traits};
use crate::select::clusters::untolerated;
use crate::select::limits::Limits;

/// A template, with the rules that are in effect for it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) situation: &'a Situation,
    pub(crate) template: &'a Template,
    /// It has the rules that are in effect, and all else as it was stored.
    pub(crate) binding: &'a BindingSpec,
    pub(crate) rules: &'a Rules,
    pub(crate) own_rules: &'a OwnRules,
    /// A user has ordered it scheduled afresh, so whatever should move does, and now.
    pub(crate) reschedule_ordered: bool,
    /// The clusters that workload affinity closes to it, once those are worked out.
    pub(crate) barred: &'a Barred,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(
        situation: &'a Situation,
        template: &'a Template,
        binding: &'a BindingSpec,
    ) -> Self {
        Self {
            situation,
            template,
            binding,
            rules: &binding.rules,
            own_rules: &binding.towline.rules,
            reschedule_ordered: binding.reschedule_triggered_at > binding.towline.rescheduled_for,
            barred: &NONE_BARRED,
        }
    }

    pub(crate) fn request(self, previous: &'a Schedule) -> Request<'a> {
        let mut request =
            Request::new(&self.rules.placement, self.template, &self.situation.fleet, previous);
        request.barred = self.barred;
        request.within(self.limits())
    }

    pub(crate) fn limits(self) -> Limits<'a> {
        Limits::on(self.situation, self.binding)
    }

    /// Whether no taint and no limit keeps a new copy off the cluster.
    pub(crate) fn is_open(self, cluster: &str, traits: &Traits) -> bool {
        untolerated(&self.rules.placement, traits).next().is_none()
            && self.limits().against_new_copy(cluster, traits).is_none()
    }

    /// Whether a user asked for the clusters to be chosen again, by an order or by editing the placement.
    pub(crate) fn is_change_requested(self, previous: &Schedule) -> bool {
        self.reschedule_ordered || self.request(previous).is_edited()
    }
}
