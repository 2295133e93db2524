//! A member in a network namespace of its own, whose only way out is a CONNECT proxy.
//!
//! The test runs itself again in a new namespace, which holds the hub and the proxy, so that nothing
//! listens on this machine's own network.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use base64::Engine;
use serde_json::{Value, json};
use towline_sandbox::Sandbox;

use crate::harness::*;

const INSIDE: &str = "TOWLINE_TEST_IN_NAMESPACE";
const PROXY: &str = "[fd00::1]:3128";
const PASSWORD: &str = "s3cret.pass";
const MEMBER: [&str; 4] =
    ["members-etcd", "member1-apiserver", "member1-controllers", "member1-kubelet"];

fn shell(mut command: Command, script: &str) -> String {
    run(command.args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]))
}

#[test]
fn a_member_whose_only_way_out_is_a_proxy_joins_and_is_served() {
    if std::env::var_os(INSIDE).is_some() {
        return behind_the_firewall();
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--net"]);
        command
    };
    let probe = unshare().arg("true").output();
    assert!(
        probe.as_ref().is_ok_and(|output| output.status.success()),
        "this machine cannot make network namespaces; `tests/run --skip firewall` leaves this test out: {probe:?}"
    );
    let _turn = lock_own_sandbox();
    let program = std::env::current_exe().unwrap();
    let name = std::thread::current().name().unwrap().to_owned();
    assert_has(
        &run(unshare().arg(program).args(["--exact", &name]).env(INSIDE, "1")),
        "ok. 1 passed",
    );
}

struct Member<'a> {
    sandbox: &'a Sandbox,
    /// Holds the namespace open.
    keeper: Running,
}

impl<'a> Member<'a> {
    /// Moves the sandbox's member into a namespace with one veth pair, and no route beyond its other end.
    fn isolate(sandbox: &'a Sandbox) -> Self {
        let mut keeper = Command::new("unshare");
        keeper.args(["--net", "sh", "-c", "echo made; exec sleep infinity"]);
        let member = Self { sandbox, keeper: Running::start(keeper) };
        member.keeper.until_logged("made");
        let veth =
            format!("ip link add outer type veth peer name inner netns {}", member.keeper.id());
        shell(
            Command::new("sh"),
            &format!("{veth}; ip address add fd00::1/64 dev outer nodad; ip link set outer up"),
        );
        shell(
            member.command("sh"),
            "ip link set lo up; ip address add fd00::2/64 dev inner nodad; ip link set inner up",
        );

        sandbox.stop("member1-agent").unwrap();
        MEMBER.iter().rev().for_each(|process| sandbox.stop(process).unwrap());
        for process in MEMBER {
            run(member
                .command(TOWLINE)
                .args(["sandbox", "start", process, "--dir"])
                .arg(sandbox.dir()));
        }
        member
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.keeper.id())).arg(program);
        command.env("KUBECONFIG", self.sandbox.kubeconfig("member1"));
        for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
            command.env_remove(name);
        }
        command
    }

    fn kubectl(&self, line: &str) -> String {
        let cache = self.sandbox.dir().join("data/kubectl");
        run(self
            .command(self.sandbox.kubectl())
            .args(line.split(' '))
            .arg("--cache-dir")
            .arg(cache))
    }

    fn towline(&self, task: &str, hub: &str, proxy: &str) -> Command {
        let mut command = self.command(TOWLINE);
        command.args([task, "--cluster=member1", "--hub", hub]).env("HTTPS_PROXY", proxy);
        command
    }
}

fn start_proxy(sandbox: &Sandbox) -> Running {
    let (config, port) =
        (sandbox.dir().join("data/tinyproxy.conf"), sandbox.gateway().rsplit(':').next().unwrap());
    let settings = format!(
        "Listen fd00::1\nPort 3128\nTimeout 7\nConnectPort {port}\nBasicAuth towline {PASSWORD}\n"
    );
    std::fs::write(&config, settings).unwrap();
    let mut tinyproxy = Command::new("tinyproxy");
    tinyproxy.args(["-d", "-c"]).arg(config);
    let proxy = Running::start(tinyproxy);
    eventually(|| TcpStream::connect(PROXY).map_err(|error| error.to_string()));
    proxy
}

