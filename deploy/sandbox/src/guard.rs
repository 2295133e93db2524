//! Takes a sandbox down when its owner ends, even by SIGKILL.
//!
//! The guard is a small process that waits on a pipe from the owner. The pipe closes however the owner
//! ends, and unless the owner wrote "keep" to it first, the guard ends every process.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Context;

use crate::record::Record;

const KEEP: &[u8] = b"keep";

#[must_use = "dropping the guard takes the sandbox down"]
#[derive(Debug)]
pub struct Guard(Child);

impl Guard {
    pub(crate) fn spawn(towline: &Path, dir: &Path) -> anyhow::Result<Self> {
        let mut command = Command::new(towline);
        command.args(["sandbox", "guard", "--dir"]).arg(dir);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0);
        command.spawn().map(Self).context("starting the sandbox's guard")
    }

    /// Leaves the fleet running.
    pub fn keep(mut self) -> anyhow::Result<()> {
        let pipe = self.0.stdin.as_mut().context("the guard has no pipe")?;
        pipe.write_all(KEEP).context("dismissing the sandbox's guard")
    }
}

impl Drop for Guard {
    /// Closes the pipe, and returns when the guard has done its work.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// The guard process itself.
pub fn run_guard(dir: &Path) -> anyhow::Result<()> {
    let record = Record::load(dir)?;
    let mut word = Vec::new();
    let _ = std::io::stdin().take(KEEP.len() as u64).read_to_end(&mut word);
    if word == KEEP { Ok(()) } else { record.kill_all() }
}
