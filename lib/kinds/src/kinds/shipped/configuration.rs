//! The kinds of other projects for which existing is enough.

use super::rule::{Rule, passive};
use crate::facts::ApplyOrder;

const CALICO: &[&str] = &["NetworkPolicy", "GlobalNetworkPolicy", "NetworkSet", "GlobalNetworkSet"];
const TRAEFIK: &[&str] = &[
    "IngressRoute",
    "IngressRouteTCP",
    "IngressRouteUDP",
    "Middleware",
    "MiddlewareTCP",
    "ServersTransport",
    "ServersTransportTCP",
    "TLSOption",
    "TLSStore",
    "TraefikService",
];

pub(super) const RULES: &[Rule] = &[
    passive(
        "networking.istio.io",
        &["DestinationRule", "EnvoyFilter", "Gateway", "ServiceEntry", "Sidecar", "VirtualService"],
    ),
    passive(
        "security.istio.io",
        &["AuthorizationPolicy", "PeerAuthentication", "RequestAuthentication"],
    ),
    passive("telemetry.istio.io", &["Telemetry"]),
    passive("traefik.io", TRAEFIK),
    passive("traefik.containo.us", TRAEFIK),
    network_policies("cilium.io", &["CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"]),
    network_policies("projectcalico.org", CALICO),
    network_policies("crd.projectcalico.org", CALICO),
    passive("secrets-store.csi.x-k8s.io", &["SecretProviderClass"]),
    passive("snapshot.storage.k8s.io", &["VolumeSnapshotClass"]),
    passive("autoscaling.k8s.io", &["VerticalPodAutoscaler"]),
];

/// They are applied before the pods that they guard.
const fn network_policies(group: &'static str, kinds: &'static [&'static str]) -> Rule {
    Rule { apply_order: ApplyOrder::Configuration, ..passive(group, kinds) }
}