/// Returns when the proxy has cut a tunnel that carries nothing.
fn wait_out_the_idle_timeout(gateway: &str) {
    let credentials =
        base64::engine::general_purpose::STANDARD.encode(format!("towline:{PASSWORD}"));
    let (mut tunnel, mut answer) = (TcpStream::connect(PROXY).unwrap(), String::new());
    write!(
        tunnel,
        "CONNECT {gateway} HTTP/1.1\r\nProxy-Authorization: Basic {credentials}\r\n\r\n"
    )
    .unwrap();
    tunnel.read_to_string(&mut answer).unwrap();
    assert_has(&answer, " 200 ");
}

fn behind_the_firewall() {
    shell(Command::new("sh"), "ip link set lo up");
    let (sandbox, _guard) = start_sandbox("firewall", 1, 1, &HEARTBEATS);
    let (hub, gateway) = (Cluster::new(&sandbox, "hub"), sandbox.gateway());
    let member = Member::isolate(&sandbox);
    let _proxy = start_proxy(&sandbox);
    assert!(Cluster::new(&sandbox, "member1").try_kubectl("get --raw /readyz", "").is_err());

    // The password's dot is percent-encoded, as any character may be.
    let proxy = format!("http://towline:{}@{PROXY}", PASSWORD.replace('.', "%2E"));
    for (hub, proxy, step, fix) in [
        ("hub.invalid:7443", "", "DNS", "set HTTPS_PROXY"),
        (gateway, "", "TCP", "set HTTPS_PROXY"),
        (gateway, &format!("http://{PROXY}"), "proxy", "USER:PASSWORD"),
        ("127.0.0.1:7443", &proxy, "proxy", "allows CONNECT to port 7443"),
    ] {
        let said = run_failing(&mut member.towline("doctor", hub, proxy));
        assert_has(&said, &format!("FAIL  {step} "));
        assert_has(&said, fix);
    }
    assert_has(
        &run_failing(member.towline("doctor", gateway, &proxy).env("NO_PROXY", "127.0.0.0/8")),
        "FAIL  TCP ",
    );
    assert_has(&run(&mut member.towline("doctor", gateway, &proxy)), "opened a tunnel");

    // It joins anew through the proxy, as an agent that was reinstalled does.
    member.kubectl("-n towline-system delete secret towline-agent-identity");
    let mut agent = member.towline("agent", gateway, &proxy);
    agent.env("TOWLINE_TOKEN", hub.token(&["--cluster=member1"]));
    let agent = Running::start(agent);
    agent.until_logged("connected to the hub");
    let (ns, cluster) = ("shop", at("clusters", "", "member1"));
    hub.apply(&[namespace(ns), deployment(ns, "app", 2), policy(ns, json!({}))]);
    hub.until(&binding(ns, "app-deployment"), is_ready);
    let (link, states) = (hub.get(&cluster)["status"]["link"].take(), hub.history(&cluster));
    member.kubectl("-n shop scale deployment/app --replicas=5");
    hub.until_event(ns, "app-deployment", "Repaired drift on member1");

    wait_out_the_idle_timeout(gateway);

    // One message that takes twice the grace period to arrive.
    shell(
        Command::new("sh"),
        "tc qdisc add dev outer root tbf rate 128kbit burst 4kb latency 200ms",
    );
    let noise: String =
        (0..5000u32).map(|count| towline_proto::fingerprint(&count.to_be_bytes())).collect();
    hub.try_kubectl(
        "create -f -",
        &with(config_map(ns, "large"), json!({"data": {"noise": noise}})).to_string(),
    )
    .unwrap();
    hub.until(&binding(ns, "large-configmap"), is_ready);

    hub.delete(&at("deployments", ns, "app"));
    hub.until_gone(&binding(ns, "app-deployment"));
    assert_eq!(member.kubectl("-n shop get deployments -o name"), "");
    let undisturbed = |cluster: &Value| is_ready(cluster) && cluster["status"]["link"] == link;
    assert!(states.all().iter().all(undisturbed), "{}", agent.log());
    assert!(!agent.log().contains("s3cret"));
}
