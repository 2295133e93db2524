use serde_json::{Value, json};

use super::fixtures::{self, expand_conditions};
use crate::generation::{all_conditions, stated_in};
use crate::{Answer, ClusterStatus, Health, Statuses, interpreter};

const GENERATION: i64 = 7;
const WIDGET: (&str, &str) = ("example.com", "Widget");
const ROLLOUT: (&str, &str) = ("argoproj.io", "Rollout");

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Done,
    Working,
    Stalled,
    Waiting,
    Unreachable,
}

#[derive(Debug)]
struct Fleet {
    kind: (&'static str, &'static str),
    members: Vec<(State, Value)>,
    divided: bool,
    all_sent: bool,
}

impl Fleet {
    fn of(kind: (&'static str, &'static str), members: &[(State, Value)]) -> Self {
        let mut members = members.to_vec();
        members.iter_mut().for_each(|(_, status)| expand_conditions(status));
        Self { kind, members, divided: false, all_sent: true }
    }

    fn patch(&self, stored: &Value, now: &str) -> Value {
        let clusters = self.members.iter().map(|(state, status)| ClusterStatus {
            cluster: "member",
            status: status.clone(),
            reachable: *state != State::Unreachable,
            answer: match state {
                State::Waiting | State::Unreachable => Answer::Missing,
                _ => Answer::Applied,
            },
            done: *state == State::Done,
            stalled: *state == State::Stalled,
            message: "",
        });
        interpreter(self.kind.0, self.kind.1).aggregate_status(&Statuses {
            clusters: clusters.collect(),
            template: &|| Value::Null,
            generation: GENERATION,
            replicas: None,
            stored,
            divided: self.divided,
            all_sent: self.all_sent,
            done_elsewhere: 0,
            omits_excused: false,
            ready_message: "waiting for west",
            now,
        })
    }

    fn after(&self, stored: &Value) -> Value {
        merged(stored, &self.patch(stored, "2026-01-01T00:00:00Z"))
    }
}

fn merged(stored: &Value, patch: &Value) -> Value {
    let Some(changes) = patch.as_object() else { return patch.clone() };
    let mut fields = stored.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        match change {
            Value::Null => fields.remove(name),
            _ => fields.insert(name.clone(), merged(&stored[name], change)),
        };
    }
    fields.into()
}

#[test]
fn a_divided_rollout_is_summed_and_healthy_only_when_every_cluster_is() {
    let status = json!({"phase": "Healthy", "observedGeneration": "2", "availableReplicas": 3});
    let mut fleet = Fleet::of(ROLLOUT, &[(State::Done, status.clone()), (State::Done, status)]);
    fleet.divided = true;
    let done = fleet.after(&Value::Null);
    assert_eq!(
        done,
        json!({"phase": "Healthy", "observedGeneration": "7", "availableReplicas": 6})
    );

    fleet.members[1].0 = State::Unreachable;
    let held = json!({"phase": "Progressing", "observedGeneration": "6", "availableReplicas": 3});
    assert_eq!(fleet.after(&done), held);

    fleet.members[1] = (State::Stalled, json!({"phase": "Degraded", "observedGeneration": "2"}));
    let failed = json!({"phase": "Degraded", "observedGeneration": "7", "availableReplicas": 3});
    assert_eq!(fleet.after(&done), failed);
}

