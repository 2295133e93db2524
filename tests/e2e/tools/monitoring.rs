//! Metrics, health endpoints and gRPC health.

use std::collections::BTreeSet;

use serde_json::json;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::*;

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with("towline_"))
        .map(|name| name.trim_end_matches("_bucket"))
        .collect()
}

#[test]
fn both_programs_are_healthy_and_serve_the_metrics_that_the_manual_names() {
    let (fleet, ns) = (shared(), "monitored");
    fleet.send(ns, &[config_map(ns, "app")], json!({"whenToApply": "IfNotDrifted"}));
    fleet.until_ready(ns, "app-configmap");
    fleet.members[0].patch(&at("configmaps", ns, "app"), colour("blue"));
    fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "Drifted"));
    for (process, series) in [
        ("hub", "towline_hub_leader"),
        ("hub", "towline_cluster_ready{member=\"member1\"}"),
        ("hub", "towline_bindings{phase=\"Progressing\"}"),
        ("hub", "towline_bindings_drifted"),
        ("hub", "towline_hub_delivery_seconds_count"),
        ("member1-agent", "towline_agent_connected"),
        ("member1-agent", "towline_agent_drifted_objects"),
        ("member1-agent", "towline_agent_sent_bytes_total"),
    ] {
        eventually(|| {
            fleet.metric(process, series).filter(|value| *value >= 1.0).ok_or(series.into())
        });
    }

    let mut scraped = String::new();
    for process in ["hub", "member1-agent"] {
        let get = |path| http_get(fleet.sandbox.monitor(process).unwrap(), path).unwrap();
        ["/healthz", "/readyz"].into_iter().for_each(|path| assert_has(&get(path), " 200 OK"));
        assert_has(&get("/"), " 404 ");
        scraped.extend(
            get("/metrics")
                .lines()
                .filter(|line| !line.starts_with('#'))
                .map(|line| format!("{line}\n")),
        );
    }
    let mut served = metrics_named_in(&scraped);
    served.retain(|name| !name.ends_with("_sum") && !name.ends_with("_count"));
    assert_eq!(metrics_named_in(include_str!("../../../docs/monitoring.md")), served);
    for file in [
        include_str!("../../../deploy/charts/towline-hub/files/alerts.yaml"),
        include_str!("../../../deploy/charts/towline-hub/files/dashboard.json"),
    ] {
        let used = metrics_named_in(file);
        assert!(!used.is_empty() && used.is_subset(&served), "{:?}", used.difference(&served));
    }

    let mut health =
        HealthClient::new(block_on(Caller::posing_as(fleet, 0).without_certificate().channel()));
    for service in ["", "towline.v1.Hub"] {
        let answer =
            block_on(health.check(HealthCheckRequest { service: service.into() })).unwrap();
        assert_eq!(answer.get_ref().status(), ServingStatus::Serving);
    }
}
