//! What the charts would install and what they refuse, and that `towline join` installs the same. No pod runs here.

use std::collections::BTreeMap;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::*;

const HUB: &str = "deploy/charts/towline-hub";
const AGENT: &str = "deploy/charts/towline-agent";
const MEMBER: &str = "--set hub=hub:7443,cluster=east";
const ETCD: &str = "apiServer.dedicated.externalEtcd";
const OIDC: &str = "apiServer.dedicated.oidc";
const EXTERNAL: &str = "--set apiServer.dedicated.externalEtcd.endpoints={https://a:1,https://b:1} \
    --set apiServer.dedicated.externalEtcd.tlsSecret=etcd-client,apiServer.dedicated.replicas=3";
const OWN_SECRETS: &str = "--set apiServer.dedicated.credentialsSecret=towline-apiserver \
    --set apiServer.dedicated.encryptionSecret=towline-encryption";

fn helm(line: &str) -> Command {
    let mut command = Command::new("helm");
    command.args(line.split_whitespace()).current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

fn key(kind: &str, name: &str) -> String {
    format!(r#""{kind}" "default" "{name}""#)
}

fn render(line: &str) -> BTreeMap<String, Value> {
    documents(&mut helm(&format!("template {line}")))
}

/// The spec of every pod that is rendered, by the name of what holds it.
fn pods(line: &str) -> BTreeMap<String, Value> {
    let pod = |object: Value| {
        let pod = match object["data"]["pod"].as_str() {
            Some(text) => serde_saphyr::from_str(text).unwrap(),
            None => object.pointer("/spec/template")?.clone(),
        };
        Some((object["metadata"]["name"].as_str()?.to_owned(), pod["spec"].clone()))
    };
    render(line).into_values().filter_map(pod).collect()
}

fn documents(command: &mut Command) -> BTreeMap<String, Value> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&run(command)).unwrap();
    let named = |object: Value| {
        (
            format!(
                "{} {} {}",
                object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]
            ),
            object,
        )
    };
    objects
        .into_iter()
        .filter(|object| object.is_object() && object["kind"] != "Namespace")
        .map(named)
        .collect()
}

