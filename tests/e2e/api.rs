//! The CRDs: generated, installed, and strict.

use std::path::Path;

use serde_json::json;
use towline_api::crd;

use crate::harness::*;

#[test]
fn the_generated_crds_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/crds");
    for kind in crd::ALL {
        let path = folder.join(format!("{}.yaml", kind.crd_name()));
        let wanted = format!(
            "# Generated from hub/api. Do not edit.\n{}",
            serde_saphyr::to_string(&kind.crd()).unwrap()
        );
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            std::fs::write(&path, &wanted).unwrap();
        }
        let current = std::fs::read_to_string(&path).is_ok_and(|stored| stored == wanted);
        assert!(
            current,
            "{} is stale; run `UPDATE_GENERATED=1 tests/run generated`",
            path.display()
        );
    }
    assert_eq!(
        std::fs::read_dir(folder).unwrap().count(),
        crd::ALL.len(),
        "deploy/crds holds a file of no kind"
    );
}

#[test]
fn the_generated_files_are_what_the_hub_installs() {
    shared().hub.kubectl("diff --server-side --field-manager=towline-hub -f deploy/crds");
}

#[test]
fn every_kind_shows_its_phase_under_its_short_name() {
    let fleet = shared();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "columns", json!({}));
    fleet.hub.apply(&[role.clone(), cluster_policy("columns", selecting(&[role]))]);
    fleet.place_app("columns", &BOTH);
    fleet.until_ready("", "columns-clusterrole");
    for name in ["pp", "cpp", "rb", "crb", "wk", "clusters", "creq"] {
        let table = fleet.hub.kubectl(&format!("get {name} -A"));
        assert_has(table.lines().next().unwrap(), " PHASE ");
        assert!(
            ["Ready", "Progressing", "Granted"].iter().any(|phase| table.contains(phase)),
            "{table}"
        );
    }
}

#[test]
fn a_field_that_towline_does_not_act_on_is_refused_by_name() {
    let hub = &shared().hub;
    hub.apply(&[namespace("strict")]);
    let weighted =
        |preference| json!({"placement": {"replicaScheduling": {"weightPreference": preference}}});
    for (spec, complaint) in [
        (json!({"propagateDeps": true}), "does not support propagateDeps"),
        (json!({"preemption": "Always"}), "does not support preemption"),
        (json!({"failover": {"application": {}}}), "does not support failover"),
        (
            json!({"placement": {"spreadConstraints": [{"maxGroups": 1}]}}),
            "does not support spreadConstraints",
        ),
        (weighted(json!({"dynamicWeight": "AvailableReplicas"})), "does not support dynamicWeight"),
        (
            weighted(json!({"staticWeightList": [{"targetCluster": {}, "weight": 0}]})),
            "greater than or equal to 1",
        ),
        (json!({"resourceSelectors": []}), "at least 1 items"),
    ] {
        assert_has(&hub.try_apply(&[policy("strict", spec)]).unwrap_err(), complaint);
    }
    // Karmada's defaults, as in an exported policy, ask for nothing.
    hub.apply(&[policy("strict", json!({"propagateDeps": false, "preemption": "Never", "schedulerName": "default-scheduler"}))]);
}

#[test]
fn the_hub_refuses_crds_that_are_not_its_own() {
    let member = &shared().members[1];
    member.apply(&[definition("work.karmada.io", "Work")]);
    let output = std::process::Command::new(TOWLINE)
        .args(["hub", "--listen=127.0.0.1:0", "--kubeconfig"])
        .arg(&member.kubeconfig)
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert_has(
        &text(&output),
        "not installed by Towline, so it will not touch them: works.work.karmada.io;",
    );
    assert!(
        member.get(&at("customresourcedefinitions", "", "clusters.cluster.karmada.io")).is_null()
    );
}
