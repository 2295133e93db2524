//! Whether a drain can end: how each copy that is still on the drained cluster stands.

use std::collections::{HashMap, HashSet};

use towline_api::binding::{Binding, BindingSpec, MoveCause};
use towline_api::cluster::Cluster;
use towline_api::object::ObjectKey;
use towline_api::status::{EVICTION_SUPPRESSED, Phase, READY, Truth};

use crate::model::{ClusterCopy, Reason, Role, facts};
use crate::schedule::request::chooses;

/// Each has a message for the user.
#[derive(Debug, PartialEq)]
pub enum Remaining {
    Moving(String),
    Stuck(String),
    /// It leaves when the workload, or the other object, that needs it does.
    WithWorkload,
    /// It is meant for every cluster, as a DaemonSet is for every node, or such an object needs it.
    /// It stays, and the drain succeeds all the same.
    Everywhere,
}

/// How each of the cluster's copies stands, unless the drain does not wait for it.
pub fn all_remaining(
    copies: &[ClusterCopy],
    bindings: &[Binding],
    cluster: &Cluster,
) -> Vec<(ObjectKey, Remaining)> {
    let by_key: HashMap<_, _> = bindings.iter().map(|binding| (binding.key(), binding)).collect();
    let judge = |copy: &ClusterCopy| remaining(copy, by_key.get(copy.key()).copied(), cluster);
    let judged: Vec<_> = copies.iter().filter_map(|copy| Some((copy, judge(copy)?))).collect();
    let everywhere = judged.iter().filter(|(_, remaining)| *remaining == Remaining::Everywhere);
    let everywhere: HashSet<_> = everywhere.map(|(copy, _)| copy.key()).collect();
    let settle = |(copy, remaining): (&ClusterCopy, Remaining)| {
        let key = copy.key();
        let mut users = copy.spec.required_by.iter().chain(&copy.spec.supports);
        let stays = remaining == Remaining::WithWorkload
            && users.any(|user| everywhere.contains(&user.key(&key.namespace)));
        (key.clone(), if stays { Remaining::Everywhere } else { remaining })
    };
    judged.into_iter().map(settle).collect()
}

/// `None` if the drain does not wait for this copy.
fn remaining(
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
        (Truth::True, Some(_))
            if is_for_every_cluster(spec)
                && status.outside_limits.is_empty()
                && is_elsewhere(binding, cluster) =>
        {
            Remaining::Everywhere
        }
        (Truth::True, Some(_)) => Remaining::Stuck(message(EVICTION_SUPPRESSED)),
        // The hub has looked at the binding, and failover does not act on it.
        (Truth::Unknown, _) if status.common.observed_generation == binding.generation() => {
            Remaining::Stuck(message(READY))
        }
        _ => Remaining::Moving(message(READY)),
    }
}

/// Whether another target has applied it. A selector or a limit may leave a policy with no other, and a
/// release may not have reached one.
fn is_elsewhere(binding: &Binding, cluster: &str) -> bool {
    let mut entries = binding.status.aggregated_status.iter();
    entries.any(|entry| {
        entry.cluster_name != cluster
            && !entry.applied_revision.is_empty()
            && binding.spec.clusters.iter().any(|target| target.name == entry.cluster_name)
    })
}

/// Whether its policy gives a whole copy to every cluster, or to all of some class. A policy that names
/// its clusters does not.
fn is_for_every_cluster(spec: &BindingSpec) -> bool {
    let placement = &spec.rules.placement;
    placement.cluster_affinity.iter().all(|affinity| affinity.cluster_names.is_empty())
        && spec.has_own_rules()
        && spec.rules.scheduler_name.is_towline()
        && !spec.towline.basis.divided
        && !chooses(placement)
}

