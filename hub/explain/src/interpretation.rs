//! Every answer that Towline gives about an object in a file, and which rule gives it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use towline_api::customization::Customization;
use towline_api::interpretation::Interpretation;
use towline_api::object::{ObjectKey, split_api_version};
use towline_diff::changes;
use towline_kinds::{Function, Health, KindRules, Needed, RuleError, Share, Source, Which};
use towline_plan::model::{Declared, Definition, kind_rules, merged};
use towline_plan::status::work::no_status_message;

/// What an object is read with.
pub struct Knowledge {
    /// In order of name.
    pub rules: Vec<Arc<Customization>>,
    pub definitions: Vec<Definition>,
    /// The share to give it. Without one, it gets half its replicas.
    pub share: Option<i32>,
    /// The object as a member has it. Without one, the object itself stands in.
    pub live: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Interpreted {
    pub object: String,
    pub answers: Vec<Answer>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Answer {
    pub question: &'static str,
    /// Who gave it.
    pub by: String,
    /// In words. If `failed`, the script's error.
    pub answer: String,
    /// As data.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub value: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

/// An answer in words, and as data.
type Said = Result<(String, Value), RuleError>;

pub fn interpret(object: &Value, knowledge: &Knowledge) -> Interpreted {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let api_version = text("/apiVersion");
    let key = ObjectKey::new(
        api_version,
        text("/kind"),
        text("/metadata/namespace"),
        text("/metadata/name"),
    );
    let (_, version) = split_api_version(api_version);
    let mut definitions = knowledge.definitions.iter();
    let definition = definitions.find(|crd| crd.group_and_kind() == (&key.group, &key.kind));
    let mut own_rules = knowledge.rules.clone();
    own_rules.retain(|rule| rule.spec.target.kind == key.kind);
    let interpretation = Interpretation {
        scale_path: definition.and_then(|crd| crd.scale_path(version)),
        ..merged(&own_rules, api_version)
    };
    let of_crd = definition.map(|crd| crd.declared).unwrap_or_default();
    let own = Declared::by(|name| object["metadata"]["annotations"][name].as_str());
    let mut template = object.clone();
    towline_kinds::json::remove(&mut template, "", &["status"]);
    let subject = Subject {
        rules: kind_rules(&key, &interpretation),
        template,
        live: knowledge.live.as_ref().unwrap_or(object),
        is_declared_supporting: own.supporting || of_crd.supporting,
        is_declared_healthy: own.exists_is_enough || of_crd.exists_is_enough,
        needs_status: definition.is_some_and(|crd| crd.has_status(version)),
    };

    let movers = own_rules
        .iter()
        .filter(|rule| rule.spec.towline.movable && rule.spec.target.api_version == api_version);
    let move_source = match movers.map(|rule| rule.name().into()).collect::<Vec<_>>() {
        none if none.is_empty() => subject.rules.interpreters_source(),
        names => Source::Rules(names),
    };
    let by = |function| subject.rules.source(function, object);
    let answers = [
        ("health", by(Function::InterpretHealth), subject.health()),
        ("replicas", by(Function::GetReplicas), subject.replicas()),
        ("division", by(Function::ReviseReplica), subject.division(knowledge.share)),
        ("dependencies", by(Function::GetDependencies), subject.dependencies()),
        ("failover", move_source, subject.failover()),
        ("retention", by(Function::Retain), subject.retention()),
        ("status", by(Function::ReflectStatus), subject.status()),
        ("aggregation", by(Function::AggregateStatus), subject.aggregation()),
    ];
    Interpreted { object: key.to_string(), answers: answers.map(answer).into() }
}

fn answer((question, source, said): (&'static str, Source, Said)) -> Answer {
    let by = match source {
        Source::Rules(names) => format!("rule {}", names.join(", ")),
        Source::BuiltIn => "built in".into(),
        Source::Shipped => "shipped rule".into(),
        Source::ScaleSubresource => "scale subresource".into(),
        Source::Convention => "convention".into(),
    };
    let failed = said.is_err();
    let (answer, value) = said.unwrap_or_else(|error| (error.to_string(), Value::Null));
    Answer { question, by, answer, value, failed }
}

struct Subject<'a> {
    rules: KindRules<'a>,
    template: Value,
    live: &'a Value,
    is_declared_supporting: bool,
    is_declared_healthy: bool,
    /// Its CRD has a status subresource.
    needs_status: bool,
}

impl Subject<'_> {
    fn health(&self) -> Said {
        let facts = self.rules.interpreter.facts();
        let lacks_status = self.live["status"].as_object().is_none_or(|fields| fields.is_empty())
            && facts.is_custom
            && !self.rules.has(Function::InterpretHealth);
        if lacks_status && (self.is_declared_healthy || facts.exists_is_enough) {
            return Ok(("Healthy: it needs no status".into(), "Healthy".into()));
        }
        let (word, why) = match self.rules.health(self.live)? {
            Health::Healthy if lacks_status && self.needs_status => {
                ("Progressing", no_status_message())
            }
            Health::Healthy => return Ok(("Healthy".into(), "Healthy".into())),
            Health::Progressing(why) => ("Progressing", why),
            Health::Failed(why) => ("Failed", why),
        };
        Ok((format!("{word}: {why}"), word.into()))
    }

    fn replicas(&self) -> Said {
        let replicas = self.rules.replicas(&self.template)?;
        let Some(count) = replicas.count else { return Ok(("none".into(), Value::Null)) };
        let requests = replicas.requests.quantities();
        let amounts: Vec<_> =
            requests.iter().map(|(name, amount)| format!("{name} {amount}")).collect();
        let each = if amounts.is_empty() { "nothing".into() } else { amounts.join(", ") };
        let value = json!({"replicas": count, "resourceRequest": requests});
        Ok((format!("{count}, each requesting {each}"), value))
    }

    fn division(&self, share: Option<i32>) -> Said {
        let why = self.rules.why_indivisible(&self.template);
        if let Some(why) = why.filter(|_| !self.is_declared_supporting) {
            return Ok((format!("refused: {why}"), Value::Null));
        }
        let Some(count) = self.rules.replicas(&self.template)?.count else {
            return Ok(("each cluster gets all of it".into(), Value::Null));
        };
        let share = share.unwrap_or(count / 2);
        let mut revised = self.template.clone();
        let part = Share { replicas: Some(share), completions: None };
        self.rules.set_share(&mut revised, Some(count), part)?;
        let (words, value) = changed(&self.template, &revised);
        Ok((format!("a share of {share} changes {words}"), value))
    }

    fn dependencies(&self) -> Said {
        let describe = |Needed { api_version, kind, which }| match which {
            Which::Name(name) => (
                format!("{kind} {name}"),
                json!({"apiVersion": api_version, "kind": kind, "name": name}),
            ),
            Which::Labels(selector) => (
                format!("each {kind} with {selector}"),
                json!({"apiVersion": api_version, "kind": kind, "labelSelector": selector}),
            ),
        };
        // kubectl would put it in a namespace.
        let mut template = self.template.clone();
        if let Some(Value::Object(metadata)) = template.get_mut("metadata") {
            metadata.entry("namespace").or_insert("default".into());
        }
        let (words, values): (Vec<_>, Vec<_>) =
            self.rules.dependencies(&template)?.into_iter().map(describe).unzip();
        Ok((if words.is_empty() { "none".into() } else { words.join(", ") }, values.into()))
    }

    fn failover(&self) -> Said {
        let facts = self.rules.interpreter.facts();
        if !facts.is_workload(self.is_declared_supporting) && !facts.is_storage {
            return Ok((
                "it is a supporting object, and goes with its workloads".into(),
                "supporting".into(),
            ));
        }
        Ok(match self.rules.hazard(&self.template) {
            Some(hazard) => {
                (format!("it stays on its cluster: {}", hazard.explanation()), "stays".into())
            }
            None => ("it may move".into(), "movable".into()),
        })
    }

    fn retention(&self) -> Said {
        let retained = self.rules.retain(self.template.clone(), self.live)?;
        let (words, value) = changed(&self.template, &retained);
        Ok((format!("the member's values change {words}"), value))
    }

    fn status(&self) -> Said {
        let status = self.rules.reflect_status(self.live)?;
        if self.rules.has(Function::ReflectStatus) {
            return Ok((status.to_string(), status));
        }
        Ok(("it is reported as it is".into(), Value::Null))
    }

    /// A script is tried on two clusters that both report the object's status.
    fn aggregation(&self) -> Said {
        if !self.rules.has(Function::AggregateStatus) {
            let is_written = self.rules.interpreter.facts().aggregates_status;
            let words =
                if is_written { "Towline sums it up" } else { "the template gets no status" };
            return Ok((words.into(), Value::Null));
        }
        let is_healthy = self.rules.health(self.live)? == Health::Healthy;
        let status = self.rules.reflect_status(self.live)?;
        let health = if is_healthy { "Healthy" } else { "Unhealthy" };
        let items = ["member1", "member2"].map(|name| {
            json!({"clusterName": name, "applied": true, "health": health, "status": status})
        });
        let summed = self.rules.aggregate_status(&self.template, &json!(items)).transpose()?;
        let summed = summed.unwrap_or_default();
        Ok((format!("two such clusters give {summed}"), summed))
    }
}

fn changed(before: &Value, after: &Value) -> (String, Value) {
    let all = changes(before, after);
    let describe = |change: &towline_diff::Change| match &change.to {
        Some(to) => format!("{} to {to}", change.path),
        None => format!("{} to nothing", change.path),
    };
    let words: Vec<_> = all.iter().map(describe).collect();
    (if words.is_empty() { "nothing".into() } else { words.join(", ") }, json!(all))
}
