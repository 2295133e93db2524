//! Objects that are too large to repeat in each Work.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::*;

fn secret_of(work: &Value) -> Ref {
    let id = work["spec"]["workload"]["manifests"][0]["towline.dev/stored-as"].as_str().unwrap();
    at("secrets", "towline-system", &format!("towline-manifest-{id}"))
}

#[test]
fn a_config_map_of_any_legal_size_is_placed_stored_once_and_repaired() {
    let (fleet, ns) = (shared(), "large");
    let hub = &fleet.hub;
    // As JSON from an API server, this is 1.75 MB. The other is a full MiB that does not compress.
    let html = json!({"data": {"page": "<b>x</b>".repeat(64_000)}});
    let binary = json!({"binaryData": {"blob": STANDARD.encode(noise(1 << 20))}});
    hub.apply(&[namespace(ns), policy(ns, on(&BOTH))]);
    for (name, content) in [("html", &html), ("binary", &binary)] {
        hub.create(&object("v1", "ConfigMap", ns, name, content.clone()));
    }
    for (name, field, content) in [("html", "data", &html), ("binary", "binaryData", &binary)] {
        fleet.until_ready(ns, &format!("{name}-configmap"));
        let works = BOTH.map(|member| fleet.work(member, "ConfigMap", ns, name));
        assert!(works.iter().all(|work| work.to_string().len() < 4096), "{works:#?}");
        assert_eq!(works[0]["spec"]["workload"], works[1]["spec"]["workload"]);
        assert!(fleet.members[1].get(&at("configmaps", ns, name))[field] == content[field]);
        fleet.run(&format!("wait configmap/{name} -n {ns}"));
    }

    let page = at("configmaps", ns, "html");
    fleet.members[0].patch(&page, json!({"data": {"page": "drifted"}}));
    fleet.members[0].until(&page, |copy| copy["data"] == html["data"]);

    // One who may read Works and no Secrets gets the manifest from its template.
    let role = json!({"rules": [{"apiGroups": ["work.karmada.io", "policy.karmada.io", "cluster.karmada.io", "towline.dev"], "resources": ["*"], "verbs": ["get", "list"]}]});
    let grant = json!({"roleRef": {"kind": "ClusterRole", "name": ns}, "subjects": [{"kind": "User", "name": ns}]});
    let rbac =
        |kind, fields| hub_only(object("rbac.authorization.k8s.io/v1", kind, "", ns, fields));
    hub.apply(&[rbac("ClusterRole", role), rbac("ClusterRoleBinding", grant)]);
    let reader = Cluster::at(&fleet.sandbox, hub.as_reader_of(ns, &["configmaps"]));
    let explained = run(&mut reader.towline(&format!("explain configmap/html -n {ns}")));
    assert_has(&explained, "member2");
    assert!(
        !explained.contains("ManifestMissing") && !explained.contains("towline-system"),
        "{explained}"
    );

    let blob = secret_of(&fleet.work("member1", "ConfigMap", ns, "binary"));
    let second_part = format!("{}-1", hub.get(&blob)["metadata"]["name"].as_str().unwrap());
    let second_part = at("secrets", "towline-system", &second_part);
    hub.delete(&second_part);
    hub.until_present(&second_part);

    hub.kubectl(&format!("-n {ns} delete configmaps html binary"));
    fleet.until_copies(&page, "/kind", json!([null, null, null]));
    hub.until_gone(&blob);
    hub.until_gone(&second_part);
}
