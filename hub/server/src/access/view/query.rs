//! What a request for a view asks for.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use towline_api::{crd, view};
use towline_proto::tunnel::Refusal;

/// The user's right is checked only when a watch begins.
pub(super) const LONGEST_WATCH: Duration = Duration::from_secs(60);

/// A kind in one API version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub(super) api_version: String,
    pub(super) kind: String,
}

impl Kind {
    pub(super) fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    pub(super) fn secret() -> Self {
        Self::new("v1", "Secret")
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Resource {
    Clusters,
    Works,
    Policies,
    Overrides,
    Limits,
    Releases,
    Bindings,
    Rules,
    Namespaces,
    Definitions,
    Manifests,
}

const RESOURCES: &[(&str, Resource)] = &[
    (crd::CLUSTER.plural, Resource::Clusters),
    (crd::WORK.plural, Resource::Works),
    (crd::CLUSTER_PROPAGATION_POLICY.plural, Resource::Policies),
    (crd::CLUSTER_OVERRIDE_POLICY.plural, Resource::Overrides),
    (crd::PLACEMENT_LIMIT.plural, Resource::Limits),
    (crd::CLUSTER_RELEASE.plural, Resource::Releases),
    (crd::CLUSTER_RESOURCE_BINDING.plural, Resource::Bindings),
    (crd::CUSTOMIZATION.plural, Resource::Rules),
    (view::NAMESPACES, Resource::Namespaces),
    (view::DEFINITIONS, Resource::Definitions),
    (view::MANIFESTS, Resource::Manifests),
];

#[derive(Debug, PartialEq)]
pub(super) enum Query {
    List { resource: Resource, name: Option<String> },
    WatchClusters { version: String, length: Duration },
    AnyTemplate(Kind),
}

fn bad(why: impl Into<String>) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, why)
}

impl Query {
    /// An answer is never in pages, since a token to continue with would name the next object, whoever's that is.
    pub(super) fn parse(query: &str) -> Result<Self, Refusal> {
        let parameters: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let parameter = |name: &str| parameters.get(name).map_or("", AsRef::as_ref);
        if !parameter("labelSelector").is_empty() || !parameter("continue").is_empty() {
            return Err(bad("a view takes neither labelSelector nor continue"));
        }
        let fields = fields(parameter("fieldSelector"))?;
        let field = |name: &str| {
            let missing = || bad(format!("a view needs {name}=VALUE in its fieldSelector"));
            fields.get(name).copied().ok_or_else(missing)
        };
        let plural = field("resource")?;
        if !["", "0", "false"].contains(&parameter("watch")) {
            if plural != crd::CLUSTER.plural || fields.len() > 1 {
                return Err(bad("a view can watch only resource=clusters"));
            }
            let asked = parameter("timeoutSeconds").parse().ok().filter(|seconds| *seconds > 0);
            let length = asked.map_or(LONGEST_WATCH, Duration::from_secs).min(LONGEST_WATCH);
            return Ok(Self::WatchClusters {
                version: parameter("resourceVersion").into(),
                length,
            });
        }
        if plural == view::TEMPLATES {
            return Ok(Self::AnyTemplate(Kind::new(field("apiVersion")?, field("kind")?)));
        }
        let Some(&(_, resource)) = RESOURCES.iter().find(|(name, _)| *name == plural) else {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("a view has no {plural}")));
        };
        let name = match resource {
            Resource::Bindings | Resource::Definitions | Resource::Manifests => {
                Some(field("metadata.name")?)
            }
            _ => field("metadata.name").ok(),
        };
        Ok(Self::List { resource, name: name.map(Into::into) })
    }
}

/// A value goes into the hub's own request, so it may hold nothing that means something there.
fn fields(selector: &str) -> Result<BTreeMap<&str, &str>, Refusal> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-./".contains(&byte);
    let mut fields = BTreeMap::new();
    for term in selector.split(',').filter(|term| !term.is_empty()) {
        match term.split_once('=') {
            Some((name @ ("resource" | "metadata.name" | "apiVersion" | "kind"), value))
                if (1..=317).contains(&value.len()) && value.bytes().all(is_plain) =>
            {
                fields.insert(name, value);
            }
            _ => {
                return Err(bad(
                    "a view's fieldSelector takes only resource, metadata.name, apiVersion and kind, each as FIELD=NAME",
                ));
            }
        }
    }
    Ok(fields)
}
