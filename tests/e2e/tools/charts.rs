//! The charts, on real API servers. There is no container engine, so each container's program is run
//! here with its pod's arguments, variables, Secrets and ServiceAccount.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use towline_sandbox::Sandbox;

use super::rendering::{HUB, helm};
use crate::harness::*;

/// Stands in for a node of one cluster.
struct Node<'a> {
    sandbox: &'a Sandbox,
    cluster: &'a Cluster,
    /// What a pod's own network and file system would make of each address and path.
    rewrites: Vec<(String, String)>,
}

/// Outside the ranges from which sandboxes and outgoing connections take theirs.
fn free_port(after: &mut u16) -> u16 {
    *after =
        (*after + 1..20_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    *after
}

impl Node<'_> {
    fn folder(&self, name: &str) -> PathBuf {
        let folder = self.sandbox.dir().join("data/pods").join(name);
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }

    fn rewritten(&self, text: &str) -> String {
        self.rewrites.iter().fold(text.into(), |text, (from, to)| text.replace(from, to))
    }

    fn secret(&self, ns: &str, name: &Value) -> BTreeMap<String, String> {
        let data = self.cluster.get(&at("secrets", ns, name.as_str().unwrap()))["data"].take();
        let data: BTreeMap<String, ByteString> = serde_json::from_value(data).unwrap();
        data.into_iter()
            .map(|(key, value)| (key, self.rewritten(str::from_utf8(&value.0).unwrap())))
            .collect()
    }

    /// A pod that got past the restricted level of pod security.
    fn pod(&self, ns: &str, name: &str) -> Value {
        let is_it = |pod: &Value| pod["metadata"]["labels"]["app.kubernetes.io/name"] == name;
        eventually(|| {
            self.cluster
                .list("pods", ns)
                .into_iter()
                .find(is_it)
                .ok_or_else(|| json!(self.cluster.list("events", ns)).to_string())
        })
    }

    fn command(&self, pod: &Value, container: &str) -> Command {
        let [ns, pod_name] =
            ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let spec = items(&pod["spec"]["containers"])
            .into_iter()
            .find(|spec| spec["name"] == container)
            .unwrap();
        let mut mounts = vec![("$(POD_NAME)".to_owned(), pod_name.to_owned())];
        for mount in items(&spec["volumeMounts"]) {
            let volume = items(&pod["spec"]["volumes"])
                .into_iter()
                .find(|volume| volume["name"] == mount["name"])
                .unwrap();
            let (folder, source) = (
                self.folder(&format!("{container}-{}", mount["name"].as_str().unwrap())),
                &volume["secret"],
            );
            for (key, text) in
                source.as_object().iter().flat_map(|_| self.secret(ns, &source["secretName"]))
            {
                let chosen = items(&source["items"]).into_iter().find(|item| item["key"] == key);
                let path = chosen
                    .map(|item| item["path"].as_str().unwrap().to_owned())
                    .or(source["items"].is_null().then_some(key));
                path.inspect(|path| std::fs::write(folder.join(path), &text).unwrap());
            }
            mounts.push((
                mount["mountPath"].as_str().unwrap().into(),
                folder.to_str().unwrap().into(),
            ));
        }
        let local = |text: &Value| {
            mounts.iter().fold(self.rewritten(text.as_str().unwrap()), |text, (from, to)| {
                text.replacen(from, to, 1)
            })
        };

        let mut words = [items(&spec["command"]), items(&spec["args"])]
            .concat()
            .iter()
            .map(local)
            .collect::<Vec<_>>();
        let mut command = match container {
            "hub" => Command::new(TOWLINE),
            "agent" => {
                words.insert(0, "agent".into());
                Command::new(TOWLINE)
            }
            _ => Command::new(self.sandbox.kubectl().with_file_name(words.remove(0))),
        };
        command.args(words).env_clear();
        if let Some(account) = pod["spec"]["serviceAccountName"]
            .as_str()
            .filter(|_| ["hub", "agent"].contains(&container))
        {
            let mut config: Value =
                serde_saphyr::from_str(&std::fs::read_to_string(&self.cluster.kubeconfig).unwrap())
                    .unwrap();
            config["users"][0]["user"]["token"] =
                self.cluster.kubectl(&format!("-n {ns} create token {account}")).trim().into();
            let path = self.folder(ns).join(account);
            std::fs::write(&path, config.to_string()).unwrap();
            command.env("KUBECONFIG", path);
        }
        for variable in items(&spec["env"]) {
            let (name, source) =
                (variable["name"].as_str().unwrap(), &variable["valueFrom"]["secretKeyRef"]);
            if variable["value"].is_string() {
                command.env(name, local(&variable["value"]));
            } else if source.is_object() {
                command
                    .env(name, &self.secret(ns, &source["name"])[source["key"].as_str().unwrap()]);
            }
        }
        command
    }

    /// Runs the hub or the agent until it passes its pod's probes.
    fn run(&mut self, pod: &Value, container: &str, port: &mut u16) -> Running {
        let address = format!("127.0.0.1:{}", free_port(port));
        self.rewrites.insert(0, ("[::]:8080".into(), address.clone()));
        let running = Running::start(self.command(pod, container));
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = pod["spec"]["containers"][0][probe]["httpGet"]["path"].as_str().unwrap();
            eventually(|| {
                http_get(&address, path)
                    .and_then(|answer| answer.contains(" 200 OK").then_some(()).ok_or(answer))
            });
        }
        running
    }
}

