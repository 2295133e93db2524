//! Reads and checks health fixtures, which are written one to a line:
//!
//! ```text
//! = GROUP KIND...
//! healthy | OBJECT
//! progressing | OBJECT | words of the message
//! ```
//!
//! A case holds for each kind in the headings just above it.
//! The object is JSON, at generation 2 in the namespace `shop`. A condition in it is a string:
//! `Type=Status/Reason/message@observedGeneration`, where all after the status is optional.

use serde_json::{Value, json};

use crate::{Health, interpreter};

pub(crate) struct Fixture {
    pub(crate) group: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) expected: &'static str,
    pub(crate) object: Value,
    words: &'static str,
}

pub(crate) fn parse(text: &'static str) -> Vec<Fixture> {
    let mut fixtures = Vec::new();
    let mut kinds = Vec::new();
    let mut follows_a_case = false;
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(names) = line.strip_prefix("= ") {
            if std::mem::take(&mut follows_a_case) {
                kinds.clear();
            }
            let (group, names) = names.split_once(' ').unwrap();
            kinds.extend(names.split(' ').map(|kind| (group, kind)));
            continue;
        }
        follows_a_case = true;
        let mut columns = line.split(" | ");
        let expected = columns.next().unwrap();
        let mut object: Value = serde_json::from_str(columns.next().unwrap()).expect(line);
        let words = columns.next().unwrap_or_default();
        assert_eq!(words.is_empty(), expected == "healthy", "{line}");
        object["metadata"]["generation"] = 2.into();
        object["metadata"]["namespace"] = "shop".into();
        expand_conditions(&mut object);
        for &(group, kind) in &kinds {
            let object = object.clone();
            fixtures.push(Fixture { group, kind, expected, object, words });
        }
    }
    fixtures
}

pub(crate) fn expand_conditions(value: &mut Value) {
    if let Some(Value::Array(conditions)) = value.get_mut("conditions") {
        for short in conditions {
            *short = condition(short.as_str().unwrap());
        }
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(expand_conditions),
        Value::Array(entries) => entries.iter_mut().for_each(expand_conditions),
        _ => {}
    }
}

fn condition(short: &str) -> Value {
    let (short, generation) = short.split_once('@').unwrap_or((short, ""));
    let mut condition = json!({"lastTransitionTime": "2025-01-01T00:00:00Z"});
    for (field, text) in ["type", "status", "reason", "message"].iter().zip(short.split(['=', '/']))
    {
        condition[field] = text.into();
    }
    if let Ok(generation) = generation.parse::<i64>() {
        condition["observedGeneration"] = generation.into();
    }
    condition
}

impl Fixture {
    pub(crate) fn check(&self) {
        let Self { group, kind, expected, object, words } = self;
        let rule = interpreter(group, kind);
        let (found, why) = match rule.health(object) {
            Health::Healthy => ("healthy", String::new()),
            Health::Progressing(why) => ("progressing", why),
            Health::Failed(why) => ("failed", why),
        };
        assert!(found == *expected && why.contains(words), "{kind} {object}: {found}: {why}");

        // The hub sees only the status. It must catch each failure, and doubt no healthy object.
        let status = &object["status"];
        match found {
            "healthy" => {
                let doubts = (rule.reported_failure(status), rule.why_not_started(status));
                assert_eq!(doubts, (None, None), "{kind} {object}");
            }
            "failed" => assert_eq!(rule.reported_failure(status), Some(why), "{kind} {object}"),
            _ => {}
        }
    }
}
