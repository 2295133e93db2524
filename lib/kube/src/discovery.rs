//! Every kind that an API server serves, in two requests. kube's own reader drops the mark that says
//! when a group is only down.

use kube::Client;
use serde::Deserialize;

use crate::api::{ApiError, call};

/// The media type of aggregated discovery.
pub const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// It has no kind, so nothing is unknown while no hub replica serves it.
const TUNNEL_GROUP: &str = "access.towline.dev";

#[derive(Debug, Default)]
pub struct Discovery {
    /// The server's own come first.
    pub kinds: Vec<Discovered>,
    /// Group versions whose server is down. Their kinds are not listed.
    pub stale: Vec<String>,
}

#[derive(Debug)]
pub struct Discovered {
    pub group_version: String,
    pub kind: String,
    /// The plural name.
    pub resource: String,
    pub short_names: Vec<String>,
    pub namespaced: bool,
    /// It can be listed and watched.
    pub watchable: bool,
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: kube::api::ObjectMeta,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Resource {
    resource: String,
    scope: String,
    short_names: Vec<String>,
    /// These two may be null, where an aggregated API has only subresources of a resource.
    verbs: Option<Vec<String>>,
    response_kind: Option<ResponseKind>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

pub async fn discover_all(client: &Client) -> Result<Discovery, ApiError> {
    let mut found = Discovery::default();
    for path in ["/api", "/apis"] {
        let request = http::Request::get(path).header("Accept", AGGREGATED).body(Vec::new());
        let request = request.map_err(kube::Error::HttpError)?;
        found.add(call(client.request::<Groups>(request)).await?);
    }
    Ok(found)
}

impl Discovery {
    fn add(&mut self, groups: Groups) {
        for group in groups.items {
            let group_name = group.metadata.name.unwrap_or_default();
            if group_name == TUNNEL_GROUP {
                continue;
            }
            for version in group.versions {
                let group_version = format!("{group_name}/{}", version.version);
                let group_version = group_version.trim_start_matches('/');
                if version.freshness == "Stale" {
                    self.stale.push(group_version.into());
                    continue;
                }
                let served = version.resources.into_iter();
                self.kinds.extend(served.filter_map(|served| served.into_kind(group_version)));
            }
        }
    }
}

impl Resource {
    /// `None` if it has only subresources.
    fn into_kind(self, group_version: &str) -> Option<Discovered> {
        let verbs = self.verbs.unwrap_or_default();
        Some(Discovered {
            group_version: group_version.into(),
            kind: Some(self.response_kind?.kind).filter(|kind| !kind.is_empty())?,
            resource: self.resource,
            short_names: self.short_names,
            namespaced: self.scope == "Namespaced",
            watchable: ["list", "watch"].iter().all(|verb| verbs.iter().any(|has| has == verb)),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_api_with_only_subresources_hides_no_kind_and_the_tunnels_is_never_stale() {
        let group = |name: &str, freshness: &str, resources| json!({"metadata": {"name": name}, "versions": [{"version": "v1", "freshness": freshness, "resources": resources}]});
        let resources = json!([
            {"resource": "machines", "responseKind": {"kind": ""}, "verbs": null},
            {"resource": "consoles", "responseKind": null, "verbs": null},
            {"resource": "lamps", "responseKind": {"kind": "Lamp"}, "verbs": ["list", "watch"]},
        ]);
        let items = [
            group("example.com", "Current", resources),
            group("down.example.com", "Stale", json!([])),
            group(TUNNEL_GROUP, "Stale", json!([])),
        ];
        let mut found = Discovery::default();
        found.add(serde_json::from_value(json!({"items": items})).unwrap());
        let kinds = found.kinds.iter().map(|kind| (kind.kind.as_str(), kind.watchable));
        assert_eq!(Vec::from_iter(kinds), [("Lamp", true)]);
        assert_eq!(found.stale, ["down.example.com/v1"]);
    }
}