fn restricted(ns: &str) -> Value {
    with(
        namespace(ns),
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    )
}

fn assert_all_json(program: &Running) {
    for line in program.log().lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert!(entry["level"].is_string() && entry["message"].is_string(), "{line}");
        assert!(!line.contains("forbidden"), "{line}");
    }
}

/// The member plays the control plane too.
fn with_a_dedicated_api_server(sandbox: &Sandbox, host: &Cluster, port: &mut u16) {
    let [client, peer, api, gateway] = [(); 4].map(|()| free_port(port));
    let rewrites = [
        ("towline-apiserver.towline.svc:6443", "127.0.0.1:6443".into()),
        ("127.0.0.1:2379", format!("127.0.0.1:{client}")),
        ("127.0.0.1:2380", format!("127.0.0.1:{peer}")),
        ("127.0.0.1:6443", format!("127.0.0.1:{api}")),
        ("--secure-port=6443", format!("--secure-port={api}")),
        ("--bind-address=0.0.0.0", "--bind-address=127.0.0.1".into()),
        ("[::]:7443", format!("127.0.0.1:{gateway}")),
    ];
    let mut node = Node {
        sandbox,
        cluster: host,
        rewrites: rewrites.map(|(from, to)| (from.into(), to)).into(),
    };
    let release = format!("towline {HUB} -n towline --set advertise=127.0.0.1:{gateway}");
    run(helm(&format!("install {release}")).env("KUBECONFIG", &host.kubeconfig));

    let pod = node.pod("towline", "towline-apiserver");
    let _store =
        ["etcd", "apiserver"].map(|container| Running::start(node.command(&pod, container)));
    let kubeconfig = node.folder("admin").join("kubeconfig");
    std::fs::write(
        &kubeconfig,
        &node.secret("towline", &json!("towline-apiserver"))["admin.kubeconfig"],
    )
    .unwrap();
    let hub = Cluster::at(sandbox, kubeconfig);
    eventually(|| hub.try_kubectl("get --raw /readyz", ""));
    let _controllers = Running::start(node.command(&pod, "controllers"));
    let hub_process = node.run(&node.pod("towline", "towline-hub"), "hub", port);

    // The second command is the one that the first prints.
    let said = run(Command::new(TOWLINE)
        .args(["token", "create", "--cluster=east"])
        .env("KUBECONFIG", &hub.kubeconfig));
    let install = said.split("\n\n").find(|block| block.contains("helm install")).unwrap();
    run(Command::new("sh")
        .args(["-c", install])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("KUBECONFIG", &host.kubeconfig));
    let agent = node.run(&node.pod("towline-system", "towline-agent"), "agent", port);

    let (ns, password) = ("shop", "correct-horse");
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["update"]}]});
    let objects = [
        deployment(ns, "app", 1),
        secret(ns, "db", password),
        object("rbac.authorization.k8s.io/v1", "Role", ns, "app", rules),
    ];
    hub.apply(&[&[namespace(ns), policy(ns, selecting(&objects))], &objects[..]].concat());
    ["app-deployment", "db-secret", "app-role"]
        .iter()
        .for_each(|name| drop(hub.until(&binding(ns, name), is_ready)));
    assert!(hub.list("pods", ns).is_empty());

    let stored = std::fs::read_dir(node.folder("etcd-data").join("data/member/wal")).unwrap();
    let stored: Vec<u8> = stored
        .flat_map(|file| std::fs::read(file.unwrap().path()).unwrap().into_iter().take(8 << 20))
        .collect();
    let (stored, encoded) = (
        String::from_utf8_lossy(&stored),
        hub.get(&at("secrets", ns, "db"))["data"]["password"].take(),
    );
    assert!(stored.contains("/registry/work.karmada.io/works/karmada-es-east/db-"));
    assert!(
        ![password, encoded.as_str().unwrap(), "PRIVATE KEY"]
            .iter()
            .any(|secret| stored.contains(secret))
    );

    // An upgrade keeps the keys, and the dedicated controllers finish a Namespace's deletion.
    let keys = || {
        ["towline-encryption", "towline-apiserver"].map(|name| node.secret("towline", &name.into()))
    };
    let before = keys();
    run(helm(&format!("upgrade {release} --set replicas=3")).env("KUBECONFIG", &host.kubeconfig));
    assert_eq!(keys(), before);
    hub.delete(&at("namespaces", "", ns));
    host.until_gone(&at("deployments", ns, "app"));
    hub.until_gone(&at("namespaces", "", ns));
    assert_all_json(&agent);
    assert_has(&hub_process.log(), r#""message":"a cluster joined","cluster":"east""#);
}

