//! The hub's queues, and the lanes in which their keys wait. Namespaces take turns.

use std::sync::Arc;
use std::time::Duration;

use towline_api::object::ObjectKey;
use towline_api::work::Work;
use towline_runtime::mirror::Name;
use towline_runtime::queue::{Lane, Next, Queue};

use crate::{CONCURRENCY, Hub, events, place, status};

const BETWEEN_SWEEPS: Duration = Duration::from_millis(100);
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(5);

/// A reason to look again at all that is placed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Sweep {
    Clusters,
    /// Of one namespace, or if that is empty, the cluster-wide ones.
    Policies(String),
}

pub(crate) struct Queues {
    pub(crate) sweeps: Queue<Sweep>,
    pub(crate) place: Queue<ObjectKey>,
    pub(crate) clusters: Queue<String>,
    pub(crate) works: Queue<Name>,
    pub(crate) bindings: Queue<ObjectKey>,
    pub(crate) policies: Queue<Name>,
    pub(crate) overrides: Queue<Name>,
}

fn lane(key: &ObjectKey) -> Lane {
    Lane::named(if key.is_namespace() { &key.name } else { &key.namespace })
}

impl Queues {
    pub(crate) fn new() -> Self {
        let of_policies = || Queue::default().in_lanes(|name: &Name| Lane::named(&name.namespace));
        Self {
            sweeps: Queue::default(),
            // A Namespace must not wait behind its own contents.
            place: Queue::ranked(|key: &ObjectKey| u8::from(!key.is_namespace())).in_lanes(lane),
            clusters: Queue::default(),
            works: Queue::default(),
            bindings: Queue::default().in_lanes(lane),
            policies: of_policies(),
            overrides: of_policies(),
        }
    }

    pub(crate) fn add_work(&self, work: &Work) {
        self.works.add_to(lane(work.key()), Name::new(work.namespace(), work.name()));
    }

    /// For when its whole cluster is looked at again.
    pub(crate) fn add_work_in_bulk(&self, work: &Work) {
        self.works
            .add_to(Lane::named(work.cluster()).bulk(), Name::new(work.namespace(), work.name()));
    }
}

impl Hub {
    pub(crate) fn reconsider(&self, key: &ObjectKey) {
        self.queues.place.add(key.clone());
        self.queues.bindings.add(key.clone());
    }

    pub(crate) fn reconsider_in_bulk(&self, key: &ObjectKey) {
        self.queues.place.add_in_bulk(key.clone());
        self.queues.bindings.add_in_bulk(key.clone());
    }
}

/// The changes that come during the pause share the next sweep. A plan costs more in a larger fleet, so
/// without a longer pause there, the time for all to join would grow with its square.
async fn sweep(hub: Arc<Hub>, cause: Sweep) -> Next {
    let pause = {
        let state = hub.state.lock();
        let (namespace, clusters) = match &cause {
            Sweep::Clusters => ("", state.fleet.len()),
            Sweep::Policies(namespace) => (namespace.as_str(), 0),
        };
        state.placed(namespace).for_each(|key| hub.reconsider_in_bulk(key));
        Duration::from_millis(2 * clusters as u64).clamp(BETWEEN_SWEEPS, LONGEST_BETWEEN_SWEEPS)
    };
    tokio::time::sleep(pause).await;
    Next::Done
}

/// A follower drops these keys, because it looks at everything when it takes the lead.
async fn if_leading<K, F: Future<Output = Next>>(
    hub: Arc<Hub>,
    key: K,
    handle: fn(Arc<Hub>, K) -> F,
) -> Next {
    if hub.leads() { handle(hub, key).await } else { Next::Done }
}

/// Delivery comes first: Work status gives way to placement, binding status to both, and Events to all three.
pub(crate) async fn run(hub: Arc<Hub>, outbox: events::Outbox) {
    let Queues { sweeps, place, clusters, works, bindings, policies, overrides } = &hub.queues;
    let ahead = [place.backlog(), works.backlog(), bindings.backlog()];
    tokio::join!(
        clusters.run(CONCURRENCY, Vec::new(), &hub, status::cluster::update),
        sweeps.run(CONCURRENCY, Vec::new(), &hub, |hub, key| if_leading(hub, key, sweep)),
        place.run(CONCURRENCY, Vec::new(), &hub, |hub, key| if_leading(hub, key, place::place)),
        works.run(CONCURRENCY, ahead[..1].into(), &hub, status::work::update),
        bindings.run(CONCURRENCY, ahead[..2].into(), &hub, |hub, key| {
            if_leading(hub, key, status::binding::update)
        }),
        policies.run(CONCURRENCY, Vec::new(), &hub, |hub, key| {
            if_leading(hub, key, status::policy::update)
        }),
        overrides.run(CONCURRENCY, Vec::new(), &hub, |hub, key| {
            if_leading(hub, key, status::policy::update_override)
        }),
        outbox.run(&hub.client, ahead.to_vec()),
    );
}
