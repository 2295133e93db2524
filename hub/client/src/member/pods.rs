//! Finds a workload's pods on one member.

use std::collections::{BTreeSet, HashSet};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{GroupVersionKind, PartialObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::Value;
use towline_api::object::{ObjectKey, ResourceIdentifier, split_api_version};
use towline_kinds::json::items;
use towline_kube::api::{ApiError, Served, discover, found};
use towline_kube::raw::Raw;

use super::ownership::{MAX_CHAIN, Owners, Relation, owners_of};
use super::tunnel::{Member, ask, list_up_to};

/// Of each kind.
const MAX_LISTED: usize = 5000;
const MAX_OWNER_KINDS: usize = 16;

#[derive(Debug, Default)]
pub struct Pods {
    /// In order of name.
    pub pods: Vec<Pod>,
    /// Why there may be more, such as a kind of owner that the user may not list.
    pub doubts: Vec<String>,
    /// It is a Job or a Pod, and has finished.
    pub has_ended: bool,
    pub(super) namespace: String,
    /// Of the workload, its pods, and what stands between them.
    pub(super) uids: HashSet<String>,
    /// The label selector and the resource version of the list, from which a watch can go on.
    pub(super) listed: Option<(String, String)>,
}

/// `None` if the member does not have the workload.
pub async fn pods(
    member: &Member,
    workload: &ResourceIdentifier,
) -> Result<Option<Pods>, ApiError> {
    let key = workload.key();
    let Some(served) = served(member, &workload.api_version(), &key.kind).await? else {
        return Ok(None);
    };
    let api = served.api_of::<Raw>(&member.client, &key.namespace);
    let Some(object) = found(ask(api.get(&key.name)).await)? else { return Ok(None) };
    let mut found = Pods {
        has_ended: has_ended(&key, &object.field("status")?),
        namespace: key.namespace.clone(),
        uids: HashSet::from_iter(object.uid()),
        ..Pods::default()
    };

    let relation = Relation::of(&key);
    if relation == Relation::Itself {
        let (spec, status) = (Some(object.field("spec")?), Some(object.field("status")?));
        found.pods.push(Pod { metadata: object.metadata, spec, status });
        return Ok(Some(found));
    }
    let Some(selector) = relation.selector(&object.field("spec")?) else { return Ok(Some(found)) };
    let listed = list_up_to(&pod_api(member, &key.namespace), &selector, MAX_LISTED).await?;
    if listed.is_cut {
        found.doubts.push(format!("only the first {MAX_LISTED} pods were looked at"));
    }
    found.listed = Some((selector, listed.version));
    found.pods = listed.items;
    if relation != Relation::Selects {
        // Owners are listed after the pods, so that the owner of each is among them.
        let owners = read_owners(member, &key, &mut found).await?;
        found.pods.retain(|pod| owners.is_pod_of(&pod.metadata, &key));
        found.uids.extend(owners.below(&key).cloned());
    }
    found.uids.extend(found.pods.iter().filter_map(ResourceExt::uid));
    Ok(Some(found))
}

/// An empty namespace means all of them.
pub(super) fn pod_api(member: &Member, namespace: &str) -> Api<Pod> {
    match namespace {
        "" => Api::all(member.client.clone()),
        namespace => Api::namespaced(member.client.clone(), namespace),
    }
}

async fn served(
    member: &Member,
    api_version: &str,
    kind: &str,
) -> Result<Option<Served>, ApiError> {
    let (group, version) = split_api_version(api_version);
    let kind = GroupVersionKind::gvk(group, version, kind);
    ask(discover(&member.client, &kind)).await
}

fn has_ended(key: &ObjectKey, status: &Value) -> bool {
    let is_final = |condition: &Value| {
        condition["status"] == "True"
            && matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
    };
    key.is("", "Pod") && matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
        || key.is("batch", "Job") && items(&status["conditions"]).any(is_final)
}

/// The API versions and kinds that may stand between the workload and these pods.
fn kinds_between(key: &ObjectKey, pods: &[Pod], owners: &Owners) -> BTreeSet<(String, String)> {
    match Relation::of(key) {
        Relation::OwnsThrough(api_version, kind) => [(api_version.into(), kind.into())].into(),
        Relation::OwnsSomehow => {
            let direct = pods.iter().map(|pod| owners_of(&pod.metadata));
            let undecided = direct.filter(|direct| !owners.lead_to(direct, key));
            let above = undecided.flat_map(|direct| owners.above(direct, key));
            // A node owns its static pods.
            let above = above.filter(|owner| owner.kind != "Node");
            above.map(|owner| (owner.api_version.clone(), owner.kind.clone())).collect()
        }
        _ => BTreeSet::new(),
    }
}

async fn read_owners(
    member: &Member,
    key: &ObjectKey,
    found: &mut Pods,
) -> Result<Owners, ApiError> {
    let mut owners = Owners::default();
    let mut asked = BTreeSet::new();
    for _ in 1..MAX_CHAIN {
        for (api_version, kind) in &kinds_between(key, &found.pods, &owners) - &asked {
            if asked.len() == MAX_OWNER_KINDS {
                found.doubts.push(format!("only {MAX_OWNER_KINDS} kinds of owner were looked at"));
                return Ok(owners);
            }
            asked.insert((api_version.clone(), kind.clone()));
            let Some(served) = served(member, &api_version, &kind).await? else { continue };
            let namespace = if served.namespaced { key.namespace.as_str() } else { "" };
            let api = served.api_of::<PartialObjectMeta<Raw>>(&member.client, namespace);
            let plural = &served.resource.plural;
            match list_up_to(&api, "", MAX_LISTED).await {
                Ok(listed) => {
                    if listed.is_cut {
                        found.doubts.push(format!("only {MAX_LISTED} {plural} were looked at"));
                    }
                    listed.items.into_iter().for_each(|owner| owners.add(owner.metadata));
                }
                // A Deployment's ReplicaSets are then known by their names.
                Err(error) if error.code() == Some(403) && key.is("apps", "Deployment") => {}
                Err(error) if error.code() == Some(403) => {
                    found.doubts.push(format!("you may not list {plural}, which own pods there"));
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(owners)
}
