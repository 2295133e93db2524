//! Every kind that an API server serves, in two requests. kube's own reader drops the mark that says
//! when a group is only down.

use kube::Client;
use serde::Deserialize;

use crate::api::{ApiError, call};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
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
    verbs: Vec<String>,
    response_kind: ResponseKind,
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
        for group in call(client.request::<Groups>(request)).await?.items {
            let group_name = group.metadata.name.unwrap_or_default();
            for version in group.versions {
                let group_version = format!("{group_name}/{}", version.version);
                let group_version = group_version.trim_start_matches('/');
                if group_name == TUNNEL_GROUP {
                    continue;
                }
                if version.freshness == "Stale" {
                    found.stale.push(group_version.into());
                    continue;
                }
                let has_kind = |served: &Resource| !served.response_kind.kind.is_empty();
                let served = version.resources.into_iter().filter(has_kind);
                found.kinds.extend(served.map(|served| {
                    Discovered {
                        group_version: group_version.into(),
                        kind: served.response_kind.kind,
                        resource: served.resource,
                        short_names: served.short_names,
                        namespaced: served.scope == "Namespaced",
                        watchable: ["list", "watch"]
                            .iter()
                            .all(|verb| served.verbs.iter().any(|has| has == verb)),
                    }
                }));
            }
        }
    }
    Ok(found)
}
