//! What is wrong with one pod.

use super::*;

fn running(since: i64, is_ready: bool, restarts: i64) -> Value {
    let last = if restarts > 0 { ended("Error", 3) } else { json!({}) };
    let state = json!({"running": {"startedAt": at(since)}});
    json!({"restartCount": restarts, "ready": is_ready, "started": true, "state": state, "lastState": last})
}

#[test]
fn every_phase_of_a_failing_pull_has_one_text() {
    let error = r#"failed to pull and unpack image "example.com/web:2": failed to resolve reference "example.com/web:2": example.com/web:2: not found"#;
    let back_off = r#"Back-off pulling image "example.com/web:2""#;
    let failed = format!(
        r#"Failed to pull image "example.com/web:2": rpc error: code = NotFound desc = {error}"#
    );
    for status in [
        waiting("ErrImagePull", error),
        waiting("ImagePullBackOff", back_off),
        waiting("ImagePullBackOff", &format!("{back_off}: ErrImagePull: {error}")),
    ] {
        assert_eq!(cause(&[pod(status.clone())]), "cannot pull image example.com/web:2");
        assert_eq!(
            cause(&[pod(status), event("pod", 10, "Failed", &failed)]),
            "cannot pull image example.com/web:2: it is not in the registry"
        );
    }
}

#[test]
fn every_phase_of_a_crash_loop_has_one_text_until_the_next_step() {
    for status in [
        backing_off(5, ended("Error", 3)),
        running(3595, true, 6),
        running(3400, false, 7),
        json!({"restartCount": 19, "state": ended("Error", 3), "lastState": ended("Error", 3)}),
    ] {
        assert_eq!(cause(&[pod(status)]), "container web keeps exiting with code 3 (5+ restarts)");
    }
    assert!(cause(&[pod(backing_off(20, ended("Error", 3)))]).ends_with("(20+ restarts)"));
}

#[test]
fn a_container_that_has_recovered_or_is_only_starting_is_not_blamed() {
    for status in [
        running(3500, true, 9),
        running(100, false, 9),
        running(3599, false, 1),
        running(3599, false, 0),
        waiting("ContainerCreating", ""),
    ] {
        assert_eq!(cause(&[pod(status.clone())]), "", "{status}");
    }
    let mut leaving = pod(backing_off(5, ended("Error", 3)));
    leaving["metadata"]["deletionTimestamp"] = json!(at(3600));
    assert_eq!(cause(&[leaving]), "");
}

#[test]
fn a_crash_says_how_it_came_about() {
    let liveness = event("pod", 3570, "Unhealthy", &format!("Liveness probe failed: {SECRET}"));
    for (last, expected) in [
        (ended("OOMKilled", 137), "keeps running out of memory (OOMKilled)"),
        (ended("StartError", 128), "cannot be started: check its command and mounts"),
        (ended("Error", 137), "fails its liveness probe, and is restarted"),
        (ended("Error", 1), "keeps exiting with code 1"),
    ] {
        let found = cause(&[pod(backing_off(2, last)), liveness.clone()]);
        assert_eq!(found, format!("container web {expected} (1+ restarts)"));
    }
}

#[test]
fn an_init_container_is_blamed_until_it_has_completed() {
    let with_init = |mut status: Value| {
        status["name"] = "setup".into();
        let mut pod = pod(waiting("PodInitializing", ""));
        pod["spec"]["initContainers"] = json!([{"name": "setup"}]);
        pod["status"]["initContainerStatuses"] = json!([status]);
        cause(&[pod])
    };
    assert_eq!(
        with_init(backing_off(1, ended("Error", 2))),
        "init container setup keeps exiting with code 2 (1+ restarts)"
    );
    assert_eq!(with_init(json!({"restartCount": 4, "state": ended("Completed", 0)})), "");
}

