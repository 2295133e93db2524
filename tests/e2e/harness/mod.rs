//! The fleets, and ways to act on them and watch them.

mod browser;
mod caller;
mod cluster;
mod exclusive;
mod faulty;
mod fixtures;
mod running;
mod webhook;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use towline_sandbox::{Guard, Sandbox, Shape};

pub(crate) use self::browser::Browser;
pub(crate) use self::caller::{Caller, identity_of};
pub(crate) use self::cluster::{Cluster, Ref, at, list_of};
pub(crate) use self::exclusive::{Exclusive, HEARTBEATS, exclusive, replicated, throwaway};
pub(crate) use self::faulty::Faulty;
pub(crate) use self::fixtures::*;
pub(crate) use self::running::Running;
pub(crate) use self::webhook::Webhook;

pub(crate) const TOWLINE: &str = env!("CARGO_BIN_EXE_towline");
pub(crate) const BOTH: [&str; 2] = ["member1", "member2"];
pub(crate) const ALL: [&str; 3] = ["member1", "member2", "member3"];
const DEADLINE: Duration = Duration::from_secs(90);

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Polls until `check` succeeds. At the deadline, it fails with what `check` last saw.
#[track_caller]
pub(crate) fn eventually<T>(mut check: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        match check() {
            Ok(value) => return value,
            Err(seen) => {
                assert!(began.elapsed() < DEADLINE, "still not so after {DEADLINE:?}: {seen}")
            }
        }
        // Asking takes from the cores that the answer is waiting for.
        let pause = (asked.elapsed() * 4).max(began.elapsed() / 8);
        std::thread::sleep(pause.clamp(Duration::from_millis(50), Duration::from_millis(400)));
    }
}

pub(crate) fn text(output: &Output) -> String {
    format!(
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    )
}

/// Kept after the run, so that a failure's logs can be read.
pub(crate) fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

pub(crate) struct Fleet {
    pub(crate) sandbox: Sandbox,
    pub(crate) hub: Cluster,
    pub(crate) members: [Cluster; 3],
    _guard: Guard,
}

/// For tests that keep to their own namespace and stop nothing.
pub(crate) fn shared() -> &'static Fleet {
    static FLEET: LazyLock<Fleet> =
        LazyLock::new(|| Fleet::up("shared", 1, &["--progress-deadline=3s"]));
    static SEATS: Semaphore = Semaphore::const_new(4);
    // Each test has a thread of its own, and keeps its seat until that ends.
    thread_local!(static SEAT: SemaphorePermit<'static> = block_on(SEATS.acquire()).unwrap());
    SEAT.with(|_| &*FLEET)
}

/// For a test that starts a sandbox of its own. Two cores carry only one more.
pub(crate) fn own_sandbox() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn start_sandbox(
    name: &str,
    members: usize,
    hubs: usize,
    hub_args: &[&str],
) -> (Sandbox, Guard) {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    let hub_args = hub_args.iter().map(|arg| (*arg).into()).collect();
    let shape = Shape { towline: TOWLINE.into(), members, hubs, hub_args, agent_args: Vec::new() };
    block_on(Sandbox::up(&folder(name), &shape)).unwrap()
}

/// What a command printed, once it has ended as expected.
#[track_caller]
pub(crate) fn outcome(command: &mut Command, succeeds: bool) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert_eq!(output.status.success(), succeeds, "{command:?}: {}", text(&output));
    text(&output)
}

/// The status line and body of a plain GET.
pub(crate) fn http_get(address: &str, path: &str) -> Result<String, String> {
    let get = || {
        let mut connection = std::net::TcpStream::connect(address)?;
        std::io::Write::write_all(
            &mut connection,
            format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes(),
        )?;
        std::io::read_to_string(connection)
    };
    get().map_err(|error| error.to_string())
}

impl Fleet {
    fn up(name: &str, hubs: usize, hub_args: &[&str]) -> Self {
        let (sandbox, guard) = start_sandbox(name, ALL.len(), hubs, hub_args);
        let cluster = |name| Cluster::new(&sandbox, name);
        let hub = cluster("hub");
        for (name, (region, provider)) in
            ALL.into_iter().zip([("eu", "metal"), ("eu", "cloud"), ("us", "cloud")])
        {
            hub.patch(
                &at("clusters", "", name),
                json!({"spec": {"region": region, "provider": provider}}),
            );
        }
        Self { hub, members: ALL.map(cluster), sandbox, _guard: guard }
    }

    pub(crate) fn log(&self, process: &str) -> String {
        std::fs::read_to_string(self.sandbox.dir().join(format!("logs/{process}.log"))).unwrap()
    }

    /// Runs `towline` against the hub.
    pub(crate) fn towline(&self, args: &[&str]) -> Output {
        Command::new(TOWLINE)
            .args(args)
            .env("KUBECONFIG", self.sandbox.kubeconfig("hub"))
            .output()
            .unwrap()
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str, succeeds: bool) -> String {
        outcome(
            Command::new(TOWLINE).args(line.split(' ')).env("KUBECONFIG", &self.hub.kubeconfig),
            succeeds,
        )
    }

