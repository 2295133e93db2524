//! Takes a sandbox down when its owner ends, even by SIGKILL.
//!
//! The guard is a small process that waits on a pipe from the owner. The pipe closes however the owner
//! ends, and unless the word to keep the fleet came first, the guard ends every process.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Context;

use crate::Sandbox;

const KEEP: &[u8] = b"keep";

#[must_use = "dropping the guard takes the sandbox down"]
#[derive(Debug)]
pub struct Guard(Child);

impl Guard {
    pub(crate) fn post(towline: &Path, dir: &Path) -> anyhow::Result<Self> {
        let mut command = Command::new(towline);
        command
            .args(["sandbox", "guard", "--dir"])
            .arg(dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0);
        command.spawn().map(Self).context("starting the sandbox's guard")
    }

    /// Leaves the fleet running.
    pub fn keep(mut self) -> anyhow::Result<()> {
        self.0
            .stdin
            .as_mut()
            .context("the guard has no pipe")?
            .write_all(KEEP)
            .context("dismissing the sandbox's guard")
    }
}

impl Drop for Guard {
    /// Closes the pipe, and returns when the guard has done its work.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// The guard process itself.
pub fn keep_guard(dir: &Path) -> anyhow::Result<()> {
    let sandbox = Sandbox::open(dir)?;
    let mut word = Vec::new();
    let _ = std::io::stdin().take(KEEP.len() as u64).read_to_end(&mut word);
    if word == KEEP { Ok(()) } else { sandbox.down() }
}
