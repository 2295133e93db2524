//! A choice among clusters sticks. So a template's first waits for the clusters that are about to qualify.

use std::time::Duration;

use jiff::SignedDuration;
use towline_api::work::CopyState;

use crate::model::{ClusterCopy, Reason, Situation, Verdict, some_of};
use crate::schedule::filter::{Rejection, filter};
use crate::schedule::request::{Request, chooses, terms};

/// How long after a CRD was sent its member is expected to say that it serves the kind.
const CRD_ARRIVAL: SignedDuration = SignedDuration::from_secs(60);

/// The Scheduled condition, if the choice must wait.
pub(super) fn why_too_early(situation: &Situation, request: &Request) -> Option<Verdict> {
    if request.placement.replica_scheduling.is_none() && !chooses(request.placement) {
        return None;
    }
    let connecting = some_of(connecting(situation).map(|(name, _)| name), ", ");
    if !connecting.is_empty() {
        let message = format!("waiting up to the grace period for {connecting} to connect");
        return Some(Verdict::no(Reason::WaitingForClusters, message));
    }
    let mut lacks_api = Vec::new();
    for term in terms(request.placement) {
        let rejected = filter(request, &term).rejected.into_iter();
        lacks_api.extend(rejected.filter(|(_, why)| *why == Rejection::Api).map(|(name, _)| name));
    }
    let installing = installing(situation).map(|(name, _)| name.as_str());
    let installing = some_of(installing.filter(|name| lacks_api.contains(name)), ", ");
    let message = format!("waiting for {installing} to serve the CRD that is on its way there");
    (!installing.is_empty()).then(|| Verdict::no(Reason::WaitingForClusters, message))
}

/// When to look again, if nothing happens.
pub(super) fn time_left(situation: &Situation) -> Option<Duration> {
    let connecting = connecting(situation).map(|(_, left)| left).max();
    connecting.or_else(|| installing(situation).map(|(_, left)| left).min())
}

/// The clusters that have yet to tell a restored hub what they offer, and how much longer they are waited for.
fn connecting(situation: &Situation) -> impl Iterator<Item = (&String, Duration)> {
    let clock = &situation.clock;
    let awaited = situation.fleet.iter().filter(|(_, member)| member.awaited);
    awaited
        .map(|(name, member)| (name, clock.grace.saturating_sub(clock.lasted(member))))
        .filter(|(_, left)| !left.is_zero())
}

/// The same for the clusters that have just been sent the template's CRD.
fn installing(situation: &Situation) -> impl Iterator<Item = (&String, Duration)> {
    let time_left = |crd: &ClusterCopy| {
        let sent = crd.metadata.creation_timestamp.as_ref()?.0;
        let left =
            Duration::try_from(CRD_ARRIVAL - situation.clock.now.duration_since(sent)).ok()?;
        let is_applied = !crd.spec.is_removal() && !crd.spec.suspended && !crd.only_compares();
        let may_arrive =
            situation.is_in_touch(crd.cluster()) && crd.state() != Some(CopyState::Failed);
        (is_applied && may_arrive && !left.is_zero()).then_some(left)
    };
    situation.definition_copies.iter().filter_map(move |(name, crd)| Some((name, time_left(crd)?)))
}
