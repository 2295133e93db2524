//! Where this version's agent image and chart are found.

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Where a release has published its images and charts. A build from source has none.
fn registry() -> Option<&'static str> {
    option_env!("TOWLINE_REGISTRY").filter(|registry| !registry.is_empty())
}

pub(super) fn agent_image() -> String {
    let registry = registry().map(|registry| format!("{registry}/")).unwrap_or_default();
    format!("{registry}towline-agent:{VERSION}")
}

/// As the arguments of `helm install`.
pub(super) fn agent_chart() -> String {
    match registry() {
        Some(registry) => format!("oci://{registry}/charts/towline-agent --version {VERSION}"),
        None => "deploy/charts/towline-agent".into(),
    }
}
