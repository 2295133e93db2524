//! A hub with three members, and ways to act on them all and wait for them.

use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use towline_api::object::ObjectKey;
use towline_plan::model::work_name;
use towline_sandbox::{Guard, Sandbox, Shape};

use super::cluster::Cluster;
use super::fixtures::*;
use super::issuer::ISSUER;
use super::paths::{Ref, at};
use super::programs::{TOWLINE, folder, http_get, run, run_failing};
use super::waiting::{block_on, eventually};

pub(crate) const BOTH: [&str; 2] = ["member1", "member2"];
pub(crate) const ALL: [&str; 3] = ["member1", "member2", "member3"];

pub(crate) struct Fleet {
    pub(crate) sandbox: Sandbox,
    pub(crate) hub: Cluster,
    pub(crate) members: [Cluster; 3],
    _guard: Guard,
}

/// The oldest Kubernetes that a member may run, in the oldest release of it that conda-forge has.
pub(super) const OLDEST: &str = "1.30.3";
/// How many tests use the shared fleet at a time.
const SHARED_TESTS: u32 = 4;
static SHARED_SLOTS: Semaphore = Semaphore::const_new(SHARED_TESTS as usize);
static SHARED: Mutex<Option<&'static Fleet>> = Mutex::new(None);
static OWN_SANDBOX: Mutex<()> = Mutex::new(());

/// The fleet for tests that keep to their own namespace and stop nothing. member2 runs the oldest Kubernetes.
pub(crate) fn shared() -> &'static Fleet {
    // Each test has a thread of its own, and keeps its slot until that ends.
    thread_local!(static SLOT: SemaphorePermit<'static> = block_on(SHARED_SLOTS.acquire()).unwrap());
    SLOT.with(|_| ());
    SHARED.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| {
        static STARTS: AtomicUsize = AtomicUsize::new(1);
        let name = format!("shared{}", STARTS.fetch_add(1, Ordering::Relaxed));
        let versions = [("member2".into(), OLDEST.into())].into();
        let shape =
            Shape { versions, audit: true, ..shape(ALL.len(), 1, &["--progress-deadline=3s"]) };
        Box::leak(Box::new(Fleet::of(&name, &shape)))
    })
}

/// Ends the shared fleet once its tests have run, so that another can have its part of the two cores.
/// Even idle, it would use a fifth of one. A test that comes later gets a new one.
pub(super) fn take_shared_turn() -> SemaphorePermit<'static> {
    // The queue is fair, and all tests start at once. So this puts the shared fleet's ahead.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let turn = block_on(SHARED_SLOTS.acquire_many(SHARED_TESTS)).unwrap();
    if let Some(fleet) = SHARED.lock().unwrap_or_else(PoisonError::into_inner).take() {
        fleet.sandbox.down().unwrap();
    }
    turn
}

/// The shared fleet's turn, once no other test has it or waits for it.
pub(super) async fn spare_shared_turn() -> SemaphorePermit<'static> {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        if let Ok(turn) = SHARED_SLOTS.try_acquire_many(SHARED_TESTS) {
            return turn;
        }
    }
}

/// A lock to hold while a test runs a sandbox of its own. Beside the shared and the exclusive fleet, two cores can
/// run only one more.
pub(crate) fn lock_own_sandbox() -> MutexGuard<'static, ()> {
    // Only the first in line waits for the lock itself, so that `lock_spare_cores` can go ahead of the rest.
    static LINE: Mutex<()> = Mutex::new(());
    let _first_in_line = LINE.lock();
    OWN_SANDBOX.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same, and the shared fleet's turn too. It is for a sandbox with timers so short that on crowded cores it
/// would spend minutes on takeovers, and starve the other fleets.
pub(crate) fn lock_spare_cores() -> impl Sized {
    (take_shared_turn(), OWN_SANDBOX.lock().unwrap_or_else(PoisonError::into_inner))
}

pub(super) fn shape(members: usize, hubs: usize, hub_args: &[&str]) -> Shape {
    let hub_args = hub_args.iter().map(|arg| (*arg).into()).collect();
    Shape { hubs, hub_args, oidc: Some(ISSUER.settings()), ..Shape::new(TOWLINE.into(), members) }
}

pub(super) fn start_shaped(name: &str, shape: &Shape) -> (Sandbox, Guard) {
    static STARTING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = STARTING.lock();
    block_on(Sandbox::up(&folder(name), shape)).unwrap()
}

pub(crate) fn start_sandbox(
    name: &str,
    members: usize,
    hubs: usize,
    hub_args: &[&str],
) -> (Sandbox, Guard) {
    start_shaped(name, &shape(members, hubs, hub_args))
}

impl Fleet {
    pub(super) fn up(name: &str, hubs: usize, hub_args: &[&str]) -> Self {
        Self::of(name, &shape(ALL.len(), hubs, hub_args))
    }

    fn of(name: &str, shape: &Shape) -> Self {
        let (sandbox, guard) = start_shaped(name, shape);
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
        Command::new(TOWLINE).args(args).env("KUBECONFIG", &self.hub.kubeconfig).output().unwrap()
    }

    /// What `towline` printed for this command line, which must succeed.
    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        run(&mut self.hub.towline(line))
    }

    /// The same for a command line that must fail.
    #[track_caller]
    pub(crate) fn run_failing(&self, line: &str) -> String {
        run_failing(&mut self.hub.towline(line))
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
    pub(crate) fn until_replicas(&self, ns: &str, name: &str, expected: Value) -> Value {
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
        // A list of a whole fleet's Works is slow, so it first tries the name that the hub usually gives.
        let works = format!("karmada-es-{cluster}");
        let usual = work_name(&ObjectKey::new("v1", kind, ns, name), |_| false);
        let by_name = self.hub.get(&at("works", &works, &usual));
        if carries(&&by_name) {
            return by_name;
        }
        self.hub.list("works", &works).iter().find(carries).cloned().unwrap_or_default()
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

    /// Every cluster's Works for this Namespace, and for the objects in it.
    pub(crate) fn works_for(&self, ns: &str) -> Vec<Value> {
        let mut works = self.hub.list("works", "");
        works.retain(|work| {
            let metadata = &work["spec"]["workload"]["manifests"][0]["metadata"];
            metadata["namespace"] == ns || metadata["namespace"].is_null() && metadata["name"] == ns
        });
        works
    }

    /// Waits until no cluster has a Work for this Namespace, or for an object in it.
    #[track_caller]
    pub(crate) fn until_works_are_gone(&self, ns: &str) {
        eventually(|| match self.works_for(ns).first() {
            Some(work) => Err(format!("{work:#}")),
            None => Ok(()),
        });
    }
}