/// The hub has only the rights for two kinds, and the agent only those in one namespace.
fn with_an_existing_api_server(sandbox: &Sandbox, member: &Cluster, port: &mut u16) {
    let hub = Cluster::new(sandbox, "hub");
    hub.kubectl("delete crd/overridepolicies.policy.karmada.io validatingadmissionpolicy/towline-overrides secret/towline-ca -n towline-system");
    let rules = r#"rbac.rules=[{"apiGroups":["","apps"],"resources":["configmaps","deployments","deployments/status"],"verbs":["get","list","watch","patch"]}]"#;
    let install = format!(
        "install towline {HUB} -n towline-system --set apiServer.mode=inCluster --set-json {rules}"
    );
    run(helm(&install).env("KUBECONFIG", &hub.kubeconfig));
    let template =
        hub.get(&at("deployments", "towline-system", "towline-hub"))["spec"]["template"].take();
    let pod = with(
        template,
        json!({"metadata": {"namespace": "towline-system", "name": "towline-hub-0"}}),
    );
    let rewrites = vec![("[::]:7443".into(), sandbox.gateway().into())];
    let hub_process = Node { sandbox, cluster: &hub, rewrites }.run(&pod, "hub", port);

    let token = hub.token(&["--cluster=member1"]);
    let join = |on: &Cluster, flags: &str| {
        let mut command = Command::new(TOWLINE);
        command
            .args(["join", "--cluster=member1", "--hub", sandbox.gateway()])
            .args(flags.split(' '));
        command.env("TOWLINE_TOKEN", &token).env("KUBECONFIG", &on.kubeconfig);
        command
    };
    let confined = "-n=confined --confine=team";
    assert_has(&run_failing(&mut join(&hub, confined)), "this is the hub's own API server");
    assert_has(&run_failing(&mut join(member, confined)), "the member has no namespace team");
    assert_has(&run_failing(&mut join(member, "-n=towline-system")), "Helm installed the agent");
    member.apply(&[namespace("team")]);
    run(&mut join(member, confined));
    // Joining again keeps the confinement.
    run(&mut join(member, "-n=confined"));
    let mut node = Node { sandbox, cluster: member, rewrites: Vec::new() };
    let pod = node.pod("confined", "towline-agent");
    let agent = node.run(&pod, "agent", port);

    for ns in ["team", "other"] {
        hub.apply(&[
            namespace(ns),
            deployment(ns, "app", 1),
            policy(ns, selecting(&[deployment(ns, "app", 1)])),
        ]);
    }
    hub.until(&binding("team", "app-deployment"), is_ready);
    let refused =
        hub.until(&binding("other", "app-deployment"), reason_is("Ready", "AppliedFailed"));
    assert_has(message(&refused, "Ready"), "the agent is confined to the namespaces team");
    assert!(member.get(&at("namespaces", "", "other")).is_null());
    member.patch(&at("deployments", "team", "app"), scale(4));
    hub.until_event("team", "app-deployment", "Repaired drift");
    for ns in ["team", "other"] {
        hub.delete(&at("deployments", ns, "app"));
    }
    eventually(|| match hub.list("works", "karmada-es-member1") {
        works if works.is_empty() => Ok(()),
        works => Err(json!(works).to_string()),
    });
    assert!(member.get(&at("deployments", "team", "app")).is_null());

    // Not even an order to take it over changes the Namespace.
    let team = at("namespaces", "", "team");
    let (before, takeover) = (member.get(&team), json!({"conflictResolution": "Overwrite"}));
    let taking = with(selecting(&[namespace("team")]), takeover);
    hub.apply(&[object(
        "policy.karmada.io/v1alpha1",
        "ClusterPropagationPolicy",
        "",
        "team",
        json!({"spec": with(taking, on(&["member1"]))}),
    )]);
    hub.until(&at("clusterpropagationpolicies", "", "team"), is_ready);
    assert_eq!(member.get(&team), before);

    let in_pod = node.command(&pod, "agent");
    let variables = in_pod.get_envs().map(|(name, value)| (name, value.unwrap()));
    assert_has(
        &run(Command::new(TOWLINE).arg("doctor").envs(variables)),
        "may run the agent, and place any kind",
    );
    let account = "--as=system:serviceaccount:confined:towline-agent";
    assert!(
        member
            .try_kubectl(&format!("auth can-i list secrets -n towline-system {account}"), "")
            .is_err()
    );
    [&agent, &hub_process].into_iter().for_each(assert_all_json);
}

#[test]
fn the_programs_run_as_their_charts_install_them() {
    let _turn = lock_own_sandbox();
    let (sandbox, _guard) = start_sandbox("charts", 1, 1, &[]);
    ["member1-agent", "hub"].iter().for_each(|process| sandbox.stop(process).unwrap());
    let (member, mut port) = (Cluster::new(&sandbox, "member1"), 18_000);
    member.kubectl("-n towline-system delete secrets --all");
    member.apply(&["towline", "towline-system", "confined"].map(restricted));

    with_a_dedicated_api_server(&sandbox, &member, &mut port);
    with_an_existing_api_server(&sandbox, &member, &mut port);
}
