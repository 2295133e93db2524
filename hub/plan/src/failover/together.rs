//! Letting an affinity group leave a cluster together. The first to be planned chooses a cluster that
//! all can follow to, and the others then find it there.

use std::time::Duration;

use towline_api::binding::{Mobility, MoveCause};

use super::cause::{Cause, cause};
use crate::model::Barred;
use crate::schedule::subject::Subject;
use crate::schedule::workload_affinity::{Peer, barred, companions};

/// The clusters that stay closed, given that its peers leave the `evicted` ones too if they may. A user's
/// order waits for no peer's toleration, and leaves behind one that needs an order of its own.
pub(super) fn barred_in_move(subject: Subject, evicted: &[&str]) -> Barred {
    let is_leaving = |peer: Subject, cluster: &str| {
        let Some(cause) = cause(peer, cluster).filter(|_| evicted.contains(&cluster)) else {
            return false;
        };
        let is_due = |left: Duration| left.is_zero() && may_leave(peer, &cause);
        cause.time_left().is_some_and(|left| subject.reschedule_ordered || is_due(left))
    };
    barred(subject, &is_leaving)
}

fn may_leave(peer: Subject, cause: &Cause) -> bool {
    match peer.binding.towline.mobility {
        None => true,
        Some(Mobility::DrainOnly) => cause.kind == MoveCause::Taint,
        Some(Mobility::Pinned | Mobility::Ended) => false,
    }
}

/// When the next of its peers' tolerations for these clusters ends.
pub(super) fn until_peer_is_due(subject: Subject, evicted: &[Cause]) -> Option<Duration> {
    let waits = companions(subject).filter_map(|binding| {
        let peer = Peer::new(subject.situation, binding);
        let left =
            evicted.iter().filter_map(|ours| cause(peer.subject(), ours.cluster)?.time_left());
        left.filter(|left| !left.is_zero()).min()
    });
    waits.min()
}
