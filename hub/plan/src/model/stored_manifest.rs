//! A template or an override policy as it once was, which a release or a rollout can go back to, or the
//! manifest of a Work that is too large to repeat for each cluster.
//!
//! Each is stored once, in a Secret of the hub's own namespace. `Content` or the Work refers to it by its id.

use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_api::manifest::Manifest;
use towline_api::object::{NamespacedName, ObjectMeta};
use towline_api::overrides::{OverridePolicy, OverrideSpec};
use towline_kinds::{KindRules, RuleError, Share};

use super::definition::Declared;
use super::fleet::Labels;
use super::kind::{dependencies_in, interpreter};
use super::names::long_hash;
use super::template::{Template, hashes};

/// An API server takes no object of more than 3 MiB, and a template is stored in up to two forms.
const MAX_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct StoredManifest {
    /// Anyone who can read a binding or a release sees this. For a Secret it says nothing of the content.
    pub id: String,
    /// A hash of the content, by which equal content is found again.
    pub digest: String,
    pub original: Original,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Original {
    Template(StoredTemplate),
    Override(Arc<OverridePolicy>),
    /// As it is sent to a cluster.
    Copy(Manifest),
}

/// The fields are `Template`'s.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredTemplate {
    pub manifest: Manifest,
    pub(crate) earlier_form: Option<Manifest>,
    pub(crate) has_doubtful_address: bool,
    pub(crate) labels: Labels,
    pub(crate) declared: Declared,
    pub(crate) replicas: Option<i32>,
}

/// Format 1: this as JSON, compressed with zstd.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Encoded {
    Template { digest: String, template: StoredTemplate },
    Override { digest: String, name: NamespacedName, spec: Box<OverrideSpec> },
    Copy(Box<RawValue>),
}

impl StoredManifest {
    /// Followed by the id, it is the Secret's name.
    pub const NAME_PREFIX: &str = "towline-manifest-";
    pub const SECRET_TYPE: &str = "towline.dev/manifest";
    pub const FORMAT: &str = "1";
    /// The Secret's one key.
    pub const KEY: &str = "manifest.json.zst";

    pub fn of_copy(manifest: Manifest) -> Self {
        let id = manifest.id().to_owned();
        Self { digest: id.clone(), id, original: Original::Copy(manifest) }
    }

    pub fn encode(&self) -> std::io::Result<Vec<u8>> {
        let digest = self.digest.clone();
        let encoded = match &self.original {
            Original::Template(template) => {
                Encoded::Template { digest, template: template.clone() }
            }
            Original::Override(policy) => Encoded::Override {
                digest,
                name: policy.reference(),
                spec: policy.spec.clone().into(),
            },
            Original::Copy(manifest) => {
                Encoded::Copy(RawValue::from_string(manifest.json().into())?)
            }
        };
        zstd::encode_all(&serde_json::to_vec(&encoded)?[..], 0)
    }

    /// The error quotes none of the content.
    pub fn decode(id: &str, bytes: &[u8]) -> Result<Self, String> {
        let mut json = Vec::new();
        zstd::Decoder::new(bytes)
            .and_then(|decoder| decoder.take(MAX_BYTES).read_to_end(&mut json))
            .map_err(|error| format!("it is damaged: {error}"))?;
        let encoded = serde_json::from_slice(&json)
            .map_err(|error| format!("it is damaged at byte {}", error.column()))?;
        let (digest, original) = match encoded {
            Encoded::Template { digest, template } => (digest, Original::Template(template)),
            Encoded::Override { digest, name, spec } => {
                (digest, Original::of_override(name, *spec))
            }
            Encoded::Copy(json) => {
                let manifest = Manifest::from_json(json.get()).ok().filter(|one| one.id() == id);
                (
                    id.into(),
                    Original::Copy(manifest.ok_or("it is not the manifest that its name says")?),
                )
            }
        };
        Ok(Self { id: id.into(), digest, original })
    }
}

/// The id under which an override policy is stored.
pub fn override_id(policy: &OverridePolicy) -> String {
    policy.spec.whole_id.clone().unwrap_or_else(|| {
        let spec = serde_json::to_string(&policy.spec).unwrap_or_default();
        long_hash(&[policy.namespace(), policy.name(), &spec])
    })
}

