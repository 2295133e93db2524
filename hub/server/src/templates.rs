//! The requests that the hub makes about users' templates.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{GroupVersionKind, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use towline_api::keys;
use towline_plan::placement::Marks;
use towline_plan::situation::Situation;
use towline_plan::template::{Template, claim_annotations};
use towline_runtime::api::{ApiError, Served, call, found};
use towline_runtime::mirror::{Name, Update, Version};
use towline_runtime::raw::Raw;

use crate::store::FIELD_MANAGER;
use crate::{Hub, kinds, triggers};

fn params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn served(hub: &Hub, template: &Template) -> Result<(GroupVersionKind, Served), ApiError> {
    let kind = kinds::kind_of(template.manifest.api_version(), &template.key().kind);
    let served = hub.state.lock().kinds.get(&kind).and_then(|watched| watched.served.clone());
    served
        .map(|served| (kind, served))
        .ok_or_else(|| ApiError::Unreachable("the kind is no longer watched".into()))
}

/// Whether a template is being deleted along with its CRD.
///
/// This asks the API server, because two watches keep no order between them. A CRD outlives its
/// instances, so if the template is still there afterwards, the CRD that was read is its own.
pub(crate) async fn is_swept_away(hub: &Hub, situation: &Situation) -> Result<bool, ApiError> {
    let key = &situation.key;
    let deleted =
        situation.versions.iter().find(|template| template.deleting && template.has_finalizer());
    let Some(template) = deleted.filter(|_| key.group.contains('.')) else { return Ok(false) };
    let (_, served) = served(hub, template)?;
    let crds = Api::<CustomResourceDefinition>::all(hub.client.clone());
    let crd =
        found(call(crds.get_metadata(&format!("{}.{}", served.resource.plural, key.group))).await)?;
    if let Some(crd) = crd.filter(|crd| crd.metadata.deletion_timestamp.is_some()) {
        return Ok(crd.annotations().get(keys::CASCADE).is_none_or(|cascade| cascade != "true"));
    }
    Ok(read(hub, template).await?.is_none_or(|live| live.uid != template.uid))
}

/// The template as the API server has it now, in the same API version.
pub(crate) async fn read(hub: &Hub, template: &Template) -> Result<Option<Template>, ApiError> {
    let (key, (kind, served)) = (template.key(), served(hub, template)?);
    let live = found(call(served.api_of::<Raw>(&hub.client, &key.namespace).get(&key.name)).await)?;
    Ok(live.and_then(|live| kinds::template(&kind, &live)))
}

pub(crate) async fn mark(hub: &Hub, marks: &Marks) -> Result<(), ApiError> {
    let template = &marks.template;
    let mut finalizers = template.finalizers.clone();
    if !marks.finalizer {
        finalizers.retain(|finalizer| finalizer != keys::FINALIZER);
    } else if !template.has_finalizer() {
        finalizers.push(keys::FINALIZER.into());
    }
    let claim = claim_annotations(marks.claim.as_ref());
    let mut annotations: serde_json::Map<_, _> =
        keys::CLAIM.iter().map(|key| ((*key).into(), json!(claim.get(*key)))).collect();
    if let Some(allocated) = &marks.allocated {
        let listed: Vec<_> = allocated.iter().map(String::as_str).collect();
        annotations.insert(keys::ALLOCATED.into(), listed.join(" ").into());
    }
    let patch: Value = json!({"metadata": {
        "resourceVersion": template.resource_version,
        "finalizers": finalizers,
        "annotations": annotations,
    }});

    let (key, (kind, served)) = (template.key(), served(hub, template)?);
    if marks.finalizer {
        hub.replica.fence()?;
        hub.ledger.note(&kind).await?;
    }
    hub.replica.fence()?;
    let answer = call(served.api_of::<Raw>(&hub.client, &key.namespace).patch(
        &key.name,
        &params(),
        &Patch::Merge(patch),
    ))
    .await;
    let vanished = Update::Vanished(Version::new(
        Name::new(&key.namespace, &key.name),
        Some(&template.resource_version),
    ));
    let (update, outcome) = match answer {
        // Dropping the last finalizer deletes the object, but the answer shows it as it was.
        Ok(_) if template.deleting && finalizers.is_empty() && !key.is_namespace() => {
            (vanished, Ok(()))
        }
        Ok(object) => (Update::written(object, |object| kinds::template(&kind, &object)), Ok(())),
        Err(error) if error.is_not_found() => (vanished, Err(error)),
        Err(error) => return Err(error),
    };
    triggers::record_template(hub, &kind, update);
    outcome
}

pub(crate) async fn write_status(
    hub: &Hub,
    template: &Template,
    status: Value,
) -> Result<(), ApiError> {
    let (key, (kind, served)) = (template.key(), served(hub, template)?);
    // The status was judged for this very version, which may have been edited since.
    let patch = Patch::Merge(
        json!({"metadata": {"resourceVersion": template.resource_version}, "status": status}),
    );
    hub.replica.fence()?;
    let answer = call(served.api_of::<Raw>(&hub.client, &key.namespace).patch_status(
        &key.name,
        &params(),
        &patch,
    ))
    .await?;
    triggers::record_template(
        hub,
        &kind,
        Update::written(answer, |object| kinds::template(&kind, &object)),
    );
    Ok(())
}
