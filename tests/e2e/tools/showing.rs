//! The output of the commands that only look, on a fleet that holds nothing else.

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::console;
use crate::harness::*;

const NS: &str = "shop";
const HOSTILE: &str = "\u{1b}[2Jtwo\nlines\u{9b}\u{202e}";

/// Each command with what it printed and its exit code, without what differs from run to run.
fn transcript(fleet: &Fleet, lines: &[&str]) -> String {
    let mut all = String::new();
    for line in lines {
        let output = fleet.hub.towline(line).current_dir(fleet.sandbox.dir()).output().unwrap();
        all += &format!(
            "$ towline {line}\n{}[exit {}]\n\n",
            text(&output),
            output.status.code().unwrap()
        );
    }
    assert!(!all.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{all:?}");
    for cluster in fleet.hub.list("clusters", "") {
        all = all.replace(cluster["status"]["certificateExpiry"].as_str().unwrap(), "TIME");
    }
    let status = fleet.hub.get(&at("clusters", "", "member2"))["status"].take();
    let binding = fleet.hub.get(&binding(NS, "cart-deployment"));
    for (value, mask) in [
        (&status["link"]["replica"], "REPLICA"),
        (&status["kubernetesVersion"], "vX.YY.Z"),
        (&status["agentVersion"], "VERSION"),
        (&binding["status"]["revision"], "REVISION"),
    ] {
        all = all.replace(value.as_str().unwrap(), mask);
    }
    all
}

fn stock(fleet: &Fleet) {
    for (cluster, env) in ALL.into_iter().zip(["prod", "prod", "dev"]) {
        fleet
            .hub
            .patch(&at("clusters", "", cluster), json!({"metadata": {"labels": {"env": env}}}));
    }
    let cart = with(deployment(NS, "cart", 6), json!({"metadata": {"labels": {"tier": "front"}}}));
    let weights = json!([{"targetCluster": {"clusterNames": ["member1"]}, "weight": 2}, {"targetCluster": {"clusterNames": ["member2"]}, "weight": 1}]);
    let placement = json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}, "replicaScheduling": {"weightPreference": {"staticWeightList": weights}}});
    let rules = with(
        divided(),
        json!({"placement": placement, "towline": {"rollout": {"maxUnavailable": 1}}}),
    );
    let carts = selecting(std::slice::from_ref(&cart));
    let keeping = json!({"towline": {"applyStrategy": {"whenToApply": "IfNotDrifted"}}});
    let mut image =
        replacing("member2", "/spec/template/spec/containers/0/imagePullPolicy", json!("Always"));
    let mut for_canaries = image["overrideRules"][0].clone();
    for_canaries["targetCluster"] = json!({"labelSelector": {"matchLabels": {"canary": "yes"}}});
    image["overrideRules"].as_array_mut().unwrap().push(for_canaries);
    fleet.hub.apply(&[
        namespace(NS),
        named("cart", policy(NS, with(carts.clone(), rules))),
        policy(NS, keeping),
        named("lost", policy(NS, with(selecting(&[deployment(NS, "lost", 1)]), on(&["typo"])))),
        cluster_policy("wide", carts.clone()),
        override_policy(NS, with(carts, image)),
    ]);
    fleet.hub.until(
        &at("clusterpropagationpolicies", "", "wide"),
        reason_is("Matched", "NothingSelected"),
    );
    fleet
        .hub
        .until(&at("propagationpolicies", NS, "lost"), reason_is("Matched", "NothingSelected"));
    fleet.hub.apply(&[
        cart,
        deployment(NS, "lost", 1),
        config_map(NS, "settings"),
        secret(NS, "forgotten", "password"),
    ]);
    fleet.run("wait -n shop deploy/cart cm/settings --timeout=90s");
    let file = fleet.sandbox.dir().join("data/settings.json");
    std::fs::write(
        &file,
        list_of(&[namespace(NS), config_map("", "settings"), policy(NS, json!({}))]),
    )
    .unwrap();
    assert_has(
        &text(&fleet.towline(&["wait", "-n", NS, "-f", file.to_str().unwrap()])),
        "ConfigMap shop/settings is Ready",
    );
}

