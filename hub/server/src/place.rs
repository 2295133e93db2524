//! Carries out one template's plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use towline_api::binding::{BindingSpec, BindingStatus};
use towline_api::keys;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::work::WorkStatus;
use towline_plan::names::{binding_name, execution_namespace, work_name};
use towline_plan::placement::{Marks, Plan, Situation, WorkChange, plan};
use towline_plan::template::{Template, binding_annotations, claim_annotations};
use towline_runtime::api::{ApiError, Served, call, found};
use towline_runtime::mirror::{Name, Update, Version};
use towline_runtime::queue::Next;

use crate::store::FIELD_MANAGER;
use crate::{CONCURRENCY, Hub, kinds, triggers};

pub(crate) async fn place(hub: Arc<Hub>, key: ObjectKey) -> Next {
    let Some(mut situation) = hub.state.lock().situation(&key) else { return Next::Done };
    let outcome = async {
        situation.swept_away = is_swept_away(&hub, &situation).await?;
        carry_out(&hub, &situation, plan(&situation)).await
    };
    let outcome = outcome.await;

    // A conflict only means that the cache was behind.
    let error = outcome
        .as_ref()
        .err()
        .filter(|error| !error.is_conflict())
        .map(|error| towline_proto::tidy(&error.to_string()));
    let state = &mut *hub.state.lock();
    if state.write_errors.get(&key) != error.as_ref() {
        match error {
            Some(error) => {
                tracing::warn!(%key, error, "cannot store a placement; trying again");
                state.write_errors.insert(key.clone(), error)
            }
            None => state.write_errors.remove(&key),
        };
        hub.queues.bindings.add(key);
        situation
            .versions
            .iter()
            .for_each(|template| triggers::policies_selecting(&hub, state, template));
    }
    if outcome.is_ok() { Next::Done } else { Next::Retry }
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
async fn is_swept_away(hub: &Hub, situation: &Situation) -> Result<bool, ApiError> {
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
    let live = found(call(served.api(&hub.client, &key.namespace).get_metadata(&key.name)).await)?;
    Ok(live.is_none_or(|live| live.metadata.uid.as_ref() != Some(&template.uid)))
}

/// The order of these writes is what makes a crash between any two of them safe.
async fn carry_out(hub: &Arc<Hub>, situation: &Situation, plan: Plan) -> Result<(), ApiError> {
    if plan.is_settled(situation) {
        return Ok(());
    }
    if let Some(marks) = plan.marks.as_ref().filter(|marks| marks.finalizer) {
        mark(hub, marks).await?;
    }

    let stored = situation.binding.as_deref();
    let name = stored.map(|binding| binding.reference()).unwrap_or_else(|| {
        let (state, namespace) = (hub.state.lock(), &situation.key.namespace);
        let taken = |name: &str| {
            state
                .bindings
                .get(&Name::new(namespace, name))
                .is_some_and(|other| other.key() != situation.key)
        };
        let name = binding_name(&situation.key, taken);
        NamespacedName { namespace: namespace.clone(), name }
    });
    let changed = plan.binding.as_ref().filter(|_| plan.changes_binding(situation));
    let binding = async {
        match changed {
            Some(spec) => write_binding(hub, situation, &name, spec).await,
            None => Ok(()),
        }
    };
    let works = write_works(hub, situation, &plan.works, plan.binding.as_ref().map(|_| &name));
    if stored.zip(changed).is_some_and(|(old, new)| old.spec.clusters == new.clusters) {
        // No decision about clusters needs storing first, so an edit need not wait for its binding.
        let (binding, works) = tokio::join!(binding, works);
        binding.and(works)?;
    } else {
        binding.await?;
        works.await?;
    }

    if let Some(binding) = stored.filter(|_| plan.binding.is_none()) {
        hub.delete(binding).await?;
    }
    match plan.marks.filter(|marks| !marks.finalizer) {
        Some(marks) => found(mark(hub, &marks).await).map(drop),
        None => Ok(()),
    }
}

async fn mark(hub: &Hub, marks: &Marks) -> Result<(), ApiError> {
    let template = &marks.template;
    let mut finalizers = template.finalizers.clone();
    if !marks.finalizer {
        finalizers.retain(|finalizer| finalizer != keys::FINALIZER);
    } else if !template.has_finalizer() {
        finalizers.push(keys::FINALIZER.into());
    }
    let claim = claim_annotations(marks.claim.as_ref());
    let annotations: serde_json::Map<_, _> =
        keys::CLAIM.iter().map(|key| ((*key).into(), json!(claim.get(*key)))).collect();
    let patch: Value = json!({"metadata": {
        "resourceVersion": template.resource_version,
        "finalizers": finalizers,
        "annotations": annotations,
    }});

    let (key, (kind, served)) = (template.key(), served(hub, template)?);
    if marks.finalizer {
        hub.ledger.note(&kind).await?;
    }
    let params =
        PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let answer = call(served.api(&hub.client, &key.namespace).patch(
        &key.name,
        &params,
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
        Ok(object) => (
            Update::written(object, |object: DynamicObject| kinds::template(&kind, object)),
            Ok(()),
        ),
        Err(error) if error.is_not_found() => (vanished, Err(error)),
        Err(error) => return Err(error),
    };
    triggers::record_template(hub, &kind, update);
    outcome
}

/// The stored metadata, or new, with our annotations brought up to date.
fn metadata(
    stored: Option<&ObjectMeta>,
    name: &NamespacedName,
    ours: &[&str],
    annotations: BTreeMap<String, String>,
) -> ObjectMeta {
    let mut metadata = stored.cloned().unwrap_or_else(|| ObjectMeta {
        namespace: Some(name.namespace.clone()).filter(|namespace| !namespace.is_empty()),
        name: Some(name.name.clone()),
        ..ObjectMeta::default()
    });
    let all = metadata.annotations.get_or_insert_default();
    all.retain(|key, _| !ours.contains(&key.as_str()));
    all.extend(annotations);
    metadata
}

async fn write_binding(
    hub: &Arc<Hub>,
    situation: &Situation,
    name: &NamespacedName,
    spec: &BindingSpec,
) -> Result<(), ApiError> {
    let stored = situation.binding.as_ref().map(|binding| &binding.metadata);
    let metadata =
        metadata(stored, name, &keys::CLAIM, claim_annotations(spec.towline.policy.as_ref()));
    hub.save::<_, BindingStatus>(&metadata, spec).await.map(drop)
}

/// Tries every cluster, whatever happens to the others.
async fn write_works(
    hub: &Arc<Hub>,
    situation: &Situation,
    changes: &BTreeMap<String, WorkChange>,
    binding: Option<&NamespacedName>,
) -> Result<(), ApiError> {
    let writes: Vec<_> = changes
        .iter()
        .map(|(cluster, change)| write_work(hub, situation, cluster, change, binding))
        .collect();
    let outcomes: Vec<_> =
        futures::stream::iter(writes).buffer_unordered(CONCURRENCY).collect().await;
    outcomes
        .into_iter()
        .filter_map(Result::err)
        .min_by_key(ApiError::is_conflict)
        .map_or(Ok(()), Err)
}

async fn write_work(
    hub: &Arc<Hub>,
    situation: &Situation,
    cluster: &str,
    change: &WorkChange,
    binding: Option<&NamespacedName>,
) -> Result<(), ApiError> {
    let stored = situation.works.get(cluster);
    let spec = match (change, stored) {
        (WorkChange::Write(spec), _) => spec,
        (WorkChange::Delete, Some(work)) => return hub.delete(work).await,
        (WorkChange::Delete, None) => return Ok(()),
    };
    let name = stored.map(|work| work.reference()).unwrap_or_else(|| {
        let (state, namespace) = (hub.state.lock(), execution_namespace(cluster));
        let taken = |name: &str| {
            state
                .works
                .get(&Name::new(&namespace, name))
                .is_some_and(|work| *work.key() != situation.key)
        };
        NamespacedName { name: work_name(&situation.key, taken), namespace }
    });
    let metadata =
        metadata(stored.map(|work| &work.metadata), &name, &[], binding_annotations(binding));
    hub.save::<_, WorkStatus>(&metadata, spec).await.map(drop)
}