#[test]
fn the_charts_pass_lint_check_their_values_and_agree_with_towline_join() {
    run(&mut helm(&format!("lint --strict {HUB} {AGENT}")));
    for (line, cause) in [
        (AGENT.into(), "set hub to"),
        (format!("{AGENT} --set hub=https://hub --set cluster=east"), "/hub"),
        (
            format!("{AGENT} --set hub=h:1,cluster=east,existingSecret=mine,proxy=http://p:1"),
            "with existingSecret",
        ),
        (format!("{HUB} --set replica=3"), "replica"),
        (format!("{HUB} --set apiServer.mode=kubeconfig"), "needs apiServer.kubeconfigSecret"),
        (format!("{HUB} --set apiServer.dedicated.replicas=2"), "the built-in etcd serves one pod"),
        (format!("{HUB} --set {ETCD}.endpoints={{https://a:1}}"), "needs tlsSecret"),
        (format!("{HUB} --set {ETCD}.endpoints={{http://a:1}},{ETCD}.tlsSecret=a"), "endpoints/0"),
        (format!("{HUB} --set {ETCD}.tlsSecret=a"), "needs endpoints"),
        (format!("{HUB} --set {OIDC}.issuerURL=https://a"), "needs both issuerURL and clientID"),
        (format!("{HUB} --set {OIDC}.issuerURL=http://a,{OIDC}.clientID=b"), "issuerURL"),
    ] {
        assert_has(&run_failing(&mut helm(&format!("template {line}"))), cause);
    }
    let all = "--set serviceMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true,apiServer.mode=kubeconfig,apiServer.kubeconfigSecret=mine,service.type=NodePort,service.nodePort=30443";
    let rendered = documents(&mut helm(&format!("template {HUB} {all}")));
    let of_kind = |kind: &str| rendered.values().find(|object| object["kind"] == kind).unwrap();
    assert_eq!(of_kind("ServiceMonitor")["spec"]["endpoints"][0]["port"], "metrics");
    assert_eq!(
        of_kind("PrometheusRule")["spec"]["groups"][0]["rules"][0]["alert"],
        "TowlineHubHasNoLeader"
    );
    let dashboard: Value = serde_json::from_str(
        rendered[&key("ConfigMap", "towline-dashboard")]["data"]["towline.json"].as_str().unwrap(),
    )
    .unwrap();
    assert_eq!(dashboard["title"], "Towline");
    let gateway = &rendered[r#""Service" "default" "towline-hub""#]["spec"];
    assert_eq!(
        (&gateway["externalTrafficPolicy"], &gateway["ports"][0]["nodePort"]),
        (&json!("Cluster"), &json!(30443))
    );
    let pod = &of_kind("Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], concat!("towline:", env!("CARGO_PKG_VERSION")));
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], "mine");
    assert_has(&pod["containers"][0]["args"].to_string(), "--install-roles");

    let token = made_up_token();
    for (values, flags) in [
        ("", ""),
        ("--set openshift=true", "--openshift"),
        ("--set tunnel.enabled=false", "--tunnel=false"),
        ("--api-versions security.openshift.io/v1", "--openshift"),
        ("--api-versions security.openshift.io/v1 --set openshift=false", "--openshift=false"),
        (
            "--set confine={a,b},proxy=http://p:1,noProxy=c,serverName=d",
            "--confine=a,b --proxy=http://p:1 --no-proxy=c --server-name=d",
        ),
    ] {
        let mut chart = helm(&format!(
            "template {AGENT} -n agents --set hub=[::1]:7443,cluster=east,token={token} {values}"
        ));
        let mut join = Command::new(TOWLINE);
        join.args(
            format!(
                "join --dry-run -n agents --hub=[::1]:7443 --cluster=east --token={token} {flags}"
            )
            .split_whitespace(),
        );
        assert_eq!(documents(&mut join), documents(&mut chart));
    }
}

#[test]
fn only_an_agent_that_may_place_anything_has_the_tunnel() {
    let narrow =
        r#"--set-json rbac.rules=[{"apiGroups":["apps"],"resources":["*"],"verbs":["*"]}]"#;
    for (values, is_on) in [
        ("", true),
        // As `helm upgrade --reuse-values` leaves it.
        ("--set tunnel=null", true),
        ("--set tunnel.enabled=false", false),
        ("--set confine={a}", false),
        (narrow, false),
    ] {
        let rendered =
            run(&mut helm(&format!("template {AGENT} --set hub=h:1,cluster=east {values}")));
        let has = ["- impersonate", "towline:system:masters", "TOWLINE_TUNNEL"]
            .map(|part| rendered.contains(part));
        assert_eq!(has, [is_on, is_on, !is_on], "{values}");
    }
}

#[test]
fn no_pod_names_a_user_or_group_on_openshift() {
    for (chart, count) in
        [(HUB.into(), 4), (format!("{HUB} {EXTERNAL}"), 3), (format!("{AGENT} {MEMBER}"), 1)]
    {
        let elsewhere = pods(&chart);
        assert_eq!(elsewhere.len(), count);
        assert!(elsewhere.values().all(|pod| pod["securityContext"]["runAsUser"] == 65532));
        for how in ["--set openshift=true", "--api-versions security.openshift.io/v1"] {
            for pod in pods(&format!("{chart} {how}")).values() {
                assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
                let text = pod.to_string();
                assert!(!["runAsUser", "runAsGroup", "fsGroup"].iter().any(|id| text.contains(id)));
            }
        }
    }
}

