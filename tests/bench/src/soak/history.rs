//! Every state that the soak's objects, Works and bindings have been in. It does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use serde_json::Value;

use super::applications::{Id, is_healthy, revision};
use super::clock::{Clock, HubTime, MemberTime};
use super::names::NAMESPACE;
use crate::objects::{is_ready, items, text};

/// A member or `hub`, and an object there.
pub(super) type Place = (String, Id);

#[derive(Debug)]
pub(super) struct State {
    pub(super) since: u64,
    pub(super) revision: u64,
    pub(super) is_healthy: bool,
}

/// One object, by UID. Its times are revisions of its own etcd.
#[derive(Debug)]
pub(super) struct Life {
    pub(super) uid: String,
    /// Never empty.
    pub(super) states: Vec<State>,
    /// When it was deleted, or marked for deletion.
    pub(super) ended: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct WorkState {
    pub(super) since: HubTime,
    /// Of its manifest.
    pub(super) revision: u64,
    pub(super) orders_deletion: bool,
    /// The agent has finished with this state, and so with all before it. Also true of a deleted Work.
    pub(super) is_answered: bool,
    pub(super) is_reported_healthy: bool,
    pub(super) is_deleted: bool,
}

#[derive(Debug, Default)]
pub(super) struct BindingState {
    pub(super) since: HubTime,
    pub(super) targets: Vec<String>,
    /// The write of the template that it took its content from.
    pub(super) template: HubTime,
    pub(super) is_ready: bool,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) clock: Clock,
    /// Each oldest first, as are the states below.
    pub(super) lives: BTreeMap<Place, Vec<Life>>,
    pub(super) works: BTreeMap<Place, Vec<WorkState>>,
    pub(super) bindings: BTreeMap<Id, Vec<BindingState>>,
    /// What each key in etcd held last, since a deletion names only the key.
    keys: HashMap<String, Subject>,
}

enum Subject {
    Object(Place),
    Work(Place),
    Binding(Id),
}

impl Life {
    pub(super) fn began(&self) -> u64 {
        self.states[0].since
    }

    pub(super) fn last_revision(&self) -> u64 {
        self.states.last().map_or(0, |state| state.revision)
    }

    /// The states that it was in at any moment of this span.
    fn states_in(&self, span: RangeInclusive<u64>) -> impl Iterator<Item = &State> {
        let ends = self.states.iter().skip(1).map(|next| next.since);
        let ends = ends.chain([self.ended.unwrap_or(u64::MAX)]);
        let overlaps =
            move |(state, end): &(&State, u64)| state.since <= *span.end() && *end > *span.start();
        self.states.iter().zip(ends).filter(overlaps).map(|(state, _)| state)
    }
}

impl History {
    pub(super) fn lives(&self, cluster: &str, id: &Id) -> &[Life] {
        self.lives.get(&(cluster.into(), id.clone())).map_or(&[], Vec::as_slice)
    }

    /// Whether the object was so on this member at any moment of this span.
    pub(super) fn was(
        &self,
        member: &str,
        id: &Id,
        span: RangeInclusive<MemberTime>,
        is_so: impl Fn(&State) -> bool,
    ) -> bool {
        self.lives(member, id).iter().any(|life| life.states_in(span.clone()).any(&is_so))
    }

    /// The template's revision at that time.
    pub(super) fn revision_at(&self, id: &Id, time: HubTime) -> Option<u64> {
        let states = self.lives("hub", id).iter().flat_map(|life| &life.states);
        states.rev().find(|state| state.since <= time).map(|state| state.revision)
    }

    /// Whether the user had by then deleted the template, at this revision or a later one.
    pub(super) fn user_had_deleted(&self, id: &Id, revision: u64, time: HubTime) -> bool {
        let had = |life: &Life| life.ended.is_some_and(|ended| ended <= time);
        self.lives("hub", id).iter().any(|life| had(life) && life.last_revision() >= revision)
    }

    /// `key` begins with `/CLUSTER/`.
    pub(super) fn put(&mut self, key: &str, time: u64, object: &Value) {
        let subject = match text(&object["kind"]) {
            "Work" => self.put_work(time, object).map(Subject::Work),
            "ResourceBinding" => Some(Subject::Binding(self.put_binding(time, object))),
            _ => {
                let cluster = key.split('/').nth(1).unwrap_or_default();
                self.put_object(cluster, time, object).map(Subject::Object)
            }
        };
        self.keys.extend(subject.map(|subject| (key.into(), subject)));
    }

    pub(super) fn delete(&mut self, key: &str, since: u64) {
        match self.keys.remove(key) {
            Some(Subject::Object(place)) => {
                if let Some(life) = self.lives.entry(place).or_default().last_mut() {
                    life.ended.get_or_insert(since);
                }
            }
            Some(Subject::Work(place)) => {
                let gone = WorkState {
                    since,
                    is_answered: true,
                    is_deleted: true,
                    ..WorkState::default()
                };
                self.works.entry(place).or_default().push(gone);
            }
            Some(Subject::Binding(id)) => {
                let gone = BindingState { since, ..BindingState::default() };
                self.bindings.entry(id).or_default().push(gone);
            }
            None => {}
        }
    }

    fn put_object(&mut self, cluster: &str, since: u64, object: &Value) -> Option<Place> {
        let (id, uid) = (Id::of(object), text(&object["metadata"]["uid"]));
        id.role()?;
        let place = (cluster.to_owned(), id);
        let lives = self.lives.entry(place.clone()).or_default();
        let state = State { since, revision: revision(object), is_healthy: is_healthy(object) };
        match lives.last_mut().filter(|life| life.uid == uid) {
            None => lives.push(Life { uid: uid.into(), states: vec![state], ended: None }),
            Some(life) if object["metadata"]["deletionTimestamp"].is_string() => {
                life.ended.get_or_insert(since);
            }
            Some(life) => life.states.push(state),
        }
        Some(place)
    }

    fn put_work(&mut self, since: HubTime, work: &Value) -> Option<Place> {
        let (spec, report) = (&work["spec"], &work["status"]["report"]);
        let manifest = &spec["workload"]["manifests"][0];
        if manifest["metadata"]["namespace"] != NAMESPACE {
            return None;
        }
        let removes = spec["towline"]["remove"] == true;
        let is_reported = report["generation"] == work["metadata"]["generation"]
            && report["workUID"] == work["metadata"]["uid"];
        let member = text(&work["metadata"]["namespace"]).trim_start_matches("karmada-es-");
        let place = (member.to_owned(), Id::of(manifest));
        self.works.entry(place.clone()).or_default().push(WorkState {
            since,
            revision: revision(manifest),
            orders_deletion: removes && spec["preserveResourcesOnDeletion"] != true,
            is_answered: is_reported && (!removes || report["state"] == "Removed"),
            is_reported_healthy: report["state"] == "Healthy",
            is_deleted: false,
        });
        Some(place)
    }

    fn put_binding(&mut self, since: HubTime, binding: &Value) -> Id {
        let (template, targets) = (&binding["spec"]["resource"], &binding["spec"]["clusters"]);
        let id = Id::new(text(&template["kind"]), text(&template["name"]));
        self.bindings.entry(id.clone()).or_default().push(BindingState {
            since,
            targets: items(targets).iter().map(|target| text(&target["name"]).into()).collect(),
            template: text(&template["resourceVersion"]).parse().unwrap_or(0),
            is_ready: is_ready(binding),
        });
        id
    }
}
