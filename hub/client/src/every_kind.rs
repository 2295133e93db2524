//! Lists the objects of every kind that `"*"` stands for.

use futures::StreamExt;
use kube::api::{ListParams, PartialObjectMeta};
use serde_json::json;
use towline_api::object::split_api_version;
use towline_api::view::DEFINITIONS;
use towline_explain::snapshot::Snapshot;
use towline_kube::api::{ApiError, found};
use towline_kube::discovery::Discovered;
use towline_kube::raw::Raw;
use towline_plan::model::{Definition, Template, facts};

use crate::kinds::{Kinds, api_of, key_of, to_template};
use crate::objects::list_pages;
use crate::view::{View, is_refusal};

const CONCURRENCY: usize = 8;

pub(crate) struct EveryKind<'a> {
    pub(crate) view: &'a View,
    pub(crate) kinds: &'a Kinds,
    /// Empty for all namespaces, and for the objects that have none.
    pub(crate) namespace: &'a str,
    /// A label selector, which may be empty.
    pub(crate) labels: &'a str,
    /// Whether the objects' content can be done without.
    pub(crate) only_metadata: bool,
}

impl EveryKind<'_> {
    /// A kind that cannot be listed is noted in the snapshot, and holds up no other.
    pub(crate) async fn add_to(&self, snapshot: &mut Snapshot) -> Result<(), ApiError> {
        let kinds = self.kinds.for_wildcard(self.namespace);
        let lists: Vec<_> = kinds.iter().map(|versions| self.list_kind(versions)).collect();
        let answers: Vec<_> = futures::stream::iter(lists).buffered(CONCURRENCY).collect().await;
        for (versions, answer) in kinds.iter().zip(answers) {
            let resource = versions.iter().take(1).map(|served| served.resource.clone());
            match answer {
                Ok(templates) => {
                    for template in templates {
                        snapshot.index.set_template(template.into());
                    }
                }
                Err(error @ ApiError::Unreachable(_)) => return Err(error),
                Err(error) if error.code() == Some(403) => snapshot.unseen.extend(resource),
                Err(_) => snapshot.failed.extend(resource),
            }
        }
        Ok(())
    }

    /// Lists a kind in the version that the hub watches. If its CRD cannot be read to find that
    /// out, the first version that needs no conversion will do.
    async fn list_kind(&self, versions: &[&Discovered]) -> Result<Vec<Template>, ApiError> {
        let mut versions = versions.to_vec();
        if let [first, _, ..] = versions[..]
            && let Some(definition) = self.definition(first).await
        {
            let chosen = definition.wildcard_version();
            versions.retain(|served| Some(split_api_version(&served.group_version).1) == chosen);
        }
        let mut answer = Ok(None);
        for served in &versions {
            // The kind's CRD may have been deleted since it was discovered.
            answer = found(self.list(served).await);
            if !matches!(&answer, Err(error) if error.code().is_some_and(|code| code >= 500)) {
                break;
            }
        }
        if is_refusal(&answer)
            && let Some(served) = versions.first()
            && self.view.has_none_of(served).await
        {
            return Ok(Vec::new());
        }
        answer.map(Option::unwrap_or_default)
    }

    async fn definition(&self, served: &Discovered) -> Option<Definition> {
        let key = key_of(served, "", "");
        if !facts(&key).is_custom {
            return None;
        }
        let crds = self.kinds.get("apiextensions.k8s.io/v1", "CustomResourceDefinition")?;
        let name = format!("{}.{}", served.resource, key.group);
        let api = api_of(&self.view.client, crds, "");
        let crd = self.view.get_raw(&api, DEFINITIONS, &name).await.ok()??;
        Some(Definition { spec: crd.field("spec").ok()?, ..Definition::default() })
    }

    async fn list(&self, served: &Discovered) -> Result<Vec<Template>, ApiError> {
        let params = ListParams::default().labels(self.labels);
        // Only its content tells whether a default account was edited.
        if !self.only_metadata || key_of(served, "", "default").is_default_account() {
            let listed =
                list_pages(&api_of(&self.view.client, served, self.namespace), params).await?;
            return Ok(listed.iter().map(|object| to_template(served, object)).collect());
        }
        let api = api_of::<PartialObjectMeta<Raw>>(&self.view.client, served, self.namespace);
        let template = |object: PartialObjectMeta<Raw>| {
            let object = json!({"metadata": object.metadata});
            Template::listed(&served.group_version, &served.kind, Ok(object))
        };
        Ok(list_pages(&api, params).await?.into_iter().map(template).collect())
    }
}
