//! Looking inside members from the hub: `get`, `kubeconfig`, and the next step that `explain` gives.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_client::member::{Member, events, pods};
use towline_kube::api::connect;

use crate::harness::*;

/// Each line's first few words.
fn columns(text: &str, count: usize) -> Vec<String> {
    let start = |line: &str| Vec::from_iter(line.split_whitespace().take(count)).join(" ");
    text.lines().map(start).collect()
}

#[test]
fn get_lists_across_clusters_and_never_passes_a_part_for_the_whole() {
    let (fleet, ns) = (shared(), "listed");
    fleet.place_app(ns, &BOTH);
    let get = |line: &str| fleet.run(&format!("get -n {ns} {line}"));
    let failing = |line: &str| fleet.run_failing(&format!("get -n {ns} {line}"));
    assert_eq!(
        columns(&get("deploy"), 3),
        ["CLUSTER NAME READY", "member1 app 1/1", "member2 app 1/1"]
    );
    assert_has(&get("deploy app -o wide"), "example.com/app:v1");
    assert_eq!(
        get("deploy/app cm/app -o name --cluster member2"),
        "member2 deployment.apps/app\nmember2 configmap/app\n"
    );
    assert_eq!(
        columns(&get(&format!("po -A -l app=app --field-selector metadata.namespace={ns}")), 2),
        ["CLUSTER NAMESPACE", "member1 listed", "member2 listed"]
    );
    assert_eq!(get("po -l app=other"), "None found on member1, member2, member3.\n");
    assert_eq!(failing("deploy typo"), "error: no cluster has deploy/typo\n");
    assert_eq!(failing("typos"), "error: no cluster has the kind typos\n");
    assert_has(&failing("secrets"), "member1, member2, member3: secrets is forbidden");

    let output = fleet.towline(&["get", "deploy", "-n", ns, "-ojson", "--cluster=member1,typo"]);
    let list: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&text(&output), "the list is not whole: it lacks typo");
    assert_eq!(
        list["unanswered"],
        json!([{"cluster": "typo", "message": "the hub has no such cluster"}])
    );
    assert_eq!(list["items"][0]["kind"], "Deployment");
    assert_eq!(list["items"][0]["metadata"]["annotations"]["towline.dev/from-cluster"], "member1");

    // A kind that one member has, and that the hub has never heard of.
    let group = "listed.example.com";
    let rules = json!([{"apiGroups": [group], "resources": ["*"], "verbs": ["list"]}]);
    let member = &fleet.members[2];
    let crd = member.install(definition(group, "Lamp"));
    let lamp = object(&format!("{group}/v1"), "Lamp", ns, "desk", json!({}));
    member.apply(&[&[namespace(ns), lamp], &role_for("towline:admin", ns, rules)[..]].concat());
    let expected = "member3 lamp.listed.example.com/desk\n\
        warning: the kind lamps is not served on member1, member2\n";
    eventually(|| match text(&fleet.towline(&["get", "lamps", "-n", ns, "-o", "name"])) {
        printed if printed == expected => Ok(()),
        printed => Err(printed),
    });
    member.delete(&crd);
}

/// A Role with these rules, and its binding. Without a namespace, they are cluster-wide.
fn role_for(user: &str, ns: &str, rules: Value) -> [Value; 2] {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let (version, name) = (format!("{RBAC}/v1"), user.replace(':', "-"));
    let kind = if ns.is_empty() { "ClusterRole" } else { "Role" };
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    });
    [
        object(&version, kind, ns, &name, json!({"rules": rules})),
        object(&version, &format!("{kind}Binding"), ns, &name, binding),
    ]
}