fn settle(fleet: &Fleet) {
    fleet.hub.until(&binding(NS, "lost-deployment"), reason_is("Ready", "NoClusterFit"));
    fleet.hub.until(&at("propagationpolicies", NS, "all"), |policy| {
        message(policy, "Ready") == "0 of 1 templates are Ready; ConfigMap shop/settings: Drifted"
    });
    fleet.hub.until(
        &at("clusterpropagationpolicies", "", "wide"),
        reason_is("Ready", "ClaimedByOtherPolicy"),
    );
    ALL.iter().for_each(|cluster| drop(fleet.until_work(cluster, "Namespace", "", NS, is_ready)));
    fleet.hub.until(&at("overridepolicies", NS, "all"), is_ready);
    fleet.hub.until(&binding(NS, "settings-configmap"), |binding| {
        binding["status"]["summary"]["drifted"] == 3
    });
}

fn habits(fleet: &Fleet) {
    let towline = |program: &str, args: &[&str]| {
        let mut command = Command::new(program);
        command
            .args(args)
            .env("KUBECONFIG", &fleet.hub.kubeconfig)
            .env_remove("NO_COLOR")
            .env("TERM", "xterm");
        command
    };
    let plain = fleet.run("explain deployment/cart -n shop");
    for line in [
        "explain Deploy cart --namespace shop",
        "-n shop explain DEPLOYMENTS.apps/cart",
        "explain rb/cart-deployment -nshop",
    ] {
        assert_eq!(fleet.run(line), plain);
    }
    let plugins = std::path::Path::new(env!("CARGO_BIN_EXE_kubectl-towline")).parent().unwrap();
    let mut kubectl = towline(
        fleet.sandbox.kubectl().to_str().unwrap(),
        &["towline", "explain", "deploy/cart", "-n", "shop"],
    );
    assert_eq!(run(kubectl.env("PATH", plugins)), plain);
    assert_has(&fleet.run("completion bash"), "--all-namespaces");
    let as_yaml: Value = serde_saphyr::from_str(&fleet.run_failing("diff -A -o yaml")).unwrap();
    assert_eq!(
        as_yaml,
        serde_json::from_str::<Value>(&fleet.run_failing("diff -A -o json")).unwrap()
    );

    let on_terminal =
        || towline("script", &["-qec", &format!("'{TOWLINE}' status -A"), "/dev/null"]);
    assert_has(&run(&mut on_terminal()), "\u{1b}[32mReady");
    assert!(!run(on_terminal().env("NO_COLOR", "1")).contains('\u{1b}'));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut unread = towline(TOWLINE, &["status", "-A", "--watch"])
        .stdout(writer)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut complaint = String::new();
    unread.stderr.take().unwrap().read_to_string(&mut complaint).unwrap();
    assert_eq!((unread.wait().unwrap().success(), complaint.as_str()), (true, ""));
}

