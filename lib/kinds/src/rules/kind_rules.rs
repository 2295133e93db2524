//! Who answers each question about a kind: a user's script, or else its interpreter, or else its CRD.

use serde_json::{Value, json};

use super::answers::{self, Needed, Replicas, Which};
use super::script::{Function, RuleError, Script};
use crate::facts::Hazard;
use crate::generation::is_outdated;
use crate::health::{Health, NOT_SEEN, wait_for};
use crate::interpreter::{Interpreter, Share};
use crate::json::{int32, replace};
use crate::kinds::interpreter;

/// The names under which custom resources keep a count of pods, and how far into a spec they are sought.
const COUNT_FIELDS: [&str; 2] = ["replicas", "replicaCount"];
const COUNT_DEPTH: usize = 3;
const CLAIM_FIELDS: [&str; 3] =
    ["persistentVolumeClaim", "volumeClaimTemplate", "volumeClaimTemplates"];

/// All that is known of one kind in one API version. A script's error is never passed over.
pub struct KindRules<'a> {
    pub interpreter: &'static dyn Interpreter,
    pub scripts: Vec<Script<'a>>,
    /// The JSON pointer to the count that its CRD's scale subresource sets.
    pub scale_path: Option<&'a str>,
    /// A user has said that it may change cluster.
    pub is_movable: bool,
}

/// Where an answer comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// The ResourceInterpreterCustomizations of these names.
    Rules(Vec<String>),
    BuiltIn,
    Shipped,
    ScaleSubresource,
    Convention,
}

