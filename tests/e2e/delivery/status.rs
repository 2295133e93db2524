//! Status that can be trusted.

use serde_json::{Value, json};

use crate::harness::*;

fn truths(object: &Value, kinds: &[&str]) -> String {
    kinds
        .iter()
        .map(|kind| condition(object, kind)["status"].as_str().map_or("-", |status| &status[..1]))
        .collect()
}

const OF_WORK: [&str; 5] = ["Applied", "Progressing", "Available", "Degraded", "Ready"];

#[test]
fn a_ready_placement_says_so_on_every_object() {
    let (fleet, ns) = (shared(), "ready");
    fleet.place_app(ns, &BOTH);
    let binding = fleet.hub.get(&binding(ns, "app-deployment"));
    let status = &binding["status"];
    assert_eq!(
        (&status["phase"], &status["observedGeneration"]),
        (&json!("Ready"), &binding["metadata"]["generation"])
    );
    assert_eq!(
        truths(&binding, &["Scheduled", "FullyApplied", "Available", "Degraded", "Ready"]),
        "TTTFT"
    );
    for (index, member) in BOTH.into_iter().enumerate() {
        let entry = &status["aggregatedStatus"][index];
        let seen = json!([
            entry["clusterName"],
            entry["phase"],
            entry["applied"],
            entry["health"],
            entry["appliedRevision"],
            entry["status"]["readyReplicas"]
        ]);
        assert_eq!(seen, json!([member, "Ready", true, "Healthy", status["revision"], 1]));

        let work = fleet.work(member, "Deployment", ns, "app");
        assert_eq!(
            (truths(&work, &OF_WORK).as_str(), &work["status"]["phase"]),
            ("TFTFT", &json!("Ready"))
        );
        assert_eq!(work["status"]["manifestStatuses"][0]["identifier"]["resource"], "deployments");
        let cluster = fleet.hub.until(&at("clusters", "", member), is_ready);
        assert_eq!(
            (
                truths(&cluster, &["Connected", "APIServerHealthy"]).as_str(),
                &cluster["status"]["phase"]
            ),
            ("TT", &json!("Ready"))
        );
    }
    let policy = fleet.hub.until(&at("propagationpolicies", ns, "all"), is_ready);
    assert_eq!(
        json!([policy["status"]["phase"], policy["status"]["matched"], policy["status"]["ready"]]),
        json!(["Ready", 2, 2])
    );

    let announced = |message: &String| {
        message.starts_with("Phase changed from Progressing to Ready; ")
            && message.contains("Available changed from")
    };
    eventually(|| {
        Some(fleet.hub.events(ns, "app-deployment"))
            .filter(|events| events.iter().any(announced))
            .ok_or("no such Event".into())
    });
}

#[test]
fn a_broken_image_is_never_ready_and_turns_degraded() {
    const WHY: &str = "cannot pull image example.com/app:broken; old replicas still running: 1";
    let (fleet, ns) = (shared(), "broken");
    fleet.place_app(ns, &BOTH);
    let (template, bound) = (at("deployments", ns, "app"), binding(ns, "app-deployment"));
    let before = fleet.hub.get(&bound);
    let history = fleet.hub.history(&bound);

    fleet.hub.patch(&template, set_image("example.com/app:broken"));
    let states = history.until(|binding| {
        binding["status"]["summary"]["degraded"] == 2
            && message(binding, "Degraded") == format!("member1, member2: {WHY}")
    });
    for state in &states {
        let of_old_revision = state["status"]["revision"] == before["status"]["revision"];
        assert!(
            of_old_revision || state["status"]["phase"] == "Progressing" && !is_ready(state),
            "{state:#}"
        );
        assert!(
            state["metadata"]["generation"] == before["metadata"]["generation"] || !is_ready(state),
            "{state:#}"
        );
    }
    let first_word = states
        .iter()
        .find(|state| state["status"]["revision"] != before["status"]["revision"])
        .unwrap();
    assert_eq!(truths(first_word, &["Degraded"]), "F", "not before the deadline");
    assert_eq!(
        truths(states.last().unwrap(), &["FullyApplied", "Available", "Degraded", "Ready"]),
        "TFTF"
    );
    assert_eq!(truths(&fleet.work("member1", "Deployment", ns, "app"), &OF_WORK), "TTFTF");
    assert_eq!(
        fleet.members[0].get(&template)["status"]["availableReplicas"],
        1,
        "the old pod still runs"
    );
    fleet
        .hub
        .try_kubectl(
            &format!("-n {ns} wait --for=condition=Ready rb/app-deployment --timeout=0"),
            "",
        )
        .unwrap_err();
    fleet.hub.until(&at("propagationpolicies", ns, "all"), reason_is("Ready", "TemplatesNotReady"));

    fleet.hub.patch(&template, set_image("example.com/app:v2"));
    assert_eq!(truths(&fleet.until_ready(ns, "app-deployment"), &["Degraded"]), "F");
}

#[test]
fn another_controllers_condition_is_left_alone() {
    let (fleet, ns) = (shared(), "foreign");
    fleet.place_app(ns, &["member1"]);
    let bound = binding(ns, "app-configmap");
    let theirs = json!({"type": "Audited", "status": "True", "reason": "Fine", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    fleet.hub.patch_status(&bound, json!({"conditions": [theirs]}));
    assert_eq!(fleet.until_ready(ns, "app-configmap")["status"]["conditions"][0], theirs);
}

#[test]
fn a_secrets_binding_never_holds_a_plain_hash() {
    let (fleet, ns) = (shared(), "sealed");
    let template = at("secrets", ns, "db");
    let history = fleet.hub.history(&binding(ns, "db-secret"));
    fleet.send(ns, &[secret(ns, "db", "weak")], json!({}));
    let wait = format!("wait secret/db -n {ns}");
    fleet.run(&wait);
    let work = fleet.work("member1", "Secret", ns, "db");
    let copy = fleet.members[0].version(&template);

    // As `kubectl replace` does.
    let key = |secret: &serde_json::Value| {
        secret["metadata"]["annotations"]["towline.dev/seal-key"].clone()
    };
    let first_key = key(&fleet.hub.get(&template));
    fleet.hub.patch(&template, json!({"metadata": {"annotations": null}}));
    fleet.hub.until(&template, |secret| key(secret).is_string() && key(secret) != first_key);
    fleet.run(&wait);
    assert_eq!(fleet.work("member1", "Secret", ns, "db")["spec"], work["spec"]);
    assert_eq!(fleet.members[0].version(&template), copy);

    let explained = fleet.run(&format!("explain secret/db -n {ns} -o json"));
    history.until(is_ready);
    let shown = json!([history.all(), fleet.hub.list("events", ns), explained]).to_string();
    let extras = &work["spec"]["towline"];
    for hidden in [&extras["contentHash"], &extras["revision"], &first_key] {
        assert!(!shown.contains(hidden.as_str().unwrap()), "{hidden} is in {shown}");
    }
}