fn with_rights_in_one_namespace(fleet: &Fleet) {
    fleet.hub.kubectl("-n shop create role viewer --verb=get,list,watch --resource=deployments,resourcebindings,propagationpolicies,overridepolicies");
    fleet.hub.kubectl("-n shop create rolebinding viewer --role=viewer --user=dev");
    fleet.hub.kubectl("-n shop label role,rolebinding viewer towline.dev/hub-only=true");
    fleet.hub.as_user("dev");
    eventually(|| fleet.hub.try_kubectl("-n shop get rb --as=dev", ""));
    let lines = [
        "status -n shop",
        "explain deploy/cart -n shop",
        "wait deploy/cart -n shop",
        "diff -n shop --cluster member1",
        "status -A",
        "explain pp/all -n shop",
        "explain cm/typo -n shop",
        "diff -n shop --cluster typo",
        "preview -f data/settings.json -n shop",
    ];
    let lines = lines.map(|line| format!("{line} --kubeconfig pki/as-dev.kubeconfig"));
    insta::assert_snapshot!("limited", transcript(fleet, &lines.each_ref().map(String::as_str)));

    let as_dev = format!("--kubeconfig {}", fleet.hub.as_user("dev").display());
    let status: Value =
        serde_json::from_str(&fleet.run(&format!("status -n shop -o json {as_dev}"))).unwrap();
    assert_eq!(status["unseen"], json!(["clusters", "leases"]));
    fleet.hub.kubectl("create clusterrole viewer --verb=get,list,watch --resource=clusters");
    fleet.hub.kubectl("create clusterrolebinding viewer --clusterrole=viewer --user=dev");
    fleet.hub.kubectl("label clusterrole,clusterrolebinding viewer towline.dev/hub-only=true");
    eventually(|| fleet.hub.try_kubectl("get clusters --as=dev", ""));
    let explain = |ns: &str| fleet.run(&format!("explain cluster/member1 -n {ns} {as_dev}"));
    assert_has(
        &explain("shop"),
        "It holds 2 templates of the namespace shop. What else is unknown",
    );
    assert_has(&explain("default"), "What it holds is unknown");
    fleet.hub.kubectl("delete clusterrole,clusterrolebinding viewer");
}

fn a_patch_undoes_the_drift_and_a_watch_sees_that(fleet: &Fleet) {
    let watch = Running::start(fleet.hub.towline("status -A -w"));
    watch.until_logged("Next: ");
    for (cluster, member) in ALL.iter().zip(&fleet.members) {
        let patch = fleet
            .towline(&["diff", "cm/settings", "-n", NS, "--cluster", cluster, "-o", "patch"])
            .stdout;
        member.patch(&at("configmaps", NS, "settings"), serde_json::from_slice(&patch).unwrap());
    }
    watch.until_logged("configmap/settings   Ready   3/3");
    fleet.hub.delete(&at("deployments", NS, "lost"));
    watch.until_logged("Deployment shop/lost is gone");
    assert_eq!(fleet.run("diff -A"), "No difference in 2 templates.\n");
}

/// With the hub stopped, each binding stays Ready for what it had.
fn wait_is_not_fooled_by_an_old_ready(fleet: &Exclusive) {
    let cart = at("deployments", NS, "cart");
    let wait = "wait deploy/cart -n shop --timeout=0s";
    fleet.stop("hub");
    for (object, path, old, new) in [
        (&cart, "/spec/replicas", json!(6), json!(3)),
        (
            &at("overridepolicies", NS, "all"),
            "/spec/overrideRules/0/overriders/plaintext/0/value",
            json!("Always"),
            json!("Never"),
        ),
        (
            &at("propagationpolicies", NS, "cart"),
            "/spec/towline/rollout/maxUnavailable",
            json!(1),
            json!(2),
        ),
        (&at("clusters", "", "member1"), "/metadata/labels/canary", json!("no"), json!("yes")),
        (&at("clusters", "", "member2"), "/spec/towline/purge", json!(false), json!(true)),
    ] {
        for (value, is_ready) in [(new, false), (old, true)] {
            fleet.hub.patch(object, json!([{"op": "add", "path": path, "value": value}]));
            let said = if is_ready { fleet.run(wait) } else { fleet.run_failing(wait) };
            assert_eq!(said.contains("(NotObserved)"), !is_ready);
        }
    }
    assert_has(&fleet.run("status -A"), "no replica of the hub is running");

    fleet.hub.apply(&[config_map(NS, "un.bound")]);
    let waiting = Running::start(fleet.hub.towline(&format!("wait cm un.bound -n {NS}")));
    waiting.until_logged("the hub has not acted");
    fleet.start("hub");
    assert_has(&waiting.until_logged("ConfigMap shop/un.bound is Ready"), "member3   Ready");

    fleet.hub.patch(&cart, set_image("example.com/app:broken"));
    fleet.hub.until(&binding(NS, "cart-deployment"), |binding| {
        message(binding, "Ready")
            .contains("member1: cannot pull image example.com/app:broken; 2 of 4")
    });
    insta::assert_snapshot!(
        "wait",
        transcript(
            fleet,
            &["wait cm/settings -n shop", "wait deploy -l tier=front -n shop --timeout=1s"]
        )
    );
}