    #[track_caller]
    pub(crate) fn token(&self, terms: &[&str]) -> String {
        self.hub.token(terms)
    }

    /// Waits for this to appear in a process's log, after the first `skip` bytes.
    #[track_caller]
    pub(crate) fn until_logged(&self, process: &str, skip: usize, part: &str) {
        eventually(|| match self.log(process).split_off(skip) {
            log if log.contains(part) => Ok(()),
            log => Err(log),
        });
    }

    /// One series of a hub's or an agent's metrics.
    pub(crate) fn metric(&self, process: &str, series: &str) -> Option<f64> {
        let metrics = http_get(self.sandbox.monitor(process)?, "/metrics").ok()?;
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// Puts a Deployment and a ConfigMap, both named `app`, on these members, and waits for Ready.
    pub(crate) fn place_app(&self, ns: &str, clusters: &[&str]) {
        self.hub.apply(&[
            namespace(ns),
            config_map(ns, "app"),
            deployment(ns, "app", 1),
            policy(ns, on(clusters)),
        ]);
        self.until_ready(ns, "app-deployment");
        self.until_ready(ns, "app-configmap");
    }

    /// Puts these objects on member1 under this apply strategy, and does not wait.
    pub(crate) fn send(&self, ns: &str, objects: &[Value], strategy: Value) {
        let spec = with(
            with(selecting(objects), on(&["member1"])),
            json!({"towline": {"applyStrategy": strategy}}),
        );
        self.hub.apply(&[&[namespace(ns)], objects, &[policy(ns, spec)]].concat());
    }

    /// Waits for Ready under the binding's present generation.
    #[track_caller]
    pub(crate) fn until_ready(&self, ns: &str, name: &str) -> Value {
        self.hub.until(&binding(ns, name), is_ready)
    }

    /// The object on each member. Null where it is missing.
    pub(crate) fn copies(&self, object: &Ref) -> [Value; 3] {
        self.members.each_ref().map(|member| member.get(object))
    }

    /// The UIDs of a namespace's Deployments, pods and ConfigMaps on each member. They are equal only
    /// if nothing was deleted or restarted.
    pub(crate) fn uids(&self, ns: &str) -> [Vec<Value>; 3] {
        self.members.each_ref().map(|member| {
            let objects = ["deployments", "pods", "configmaps"]
                .into_iter()
                .flat_map(|resource| member.list(resource, ns));
            objects
                .filter(|object| object["metadata"]["name"] != "kube-root-ca.crt")
                .map(|object| object["metadata"]["uid"].clone())
                .collect()
        })
    }

    /// Waits until each member has this at a JSON pointer into the object. Null stands for nothing.
    #[track_caller]
    pub(crate) fn until_copies(&self, object: &Ref, pointer: &str, expected: Value) {
        eventually(|| {
            match json!(self.copies(object).map(|copy| copy.pointer(pointer).cloned())) {
                found if found == expected => Ok(()),
                found => Err(format!("{object:?}{pointer} is {found}, not {expected}")),
            }
        });
    }

    /// Waits for a Deployment's replicas on each member, and then for Ready.
    #[track_caller]
    pub(crate) fn until_shares(&self, ns: &str, name: &str, expected: Value) -> Value {
        self.until_copies(&at("deployments", ns, name), "/spec/replicas", expected);
        self.until_ready(ns, &format!("{name}-deployment"))
    }

    /// The Work that carries an object to a cluster. Null if there is none.
    pub(crate) fn work(&self, cluster: &str, kind: &str, ns: &str, name: &str) -> Value {
        let carries = |work: &&Value| {
            let manifest = &work["spec"]["workload"]["manifests"][0];
            let metadata = &manifest["metadata"];
            manifest["kind"] == kind
                && metadata["name"] == name
                && metadata["namespace"].as_str().unwrap_or_default() == ns
        };
        self.hub
            .list("works", &format!("karmada-es-{cluster}"))
            .iter()
            .find(carries)
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn until_work(
        &self,
        cluster: &str,
        kind: &str,
        ns: &str,
        name: &str,
        done: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(|| match self.work(cluster, kind, ns, name) {
            work if done(&work) => Ok(work),
            work => Err(format!("{work:#}")),
        })
    }

    /// Waits until no cluster has a Work for this Namespace, or for an object in it.
    #[track_caller]
    pub(crate) fn until_works_are_gone(&self, ns: &str) {
        eventually(|| {
            let is_of_it = |work: &Value| {
                let metadata = &work["spec"]["workload"]["manifests"][0]["metadata"];
                metadata["namespace"] == ns
                    || metadata["namespace"].is_null() && metadata["name"] == ns
            };
            let left = self.hub.list("works", "").into_iter().find(is_of_it);
            left.map_or(Ok(()), |work| Err(format!("{work:#}")))
        });
    }

    /// Sends a new object through the hub and both agents. What was going to happen because of an
    /// earlier change has had its turn by the time this one is Ready.
    pub(crate) fn round_trip(&self, ns: &str) {
        self.hub.apply(&[namespace(ns), config_map(ns, "canary"), policy(ns, json!({}))]);
        self.until_ready(ns, "canary-configmap");
    }
}
