//! A member keeps itself whole without the hub, and its local store can do no harm.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::*;

const STORE: &str = "secrets -n towline-system --field-selector=type=towline.dev/agent-store";

fn store(member: &Cluster) -> Vec<Value> {
    let mut secrets = member.list("secrets", "towline-system");
    secrets.retain(|secret| secret["type"] == "towline.dev/agent-store");
    secrets
}

fn put_store(member: &Cluster, secrets: &[Value], manager: &str) {
    member.kubectl(&format!("delete {STORE}"));
    for secret in secrets {
        let fresh = with(
            secret.clone(),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"uid": null, "resourceVersion": null}}),
        );
        member
            .try_kubectl(&format!("create --field-manager={manager} -f -"), &fresh.to_string())
            .unwrap();
    }
}

#[test]
fn with_the_hub_down_a_restarted_agent_repairs_and_reports_later() {
    let (fleet, ns) = (exclusive(), "alone");
    fleet.place_app(ns, &["member1"]);
    let (member, deleted, edited) =
        (&fleet.members[0], at("deployments", ns, "app"), at("configmaps", ns, "app"));

    // A kind that no other test places, with a rule that leaves one of its fields to the member.
    let retain = "function Retain(manifest, live)
        manifest.metadata.labels.colour = live.metadata.labels.colour
        return manifest
    end";
    let labels =
        |colour, shape| json!({"metadata": {"labels": {"colour": colour, "shape": shape}}});
    let ruled = [with(
        object("v1", "PodTemplate", ns, "app", labels("red", "round")),
        json!({"template": pod_template("app")}),
    )];
    let placing = policy(ns, with(selecting(&ruled), on(&["member1"])));
    let placing = with(placing, json!({"metadata": {"name": "ruled"}}));
    fleet.hub.apply(&[
        rule(ns, "v1", "PodTemplate", &[("retention", retain)]),
        ruled[0].clone(),
        placing,
    ]);
    fleet.until_work("member1", "PodTemplate", ns, "app", |work| {
        is_ready(work) && work["spec"]["towline"]["scripts"].is_array()
    });
    let ruled = at("podtemplates", ns, "app");

    fleet.stop("hub");
    fleet.stop("member1-agent");
    member.delete(&deleted);
    member
        .try_kubectl("replace -f -", &with(config_map(ns, "app"), colour("green")).to_string())
        .unwrap();
    member.patch(&ruled, labels("green", "square"));

    fleet.start("member1-agent");
    member.until_present(&deleted);
    member.until(&edited, |copy| copy["data"]["colour"] == "red");
    let repaired = member.until(&ruled, |copy| copy["metadata"]["labels"]["shape"] == "round");
    assert_eq!(repaired["metadata"]["labels"]["colour"], "green");
    fleet.start("hub");
    for kind in ["Deployment", "ConfigMap"] {
        fleet.until_work("member1", kind, ns, "app", |work| {
            is_ready(work) && work["status"]["lastRepair"]["count"] == 1
        });
    }
    fleet.hub.delete(&at("resourceinterpretercustomizations", "", ns));
    member.until(&ruled, |copy| copy["metadata"]["labels"]["colour"] == "red");
}

#[test]
fn a_store_that_lags_is_damaged_or_is_missing_does_no_harm() {
    let (fleet, ns) = (exclusive(), "lagging");
    let member = &fleet.members[0];
    let [edited, removed, added, canary] =
        ["edited", "removed", "added", "canary"].map(|name| at("configmaps", ns, name));
    let place = |names: &[&str]| {
        let objects = names.iter().map(|name| config_map(ns, name));
        fleet.hub.apply(
            &[namespace(ns), policy(ns, on(&["member1"]))]
                .into_iter()
                .chain(objects)
                .collect::<Vec<_>>(),
        );
        names.iter().for_each(|name| drop(fleet.until_ready(ns, &format!("{name}-configmap"))));
    };
    place(&["edited", "removed", "canary"]);
    let snapshot = || {
        fleet.stop("member1-agent");
        let secrets = store(member);
        fleet.start("member1-agent");
        secrets
    };
    let backup = snapshot();
    fleet.hub.delete(&removed);
    fleet.hub.until_gone(&binding(ns, "removed-configmap"));
    let old = snapshot();
    fleet.hub.patch(&edited, colour("blue"));
    member.until(&edited, |copy| copy["data"]["colour"] == "blue");
    place(&["added"]);
    let versions = || [&edited, &added].map(|object| member.version(object));
    let before = versions();

    let damaged: Vec<_> = old
        .iter()
        .map(|secret| with(secret.clone(), json!({"data": {"data": "bm9uc2Vuc2U="}})))
        .collect();
    for (secrets, manager) in
        [(&old[..], "towline"), (&backup, "restorer"), (&damaged, "towline"), (&[], "")]
    {
        fleet.stop("hub");
        fleet.stop("member1-agent");
        put_store(member, secrets, manager);
        member.patch(&canary, colour("green"));
        let logged = fleet.log("member1-agent").len();
        fleet.start("member1-agent");
        eventually(|| {
            let log = fleet.log("member1-agent").split_off(logged);
            (log.matches("no link to the hub").count() >= 5).then_some(()).ok_or(log)
        });
        assert_eq!((versions(), member.get(&removed)), (before.clone(), Value::Null));

        fleet.start("hub");
        member.until(&canary, |copy| copy["data"]["colour"] == "red");
        assert_eq!((versions(), member.get(&removed)), (before.clone(), Value::Null));
    }
}

