//! The install page and the backup page, followed command by command. member1 hosts the hub, and member2 joins it.

use serde_json::{Value, json};

use crate::harness::*;

const SHOP: &str = "shop";
const PASSWORD: &str = "correct-horse";

struct Installed<'a> {
    fleet: &'a RealFleet,
    host: &'a Cluster,
    member: &'a Cluster,
    forward_command: String,
    forwarded: Forwarded,
}

#[test]
fn the_manual_installs_upgrades_and_restores_a_fleet_that_keeps_serving() {
    let fleet = with_real_nodes("install", 2, 1).without_towline();
    let mut installed = install(&fleet);
    let (hub, member) = (&installed.forwarded.hub, installed.member);
    place_web_server(hub, SHOP, json!({}));
    until_web_server_answers(member, SHOP);
    assert!(hub.list("pods", SHOP).is_empty());
    let undisturbed = lives(member, SHOP);

    super::tunnel::wall_off_member2(&fleet);
    let exposed = fleet.expose_hub(installed.host);
    super::tunnel::every_command_works(&fleet, &exposed, "east", "talking");
    super::tunnel::stalled_readers_hold_up_nothing(&fleet, &exposed, "east", "talking");

    installed.upgrade();
    installed.kill_pods();
    installed.restore();
    installed.replace_credential();
    assert_eq!(lives(member, SHOP), undisturbed);
    until_web_server_answers(member, SHOP);

    installed.forwarded.hub.until_through("east", None);

    // The hub's own controllers finish a Namespace's deletion.
    let hub = &installed.forwarded.hub;
    hub.delete(&at("namespaces", "", SHOP));
    member.until_gone(&at("deployments", SHOP, "web"));
    hub.until_gone(&at("namespaces", "", SHOP));
}

fn install(fleet: &RealFleet) -> Installed<'_> {
    let (host, member) = (&fleet.members[0], &fleet.members[1]);
    let [hub_image, agent_image] = towline_images();
    fleet.load("member1", &fleet.control_plane_images());
    fleet.load("member1", &[hub_image, busybox_image(BUSYBOX)]);
    fleet.load("member2", &[agent_image, busybox_image(BUSYBOX)]);
    host.apply(&[restricted("towline")]);
    member.apply(&[restricted("towline-system")]);

    let [install, get_kubeconfig, forward_command] =
        commands_under("install.md", "1. Install the hub");
    // No issuer answers on the pod's loopback, which must hold nothing up.
    let values = ["audit=true", "oidc.issuerURL=https://127.0.0.1:1", "oidc.clientID=towline"];
    let values = values.map(|value| format!(",apiServer.dedicated.{value}")).concat();
    let install = install.replace("hub.example.com:7443", &format!("{GATEWAY}{values}"));
    run(&mut fleet.shell(host, &install));
    fleet.balance_load("towline");
    run(&mut fleet.shell(host, &get_kubeconfig));
    let forwarded = fleet.forward(host, &forward_command);

    let [create_token, wait] = commands_under("install.md", "2. Join each member");
    let said = run(&mut fleet.shell(host, &create_token));
    let install = said.split("\n\n").find(|block| block.contains("helm install")).unwrap();
    run(&mut fleet.shell(member, install));
    run(&mut fleet.shell(host, &wait));

    let east = forwarded.hub.get(&at("clusters", "", "east"));
    assert_has(east["status"]["kubernetesVersion"].as_str().unwrap(), "v1.30.");
    let doctor =
        member.kubectl("-n towline-system exec deploy/towline-agent -- towline-agent doctor");
    assert_has(&doctor, "may run the agent, and place any kind");
    let join =
        format!("towline join --hub {GATEWAY} --cluster east --token {}", forwarded.hub.token(&[]));
    assert_has(&run_failing(&mut fleet.shell(member, &join)), "Helm installed the agent");

    // The API server asks the warden, whose pod is apart from its own.
    let hub = &forwarded.hub;
    hub.kubectl("create clusterrolebinding viewer --clusterrole=view --user=viewer");
    let view = || hub.try_kubectl("auth can-i get pods --as=viewer", "");
    eventually(|| match view() {
        Err(refusal) if refusal.contains("viewer is a template") => Ok(()),
        other => Err(format!("{other:?}")),
    });
    hub.kubectl("label clusterrolebinding viewer towline.dev/hub-only=true");
    eventually(view);
    let [read_audit_log] = commands_under("sign-in.md", "Keep an audit log");
    let audited = run(&mut fleet.shell(host, &read_audit_log));
    assert!(audited.contains("clusterrolebindings/viewer"));

    // The hub waited for its API server, and did not crash until that was there.
    for (cluster, ns, app) in
        [(host, "towline", "towline-hub"), (member, "towline-system", "towline-agent")]
    {
        let restarts = cluster.kubectl(&format!(
            "-n {ns} get pods -l app.kubernetes.io/name={app} -o jsonpath={{..restartCount}}"
        ));
        assert!(restarts.split(' ').all(|count| count == "0"), "{app}: {restarts}");
        let log =
            cluster.kubectl(&format!("-n {ns} logs -l app.kubernetes.io/name={app} --tail=-1"));
        for line in log.lines() {
            let entry: Value = serde_json::from_str(line).unwrap();
            assert!(entry["level"].is_string() && entry["message"].is_string(), "{line}");
            assert!(!line.contains("forbidden"), "{line}");
        }
    }
    Installed { fleet, host, member, forward_command, forwarded }
}

