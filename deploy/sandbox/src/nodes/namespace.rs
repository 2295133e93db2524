//! Makes and enters the nodes' user namespace. No id in it is the machine's root, or the user's own.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::geteuid;

use crate::layout::{INSIDE, SYSTEM_PATH};

const IDS: u32 = 65536;
/// Where root's nodes get their ids. Neither `useradd` nor systemd hands these out.
const FIRST_ID_FOR_ROOT: u32 = 2_000_000_000;
const FORBIDDEN: &str = "this machine does not let this user make a user namespace; see the sysctls \
    user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns. In a container, see its seccomp profile";

/// Keeps the user, mount and network namespaces until it is dropped, or this process ends.
pub(super) struct Holder(Child);

impl Holder {
    /// What enters the namespaces starts in `folder`, even if it may not walk the path to it.
    pub(super) fn new(folder: &Path) -> Result<Self> {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--mount", "--net", "sh", "-c", "echo; exec cat"]);
        unshare.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = Self(unshare.spawn().context("running unshare")?);
        let output = holder.0.stdout.as_mut().context("unshare has no pipe")?;
        ensure!(output.read(&mut [0])? == 1, FORBIDDEN);
        for kind in ["uid", "gid"] {
            holder.map(kind).with_context(|| format!("giving the nodes their {kind}s"))?;
        }
        Ok(holder)
    }

    pub(super) fn pid(&self) -> u32 {
        self.0.id()
    }

    fn map(&self, kind: &str) -> Result<()> {
        let pid = self.pid();
        if geteuid().is_root() {
            let map = format!("0 {FIRST_ID_FOR_ROOT} {IDS}");
            return Ok(fs::write(format!("/proc/{pid}/{kind}_map"), map)?);
        }
        let name = Command::new("id").arg("-un").output().context("running id")?.stdout;
        let (name, uid) = (String::from_utf8_lossy(&name), geteuid().as_raw().to_string());
        let ranges = fs::read_to_string(format!("/etc/sub{kind}")).unwrap_or_default();
        let first = first_id(&ranges, [name.trim(), &uid]).with_context(|| {
            format!(
                "/etc/sub{kind} gives this user no range of {IDS}; see `usermod --add-sub{kind}s`"
            )
        })?;
        let mapper = format!("new{kind}map");
        let status =
            Command::new(&mapper).args([pid, 0, first, IDS].map(|n| n.to_string())).status();
        let status = status.with_context(|| format!("running {mapper}, of the package uidmap"))?;
        ensure!(status.success(), "{mapper} failed");
        Ok(())
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// The start of the first large enough range that `/etc/subuid` gives one of these names.
fn first_id(ranges: &str, user: [&str; 2]) -> Option<u32> {
    ranges.lines().find_map(|line| {
        let [owner, first, count] = line.trim().split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (first, count): (u32, u32) = (first.parse().ok()?, count.parse().ok()?);
        (user.contains(&owner) && first > 0 && count >= IDS).then_some(first)
    })
}

/// Runs the program that is given as the next argument, as root of the holder's namespaces.
pub(super) fn enter(holder: u32) -> Command {
    let mut nsenter = Command::new("nsenter");
    nsenter.arg(format!("--target={holder}")).args(["--user", "--mount", "--net", "--wd"]);
    nsenter.env_clear().env("PATH", format!("{INSIDE}/bin:{SYSTEM_PATH}"));
    nsenter
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_must_be_the_users_own_large_enough_and_not_roots() {
        let ranges = "# ranges\nann:100000:65536\nbo:0:65536\nbo:165536:10\n1001:231072:70000\n";
        assert_eq!(first_id(ranges, ["ann", "1000"]), Some(100_000));
        assert_eq!(first_id(ranges, ["bo", "1001"]), Some(231_072));
        assert_eq!(first_id(ranges, ["bo", "1002"]), None);
    }
}