fn a_wildcard_selects_nothing_on_an_idle_hub(fleet: &Exclusive) {
    let selectors = ["", "kube-system", "kube-public"]
        .map(|namespace| json!({"apiVersion": "*", "kind": "*", "namespace": namespace}));
    fleet.hub.apply(&[cluster_policy("everything", json!({"resourceSelectors": selectors}))]);
    let stored = at("clusterpropagationpolicies", "", "everything");
    let judged = fleet.hub.until(&stored, |policy| !condition(policy, "Ready").is_null());
    assert_eq!(message(&judged, "Ready"), "no object matches the selectors");
    assert_has(&fleet.run("explain cpp/everything"), "It selects none.");
    fleet.hub.delete(&stored);
}

#[test]
fn the_commands_say_what_is_where_and_why() {
    let fleet = throwaway("showing", &["--heartbeat-grace=60s"]);
    assert_has(&fleet.run("status"), "Nothing is placed in the namespace default.");
    a_wildcard_selects_nothing_on_an_idle_hub(&fleet);
    stock(&fleet);
    for (member, value) in fleet.members.iter().zip(["blue", "blue", HOSTILE]) {
        member.patch(&at("configmaps", NS, "settings"), colour(value));
    }
    settle(&fleet);

    let show = |lines: &[&str]| transcript(&fleet, lines);
    insta::assert_snapshot!(
        "status",
        show(&["status -A", "status", "status -n shop -l tier=front -o yaml"])
    );
    let templates = [
        "deploy/cart",
        "deploy/lost",
        "cm/settings",
        "secret/forgotten",
        "ns/shop",
        "deploy/cart -o json",
    ];
    let others = ["pp/all", "cpp/wide", "op/all", "cluster/member2"];
    for (name, objects) in [("explain_templates", &templates[..]), ("explain_others", &others)] {
        let lines: Vec<_> =
            objects.iter().map(|object| format!("explain -n shop {object}")).collect();
        insta::assert_snapshot!(name, show(&lines.iter().map(String::as_str).collect::<Vec<_>>()));
    }
    insta::assert_snapshot!(
        "diff",
        show(&[
            "diff -n shop",
            "diff deploy cart -n shop",
            "diff",
            "diff -A -o patch",
            "diff -A --cluster member3 -o json"
        ])
    );
    let errors = show(&[
        "explain deploy/cart",
        "explain deploy/50%",
        "explain gadget/cart",
        "explain cart",
        "explain deploy/shop/cart",
        "diff deploy/\u{7}cart -n shop",
        "diff secret/forgotten -n shop",
        "diff -A --cluster typo",
        "diff -n typo",
        "diff -A -l =",
        "wait deploy/typo -n shop",
        "preview -f missing.yaml",
        "preview",
        "statsu",
        "status -o xml",
        "status --context typo",
        "status --kubeconfig member1.kubeconfig",
    ]);
    assert!(errors.split("\n\n").all(|said| said.lines().count() <= 3 + 2), "{errors}");
    insta::assert_snapshot!("errors", errors.replace('\u{7}', "<BEL>"));

    habits(&fleet);
    with_rights_in_one_namespace(&fleet);
    a_patch_undoes_the_drift_and_a_watch_sees_that(&fleet);
    wait_is_not_fooled_by_an_old_ready(&fleet);
    console::crowded::check(&fleet);
}