#[test]
fn a_user_of_one_namespace_lists_with_get_and_with_kubectl() {
    let (fleet, ns, user) = (shared(), "one-namespace", "lister");
    fleet.place_app(ns, &["member1"]);
    let rule = |group: &str, resource: &str| json!([{"apiGroups": [group], "resources": [resource], "verbs": ["get", "list"]}]);
    let on_hub = [
        role_for(user, "", rule("access.towline.dev", "clusters/proxy")),
        role_for(user, ns, rule("work.karmada.io", "resourcebindings")),
    ];
    fleet.hub.apply(&Vec::from_iter(on_hub.into_iter().flatten().map(hub_only)));
    fleet.members[0].apply(&role_for(&format!("towline:{user}"), ns, rule("", "pods")));

    // The token is in a file, which the kubeconfig names by a relative path, as the command does it.
    let folder = tempfile::tempdir().unwrap();
    let read = |path: &Path| std::fs::read_to_string(path).unwrap();
    let mut config: Value = serde_saphyr::from_str(&read(&fleet.hub.as_user(user))).unwrap();
    let token = config["users"][0]["user"]["token"].take();
    config["users"][0]["user"] = json!({"tokenFile": "token", "as": user});
    config["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "other", "user": {"token": "theirs"}}));
    std::fs::write(folder.path().join("token"), token.as_str().unwrap()).unwrap();
    std::fs::write(folder.path().join("config"), config.to_string()).unwrap();
    let towline = |line: &str| {
        let mut command = Command::new(TOWLINE);
        command.args(line.split(' ')).args(["-n", ns, "--kubeconfig", "config"]);
        command.current_dir(folder.path());
        command
    };

    let listed = eventually(|| run_with_input(&mut towline("get po --cluster member1"), ""));
    assert_has(&listed, "member1   app-");
    let unsure = run_failing(&mut towline("get po"));
    assert_has(&unsure, "member1   app-");
    assert_has(&unsure, "you may not list clusters");
    assert_has(
        &run_failing(&mut towline("logs deploy/app")),
        "cannot get resource \"deployments\"",
    );
    assert_has(&run_failing(&mut towline("kubeconfig typo")), "the hub has no such cluster");

    let printed = run(&mut towline("kubeconfig member1"));
    assert!(!printed.contains("theirs"), "{printed}");
    let saved = fleet.sandbox.dir().join("pki/lister-on-member1.kubeconfig");
    std::fs::write(&saved, printed).unwrap();
    let through_hub = Cluster::at(&fleet.sandbox, saved);
    let own = fleet.members[0].kubectl(&format!("get pods -o name -n {ns}"));
    assert_eq!(through_hub.kubectl("get pods -o name"), own);
    assert_has(&through_hub.try_kubectl("get pods -A", "").unwrap_err(), "\"towline:lister\"");
}

#[test]
fn the_next_step_runs_and_a_workload_has_only_its_own_pods() {
    let (fleet, ns) = (shared(), "next-step");
    // Each selects the other's pods too.
    let twin = with(deployment(ns, "app", 1), json!({"metadata": {"name": "app-twin"}}));
    let broken = with_container(twin, json!({"image": "example.com/app:broken"}));
    fleet.place_app(ns, &["member2"]);
    fleet.hub.apply(&[broken]);
    fleet.hub.until(&binding(ns, "app-twin-deployment"), |binding| {
        message(binding, "Ready").contains("cannot pull image")
    });

    let kubeconfig = fleet.hub.kubeconfig.to_str().unwrap();
    let explained =
        text(&fleet.towline(&["explain", "deploy/app-twin", "-n", ns, "--kubeconfig", kubeconfig]));
    let step = explained.lines().find_map(|line| line.trim().strip_prefix("towline ")).unwrap();
    assert!(step.starts_with("get events -n next-step --cluster member2 "), "{explained}");
    let member = &fleet.members[1];
    let mut all = member.list("pods", ns);
    all.retain(|pod| pod["spec"]["containers"][0]["image"] == "example.com/app:broken");
    let (name, uid) = (&all[0]["metadata"]["name"], &all[0]["metadata"]["uid"]);
    let about = json!({"kind": "Pod", "namespace": ns, "name": name, "uid": uid});
    let warning = json!({"type": "Warning", "reason": "Failed", "message": "no such image", "involvedObject": about});
    member.apply(&[object("v1", "Event", ns, "pull", warning)]);
    // Nothing but the step's own flags names the hub.
    let mut command = Command::new(TOWLINE);
    command.args(shlex::split(step).unwrap()).env("KUBECONFIG", "/nonexistent");
    assert_has(&run(&mut command), "no such image");

    let logs = fleet.run_failing(&format!("logs deploy/app-twin -n {ns}"));
    assert_eq!(logs.matches("warning: ").count(), 1, "{logs}");
    assert_has(&logs, &format!("member2/{}/main: it has not started", name.as_str().unwrap()));

    let found = |name: &str| {
        let key = ObjectKey::new("apps/v1", "Deployment", ns, name);
        block_on(async {
            let hub = connect(Some(&fleet.hub.kubeconfig), None).await.unwrap();
            let member = Member::new(&hub, "member2").unwrap();
            let found = pods(&member, &ResourceIdentifier::new(key, "v1")).await.unwrap().unwrap();
            let events = events(&member, &found).await.unwrap();
            (found.pods.len(), events.iter().any(|event| event.message == "no such image"))
        })
    };
    assert_eq!([found("app"), found("app-twin")], [(1, false), (1, true)]);
}
