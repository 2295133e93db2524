//! Fleets whose processes a test may stop. Unless it says otherwise, their heartbeats are short.

use std::any::Any;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;
use tokio::sync::Semaphore;

use super::fleet::spare_shared_turn;
use super::{Fleet, block_on, eventually, lock_own_sandbox};

pub(crate) const HEARTBEATS: [&str; 2] = ["--heartbeat-interval=500ms", "--heartbeat-grace=5s"];

pub(crate) struct Exclusive {
    fleet: Arc<Fleet>,
    _turn: Box<dyn Any>,
}

/// What earlier tests have left makes each restart and each outage slower. Past this many Works, a new fleet costs less.
const MAX_LEFT_WORKS: usize = 40;

/// A fleet that one test at a time has to itself. Processes that the last test left stopped are started first.
pub(crate) fn exclusive() -> Exclusive {
    static FIRST: Mutex<Option<Arc<Fleet>>> = Mutex::new(None);
    static SECOND: Mutex<Option<Arc<Fleet>>> = Mutex::new(None);
    static TURN: Semaphore = Semaphore::const_new(1);
    static STARTS: AtomicUsize = AtomicUsize::new(1);
    // These tests outlast the shared fleet's. Once no other test wants its turn, a second fleet takes it.
    let (kept, turn) = block_on(async {
        tokio::select! {
            turn = TURN.acquire() => (&FIRST, turn.unwrap()),
            turn = spare_shared_turn() => (&SECOND, turn),
        }
    });
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    let is_usable = |fleet: &Arc<Fleet>| {
        block_on(fleet.sandbox.start("hub-apiserver")).unwrap();
        fleet.hub.list("works", "").len() <= MAX_LEFT_WORKS
    };
    let fleet = kept.take().filter(is_usable).unwrap_or_else(|| {
        let name = format!("exclusive{}", STARTS.fetch_add(1, Ordering::Relaxed));
        Fleet::up(&name, 1, &HEARTBEATS).into()
    });
    for process in [
        "member1-apiserver",
        "member2-apiserver",
        "hub-warden",
        "hub",
        "member1-agent",
        "member2-agent",
        "member3-agent",
    ] {
        block_on(fleet.sandbox.start(process)).unwrap();
    }
    *kept = Some(fleet.clone());
    Exclusive { fleet, _turn: Box::new(turn) }
}

/// A new fleet, for a test that needs an empty one, or leaves one beyond repair.
pub(crate) fn throwaway(name: &str, hub_args: &[&str]) -> Exclusive {
    replicated(name, 1, hub_args)
}

/// The same, with this many replicas of the hub.
pub(crate) fn replicated(name: &str, hubs: usize, hub_args: &[&str]) -> Exclusive {
    let turn = lock_own_sandbox();
    Exclusive {
        fleet: Fleet::up(name, hubs, &[&HEARTBEATS, hub_args].concat()).into(),
        _turn: Box::new(turn),
    }
}

/// A new fleet for a test whose load could make short heartbeats or the hub's Lease expire.
pub(crate) fn throwaway_with_long_timers(name: &str) -> Exclusive {
    let turn = lock_own_sandbox();
    let timers = ["--heartbeat-grace=10m", "--lease-duration=5m"];
    Exclusive { fleet: Fleet::up(name, 1, &timers).into(), _turn: Box::new(turn) }
}

impl Deref for Exclusive {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

struct Undo<F: FnMut()>(F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Exclusive {
    pub(crate) fn stop(&self, process: &str) {
        self.sandbox.stop(process).unwrap();
    }

    pub(crate) fn start(&self, process: &str) {
        block_on(self.sandbox.start(process)).unwrap();
    }

    pub(crate) fn kill(&self, process: &str) {
        assert!(self.sandbox.pid(process).unwrap().is_some(), "{process} is not running");
        self.sandbox.kill(process).unwrap();
    }

    /// Freezes processes until the result is dropped. Their connections stay open, and carry nothing.
    pub(crate) fn pause(&self, processes: &[&str]) -> impl Drop + use<> {
        let fleet = self.fleet.clone();
        let names: Vec<_> = processes.iter().map(ToString::to_string).collect();
        assert!(
            names.iter().all(|name| fleet.sandbox.pid(name).unwrap().is_some()),
            "not all of {names:?} run"
        );
        let set = move |paused| {
            for name in &names {
                fleet.sandbox.set_paused(name, paused).unwrap();
            }
        };
        set(true);
        Undo(move || set(false))
    }

    /// Starts a stopped process with more arguments. It is stopped again when the result is dropped.
    pub(crate) fn start_with(&self, process: &'static str, args: &[&str]) -> impl Drop + use<'_> {
        block_on(self.sandbox.start_with(process, args)).unwrap();
        Undo(|| self.stop(process))
    }

    /// Cordons a member until the result is dropped.
    pub(crate) fn cordon(&self, member: &'static str) -> impl Drop + use<'_> {
        self.run(&format!("cordon {member}"));
        Undo(move || drop(self.run(&format!("uncordon {member}"))))
    }

    /// Runs a member's agent as another user, until the result is dropped.
    pub(crate) fn impersonating(&self, member: &str, user: &str) -> impl Drop {
        self.reconfigured(member, move |config| config["users"][0]["user"]["as"] = user.into())
    }

    /// Runs the hub, or a member's agent, with an edited kubeconfig until the result is dropped.
    pub(crate) fn reconfigured(&self, cluster: &str, edit: impl FnOnce(&mut Value)) -> impl Drop {
        let process = if cluster == "hub" { cluster.into() } else { format!("{cluster}-agent") };
        let path: PathBuf = self.sandbox.dir().join(format!("pki/{cluster}-towline.kubeconfig"));
        let original = std::fs::read_to_string(&path).unwrap();
        let mut config: Value = serde_saphyr::from_str(&original).unwrap();
        edit(&mut config);
        self.stop(&process);
        std::fs::write(&path, config.to_string()).unwrap();
        self.start(&process);
        Undo(move || {
            self.stop(&process);
            std::fs::write(&path, &original).unwrap();
        })
    }

    /// Waits for this many of member3's heartbeats. Each checks its API server's `/readyz`, which counts the requests.
    #[track_caller]
    pub(crate) fn heartbeats(&self, count: u64) {
        let checks = || self.members[2].health_checks();
        let until = checks() + count;
        eventually(|| (checks() >= until).then_some(()).ok_or("no heartbeats".into()));
    }

    /// Waits for a span longer than the grace period in which no API server is asked for any object.
    #[track_caller]
    pub(crate) fn until_quiet(&self) {
        let servers: Vec<_> = self.members.iter().chain([&self.hub]).collect();
        let requests = || servers.iter().flat_map(|server| server.requests()).collect::<Vec<_>>();
        eventually(|| {
            let before = requests();
            self.heartbeats(12);
            let new: Vec<_> =
                requests().into_iter().filter(|line| !before.contains(line)).collect();
            if new.is_empty() { Ok(()) } else { Err(new.join("\n")) }
        });
    }
}