#[test]
fn orphans_are_kept_counted_and_pruned_only_when_confirmed() {
    let (fleet, ns) = (exclusive(), "orphans");
    fleet.place_app(ns, &["member2"]);
    let (member, lost, kept) =
        (&fleet.members[1], at("configmaps", ns, "app"), at("deployments", ns, "app"));
    let before = member.version(&lost);
    fleet.stop("hub");
    fleet.hub.patch(&lost, json!({"metadata": {"finalizers": null}}));
    for object in [
        &lost,
        &binding(ns, "app-configmap"),
        &ref_to("works", &fleet.work("member2", "ConfigMap", ns, "app")),
    ] {
        fleet.hub.delete(object);
    }
    // It must find them even with no store to go by.
    fleet.stop("member2-agent");
    put_store(member, &[], "");
    fleet.start("hub");
    fleet.start("member2-agent");

    let cluster = at("clusters", "", "member2");
    fleet.hub.until(&cluster, |cluster| cluster["status"]["orphans"]["count"] == 1);
    assert_eq!(
        text(&fleet.towline(&["prune", "member2"])),
        "member2: delete ConfigMap orphans/app (v1)\nNothing was removed. To remove these, run again with --yes.\n"
    );
    assert_eq!(member.version(&lost), before);
    assert_has(&text(&fleet.towline(&["prune", "member2", "--yes"])), "Pruned 1.");
    assert!(member.get(&lost).is_null() && member.get(&kept).is_object());
    fleet.hub.until(&cluster, |cluster| cluster["status"]["orphans"]["count"] == 0);
}

#[test]
fn a_restart_neither_brings_back_nor_claims_what_was_deleted() {
    let (fleet, ns) = (exclusive(), "forgetful");
    let (member, [deleted, restored]) =
        (&fleet.members[0], ["deleted", "restored"].map(|name| at("configmaps", ns, name)));
    fleet.send(
        ns,
        &[config_map(ns, "deleted"), config_map(ns, "restored")],
        json!({"whenToApply": "IfNotDrifted"}),
    );
    fleet.until_ready(ns, "deleted-configmap");
    fleet.until_ready(ns, "restored-configmap");
    let backup = member.get(&restored);
    member.delete(&deleted);
    member.delete(&restored);
    member.apply(&[with(
        backup.clone(),
        json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}),
    )]);
    member.patch(
        &restored,
        json!({"metadata": {"managedFields": backup["metadata"]["managedFields"]}}),
    );
    fleet.hub.until(&binding(ns, "restored-configmap"), reason_is("Ready", "AppliedFailed"));

    fleet.stop("member1-agent");
    fleet.start("member1-agent");
    fleet.hub.delete(&restored);
    fleet.hub.until_gone(&binding(ns, "restored-configmap"));
    assert!(member.get(&restored).is_object());
    member.delete(&restored);

    fleet.stop("member1-agent");
    put_store(member, &[], "");
    fleet.start("member1-agent");
    until_settled(&fleet, ns);
    assert!(member.get(&deleted).is_null());
}

#[test]
fn large_objects_are_stored_in_chunks_and_one_past_the_agents_limit_is_refused_until_it_fits() {
    let (fleet, ns) = (exclusive(), "chunks");
    let member = &fleet.members[2];
    let large = |name: &str| {
        let data = json!({"data": {"value": STANDARD.encode(noise(450 << 10))}});
        object("v1", "ConfigMap", ns, name, data)
    };
    let [first, second] = ["first", "second"].map(large);
    fleet.hub.apply(&[namespace(ns), policy(ns, on(&["member3"]))]);
    fleet.hub.create(&first);
    fleet.until_ready(ns, "first-configmap");

    // It repairs from its chunks, and an edit of small objects rewrites none of the large one's.
    let large_secrets = || {
        fleet.stop("member3-agent");
        let is_large = |secret: &Value| secret["data"]["data"].as_str().unwrap().len() > 500 << 10;
        let versions = store(member).into_iter().filter(is_large);
        Vec::from_iter(versions.map(|secret| secret["metadata"]["resourceVersion"].clone()))
    };
    let before = large_secrets();
    assert_eq!(before.len(), 1);
    fleet.start("member3-agent");
    let small: Vec<_> = (0..16).map(|number| config_map(ns, &format!("small-{number}"))).collect();
    fleet.hub.apply(&small);
    (0..16).for_each(|number| drop(fleet.until_ready(ns, &format!("small-{number}-configmap"))));
    assert_eq!(large_secrets(), before);
    fleet.stop("hub");
    member.delete(&ref_to("configmaps", &first));
    fleet.start("member3-agent");
    assert!(member.until_present(&ref_to("configmaps", &first))["data"] == first["data"]);
    fleet.start("hub");

    // Room for what it holds, and for half of another large object.
    let works = fleet.hub.list("works", "karmada-es-member3");
    let size =
        |work: &Value| work["spec"]["workload"]["manifests"][0].to_string().len() + (8 << 10);
    let limit = 2 * (works.iter().map(size).sum::<usize>() + (900 << 10));
    fleet.stop("member3-agent");
    let _limited =
        fleet.start_with("member3-agent", &[&format!("--memory-limit={}", limit.max(2 << 20))]);
    fleet.hub.create(&second);
    fleet.hub.until(&binding(ns, "second-configmap"), |binding| {
        message(binding, "Ready").contains("the agent has no room for this object")
    });
    assert!(member.get(&ref_to("configmaps", &second)).is_null());
    fleet.hub.delete(&ref_to("configmaps", &first));
    fleet.until_ready(ns, "second-configmap");
    fleet.hub.kubectl(&format!("-n {ns} delete configmaps --all"));
}
