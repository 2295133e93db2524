//! Fleets whose pods really run, and the images for them.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;
use towline_images::{Image, Packing};
use towline_sandbox::{Guard, Sandbox, Shape};

use super::cluster::Cluster;
use super::fixtures::*;
use super::fleet::{OLDEST, shape, start_shaped, take_shared_turn};
use super::paths::at;
use super::programs::{TOWLINE, run};
use super::running::Running;
use super::waiting::{eventually, patiently};

/// The chart's restore pod names it so. The tests' applications use it too.
pub(crate) const BUSYBOX: &str = "docker.io/library/busybox:1.37.0";

pub(crate) struct RealFleet {
    pub(crate) sandbox: Sandbox,
    pub(crate) members: Vec<Cluster>,
    _guard: Guard,
    _turn: SemaphorePermit<'static>,
}

/// A hub's API server that runs in a pod, through `kubectl port-forward`.
pub(crate) struct Forwarded {
    pub(crate) hub: Cluster,
    _forward: Running,
}

#[derive(Debug)]
pub(crate) struct NodeProcess {
    pub(crate) pid: i32,
    /// As the machine sees it.
    pub(crate) uid: u32,
    pub(crate) command: String,
}

impl NodeProcess {
    /// One that has ended, and waits to be collected, has no command line.
    pub(crate) fn is_alive(&self) -> bool {
        std::fs::read(format!("/proc/{}/cmdline", self.pid)).is_ok_and(|line| !line.is_empty())
    }
}

/// A new fleet. member2, if there is one, runs the oldest Kubernetes.
pub(crate) fn with_real_nodes(name: &str, members: usize, real_nodes: usize) -> RealFleet {
    let turn = take_shared_turn();
    let versions = (members > 1).then(|| ("member2".into(), OLDEST.into())).into_iter().collect();
    let (sandbox, guard) =
        start_shaped(name, &Shape { real_nodes, versions, ..shape(members, 1, &[]) });
    let members = (1..=members).map(|n| Cluster::new(&sandbox, &format!("member{n}"))).collect();
    let fleet = RealFleet { sandbox, members, _guard: guard, _turn: turn };
    std::fs::create_dir(fleet.desk()).unwrap();
    let deploy = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy");
    std::os::unix::fs::symlink(deploy, fleet.desk().join("deploy")).unwrap();
    fleet
}

/// The hub's image and the agent's. They hold the programs under test, which `tests/run` builds static.
pub(crate) fn towline_images() -> [Image; 2] {
    Image::hub_and_agent(Path::new(TOWLINE).parent().unwrap())
}

pub(crate) fn busybox_image(name: &str) -> Image {
    let busybox = PathBuf::from(run(Command::new("sh").args(["-c", "command -v busybox"])).trim());
    let programs = ["sleep", "sh", "httpd", "wget", "cat", "head", "mv", "rm", "tar", "test"]
        .map(|name| (name.into(), busybox.clone()));
    let args = vec!["inf".into()];
    Image { name: name.into(), programs: programs.into(), args, may_add_loader: false }
}

/// A Namespace that admits only pods of the restricted level.
pub(crate) fn restricted(ns: &str) -> Value {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    with(namespace(ns), json!({"metadata": {"labels": labels}}))
}

/// A web server, its Service, and a ConfigMap with its one page, `/colour`. All are named `web`.
pub(crate) fn web_server(ns: &str) -> [Value; 3] {
    let container = json!({
        "image": BUSYBOX,
        "command": ["httpd", "-f", "-p", "8080", "-h", "/pages"],
        "readinessProbe": {"httpGet": {"path": "/colour", "port": 8080}, "periodSeconds": 2, "timeoutSeconds": 10},
        "volumeMounts": [{"name": "pages", "mountPath": "/pages"}],
    });
    let pod = json!({"volumes": [{"name": "pages", "configMap": {"name": "web"}}], "terminationGracePeriodSeconds": 1});
    let server = with(deployment(ns, "web", 1), json!({"spec": {"template": {"spec": pod}}}));
    let ports =
        json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}});
    [with_container(server, container), with(service(ns, "web"), ports), config_map(ns, "web")]
}

