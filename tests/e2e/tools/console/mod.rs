//! The console, in a real browser.

pub(super) mod crowded;

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::*;

const MARKUP: &str = r#"<img src=x onerror="document.title='run'"><b>bold</b>"#;
const LOG: &str = "cluster=member1&namespace=default&container=main";
const DOWN: char = '\u{e015}';
const ENTER: char = '\u{e007}';

#[test]
fn the_console_answers_only_its_own_address_and_only_reads() {
    let console = Console::start(&shared().hub.kubeconfig, &[]);
    let (host, token) = console
        .address
        .trim_start_matches("http://")
        .trim_end_matches('/')
        .split_once('/')
        .unwrap();
    assert!(host.starts_with("127.0.0.1:"));
    let ask = |line: &str, named: &str| {
        let mut connection = TcpStream::connect(host).unwrap();
        write!(connection, "{line} HTTP/1.1\r\nHost: {named}\r\nConnection: close\r\n\r\n")
            .unwrap();
        std::io::read_to_string(connection).unwrap()
    };
    for (line, named, status) in [
        (format!("GET /{token}/"), host, "200"),
        (format!("GET /{token}/api/fleet"), "localhost:1", "200"),
        (format!("GET /{token}/api/fleet"), "127.0.0.1.example.com", "403"),
        ("GET /".into(), host, "403"),
        ("GET /api/fleet".into(), host, "403"),
        (format!("GET /{}/api/fleet", &token[1..]), host, "403"),
        (format!("POST /{token}/api/fleet"), host, "405"),
        (format!("GET /{token}/../Cargo.toml"), host, "404"),
        (format!("GET /{token}/api/cluster?name=..%2Fclusters%2Fmember1"), host, "502"),
        (format!("GET /api/log?{LOG}&pod=a"), host, "403"),
        (format!("POST /{token}/api/pods?cluster=member1"), host, "405"),
    ] {
        let answer = ask(&line, named);
        assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{line} as {named}: {answer}");
        assert_has(&answer, "content-security-policy: default-src 'none'; script-src 'self';");
    }
    for (query, why) in [
        (
            format!("log?{LOG}&pod=..%2Fconfigmaps%2Fa"),
            "is no name of a namespace, pod or container",
        ),
        (format!("log?{LOG}&pod=a&cluster=..%2F.."), "is no cluster"),
        ("pods?cluster=member1%2Fproxy&kind=Pod&name=a".into(), "is no cluster"),
    ] {
        assert_has(&ask(&format!("GET /{token}/api/{query}"), host), why);
    }
}

#[test]
fn a_release_is_followed_through_its_approval() {
    // The shared fleet's short progress deadline would fail a release on a busy machine.
    let (fleet, ns) = (exclusive(), "console-release");
    let stages = json!([
        {"name": "canary", "clusters": {"clusterNames": ["member1"]}},
        {"name": "shops", "approval": true},
    ]);
    let staged = policy(ns, with(on(&BOTH), json!({"towline": {"rollout": {"stages": stages}}})));
    let approve =
        format!("rollout approve pp/{} -n {ns}", staged["metadata"]["name"].as_str().unwrap());
    fleet.hub.apply(&[namespace(ns), config_map(ns, "settings"), staged]);
    let workload = format!("workload/-/ConfigMap/{ns}/settings");
    let console = Console::start(&fleet.hub.kubeconfig, &["-n", ns]);
    let browser = Browser::start();
    browser.open(&console.page(&workload));
    browser.until_text("[aria-label=Release]", "WaitingForApproval");
    browser.until_text("[aria-label=Clusters]", "stage canary, release 1");
    browser.click("[aria-label=Release] a");
    browser.until_text("[aria-label=Stages]", "Gates: approval");
    fleet.run(&approve);
    browser.until_text("[aria-label=Stages]", "Approved by");
    browser.until_text("[aria-label=History]", "Succeeded");
    browser.until_text("[aria-label=History]", &format!("Added {ns}/settings"));
    assert_eq!(browser.complaints(), json!([]));

    let limited = Console::start(&fleet.hub.as_reader_of(ns, &["resourcebindings"]), &["-n", ns]);
    browser.open(&limited.page(&workload));
    browser.until_text("[aria-label=Release]", "you may not list releases");
    browser.until_text("[aria-label=Rollout]", "2 of 2 clusters have revision");

    let approver = fleet.hub.as_reader_of(ns, &["releases"]);
    let limited = Console::start(&approver, &["-n", ns]);
    browser.open(&limited.page(&format!("releases/{ns}/all")));
    browser.until_text("[aria-label=Stages]", "the stages' gates are unknown");
    let history =
        format!("rollout history pp/all -n {ns} --revision 1 --kubeconfig {}", approver.display());
    assert_has(&fleet.run(&history), "the stages' gates are unknown");
}

