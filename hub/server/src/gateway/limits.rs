//! What one caller may ask of the hub. Each limit is well above real use, and is per replica.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::Status;
use towline_kube::rate_limit::RateLimiter;
use towline_proto::v1::agent_message::Body;

/// Connections that are shaking hands, joining, or have yet to open their link.
const MAX_PENDING: usize = 2048;
const MAX_PENDING_PER_SOURCE: usize = 256;
const MAX_JOINS: usize = 32;
const KIB: usize = 1024;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    Connections,
    Joins,
    Links,
    Reports,
    Size,
    Streams,
}

impl Limit {
    const ALL: [Self; 6] =
        [Self::Connections, Self::Joins, Self::Links, Self::Reports, Self::Size, Self::Streams];

    fn label(self) -> [(&'static str, &'static str); 1] {
        let name = match self {
            Self::Connections => "connections",
            Self::Joins => "joins",
            Self::Links => "links",
            Self::Reports => "reports",
            Self::Size => "size",
            Self::Streams => "streams",
        };
        [("limit", name)]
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
struct Pending {
    total: usize,
    by_source: HashMap<Source, usize>,
}

/// Counts one connection as pending, until this is dropped.
pub(super) struct PendingSlot(Arc<Mutex<Pending>>, Source);

impl Drop for PendingSlot {
    fn drop(&mut self) {
        let pending = &mut *self.0.lock();
        pending.total -= 1;
        if let Some(count) = pending.by_source.remove(&self.1).filter(|count| *count > 1) {
            pending.by_source.insert(self.1, count - 1);
        }
    }
}

pub(crate) struct Limits {
    pending: Arc<Mutex<Pending>>,
    running_joins: Semaphore,
    /// Only attempts that are refused stay counted.
    joins: RateLimiter<Source>,
    links: RateLimiter<String>,
    reports: RateLimiter<String>,
    kibibytes: RateLimiter<String>,
    /// Each may cause a write to the Cluster, and scheduling.
    surveys: RateLimiter<String>,
    pub(crate) refusals: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Default for Limits {
    fn default() -> Self {
        let refusals = Family::default();
        // Prometheus does not count a series that begins at 1 as having increased.
        for limit in Limit::ALL {
            drop(refusals.get_or_create(&limit.label()));
        }
        Self {
            pending: Arc::default(),
            running_joins: Semaphore::new(MAX_JOINS),
            joins: RateLimiter::new(1.0, 60),
            links: RateLimiter::new(1.0, 30),
            reports: RateLimiter::new(2000.0, 250_000),
            kibibytes: RateLimiter::new(16.0 * 1024.0, 256 * 1024),
            surveys: RateLimiter::new(5.0, 300),
            refusals,
        }
    }
}

impl Limits {
    pub(crate) fn count_refusal(&self, limit: Limit) {
        self.refusals.get_or_create(&limit.label()).inc();
    }

    pub(super) fn refuse(&self, limit: Limit, why: impl Into<String>) -> Status {
        self.count_refusal(limit);
        Status::resource_exhausted(why)
    }

    /// `None` if the connection is one too many.
    pub(super) fn pending_slot(&self, source: Source) -> Option<PendingSlot> {
        let pending = &mut *self.pending.lock();
        let from_source = pending.by_source.get(&source).copied().unwrap_or(0);
        if pending.total >= MAX_PENDING || from_source >= MAX_PENDING_PER_SOURCE {
            self.count_refusal(Limit::Connections);
            return None;
        }
        pending.total += 1;
        pending.by_source.insert(source, from_source + 1);
        Some(PendingSlot(self.pending.clone(), source))
    }

    /// The permit is to be held while the call runs.
    pub(super) fn charge_join(&self, source: Source) -> Result<SemaphorePermit<'_>, Status> {
        let Ok(permit) = self.running_joins.try_acquire() else {
            return Err(self.refuse(Limit::Joins, "too many clusters are joining at once"));
        };
        let why =
            "too many attempts to join from this address were refused; it may try once a second";
        self.joins.take(&source, 1).map_err(|_| self.refuse(Limit::Joins, why))?;
        Ok(permit)
    }

    pub(super) fn refund_join(&self, source: Source) {
        self.joins.refund(&source);
    }

    /// This goes by key, so that a revoked certificate cannot use up its successor's turns.
    pub(super) fn charge_link(&self, key_fingerprint: &String) -> Result<(), Status> {
        let why = "a cluster may connect once a second; are two agents running for it?";
        self.links.take(key_fingerprint, 1).map_err(|_| self.refuse(Limit::Links, why))
    }

    /// Counts one message against its cluster. A new connection does not start the count again.
    pub(super) fn charge(&self, cluster: &String, body: Option<&Body>) -> Result<(), Status> {
        let (reports, bytes) = match body {
            Some(Body::Reports(reports)) => (reports.reports.len(), reports.encoded_len()),
            other => (1, other.map_or(0, Body::encoded_len)),
        };
        let why = "a cluster may send 2,000 reports a second";
        self.reports.take(cluster, reports.max(1)).map_err(|_| self.refuse(Limit::Reports, why))?;
        let why = "a cluster may send 16 MiB a second";
        let kibibytes = bytes.div_ceil(KIB);
        self.kibibytes.take(cluster, kibibytes).map_err(|_| self.refuse(Limit::Reports, why))?;
        if matches!(body, Some(Body::Survey(_) | Body::Orphans(_))) {
            self.charge_survey(cluster)?;
        }
        Ok(())
    }

    pub(super) fn charge_survey(&self, cluster: &String) -> Result<(), Status> {
        let why = "a cluster may describe itself 5 times a second";
        self.surveys.take(cluster, 1).map_err(|_| self.refuse(Limit::Reports, why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_source_can_take_every_slot() {
        let (limits, source) = (Limits::default(), |text: &str| Source::of(text.parse().unwrap()));
        let fill = |source| std::iter::from_fn(|| limits.pending_slot(source)).collect::<Vec<_>>();
        let mut slots = fill(source("2001:db8::1"));
        assert_eq!(slots.len(), MAX_PENDING_PER_SOURCE);
        assert!(limits.pending_slot(source("2001:db8::2")).is_none());
        (1..20).for_each(|host| slots.extend(fill(source(&format!("192.0.2.{host}")))));
        assert_eq!(slots.len(), MAX_PENDING);
        slots.clear();
        assert!(limits.pending.lock().by_source.is_empty());
    }
}
