//! The story that `kubectl describe` tells of a template.

use serde_json::json;

use crate::harness::*;

#[test]
fn describing_a_template_tells_of_its_policies_its_schedule_and_its_failures() {
    let (fleet, ns) = (shared(), "story");
    let until_told = |object: &str, reason: &str, part: &str| {
        eventually(|| {
            let described = fleet.hub.kubectl(&format!("-n {ns} describe {object}"));
            let is_told =
                described.lines().any(|line| line.contains(reason) && line.contains(part));
            is_told.then_some(()).ok_or(described)
        });
    };
    let workload = |name| reading(deployment(ns, name, 1), "shared");
    let policy_for = |name: &str, workload: &str, spec| {
        let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": workload});
        let own = json!({"resourceSelectors": [selector], "propagateDeps": true});
        let spec = json!({"spec": with(own, spec)});
        object("policy.karmada.io/v1alpha1", "PropagationPolicy", ns, name, spec)
    };
    let preserving = with(on(&["member1"]), json!({"preserveResourcesOnDeletion": true}));

    fleet.members[1].apply(&[namespace(ns), deployment(ns, "app", 1)]);
    fleet.hub.apply(&[
        namespace(ns),
        config_map(ns, "shared"),
        workload("app"),
        workload("other"),
        policy_for("first", "app", on(&["nowhere"])),
        policy_for("third", "other", preserving),
    ]);
    until_told("deploy/app", "ApplyPolicySucceed", "PropagationPolicy story/first claimed it");
    until_told("deploy/app", "ScheduleBindingFailed", "not in clusterNames");

    let preempting = with(on(&["member2"]), json!({"priority": 1, "preemption": "Always"}));
    fleet.hub.apply(&[policy_for("second", "app", preempting)]);
    until_told("deploy/app", "PreemptPolicySucceed", "from PropagationPolicy story/first");
    until_told("deploy/app", "ScheduleBindingSucceed", "it is scheduled to member2");
    until_told("deploy/app", "SyncFailed", "member2: ");
    until_told("configmap/shared", "DependencyPolicyConflict", "preserveResourcesOnDeletion");

    let bad = replacing("member2", "/spec/no/such", json!(1));
    fleet.hub.apply(&[override_policy(ns, bad)]);
    until_told("deploy/app", "ApplyOverridePolicyFailed", "path /spec/no/such");

    fleet.until_ready(ns, "other-deployment");
    let routine = ["PropagationPolicy story/third claimed it", "it is scheduled to member1"];
    eventually(|| match fleet.hub.events(ns, "other") {
        events if events == routine => Ok(()),
        events => Err(events.join("\n")),
    });
}
