//! Starts and ends one process.
//!
//! Each process holds a lock on `run/NAME.lock`, as its standard input. The system drops the lock when
//! the process ends, so a process id that was reused is never signalled.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde::{Deserialize, Serialize};

const POLL: Duration = Duration::from_millis(10);
const STOP_DEADLINE: Duration = Duration::from_secs(10);
/// How long to wait for init to collect a process that has ended. Some containers' init never does.
const REAP_DEADLINE: Duration = Duration::from_millis(1500);
/// The caller's settings that would lead a process away from its fleet.
const FOREIGN_VARIABLES: [&str; 7] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "TOWLINE_SERVER_NAME",
    "TOWLINE_NAMESPACE",
    "TOWLINE_CONFINE",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Process {
    pub(crate) name: String,
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) readiness: Readiness,
}

/// How to tell that a process serves.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Readiness {
    EtcdHealthy(String),
    ApiServer(String),
    /// A cluster's controllers have made the default service account.
    Controllers(String),
    Listens(String),
    /// `/readyz` passes at this address.
    Ready(String),
    Logs(String),
    /// A real node's programs serve, and pods can be scheduled on it.
    Node {
        member: String,
        name: String,
    },
    /// An agent has connected, and its Cluster is Ready. Without a hub, it need only have noticed.
    Joined(String),
}

/// Polls until `done`, and returns false if the deadline comes first.
fn within(deadline: Duration, done: impl Fn() -> bool) -> bool {
    for _ in 0..deadline.as_millis() / POLL.as_millis() {
        if done() {
            return true;
        }
        std::thread::sleep(POLL);
    }
    false
}

impl Process {
    /// Such as `agent` for `member1-agent`. The hub's replicas are named `hub`, `hub2` and so on.
    pub(crate) fn role(&self) -> &str {
        self.name.rsplit_once('-').map_or("hub", |(_, role)| role)
    }

    fn run_file(&self, dir: &Path, extension: &str) -> PathBuf {
        dir.join(format!("run/{}.{extension}", self.name))
    }

    pub(crate) fn log(&self, dir: &Path) -> PathBuf {
        dir.join(format!("logs/{}.log", self.name))
    }

    /// The log from an offset on. What cannot be read is left out.
    pub(crate) fn read_log(&self, dir: &Path, offset: u64) -> String {
        let mut bytes = Vec::new();
        if let Ok(mut file) = File::open(self.log(dir)) {
            let _ = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_to_end(&mut bytes));
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub(crate) fn is_running(&self, dir: &Path) -> bool {
        File::open(self.run_file(dir, "lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// Returns the offset at which this run's part of the log begins.
    pub(crate) fn spawn(&self, dir: &Path) -> anyhow::Result<u64> {
        if self.is_running(dir) {
            return Ok(0);
        }
        let starting = || format!("starting {} ({})", self.name, self.program.display());
        let open = |path| OpenOptions::new().read(true).append(true).create(true).open(path);
        let lock = open(self.run_file(dir, "lock")).with_context(starting)?;
        let log = open(self.log(dir)).with_context(starting)?;
        let is_locked = within(STOP_DEADLINE, || lock.try_lock().is_ok());
        ensure!(is_locked, "{} is being started by someone else", self.name);
        let log_start = log.metadata()?.len();

        let mut command = Command::new(&self.program);
        command.args(&self.args).envs(&self.env).current_dir(dir);
        command.stdin(lock).stdout(log.try_clone()?).stderr(log);
        for variable in FOREIGN_VARIABLES {
            command.env_remove(variable);
        }
        // In a group of its own, it outlives Ctrl-C in the terminal that started it.
        let mut child = command.process_group(0).spawn().with_context(starting)?;
        if let Err(error) = fs::write(self.run_file(dir, "pid"), format!("{}\n", child.id())) {
            let _ = child.kill();
            return Err(error).with_context(starting);
        }
        std::thread::spawn(move || child.wait());
        Ok(log_start)
    }

    /// Asks the process to end, and kills it if it does not.
    pub(crate) fn stop(&self, dir: &Path) -> anyhow::Result<()> {
        let pid = self.signal(dir, Signal::TERM)?;
        // One that was paused can act on the request only once it runs again.
        self.signal(dir, Signal::CONT)?;
        within(STOP_DEADLINE, || !self.is_running(dir));
        self.kill(dir)?;
        within(REAP_DEADLINE, || pid.is_none_or(|pid| test_kill_process(pid).is_err()));
        Ok(())
    }

    pub(crate) fn kill(&self, dir: &Path) -> anyhow::Result<()> {
        self.signal(dir, Signal::KILL)?;
        ensure!(within(STOP_DEADLINE, || !self.is_running(dir)), "{} did not end", self.name);
        let _ = fs::remove_file(self.run_file(dir, "pid"));
        Ok(())
    }

    pub(crate) fn pid(&self, dir: &Path) -> anyhow::Result<Option<Pid>> {
        if !self.is_running(dir) {
            return Ok(None);
        }
        let path = self.run_file(dir, "pid");
        let stored = fs::read_to_string(&path).unwrap_or_default();
        let pid = stored.trim().parse().ok().filter(|pid| *pid > 1).and_then(Pid::from_raw);
        pid.map(Some).with_context(|| {
            format!("{} is running, but {} does not hold its id", self.name, path.display())
        })
    }

    pub(crate) fn signal(&self, dir: &Path, signal: Signal) -> anyhow::Result<Option<Pid>> {
        let Some(pid) = self.pid(dir)? else { return Ok(None) };
        match kill_process(pid, signal) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(Some(pid)),
            Err(error) => Err(error).with_context(|| format!("signalling {}", self.name)),
        }
    }
}
