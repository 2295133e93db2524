//! The parts that the link and the workers share while this agent leads.

use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use towline_kube::queue::{Queue, Turnstiles};
use towline_process::meter::Meter;
use towline_proto::v1::{ObjectId, Survey};

use crate::cause::Causes;
use crate::desired::{DesiredState, LocalStore};
use crate::leader::Leadership;
use crate::options::Options;
use crate::tunnel::Member;
use crate::watch::{Autoscalers, ManagedWatches, StorageClasses, UnmanagedWatches};

/// No part's lock is held while another's is taken, apart from the queue's.
pub(crate) struct Agent {
    pub(crate) client: Client,
    pub(crate) options: Options,
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) desired: Arc<DesiredState>,
    pub(crate) store: LocalStore,
    pub(crate) queue: Arc<Queue<ObjectId>>,
    pub(crate) managed: Arc<ManagedWatches>,
    pub(crate) unmanaged: Arc<UnmanagedWatches>,
    pub(crate) autoscalers: Arc<Autoscalers>,
    pub(crate) storage_classes: Arc<StorageClasses>,
    pub(crate) causes: Arc<Causes>,
    /// What last went wrong in the search for orphans, which follows the loss of some of the store.
    pub(crate) orphan_search_failure: Mutex<Option<String>>,
    /// For the kinds that have scripts, which may be slow. Each may take half of the workers.
    pub(crate) scripted_kinds: Turnstiles,
    /// A pass holds its object many times over, so few large ones run at once.
    pub(crate) large_objects: Turnstiles,
    pub(crate) survey: watch::Sender<Survey>,
    /// `None` if the tunnel is off.
    pub(crate) tunnel: Option<Arc<Member>>,
    /// Counts the link's bytes.
    pub(crate) meter: Arc<Meter>,
}

impl Agent {
    pub(crate) fn new(
        client: &Client,
        options: &Options,
        member_uid: &str,
        leadership: Leadership,
        queue: Queue<ObjectId>,
    ) -> Self {
        let leadership = Arc::new(leadership);
        let desired = Arc::new(DesiredState::new(options.memory_limit));
        let queue = Arc::new(queue);
        let namespace = &options.namespace;
        let store =
            LocalStore::new(client, namespace, member_uid, desired.clone(), leadership.clone());
        let managed = ManagedWatches::new(
            client.clone(),
            options.clone(),
            desired.clone(),
            queue.clone(),
            leadership.clone(),
        );
        let unmanaged = UnmanagedWatches::new(client.clone(), queue.clone(), leadership.clone());
        let autoscalers =
            Autoscalers::new(client.clone(), desired.clone(), queue.clone(), leadership.clone());
        let storage_classes =
            StorageClasses::new(client.clone(), desired.clone(), queue.clone(), leadership.clone());
        let causes = Causes::new(client.clone(), queue.clone(), leadership.clone());
        Self {
            client: client.clone(),
            options: options.clone(),
            leadership,
            desired,
            store,
            queue,
            managed: Arc::new(managed),
            unmanaged: Arc::new(unmanaged),
            autoscalers: Arc::new(autoscalers),
            storage_classes: Arc::new(storage_classes),
            causes: Arc::new(causes),
            orphan_search_failure: Mutex::default(),
            scripted_kinds: Turnstiles::new(4),
            large_objects: Turnstiles::new(2),
            survey: watch::Sender::default(),
            tunnel: options.has_tunnel().then(|| Arc::new(Member::new(client, options))),
            meter: Arc::default(),
        }
    }
}