#[test]
fn success_is_withdrawn_while_a_cluster_has_not_answered() {
    let status = json!({"phase": "Serving", "ready": true, "conditions": ["Ready=True/Fine/ok@2"]});
    let fleet = Fleet::of(WIDGET, &[(State::Done, status), (State::Waiting, Value::Null)]);
    let ready = json!({"type": "Ready", "status": "Unknown", "reason": "Progressing", "message": "waiting for west", "observedGeneration": 6, "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let stored = json!({"phase": "Serving", "gone": {"too": 1}});
    assert_eq!(fleet.after(&stored), json!({"ready": false, "conditions": [ready]}));
}

#[test]
fn nothing_is_written_without_news() {
    let silent = Fleet::of(WIDGET, &[(State::Waiting, Value::Null)]);
    let mut default = json!({"observedGeneration": -1, "conditions": ["Accepted=Unknown/Pending"]});
    expand_conditions(&mut default);
    for stored in [Value::Null, json!({}), default] {
        assert_eq!(silent.patch(&stored, "now"), json!({}), "{stored}");
    }

    let at = |time: &str| Fleet::of(WIDGET, &[(State::Done, json!({"refreshTime": time}))]);
    let stored = json!({"refreshTime": "2025-01-01T00:00:00Z"});
    assert_eq!(at("2025-01-01T01:00:00Z").patch(&stored, "now"), json!({}));
}

/// Each history moves a fleet through random states, with the statuses of the shipped fixtures.
#[test]
fn a_status_never_looks_done_unless_it_is_and_settles_at_once() {
    let all = fixtures::parse(include_str!("../kinds/shipped/fixtures.txt"));
    for seed in 0..2000_u64 {
        let mut random = seed;
        let mut below = |limit: usize| {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (random >> 33) as usize % limit
        };
        let chosen = &all[below(all.len())];
        let alike: Vec<_> =
            all.iter().filter(|it| (it.group, it.kind) == (chosen.group, chosen.kind)).collect();
        let healthy: Vec<_> = alike.iter().copied().filter(|it| it.expected == "healthy").collect();
        let kind = if below(3) == 0 { WIDGET } else { (chosen.group, chosen.kind) };
        let mut stored = json!({});
        for _ in 0..5 {
            use State::*;
            let members = (0..below(4)).map(|_| {
                let state = [Done, Done, Done, Working, Stalled, Waiting, Unreachable][below(7)];
                let pool = if state == Done { &healthy } else { &alike };
                (state, pool[below(pool.len())].object["status"].clone())
            });
            let members = members.collect();
            let fleet = Fleet { kind, members, divided: below(2) == 0, all_sent: below(5) > 0 };
            stored = fleet.after(&stored);
            let context = format!("seed {seed}: {fleet:?} gave {stored}");
            assert_eq!(fleet.patch(&stored, "2027-01-01T00:00:00Z"), json!({}), "{context}");
            check_truth(&fleet, &stored, &context);
        }
    }
}

fn check_truth(fleet: &Fleet, status: &Value, context: &str) {
    let states = || fleet.members.iter().map(|(state, _)| *state);
    let is_done = fleet.all_sent && states().count() > 0 && states().all(|it| it == State::Done);
    let mut generations = [status].into_iter().chain(all_conditions(status)).filter_map(stated_in);
    if is_done {
        assert!(generations.all(|it| it == GENERATION), "{context}");
        let shown = fleet.members.iter().map(|(_, it)| it).find(|it| !it.is_null());
        let truths = |of| all_conditions(of).map(|it| &it["status"]).collect::<Vec<_>>();
        let shown = shown.unwrap_or(&Value::Null);
        assert_eq!(
            (truths(status), &status["phase"]),
            (truths(shown), &shown["phase"]),
            "{context}"
        );
        return;
    }
    for name in ["Ready", "Available", "Accepted", "Programmed", "Reconciled", "ResolvedRefs"] {
        let claims = |it: &Value| it["type"] == name && it["status"] == "True";
        assert!(!all_conditions(status).any(claims), "{context}");
    }
    for finished in ["Healthy", "Successful", "completed", "Cluster in healthy state"] {
        assert_ne!(status["phase"], finished, "{context}");
    }
    assert_ne!(status["applied"], true, "{context}");
    if generations.any(|it| it >= GENERATION) {
        let object = json!({"metadata": {"generation": GENERATION}, "status": status});
        let health = interpreter(WIDGET.0, WIDGET.1).health(&object);
        assert!(states().any(|it| it == State::Stalled) && health != Health::Healthy, "{context}");
    }
}
