//! How a cluster's grace period is counted, and what a returning agent must confirm.

use std::time::Duration;

use towline_api::cluster::Cluster;
use towline_api::object::ObjectKey;
use towline_api::status::Phase;

use crate::model::{ClusterCopy, Member};
use crate::status::cluster::{Agent, Contact};

/// For how many grace periods a replica remembers what a cluster had used of one when it left.
const REMEMBERED_PERIODS: u32 = 10;
/// While other agents queue to connect, a cluster that has not been heard may be among them. It stays Ready
/// for at most this many grace periods.
const LONGEST_UNHEARD: u32 = 3;
/// The same for a cluster whose agent keeps dialling, and is turned away.
const LONGEST_TURNED_AWAY: u32 = 10;

/// Counts against a Ready cluster only the time in which the hub could have heard it. A hub that was
/// paused, or too busy to let the agent in, must not blame the cluster.
pub fn discount_silence(
    cluster: &Cluster,
    mut contact: Contact,
    listening_for: Duration,
) -> Contact {
    if cluster.status.common.phase == Phase::Ready {
        contact.silent_for = contact.silent_for.min(listening_for);
        contact.unhealthy_for = contact.unhealthy_for.min(listening_for);
    }
    contact
}

/// How long until a grace period would run out, if one is still running.
pub fn grace_left(contact: &Contact, grace: Duration) -> Option<Duration> {
    let used = [contact.silent_for, contact.unhealthy_for];
    used.into_iter().filter_map(|used| grace.checked_sub(used)).min()
}

/// How long ago a busy hub last kept agents waiting.
#[derive(Debug, Clone, Copy, Default)]
pub struct Queueing {
    /// Any agent. `None` also once this cluster has been healthy on this replica.
    pub others: Option<Duration>,
    /// This cluster's own.
    pub own: Option<Duration>,
}

/// For how long the cluster could have connected. After a restart or a takeover, a large fleet needs longer
/// to reconnect than its grace period.
pub fn time_to_connect(
    queueing: Queueing,
    agent: Option<&Agent>,
    unhealthy_for: Duration,
    grace: Duration,
) -> Duration {
    let is_failing = agent.is_some_and(|agent| matches!(agent.api_server, Some(Err(_))));
    // The last of these periods counts in any case.
    let at_most = |periods: u32| {
        move |since: Duration| since.max(unhealthy_for.saturating_sub(grace * (periods - 1)))
    };
    let excuses = [
        queueing.others.map(at_most(LONGEST_UNHEARD)),
        queueing.own.map(at_most(LONGEST_TURNED_AWAY)),
    ];
    excuses.into_iter().flatten().min().filter(|_| !is_failing).unwrap_or(Duration::MAX)
}

/// How much of its grace period a cluster has used already, when it returns to a replica that it left
/// unhealthy. Otherwise a failing cluster that hops between replicas would stay Ready for ever.
pub fn grace_carried_over(used: Duration, away_for: Duration, grace: Duration) -> Duration {
    if away_for < grace * REMEMBERED_PERIODS { used } else { Duration::ZERO }
}

/// Whether the Cluster's record says that its reports count.
pub fn is_in_touch(cluster: Option<&Cluster>) -> bool {
    cluster.and_then(Member::of).is_some_and(|member| member.is_ready())
}

/// Whether a replica may send from its cache without asking the API server if that is behind. Another replica
/// may have sent the agent later orders, and older ones would roll an object back, or bring a deleted one back.
///
/// It may if the agent holds an order from a hub for just these Works, and none of a later generation.
/// `held` gives that order's Work by its UID and generation, and `holdings` counts the agent's orders.
pub fn is_up_to_agent<'a>(
    mut works: impl ExactSizeIterator<Item = &'a ClusterCopy>,
    holdings: usize,
    held: impl Fn(&ObjectKey) -> Option<(&'a str, i64)>,
) -> bool {
    works.len() == holdings
        && works.all(|work| {
            held(work.key()).is_some_and(|(uid, generation)| {
                uid == work.uid() && generation <= work.generation()
            })
        })
}

/// What becomes of a Work's report when its agent connects.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Resync {
    /// The agent stands by it.
    Keep,
    /// The agent is asked for a new one. A cluster that is still Ready keeps the old one until then,
    /// so that a restart shows nowhere.
    AskAgain,
    /// It is also withdrawn, because a cluster that was away must not turn Ready on it.
    Retract,
}

/// `stored` and `held` are the digests of the hub's report and of the agent's.
pub fn resync(stored: Option<&str>, held: Option<&str>, was_in_touch: bool) -> Resync {
    match stored {
        Some(_) if stored == held => Resync::Keep,
        Some(_) if !was_in_touch => Resync::Retract,
        _ => Resync::AskAgain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn silence_that_the_hub_slept_through_keeps_a_cluster_ready_but_makes_none_so() {
        let contact =
            Contact { silent_for: 60 * SECOND, unhealthy_for: 70 * SECOND, ..Contact::default() };
        let mut cluster = Cluster::default();
        let left = |cluster: &Cluster| {
            grace_left(&discount_silence(cluster, contact.clone(), 5 * SECOND), 40 * SECOND)
        };
        assert_eq!(left(&cluster), None);
        cluster.status.common.phase = Phase::Ready;
        assert_eq!(left(&cluster), Some(35 * SECOND));
    }

    #[test]
    fn endless_queueing_excuses_a_dead_cluster_for_three_periods_and_one_that_dials_for_ten() {
        let (grace, now) = (40 * SECOND, Some(Duration::ZERO));
        let ready_for = |queueing, agent: Option<&Agent>| {
            (0..).find(|n| {
                time_to_connect(queueing, agent, *n * SECOND, grace).min(*n * SECOND) >= grace
            })
        };
        assert_eq!(ready_for(Queueing::default(), None), Some(40));
        assert_eq!(ready_for(Queueing { others: now, own: None }, None), Some(120));
        assert_eq!(ready_for(Queueing { others: now, own: now }, None), Some(400));
        let failing = Agent { api_server: Some(Err("down".into())), ..Agent::default() };
        assert_eq!(ready_for(Queueing { others: now, own: now }, Some(&failing)), Some(40));
    }

    #[test]
    fn only_a_cluster_that_was_away_loses_a_report_that_its_agent_does_not_hold() {
        for (stored, held, in_touch, away) in [
            (Some("a"), Some("a"), Resync::Keep, Resync::Keep),
            (Some("a"), Some("b"), Resync::AskAgain, Resync::Retract),
            (Some("a"), None, Resync::AskAgain, Resync::Retract),
            (None, None, Resync::AskAgain, Resync::AskAgain),
        ] {
            assert_eq!([true, false].map(|was| resync(stored, held, was)), [in_touch, away]);
        }
    }
}