#[test]
fn each_chart_asks_for_the_kubernetes_that_it_needs() {
    let in_cluster = format!("{HUB} -n towline-system --set apiServer.mode=inCluster");
    for (chart, oldest) in [(format!("{AGENT} {MEMBER}"), 30), (HUB.into(), 27), (in_cluster, 33)] {
        let on = |minor| helm(&format!("template {chart} --kube-version v1.{minor}.0-eks-1552ad0"));
        run(&mut on(oldest));
        assert_has(&run_failing(&mut on(oldest - 1)), &format!("1.{oldest}"));
    }
}

/// The `tolerationSeconds` of each toleration that names a taint of a lost node: not ready, and unreachable.
fn lost_node_seconds(pod: &Value) -> [Vec<u64>; 2] {
    ["not-ready", "unreachable"].map(|taint| {
        let all = pod["tolerations"].as_array().into_iter().flatten();
        all.filter(|one| one["key"] == format!("node.kubernetes.io/{taint}"))
            .filter_map(|one| one["tolerationSeconds"].as_u64())
            .collect()
    })
}

#[test]
fn an_agent_on_a_lost_node_is_replaced_long_before_its_cluster_fails_over() {
    // Kubernetes' node-monitor-grace-period, the time to schedule, pull and start, and the Lease's challenge.
    let (noticing, starting, taking_over) = (50, 180, 3);
    let help = run(Command::new(TOWLINE).args(["hub", "--help"]));
    let default = |flag: &str| {
        let (_, rest) = help.split_once(&format!("{flag} <")).unwrap();
        let (text, _) = rest.split_once("[default: ").unwrap().1.split_once(']').unwrap();
        humantime::parse_duration(text).unwrap().as_secs()
    };
    // The last heartbeat may have come a whole interval before the node was lost.
    let moving = default("--heartbeat-grace") - default("--heartbeat-interval")
        + default("--eviction-toleration");
    for seconds in lost_node_seconds(&pods(&format!("{AGENT} {MEMBER}"))["towline-agent"]) {
        let tolerated = seconds.first().unwrap_or(&300);
        assert!(noticing + tolerated + starting + taking_over < moving, "{tolerated} {moving}");
    }
}

#[test]
fn pods_leave_a_lost_node_early_unless_they_hold_etcd_or_the_values_say_otherwise() {
    let unreachable = "node.kubernetes.io/unreachable";
    for (own, expected) in [
        (json!({"key": "infra", "operator": "Exists"}), [vec![30], vec![30]]),
        (json!({"operator": "Exists", "effect": "NoSchedule"}), [vec![30], vec![30]]),
        (json!({"operator": "Exists"}), [vec![], vec![]]),
        (
            json!({"key": unreachable, "effect": "NoExecute", "tolerationSeconds": 9}),
            [vec![30], vec![9]],
        ),
    ] {
        let values = format!("--set-json tolerations=[{own}]");
        for chart in [format!("{AGENT} {MEMBER}"), format!("{HUB} {EXTERNAL}")] {
            for pod in pods(&format!("{chart} {values}")).values() {
                assert_eq!((&pod["tolerations"][0], &lost_node_seconds(pod)), (&own, &expected));
            }
        }
        assert_eq!(
            pods(&format!("{HUB} {values}"))["towline-apiserver"]["tolerations"],
            json!([own])
        );
    }
}

#[test]
fn the_dedicated_api_server_calls_webhooks_only_when_asked_to() {
    let command = |values: &str| {
        let rendered = render(&format!("{HUB}{values}"));
        rendered[&key("StatefulSet", "towline-apiserver")]["spec"]["template"]["spec"]["containers"]
            [1]["command"]
            .to_string()
    };
    assert_has(
        &command(""),
        "StorageObjectInUseProtection,MutatingAdmissionWebhook,ValidatingAdmissionWebhook\"",
    );
    assert_has(
        &command(" --set apiServer.dedicated.webhooks=true"),
        "StorageObjectInUseProtection\"",
    );
}

