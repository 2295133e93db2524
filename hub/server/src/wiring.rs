//! Builds the parts of one replica, and hands each what it needs. No other module sees them all.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tonic_health::server::HealthReporter;
use towline_api::binding::Binding;
use towline_api::customization::Customization;
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_api::limit::PlacementLimit;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::rebalancer::Rebalancer;
use towline_api::release::{Approval, Release};
use towline_api::taint_policy::TaintPolicy;
use towline_kube::cache::Update;
use towline_kube::queue::Turnstiles;
use towline_kube::rate_limit::RateLimiter;
use towline_plan::index::Index;
use towline_plan::pacing::{FAN_OUTS_AT_ONCE, MOVE_BURST, WIDE_WRITES_AT_ONCE};

use crate::access::{Grants, Peers, Proxy, Registration, Slots, Views};
use crate::controllers::access_requests::AccessRequests;
use crate::controllers::binding_status::BindingStatus;
use crate::controllers::ca_rotation::CaRotation;
use crate::controllers::cluster_status::ClusterStatus;
use crate::controllers::limit_status::LimitStatus;
use crate::controllers::placement::Placement;
use crate::controllers::policy_status::{OverrideStatus, PolicyStatus};
use crate::controllers::rebalancers::Rebalancers;
use crate::controllers::releases::Releases;
use crate::controllers::rule_status::RuleStatus;
use crate::controllers::scripts::ScriptRunner;
use crate::controllers::sweep::sweep;
use crate::controllers::taints::Taints;
use crate::controllers::templates::TemplateClient;
use crate::controllers::unused_manifests::UnusedManifests;
use crate::controllers::work_status::WorkStatus;
use crate::gateway::{Claims, Gateway, Joins, Limits, Meters, Sessions};
use crate::ha::{HubClock, Replica};
use crate::links::{ApiLists, Assignments, Links};
use crate::metrics::HubMetrics;
use crate::options::Options;
use crate::pki::{self, AccessKey, Authorities};
use crate::queues::{CONCURRENCY, Queues};
use crate::storage::events::{self, EventWriter, Events};
use crate::storage::finalized_kinds::FinalizedKinds;
use crate::storage::manifests::ManifestStore;
use crate::storage::store::Store;
use crate::watch::{
    ClusterFeed, Feeds, ManifestFeed, SharedIndex, TemplateCache, TemplateWatches, Trust, WorkFeed,
    follow_served_kinds, watch_definitions,
};

pub(crate) type NewCaches = mpsc::UnboundedReceiver<Arc<TemplateCache>>;

pub(crate) struct Wiring {
    pub(crate) client: Client,
    options: Options,
    pub(crate) replica: Arc<Replica>,
    pub(crate) clock: Arc<HubClock>,
    authorities: watch::Sender<Arc<Authorities>>,
    pub(crate) queues: Arc<Queues>,
    events: Arc<Events>,
    pub(crate) finalized_kinds: Arc<FinalizedKinds>,
    pub(crate) links: Arc<Links>,
    pub(crate) assignments: Arc<Assignments>,
    api_lists: Arc<ApiLists>,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) policies: Arc<Feeds<Policy>>,
    placement_limits: Arc<Feeds<PlacementLimit>>,
    overrides: Arc<Feeds<OverridePolicy>>,
    rules: Arc<Feeds<Customization>>,
    bindings: Arc<Feeds<Binding>>,
    releases: Arc<Feeds<Release>>,
    approvals: Arc<Feeds<Approval>>,
    rebalancers: Arc<Feeds<Rebalancer>>,
    taint_policies: Arc<Feeds<TaintPolicy>>,
    pub(crate) manifests: Arc<ManifestFeed>,
    pub(crate) works: Arc<WorkFeed>,
    pub(crate) clusters: Arc<ClusterFeed>,
    limits: Arc<Limits>,
    meters: Arc<Meters>,
    scripts: Arc<ScriptRunner>,
    pub(crate) grants: Arc<Grants>,
    slots: Arc<Slots>,
}