/// Places the web server on every cluster, and waits for Ready.
#[track_caller]
pub(crate) fn place_web_server(hub: &Cluster, ns: &str, more: Value) {
    let objects = web_server(ns);
    hub.apply(
        &[&[namespace(ns), policy(ns, with(selecting(&objects), more))], &objects[..]].concat(),
    );
    hub.until(&binding(ns, "web-deployment"), is_ready);
}

/// Asks from inside a pod, by the Service's name.
#[track_caller]
pub(crate) fn until_web_server_answers(member: &Cluster, ns: &str) {
    let line = format!("-n {ns} exec deploy/web -- wget -q -O - http://web.{ns}/colour");
    assert_eq!(eventually(|| member.try_kubectl(&line, "")), "red");
}

/// Each pod's UID and restarts. They stay equal only if nothing disturbs the pods.
pub(crate) fn lives(cluster: &Cluster, ns: &str) -> Vec<(Value, Vec<Value>)> {
    let life = |pod: &Value| {
        let containers = pod["status"]["containerStatuses"].as_array().unwrap().iter();
        (pod["metadata"]["uid"].clone(), containers.map(|c| c["restartCount"].clone()).collect())
    };
    cluster.list("pods", ns).iter().map(life).collect()
}

/// Shows that a change gets from the hub to a member, and its status back.
#[track_caller]
pub(crate) fn pass_a_change(hub: &Cluster, member: &Cluster, ns: &str, note: &str) {
    let pages = at("configmaps", ns, "web");
    hub.patch(&pages, json!({"data": {"note": note}}));
    patiently(|| (member.get(&pages)["data"]["note"] == note).then_some(()).ok_or(note.into()));
    hub.until(&binding(ns, "web-configmap"), is_ready);
    hub.until(&binding(ns, "web-deployment"), is_ready);
}

impl RealFleet {
    /// The user's working folder.
    pub(crate) fn desk(&self) -> PathBuf {
        self.sandbox.dir().join("data/desk")
    }

    /// Ends the sandbox's own hub and agents, which leaves clusters with no Towline in them.
    pub(crate) fn without_towline(self) -> Self {
        for (member, number) in self.members.iter().zip(1..) {
            self.sandbox.stop(&format!("member{number}-agent")).unwrap();
            member.kubectl("-n towline-system delete secrets,leases --all");
            member.kubectl("delete clusterrolebindings -l app.kubernetes.io/name=towline-agent");
        }
        for process in ["hub", "hub-warden", "hub-controllers", "hub-apiserver", "hub-etcd"] {
            self.sandbox.kill(process).unwrap();
        }
        self
    }

    pub(crate) fn load(&self, member: &str, images: &[Image]) {
        let archive = self.desk().join("image.tar");
        for image in images {
            image.write(&archive, Packing::Plain).unwrap();
            self.sandbox.load_image(&archive, Some(member)).unwrap();
        }
        std::fs::remove_file(archive).unwrap();
    }

    /// The local etcd and Kubernetes programs, under the names of the images that the hub's chart asks for.
    pub(crate) fn control_plane_images(&self) -> [Image; 3] {
        let values =
            std::fs::read_to_string(self.desk().join("deploy/charts/towline-hub/values.yaml"));
        let values: Value = serde_saphyr::from_str(&values.unwrap()).unwrap();
        let local = |program: &str| self.sandbox.kubectl().with_file_name(program);
        let image = |key: &str, program: &str| {
            let name = values["apiServer"]["dedicated"]["images"][key].as_str().unwrap();
            Image { may_add_loader: true, ..Image::of(name, program, &local(program)) }
        };
        let mut etcd = image("etcd", "etcd");
        // In etcd 3.4, etcdctl still does this program's work.
        etcd.programs.push(("etcdutl".into(), local("etcdctl")));
        [
            etcd,
            image("apiServer", "kube-apiserver"),
            image("controllers", "kube-controller-manager"),
        ]
    }

