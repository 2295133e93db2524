//! Hands out ports that stay free while their process is stopped.

use std::fs::OpenOptions;
use std::io::{Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use anyhow::Context;

use super::install::cache_dir;

/// Below the range from which the system picks ports for outgoing connections.
const PORTS: Range<u16> = 20_000..32_000;

/// All of a user's sandboxes draw from one counter, so none takes a port that another has yet to
/// bind, or means to bind again.
pub(crate) fn next_free() -> anyhow::Result<u16> {
    let path = cache_dir()?.join("last-port");
    let counter =
        OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&path);
    let mut counter = counter.with_context(|| format!("opening {}", path.display()))?;
    counter.lock()?;
    let mut text = String::new();
    let _ = counter.read_to_string(&mut text);
    let last = text.trim().parse().ok().filter(|last| PORTS.contains(last));
    // The counter starts at random, so that two users of one machine do not collide.
    let last = last.unwrap_or_else(|| {
        PORTS.start + (jiff::Timestamp::now().subsec_microsecond() % 12_000) as u16
    });

    let mut candidates = (last + 1..PORTS.end).chain(PORTS.start..last);
    let port = candidates
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("no port is free on loopback")?;
    counter.rewind()?;
    writeln!(counter, "{port}")?;
    Ok(port)
}