impl Original {
    pub(crate) fn of_override(name: NamespacedName, spec: OverrideSpec) -> Self {
        let namespace = (!name.namespace.is_empty()).then_some(name.namespace);
        let metadata = ObjectMeta { namespace, name: Some(name.name), ..ObjectMeta::default() };
        Self::Override(Arc::new(OverridePolicy { metadata, spec, status: Default::default() }))
    }
}

impl StoredTemplate {
    /// Names the same object, and has nothing of its content.
    pub fn without_content(&self) -> Self {
        Self {
            manifest: self.manifest.without_content(),
            earlier_form: None,
            has_doubtful_address: false,
            labels: Labels::new(),
            declared: Declared::default(),
            replicas: None,
        }
    }

    pub(crate) fn of(template: &Template) -> Self {
        Self {
            manifest: template.manifest.clone(),
            earlier_form: template.earlier_form.clone(),
            has_doubtful_address: template.has_doubtful_address,
            labels: template.labels.clone(),
            declared: template.declared,
            replicas: template.replicas,
        }
    }

    /// With `None` it keeps the count that it was stored with.
    pub(crate) fn with_count(
        mut self,
        rules: &KindRules,
        replicas: Option<i32>,
    ) -> Result<Self, RuleError> {
        if replicas.is_none() || replicas == self.replicas {
            return Ok(self);
        }
        let share = Share { replicas, completions: None };
        for manifest in [&mut self.manifest].into_iter().chain(&mut self.earlier_form) {
            let mut object = manifest.to_value();
            rules.set_share(&mut object, self.replicas, share)?;
            *manifest = Manifest::new(object);
        }
        Ok(Self { replicas, ..self })
    }

    /// What stands in for it once it is deleted.
    pub(crate) fn to_template(&self) -> Template {
        let template = Template::new(self.manifest.to_value()).with_content(self);
        Template { declared: self.declared, status: None, ..template }
    }
}

impl Template {
    /// The same object on the hub, with the content that it once had.
    pub(crate) fn with_content(&self, stored: &StoredTemplate) -> Self {
        let StoredTemplate {
            manifest, earlier_form, has_doubtful_address, labels, replicas, ..
        } = stored.clone();
        let (full_hash, content_hash) = hashes(earlier_form.as_ref().unwrap_or(&manifest));
        let object = manifest.to_value();
        Self {
            requests: interpreter(manifest.key()).requests(&object),
            dependencies: dependencies_in(manifest.key(), &object),
            too_deep: false,
            manifest,
            earlier_form,
            has_doubtful_address,
            full_hash,
            content_hash,
            labels,
            replicas,
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(json: &str) -> Result<StoredManifest, String> {
        StoredManifest::decode("id", &zstd::encode_all(json.as_bytes(), 0).unwrap())
    }

    #[test]
    fn format_1_is_read_and_written_as_it_was() {
        let template = concat!(
            r#"{"template":{"digest":"d","template":{"manifest":{"apiVersion":"v1","kind":"Secret","#,
            r#""metadata":{"name":"key"}},"earlierForm":null,"hasDoubtfulAddress":false,"labels":{"a":"b"},"#,
            r#""declared":{"supporting":true,"existsIsEnough":false,"isUnordered":false},"replicas":2}}}"#,
        );
        let policy = concat!(
            r#"{"override":{"digest":"d","name":{"namespace":"shop","name":"sites"},"#,
            r#""spec":{"resourceSelectors":[{"apiVersion":"v1","kind":"Secret"}]}}}"#,
        );
        for json in [template, policy] {
            let written = decoded(json).unwrap().encode().unwrap();
            assert_eq!(String::from_utf8(zstd::decode_all(&written[..]).unwrap()).unwrap(), json);
        }
    }

    #[test]
    fn a_copys_manifest_opens_only_under_its_own_id() {
        let json =
            r#"{"copy":{"apiVersion":"v1","kind":"Secret","metadata":{"name":"key"},"n":0.10}}"#;
        assert_eq!(decoded(json).unwrap_err(), "it is not the manifest that its name says");
        let id = long_hash(&[&json[8..json.len() - 1]]);
        let bytes = zstd::encode_all(json.as_bytes(), 0).unwrap();
        assert_eq!(StoredManifest::decode(&id, &bytes).unwrap().encode().unwrap(), bytes);
    }

    #[test]
    fn damage_is_an_error_that_quotes_nothing() {
        assert_eq!(decoded(r#"{"template":"hunter2"}"#).unwrap_err(), "it is damaged at byte 21");
        assert!(StoredManifest::decode("id", b"hunter2").unwrap_err().starts_with("it is damaged"));
    }
}
