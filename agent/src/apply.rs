//! Server-side apply, onto the agent's own object and no other.

use std::sync::Arc;

use kube::api::{Patch, PatchParams};
use serde_json::Value;
use towline_proto::v1::{Health, ObjectId, Order, Outcome, Report, TakeOver};
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::mirror::{Update, Version};

use crate::Agent;
use crate::kinds::Watched;
use crate::live::{FIELD_MANAGER, HASH_ANNOTATION, Live, MANAGED_LABEL};
use crate::reconcile::{Failure, namespace_id};

/// No object has this resource version. An apply that asks for it creates a missing object and
/// conflicts with an existing one, in one request and with no race.
const ONLY_IF_ABSENT: &str = "1";

struct Attempt<'a> {
    agent: &'a Arc<Agent>,
    id: &'a ObjectId,
    order: &'a Order,
    watched: Watched,
}

pub(crate) async fn apply(
    agent: &Arc<Agent>,
    id: &ObjectId,
    order: &Order,
) -> Result<Report, Failure> {
    let Some(watched) = agent.watched(id, &order.version).await? else {
        let api_version = [id.group.as_str(), &order.version].join("/");
        return Err(Failure::Missing(format!(
            "the member does not serve kind {} in {}",
            id.kind,
            api_version.trim_start_matches('/')
        )));
    };
    if watched.served.namespaced == id.namespace.is_empty() {
        let scope = if watched.served.namespaced { "namespaced" } else { "cluster-scoped" };
        return Err(Failure::Refused(format!(
            "kind {} is {scope} on the member, but not in the manifest",
            id.kind
        )));
    }
    let attempt = Attempt { agent, id, order, watched };
    let mut report = attempt.converge().await?;
    report.resource = attempt.watched.served.resource.plural;
    if let Some(why) = attempt.watched.blind {
        (report.health, report.message) =
            (Health::Unknown.into(), format!("the agent cannot watch this kind: {why}"));
    }
    Ok(report)
}

impl Attempt<'_> {
    async fn converge(&self) -> Result<Report, Failure> {
        let live = match self.watched.live.as_deref() {
            Some(live) => live.clone(),
            None => match self.create().await? {
                Ok(created) => return Ok(created.applied()),
                Err(existing) => existing,
            },
        };
        if live.owned && live.applied_hash.as_ref() == Some(&self.order.manifest_hash) {
            return Ok(live.applied());
        }
        if live.owned || self.order.take_over() == TakeOver::Always {
            return match self.send(("uid", &live.uid)).await {
                Err(Failure::Api(error)) if error.is_conflict() => Err(Failure::Overtaken),
                outcome => Ok(outcome?.applied()),
            };
        }
        if *self.id == namespace_id(&self.id.name) && live.finalizers.is_none() {
            return Ok(Report {
                message: "the member's own Namespace is used as it is".into(),
                ..live.applied()
            });
        }
        let remedy = "set conflictResolution: Overwrite to take it over";
        Err(Failure::Refused(format!(
            "the member already has this object, and Towline did not make it; {remedy}"
        )))
    }

    /// Creates the object, or gives the one that is already there.
    async fn create(&self) -> Result<Result<Live, Live>, Failure> {
        let api = self.watched.served.api(&self.agent.client, &self.id.namespace);
        let existing = async || {
            found(call(api.get(&self.id.name)).await)
                .map(|object| object.map(|object| Live::of(self.id, &object)))
        };
        // What was in the way before is probably still there, and a read costs the member less.
        let likely = self.id.kind == "Namespace"
            || self.agent.holdings.progress(self.id) != Some(Outcome::Unspecified);
        if likely && let Some(existing) = existing().await? {
            return Ok(Err(existing));
        }
        match self.send(("resourceVersion", ONLY_IF_ABSENT)).await {
            Ok(created) => Ok(Ok(created)),
            Err(Failure::Api(error)) if error.is_conflict() => {
                existing().await?.map(Err).ok_or(Failure::Overtaken)
            }
            Err(Failure::Api(error)) if error.is_not_found() => Err(self.without_namespace(error)),
            Err(failure) => Err(failure),
        }
    }

    /// A Namespace that the member had of its own is not watched, so this is how its loss shows.
    fn without_namespace(&self, error: ApiError) -> Failure {
        self.agent.queue.add(namespace_id(&self.id.namespace));
        Failure::Missing(error.to_string())
    }

    async fn send(&self, (guard, value): (&str, &str)) -> Result<Live, Failure> {
        let mut object = marked(self.order)
            .ok_or_else(|| Failure::Refused("the manifest is not a Kubernetes object".into()))?;
        object["metadata"][guard] = value.into();
        let api = self.watched.served.api(&self.agent.client, &self.id.namespace);
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let answer = call(api.patch(&self.id.name, &params, &Patch::Apply(object))).await?;
        let live = Live::of(self.id, &answer);
        self.agent
            .record(&self.watched.kind, Update::Written(Version::of(&answer), Some(live.clone())));
        Ok(live)
    }
}

/// The manifest with the agent's marks.
fn marked(order: &Order) -> Option<Value> {
    let mut object: Value = serde_json::from_slice(&order.manifest).ok()?;
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    for server_set in ["uid", "resourceVersion", "managedFields"] {
        metadata.remove(server_set);
    }
    for (map, key, value) in
        [("labels", MANAGED_LABEL, "true"), ("annotations", HASH_ANNOTATION, &order.manifest_hash)]
    {
        let map = metadata.entry(map).or_insert(Value::Null);
        (map.is_object() || map.is_null()).then(|| map[key] = value.into())?;
    }
    Some(object)
}
