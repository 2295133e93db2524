//! OverridePolicy and ClusterOverridePolicy.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::attributes::is_default;
use crate::fields::object::Object;
use crate::fields::selectors::{Affinity, ResourceSelector};
use crate::kinds::policy::PolicyStatus;

pub type OverridePolicy = Object<OverrideSpec, PolicyStatus>;

const POINTER: &str = r"^(/([^/~]|~[01])*)*$";

/// Changes that are made to the copies on some clusters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "size(self.?overrideRules.orValue([])) == 0 || !has(self.targetCluster) && (!has(self.overriders) \
        || !(has(self.overriders.plaintext) || has(self.overriders.imageOverrider) || has(self.overriders.commandOverrider) \
        || has(self.overriders.argsOverrider) || has(self.overriders.labelsOverrider) \
        || has(self.overriders.annotationsOverrider) || has(self.overriders.fieldOverrider)))",
    "message": "overrideRules cannot be set with the older targetCluster and overriders"
}]))]
pub struct OverrideSpec {
    /// The templates to change. Absent means every template in the policy's scope.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// The rules, which run in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub override_rules: Vec<OverrideRule>,
    /// With overriders, the older way of writing one rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_cluster: Option<Affinity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overriders: Option<Overriders>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub towline: OverrideExtras,
    /// This is a placeholder for a stored policy that could not be read. Nothing that the policy might
    /// change may be sent.
    #[serde(skip)]
    pub unreadable: bool,
    /// Set if a namespace's view has left out some selectors: the id of the whole policy.
    #[serde(skip)]
    pub whole_id: Option<String>,
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OverrideExtras {
    /// Fills `${cluster.name}`, `${cluster.region}`, `${cluster.labels.KEY}` and
    /// `${cluster.annotations.KEY}` in the overriders' string values. `${cluster.region:-eu}` has a
    /// default, and `$${cluster.name}` is not filled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub substitute: bool,
}

impl OverrideSpec {
    pub fn rules(&self) -> impl Iterator<Item = (Option<&Affinity>, &Overriders)> {
        let older =
            self.overriders.iter().map(|overriders| (self.target_cluster.as_ref(), overriders));
        let rules = self.override_rules.iter();
        rules.map(|rule| (rule.target_cluster.as_ref(), &rule.overriders)).chain(older)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideRule {
    /// Absent means every cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_cluster: Option<Affinity>,
    pub overriders: Overriders,
}

/// The changes to make. They run in the order image, command, args, labels, annotations, field,
/// plaintext.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overriders {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_overrider: Vec<ImageOverrider>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command_overrider: Vec<WordsOverrider>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args_overrider: Vec<WordsOverrider>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels_overrider: Vec<MapOverrider>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotations_overrider: Vec<MapOverrider>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub field_overrider: Vec<FieldOverrider>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plaintext: Vec<Plaintext>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    Add,
    Remove,
    Replace,
}

/// Changes one part of an image's name. Add appends to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImageOverrider {
    pub component: ImageComponent,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Which image to change. Absent means that of every container, but no init container, of a
    /// built-in workload other than a CronJob.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicate: Option<ImagePredicate>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ImageComponent {
    Registry,
    Repository,
    Tag,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImagePredicate {
    /// A JSON pointer to the image.
    #[schemars(regex(pattern = POINTER))]
    pub path: String,
}

/// Appends words to a container's command or arguments, or removes every equal word.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WordsOverrider {
    pub container_name: String,
    pub operator: WordsOperator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WordsOperator {
    Add,
    Remove,
}

/// Changes labels or annotations. Add sets keys, replace changes only keys that exist, and remove
/// deletes keys whatever their value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MapOverrider {
    pub operator: Operator,
    pub value: BTreeMap<String, String>,
}

/// Patches a JSON or YAML document that is held in a string. YAML loses its comments and layout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldOverrider {
    #[schemars(regex(pattern = POINTER))]
    pub field_path: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub json: Vec<SubPatch>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub yaml: Vec<SubPatch>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubPatch {
    #[schemars(regex(pattern = POINTER))]
    pub sub_path: String,
    pub operator: Operator,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<AnyJson>,
}

/// One step of an RFC 6902 patch. A negative index counts from a list's end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plaintext {
    pub path: String,
    pub operator: Operator,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<AnyJson>,
}

/// Any JSON value. It is parsed only when it is used, so that a value nested too deeply fails its own
/// rule and not the whole policy.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AnyJson(Box<RawValue>);

impl AnyJson {
    pub fn to_value(&self) -> Option<Value> {
        serde_json::from_str(self.0.get()).ok()
    }
}

impl PartialEq for AnyJson {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

impl JsonSchema for AnyJson {
    fn schema_name() -> Cow<'static, str> {
        "AnyJson".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}
