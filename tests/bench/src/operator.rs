//! The custom kind Database, and a stand-in for its operator on a member.
//!
//! The operator gives each Database a volume claim that the Database owns, and then reports Ready,
//! unless the image's name contains `broken`.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::sleep;
use towline_kube::api::ApiError;

use crate::objects::{DATABASES, address_of, claim, items, name_of, text};
use crate::server::Server;

const PERIOD: Duration = Duration::from_millis(500);
/// A new Database has no status for this long, so that a hub which takes that for health is caught.
const START_UP: SignedDuration = SignedDuration::from_secs(6);

pub(crate) fn definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "databases.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced",
            "names": {"kind": "Database", "plural": "databases"}, "versions": [version],
        },
    })
}

/// Runs for ever.
pub(crate) async fn run(member: Server) {
    loop {
        let listed = member.get(DATABASES).await.unwrap_or_default();
        for database in items(&listed["items"]) {
            if let Err(error) = tend(&member, database).await {
                tracing::debug!(%error, "the operator will try again");
            }
        }
        sleep(PERIOD).await;
    }
}

async fn tend(member: &Server, database: &Value) -> Result<(), ApiError> {
    let metadata = &database["metadata"];
    let generation = &metadata["generation"];
    let created: Timestamp = text(&metadata["creationTimestamp"]).parse().unwrap_or_default();
    let is_starting = Timestamp::now().duration_since(created) < START_UP;
    if is_starting || database["status"]["observedGeneration"] == *generation {
        return Ok(());
    }
    let mut claim = claim(text(&metadata["namespace"]), &format!("data-{}", name_of(database)));
    claim["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "example.com/v1", "kind": "Database", "name": metadata["name"], "uid": metadata["uid"],
    }]);
    match member.create(&claim).await {
        Err(error) if !error.is_conflict() => return Err(error),
        _ => {}
    }
    let ready = if text(&database["spec"]["image"]).contains("broken") { "False" } else { "True" };
    let patch = json!({
        "metadata": {"resourceVersion": metadata["resourceVersion"]},
        "status": {"observedGeneration": generation, "conditions": [{"type": "Ready", "status": ready}]},
    });
    member.patch(&format!("{}/status", address_of(database)), &patch).await.map(drop)
}