#[test]
fn a_drift_appears_without_a_reload_and_its_markup_stays_text() {
    let (fleet, ns) = (shared(), "console");
    let console = Console::start(&fleet.hub.kubeconfig, &["-n", ns]);
    let browser = Browser::start();
    browser.open(&console.page("cluster/member1"));
    browser.evaluate("window.neverReloaded = true");
    for card in ["[aria-label=Workloads]", "[aria-label=Drift]"] {
        browser.until_text(card, "only the namespace console, so the rest is unknown");
    }
    browser.click(".brand");
    browser.until_text("main", "Nothing is placed in the namespace console");

    let keeping = json!({"towline": {"applyStrategy": {"whenToApply": "IfNotDrifted"}}});
    fleet.hub.apply(&[
        namespace(ns),
        with(config_map(ns, "settings"), long_value("")),
        deployment(ns, "app", 4),
        policy(ns, with(with(on(&BOTH), divided()), keeping)),
    ]);
    browser.until_text(".tiles", "Workloads Ready\n2 of 2");
    fleet.members[1].patch(&at("configmaps", ns, "settings"), colour(&format!("{MARKUP}\u{202e}")));
    browser.click("[aria-label='console/settings on member2: Drifted']");
    browser.until_text("pre.member", &format!("{MARKUP}\\u{{202e}}"));
    browser.until_text("pre.hub", "red");
    browser.until_text("[aria-label=Events]", "Drifted changed from False to True");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    assert_eq!(browser.evaluate("document.title"), "ConfigMap console/settings · Towline");

    browser.click(".drift h3 a");
    browser.until_text("[aria-label=Link]", "the agent is sending heartbeats");
    browser.until_text("pre.member", MARKUP);
    a_difference_deep_in_a_value_is_shown(fleet, &browser, ns);
    browser.until_text("[aria-label=Drift]", "None shows here");

    // By keyboard alone.
    browser.click(".brand");
    browser.until_text(".tiles", "Workloads Ready\n2 of 2");
    browser.press("[role=grid]", &format!("{DOWN}{ENTER}"));
    browser.until_text("h1", "console/settings");
    browser.evaluate("history.back()");
    browser.press("input[type=search]", "APP");
    browser.until_text(".legend", "1 of 2 workloads");
    browser.press("[role=grid]", &ENTER.to_string());
    browser.until_text(".shares", "4 × 1/2 = 2");
    browser.until_text("[aria-label=Clusters]", "member3\tRejected\tit is not in clusterNames");
    pods_and_events_are_fetched_only_on_request(fleet, &browser, ns);
    assert_eq!(browser.evaluate("window.neverReloaded"), true);

    let own_address = browser.evaluate("location.href");
    browser.open("about:blank");
    browser.open(own_address.as_str().unwrap());
    browser.until_text("[aria-label=Rollout]", "2 of 2 clusters have revision");
    assert_eq!(browser.complaints(), json!([]));

    drop(console);
    browser.until_text("#link", "Disconnected");
    let limited = Console::start(&fleet.hub.as_reader_of(ns, &["resourcebindings"]), &["-n", ns]);
    browser.open(&limited.page(&format!("workload/apps/Deployment/{ns}/app")));
    browser.click("[aria-label='Show the pods on member1']");
    browser.until_text("[data-cluster=member1]", "You may not see this: ");
    browser.until_text("[data-cluster=member1]", "clusters/proxy");
    let forbidden = Console::start(&fleet.hub.as_user("nobody"), &[]);
    browser.open(&forbidden.address);
    browser.until_text("main", "You may not list these bindings");
}

/// The browser shows the Deployment's page.
fn pods_and_events_are_fetched_only_on_request(fleet: &Fleet, browser: &Browser, ns: &str) {
    let requests = |endpoint: &str| {
        format!(
            "performance.getEntriesByType('resource').filter(entry => entry.name.includes('api/{endpoint}?')).length"
        )
    };
    browser.until_text("[data-cluster=member2]", "Show pods");
    assert_eq!(browser.evaluate(&requests("pods")), 0);
    browser.click("[aria-label='Show the pods on member2']");
    let pods = fleet.members[1].list("pods", ns);
    assert_eq!(pods.len(), 2);
    for pod in &pods {
        let name = pod["metadata"]["name"].as_str().unwrap();
        browser.until_text("[data-cluster=member2] td", &format!("{name}\n✓\nRunning"));
    }
    browser.until_text("[data-cluster=member2]", "ScalingReplicaSet");

    // The page follows the change, and asks the member nothing for it.
    fleet.hub.patch(&at("deployments", ns, "app"), scale(6));
    browser.until_text(".shares", "6 × 1/2 = 3");
    fleet.until_replicas(ns, "app", json!([3, 3, null]));
    assert_eq!(browser.evaluate(&requests("pods")), 1);
    browser.click("[aria-label='Refresh the pods on member2']");
    browser.until("document.querySelectorAll('[data-action=log]').length", json!(3));
    assert_eq!(browser.evaluate(&requests("log")), 0);
}

/// A value of 300 lines, of which the 200th ends in this.
fn long_value(end: &str) -> Value {
    let line = |number| format!("key{number}: value{}\n", if number == 200 { end } else { "" });
    json!({"data": {"file": String::from_iter((1..=300).map(line))}})
}

/// The browser shows member2's page. This leaves no drift.
fn a_difference_deep_in_a_value_is_shown(fleet: &Fleet, browser: &Browser, ns: &str) {
    let settings = at("configmaps", ns, "settings");
    fleet.members[1].patch(&settings, with(colour("red"), long_value(" \t")));
    browser.until_text("pre.member", "key199: value\nkey200: value·⇥\nkey201: value");
    browser.until_text("pre.hub", "key199: value\nkey200: value\nkey201: value");
    browser.until_text(".drift td", "/data/file line 200");
    let printed = fleet.run_failing(&format!("diff -n {ns}"));
    assert_has(&printed, "@@ /data/file, line 200\n  …\n  key197: value\n");
    assert_has(&printed, "- key200: value\n+ key200: value·⇥\n  key201: value\n");
    fleet.members[1].patch(&settings, long_value(""));
}
