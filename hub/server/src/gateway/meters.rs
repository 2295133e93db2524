//! What the gateway counts for the metrics.

use std::sync::atomic::AtomicBool;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub(crate) struct Meters {
    pub(crate) is_serving: AtomicBool,
    pub(crate) delivery_seconds: Histogram,
    pub(crate) sent_manifests: Counter,
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            is_serving: AtomicBool::new(false),
            delivery_seconds: Histogram::new(exponential_buckets(0.005, 2.0, 16)),
            sent_manifests: Counter::default(),
        }
    }
}