impl Wiring {
    /// Also returns the receiving ends of its two channels.
    pub(crate) fn new(
        client: &Client,
        options: &Options,
        replica: Replica,
        authorities: Authorities,
    ) -> (Self, EventWriter, NewCaches) {
        let replica = Arc::new(replica);
        let clock = Arc::new(HubClock::new(options));
        let queues = Arc::new(Queues::new());
        let links = Arc::new(Links::new(options.heartbeat_grace));
        let assignments = Arc::<Assignments>::default();
        let api_lists = Arc::<ApiLists>::default();
        let (events, event_writer) = events::channel();
        let (cache_sender, new_caches) = mpsc::unbounded_channel();
        let index = Arc::new(SharedIndex::new(queues.clone(), replica.clone(), cache_sender));
        let works = Arc::new(WorkFeed::new(index.clone(), assignments.clone(), links.clone()));
        let clusters = Arc::new(ClusterFeed {
            state: Default::default(),
            index: index.clone(),
            works: works.clone(),
            assignments: assignments.clone(),
            links: links.clone(),
            api_lists: api_lists.clone(),
            queues: queues.clone(),
            replica: replica.clone(),
            clock: clock.clone(),
        });
        let wiring = Self {
            client: client.clone(),
            options: options.clone(),
            authorities: watch::Sender::new(authorities.into()),
            events: Arc::new(events),
            finalized_kinds: Arc::new(FinalizedKinds::new(client)),
            trust: Arc::new(Trust::new(client.clone(), index.clone(), assignments.clone())),
            policies: Feeds::new(&index, Index::set_policy, Index::remove_policy),
            placement_limits: Feeds::new(&index, Index::set_limit, Index::remove_limit),
            overrides: Feeds::new(&index, Index::set_override, Index::remove_override),
            rules: Feeds::new(&index, Index::set_rule, Index::remove_rule),
            bindings: Feeds::new(&index, Index::set_binding, Index::remove_binding),
            releases: Feeds::new(&index, Index::set_release, Index::remove_release),
            approvals: Feeds::new(&index, Index::set_approval, Index::remove_approval),
            rebalancers: Feeds::new(&index, Index::set_rebalancer, Index::remove_rebalancer),
            taint_policies: Feeds::new(&index, Index::set_taint_policy, Index::remove_taint_policy),
            manifests: Arc::new(ManifestFeed {
                cache: Default::default(),
                index: index.clone(),
                works: works.clone(),
            }),
            limits: Arc::default(),
            meters: Arc::default(),
            scripts: Arc::new(ScriptRunner::new()),
            grants: Arc::new(Grants::new(options.lease_duration)),
            slots: Arc::default(),
            replica,
            clock,
            queues,
            links,
            assignments,
            api_lists,
            index,
            works,
            clusters,
        };
        (wiring, event_writer, new_caches)
    }

    /// A store whose answers go to this feed.
    fn store<F: Send + Sync + 'static, T: 'static>(
        &self,
        feed: &Arc<F>,
        record: fn(&F, Update<T>),
    ) -> Store<T> {
        let feed = feed.clone();
        Store {
            client: self.client.clone(),
            replica: self.replica.clone(),
            events: self.events.clone(),
            record: Box::new(move |update| record(&feed, update)),
        }
    }

