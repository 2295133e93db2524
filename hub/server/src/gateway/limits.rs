//! What one caller may ask of the hub. Each limit is well above real use, and is per replica.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use tonic::Status;
use towline_proto::v1::agent_message::Body;

use crate::Hub;
use crate::allowance::Allowance;

/// Connections that are shaking hands, joining, or have yet to open their link.
const MAX_WAITING: usize = 2048;
const MAX_WAITING_PER_SOURCE: usize = 256;
const KIB: usize = 1024;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    Connections,
    Joins,
    Links,
    Reports,
    Size,
}

impl Limit {
    pub(crate) const ALL: [Self; 5] =
        [Self::Connections, Self::Joins, Self::Links, Self::Reports, Self::Size];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Connections => "connections",
            Self::Joins => "joins",
            Self::Links => "links",
            Self::Reports => "reports",
            Self::Size => "size",
        }
    }

    pub(super) fn refuse(self, hub: &Hub, why: impl Into<String>) -> Status {
        hub.meters.refused(self);
        Status::resource_exhausted(why)
    }
}

/// Where a connection comes from. One IPv6 host has a whole /64.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Source(IpAddr);

impl Source {
    pub(super) fn of(address: IpAddr) -> Self {
        Self(match address {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

#[derive(Default)]
struct Waiting {
    total: usize,
    by_source: HashMap<Source, usize>,
}

/// One waiting connection's place, until this is dropped.
pub(super) struct Place(Arc<Mutex<Waiting>>, Source);

impl Drop for Place {
    fn drop(&mut self) {
        let waiting = &mut *self.0.lock();
        waiting.total -= 1;
        if let Some(others) = waiting.by_source.remove(&self.1).filter(|count| *count > 1) {
            waiting.by_source.insert(self.1, others - 1);
        }
    }
}

pub(super) struct Limits {
    waiting: Arc<Mutex<Waiting>>,
    /// Only attempts that are refused stay counted.
    pub(super) joins: Allowance<Source>,
    pub(super) links: Allowance<String>,
    reports: Allowance<String>,
    kibibytes: Allowance<String>,
    /// Each may cause a write to the Cluster, and scheduling.
    surveys: Allowance<String>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            waiting: Arc::default(),
            joins: Allowance::new(1.0, 60),
            links: Allowance::new(1.0, 30),
            reports: Allowance::new(2000.0, 250_000),
            kibibytes: Allowance::new(16.0 * 1024.0, 256 * 1024),
            surveys: Allowance::new(5.0, 300),
        }
    }
}

impl Limits {
    pub(super) fn wait_in_line(&self, source: Source) -> Option<Place> {
        let waiting = &mut *self.waiting.lock();
        let ahead = waiting.by_source.get(&source).copied().unwrap_or(0);
        (waiting.total < MAX_WAITING && ahead < MAX_WAITING_PER_SOURCE).then(|| {
            waiting.total += 1;
            waiting.by_source.insert(source, ahead + 1);
            Place(self.waiting.clone(), source)
        })
    }

    /// Counts one message against its cluster. A new connection does not start the count again.
    pub(super) fn charge(&self, cluster: &String, body: Option<&Body>) -> Result<(), &'static str> {
        let (reports, bytes) = match body {
            Some(Body::Reports(reports)) => (reports.reports.len(), reports.encoded_len()),
            other => (1, other.map_or(0, Body::encoded_len)),
        };
        self.reports
            .take(cluster, reports.max(1))
            .map_err(|_| "a cluster may send 2,000 reports a second")?;
        self.kibibytes
            .take(cluster, bytes.div_ceil(KIB))
            .map_err(|_| "a cluster may send 16 MiB a second")?;
        if matches!(body, Some(Body::Survey(_) | Body::Orphans(_))) {
            self.charge_survey(cluster)?;
        }
        Ok(())
    }

    pub(super) fn charge_survey(&self, cluster: &String) -> Result<(), &'static str> {
        self.surveys.take(cluster, 1).map_err(|_| "a cluster may describe itself 5 times a second")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_source_can_take_every_place() {
        let (limits, source) = (Limits::default(), |text: &str| Source::of(text.parse().unwrap()));
        let fill = |source| std::iter::from_fn(|| limits.wait_in_line(source)).collect::<Vec<_>>();
        let mut places = fill(source("2001:db8::1"));
        assert_eq!(places.len(), MAX_WAITING_PER_SOURCE);
        assert!(limits.wait_in_line(source("2001:db8::2")).is_none());
        (1..20).for_each(|host| places.extend(fill(source(&format!("192.0.2.{host}")))));
        assert_eq!(places.len(), MAX_WAITING);
        places.clear();
        assert!(limits.waiting.lock().by_source.is_empty());
    }
}