impl KindRules<'_> {
    /// The rules of a kind that nobody has customised.
    pub fn of(group: &str, kind: &str) -> Self {
        let interpreter = interpreter(group, kind);
        Self { interpreter, scripts: Vec::new(), scale_path: None, is_movable: false }
    }

    fn scripts(&self, function: Function) -> impl Iterator<Item = &Script<'_>> {
        self.scripts.iter().filter(move |script| script.function == function.name())
    }

    pub fn script(&self, function: Function) -> Option<&Script<'_>> {
        self.scripts(function).next()
    }

    pub fn has(&self, function: Function) -> bool {
        self.script(function).is_some()
    }

    pub fn source(&self, function: Function, object: &Value) -> Source {
        let rules: Vec<_> = self.scripts(function).map(|script| script.rule.into()).collect();
        let is_about_replicas = matches!(function, Function::GetReplicas | Function::ReviseReplica);
        if !rules.is_empty() {
            Source::Rules(rules)
        } else if is_about_replicas && self.scale_path_in(object).is_some() {
            Source::ScaleSubresource
        } else {
            self.interpreters_source()
        }
    }

    pub fn interpreters_source(&self) -> Source {
        let facts = self.interpreter.facts();
        match (facts.is_custom, facts.has_shipped_rule) {
            (false, _) => Source::BuiltIn,
            (true, true) => Source::Shipped,
            (true, false) => Source::Convention,
        }
    }

    // On a member

    pub fn health(&self, live: &Value) -> Result<Health, RuleError> {
        let is_being_deleted = !live["metadata"]["deletionTimestamp"].is_null();
        match self.script(Function::InterpretHealth) {
            Some(script) if !is_being_deleted || self.interpreter.has_ended(live) => {
                let health = answers::health(&script.call(&[live])?, script.rule);
                // Ready is about the present generation, unless the script has its own view of that.
                let is_current = !is_outdated(&live["status"], live)
                    || script.source.contains("observedGeneration");
                Ok(health
                    .map_err(|what| script.returned(what))?
                    .and(wait_for(is_current, NOT_SEEN)))
            }
            _ => Ok(self.interpreter.health(live)),
        }
    }

    /// The status to report. Null if there is none.
    pub fn reflect_status(&self, live: &Value) -> Result<Value, RuleError> {
        let status = self.interpreter.reportable(&live["status"]);
        let mut own = status.as_object().cloned().unwrap_or_default();
        let is_custom = self.interpreter.facts().is_custom;
        // A script's fields must not pass for the word of a controller that has not written.
        let awaits_controller = is_custom && own.is_empty() && !self.has(Function::InterpretHealth);
        let script = self.script(Function::ReflectStatus).filter(|_| !awaits_controller);
        let Some(script) = script else { return Ok(status.into_owned()) };
        let reflected =
            answers::status(script.call(&[live])?).map_err(|what| script.returned(what))?;
        // Whether a copy of one of Kubernetes' kinds may go depends on its own fields, such as a running Job.
        if is_custom {
            own.clear();
        }
        own.extend(reflected);
        Ok(own.into())
    }

    /// The manifest, with those of the member's values that it must not overwrite.
    pub fn retain(&self, mut manifest: Value, live: &Value) -> Result<Value, RuleError> {
        self.interpreter.keep_member_values(&mut manifest, live);
        let Some(script) = self.script(Function::Retain) else { return Ok(manifest) };
        let retained = answers::object(script.call(&[&manifest, live])?, &manifest);
        Ok(with_metadata_of(&manifest, retained.map_err(|what| script.returned(what))?))
    }

    // On the hub

    pub fn replicas(&self, object: &Value) -> Result<Replicas, RuleError> {
        if let Some(script) = self.script(Function::GetReplicas) {
            return answers::replicas(&script.call(&[object])?)
                .map_err(|what| script.returned(what));
        }
        let by_scale = || int32(object.pointer(self.scale_path?)?);
        let count = self.interpreter.replicas(object).or_else(by_scale);
        Ok(Replicas { count, requests: self.interpreter.requests(object) })
    }

    /// The path of the CRD's scale subresource, if the object's count is found there and nowhere else.
    fn scale_path_in(&self, object: &Value) -> Option<&str> {
        let path = self.scale_path.filter(|_| self.interpreter.replicas(object).is_none())?;
        int32(object.pointer(path)?).map(|_| path)
    }

    /// Whether its interpreter or its CRD can read and set its count, with no script.
    fn has_known_count(&self, object: &Value) -> bool {
        self.interpreter.replicas(object).is_some() || self.scale_path_in(object).is_some()
    }

    /// Why an object that has replicas cannot be divided. `None` if it can, or has none.
    pub fn why_indivisible(&self, object: &Value) -> Option<String> {
        let counter = self.script(Function::GetReplicas);
        // No script makes it safe to lower a count that takes volume claims with it.
        let may_cost_claims = self.interpreter.scaling_down_deletes_claims(object);
        if counter.is_some() && self.has(Function::ReviseReplica) && !may_cost_claims {
            return None;
        }
        if let Some(why) = self.interpreter.why_indivisible(object) {
            return Some(why.into());
        }
        if self.has_known_count(object) {
            return None;
        }
        if let Some(script) = counter {
            return Some(format!(
                "the rule {} counts its replicas, and none sets them",
                script.rule
            ));
        }
        if let Some(path) = self.scale_path {
            return Some(format!("it does not state its count, at {path}"));
        }
        let is_workload = self.interpreter.facts().is_workload(false);
        let path = count_field(&object["spec"], COUNT_DEPTH).filter(|_| is_workload)?;
        Some(format!(
            "it has a count at /spec{path}, but no rule says how to read and set its replicas"
        ))
    }

    /// Gives a template its share. `replicas` is the count that it has.
    pub fn set_share(
        &self,
        object: &mut Value,
        replicas: Option<i32>,
        share: Share,
    ) -> Result<(), RuleError> {
        let Some(count) = share.replicas else {
            self.interpreter.set_share(object, share);
            return Ok(());
        };
        if let Some(script) = self.script(Function::ReviseReplica) {
            let revised = answers::object(script.call(&[object, &count.into()])?, object);
            let revised = revised.map_err(|what| script.returned(what))?;
            let is_to_change = replicas.is_some_and(|replicas| replicas != count);
            if is_to_change && self.replicas(&revised)?.count == replicas {
                return Err(script.returned("the object with its count of replicas unchanged"));
            }
            *object = with_metadata_of(object, revised);
            self.interpreter.set_share(object, Share { replicas: None, ..share });
        } else if !self.has_known_count(object) {
            return Err(RuleError::new("it is divided, and no rule says how to set its replicas"));
        } else if let Some(path) = self.scale_path_in(object) {
            replace(object, path, Some(count));
        } else {
            self.interpreter.set_share(object, share);
        }
        Ok(())
    }

    /// The scripts of several rules add up.
    pub fn dependencies(&self, object: &Value) -> Result<Vec<Needed>, RuleError> {
        if !self.has(Function::GetDependencies) {
            let named = self.interpreter.dependencies(object).into_iter().map(|found| Needed {
                api_version: "v1".into(),
                kind: found.kind.into(),
                which: Which::Name(found.name),
            });
            return Ok(named.collect());
        }
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        let mut all = Vec::new();
        for script in self.scripts(Function::GetDependencies) {
            let found = answers::dependencies(&script.call(&[object])?, namespace);
            all.extend(found.map_err(|what| script.returned(what))?);
        }
        Ok(all)
    }

    /// The template's whole status, if a script sums it up. `items` are the binding's entries.
    pub fn aggregate_status(
        &self,
        template: &Value,
        items: &Value,
    ) -> Option<Result<Value, RuleError>> {
        let script = self.script(Function::AggregateStatus)?;
        let run = |template: &Value| {
            let summed = answers::object(script.call(&[template, items])?, template);
            match summed.map_err(|what| script.returned(what))?["status"].take() {
                Value::Null => Ok(json!({})),
                status => answers::status(vec![status])
                    .map(Value::Object)
                    .map_err(|what| script.returned(what)),
            }
        };
        let settled = |status: Value| {
            let mut written = template.clone();
            written["status"] = status.clone();
            // The hub would write such a status for ever. A second's change of the time is allowed for.
            if written != *template && run(&written)? != status && run(&written)? != run(template)?
            {
                return Err(script.returned("another status each time that it is given its own"));
            }
            Ok(status)
        };
        Some(run(template).and_then(settled))
    }

    /// What moving it would risk. No user's word on a kind covers the claims that one object names.
    pub fn hazard(&self, object: &Value) -> Option<Hazard> {
        let hazard = self.interpreter.hazard(object)?;
        if !self.is_movable {
            return Some(hazard);
        }
        let uses_claim = hazard == Hazard::UsesVolumeClaim || mentions_claim(&object["spec"]);
        uses_claim.then_some(Hazard::UsesVolumeClaim)
    }
}