impl Installed<'_> {
    fn pass_a_change(&self, note: &str) {
        pass_a_change(&self.forwarded.hub, self.member, SHOP, note);
    }

    /// Waits until a Deployment has only its new pods.
    fn until_replaced(&self, cluster: &Cluster, ns: &str, app: &str, old: &[Value]) {
        cluster.kubectl(&format!("-n {ns} rollout status deployment/{app} --timeout=4m"));
        eventually(|| match pods_of(cluster, ns, app).into_iter().find(|pod| old.contains(pod)) {
            Some(pod) => Err(format!("{pod} is still there")),
            None => Ok(()),
        });
    }

    fn upgrade(&self) {
        let keys = || {
            ["towline-encryption", "towline-apiserver"]
                .map(|name| self.host.get(&at("secrets", "towline", name))["data"].take())
        };
        let before = keys();
        for (cluster, ns, release, app) in [
            (self.host, "towline", "towline", "towline-hub"),
            (self.member, "towline-system", "towline-agent", "towline-agent"),
        ] {
            let old = pods_of(cluster, ns, app);
            let watched = cluster.history(&at("pods", ns, old[0].as_str().unwrap()));
            let upgrade = format!(
                "helm upgrade {release} deploy/charts/{app} -n {ns} --reuse-values --set logFormat=text"
            );
            run(&mut self.fleet.shell(cluster, &upgrade));
            self.until_replaced(cluster, ns, app, &old);
            // As a container's first process, the program still acts on SIGTERM.
            let ends = watched.until(Value::is_null);
            let end = &ends[ends.len() - 2]["status"]["containerStatuses"][0]["state"];
            assert_eq!(end["terminated"]["exitCode"], 0, "{app}: {end}");
            self.pass_a_change(&format!("{app} is upgraded"));
        }
        assert_eq!(keys(), before);
    }

    fn kill_pods(&self) {
        for (cluster, ns, app) in [
            (self.host, "towline", "towline-hub"),
            (self.member, "towline-system", "towline-agent"),
        ] {
            let old = pods_of(cluster, ns, app);
            for pod in &old {
                self.fleet.kill_program_in(pod.as_str().unwrap());
            }
            cluster.kubectl(&format!("-n {ns} delete pods -l app.kubernetes.io/name={app}"));
            self.until_replaced(cluster, ns, app, &old);
            self.pass_a_change(&format!("{app} was killed"));
        }
    }

    fn replace_credential(&mut self) {
        let (fleet, host) = (self.fleet, self.host);
        let old = token_in(&std::fs::read_to_string(&self.forwarded.hub.kubeconfig).unwrap());
        let [replace] = commands_under("sign-in.md", "Replace the administrator's credential");
        let [_, get_kubeconfig, _] = commands_under("install.md", "1. Install the hub");
        run(&mut fleet.shell(host, &replace));
        run(&mut fleet.shell(host, &get_kubeconfig));
        self.forwarded = fleet.forward(host, &self.forward_command);
        let refusal = self.forwarded.hub.with_token(&old).try_kubectl("get --raw=/api", "");
        assert_has(&refusal.unwrap_err(), "You must be logged in");
        self.pass_a_change("the credential was replaced");
    }

    fn restore(&mut self) {
        let (fleet, host, member) = (self.fleet, self.host, self.member);
        let place_secret = |hub: &Cluster, ns: &str| {
            let db = [secret(ns, "db", PASSWORD)];
            hub.apply(&[namespace(ns), db[0].clone(), policy(ns, selecting(&db))]);
            hub.until(&binding(ns, "db-secret"), is_ready);
        };
        place_secret(&self.forwarded.hub, "earlier");
        let [snapshot] = commands_under("backup.md", "Take a snapshot");
        run(&mut fleet.shell(host, &snapshot));
        place_secret(&self.forwarded.hub, "later");

        let file = fleet.desk().join("hub.db");
        let whole = std::fs::read(&file).unwrap();
        let stored = String::from_utf8_lossy(&whole);
        let encoded = member.get(&at("secrets", "earlier", "db"))["data"]["password"].take();
        assert!(stored.contains("/registry/work.karmada.io/works/karmada-es-east/db-"));
        for secret in [PASSWORD, encoded.as_str().unwrap(), "PRIVATE KEY"] {
            assert!(!stored.contains(secret), "{secret} is not encrypted");
        }

        // A snapshot that is cut short costs nothing.
        let [restore] = commands_under("backup.md", "Restore a snapshot");
        std::fs::write(&file, &whole[..whole.len() / 2]).unwrap();
        run_failing(&mut fleet.shell(host, &restore));
        host.kubectl("-n towline rollout status statefulset/towline-apiserver --timeout=4m");
        self.forwarded = fleet.forward(host, &self.forward_command);
        assert!(self.forwarded.hub.get(&at("secrets", "later", "db")).is_object());

        std::fs::write(&file, &whole).unwrap();
        run(&mut fleet.shell(host, &restore));
        self.forwarded = fleet.forward(host, &self.forward_command);
        let hub = &self.forwarded.hub;
        assert!(hub.get(&at("secrets", "later", "db")).is_null());
        self.pass_a_change("the hub was restored");
        hub.until(&at("clusters", "", "east"), |east| {
            east["status"]["orphans"].to_string().contains("later")
        });
        assert!(member.get(&at("secrets", "later", "db")).is_object());
    }
}

fn pods_of(cluster: &Cluster, ns: &str, app: &str) -> Vec<Value> {
    let mut pods = cluster.list("pods", ns);
    pods.retain(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] == app);
    pods.into_iter().map(|mut pod| pod["metadata"]["name"].take()).collect()
}