/// Whether waiting longer is of no use: nothing has to leave, or nothing moves and something cannot.
pub fn is_over<'a>(left: impl Iterator<Item = &'a Remaining> + Clone) -> bool {
    let left = left.filter(|copy| **copy != Remaining::Everywhere);
    let is_moving = left.clone().any(|copy| matches!(copy, Remaining::Moving(_)));
    let is_stuck = left.clone().any(|copy| matches!(copy, Remaining::Stuck(_)));
    left.count() == 0 || is_stuck && !is_moving
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use towline_api::manifest::Manifest;
    use towline_api::object::LocalReference;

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
        copy.spec_mut().role = Role::Required;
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
        assert!(is_over([&Everywhere].into_iter()));
        assert!(!is_over([&Everywhere, &WithWorkload].into_iter()));
    }

    fn drained(placement: serde_json::Value) -> World {
        let mut world = World::new(&["a", "b"]);
        world.place(placement);
        world.answer_all();
        world.set_drained("a", true);
        world.set_drained("b", true);
        world.settle();
        world
    }

    #[test]
    fn only_what_is_meant_for_every_cluster_may_stay() {
        let affinity = |affinity| json!({"clusterAffinity": affinity});
        for (placement, may_stay) in [
            (json!({}), true),
            (json!({"clusterTolerations": [{"operator": "Exists"}]}), true),
            (affinity(json!({"labelSelector": {}})), true),
            (affinity(json!({"exclude": ["b"]})), false),
            (affinity(json!({"clusterNames": ["a", "b"]})), false),
            (json!({"spreadConstraints": [{"maxGroups": 2}]}), false),
            (json!({"replicaScheduling": {"replicaSchedulingType": "Divided"}}), false),
        ] {
            let remaining = on(&drained(placement.clone()), "a");
            assert_eq!(remaining == Remaining::Everywhere, may_stay, "{placement}");
            assert_eq!(matches!(remaining, Remaining::Stuck(_)), !may_stay, "{placement}");
        }
    }

    #[test]
    fn the_only_copy_may_not_stay_though_its_policy_takes_every_cluster() {
        for clusters in [&["a"][..], &["a", "never-applied"]] {
            let mut world = World::new(clusters);
            world.place(json!({}));
            world.report("a", towline_api::work::CopyState::Healthy);
            world.set_drained("a", true);
            world.settle();
            assert!(matches!(on(&world, "a"), Remaining::Stuck(_)));
        }
    }

    #[test]
    fn a_copy_outside_a_limit_is_not_meant_to_be_there() {
        let mut world = drained(json!({}));
        let limit = json!({"clusters": {"exclude": ["a"]}});
        world.situation.limits = vec![std::sync::Arc::new(object("", "team", limit))];
        assert!(matches!(on(&world, "a"), Remaining::Stuck(_)));
    }

    #[test]
    fn a_dependency_may_stay_only_for_a_workload_that_may() {
        let world = drained(json!({}));
        let stored = world.situation.binding.as_deref().unwrap();
        let workload = world.situation.copy("a").unwrap();
        let mut bindings = vec![Binding { status: world.status(), ..stored.clone() }];
        let mut copies = vec![workload.clone()];
        for user in ["cart", "leaving"] {
            let metadata = json!({"namespace": "shop", "name": user});
            let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            let mut copy = workload.clone();
            copy.spec_mut().manifest = Manifest::new(manifest);
            copy.spec_mut().role = Role::Required;
            copy.spec_mut().required_by =
                vec![LocalReference { name: user.into(), ..LocalReference::to(workload.key()) }];
            copies.push(copy);
            let resource = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": user});
            bindings.push(object("shop", user, json!({"resource": resource})));
        }
        let mut cluster: Cluster = object("", "a", json!({}));
        cluster.status.common.phase = Phase::Ready;
        let left = all_remaining(&copies, &bindings, &cluster);
        let left: Vec<_> = left.into_iter().map(|(_, remaining)| remaining).collect();
        assert_eq!(left, [Remaining::Everywhere, Remaining::Everywhere, Remaining::WithWorkload]);
    }
}