fn mentions_claim(value: &Value) -> bool {
    let is_set = |value: &Value| value.is_object() || value.get(0).is_some();
    match value {
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            CLAIM_FIELDS.contains(&name.as_str()) && is_set(value) || mentions_claim(value)
        }),
        Value::Array(items) => items.iter().any(mentions_claim),
        _ => false,
    }
}

/// A script may change an object's labels and annotations, but no other metadata, and not its status.
fn with_metadata_of(given: &Value, mut changed: Value) -> Value {
    let mut metadata = given["metadata"].as_object().cloned().unwrap_or_default();
    for field in ["labels", "annotations"] {
        match changed["metadata"].get(field) {
            Some(value) => metadata.insert(field.into(), value.clone()),
            None => metadata.remove(field),
        };
    }
    changed["metadata"] = metadata.into();
    crate::json::remove(&mut changed, "", &["status"]);
    changed
}

/// The JSON pointer to a number that looks like a count of replicas.
fn count_field(value: &Value, depth: usize) -> Option<String> {
    if let Some(name) = COUNT_FIELDS.iter().find(|name| value[name].is_number()) {
        return Some(format!("/{name}"));
    }
    let deeper = depth.checked_sub(1)?;
    let within = |step: String, child| Some(format!("/{step}{}", count_field(child, deeper)?));
    match value {
        Value::Object(fields) => {
            fields.iter().find_map(|(name, child)| within(name.clone(), child))
        }
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, child)| within(index.to_string(), child))
        }
        _ => None,
    }
}
