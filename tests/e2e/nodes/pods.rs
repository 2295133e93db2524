//! Pods that really fail, and the real nodes themselves. The test of add-ons shares this fleet.

use std::process::Command;

use serde_json::{Value, json};
use towline_images::Packing;

use crate::harness::*;

#[test]
fn an_add_on_serves_pods_that_fail_are_never_ready_and_the_nodes_leave_nothing() {
    let fleet = with_real_nodes("real nodes", 2, 1);
    let hub = Cluster::new(&fleet.sandbox, "hub");
    let sandbox = |line: &str| fleet.shell(&hub, &format!("towline sandbox {line} --dir ../.."));
    busybox_image(BUSYBOX).write(&fleet.desk().join("busybox.tar"), Packing::Plain).unwrap();
    assert_eq!(run(&mut sandbox("load busybox.tar")), format!("loaded {BUSYBOX}\n"));
    assert_has(
        &run_failing(&mut sandbox("load deploy/admission.yaml")),
        "loading deploy/admission.yaml into member1-node",
    );
    assert_has(&run_failing(&mut sandbox("load busybox.tar --member hub")), r#"no member "hub""#);

    std::thread::scope(|scope| {
        scope.spawn(|| a_bad_image_is_stopped_by_a_rollout(&fleet, &hub));
        scope.spawn(|| {
            super::add_ons::the_manual_installs_upgrades_and_removes_a_chart(&fleet, &hub)
        });
        scope.spawn(|| a_crash_loop_is_never_ready(&fleet, &hub));
        scope.spawn(|| what_keeps_a_pod_from_running_is_named_on_the_hub(&hub));
        scope.spawn(|| super::tunnel::every_command_works(&fleet, &hub, "member1", "talking"));
        scope.spawn(|| a_crash_loop_replaces_no_copy(&fleet, &hub));
        scope.spawn(|| the_console_shows_the_end_of_a_log_as_text(&fleet, &hub));
    });

    // A node that is stopped keeps its images.
    run(&mut sandbox("stop member1-kubelet"));
    run(&mut sandbox("start member1-kubelet"));
    until_web_server_answers(&fleet.members[0], "halted");

    let processes = fleet.node_processes();
    assert!(processes.iter().any(|process| process.command.starts_with("httpd")));
    let own = rustix::process::getuid().as_raw();
    // Only the `cat` that holds the namespace is the user's own.
    let mut others = processes.iter().filter(|process| process.command != "cat");
    assert!(others.all(|process| process.uid != 0 && process.uid != own), "{processes:#?}");
    run(&mut sandbox("down"));
    eventually(|| match processes.iter().find(|process| process.is_alive()) {
        Some(process) => Err(format!("{process:?} is left")),
        None => Ok(()),
    });
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap();
    assert!(!mounts.contains("/data/nodes"), "{mounts}");
    assert!(!run(Command::new("ip").arg("address")).contains("10.250.0."));
}

fn a_bad_image_is_stopped_by_a_rollout(fleet: &RealFleet, hub: &Cluster) {
    let (ns, [first, second]) = ("halted", [&fleet.members[0], &fleet.members[1]]);
    place_web_server(hub, ns, json!({"towline": {"rollout": {"maxUnavailable": 1}}}));
    let (web, undisturbed) = (at("deployments", ns, "web"), lives(second, ns));
    // Nothing listens there, on the node's own loopback.
    hub.patch(&web, set_image("127.0.0.1:1/web:missing"));
    until_a_container(first, ns, |status| {
        status["state"]["waiting"]["reason"] == "ImagePullBackOff"
    });
    hub.until(&binding(ns, "web-deployment"), |binding| {
        let cause = "cannot pull image 127.0.0.1:1/web:missing: the registry cannot be reached";
        let message = message(binding, "Ready");
        message.starts_with(&format!("ready on 0 of 2 clusters; member1: {cause}; "))
            && message.ends_with("member2: it keeps the previous revision until member1 is Ready")
    });
    assert_eq!(second.get(&web).pointer(IMAGE).unwrap(), BUSYBOX);

    hub.patch(&web, set_image(BUSYBOX));
    first.until(&web, |web| web.pointer(IMAGE).unwrap() == BUSYBOX);
    hub.until(&binding(ns, "web-deployment"), is_ready);
    assert_eq!(lives(second, ns), undisturbed);
    until_web_server_answers(first, ns);
}

/// It has no probe, so Kubernetes calls it available for as long as it runs.
fn running(ns: &str, script: &str) -> Value {
    let container = json!({"image": BUSYBOX, "command": ["sh", "-c", script]});
    with_container(deployment(ns, "app", 1), container)
}

fn until_a_container(member: &Cluster, ns: &str, done: impl Fn(&Value) -> bool) {
    patiently(|| {
        let pods = member.list("pods", ns);
        let found = pods.iter().any(|pod| done(&pod["status"]["containerStatuses"][0]));
        found.then_some(()).ok_or_else(|| json!(pods).to_string())
    });
}

/// Waits until the member has called the Deployment available, and the container has then crashed twice more.
fn until_it_has_flickered(member: &Cluster, ns: &str, states: &History) {
    patiently(|| {
        let was_available = states.all().iter().any(|app| app["status"]["availableReplicas"] == 1);
        was_available.then_some(()).ok_or("it was never available".into())
    });
    until_a_container(member, ns, |status| {
        status["restartCount"].as_i64() >= Some(2) && status["state"]["running"].is_null()
    });
}

fn a_crash_loop_is_never_ready(fleet: &RealFleet, hub: &Cluster) {
    let (ns, member) = ("crashing", &fleet.members[0]);
    let on_hub = hub.history(&binding(ns, "app-deployment"));
    let on_member = member.history(&at("deployments", ns, "app"));
    let script = "echo hunter2 > /dev/termination-log; sleep 3; exit 1";
    hub.apply(&[namespace(ns), running(ns, script), policy(ns, on(&["member1"]))]);
    until_it_has_flickered(member, ns, &on_member);
    let names_the_crash = |binding: &Value| {
        message(binding, "Ready")
            .contains("member1: container main keeps exiting with code 1 (1+ restarts); ")
    };
    on_hub.until(names_the_crash);
    let states = on_hub.all();
    // The container has run and crashed again since, and that is no news.
    assert!(states.iter().skip_while(|state| !names_the_crash(state)).all(names_the_crash));
    assert!(!states.iter().any(|state| state["status"].to_string().contains("hunter2")));
    assert!(!states.is_empty() && !states.iter().any(is_ready), "{:#}", json!(states.last()));

    hub.apply(&[running(ns, "sleep inf")]);
    on_hub.until(is_ready);
}

fn the_console_shows_the_end_of_a_log_as_text(fleet: &RealFleet, hub: &Cluster) {
    let ns = "console-log";
    // It fails once, so that it has an earlier run.
    let script = r"if mkdir /state/ran 2>/dev/null; then echo first run; exit 1; fi; seq 600; printf '<b>bold</b>\033[2J\n'; sleep inf";
    let mount = json!({"volumeMounts": [{"name": "state", "mountPath": "/state"}]});
    let volumes =
        json!({"spec": {"template": {"spec": {"volumes": [{"name": "state", "emptyDir": {}}]}}}});
    let app = with(with_container(running(ns, script), mount), volumes);
    hub.apply(&[namespace(ns), app, policy(ns, on(&["member1"]))]);
    until_a_container(&fleet.members[0], ns, |status| status["restartCount"] == 1);
    hub.until(&binding(ns, "app-deployment"), is_ready);

    let (console, browser) = (Console::start(&hub.kubeconfig, &["-n", ns]), Browser::start());
    browser.open(&console.page(&format!("workload/apps/Deployment/{ns}/app")));
    browser.click("[aria-label='Show the pods on member1']");
    browser.click("[data-action=log]");
    browser.until_text(".tail", r"<b>bold</b>\u{1b}[2J");
    let lines = "[...document.querySelectorAll('.tail span')].map(line => line.lastChild.data)";
    let expected = (102..=600).map(|number| number.to_string());
    let expected = Vec::from_iter(expected.chain([r"<b>bold</b>\u{1b}[2J".into()]));
    assert_eq!(browser.evaluate(lines), json!(expected));
    browser.click("[aria-label='Log of the previous run of main']");
    browser.until(lines, json!(["first run"]));
    assert_eq!(browser.complaints(), json!([]));
}

/// On member2, which runs the oldest Kubernetes.
fn what_keeps_a_pod_from_running_is_named_on_the_hub(hub: &Cluster) {
    let ns = "causes";
    let probe = json!({"httpGet": {"path": "/none", "port": 8080}, "periodSeconds": 2, "timeoutSeconds": 10});
    let cases = [
        (
            "probed",
            json!({"command": ["httpd", "-f", "-p", "8080"], "readinessProbe": probe}),
            json!({}),
            "container main fails its readiness probe: it answers 404",
        ),
        (
            "variable",
            json!({"envFrom": [{"secretRef": {"name": "login"}}]}),
            json!({}),
            "Secret login does not exist",
        ),
        (
            "volume",
            json!({"volumeMounts": [{"name": "pages", "mountPath": "/pages"}]}),
            json!({"volumes": [{"name": "pages", "configMap": {"name": "site"}}]}),
            "ConfigMap site does not exist",
        ),
        (
            "huge",
            json!({"resources": {"requests": {"cpu": "900"}}}),
            json!({}),
            "no node fits: Insufficient cpu",
        ),
    ];
    hub.apply(&[namespace(ns), policy(ns, on(&["member2"]))]);
    for (name, container, pod, _) in &cases {
        let workload = with(deployment(ns, name, 1), json!({"spec": {"template": {"spec": pod}}}));
        hub.apply(&[with_container(workload, with(json!({"image": BUSYBOX}), container.clone()))]);
    }
    for (name, _, _, cause) in cases {
        hub.until(&binding(ns, &format!("{name}-deployment")), |binding| {
            message(binding, "Ready").contains(&format!("; member2: {cause}; "))
        });
    }
}

fn a_crash_loop_replaces_no_copy(fleet: &RealFleet, hub: &Cluster) {
    let (ns, [old, new]) = ("moving", [&fleet.members[0], &fleet.members[1]]);
    let app = [running(ns, "sleep inf")];
    let crash = replacing(
        "member2",
        "/spec/template/spec/containers/0/command/2",
        json!("sleep 5; exit 1"),
    );
    let overrides = override_policy(ns, with(selecting(&app), crash));
    hub.apply(&[namespace(ns), overrides, app[0].clone(), policy(ns, on(&["member1"]))]);
    hub.until(&binding(ns, "app-deployment"), is_ready);

    let (undisturbed, on_new) = (lives(old, ns), new.history(&at("deployments", ns, "app")));
    hub.apply(&[policy(ns, on(&["member2"]))]);
    // The agent is killed before it can store anything, and first sees the copy while it is available.
    on_new.until(Value::is_object);
    fleet.sandbox.kill("member2-agent").unwrap();
    on_new.until(|app| app["status"]["availableReplicas"] == 1);
    block_on(fleet.sandbox.start("member2-agent")).unwrap();
    until_it_has_flickered(new, ns, &on_new);
    assert!(old.get(&at("deployments", ns, "app")).is_object());
    assert_eq!(lives(old, ns), undisturbed);
}