#[test]
fn an_external_etcd_gives_several_api_servers_and_no_volume() {
    let rendered = render(&format!("{HUB} {EXTERNAL} --set {ETCD}.prefix=/hub"));
    assert!(!rendered.contains_key(&key("StatefulSet", "towline-apiserver")));
    assert!(rendered.contains_key(&key("PodDisruptionBudget", "towline-apiserver")));
    let spec = &rendered[&key("Deployment", "towline-apiserver")]["spec"];
    let pod = &spec["template"]["spec"];
    assert_eq!(spec["replicas"], 3);
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], spec["selector"]);
    assert_eq!(pod["volumes"][3]["secret"]["secretName"], "etcd-client");
    for (container, flag) in [
        (0, "--etcd-servers=https://a:1,https://b:1"),
        (0, "--etcd-prefix=/hub"),
        (0, "--etcd-keyfile="),
        (1, "--leader-elect=true"),
    ] {
        assert_has(&pod["containers"][container]["command"].to_string(), flag);
    }
}

#[test]
fn what_an_installed_hub_cannot_change_stays_as_it_is() {
    // As with `--reuse-values`, which leaves out the defaults of values that the installed chart lacked.
    let unset = [
        "replicas",
        "externalEtcd",
        "credentialsSecret",
        "encryptionSecret",
        "images.shell",
        "oidc",
        "audit",
    ]
    .map(|name| format!("apiServer.dedicated.{name}=null"))
    .join(",");
    for values in [String::new(), format!("--set openshift=null,{unset}")] {
        let mut rendered = render(&format!("{HUB} {values}"));
        let mut set = rendered.remove(&key("StatefulSet", "towline-apiserver")).unwrap();
        set["spec"]["template"].take();
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
        let expected = json!({
            "replicas": 1,
            "serviceName": "towline-apiserver",
            "selector": {"matchLabels": {"app.kubernetes.io/name": "towline-apiserver"}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            "template": null,
        });
        assert_eq!(set["spec"], expected);
        assert_eq!(
            rendered[&key("ConfigMap", "towline-store")]["data"],
            json!({"store-f3f5c6966a8cef77": "the built-in etcd with the key in towline-encryption"})
        );
    }
}

#[test]
fn without_a_cluster_to_ask_no_pod_starts_on_another_store() {
    let mut keys = Vec::new();
    for values in [
        "",
        EXTERNAL,
        &format!("{EXTERNAL} --set {ETCD}.prefix=/other"),
        &format!("{EXTERNAL} --set {ETCD}.endpoints={{https://c:1}}"),
        "--set apiServer.dedicated.encryptionSecret=other",
        "--set apiServer.mode=kubeconfig,apiServer.kubeconfigSecret=mine",
    ] {
        let rendered = render(&format!("{HUB} {values}"));
        let record = &rendered[&key("ConfigMap", "towline-store")];
        assert_eq!(record["immutable"], true);
        let recorded = record["data"].as_object().unwrap().keys().next().unwrap().clone();
        for pod in rendered.values().filter_map(|object| object.pointer("/spec/template")) {
            assert_has(&pod.to_string(), &recorded);
        }
        assert!(!keys.contains(&recorded), "{values}");
        keys.push(recorded);
    }
}

#[test]
fn an_upgrade_keeps_the_secrets_and_changes_the_store_only_when_its_record_is_deleted() {
    // The fleet's hub runs no workload controllers, so no pod is made.
    let (host, ns) = (&shared().hub, "chart-store");
    let upgrade = |values: &str| {
        let mut command = helm(&format!(
            "upgrade --install towline {HUB} -n {ns} --create-namespace --set service.type=ClusterIP {values}"
        ));
        command.env("KUBECONFIG", &host.kubeconfig);
        command
    };
    let record = at("configmaps", ns, "towline-store");
    let secrets = ["towline-apiserver", "towline-encryption"].map(|name| at("secrets", ns, name));
    run(&mut upgrade(""));
    let before = host.uids(&secrets);
    let refusal = "the hub's objects are in the built-in etcd";
    assert_has(&run_failing(&mut upgrade(EXTERNAL)), refusal);

    // As a chart that kept no record leaves it.
    host.delete(&record);
    let unmarked = json!({"metadata": {"annotations": {"towline.dev/store": null}}});
    host.patch(&at("deployments", ns, "towline-hub"), unmarked);
    assert_has(&run_failing(&mut upgrade(EXTERNAL)), refusal);
    run(&mut upgrade(OWN_SECRETS));

    host.delete(&record);
    run(&mut upgrade(EXTERNAL));
    assert_has(
        &run_failing(&mut upgrade("")),
        "are in /registry in the etcd at https://a:1,https://b:1",
    );
    assert_eq!(host.uids(&secrets), before);

    // A key that is lost is not replaced.
    host.delete(&record);
    run(&mut upgrade(""));
    host.apply(&[claim(ns, "data-towline-apiserver-0")]);
    let key = json!({"data": host.get(&secrets[1])["data"]});
    host.delete(&secrets[1]);
    assert_has(&run_failing(&mut upgrade("")), "no new key could read the hub's data");

    // One that is put back by hand is not deleted as it leaves the release.
    host.apply(&[object("v1", "Secret", ns, "towline-encryption", key)]);
    let refusal = run_failing(&mut upgrade(OWN_SECRETS));
    let (_, remedy) = refusal.split_once("First run: kubectl ").expect(&refusal);
    host.kubectl(remedy.lines().next().unwrap());
    run(&mut upgrade(OWN_SECRETS));
    assert!(host.get(&secrets[1]).is_object());
}

#[test]
fn the_chart_signs_people_in_and_audits_as_the_sandbox_does() {
    let (fleet, issuer) = (shared(), ISSUER.settings());
    let ca = NamedTempFile::new().unwrap();
    std::fs::write(&ca, issuer.ca).unwrap();
    let values = format!(
        "--set {OIDC}.issuerURL={},{OIDC}.clientID={},apiServer.dedicated.audit=true --set-file {OIDC}.ca={}",
        issuer.issuer_url,
        issuer.client_id,
        ca.path().display()
    );
    let setting = |more: &str, name: &str| -> Value {
        let files =
            &render(&format!("{HUB} {values} {more}"))[&key("ConfigMap", "towline-apiserver")];
        serde_saphyr::from_str(files["data"][format!("{name}.yaml")].as_str().unwrap()).unwrap()
    };
    for name in ["authentication", "audit"] {
        let tried = std::fs::read(fleet.sandbox.dir().join(format!("pki/hub-{name}.json")));
        assert_eq!(setting("", name), serde_json::from_slice::<Value>(&tried.unwrap()).unwrap());
    }
    // With `--reuse-values`, a prefix can be missing, which is not the same as empty.
    let own =
        format!("--set {OIDC}.usernameClaim=sub,{OIDC}.usernamePrefix=null,{OIDC}.groupsPrefix=");
    assert_eq!(
        setting(&own, "authentication")["jwt"][0]["claimMappings"],
        json!({"username": {"claim": "sub", "prefix": "oidc:"}, "groups": {"claim": "groups", "prefix": ""}})
    );
}

#[test]
fn an_upgrade_takes_the_first_releases_tokens_from_its_parts_and_a_replacement_keeps_the_ca() {
    let (host, ns) = (&shared().hub, "chart-tokens");
    // The name and the data of the Secret that the pods mount.
    let upgrade = || {
        let line = format!(
            "upgrade --install towline {HUB} -n {ns} --take-ownership --set service.type=ClusterIP"
        );
        run(helm(&line).env("KUBECONFIG", &host.kubeconfig));
        let pod = |resource, name| host.get(&at(resource, ns, name))["spec"]["template"].take();
        let pods = [
            pod("statefulsets", "towline-apiserver"),
            pod("deployments", "towline-hub"),
            pod("deployments", "towline-warden"),
        ];
        let [name, others @ ..] =
            pods.each_ref().map(|pod| &pod["spec"]["volumes"][0]["secret"]["secretName"]);
        assert_eq!(others, [name; 2]);
        let name = name.as_str().unwrap();
        (name.to_owned(), host.get(&at("secrets", ns, name))["data"].take())
    };
    let text = |data: &Value, key: &str| {
        String::from_utf8(STANDARD.decode(data[key].as_str().unwrap()).unwrap()).unwrap()
    };
    let parts_tokens = |data: &Value| {
        let line = |part| {
            let token = token_in(&text(data, &format!("{part}.kubeconfig")));
            format!("{token},system:towline:{part},{part}\n")
        };
        ["controllers", "hub", "warden"].map(line).concat()
    };

    let [admin, controllers, hub] = ["admin", "controllers", "hub"]
        .map(|user| format!("old-{user},{user},{user},system:masters\n"));
    let first = json!({"immutable": true, "stringData": {
        "tokens.csv": format!("{admin}{controllers}{hub}"),
        "ca.crt": "a", "tls.crt": "b", "tls.key": "c", "accounts.key": "d",
        "admin.kubeconfig": "e", "controllers.kubeconfig": "f", "hub.kubeconfig": "g",
    }});
    host.apply(&[namespace(ns), object("v1", "Secret", ns, "towline-apiserver", first)]);
    let (first_name, upgraded) = upgrade();
    assert_eq!(text(&upgraded, "tokens.csv"), admin + &parts_tokens(&upgraded));

    host.delete(&at("secrets", ns, "towline-apiserver"));
    let (name, replaced) = upgrade();
    let admin = token_in(&text(&replaced, "admin.kubeconfig")) + ",admin,admin,system:masters\n";
    assert_eq!(text(&replaced, "tokens.csv"), admin + &parts_tokens(&replaced));
    assert_ne!(replaced["hub.kubeconfig"], upgraded["hub.kubeconfig"]);
    assert_eq!(["ca.crt", "tls.crt", "tls.key"].map(|key| text(&replaced, key)), ["a", "b", "c"]);
    assert_eq!(host.get(&at("secrets", ns, "towline-apiserver"))["data"], replaced);
    // Under a name that was in use, a kubelet would give the new pods the old tokens.
    assert!(name != first_name && name != "towline-apiserver", "{name}");
    assert!(host.get(&at("secrets", ns, &first_name)).is_null());
    assert_eq!(upgrade(), (name, replaced));
}

#[test]
fn with_existing_secrets_the_charts_render_the_same_twice() {
    for line in [
        format!("{HUB} {OWN_SECRETS}"),
        format!("{HUB} {OWN_SECRETS} {EXTERNAL}"),
        format!("{AGENT} {MEMBER} --set existingSecret=mine"),
    ] {
        let [first, second] = [(); 2].map(|()| run(&mut helm(&format!("template {line}"))));
        assert_eq!(first, second);
        assert!(!first.contains("kind: Secret"));
    }
    let made = render(&format!("{HUB} --show-only templates/apiserver-secrets.yaml"));
    let names = ["towline-apiserver", "towline-encryption"].map(|name| key("Secret", name));
    assert!(made.keys().eq(&names));

    let values =
        "--set apiServer.dedicated.credentialsSecret=a,apiServer.dedicated.encryptionSecret=b";
    let pods = pods(&format!("{HUB} {values}"));
    let secret = |pod: &str, volume: usize| &pods[pod]["volumes"][volume]["secret"]["secretName"];
    assert_eq!(
        [secret("towline-hub", 0), secret("towline-apiserver", 0), secret("towline-apiserver", 1)],
        ["a", "a", "b"]
    );
}
