//! The hub's metrics. Those about the whole fleet come from the leader alone, so that they add up.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::status::{DEGRADED, DRIFTED, EVICTION_SUPPRESSED, Phase};
use towline_plan::index::Bindings;
use towline_process::monitor::{Metrics, Monitored};

use crate::access::Slots;
use crate::gateway::{Limits, Meters};
use crate::ha::Replica;
use crate::links::Links;
use crate::pki::CurrentAuthorities;
use crate::queues::Queues;
use crate::storage::events::Events;
use crate::watch::{ClusterFeed, SharedIndex};

pub(crate) struct HubMetrics {
    pub(crate) replica: Arc<Replica>,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) clusters: Arc<ClusterFeed>,
    pub(crate) links: Arc<Links>,
    pub(crate) queues: Arc<Queues>,
    pub(crate) events: Arc<Events>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) meters: Arc<Meters>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) authorities: CurrentAuthorities,
}

impl Monitored for HubMetrics {
    fn is_ready(&self) -> bool {
        self.meters.is_serving.load(Ordering::Relaxed) && !self.replica.is_cut_off()
    }

    fn measure(&self, metrics: &mut Metrics) {
        let leads = self.replica.leads() && self.replica.fence().is_ok();
        metrics.gauge("hub_leader", "1 on the replica that leads", leads);
        let connected = self.links.connected();
        metrics.gauge("hub_connected_agents", "Links that this replica holds", connected);
        metrics.gauge("hub_tunnel_streams", "Users' open requests for members", self.slots.open());
        let Queues {
            sweeps,
            placements,
            clusters,
            works,
            bindings,
            policies,
            overrides,
            rules,
            releases,
            rebalancers,
            taints,
            limits,
            ..
        } = &*self.queues;
        let depths = [
            ("placement", placements.depth() + sweeps.depth() + rebalancers.depth()),
            ("clusters", clusters.depth() + taints.depth()),
            ("works", works.depth()),
            ("bindings", bindings.depth()),
            (
                "policies",
                policies.depth()
                    + overrides.depth()
                    + rules.depth()
                    + limits.depth()
                    + releases.depth(),
            ),
            ("events", self.events.waiting()),
        ];
        metrics.gauges("hub_queue_depth", "Items that wait for their turn", "queue", depths);
        let dropped = self.events.dropped();
        metrics.counter("hub_events_dropped", "Events that found their queue full", dropped);
        metrics.add("hub_refusals", "Callers that went past a limit", self.limits.refusals.clone());
        let delivery = self.meters.delivery_seconds.clone();
        metrics.add("hub_delivery_seconds", "From a changed Work to its agent's answer", delivery);
        let sent = self.meters.sent_manifests.clone();
        metrics.add("hub_sent_manifests", "Manifests sent to agents", sent);
        let expiry = self.authorities.borrow().current.facts.expiry.as_second();
        metrics.gauge("hub_ca_expiry_timestamp_seconds", "When the current CA expires", expiry);
        if leads {
            measure_clusters(&self.clusters.all(), metrics);
            measure_bindings(self.index.read().bindings(), metrics);
        }
    }
}

fn measure_clusters(clusters: &[Arc<Cluster>], metrics: &mut Metrics) {
    let mut per_cluster = |name, help, value: fn(&Cluster) -> Option<i64>| {
        let series = clusters.iter().filter_map(|cluster| Some((cluster.name(), value(cluster)?)));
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
}

fn measure_bindings(bindings: &Bindings, metrics: &mut Metrics) {
    let count =
        |holds: &dyn Fn(&Binding) -> bool| bindings.iter().filter(|binding| holds(binding)).count();
    let phases = [Phase::Ready, Phase::Progressing, Phase::Terminating].map(|phase| {
        (format!("{phase:?}"), count(&|binding| binding.status.common.phase == phase))
    });
    metrics.gauges("bindings", "Bindings, by phase", "phase", phases);
    let having = |condition| {
        count(&|binding| {
            binding.status.common.condition(condition).is_some_and(|stored| stored.status == "True")
        })
    };
    metrics.gauge("bindings_drifted", "Bindings with drift that is not put right", having(DRIFTED));
    let help = "Bindings that are past the progress deadline";
    metrics.gauge("bindings_degraded", help, having(DEGRADED));
    let help = "Bindings that stay on a failed cluster";
    metrics.gauge("bindings_eviction_suppressed", help, having(EVICTION_SUPPRESSED));
}
