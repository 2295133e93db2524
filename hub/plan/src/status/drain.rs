//! Whether a drain can end: how each copy that is still on the drained cluster stands.

use towline_api::binding::{Binding, MoveCause};
use towline_api::cluster::Cluster;
use towline_api::status::{EVICTION_SUPPRESSED, Phase, READY, Truth};

use crate::model::{ClusterCopy, Reason, Role, facts};

/// Each has a message for the user.
#[derive(Debug, PartialEq)]
pub enum Remaining {
    Moving(String),
    Stuck(String),
    /// It leaves when the workload, or the other object, that needs it does.
    WithWorkload,
}

/// `None` if the drain does not wait for this copy.
pub fn remaining(
    copy: &ClusterCopy,
    binding: Option<&Binding>,
    cluster: &Cluster,
) -> Option<Remaining> {
    if copy.spec.role == Role::NamespaceOfContents {
        return None;
    }
    let remaining = match binding {
        _ if copy.spec.is_removal() => Remaining::Moving(copy.status.common.message(READY).into()),
        Some(binding) if copy.spec.role != Role::HandWritten => by_binding(copy, binding),
        _ => Remaining::Stuck("it has no binding".into()),
    };
    // A cluster that is not Ready cannot confirm a removal, nor then let go of what that one needed.
    let awaits_agent = copy.spec.is_removal() || remaining == Remaining::WithWorkload;
    (cluster.status.common.phase == Phase::Ready || !awaits_agent).then_some(remaining)
}

/// Why a workload may still run on a cluster after its copy has been removed from there.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Leftover {
    /// Its policy has `preserveResourcesOnDeletion`.
    Preserved,
    /// The agent leaves it as an orphan if deleting it would cost a volume claim.
    MayOwnClaims,
}

pub fn leftover(copy: &ClusterCopy) -> Option<Leftover> {
    let facts = facts(copy.key());
    if copy.only_compares() || !facts.is_workload(false) {
        None
    } else if copy.spec.preserve {
        Some(Leftover::Preserved)
    } else {
        facts.may_own_claims().then_some(Leftover::MayOwnClaims)
    }
}

fn by_binding(copy: &ClusterCopy, binding: &Binding) -> Remaining {
    let Binding { spec, status, .. } = binding;
    let cluster = copy.cluster();
    let is_target = spec.clusters.iter().any(|target| target.name == cluster);
    let waits_for_another = status.aggregated_status.iter().any(|entry| {
        entry.cluster_name == cluster
            && Reason::parse(&entry.reason) == Some(Reason::WaitingToRemove)
    });
    if copy.spec.role == Role::Required
        || waits_for_another
        || spec.follows_workloads() && is_target
    {
        return Remaining::WithWorkload;
    }
    if spec.eviction(cluster).is_some_and(|task| task.suppress_deletion) {
        return Remaining::Stuck("its purgeMode is Never".into());
    }
    let mut blocked = status.blocked_moves.iter();
    let blocked =
        blocked.find(|entry| entry.cluster_name == cluster && entry.cause == MoveCause::Taint);
    let message = |condition| status.common.message(condition).into();
    match (status.common.truth(EVICTION_SUPPRESSED, binding.generation()), blocked) {
        (Truth::True, Some(blocked))
            if Reason::parse(&blocked.reason) == Some(Reason::JobRunning) =>
        {
            Remaining::Moving(message(EVICTION_SUPPRESSED))
        }
        (Truth::True, Some(_)) => Remaining::Stuck(message(EVICTION_SUPPRESSED)),
        // The hub has looked at the binding, and failover does not act on it.
        (Truth::Unknown, _) if status.common.observed_generation == binding.generation() => {
            Remaining::Stuck(message(READY))
        }
        _ => Remaining::Moving(message(READY)),
    }
}

/// Whether waiting longer is of no use: nothing is left, or nothing moves and something cannot.
pub fn is_over<'a>(left: impl Iterator<Item = &'a Remaining> + Clone) -> bool {
    let is_moving = left.clone().any(|copy| matches!(copy, Remaining::Moving(_)));
    let is_stuck = left.clone().any(|copy| matches!(copy, Remaining::Stuck(_)));
    left.count() == 0 || is_stuck && !is_moving
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{World, object};

    fn on(world: &World, cluster: &str) -> Remaining {
        let stored = world.situation.binding.as_deref().unwrap();
        let binding = Binding { status: world.status(), ..stored.clone() };
        let copy = world.situation.copy(cluster).unwrap();
        remaining(copy, Some(&binding), &object("", cluster, json!({}))).unwrap()
    }

    #[test]
    fn a_copy_that_is_stuck_on_us_east_says_nothing_of_east() {
        let mut world = World::placed_on(&["east", "us-east"]);
        world.set_drained("us-east", true);
        world.settle();
        assert!(matches!(on(&world, "us-east"), Remaining::Stuck(_)));
        assert!(matches!(on(&world, "east"), Remaining::Moving(_)));
    }

    #[test]
    fn every_drained_cluster_is_known_to_be_stuck_though_the_message_names_three() {
        let clusters = ["a", "b", "c", "d", "e"];
        let mut world = World::placed_on(&clusters);
        for cluster in clusters {
            world.set_drained(cluster, true);
        }
        world.settle();
        assert!(matches!(on(&world, "e"), Remaining::Stuck(_)));
    }

    #[test]
    fn a_copy_that_an_outage_keeps_may_still_move_once_the_drain_is_seen() {
        let mut world = World::placed_on(&["a", "b"]);
        world.set_silent("a", true);
        world.wait(301);
        assert!(matches!(on(&world, "a"), Remaining::Moving(_)));
    }

    #[test]
    fn a_drain_does_not_wait_for_what_only_a_silent_agent_could_let_go() {
        let world = World::placed_on(&["a"]);
        let mut copy = world.situation.copy("a").unwrap().clone();
        copy.spec.role = Role::Required;
        let mut cluster: Cluster = object("", "a", json!({}));
        let binding = world.situation.binding.as_deref();
        assert_eq!(remaining(&copy, binding, &cluster), None);
        cluster.status.common.phase = Phase::Ready;
        assert_eq!(remaining(&copy, binding, &cluster), Some(Remaining::WithWorkload));
    }

    #[test]
    fn a_drain_is_over_when_nothing_is_left_or_only_what_cannot_move() {
        use Remaining::*;
        let [moving, stuck] = [Moving(String::new()), Stuck(String::new())];
        assert!(is_over([].into_iter()) && is_over([&stuck, &WithWorkload].into_iter()));
        assert!(!is_over([&stuck, &moving].into_iter()) && !is_over([&WithWorkload].into_iter()));
    }
}
