//! When a Work whose order to remove has been carried out may itself be deleted.

use std::collections::BTreeSet;

use towline_api::object::ObjectKey;
use towline_api::work::{CopyState, WorkStatus};

use crate::model::{ClusterCopy, Situation};
use crate::placement::plan;

#[derive(Debug, PartialEq)]
pub enum WorkDeletion {
    /// The Work stays, and its status is stored.
    NotYet,
    /// It goes as soon as none of these objects [`is_waiting_for_removal`].
    Once(BTreeSet<ObjectKey>),
}

/// Whether the stored Work has nothing left for an agent to do. `withheld` says why it is not sent.
pub fn is_finished(work: &ClusterCopy, withheld: Option<&str>) -> bool {
    work.is_removed() || work.spec.is_removal() && withheld.is_some()
}

/// `status` is the one that is due, and may be newer than the stored one.
pub fn work_deletion(
    work: &ClusterCopy,
    status: &WorkStatus,
    withheld: Option<&str>,
    needed_by: impl Fn(&ClusterCopy) -> BTreeSet<ObjectKey>,
) -> WorkDeletion {
    let is_removed =
        status.report.as_ref().is_some_and(|report| report.state == CopyState::Removed);
    if !work.spec.is_removal() || !(is_removed || withheld.is_some()) {
        return WorkDeletion::NotYet;
    }
    let needed = needed_by(&ClusterCopy { status: status.clone(), ..work.clone() });
    // Store `Removed` in this Work's status before deleting it. Its dependencies are released only
    // when the planner reads that status.
    if !needed.is_empty() && !is_finished(work, withheld) {
        return WorkDeletion::NotYet;
    }
    WorkDeletion::Once(needed)
}

/// Whether an object that a removed Work needed has yet to take note of the removal on that cluster.
/// One whose situation is not known, or not to be believed, may have.
pub fn is_waiting_for_removal(needed: Option<&Situation>, cluster: &str) -> bool {
    needed.is_none_or(|needed| needed.stale.is_some() || plan(needed).works.contains_key(cluster))
}

#[cfg(test)]
mod tests {
    use towline_api::object::LocalReference;

    use super::*;
    use crate::index::Index;
    use crate::model::Order;
    use crate::testing::World;

    fn decide(work: &ClusterCopy, status: &WorkStatus, withheld: Option<&str>) -> WorkDeletion {
        work_deletion(work, status, withheld, |work| Index::partial().needed_by(work))
    }

    /// A Work that is ordered removed: as stored before its agent confirms that, and after.
    fn ordered_and_removed() -> (ClusterCopy, ClusterCopy) {
        let mut world = World::placed_on(&["a", "b"]);
        world.template().deleting = true;
        world.settle();
        let ordered = ClusterCopy::clone(&world.situation.copies["a"]);
        world.tell("a", CopyState::Removed);
        (ordered, ClusterCopy::clone(&world.situation.copies["a"]))
    }

    #[test]
    fn a_work_goes_only_once_its_removal_is_confirmed_or_it_cannot_be_sent() {
        let (mut ordered, removed) = ordered_and_removed();
        let at_once = WorkDeletion::Once(BTreeSet::new());
        assert_eq!(decide(&ordered, &ordered.status, None), WorkDeletion::NotYet);
        assert_eq!(decide(&ordered, &removed.status, None), at_once);
        assert_eq!(decide(&ordered, &ordered.status, Some("reserved")), at_once);

        ordered.spec_mut().order = Order::Keep;
        assert_eq!(decide(&ordered, &removed.status, None), WorkDeletion::NotYet);
    }

    #[test]
    fn a_work_with_dependencies_stores_its_removal_first() {
        let (mut ordered, mut removed) = ordered_and_removed();
        let config = ObjectKey::new("v1", "ConfigMap", "shop", "conf");
        for work in [&mut ordered, &mut removed] {
            work.spec_mut().dependencies = [LocalReference::to(&config)].into();
        }
        assert_eq!(decide(&ordered, &removed.status, None), WorkDeletion::NotYet);
        assert_eq!(decide(&removed, &removed.status, None), WorkDeletion::Once([config].into()));
    }

    #[test]
    fn a_dependency_holds_the_work_while_it_has_a_write_due_there_or_cannot_be_planned() {
        let mut situation = World::placed_on(&["a", "b"]).situation;
        assert!(!is_waiting_for_removal(Some(&situation), "a"));
        assert!(is_waiting_for_removal(None, "a"));

        situation.copies.remove("a");
        assert!(is_waiting_for_removal(Some(&situation), "a"));
        assert!(!is_waiting_for_removal(Some(&situation), "b"));
        situation.stale = Some("a watch fails".into());
        assert!(is_waiting_for_removal(Some(&situation), "b"));
    }
}
