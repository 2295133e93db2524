//! The requests that controllers make about users' templates.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use towline_api::keys;
use towline_kube::api::{ApiError, Served, call, found};
use towline_kube::cache::{Name, Update, Version};
use towline_kube::raw::Raw;
use towline_plan::index::TemplateKind;
use towline_plan::model::{MetadataUpdate, Template, claim_annotations};

use crate::field_manager::patch_params;
use crate::ha::Replica;
use crate::random::random;
use crate::storage::finalized_kinds::FinalizedKinds;
use crate::watch::{SharedIndex, TemplateCache};

pub(crate) struct TemplateClient {
    pub(crate) client: Client,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) replica: Arc<Replica>,
    pub(crate) finalized_kinds: Arc<FinalizedKinds>,
}

/// Where one template is read and written, and where the answers go.
struct Endpoint {
    api: Api<Raw>,
    served: Served,
    cache: Arc<TemplateCache>,
}

impl TemplateClient {
    fn endpoint(&self, template: &Template) -> Result<Endpoint, ApiError> {
        let unwatched = || ApiError::Unreachable("the kind is no longer watched".into());
        let cache = self.index.template_cache(&TemplateKind::of(template)).ok_or_else(unwatched)?;
        let served = cache.served.lock().clone().ok_or_else(unwatched)?;
        Ok(Endpoint { api: served.api_of(&self.client, &template.key().namespace), served, cache })
    }

    /// The template as the API server has it now, in the same API version.
    pub(super) async fn read(&self, template: &Template) -> Result<Option<Template>, ApiError> {
        let Endpoint { api, cache, .. } = self.endpoint(template)?;
        let live = found(call(api.get(&template.key().name)).await)?;
        Ok(live.and_then(|live| cache.decode(live)))
    }

    /// Whether a custom resource is being deleted only because its CRD is.
    ///
    /// This asks the API server, because two watches keep no order between them. A CRD outlives its
    /// instances, so if the template is still there afterwards, the CRD that was read is its own.
    pub(super) async fn is_deleted_with_its_crd(
        &self,
        template: &Template,
    ) -> Result<bool, ApiError> {
        let resource = self.endpoint(template)?.served.resource;
        let crds = Api::<CustomResourceDefinition>::all(self.client.clone());
        let crd_name = format!("{}.{}", resource.plural, resource.group);
        if let Some(crd) = found(call(crds.get_metadata(&crd_name)).await)?
            && crd.metadata.deletion_timestamp.is_some()
        {
            let cascade = crd.annotations().get(keys::CASCADE);
            return Ok(cascade.is_none_or(|cascade| cascade != "true"));
        }
        Ok(self.read(template).await?.is_none_or(|live| live.uid != template.uid))
    }

    /// Writes the finalizer, or its removal, the claim, and a Secret's seal key.
    pub(super) async fn update_metadata(&self, wanted: &MetadataUpdate) -> Result<(), ApiError> {
        let template = &wanted.template;
        let key = template.key();
        let mut finalizers = template.finalizers.clone();
        if !wanted.finalizer {
            finalizers.retain(|finalizer| finalizer != keys::FINALIZER);
        } else if !template.has_finalizer() {
            finalizers.push(keys::FINALIZER.into());
        }
        let mut annotations = annotations(wanted);
        if wanted.adds_seal_key() {
            let bytes = random::<32>().map_err(|error| ApiError::Unreachable(error.to_string()))?;
            annotations.insert(keys::SEAL_KEY.into(), hex::encode(bytes).into());
        }
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": template.resource_version,
            "finalizers": finalizers,
            "annotations": annotations,
        }}));

        let Endpoint { api, cache, .. } = self.endpoint(template)?;
        if wanted.finalizer {
            self.replica.fence()?;
            self.finalized_kinds.add(&TemplateKind::of(template)).await?;
        }
        self.replica.fence()?;
        let answer = call(api.patch(&key.name, &patch_params(), &patch)).await;
        let name = Name::new(&key.namespace, &key.name);
        let vanished = Update::Vanished(Version::new(name, Some(&template.resource_version)));
        let (update, outcome) = match answer {
            // Dropping the last finalizer deletes the object, but the answer shows it as it was.
            Ok(_) if template.deleting && finalizers.is_empty() && !key.is_namespace() => {
                (vanished, Ok(()))
            }
            Ok(object) => (Update::written(object, |object| cache.decode(object)), Ok(())),
            Err(error) if error.is_not_found() => (vanished, Err(error)),
            Err(error) => return Err(error),
        };
        self.index.record_template(&cache, update);
        outcome
    }

    pub(super) async fn write_status(
        &self,
        template: &Template,
        status: Value,
    ) -> Result<(), ApiError> {
        let Endpoint { api, cache, .. } = self.endpoint(template)?;
        // The status was computed for this very version, which may have been edited since.
        let guard = json!({"resourceVersion": template.resource_version});
        let patch = Patch::Merge(json!({"metadata": guard, "status": status}));
        self.replica.fence()?;
        let answer = call(api.patch_status(&template.key().name, &patch_params(), &patch)).await?;
        self.index.record_template(&cache, Update::written(answer, |object| cache.decode(object)));
        Ok(())
    }
}

/// As a merge patch, in which null removes an annotation.
fn annotations(wanted: &MetadataUpdate) -> serde_json::Map<String, Value> {
    let claim = claim_annotations(wanted.claim.as_ref());
    let mut annotations: serde_json::Map<_, _> =
        keys::CLAIM.iter().map(|key| ((*key).into(), json!(claim.get(*key)))).collect();
    if let Some(allocated) = &wanted.allocated {
        let listed: Vec<_> = allocated.iter().map(String::as_str).collect();
        annotations.insert(keys::ALLOCATED.into(), listed.join(" ").into());
    }
    annotations
}