    /// A user's shell, at the desk, whose current context is this cluster. It stops at the first failure.
    pub(crate) fn shell(&self, cluster: &Cluster, script: &str) -> Command {
        let own = [Path::new(TOWLINE), self.sandbox.kubectl()].map(|p| p.parent().unwrap().into());
        let path = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&path)));
        let mut shell = Command::new("bash");
        shell.args(["-eo", "pipefail", "-c", script]).current_dir(self.desk());
        shell.env("PATH", path.unwrap()).env("KUBECONFIG", &cluster.kubeconfig);
        shell.env("KUBECACHEDIR", self.desk().join("cache"));
        shell
    }

    /// Runs the manual's `kubectl port-forward`, but on a free port, and points the desk's `hub.kubeconfig` there.
    pub(crate) fn forward(&self, host: &Cluster, command: &str) -> Forwarded {
        let command = format!("exec {}", command.replace(" 6443", " :6443"));
        let forward = Running::start(self.shell(host, &command));
        let said = forward.until_logged(" -> 6443");
        let address = said.split(' ').find(|word| word.starts_with("127.0.0.1:")).unwrap();
        let edit = format!(
            "kubectl --kubeconfig hub.kubeconfig config set-cluster towline --server https://{address}"
        );
        run(&mut self.shell(host, &edit));
        let hub = Cluster::at(&self.sandbox, self.desk().join("hub.kubeconfig"));
        Forwarded { hub, _forward: forward }
    }

    /// Every process in the nodes' user namespace.
    pub(crate) fn node_processes(&self) -> Vec<NodeProcess> {
        let namespace_of = |pid: i32| std::fs::read_link(format!("/proc/{pid}/ns/user")).ok();
        let nodes = namespace_of(self.sandbox.pid("member1-kubelet").unwrap().unwrap()).unwrap();
        let listing = run(Command::new("ps").args(["-A", "-ww", "-o", "pid=,uid=,args="]));
        let process = |line: &str| {
            let mut words = line.split_whitespace();
            let (pid, uid) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
            Some(NodeProcess { pid, uid, command: Vec::from_iter(words).join(" ") })
        };
        let processes = listing.lines().filter_map(process);
        processes.filter(|process| namespace_of(process.pid).as_ref() == Some(&nodes)).collect()
    }

    /// Sends SIGKILL to the Towline program in this pod.
    #[track_caller]
    pub(crate) fn kill_program_in(&self, pod: &str) {
        let is_in_pod = |process: &&NodeProcess| {
            let name = std::fs::read_to_string(format!("/proc/{}/root/etc/hostname", process.pid));
            process.command.starts_with("/usr/local/bin/towline")
                && name.is_ok_and(|name| name.trim() == pod)
        };
        let pid = self.node_processes().iter().find(is_in_pod).expect("the pod runs").pid;
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    }

    /// Does what a cloud does for the hub's Service, of type LoadBalancer, on member1.
    pub(crate) fn balance_load(&self, ns: &str) {
        let node = self.members[0].get(&at("nodes", "", "member1-node"));
        let ingress = json!([{"ip": node["status"]["addresses"][0]["address"]}]);
        let status = json!({"loadBalancer": {"ingress": ingress}});
        self.members[0].patch_status(&at("services", ns, "towline-hub"), status);
    }
}

/// Where `balance_load` puts the hub.
pub(crate) const GATEWAY: &str = "member1-node.sandbox.test:7443";

impl Drop for RealFleet {
    /// The pods' logs go with their nodes, so a failed test shows them now.
    fn drop(&mut self) {
        let script = "kubectl get pods -A -o wide; kubectl get events -A --field-selector type=Warning | tail -20
            kubectl get pods -A --no-headers | while read -r ns pod _; do
                kubectl -n $ns logs $pod --all-containers --prefix --tail=8 --request-timeout=10s | cut -c-400 || true
            done";
        for member in self.members.iter().filter(|_| std::thread::panicking()) {
            let output = self.shell(member, script).output();
            eprintln!("{}", output.as_ref().map(super::programs::text).unwrap_or_default());
        }
    }
}