    fn own_secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), SYSTEM_NAMESPACE)
    }

    fn manifest_store(&self) -> Arc<ManifestStore> {
        let (index, feed) = (self.index.clone(), self.manifests.clone());
        Arc::new(ManifestStore {
            secrets: self.own_secrets(),
            replica: self.replica.clone(),
            has: Box::new(move |id| index.read().manifest(id).is_some()),
            record: Box::new(move |update| feed.record(update)),
            turns: Default::default(),
        })
    }

    fn template_client(&self) -> TemplateClient {
        TemplateClient {
            client: self.client.clone(),
            index: self.index.clone(),
            replica: self.replica.clone(),
            finalized_kinds: self.finalized_kinds.clone(),
        }
    }

    pub(crate) fn placement(&self) -> Arc<Placement> {
        Arc::new(Placement {
            client: self.client.clone(),
            index: self.index.clone(),
            clock: self.clock.clone(),
            templates: self.template_client(),
            bindings: self.store(&self.bindings, Feeds::record),
            works: self.store(&self.works, WorkFeed::record),
            manifests: self.manifest_store(),
            scripts: self.scripts.clone(),
            backlog: self.queues.placements.backlog(),
            moves: RateLimiter::new(self.options.eviction_rate, MOVE_BURST),
            fan_out: Semaphore::new(CONCURRENCY / 2),
            fan_out_turns: Semaphore::new(FAN_OUTS_AT_ONCE),
            choosers: Turnstiles::new(1),
        })
    }

    pub(crate) fn work_status(&self) -> Arc<WorkStatus> {
        Arc::new(WorkStatus {
            index: self.index.clone(),
            clusters: self.clusters.clone(),
            links: self.links.clone(),
            queues: self.queues.clone(),
            replica: self.replica.clone(),
            clock: self.clock.clone(),
            works: self.store(&self.works, WorkFeed::record),
            progress_deadline: self.options.progress_deadline,
            unready: Default::default(),
            routine_writes: Default::default(),
        })
    }

    /// Runs every queue's controller. Delivery comes first: Work status gives way to placement,
    /// binding status to both, and Events to all three.
    pub(crate) fn run_controllers(
        &self,
        event_writer: EventWriter,
    ) -> impl Future<Output = ()> + use<> {
        let placement = self.placement();
        let work_status = self.work_status();
        let binding_status = Arc::new(BindingStatus {
            index: self.index.clone(),
            clock: self.clock.clone(),
            bindings: self.store(&self.bindings, Feeds::record),
            templates: self.template_client(),
            debounced: Default::default(),
            awaiting_report: Default::default(),
            ahead: [self.queues.placements.backlog(), self.queues.works.backlog()],
            wide_writes: Semaphore::new(WIDE_WRITES_AT_ONCE),
            scripts: self.scripts.clone(),
        });
        let cluster_status = Arc::new(ClusterStatus {
            client: self.client.clone(),
            index: self.index.clone(),
            feed: self.clusters.clone(),
            links: self.links.clone(),
            replica: self.replica.clone(),
            clock: self.clock.clone(),
            clusters: self.store(&self.clusters, ClusterFeed::record),
            heartbeat_interval: self.options.heartbeat_interval,
            heartbeat_grace: self.options.heartbeat_grace,
        });
        let policy_status = Arc::new(PolicyStatus {
            index: self.index.clone(),
            policies: self.store(&self.policies, Feeds::record),
            debounced: Default::default(),
        });
        let limit_status = Arc::new(LimitStatus {
            index: self.index.clone(),
            limits: self.store(&self.placement_limits, Feeds::record),
            debounced: Default::default(),
        });
        let override_status = Arc::new(OverrideStatus {
            index: self.index.clone(),
            overrides: self.store(&self.overrides, Feeds::record),
            debounced: Default::default(),
        });
        let rule_status = Arc::new(RuleStatus {
            index: self.index.clone(),
            rules: self.store(&self.rules, Feeds::record),
        });
        let release_progress = Arc::new(Releases {
            index: self.index.clone(),
            clock: self.clock.clone(),
            releases: self.store(&self.releases, Feeds::record),
            approvals: self.store(&self.approvals, Feeds::record),
            manifests: self.manifest_store(),
            debounced: Default::default(),
            unchanged: Default::default(),
        });
        let unused = Arc::new(UnusedManifests {
            index: self.index.clone(),
            feed: self.manifests.clone(),
            manifests: self.manifest_store(),
        });
        let rebalancing = Arc::new(Rebalancers {
            index: self.index.clone(),
            clock: self.clock.clone(),
            rebalancers: self.store(&self.rebalancers, Feeds::record),
            bindings: self.store(&self.bindings, Feeds::record),
        });
        let tainting = Arc::new(Taints {
            index: self.index.clone(),
            feed: self.clusters.clone(),
            clock: self.clock.clone(),
            clusters: self.store(&self.clusters, ClusterFeed::record),
            policies: self.store(&self.taint_policies, Feeds::record),
        });
        let client = self.client.clone();
        let index = self.index.clone();
        let queues = self.queues.clone();
        async move {
            let Queues {
                sweeps,
                placements,
                clusters,
                works,
                bindings,
                policies,
                limits,
                overrides,
                rules,
                releases,
                unused_manifests,
                rebalancers,
                taints,
            } = &*queues;
            let ahead = [placements.backlog(), works.backlog(), bindings.backlog()];
            tokio::join!(
                clusters.run(CONCURRENCY, Vec::new(), &cluster_status, ClusterStatus::reconcile),
                sweeps.run(CONCURRENCY, Vec::new(), &index, sweep),
                placements.run(CONCURRENCY, Vec::new(), &placement, Placement::reconcile),
                works.run(CONCURRENCY, ahead[..1].into(), &work_status, WorkStatus::reconcile),
                bindings.run(
                    CONCURRENCY,
                    ahead[..2].into(),
                    &binding_status,
                    BindingStatus::reconcile
                ),
                policies.run(CONCURRENCY, Vec::new(), &policy_status, PolicyStatus::reconcile),
                limits.run(CONCURRENCY, Vec::new(), &limit_status, LimitStatus::reconcile),
                overrides.run(CONCURRENCY, Vec::new(), &override_status, OverrideStatus::reconcile),
                rules.run(CONCURRENCY, Vec::new(), &rule_status, RuleStatus::reconcile),
                releases.run(CONCURRENCY, Vec::new(), &release_progress, Releases::reconcile),
                unused_manifests.run(1, Vec::new(), &unused, UnusedManifests::reconcile),
                rebalancers.run(4, Vec::new(), &rebalancing, Rebalancers::reconcile),
                taints.run(1, Vec::new(), &tainting, Taints::reconcile),
                event_writer.run(&client, ahead.to_vec()),
            );
        }
    }

    pub(crate) fn follow_authorities(&self) -> impl Future<Output = ()> + use<> {
        pki::follow(self.client.clone(), self.authorities.clone())
    }

    pub(crate) fn ca_rotation(&self) -> CaRotation {
        CaRotation {
            client: self.client.clone(),
            replica: self.replica.clone(),
            clusters: self.clusters.clone(),
            authorities: self.authorities.subscribe(),
        }
    }

    pub(crate) fn access_requests(&self) -> AccessRequests {
        AccessRequests {
            grants: self.grants.clone(),
            store: self.store(&self.grants, Grants::record),
            trust: self.trust.clone(),
            assignments: self.assignments.clone(),
            has_tunnel: self.options.access_listen.is_some(),
        }
    }

    pub(crate) fn registration(&self, key: Option<Arc<AccessKey>>) -> Registration {
        Registration {
            client: self.client.clone(),
            replica: self.replica.clone(),
            key,
            is_given: self.options.access_registered,
        }
    }

    pub(crate) fn proxy(&self, key: &AccessKey) -> anyhow::Result<Arc<Proxy>> {
        Ok(Arc::new(Proxy {
            client: self.client.clone(),
            replica: self.replica.clone(),
            trust: self.trust.clone(),
            assignments: self.assignments.clone(),
            links: self.links.clone(),
            grants: self.grants.clone(),
            slots: self.slots.clone(),
            limits: self.limits.clone(),
            peers: Peers::new(key)?,
            views: Views {
                client: self.client.clone(),
                index: self.index.clone(),
                assignments: self.assignments.clone(),
            },
        }))
    }

    pub(crate) fn watch_works(&self) -> impl Future<Output = ()> + use<> {
        self.works.clone().watch(self.client.clone(), self.trust.clone())
    }

    /// Every replica's other watches. A follower needs the bindings only so that it can take the lead quickly.
    pub(crate) fn spawn_common_watches(&self) -> JoinSet<()> {
        let mut watches = JoinSet::new();
        watches.spawn(self.manifests.clone().watch(self.own_secrets(), self.trust.clone()));
        watches.spawn(self.clusters.clone().watch(self.trust.clone()));
        watches.spawn(self.bindings.clone().watch(self.trust.clone()));
        watches
    }

    /// Whether those are shown to have brought every write that was made before this call.
    pub(crate) async fn catch_up_common_watches(&self) -> bool {
        let (manifests, clusters, bindings) = tokio::join!(
            self.manifests.catch_up(self.own_secrets()),
            self.clusters.catch_up(&self.client),
            self.bindings.catch_up(&self.client)
        );
        manifests && clusters && bindings
    }

    pub(crate) fn spawn_leader_watches(&self, new_caches: NewCaches) -> JoinSet<()> {
        let crds_changed = Arc::<Notify>::default();
        let mut watches = JoinSet::new();
        watches.spawn(self.policies.clone().watch(self.trust.clone()));
        watches.spawn(self.placement_limits.clone().watch(self.trust.clone()));
        watches.spawn(self.overrides.clone().watch(self.trust.clone()));
        watches.spawn(self.rules.clone().watch(self.trust.clone()));
        watches.spawn(self.releases.clone().watch(self.trust.clone()));
        watches.spawn(self.approvals.clone().watch(self.trust.clone()));
        watches.spawn(self.rebalancers.clone().watch(self.trust.clone()));
        watches.spawn(self.taint_policies.clone().watch(self.trust.clone()));
        let crds = watch_definitions(self.index.clone(), self.trust.clone(), crds_changed.clone());
        watches.spawn(crds);
        watches.spawn(follow_served_kinds(
            self.client.clone(),
            self.index.clone(),
            self.trust.clone(),
        ));
        let templates = TemplateWatches {
            client: self.client.clone(),
            index: self.index.clone(),
            trust: self.trust.clone(),
            crds_changed,
        };
        watches.spawn(templates.run(new_caches));
        watches
    }

    pub(crate) fn claims(&self) -> Claims {
        let clusters = self.store(&self.clusters, ClusterFeed::record);
        Claims::new(clusters, self.works.clone(), self.links.clone())
    }

    pub(crate) fn gateway(&self) -> Arc<Gateway> {
        let sessions = Arc::new(Sessions {
            options: self.options.clone(),
            replica: self.replica.clone(),
            authorities: self.authorities.subscribe(),
            assignments: self.assignments.clone(),
            links: self.links.clone(),
            api_lists: self.api_lists.clone(),
            queues: self.queues.clone(),
            limits: self.limits.clone(),
            meters: self.meters.clone(),
            claims: self.claims(),
        });
        let joins = Joins {
            client: self.client.clone(),
            feed: self.clusters.clone(),
            clusters: self.store(&self.clusters, ClusterFeed::record),
            // Requests are only written, never cached.
            requests: self.store(&Arc::new(()), |(), _| {}),
            authorities: self.authorities.subscribe(),
            certificate_lifetime: self.options.certificate_lifetime,
            granting: Default::default(),
        };
        Arc::new(Gateway { sessions, joins, health: HealthReporter::new() })
    }

    pub(crate) fn metrics(&self) -> Arc<HubMetrics> {
        Arc::new(HubMetrics {
            replica: self.replica.clone(),
            index: self.index.clone(),
            clusters: self.clusters.clone(),
            links: self.links.clone(),
            queues: self.queues.clone(),
            events: self.events.clone(),
            limits: self.limits.clone(),
            meters: self.meters.clone(),
            slots: self.slots.clone(),
            authorities: self.authorities.subscribe(),
        })
    }
}
