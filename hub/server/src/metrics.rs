//! The hub's metrics. Those about the whole fleet come from the leader alone, so that they add up.

use std::sync::atomic::{AtomicBool, Ordering};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::status::{DEGRADED, DRIFTED, EVICTION_SUPPRESSED, Phase};
use towline_runtime::monitor::{Metrics, Monitored};

use crate::Hub;
use crate::gateway::Limit;
use crate::queues::Queues;
use crate::state::State;

/// What cannot be read from the state.
pub(crate) struct Meters {
    pub(crate) serving: AtomicBool,
    pub(crate) delivery: Histogram,
    pub(crate) manifests: Counter,
    refusals: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Default for Meters {
    fn default() -> Self {
        let delivery = Histogram::new(exponential_buckets(0.005, 2.0, 16));
        let meters = Self {
            serving: AtomicBool::new(false),
            delivery,
            manifests: Counter::default(),
            refusals: Family::default(),
        };
        // A series that begins at 1 has not increased.
        Limit::ALL
            .iter()
            .for_each(|limit| drop(meters.refusals.get_or_create(&[("limit", limit.name())])));
        meters
    }
}

impl Meters {
    pub(crate) fn refused(&self, limit: Limit) {
        self.refusals.get_or_create(&[("limit", limit.name())]).inc();
    }
}

impl Monitored for Hub {
    fn is_ready(&self) -> bool {
        self.meters.serving.load(Ordering::Relaxed) && !self.replica.is_cut_off(self.patience())
    }

    fn measure(&self, metrics: &mut Metrics) {
        let leads = self.leads() && self.replica.fence().is_ok();
        metrics.gauge("hub_leader", "1 on the replica that leads", leads);
        metrics.gauge(
            "hub_connected_agents",
            "Links that this replica holds",
            self.links.connected(),
        );
        let Queues { sweeps, place, clusters, works, bindings, policies, overrides } = &self.queues;
        let depths = [
            ("placement", place.depth() + sweeps.depth()),
            ("clusters", clusters.depth()),
            ("works", works.depth()),
            ("bindings", bindings.depth()),
            ("policies", policies.depth() + overrides.depth()),
            ("events", self.events.waiting()),
        ];
        metrics.gauges("hub_queue_depth", "Items that wait for their turn", "queue", depths);
        metrics.counter(
            "hub_events_dropped",
            "Events that found their queue full",
            self.events.dropped(),
        );
        metrics.add("hub_refusals", "Callers that went past a limit", self.meters.refusals.clone());
        metrics.add(
            "hub_delivery_seconds",
            "From a changed Work to its agent's answer",
            self.meters.delivery.clone(),
        );
        metrics.add(
            "hub_sent_manifests",
            "Manifests sent to agents",
            self.meters.manifests.clone(),
        );
        let expiry = self.authorities.borrow().current.facts.expiry.as_second();
        metrics.gauge("hub_ca_expiry_timestamp_seconds", "When the current CA expires", expiry);
        if leads {
            measure_fleet(&self.state.lock(), metrics);
        }
    }
}

fn measure_fleet(state: &State, metrics: &mut Metrics) {
    let mut per_cluster = |name, help, value: fn(&Cluster) -> Option<i64>| {
        let series = state
            .clusters
            .iter()
            .filter_map(|(_, cluster)| Some((cluster.name(), value(cluster)?)));
        metrics.gauges(name, help, "member", series);
    };
    per_cluster("cluster_ready", "1 while the cluster is Ready", |cluster| {
        Some((cluster.status.common.phase == Phase::Ready).into())
    });
    per_cluster("cluster_orphans", "Objects that the hub has no Work for", |cluster| {
        Some(cluster.status.orphans.as_ref()?.count)
    });
    per_cluster(
        "cluster_certificate_expiry_timestamp_seconds",
        "When the agent's certificate expires",
        |cluster| Some(cluster.status.certificate_expiry.as_ref()?.0.as_second()),
    );

    let count = |holds: &dyn Fn(&Binding) -> bool| {
        state.bindings.iter().filter(|(_, binding)| holds(binding)).count()
    };
    let phases = [Phase::Ready, Phase::Progressing, Phase::Terminating].map(|phase| {
        (format!("{phase:?}"), count(&|binding| binding.status.common.phase == phase))
    });
    metrics.gauges("bindings", "Bindings, by phase", "phase", phases);
    for (name, help, condition) in [
        ("bindings_drifted", "Bindings with drift that is not put right", DRIFTED),
        ("bindings_degraded", "Bindings that are past the progress deadline", DEGRADED),
        (
            "bindings_eviction_suppressed",
            "Bindings that stay on a failed cluster",
            EVICTION_SUPPRESSED,
        ),
    ] {
        let is_so = |binding: &Binding| {
            binding.status.common.condition(condition).is_some_and(|stored| stored.status == "True")
        };
        metrics.gauge(name, help, count(&is_so));
    }
}
