use serde_json::json;

use super::fixtures::{Fixture, expand_conditions, parse};
use crate::shows_generation;

const FIXTURES: &str = r#"
= example.com Widget
healthy | {"status": {"phase": "Running", "conditions": ["Available=True@2", "Other=False@1"]}}
healthy | {"status": {"observedGeneration": "2"}}
healthy | {"status": {"observedGeneration": "7d9f6c5b8"}}
healthy | {"status": {"observedGeneration": "7796554488"}}
healthy | {"status": {"conditions": ["Failed=True", "Ready=True"]}}
progressing | {"status": {"observedGeneration": "1"}} | has not seen
progressing | {"status": {"observedGeneration": 1, "phase": "Failed"}} | has not seen
progressing | {"status": {"observedGeneration": 2, "conditions": ["Available=True@1"]}} | Available is from before
progressing | {"status": {"observedGeneration": 1, "conditions": ["Ready=True@2"]}} | has not seen
progressing | {"status": {"observedGeneration": 1, "conditions": ["Ready=False/Bad/no disk@2"]}} | no disk
progressing | {"status": {"conditions": ["Accepted=Unknown"]}} | Accepted is Unknown
progressing | {"status": {"conditions": ["Programmed=False/Pending"]}} | Pending
failed | {"status": {"conditions": ["Available=False/Down/no pods", "Ready=True"]}} | no pods
failed | {"status": {"conditions": ["Accepted=False"]}} | Accepted is False
failed | {"status": {"conditions": ["Programmed=False"]}} | Programmed is False
failed | {"status": {"conditions": ["Failed=True"]}} | Failed is True
failed | {"status": {"phase": "Degraded", "message": "no quorum"}} | its phase is Degraded: no quorum
failed | {"status": {"state": "ERROR"}} | its state is ERROR

# Kubernetes' own kinds keep to kstatus.
= resource.k8s.io DeviceClass
healthy | {"status": {"phase": "Failed", "conditions": ["Accepted=False"]}}
"#;

#[test]
fn a_kind_with_no_rule_is_judged_by_the_conventions() {
    parse(FIXTURES).iter().for_each(Fixture::check);
}

#[test]
fn only_the_present_generation_counts_as_shown() {
    for (mut status, expected) in [
        (json!(null), false),
        (json!({"conditions": ["Ready=True"]}), false),
        (json!({"observedGeneration": 1}), false),
        (json!({"observedGeneration": "7796554488"}), false),
        (json!({"observedGeneration": 2}), true),
        (json!({"observedGeneration": "2"}), true),
        (json!({"conditions": ["Ready=True@2"]}), true),
        (json!({"parents": [{"conditions": ["Accepted=True@2"]}]}), true),
    ] {
        expand_conditions(&mut status);
        let object = json!({"metadata": {"generation": 2}, "status": status});
        assert_eq!(shows_generation(&object), expected, "{object}");
    }
}
