//! Holds what the watches show against the promises. It does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use towline_plan::template::Template;

use crate::objects::{is_ready, items, name_of, text};
use crate::watch::Sighting;

/// The annotation that holds a template's revision.
pub(super) const REVISION: &str = "soak/revision";

/// How far apart two watches may show what happened at one time, while an API server is paused or starting.
const LAG: Duration = Duration::from_secs(20);

/// A member, and an object's name.
type Place = (String, String);

pub(super) fn revision(object: &Value) -> u64 {
    text(&object["metadata"]["annotations"][REVISION]).parse().unwrap_or(0)
}

pub(super) fn is_movable(name: &str) -> bool {
    name.starts_with("moving-")
}

/// By its own reading of a Deployment's status, not by Towline's.
pub(super) fn is_healthy(object: &Value) -> bool {
    let (status, wanted) = (&object["status"], &object["spec"]["replicas"]);
    wanted.is_null()
        || status["observedGeneration"] == object["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| status[count] == *wanted)
}

#[derive(Default)]
struct Copy {
    /// `None` while there is none.
    uid: Option<Value>,
    revision: u64,
    /// Of this very object.
    healthy_revision: u64,
}

/// An order on a Work to remove a copy whose template stays. It accounts for one deletion.
struct Order {
    revision: u64,
    is_replaced: bool,
    from: Instant,
    /// When the Work went, or the order was withdrawn.
    until: Option<Instant>,
}

/// A binding said that this revision was Ready on this member, and no watch had shown that yet.
#[derive(Debug, PartialEq)]
pub(super) struct Claim {
    pub(super) member: String,
    pub(super) name: String,
    revision: u64,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Totals {
    pub(super) updates: usize,
    pub(super) deletions: usize,
    pub(super) moves: usize,
    pub(super) readies: usize,
    /// What a gap in a watch made impossible to check.
    pub(super) unchecked: usize,
    pub(super) unordered: Vec<String>,
    pub(super) unreplaced: Vec<String>,
    pub(super) rollbacks: Vec<String>,
    pub(super) false_readies: Vec<String>,
}

#[derive(Default)]
pub(super) struct Judge {
    copies: HashMap<Place, Copy>,
    /// By content hash: the revision, and whether it is broken.
    contents: HashMap<String, (u64, bool)>,
    /// For each name, the newest revision that the user has asked to delete.
    deleted_up_to: HashMap<String, u64>,
    orders: HashMap<Place, Vec<Order>>,
    /// When each revision turned healthy, by name, and on which member.
    recoveries: HashMap<String, Vec<(String, u64, Instant)>>,
    /// The revision that each Work had at the last sighting, and at each gap in that watch.
    works: HashMap<Place, u64>,
    gaps: Vec<HashMap<Place, u64>>,
    /// Deletions that the user did not ask for. The watch on Works may yet show their orders.
    removals: Vec<(Place, u64, Instant)>,
    /// The spec that each binding is Ready with, or null.
    ready_with: HashMap<String, Value>,
    totals: Totals,
}

impl Judge {
    pub(super) fn will_delete(&mut self, name: &str, revision: u64) {
        self.deleted_up_to.insert(name.into(), revision);
    }

    pub(super) fn saw_template(&mut self, object: &Value) {
        let broken =
            text(&object["spec"]["template"]["spec"]["containers"][0]["image"]).contains("broken");
        self.contents
            .insert(Template::new(object.clone()).content_hash, (revision(object), broken));
    }

    /// The revision that a binding is for.
    pub(super) fn bound(&self, binding: &Value) -> Option<(u64, bool)> {
        self.contents.get(text(&binding["spec"]["towline"]["contentHash"])).copied()
    }

    pub(super) fn saw_works(&mut self, sighting: &Sighting) {
        if matches!(sighting, Sighting::Listed(_)) && !self.works.is_empty() {
            self.gaps.push(std::mem::take(&mut self.works));
            self.orders
                .values_mut()
                .flatten()
                .for_each(|order| _ = order.until.get_or_insert_with(Instant::now));
        }
        for work in objects(sighting) {
            let manifest = &work["spec"]["workload"]["manifests"][0];
            let member = text(&work["metadata"]["namespace"]).trim_start_matches("karmada-es-");
            let place = (member.to_owned(), name_of(manifest).to_owned());
            let (extras, orders) =
                (&work["spec"]["towline"], self.orders.entry(place.clone()).or_default());
            let stands = extras["remove"] == true
                && extras["removeReason"] != "TemplateDeleted"
                && !matches!(sighting, Sighting::Deleted(_));
            match orders.last_mut().filter(|order| order.until.is_none()) {
                Some(order) if !stands => order.until = Some(Instant::now()),
                None if stands => orders.push(Order {
                    revision: revision(manifest),
                    is_replaced: extras["removeReason"] == "Replaced",
                    from: Instant::now(),
                    until: None,
                }),
                _ => {}
            }
            match sighting {
                Sighting::Deleted(_) => self.works.remove(&place),
                _ => self.works.insert(place, revision(manifest)),
            };
        }
    }

    /// `movable` says which of the two kinds the watch is on.
    pub(super) fn saw_copies(&mut self, member: &str, movable: bool, sighting: &Sighting) {
        if let Sighting::Listed(all) = sighting {
            let is_missing = |(at, name): &&Place| {
                at == member
                    && is_movable(name) == movable
                    && all.iter().all(|object| name_of(object) != name)
            };
            for place in self.copies.keys().filter(is_missing).cloned().collect::<Vec<_>>() {
                self.lost(place);
            }
        }
        for object in objects(sighting) {
            let place = (member.to_owned(), name_of(object).to_owned());
            self.present(&place, object);
            if matches!(sighting, Sighting::Deleted(_)) {
                self.lost(place);
            }
        }
    }

    fn present(&mut self, place: &Place, object: &Value) {
        let (uid, now) = (&object["metadata"]["uid"], revision(object));
        if self.copies.get(place).is_some_and(|copy| copy.uid.as_ref() != Some(uid)) {
            self.lost(place.clone());
        }
        let copy = self.copies.entry(place.clone()).or_default();
        // Only failover may bring a revision back to where it was deleted.
        let came_back = copy.uid.is_none() && now == copy.revision && !is_movable(&place.1);
        if now < copy.revision || came_back {
            self.totals
                .rollbacks
                .push(format!("{place:?} has revision {now} after {}", copy.revision));
        }
        self.totals.updates += usize::from(now != copy.revision);
        (copy.uid, copy.revision) = (Some(uid.clone()), now);
        if is_healthy(object) && std::mem::replace(&mut copy.healthy_revision, now) != now {
            self.recoveries.entry(place.1.clone()).or_default().push((
                place.0.clone(),
                now,
                Instant::now(),
            ));
        }
    }

    fn lost(&mut self, place: Place) {
        let Some(copy) = self.copies.get_mut(&place).filter(|copy| copy.uid.is_some()) else {
            return;
        };
        (copy.uid, copy.healthy_revision) = (None, 0);
        self.totals.deletions += 1;
        if self.deleted_up_to.get(&place.1).is_none_or(|deleted| *deleted < copy.revision) {
            self.removals.push((place, copy.revision, Instant::now()));
        }
    }

    /// Returns what the members must be asked about.
    pub(super) fn saw_bindings(&mut self, sighting: &Sighting) -> Vec<Claim> {
        let mut claims = Vec::new();
        for binding in objects(sighting) {
            let (spec, name) = (&binding["spec"], text(&binding["spec"]["resource"]["name"]));
            let ready_with = if is_ready(binding) { spec } else { &Value::Null };
            let before = self.ready_with.insert(name.into(), ready_with.clone());
            if ready_with.is_null() || before.as_ref() == Some(spec) {
                continue;
            }
            let Some((revision, broken)) = self.bound(binding) else {
                self.totals.unchecked += 1;
                continue;
            };
            self.totals.readies += 1;
            if broken || items(&spec["clusters"]).is_empty() {
                self.totals.false_readies.push(format!(
                    "{name} is Ready at {revision}, which is broken or has no target"
                ));
            }
            let claimed = items(&spec["clusters"]).iter().map(|target| Claim {
                member: text(&target["name"]).into(),
                name: name.into(),
                revision,
            });
            claims.extend(claimed.filter(|claim| !self.has_shown(claim)));
        }
        claims
    }

    fn has_shown(&self, Claim { member, name, revision }: &Claim) -> bool {
        self.copies
            .get(&(member.clone(), name.clone()))
            .is_some_and(|copy| copy.healthy_revision >= *revision)
    }

    /// `found` is what the member had when it was asked, just after the claim.
    pub(super) fn settle(&mut self, claim: &Claim, found: Option<&Value>) {
        let is_true = self.has_shown(claim)
            || found.is_some_and(|found| {
                revision(found) > claim.revision
                    || revision(found) == claim.revision && is_healthy(found)
            });
        let mut earlier = self.recoveries.get(&claim.name).into_iter().flatten();
        let may_have_gone = found.is_none()
            && (self.deleted_up_to.get(&claim.name) >= Some(&claim.revision)
                || earlier.any(|(member, revision, _)| {
                    *member == claim.member && *revision >= claim.revision
                }));
        match (is_true, may_have_gone) {
            (true, _) => {}
            (false, true) => self.totals.unchecked += 1,
            (false, false) => self
                .totals
                .false_readies
                .push(format!("{claim:?}, but the member has revision {:?}", found.map(revision))),
        }
    }

    pub(super) fn conclude(mut self) -> Totals {
        for (place, revision, at) in self.removals {
            let orders = self.orders.entry(place.clone()).or_default();
            // A Work that waits for its replacement may be given a newer revision that never arrives.
            let covers = |order: &Order| {
                order.revision >= revision
                    && order.from <= at + LAG
                    && order.until.is_none_or(|until| at <= until + LAG)
            };
            let order = orders.iter().position(covers).map(|index| orders.remove(index));
            let took_over = |(member, healthy, since): &(String, u64, Instant)| {
                *member != place.0 && *healthy >= revision && *since <= at + LAG
            };
            let was_taken_over = self.recoveries.get(&place.1).into_iter().flatten().any(took_over);
            let in_gap = self.gaps.iter().any(|works| works.get(&place) == Some(&revision));
            let what = format!("{place:?} was deleted at revision {revision}");
            match order.filter(|_| is_movable(&place.1)) {
                Some(order) if order.is_replaced && !was_taken_over => {
                    self.totals.unreplaced.push(what)
                }
                Some(_) => self.totals.moves += 1,
                None if is_movable(&place.1) && in_gap => self.totals.unchecked += 1,
                None => self.totals.unordered.push(what),
            }
        }
        self.totals
    }
}

pub(super) fn objects(sighting: &Sighting) -> &[Value] {
    match sighting {
        Sighting::Listed(all) => all,
        Sighting::Changed(one) | Sighting::Deleted(one) => std::slice::from_ref(one),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::{config_map, deployment};
    use crate::watch::Sighting::{Changed, Deleted, Listed};

    fn object(name: &str, uid: &str, revision: u64) -> Value {
        let mut object = if is_movable(name) {
            deployment("soak", name, "")
        } else {
            config_map("soak", name, "")
        };
        object["metadata"]["uid"] = uid.into();
        object["metadata"]["annotations"] = json!({REVISION: revision.to_string()});
        object
    }

    fn after(deleted_up_to: u64, history: &[Sighting]) -> [usize; 2] {
        let mut judge = Judge::default();
        judge.will_delete("pinned-1", deleted_up_to);
        history.iter().for_each(|sighting| judge.saw_copies("east", false, sighting));
        let totals = judge.conclude();
        [totals.unordered.len(), totals.rollbacks.len()]
    }

    #[test]
    fn deletions_without_an_order_and_rollbacks_are_caught_across_gaps_too() {
        let at = |uid, revision| object("pinned-1", uid, revision);
        assert_eq!(
            after(2, &[Changed(at("a", 1)), Deleted(at("a", 2)), Changed(at("b", 3))]),
            [0, 0]
        );
        assert_eq!(after(1, &[Deleted(at("a", 2))]), [1, 0]);
        assert_eq!(after(1, &[Changed(at("a", 2)), Listed(vec![])]), [1, 0]);
        assert_eq!(after(1, &[Changed(at("a", 2)), Listed(vec![at("b", 3)])]), [1, 0]);
        assert_eq!(after(0, &[Changed(at("a", 2)), Changed(at("a", 1))]), [0, 1]);
        assert_eq!(after(2, &[Deleted(at("a", 2)), Changed(at("b", 2))]), [0, 1]);
    }

    #[test]
    fn each_move_needs_an_order_of_its_own_and_a_healthy_replacement() {
        for (reason, deletions, available, expected) in [
            ("Replaced", 1, 1, [1, 0, 0]),
            ("Replaced", 2, 1, [1, 1, 0]),
            ("Replaced", 1, 0, [0, 0, 1]),
            ("TemplateDeleted", 1, 1, [0, 1, 0]),
        ] {
            let (mut judge, mut copy) = (Judge::default(), object("moving-1", "a", 4));
            (0..deletions).for_each(|_| judge.saw_copies("east", true, &Deleted(copy.clone())));
            let spec = json!({"workload": {"manifests": [copy]}, "towline": {"remove": true, "removeReason": reason}});
            judge.saw_works(&Changed(
                json!({"metadata": {"namespace": "karmada-es-east"}, "spec": spec}),
            ));
            copy["status"] =
                json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": available});
            judge.saw_copies("west", true, &Changed(copy));
            let totals = judge.conclude();
            assert_eq!(
                [totals.moves, totals.unordered.len(), totals.unreplaced.len()],
                expected,
                "{reason}"
            );
        }
    }

    #[test]
    fn a_ready_is_false_unless_the_member_has_that_revision_healthy() {
        let unhealthy = object("moving-1", "a", 5);
        let mut healthy = unhealthy.clone();
        healthy["status"] = json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
        let older = object("moving-1", "a", 4);
        for (found, is_false) in
            [(Some(&healthy), false), (Some(&unhealthy), true), (Some(&older), true), (None, true)]
        {
            let mut judge = Judge::default();
            judge.saw_template(&unhealthy);
            let hash = Template::new(unhealthy.clone()).content_hash;
            let spec = json!({"resource": {"name": "moving-1"}, "clusters": [{"name": "east"}], "towline": {"contentHash": hash}});
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let claims = judge.saw_bindings(&Changed(json!({"spec": spec, "status": status})));
            judge.settle(&claims[0], found);
            assert_eq!(judge.conclude().false_readies.len(), usize::from(is_false));
        }
    }
}