#[test]
fn a_probe_is_blamed_only_for_this_run_of_this_pod_and_while_it_fails() {
    let message =
        format!("Readiness probe failed: HTTP probe failed with statuscode: 503\n{SECRET}");
    let failed = |about, second| event(about, second, "Unhealthy", &message);
    let unready = pod(running(3000, false, 0));
    assert_eq!(
        cause(&[unready.clone(), failed("pod", 3500)]),
        "container web fails its readiness probe: it answers 503"
    );
    assert_eq!(cause(&[unready.clone(), failed("pod", 2000), failed("namesake", 3500)]), "");
    assert_eq!(cause(&[pod(running(3000, true, 0)), failed("pod", 3500)]), "");

    let mut by_command = unready.clone();
    by_command["spec"]["containers"][0]["readinessProbe"] = json!({"exec": {}});
    assert_eq!(
        cause(&[by_command, failed("pod", 3500)]),
        "container web fails its readiness probe"
    );

    let mut starting = unready;
    starting["status"]["containerStatuses"][0]["started"] = false.into();
    let refused = "(combined from similar events): Startup probe failed: dial tcp 10.0.0.7:80: connect: connection refused";
    assert_eq!(
        cause(&[starting, event("pod", 3500, "Unhealthy", refused)]),
        "container web fails its startup probe: the connection is refused"
    );
}

#[test]
fn missing_configuration_is_named_and_no_other_error_is_quoted() {
    for (message, expected) in [
        (r#"secret "login" not found"#, "Secret login does not exist"),
        ("couldn't find key url in ConfigMap shop/db", "ConfigMap db has no key url"),
        (
            "container has runAsNonRoot and image will run as root",
            "container web has runAsNonRoot, and may run as root",
        ),
        (
            r#"invalid environment variable "KEY=hunter2""#,
            "container web cannot be started: check its command and mounts",
        ),
    ] {
        assert_eq!(cause(&[pod(waiting("CreateContainerConfigError", message))]), expected);
    }
    for (message, expected) in [
        (r#"configmap "site" not found"#, "ConfigMap site does not exist"),
        (
            "references non-existent secret key: ca.crt",
            "the source of volume tls has no key ca.crt",
        ),
        ("mount failed: exit status 32: -o password=hunter2", "a volume cannot be mounted"),
    ] {
        let message = format!(r#"MountVolume.SetUp failed for volume "tls" : {message}"#);
        let failed = event("pod", 10, "FailedMount", &message);
        let mut pod = pod(waiting("ContainerCreating", ""));
        assert_eq!(cause(&[pod.clone(), failed.clone()]), expected);
        pod["status"]["conditions"] =
            json!([{"type": "PodReadyToStartContainers", "status": "True"}]);
        assert_eq!(cause(&[pod, failed]), "");
    }
}

#[test]
fn the_schedulers_reasons_lose_their_counts() {
    for message in [
        "0/3 nodes are available: 1 node(s) had untolerated taint {a.io/b: }, 2 Insufficient cpu. preemption: 0/3 nodes are available: 3 No preemption victims found for incoming pod.",
        "0/40 nodes are available: 10 Insufficient cpu, 30 node(s) had untolerated taint {a.io/b: }. no new claims to deallocate, preemption: not eligible.",
    ] {
        let mut pod = pod(json!({}));
        let scheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        pod["status"] = json!({"phase": "Pending", "conditions": [scheduled]});
        assert_eq!(
            cause(&[pod]),
            "no node fits: Insufficient cpu, node(s) had untolerated taint {a.io/b: }"
        );
    }
}

#[test]
fn a_pod_that_failed_long_ago_explains_only_a_job() {
    let mut failed = pod(json!({"restartCount": 0, "state": ended("Error", 4)}));
    failed["status"]["phase"] = "Failed".into();
    let job = Workload { runs_once: true, ..app() };
    assert_eq!(cause_for(&job, &[failed.clone()]), "container web exited with code 4");

    failed["status"]["reason"] = "Evicted".into();
    failed["status"]["message"] =
        "The node was low on resource: memory. Threshold quantity: 100Mi, available: 91Mi. ".into();
    assert_eq!(cause(&[failed.clone()]), "");
    failed["status"]["conditions"] =
        json!([{"type": "DisruptionTarget", "lastTransitionTime": at(3590)}]);
    assert_eq!(cause(&[failed]), "a pod was evicted, because its node was low on memory");
}
