//! The plan for a template that its kind's rules hold up. Its copies stay as they are.

use towline_api::binding::BindingSpec;
use towline_kinds::RuleError;

use crate::binding::spec::on_hold;
use crate::model::{CopySpec, Plan, Reason, Situation, Template, Verdict, WorkChange, WorkChanges};
use crate::select::policies::governing;

pub(super) fn rule_failed(
    situation: &Situation,
    template: &Template,
    planned: Option<BindingSpec>,
    error: &RuleError,
) -> Plan {
    let verdict = Verdict::no(Reason::RuleFailed, error.to_string());
    let plan = held(situation, on_hold(situation, template, planned), verdict);
    Plan { wake_after: error.retry_after, ..plan }
}

/// A user can still stop the agents' writes, and spare the copies. Undoing either waits for the rule.
pub(super) fn held(situation: &Situation, mut binding: BindingSpec, why: Verdict) -> Plan {
    let mut works = WorkChanges::new();
    if let Some((policy, _)) = governing(situation) {
        let rules = &policy.spec.rules;
        if rules.preserves() {
            binding.rules.preserve_resources_on_deletion = Some(true);
        }
        let kept = situation.own_copies().filter(|copy| !copy.spec.is_removal());
        for copy in kept.filter(|copy| situation.fleet.contains_key(copy.cluster())) {
            let suspended = copy.spec.suspended || rules.suspension.covers(copy.cluster());
            let preserve = copy.spec.preserve || rules.preserves();
            if (suspended, preserve) != (copy.spec.suspended, copy.spec.preserve) {
                let spec = CopySpec { suspended, preserve, ..CopySpec::clone(&copy.spec) };
                works.insert(copy.cluster().into(), WorkChange::Write(Box::new(spec)));
            }
        }
    }
    Plan { binding: Some(binding), works, ..Plan::unchanged(situation, why) }
}
