//! A program that a test starts by itself.

use std::process::{Child, Command};

use super::eventually;

/// It runs until this is dropped. If the test has failed, the end of its log is shown.
pub(crate) struct Running(Child, tempfile::NamedTempFile);

impl Running {
    #[track_caller]
    pub(crate) fn start(mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| log.as_file().try_clone().unwrap());
        let child = command.stdout(stdout).stderr(stderr).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")), log)
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.1.path()).unwrap()).into()
    }

    #[track_caller]
    pub(crate) fn until_logged(&self, part: &str) -> String {
        eventually(|| {
            let log = self.log();
            if log.contains(part) { Ok(log) } else { Err(format!("{part:?} is not logged")) }
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- a program's log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(2000))..]
            );
        }
    }
}
